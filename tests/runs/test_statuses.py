"""Each status, from a suite on disk through a model server to the exit code."""

import json
import shutil

import pytest

from cleargate import evaluate, record_baseline
from cleargate.suite.load import load_suite
from tests.servers.model import Fault, Say
from tests.workshop import ROOT, answering, fixture, say, statuses


def test_the_advisory_edit_that_moves_two_fixtures_is_blocked(tmp_path, model, slack, cli):
    suite = tmp_path / "advisory"
    shutil.copytree(
        ROOT / "fixtures/advisory", suite, ignore=shutil.ignore_patterns("*.json", ".*")
    )
    by_text = {f.input.get("inquiry_text"): f for f in load_suite(suite).fixtures if not f.rejected}
    moved = {}

    def reply(request):
        replies = next(
            scripted for text, scripted in by_text.items() if f"Message: {text}\n" in request.text
        )
        path = moved.get(replies.id, replies.paths[0])
        unsure = path == "rule_fallback"
        path = "standard_review" if unsure else path
        return {"rationale": "…", "advisory_path": path, "confidence_score": 0.4 if unsure else 0.9}

    model.reply = reply
    server = ("--model", "openai/test", "--base-url", model.url)
    assert cli("baseline", suite, *server).code == 0
    assert cli("run", suite, *server).code == 0
    moved.update(F004="standard_review", F007="decline")

    printed = cli("run", suite, "--prompt", "v1.1", "--json", "run.json", *server)

    run = json.loads((tmp_path / "run.json").read_text())
    assert (printed.code, run["verdict"], run["calls"]) == (1, "BLOCKED", 9)
    assert (run["format"], run["suite"], run["prompt_version"]) == (1, "advisory", "v1.1")
    assert run["counts"] == {"PASS": 8, "REGRESSION": 2}
    failed = [result for result in run["fixtures"] if result["status"] == "REGRESSION"]
    assert [(result["id"], result["draws"], result["passes"]) for result in failed] == [
        ("F004", 1, 0),
        ("F007", 1, 0),
    ]
    assert printed.out.startswith("BLOCKED  advisory v1.1\n  F004 regressed: advisory_path is")
    assert "standard_review → decline" in printed.out
    assert "Rationale: A polite refusal is never fast-tracked" in printed.out
    assert "\x1b" not in printed.text
    assert slack.posts[-1]["text"].startswith("BLOCKED: advisory v1.1\nProduction:")
    assert "8 of 10" in json.dumps(slack.posts[-1])


@pytest.mark.parametrize(
    ("before", "now", "options", "status", "code"),
    [
        (say(), say(), {}, "PASS", 0),
        (say(), say("slow"), {}, "REGRESSION", 1),
        (say(), say(confidence=0.64), {}, "REGRESSION", 1),
        (say(), [say(), say("slow"), say("slow")], {}, "REGRESSION", 1),
        (say(), [say(), say(), say("slow")], {}, "UNSTABLE", 0),
        (say(), [say(), say(), "no"], {}, "CONTRACT_VIOLATION", 1),
        ("no", "no", {}, "CONTRACT_VIOLATION", 1),
        (say(), Say("{}", finish="length"), {}, "CONTRACT_VIOLATION", 1),
        (say(), [say(), say(), say("slow")], {"critical": True}, "CRITICAL_FAILURE", 1),
        (say("slow"), say("slow"), {"critical": True}, "CRITICAL_FAILURE", 1),
        (say(), Fault(500), {}, "ERROR", 3),
        (say("slow"), say("no"), {}, "KNOWN_FAILURE", 0),
        (say("slow"), say(), {}, "FIXED", 0),
        (say(confidence=0.9), say(confidence=0.79), {}, "CONFIDENCE_SHIFT", 0),
        (say(confidence=0.8), say(confidence=0.7), {}, "PASS", 0),
        (say(confidence=0.7), say(confidence=0.65), {}, "PASS", 0),
    ],
)
def test_status_and_exit_code(shop, model, cli, before, now, options, status, code, tmp_path):
    suite = shop([fixture("A", **options)], gate={"draws": 3})
    model.reply = answering({"v1 A": before, "v2 A": now})
    assert cli("baseline", suite).code == 0
    printed = cli("run", suite, "--prompt", "v2", "--json", "run.json")
    [result] = json.loads((tmp_path / "run.json").read_text())["fixtures"]
    assert (result["status"], result["draws"], printed.code) == (status, 3, code)
    assert bool(result["reasons"]) == (status != "PASS")


