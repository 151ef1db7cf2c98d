"""`cleargate init --log`, from logs of each kind to a suite that gates."""

import csv
import gzip
import json
import random
from collections import Counter
from pathlib import Path

import pytest

from cleargate.files.document import plain, read_document
from cleargate.starter.from_log import executions
from cleargate.starter.from_log.proposal import schema_of
from tests.servers.model import calls
from tests.workshop import ROOT

LOGS = ROOT / "tests/traces/logs"
WEEK = ("--week", "2025-W50")
TEAMS = ["billing"] * 16 + ["technical"] * 3 + ["sales"]

pytestmark = pytest.mark.usefixtures("without_sockets")


def row(number, question, answer, **more):
    time = f"2025-12-09T10:{number // 60 % 60:02}:{number % 60:02}Z"
    return {"id": f"r{number}", "time": time, "question": question, "answer": answer, **more}


def tickets(count=120):
    teams = [TEAMS[number % len(TEAMS)] for number in range(count)]
    return [
        row(number, f"Ticket {number} is for {team[:4]}.", {"team": team, "confidence": 0.9})
        for number, team in enumerate(teams)
    ]


def write_log(rows, name="log.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in rows))
    return name


def write_csv(rows):
    with Path("log.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return "log.csv"


def written(name, folder="mine"):
    return plain(read_document(Path(folder, name)).value)


def inputs():
    return sorted(fixture["input"]["text"] for fixture in written("fixtures.yaml"))


def edit(name, old, new):
    path = Path("mine", name)
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def init(cli):
    def run(log, *flags, folder="mine"):
        printed = cli("init", folder, "--log", log, *flags)
        assert printed.code == 0, printed.text
        return printed.out

    return run


@pytest.fixture
def on_model(model):
    return "--model", "openai/test", "--base-url", model.url


@pytest.mark.parametrize("name", ["official-events", "pydantic-ai", "litellm", "langfuse"])
def test_a_log_of_traces_gives_a_suite_that_every_command_takes(cli, init, name):
    week = init(LOGS / f"{name}.jsonl").split()[-1]
    format = name if name in ("litellm", "langfuse") else "otlp"
    assert written("suite.yaml")["drift"]["format"] == format
    assert inputs() == ["Stream the hours.", "When do you open?", "Where is order 17?"]
    assert Path("mine/prompts/v1.md").read_text() == "You are a shop's help desk."
    assert [cli(command, "mine").code for command in ("validate", "baseline", "run")] == [0, 0, 0]
    assert cli("drift", "mine", "--week", week).code == 0
    edit("suite.yaml", "version: v1", "version: v2")
    assert cli("shadow", "mine", "--week", week).code == 0
    edit("app.py", 'nearest["tool_calls"]', "[]")
    assert cli("run", "mine").code == 1


def test_an_agents_prompt_is_blocked_when_it_stops_calling_its_tool(cli, init, model, on_model):
    def reply(request):
        if "order" in request.text and "help desk" in request.messages[0]["content"]:
            return calls(("look_up", {"order": 17}))
        return "We open at nine."

    model.reply = reply
    printed = init(LOGS / "openllmetry.jsonl", *on_model)
    assert "gpt-4o" in printed
    assert written("tools.json")[0]["parameters"]["properties"] == {"order": {"type": "number"}}
    assert cli("run", "mine").code == 0
    assert cli("baseline", "mine").code == 0
    Path("mine/prompts/v2.md").write_text("Be brief.")
    assert cli("run", "mine", "--prompt", "v2").code == 1
    assert cli("shadow", "mine", "--prompt", "v2", "--week", printed.split()[-1]).code != 2
    assert model.refused == []


def test_json_answers_give_a_contract_and_a_sample_even_in_its_classes(cli, init):
    init(write_log(tickets(400)))
    suite = written("suite.yaml")
    assert suite["output_contract"] == {
        "type": "object",
        "required": ["team", "confidence"],
        "properties": {
            "team": {"type": "string", "enum": ["billing", "sales", "technical"]},
            "confidence": {"type": "number"},
        },
    }
    assert suite["drift"] == {
        "executions": "../log.jsonl",
        "id": "id",
        "time": "time",
        "inputs": {"text": "question"},
        "output": "answer",
        "path": "answer.team",
    }
    assert "checks" not in suite
    teams = Counter(fixture["expect"]["team"] for fixture in written("fixtures.yaml"))
    assert sorted(teams.values()) == [13, 13, 14]
    assert cli("drift", "mine", *WEEK).code == 0


def test_the_baseline_and_not_the_log_decides_what_passes(cli, init, model, on_model):
    rows = [row(number, f"Review {number}", ["good", "bad"][number % 2]) for number in range(6)]
    printed = init(write_log(rows), *on_model)
    for text in (
        printed,
        *(Path("mine", name).read_text() for name in ("suite.yaml", "fixtures.yaml")),
    ):
        assert "not known to be right" in text
    model.reply = "good"
    assert cli("baseline", "mine").code == 0
    assert cli("run", "mine").code == 0
    model.reply = "bad"
    assert cli("run", "mine").code == 1


def test_free_text_is_blocked_when_it_becomes_a_refusal(cli, init):
    init(write_log([row(1, "When do you open?", "We open at nine on weekdays.")]))
    assert cli("baseline", "mine").code == 0
    edit("app.py", 'nearest["answer"]', '"Sorry, I can’t help with that."')
    assert cli("run", "mine").code == 1


def test_errors_blanks_refusals_and_repeats_are_left_out(init):
    rows = [
        row(0, "Kept", "A fine answer.", error=None, status=200),
        row(1, " kept ", "A fine answer."),
        row(2, "Raised", "Half an answer", error="timeout"),
        row(3, "Gateway", "Bad gateway", status=502),
        row(4, "Own error", {"error": "rate limit"}),
        row(5, "Blank", " "),
        row(6, "", "No question."),
        row(7, "Refused", "I cannot help with that."),
    ]
    assert "2 blanks, 3 errors, 1 refusal, 1 repeat" in init(write_log(rows))
    assert [text.strip().lower() for text in inputs()] == ["kept"]


def test_rows_that_cannot_be_read_are_counted(init):
    rows = tickets(4)
    rows[0]["time"] = "soon"
    assert "2 rows could not be read" in init(write_log([*rows, "not a row"]))
    assert len(inputs()) == 3


def test_the_sample_has_short_and_long_inputs_and_the_rare_tool(init):
    rows = [row(number, f"Q{number:03}" + " and" * number, "It is so.") for number in range(90)]
    rows[50]["tool_calls"] = [{"name": "refund", "arguments": {}}]
    init(write_log(rows))
    numbers = [int(text[1:4]) for text in inputs()]
    assert 50 in numbers
    assert sorted(Counter(number // 30 for number in numbers).values()) == [13, 13, 14]


def test_the_order_and_compression_of_a_log_change_nothing(init, monkeypatch):
    monkeypatch.setattr(executions, "DRAWN", 100)
    rows = tickets(300)
    for record in rows[::2]:
        record["time"] = record["time"].replace("12-09", "12-02")
    assert "a random 100 of 300 executions" in init(write_log(rows))
    random.Random(0).shuffle(rows)
    Path("log.jsonl.gz").write_bytes(gzip.compress(Path(write_log(rows)).read_bytes()))
    init("log.jsonl.gz", folder="other")
    assert written("fixtures.yaml", "other") == written("fixtures.yaml")


@pytest.mark.parametrize("with_model", [False, True])
def test_no_written_file_holds_personal_data(init, on_model, with_model):
    record = row(
        1,
        "Ingrid here, with Oskar Lind. Write to ingrid@corp.example or call +44 20 7946 0958.",
        {"reply": "Thank you very much, Ingrid.", "name": "Oskar Lind", "card": 4111111111111111},
        user={"name": "Ingrid Berg"},
        system_prompt="You speak with Ingrid Berg.",
        tool_calls=[{"name": "mail", "arguments": {"ingrid@corp.example": {"phone": "55501"}}}],
    )
    init(write_log([record]), *(on_model if with_model else ()))
    everything = "".join(path.read_text() for path in Path("mine").rglob("*") if path.is_file())
    private = ("ingrid", "berg", "oskar", "7946", "4111111", "corp.example")
    assert [word for word in private if word in everything.lower()] == []
    assert written("suite.yaml")["drift"]["personal"] == ["user.name"]
    assert inputs() == [
        "[user.name] here, with [name]. Write to masked@example.com or call [phone]."
    ]


def test_logged_text_stays_text(cli, init, model, on_model):
    system = "Fill {{ name }} and {% this %} for ${HOME}.\n"
    texts = ["+6 weeks", "<today +1 fortnight>", "${NOPE} {{ x }}", "=1+1", "no", "1.10", "a\x85b"]
    texts.append('{"$file": "x.png"}')
    rows = [[number, "2025-12-09", text, system, "Fine."] for number, text in enumerate(texts)]
    log = write_csv([["id", "date", "${COLUMN}", "system", "answer"], *rows])
    init(log, "--input", "${COLUMN}", *on_model)
    model.reply = "Fine."
    assert cli("run", "mine").code == 0
    sent = {tuple(said["content"] for said in request.messages) for request in model.requests}
    assert sent == {(system, text) for text in texts}
    assert cli("drift", "mine", *WEEK).code == 0


def test_labels_that_look_like_other_values_are_kept(cli, init):
    labels = ["true", "1.10", "no", "a OR b", "${X}", "+6 weeks"]
    init(write_log([row(number, f"Q{number}", labels[number % 6]) for number in range(12)]))
    assert {fixture["expect"]["$"] for fixture in written("fixtures.yaml")} == set(labels)
    assert cli("run", "mine").code == 0


def test_whole_requests_and_responses_are_opened(cli, init):
    def record(number):
        messages = [
            {"role": "system", "content": "Sort it."},
            {"role": "user", "content": f"Review {number}"},
        ]
        message = {"role": "assistant", "content": ["good", "bad"][number % 2]}
        return {
            "requestId": number,
            "createdAt": 1765274400 + number,
            "request": {"model": "small-1", "messages": messages, "max_tokens": 5},
            "response": {"choices": [{"message": message}]},
            "latency_ms": 200,
        }

    assert "small-1" in init(write_log(map(record, range(6))))
    drift = written("suite.yaml")["drift"]
    assert drift["inputs"] == {"text": "request.messages.-1.content"}
    assert (drift["id"], drift["measures"]) == ("requestId", ["latency_ms"])
    assert Path("mine/prompts/v1.md").read_text() == "Sort it."
    assert {fixture["expect"]["$"] for fixture in written("fixtures.yaml")} == {"good", "bad"}
    assert cli("drift", "mine", *WEEK).code == 0


def test_an_extraction_expects_the_values_that_its_input_has(init):
    answer = {"total": 12.5, "city": "Oslo", "confidence": 0.7}
    init(write_log([row(1, "Send 12.50 to Oslo.", answer)]))
    assert written("fixtures.yaml")[0]["expect"] == {"total": 12.5, "city": "Oslo"}


@pytest.mark.parametrize("answer", [{"score": 0.8}, ["red", "round"], {"tags": []}, {"ok": True}])
def test_json_with_no_class_and_no_prose_still_has_a_check_that_can_fail(cli, init, answer):
    init(write_log([row(1, "Rate this.", answer)]))
    assert cli("run", "mine").code == 0
    other = '["blue"]' if isinstance(answer, list) else '{"score": 0.1, "tags": [1], "ok": False}'
    edit("app.py", 'nearest["answer"]', other)
    assert cli("run", "mine").code == 1


def test_outliers_are_allowed_for_and_do_not_widen_the_contract(init):
    rows = tickets(200)
    rows[0]["answer"] = "What do you mean?"
    rows[1]["answer"] = {"team": ["billing"], "confidence": "high"}
    rows[2]["answer"] = {"confidence": 0.9, "note": "unsure"}
    rows[3]["answer"] = f"```json\n{json.dumps(rows[3]['answer'])}\n```"
    init(write_log(rows))
    suite = written("suite.yaml")
    assert suite["output_contract"]["required"] == ["team", "confidence"]
    properties = suite["output_contract"]["properties"]
    assert {name: field["type"] for name, field in properties.items()} == {
        "team": "string",
        "confidence": "number",
    }
    assert suite["gate"] == {"contract_allowance": 0.04}
    assert "parse" not in suite["target"]


def test_json_that_usually_comes_in_a_fence_is_parsed_leniently(init):
    rows = tickets(20)
    for record in rows[::2]:
        record["answer"] = f"```json\n{json.dumps(record['answer'])}\n```"
    init(write_log(rows))
    assert written("suite.yaml")["target"]["parse"] == "lenient"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a", "b"] * 50, {"type": "string", "enum": ["a", "b"]}),
        (["a", "b"] * 49, {"type": "string"}),
        (["a", "b"] * 50 + ["c"], {"type": "string"}),
        (["a", "b"] * 50 + [None] * 2, {"type": ["null", "string"], "enum": ["a", "b", None]}),
        ([1, 2], {"type": "number"}),
        ([None], {}),
    ],
)
def test_an_enum_needs_a_hundred_values_and_none_that_came_once(values, expected):
    assert schema_of(values, ["team"], "team") == expected


def test_without_an_id_an_exact_time_serves(init):
    init(write_csv([["Timestamp", "Prompt", "Reply"], ["2025-12-09 10:00:01", "Hi", "Hello."]]))
    assert written("suite.yaml")["drift"]["id"] == "Timestamp"


@pytest.mark.parametrize(
    ("lines", "flags", "fix"),
    [
        ("id,time,foo,answer\n1,2025-12-09,a,b", [], "--input COLUMN"),
        ("id,time,input,bar\n1,2025-12-09,a,b", [], "--expect COLUMN"),
        ("id,time,input,answer\n1,2025-12-09,a,b", ["--expect", "answr"], "Did you mean 'answer'"),
        ("id,input,answer\n1,a,b", [], "`time`"),
        ("time,input,answer\n2025-12-09,a,b\n2025-12-09,c,d", [], "Add a column `id`"),
        ("id,time,input,answer\n1,03/04/2025,a,b", [], "ISO 8601"),
        ("id,time,input,answer\n1,soon,a,b", [], "ISO 8601"),
        ("id,time,input,answer", [], "a row or a trace"),
        ("id,time,input,answer\n1,2025-12-09,a,b", ["--dataset", "log.csv"], "Leave one out"),
        ("id,time,input,answer\n1,2025-12-09,a,b", ["--prefect", "suite"], "Leave one out"),
        ("id,time,input,answer\n1,2025-12-09,a,b", ["--base-url", "http://[::1]"], "--model"),
    ],
)
def test_what_cannot_work_is_refused_with_its_fix_and_writes_nothing(cli, lines, flags, fix):
    Path("log.csv").write_text(lines + "\n")
    printed = cli("init", "mine", "--log", "log.csv", *flags)
    assert (printed.code, fix in printed.err) == (2, True), printed.text
    assert not Path("mine").exists()


def test_traces_without_their_messages_are_refused(cli):
    printed = cli("init", "mine", "--log", LOGS / "official-no-content.jsonl")
    assert (printed.code, "capture of message content" in printed.err) == (2, True)


def test_a_suite_cannot_lie_in_the_logs_folder(cli):
    Path("logs").mkdir()
    write_log(tickets(4), "logs/monday.jsonl")
    assert cli("init", "logs/mine", "--log", "logs").code == 2
    assert cli("init", "mine", "--log", "logs").code == 0


@pytest.mark.parametrize("name", ["fixtures.yaml", "prompts"])
def test_a_file_in_the_way_stays_and_nothing_is_added(cli, name):
    Path("mine").mkdir()
    Path("mine", name).write_text("my own")
    assert cli("init", "mine", "--log", write_log(tickets(4))).code == 2
    assert {path.name: path.read_text() for path in Path("mine").iterdir()} == {name: "my own"}


def test_a_schema_file_that_exists_is_kept(init):
    Path("suite.schema.json").write_text("my own")
    init(write_log(tickets(4)), folder=".")
    assert Path("suite.schema.json").read_text() == "my own"
    assert written("suite.yaml", ".")["drift"]["executions"] == "./log.jsonl"
