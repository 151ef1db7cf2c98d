"""Logs as applications and tracing tools write them."""

import bz2
import csv
import gzip
import json
import lzma
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.stream import stream_table
from cleargate.files.traces import answer_text
from cleargate.monitor.drift.values import as_text

MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Où?"}]
RECORD = {"id": "a", "request": {"messages": MESSAGES}, "output": '{"team": "tax", "sure": 0.90}'}
LINE = json.dumps(RECORD).encode() + b"\n"
NAMES = ("id", "request.messages.1.content", "Request.Messages.-1.role", "output.sure")
CELLS = [("a", "Où?", "user", "0.90")]
PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
}


def read(path, names=NAMES):
    batches = stream_table(path, dict.fromkeys(names, "drift.x"), pytest.fail)
    columns = ([as_text(batch.columns[name]).to_pylist() for name in names] for batch in batches)
    return [row for cells in columns for row in zip(*cells, strict=True)]


def save(folder, form):
    path = folder / f"log.{form}"
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist([RECORD]), path)
    elif form == "csv":
        with path.open("w", newline="") as file:
            cells = RECORD | {"request": json.dumps(RECORD["request"])}
            csv.writer(file).writerows([cells, cells.values()])
    else:
        path.write_text(json.dumps(RECORD, indent=2 if form == "json" else None))
    return path


@pytest.mark.parametrize("form", ["jsonl", "json", "csv", "parquet"])
def test_a_dotted_name_reaches_into_lists_and_into_json_held_as_text(tmp_path, form):
    path = save(tmp_path, form)
    assert read(path) == CELLS
    [(whole, part)] = read(path, ["request", "request.messages.0.role"])
    assert (json.loads(whole), part) == (RECORD["request"], "system")
    with pytest.raises(InputError, match=r"'output\.taem'.*\s+Did you mean .*output\.team"):
        read(path, ["id", "output.taem"])


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_compressed_file_is_read_unless_it_is_cut_short(tmp_path, suffix):
    path = tmp_path / f"log.jsonl.{suffix}"
    path.write_bytes(packed := PACKERS[suffix](LINE))
    assert read(path) == read(tmp_path) == CELLS
    path.write_bytes(packed[:-12])
    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_a_file_that_unpacks_to_too_much_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_BYTES", limits.MB)
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(bytes(8 * limits.MB)))
    with pytest.raises(InputError, match="unpacks to over"):
        read(tmp_path)


def test_a_field_need_only_be_in_one_file_of_a_folder(tmp_path):
    (tmp_path / "1.json").write_text('{"id": "failed"}')
    (tmp_path / "2.json").write_bytes(LINE)
    assert read(tmp_path) == [("failed", "", "", ""), *CELLS]


def test_the_summary_in_a_hubspot_zip_is_no_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("contacts.csv", "Record ID,Path\n7,fast\n")
        archive.writestr("hubspot-export-summary.csv", "File name,Rows\ncontacts.csv,1\n")
    assert read(tmp_path / "export.zip", ["record_id"]) == [("7",)]


def typed(value):
    """A value as OTLP's AnyValue."""
    if isinstance(value, dict):
        return {
            "kvlistValue": {"values": [{"key": k, "value": typed(v)} for k, v in value.items()]}
        }
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(typed, value))}}
    return {"intValue": str(value)} if isinstance(value, int) else {"stringValue": value}


def message(role, *parts):
    return {"role": role, "parts": [{"type": kind, "content": text} for kind, text in parts]}


ASKED = [message("system", ("text", "Be brief.")), message("user", ("text", "Why?"))]
SAID = [message("assistant", ("reasoning", "Hmm."), ("text", "Just "), ("text", "so."))]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "content",
    [
        {"gen_ai.input.messages": ASKED, "gen_ai.output.messages": SAID},
        {"gen_ai.input.messages": json.dumps(ASKED), "gen_ai.output.messages": json.dumps(SAID)},
        {
            "gen_ai.prompt.0.role": "system",
            "gen_ai.prompt.1.role": "user",
            "gen_ai.prompt.1.content": "Why?",
            "gen_ai.completion.0.content": "Just so.",
        },
    ],
)
def test_an_otlp_export_gives_a_row_for_each_model_call(tmp_path, content, indent):
    def listed(attributes):
        return typed(attributes)["kvlistValue"]["values"]

    times = {"startTimeUnixNano": "1778580000000000000", "endTimeUnixNano": "1778580001500000000"}
    call = {"gen_ai.operation.name": "chat", "gen_ai.usage.output_tokens": 12, **content}
    kinds = ({"http.route": "/ask"}, {"gen_ai.operation.name": "execute_tool"}, call)
    spans = [
        {"spanId": f"s{n}", "attributes": listed(attributes), **times}
        for n, attributes in enumerate(kinds)
    ]
    resource = {"attributes": listed({"service.version": "1.10"})}
    export = {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": spans}]}]}
    (tmp_path / "traces.json").write_text(f"{json.dumps(export, indent=indent)}\n" * 2)
    names = ("id", "latency", "input", "output", "service.version", "gen_ai.usage.output_tokens")
    assert read(tmp_path, names) == [("s2", "1.5", "Why?", "Just so.", "1.10", "12")] * 2


@pytest.mark.parametrize(
    ("logged", "text"),
    [
        ({"choices": [{"message": {"role": "assistant", "content": "Yes."}}]}, "Yes."),
        ({"role": "assistant", "content": None, "refusal": "No."}, "No."),
        ({"role": "assistant", "content": [{"type": "text", "text": "Yes."}]}, "Yes."),
        ({"choices": ["a", "b"]}, '{"choices": ["a", "b"]}'),
        ({"role": "assistant"}, '{"role": "assistant"}'),
    ],
)
def test_an_answer_that_was_logged_as_a_message_is_its_text(logged, text):
    assert answer_text(json.dumps(logged)) == text


@pytest.mark.parametrize(
    "part", [{"type": "output_text", "text": "No."}, {"type": "refusal", "refusal": "No."}]
)
def test_a_logged_response_is_read_as_its_text_and_not_its_instructions(part):
    message = {"type": "message", "role": "assistant", "content": [part]}
    response = {"object": "response", "instructions": "Be brief.", "output": [{}, message]}
    assert answer_text(json.dumps(response)) == "No."