def test_with_no_baseline_the_advice_is_never_to_record_the_candidate(shop, model, cli):
    suite = shop([fixture("A")])
    model.reply = answering({"v2 A": say("slow")})
    assert evaluate(suite, "v2").next_step.command == "cleargate baseline shop"
    assert cli("baseline", "shop").code == 0
    assert cli("release", "shop", "--prompt", "v2").code == 1


def test_with_no_baseline_a_failure_blocks(shop, model):
    model.reply = answering({"B": say("slow")})
    run = evaluate(shop([fixture("A"), fixture("B")]))
    assert (run.verdict, statuses(run)) == ("BLOCKED", {"A": "PASS", "B": "REGRESSION"})


def test_a_fixture_for_another_model_is_skipped_and_the_run_cannot_ship(shop, model):
    suite = shop([fixture("A", models="openai/*"), fixture("B", models="anthropic/*")])
    run = evaluate(suite)
    assert statuses(run) == {"A": "PASS", "B": "SKIPPED"}
    assert (run.headline, run.cannot_ship) == ("CLEAR (1 of 2 fixtures)", ("it skipped B",))
    assert len(model.requests) == 1


def test_a_known_failure_cannot_hide_a_new_one_in_the_same_fixture(shop, model):
    suite = shop([fixture("A", {"path": "fast", "tone": "kind"})])
    model.reply = answering({"v1 A": say("slow", tone="kind"), "v2 A": say("slow", tone="rude")})
    record_baseline(suite)
    [result] = evaluate(suite, "v2").fixtures
    assert result.status == "REGRESSION"
    assert result.reasons == (
        "tone is rude, not kind. The baseline passed 1 of 1 try; this version passed 0 of 1",
    )


def test_a_pin_holds_the_commonest_passing_path(shop, model):
    either = {"path": {"one_of": ["fast", "slow"]}}
    suite = shop([fixture("A", either, pin=True), fixture("B", either)], gate={"draws": 5})
    before = [say("no"), say("slow"), say("slow"), say("slow"), say("fast")]
    model.reply = answering({"v1 A": before, "v1 B": before})
    assert record_baseline(suite).fixtures["A"].pin == "slow"
    assert statuses(evaluate(suite, "v2")) == {"A": "REGRESSION", "B": "PASS"}


@pytest.mark.parametrize(
    ("moved", "pin", "verdict"),
    [("A", False, "CLEAR"), ("A", True, "BLOCKED"), ("AB", False, "BLOCKED")],
)
def test_one_fixture_may_take_another_of_its_paths_in_a_small_suite(
    shop, model, moved, pin, verdict
):
    either = {"path": {"one_of": ["fast", "slow"]}}
    suite = shop([fixture("A", either, pin=pin), fixture("B", either), fixture("C")], gate=None)
    model.reply = answering({f"v2 {id}": say("slow") for id in moved})
    record_baseline(suite)
    assert evaluate(suite, "v2").verdict == verdict


@pytest.mark.parametrize(
    ("minimum", "status"), [(None, "PASS"), (0, "PASS"), (0.65, "CONFIDENCE_SHIFT")]
)
def test_zero_confidence_is_a_value(shop, model, minimum, status):
    flat = {"fixture_id": "A", "input": {"text": "A"}, "expected_path": "fallback"}
    model.reply = say(confidence=0.0)
    run = evaluate(shop([flat | {"expected_confidence_min": minimum}]))
    assert (run.fixtures[0].status, run.fixtures[0].confidence) == (status, 0)


def test_a_confidence_shift_needs_approval_unless_the_baseline_had_it(shop, model):
    low = {"path": "fast", "confidence": {"min": 0.8}}
    suite = shop([fixture("A", low), fixture("B", low)])
    model.reply = answering({"v1 A": say(confidence=0.8)}, say(confidence=0.75))
    record_baseline(suite)
    run = evaluate(suite, "v2")
    assert set(statuses(run).values()) == {"CONFIDENCE_SHIFT"}
    assert [result.needs_approval for result in run.fixtures] == [True, False]


