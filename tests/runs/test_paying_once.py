import json

import pytest

from cleargate import evaluate, record_baseline
from cleargate.runs.run import find_run
from cleargate.suite.load import load_suite
from tests.servers.loopback import Raw
from tests.servers.model import ERROR_IN_200, QUOTA, Fault, in_turn
from tests.workshop import answering, fixture, say, statuses

TEN = [fixture(f"F{number}") for number in range(10)]
PRICED = {"price": {"input": 1000, "output": 2000}, "concurrency": 1}  # 10 in, 5 out: $0.02


def last(suite):
    return find_run(load_suite(suite).store, "last")


def test_five_draws_are_five_requests_also_through_the_cache(shop, model):
    suite = shop([fixture("A")], gate={"draws": 5})
    model.reply = answering({"A": [say(), say("slow")]})
    first, second = evaluate(suite, cache=True), evaluate(suite, cache=True)
    assert len(model.requests) == 5
    assert [(run.fixtures[0].passes, run.calls, run.cached) for run in (first, second)] == [
        (3, 5, 0),
        (3, 0, 5),
    ]
    assert "5 of 5 answers were replayed from the cache." in second.notes
    assert second.cannot_ship == ("it replayed cached answers",)


@pytest.mark.parametrize("params", [{"temperature": 0.5}, {"temperature": 0, "max_tokens": 9}])
def test_a_changed_parameter_makes_fresh_calls(shop, params):
    evaluate(shop([fixture("A")], target={"params": {"temperature": 0}}), cache=True)
    assert evaluate(shop([fixture("A")], target={"params": params}), cache=True).calls == 1


def test_nothing_is_replayed_without_the_flag_or_for_a_baseline(shop, model):
    suite = shop([fixture("A")])
    evaluate(suite, cache=True)
    evaluate(suite)
    record_baseline(suite)
    assert len(model.requests) == 3


def test_an_error_inside_http_200_is_retried_and_never_cached(shop, model):
    suite = shop([fixture("A")])
    model.reply = ERROR_IN_200
    assert evaluate(suite, cache=True).verdict == "INCOMPLETE"
    model.reply = in_turn(ERROR_IN_200, say())
    run = evaluate(suite, cache=True)
    assert (run.verdict, run.calls) == ("CLEAR", 1)


def test_a_stored_run_is_judged_again_with_no_calls(shop, model, cli):
    model.reply = answering({"B": say(tone="rude")}, say(tone="kind"))
    stored = evaluate(shop([fixture("A"), fixture("B")]), "v2")
    suite = shop([fixture("A"), fixture("B")], checks={"tone": {"fields": {"tone": "kind"}}})
    assert cli("run", suite, "--rejudge", stored.run_id).code == 1
    again = last(suite)
    assert statuses(again) == {"A": "PASS", "B": "REGRESSION"}
    assert (again.prompt_version, again.calls, len(model.requests)) == ("v2", 0, 2)
    assert again.cannot_ship


def test_a_stored_answer_to_another_input_is_not_judged(shop, cli):
    evaluate(shop([fixture("A"), fixture("B")]))
    suite = shop([fixture("A"), fixture("B") | {"input": {"text": "other"}}])
    assert cli("run", suite, "--rejudge", "last").code == 3
    assert statuses(last(suite)) == {"A": "PASS", "B": "ERROR"}


@pytest.mark.parametrize(
    ("limit", "calls", "code"),
    [
        (("--max-calls", 4), 4, 3),
        (("--max-calls", 0), 0, 3),
        (("--max-calls", 10), 10, 0),
        (("--max-cost", 0.05), 3, 3),
        (("--max-cost", 1), 10, 0),
    ],
)
def test_a_limit_stops_the_run_as_incomplete(shop, model, cli, limit, calls, code):
    suite = shop(TEN, target=PRICED)
    printed = cli("run", suite, *limit)
    assert (printed.code, len(model.requests), last(suite).calls) == (code, calls, calls)
    assert (f"Raise {limit[0]}" in printed.out) == (code == 3)


def test_a_limit_on_an_unknown_cost_is_refused(shop, model, cli):
    printed = cli("run", shop(TEN), "--max-cost", 1)
    assert (printed.code, model.requests) == (2, [])
    assert "target.price" in printed.err


def test_a_limit_on_cost_stops_at_the_first_answer_without_token_counts(shop, model, cli):
    model.reply = Raw({"choices": [{"message": {"content": json.dumps(say())}}]})
    printed = cli("run", shop(TEN, target=PRICED | {"concurrency": 16}), "--max-cost", 1)
    assert (printed.code, len(model.requests)) == (3, 1)
    assert "without token counts" in printed.out


def test_a_limit_on_the_cost_of_an_endpoint_without_traces_is_refused(shop, cli, model):
    http = {"url": model.url, "read_only": True}
    suite = shop(TEN, target={"model": None, "base_url": None, "prompt": None, "http": http})
    printed = cli("run", suite, "--max-cost", 1)
    assert (printed.code, "reports no cost" in printed.err) == (2, True)


def test_a_dry_run_estimates_and_calls_nothing(shop, model, cli):
    suite = shop(TEN, target=PRICED, gate=None)
    assert cli("baseline", suite, "--dry-run").out.startswith("Calls: 100.\nCost: about $")
    assert model.requests == []
    record_baseline(suite)
    printed = cli("run", suite, "--dry-run")
    assert "Calls: 30 if every try passes" in printed.out
    assert "about $0.6000, and $6.0000 at the most" in printed.out
    assert len(model.requests) == 100


@pytest.mark.parametrize(
    "fault",
    [
        Fault(401, "Incorrect API key", "invalid_api_key"),
        QUOTA,
        Fault(404, "no", "model_not_found"),
    ],
)
def test_a_fault_that_cannot_recover_stops_the_run_at_once(shop, model, cli, fault):
    model.reply = fault
    printed = cli("run", shop([fixture(f"F{n}") for n in range(200)]), "--json", "run.json")
    assert printed.code == 3
    assert "The run stopped:" in printed.out
    assert "200 errors of 200" in printed.out
    assert len(model.requests) <= 8


def test_a_refused_connection_is_exit_3_with_the_cause(shop, cli, closed_port):
    printed = cli("run", shop(TEN), "--base-url", f"http://127.0.0.1:{closed_port}/v1")
    assert printed.code == 3
    assert "refused" in printed.out


def test_a_target_that_answers_nothing_is_not_asked_for_every_fixture(shop, model):
    model.reply = Fault(400, "context length exceeded")
    run = evaluate(shop([fixture(f"F{number}") for number in range(200)]))
    assert "calls in a row brought no answer" in run.reasons[-1]
    assert run.calls < 60


@pytest.mark.parametrize("what", ["prompt", "params"])
def test_stored_answers_cannot_clear_a_version_that_has_changed_since(shop, cli, what):
    suite = shop([fixture("A")])
    evaluate(suite)
    if what == "prompt":
        (suite / "prompts/v1.md").write_text("edited {{ text }}")
    else:
        shop([fixture("A")], target={"params": {"temperature": 2}})
    printed = cli("run", suite, "--rejudge", "last")
    assert printed.code == 2
    named = {"prompt": "the version's text", "params": "the parameter temperature"}[what]
    assert f"has changed since: {named}" in printed.err
