"""`history`: what was live on a day, who released it, and on what evidence."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cleargate import evaluate
from tests.team.conftest import SIGNED
from tests.workshop import say


def history(office, *flags):
    printed = office.cli("history", office.first, "--json", "history.json", *flags)
    assert printed.code == 0, printed.text
    return json.loads(Path("history.json").read_text()) | {"printed": printed.out}


def test_each_decision_has_its_name_its_reason_and_its_run(office, model):
    first = office.first
    office.keep(first, "ABC", B="slow")
    office.wrong |= {"v2 A", "v2 B"}
    flags = ("--override-by", "Bo", "--reason", "the law", "--accept", "A is moot")
    assert office.release(first, "v2", *flags).code == 0
    office.cli("rollback", first, *SIGNED)
    events = history(office)["events"]
    assert [
        (event["kind"], event["version"], event["by"], event["reason"]) for event in events
    ] == [
        ("release", "v1", "Git User", None),
        ("expectation", "v2", "Bo", "the law"),
        ("override", "v2", "Bo", "the law"),
        ("release", "v2", "Bo", "the law"),
        ("acceptance", "v2", "Bo", "A is moot"),
        ("rollback", "v1", "Ada", "it misroutes"),
    ]
    assert events[1]["changes"] == ["B expects slow, not fast", "added C"]
    assert {event["run_id"] for event in events} <= set(office.ledger.outlines)


def test_it_says_what_was_live_at_a_time_and_on_which_model(office, monkeypatch):
    between = datetime.now(UTC).isoformat()
    path = office.first / "suite.yaml"
    path.write_text(path.read_text().replace("openai/test", "openai/newer"))
    monkeypatch.setenv("GITHUB_ACTOR", "octo")
    office.cli("release", office.first, "--reason", "it is cheaper")
    then, now = history(office, "--at", between), history(office, "--since", between)
    assert (then["live"]["model"], len(then["events"])) == ("openai/test", 1)
    assert (now["live"]["model"], now["live"]["by"]) == ("openai/newer", "octo")
    assert [event["changes"] for event in now["events"]] == [
        ["the model: openai/test → openai/newer"]
    ]
    assert "it is cheaper" in now["printed"]
    assert history(office, "--at", "2020-01-31")["live"] is None


def test_totals_give_the_scores_at_both_ends_and_the_cost(office, model):
    path = office.first / "suite.yaml"
    path.write_text(
        path.read_text().replace("prompt: v1", "prompt: v1\n  price: {input: 1e3, output: 0}")
    )
    since = datetime.now(UTC).isoformat()
    office.wrong.add("v2 A")
    office.release(office.first, "v2", "--override-by", "Bo", "--reason", "law", "--accept", "law")
    totals = history(office, "--since", since)["totals"]
    [score] = totals["scores"]
    assert (score["name"], score["start"], score["end"]) == ("path", 1, 0.5)
    assert (totals["runs"], totals["calls"], totals["cost"]) == (2, 4, pytest.approx(4 * 0.01))


def test_an_approval_is_an_event(office, model):
    model.reply = say(confidence=0.7)
    run = evaluate(office.first, "v2")
    office.cli("approve", office.first, "--prompt", "v2", "--by", "Bo", "--note", "as meant")
    last = history(office)["events"][-1]
    assert [last[key] for key in ("kind", "version", "by", "reason", "run_id")] == [
        *("approval", "v2", "Bo", "as meant", run.run_id)
    ]


@pytest.mark.parametrize(
    "written", ["2099-12-01", "2099/12/01", " 2099-12-01 14:30 utc", "20991201"]
)
def test_a_time_may_be_written_in_the_usual_ways(office, written):
    assert history(office, "--at", written)["at"].startswith("2099-12-01T")


@pytest.mark.parametrize("written", ["01/12/2026", "yesterday", "", "2026-13-01"])
def test_a_time_that_could_mean_two_things_or_none_is_refused(office, written):
    printed = office.cli("history", office.first, "--at", written)
    assert (printed.code, "Put the year first" in printed.err) == (2, True)