def test_a_rejected_input_takes_the_fallback_with_no_call(shop, model):
    empty = {"id": "E", "input": {}, "expect": {"path": "fallback"}}
    fixtures = [fixture("A"), empty, empty | {"id": "F", "expect": {"path": "fast"}}]
    run = evaluate(shop(fixtures, input_contract={"required": ["text"]}))
    assert statuses(run) == {"A": "PASS", "E": "PASS", "F": "REGRESSION"}
    assert run.calls == len(model.requests) == 1


@pytest.mark.parametrize(("broken", "verdict"), [(1, "CLEAR"), (2, "BLOCKED")])
def test_the_contract_allowance_is_a_share_of_all_draws(shop, model, broken, verdict):
    suite = shop([fixture("A"), fixture("B")], gate={"draws": 5, "contract_allowance": 0.1})
    model.reply = answering({"A": ["oops"] * broken + [say()] * 5})
    assert evaluate(suite).verdict == verdict


def test_nine_errors_and_one_pass_are_never_a_rate_of_100_percent(shop, model, cli):
    suite = shop([fixture(f"F{number}") for number in range(10)])
    model.reply = answering({"F0": say()}, Fault(500))
    printed = cli("run", suite)
    assert printed.code == 3
    assert printed.out.startswith("INCOMPLETE")
    assert "1 passed, 9 errors of 10" in printed.out
    assert "100%" not in printed.out


def test_errors_do_not_pass_a_check_that_forbids_something(shop, model):
    model.reply = Fault(500)
    run = evaluate(shop([fixture("A", {"labels": {"excludes": "spam"}})]))
    assert (run.verdict, run.fixtures[0].passes, run.fixtures[0].errors) == ("INCOMPLETE", 0, 1)


def test_errors_never_count_toward_a_regression(shop, model):
    suite = shop([fixture("A")], gate={"draws": 3}, target={"concurrency": 1})
    record_baseline(suite)
    model.reply = answering({"A": [say("slow"), *[Fault(500)] * 100]})
    assert statuses(evaluate(suite)) == {"A": "ERROR"}


def test_an_established_regression_blocks_in_spite_of_errors(shop, model):
    model.reply = answering({"A": say("slow"), "B": Fault(500)})
    run = evaluate(shop([fixture("A"), fixture("B")]))
    assert run.verdict == "BLOCKED"
    assert any("Not every fixture was judged" in reason for reason in run.reasons)


def test_auto_draws_three_times_and_more_only_where_it_is_undecided(shop, model):
    suite = shop([fixture(id) for id in "ABCDEFGHIJ"], gate=None)
    record_baseline(suite, draws=20)
    model.reply = answering(
        {"v2 A": [say()] + [say("slow")] * 7, "B": [say("slow")] + [say()] * 30}
    )
    run = evaluate(suite, "v2")
    assert [(result.status, result.draws) for result in run.fixtures[:3]] == [
        ("REGRESSION", 8),
        ("UNSTABLE", 12),
        ("PASS", 3),
    ]
    assert "passed 20 of 20 tries; this version passed 1 of 8" in run.reasons[0]
    assert run.calls == 8 + 12 + 8 * 3 + 3  # with three control draws of A


@pytest.mark.parametrize(
    ("first", "verdict"), [({}, "INCOMPLETE"), ({"models": ["openai/other"]}, "CLEAR")]
)
def test_a_watched_field_is_not_lost_if_its_fixtures_gave_no_answer(shop, model, first, verdict):
    suite = shop([fixture("A", **first), fixture("B")], gate={"draws": 1, "watch": ["size"]})
    model.reply = answering({"A": say(size=3)})
    record_baseline(suite)
    model.reply = answering({"A": Fault(500)})
    assert evaluate(suite).verdict == verdict


def test_a_check_that_was_added_as_failing_is_a_known_failure(shop):
    record_baseline(shop([fixture("A")]))
    suite = shop([fixture("A")], checks={"tone": {"fields": {"tone": "kind"}}})
    record_baseline(suite, new=True)
    assert statuses(evaluate(suite)) == {"A": "KNOWN_FAILURE"}


def test_a_pin_holds_nothing_until_the_baseline_has_a_path(shop):
    assert statuses(evaluate(shop([fixture("A", pin=True)]))) == {"A": "PASS"}
