"""`cleargate import` of Inspect's images, deepeval's goldens and pydantic-evals' cases."""

import base64
import json
from pathlib import Path

import pytest
import yaml

from cleargate import evaluate
from tests.workshop import statuses

PNG = b"\x89PNG\r\n\x1a\n a picture"
DATA_URL = f"data:image/png;base64,{base64.b64encode(PNG).decode()}"


def write_sample(image, **more):
    content = [{"type": "text", "text": "How many?"}, {"type": "image", "image": image}]
    sample = {"input": [{"role": "user", "content": content}], "target": "B", **more}
    Path("old").mkdir()
    Path("old/s.jsonl").write_text(json.dumps(sample))
    Path("old/cat.png").write_bytes(PNG)


@pytest.mark.parametrize("image", ["cat.png", DATA_URL])
def test_a_samples_image_is_sent_in_its_place(cli, model, image):
    write_sample(image, choices=["one", "two"])
    printed = cli("import", "old/s.jsonl", "new", "--model", "openai/m", "--base-url", model.url)
    assert printed.code == 0, printed.text
    Path("old/cat.png").unlink()
    model.reply = "ANSWER: B"
    assert evaluate("new", draws=1).verdict == "CLEAR"
    question, picture, choices = model.requests[0].messages[0]["content"]
    assert (question["text"], picture["image_url"]["url"]) == ("How many?", DATA_URL)
    assert "B) two" in choices["text"]


@pytest.mark.parametrize(
    ("image", "named"),
    [
        ("../own.png", "outside"),
        ("http://127.0.0.1/cat.png", "address"),
        ("gone.png", "missing"),
        ("s.jsonl", "not a PNG"),
    ],
)
def test_an_image_that_cannot_be_copied_is_not_dropped_from_its_sample(cli, image, named):
    write_sample(image)
    Path("own.png").write_bytes(PNG)
    printed = cli("import", "old/s.jsonl", "new")
    assert (printed.code, named in printed.text) == (2, True)


GOLDENS = {
    "g.json": '[{"input": "Capital?", "expected_output": "Oslo", "context": null}]',
    "g.jsonl": '{"input": "Capital?", "expectedOutput": "Oslo"}',
    "g.csv": "Input,Actual Output,Expected Output,Context\nCapital?,,Oslo,\n",
    "context.json": '[{"input": "Capital?", "expected_output": null, "context": ["It is Oslo."]}]',
    "cases.json": '{"cases": [{"inputs": "Capital?", "expected_output": "Oslo"}]}',
}


@pytest.mark.parametrize("file", GOLDENS)
def test_a_gold_answer_goes_to_a_judge_that_can_block_and_not_to_the_target(cli, model, file):
    Path(file).write_text(GOLDENS[file])
    flags = ("--model", "openai/m", "--judge", "openai/judge", "--base-url", model.url)
    printed = cli("import", file, "new", *flags)
    assert printed.code == 0, printed.text
    verdict = '{"reason": "Another city.", "pass": false}'
    model.reply = lambda request: verdict if request.body["model"] == "judge" else "Bern"
    assert evaluate("new", draws=1).verdict == "BLOCKED"
    target, judge = model.requests
    assert (target.text, "Oslo" in json.dumps(judge.body)) == ("Capital?", True)


def run_on(answers):
    rows = [json.dumps({"id": id, "answer": answer}) for id, answer in answers.items()]
    Path("answers.jsonl").write_text("\n".join(rows))
    return statuses(evaluate("new", answers="answers.jsonl"))


def test_goldens_need_a_judge_or_a_match_and_list_their_expected_tools(cli):
    golden = {
        "name": "t",
        "input": "?",
        "expected_output": "Oslo",
        "expected_tools": [{"name": "f"}],
    }
    Path("g.json").write_text(json.dumps([golden]))
    refused = cli("import", "g.json", "new")
    assert (refused.code, "--judge" in refused.text) == (2, True)
    printed = cli("import", "g.json", "new", "--match", "includes")
    assert (printed.code, "expected_tools" in printed.out) == (1, True)
    assert [run_on({"t": answer})["t"] for answer in ("In Oslo.", "Bern")] == ["PASS", "REGRESSION"]


@pytest.mark.parametrize(
    ("evaluator", "expected", "right", "wrong"),
    [
        ("EqualsExpected", "4.0", "4.0", "4x0"),
        ("EqualsExpected", {"a": [1]}, '{"a": [1]}', '{"a": [1], "b": 2}'),
        ({"Equals": 4}, None, "4", "5"),
        ({"Contains": "fund"}, None, "A refund", "FUND"),
        ({"Contains": {"value": "fund", "case_sensitive": False}}, None, "FUND", "fun"),
        ({"Contains": "a"}, ["a"], '["a", "b"]', '["ab"]'),
        ({"Contains": {"value": {"a": 1}}}, None, '{"a": 1, "b": 2}', '{"a": 2}'),
    ],
)
def test_an_evaluator_keeps_its_meaning(cli, evaluator, expected, right, wrong):
    cases = [{"name": name, "inputs": {"q": 1}, "expected_output": expected} for name in "ab"]
    Path("d.yaml").write_text(yaml.safe_dump({"cases": cases, "evaluators": [evaluator]}))
    assert cli("import", "d.yaml", "new").code == 0
    assert run_on({"a": right, "b": wrong}) == {"a": "PASS", "b": "REGRESSION"}


def test_a_cases_judge_and_duration_come_over_and_its_own_evaluator_is_listed_once(cli):
    judge = {"LLMJudge": {"rubric": "Is kind", "include_expected_output": True}}
    cases = [{"inputs": text, "expected_output": "Hi", "evaluators": [judge]} for text in "ab"]
    shared = [{"MaxDuration": "PT2S"}, "IsConcise"]
    Path("d.yaml").write_text(yaml.safe_dump({"cases": cases, "evaluators": shared}))
    printed = cli("import", "d.yaml", "new", "--model", "openai/m")
    assert (printed.code, printed.out.count("IsConcise")) == (1, 1)
    checks = yaml.safe_load(Path("new/fixtures.yaml").read_text())[0]["checks"]
    assert checks["MaxDuration"] == {"limits": {"latency": 2}}
    rubric = checks["LLMJudge"]["judge"]["rubric"]
    assert (rubric.startswith("Is kind"), rubric.endswith("Hi")) == (True, True)
