"""`run --answers`."""

import json

import pytest

from cleargate import evaluate, record_baseline
from cleargate.errors import InputError
from tests.servers.model import Say, _anthropic, _openai, _responses
from tests.workshop import fixture, say, statuses, write_yaml


@pytest.fixture
def suite(shop, model):
    record_baseline(folder := shop([fixture("A"), fixture("7")], gate=None))
    model.requests.clear()
    return folder


def lines(folder, *rows):
    path = folder / "answers.jsonl"
    path.write_text("".join(json.dumps({"id": id, "answer": answer}) + "\n" for id, answer in rows))
    return path


def test_each_row_is_a_draw_and_nothing_is_called_or_can_ship(suite, model, cli):
    file = lines(suite, ("A", say()), ("A", json.dumps(say())), ("A", say("no")), (7, say()))
    run = evaluate(suite, "v2", answers=file)
    assert [(result.passes, result.draws) for result in run.fixtures] == [(2, 3), (1, 1)]
    assert (run.verdict, run.calls, model.requests) == ("CLEAR", 0, [])
    assert cli("deploy", suite, "--prompt", "v2").code == 2


def test_a_wrong_answer_blocks_the_run_but_not_the_version(suite, cli):
    file = lines(suite, ("A", say("no")), (7, say()))
    assert cli("run", suite, "--prompt", "v2", "--answers", file).code == 1
    evaluate(suite, "v2")
    assert cli("deploy", suite, "--prompt", "v2").code == 0


@pytest.mark.parametrize("rows", [[], [(7, None)]], ids=["missing", "null"])
def test_a_missing_answer_gives_no_verdict_and_an_unknown_id_is_named(suite, cli, rows):
    printed = cli("run", suite, "--answers", lines(suite, ("A", say()), ("Z9", say()), *rows))
    assert (printed.code, "No verdict for 7" in printed.out, "Z9" in printed.out) == (3, True, True)


def test_a_table_as_a_spreadsheet_saves_it(suite):
    cell = json.dumps(say()).replace('"', '""')
    (file := suite / "a.csv").write_text(f'\ufeffBatch 12\n\nID;Answer\nA ;"{cell}"\n7;oops\n')
    assert statuses(evaluate(suite, answers=file)) == {"A": "PASS", "7": "CONTRACT_VIOLATION"}


@pytest.mark.parametrize(
    ("text", "said"),
    [("id,reply\nA,x", "the columns are: id, reply"), ("id,answer\nQ,x", "none of its ids")],
)
def test_a_file_that_cannot_be_graded_is_refused(suite, text, said):
    (file := suite / "a.csv").write_text(text)
    with pytest.raises(InputError, match=said):
        evaluate(suite, answers=file)


def test_a_judge_is_asked_and_the_target_is_not(shop, model):
    judge = {"rubric": "It is polite.", "model": "openai/judge", "base_url": model.url}
    suite = shop([fixture("A")], checks={"polite": {"judge": judge, "gate": True}})
    model.reply = {"reason": "It is curt.", "pass": False}
    assert evaluate(suite, answers=lines(suite, ("A", say()))).verdict == "BLOCKED"
    assert [request.body["model"] for request in model.requests] == ["judge"]


@pytest.mark.parametrize("write", [_openai, _responses, _anthropic])
def test_the_results_of_a_providers_batch_are_read_as_they_come(shop, write):
    def line(id, finish):
        body = write(Say(finish=finish), json.dumps(say()), "m", 1)
        if write is _anthropic:
            return {"custom_id": id, "result": {"type": "succeeded", "message": body}}
        return {"id": "batch_req_1", "custom_id": id, "response": {"body": body}, "error": None}

    suite = shop([fixture(id) for id in "ABC"])
    expired = {"id": "batch_req_2", "response": None, "error": {"code": "batch_expired"}}
    expired = {"result": {"type": "expired"}} if write is _anthropic else expired
    rows = [line("B", "length"), line("A", None), {"custom_id": "C", **expired}]
    (file := suite / "batch.jsonl").write_text("\n".join(map(json.dumps, rows)))
    run = evaluate(suite, answers=file)
    assert statuses(run) == {"A": "PASS", "B": "CONTRACT_VIOLATION", "C": "ERROR"}


def test_an_answer_in_anthropics_batch_goes_on_from_the_prefill(shop):
    suite = shop([fixture("A")], target={"model": "anthropic/any", "params": {"max_tokens": 9}})
    (suite / "prompts/v1.md").unlink()
    messages = [{"role": "user", "content": "{{ text }}"}, {"role": "assistant", "content": "{"}]
    write_yaml(suite / "prompts/v1.yaml", {"messages": messages})
    message = _anthropic(Say(), json.dumps(say()).removeprefix("{"), "m", 1)
    line = {"custom_id": "A", "result": {"type": "succeeded", "message": message}}
    (file := suite / "batch.jsonl").write_text(json.dumps(line))
    assert statuses(evaluate(suite, answers=file)) == {"A": "PASS"}


def test_a_null_among_a_conversations_answers_gives_no_verdict(shop):
    turns = [
        {"input": {"text": letter}, "checks": {"c": {"text": {"lacks": "x"}}}} for letter in "ab"
    ]
    suite = shop([{"id": "A", "turns": turns}], output_contract=None, routing=None)
    assert statuses(evaluate(suite, answers=lines(suite, ("A", ["Hello", None])))) == {"A": "ERROR"}
