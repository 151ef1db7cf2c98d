"""Logs that real instrumentation wrote: see `record.py`."""

import csv
import gzip
import json
import random
import struct
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest

from cleargate.errors import InputError
from cleargate.files.trace_log import log_format, read_traces
from cleargate.model.trace import ToolCall

LOGS = Path(__file__).with_name("logs")
WITH_CONTENT = sorted({path.stem for path in LOGS.iterdir()} - {"official-no-content"})
LOOK_UP = ToolCall("look_up", {"order": 17}, "Order 17 is in Leeds.")


def read(path, format=None, lost=None):
    lose = pytest.fail if lost is None else lost.append
    return list(read_traces(path, format or log_format(path), pytest.fail, lose))


def records(name):
    return list(map(json.loads, (LOGS / f"{name}.jsonl").read_text().splitlines()))


def gist(logged):
    return sorted((row.trace.input, row.trace.answer, row.trace.tool_calls) for row in logged)


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_each_question_is_one_trace_with_its_answer_tools_tokens_and_error(name):
    def answer(text):
        return json.dumps({"text": text}) if name == "pydantic-ai" else text

    rows = [logged.row() | {"trace": logged.trace} for logged in read(LOGS / f"{name}.jsonl")]
    plain, with_tool, failed, streamed, *cached = sorted(rows, key=lambda row: row["time"])

    assert (plain["input"], plain["output"]) == ("When do you open?", answer("We open at nine."))
    assert (plain["error"], plain["tool_calls"], plain["model"]) == (None, "[]", "gpt-4o")
    assert plain["trace"].calls[0].messages[0].text == "You are a shop's help desk."
    assert with_tool["input"] == "Where is order 17?"
    assert with_tool["output"] == answer("It is in Leeds.")
    assert with_tool["trace"].tool_calls == (LOOK_UP,)
    counts = [with_tool[key] for key in ("model_calls", "input_tokens", "output_tokens")]
    assert counts == [2, 20, 10]
    assert (failed["input"], failed["output"]) == ("Fail now.", "")
    assert "The context is too long." in failed["error"]
    assert streamed["output"] == answer("We open at nine.")
    assert [row["output"] for row in cached] == ["We open at nine."] * (name == "litellm")


def test_the_cost_is_the_sum_of_the_logged_ones():
    [_, with_tool, *_] = read(LOGS / "litellm.jsonl")
    assert with_tool.row()["cost"] == pytest.approx(2 * (10 * 2.5 + 5 * 10) / 1e6)


@pytest.mark.parametrize("name", ["official-events", "litellm", "langfuse"])
def test_order_overlap_and_compression_change_nothing(name, tmp_path):
    lines = (LOGS / f"{name}.jsonl").read_text().splitlines() * 2
    random.Random(0).shuffle(lines)
    (tmp_path / "log").mkdir()
    for number, line in enumerate(lines):
        (tmp_path / f"log/{number}.jsonl.gz").write_bytes(gzip.compress(line.encode()))
    assert gist(read(tmp_path / "log")) == gist(read(LOGS / f"{name}.jsonl"))


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
def test_langfuse_exports_in_any_form(suffix, tmp_path):
    rows = [
        row | {"usage_details": json.dumps(row["usage_details"])} for row in records("langfuse")
    ]
    path = tmp_path / f"observations.{suffix}"
    if suffix == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    elif suffix == "parquet":
        pyarrow.parquet.write_table(pa.Table.from_pylist(rows), path)
    else:
        path.write_text(json.dumps(rows, indent=2))
    assert gist(read(path)) == gist(read(LOGS / "langfuse.jsonl"))
    assert read(path)[0].row()["input_tokens"] == 10


def test_the_wrong_format_names_the_right_one():
    with pytest.raises(InputError, match=r"drift\.format: litellm"):
        read(LOGS / "litellm.jsonl", "otlp")


def test_a_torn_line_and_an_unreadable_time_are_counted_and_the_rest_is_read(tmp_path):
    first, *rest = records("litellm")
    lines = [json.dumps(first | {"startTime": "soon"}), '{"id": "torn', *map(json.dumps, rest)]
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    assert len(read(tmp_path / "log.jsonl", lost=(lost := []))) == 4
    assert len(lost) == 2


def damaged(value, rng):
    if rng.random() < 0.02:
        return rng.choice([None, 7, -1e300, "x", "{", [], [1], {}, {"role": []}, "\ud800", True])
    if isinstance(value, dict):
        return {key: damaged(item, rng) for key, item in value.items()}
    if isinstance(value, list):
        return [damaged(item, rng) for item in value]
    if isinstance(value, str) and value.startswith(("[{", '{"')):
        return json.dumps(damaged(json.loads(value), rng))
    return value


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_no_odd_field_ends_in_a_traceback(name, tmp_path):
    format, rng = log_format(LOGS / f"{name}.jsonl"), random.Random(name)
    for _ in range(15):
        lines = [json.dumps(damaged(record, rng)) for record in records(name)]
        (tmp_path / "log.jsonl").write_text("\n".join([*lines, json.dumps(records(name)[0])]))
        for logged in read(tmp_path / "log.jsonl", format, []):
            assert (logged.row()["input"] + logged.row()["output"]).encode() is not None


def as_the_collector_packs(messages):
    packed = [pa.compress(message, "zstd", asbytes=True) for message in messages]
    return b"".join(struct.pack(">I", len(frame)) + frame for frame in packed)


def test_a_collectors_compressed_file_reads_like_its_plain_one(tmp_path):
    plain = LOGS / "official-events.jsonl"
    packed = as_the_collector_packs(plain.read_bytes().splitlines())
    (path := tmp_path / "traces.json").write_bytes(packed)
    assert gist(read(path)) == gist(read(plain))

    lost = []
    path.write_bytes(packed + packed[:20])
    assert gist(read(path, lost=lost)) == gist(read(plain))
    assert len(lost) == 1


def test_a_collectors_protobuf_file_is_refused_with_the_setting_to_change(tmp_path):
    (path := tmp_path / "traces.json").write_bytes(as_the_collector_packs([b"\n\x02\n\x00"]))
    with pytest.raises(InputError, match="format: json"):
        read(path)
