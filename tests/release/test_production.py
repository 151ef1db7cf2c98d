"""What `status` and Slack say about production, and that they agree."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from cleargate import evaluate, release_version, roll_back
from cleargate.ledger.writing import record_sent
from cleargate.monitor import status as status_module
from cleargate.posts.delivery import post
from cleargate.posts.runs import answer_once
from cleargate.release.event import resolve
from cleargate.suite.load import load_suite
from tests.servers.loopback import Raw
from tests.workshop import answering, fixture, say

FAILS = answering({"v2 B": say("<!channel>")})


def arrive(suite, version):
    arrival = resolve([str(suite)], "shop", version, None)
    return answer_once(
        arrival,
        lambda path, options: evaluate(path, prompt=options.prompt),
        lambda message: post(message, arrival.environment),
        "http://prefect.test/runs/flow-run/1",
    )


def add(suite, text):
    with (suite / "suite.yaml").open("a") as file:
        file.write(text)


@pytest.fixture
def status(cli, tmp_path):
    def ask():
        code = cli("status", tmp_path / "shop", "--strict", "--json", "status.json").code
        return json.loads(Path("status.json").read_text()) | {"exit": code}

    return ask


@pytest.fixture
def later(monkeypatch):
    def move(**span):
        class Clock(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime.now(UTC) + timedelta(**span)

        monkeypatch.setattr(status_module, "datetime", Clock)

    return move


def test_a_live_version_that_fails_is_urgent_until_it_passes(live, model, slack, status, cli):
    add(live, "slack: {mention: [U024BE7LH, S0614TZR7], dashboard: 'https://me:pass@gate.test/'}\n")
    release_version(live, "v2")
    assert slack.pings == []
    model.reply = FAILS
    run, _ = arrive(live, "v2")
    assert slack.headers[-1] == "LIVE AND FAILING: shop v2"
    assert slack.commands == ["cleargate run shop --prompt v1"]
    assert set(slack.pings) == {"<@U024BE7LH>", "<!subteam^S0614TZR7>"}
    links = f"<https://gate.test/runs/{run.run_id}|Report> · <http://prefect.test/runs/flow-run/1|"
    assert links in slack.text
    assert (status()["failing"]["run_id"], status()["exit"]) == (run.run_id, 1)
    assert slack.commands[0] in cli("status", live).out

    model.reply = say()
    evaluate(live, ids=["A"])
    evaluate(live, "v1")
    assert status()["failing"], "neither a part of the suite nor another version shows a recovery"
    evaluate(live)
    assert (status()["failing"], status()["exit"]) == (None, 0)


def test_a_candidate_that_fails_is_not_urgent(live, model, slack, cli, status):
    add(live, "slack: {mention: here}\n")
    model.reply = FAILS
    cli("run", live, "--prompt", "v2")
    assert slack.text.startswith("BLOCKED: shop v2\nProduction: v1 is live.\n")
    assert (slack.pings, status()["failing"]) == ([], None)


def test_a_version_that_went_around_the_gate_can_be_rolled_back(live, model, slack, status):
    model.reply = FAILS
    arrive(live, "v2")
    assert (slack.headers, status()["announced"]) == (["LIVE AND FAILING: shop v2"], "v2")
    assert roll_back(live, by="Ada", reason="fails").deployment.rollback.replaced == "v2"
    assert (status()["announced"], status()["failing"]) == (None, None)


def test_the_late_event_of_a_replaced_version_raises_no_alarm(live, model, slack, status):
    release_version(live, "v2", slack=False)
    record_sent(load_suite(live).store, "v2")
    roll_back(live, by="Ada", reason="complaints", slack=False)
    model.reply = FAILS
    arrive(live, "v2")
    assert slack.text.startswith("BLOCKED: shop v2\nProduction: v1 is live, after a rollback")
    assert (status()["announced"], status()["failing"]) == (None, None)


def test_a_version_that_comes_back_is_no_duplicate(suite, slack):
    answered = [bool(arrive(suite, version)) for version in ("v1", "v1", "v2", "v1", "v1")]
    assert answered == [True, False, True, True, False]
    assert slack.headers == ["CLEAR: shop v1", "CLEAR: shop v2", "CLEAR: shop v1"]


def test_an_event_is_unchecked_until_a_run_gives_a_verdict(live, model, slack, status, later):
    record_sent(load_suite(live).store, "v1")
    assert (status()["unchecked_event"]["version"], status()["exit"]) == ("v1", 0)
    later(minutes=20)
    model.reply = Raw("down", 500)
    arrive(live, "v1")
    assert status()["exit"] == 3
    model.reply = say()
    arrive(live, "v1")
    assert (status()["unchecked_event"], status()["exit"]) == (None, 0)


def test_a_weekly_check_that_never_ran_becomes_overdue(live, status, later, cli):
    add(live, "drift: {id: id, time: at}\n")
    assert status()["overdue_week"] is None
    later(days=16)
    assert (status()["exit"], "is overdue" in cli("status", live).out) == (3, True)


def test_an_empty_store_is_not_good_news(shop, cli, status):
    suite = shop([fixture("A")])
    printed = cli("status", suite)
    assert (printed.code, printed.out.splitlines()[0]) == (0, "NO RECORDS  shop")
    assert str(suite / ".cleargate") in printed.out
    assert (status()["has_records"], status()["exit"]) == (False, 2)


def test_a_deploy_is_posted_once_and_a_lost_post_is_made_up_for(suite, cli, slack):
    evaluate(suite)
    slack.faults = [Raw("no_service", 404)] * 2
    assert [cli("deploy", suite).code for _ in range(3)] == [0, 0, 0]
    assert slack.headers == ["DEPLOYED: shop v1"]


def test_a_name_that_slack_would_not_notify_is_refused(suite, cli):
    add(suite, "slack: {mention: '@ada'}\n")
    printed = cli("validate", suite)
    assert (printed.code, "member's id" in printed.err) == (2, True)
