"""A version in the log that is not the live one."""

from datetime import UTC, datetime

import pytest

from cleargate import evaluate, record_baseline
from cleargate.ledger import Ledger
from cleargate.ledger.writing import append
from cleargate.model.release import Deployment
from tests.monitor.review.desk import ME, USUAL
from tests.workshop import answering, say

LONG_AGO = datetime(2026, 1, 5, tzinfo=UTC)


def deployed(desk, version, at=LONG_AGO):
    deployment = Deployment(version=version, prompt_sha256=None, deployed_at=at)
    append(Ledger(desk.suite.store), deployment, None)


def checked(desk, version):
    desk.week(USUAL, version=version).drift("--no-replay")
    strict = desk.cli("status", desk.folder, "--strict")
    return desk.report["level"], "NOT THE LIVE VERSION" in strict.out


@pytest.mark.parametrize(("version", "found"), [("v1", ("OK", False)), ("v9", ("CRITICAL", True))])
def test_an_unknown_version_that_serves_everything_is_an_alarm(desk, slack, version, found):
    deployed(desk, "v1")
    assert checked(desk, version) == found
    assert ("not released: v9 (200 executions)" in slack.text) == (version == "v9")
    assert "rollback" not in slack.text


@pytest.mark.parametrize(
    ("switched_at", "level"),
    [("05-01", "CRITICAL"), ("05-15", "WARNING"), ("05-17", "OK")],
    ids=["before the week", "days before its end", "within a day of its end"],
)
def test_the_old_version_may_serve_only_as_long_as_a_switch_takes(desk, switched_at, level):
    desk.configure(drift={"critical": 0.5})
    deployed(desk, "v1")
    deployed(desk, "v2", datetime.fromisoformat(f"2026-{switched_at}T06:00Z"))
    assert checked(desk, "v1")[0] == level


@pytest.mark.parametrize(("is_blocked", "level"), [(True, "CRITICAL"), (False, "WARNING")])
def test_a_week_before_the_first_release_is_critical_only_for_a_blocked_version(
    desk, model, is_blocked, level
):
    record_baseline(desk.folder)
    assert desk.cli("release", desk.folder).code == 0
    model.reply = answering({"v2 A": say("slow" if is_blocked else "fast")})
    evaluate(desk.folder, "v2")
    assert checked(desk, "v2") == (level, True)


def test_a_team_that_records_no_releases_gets_no_alarm(desk):
    assert checked(desk, "v9") == ("OK", False)


def test_a_name_that_someone_acknowledged_raises_no_further_alarm(desk):
    deployed(desk, "v1")
    checked(desk, "prod-1")
    assert desk.cli("drift", desk.folder, "--acknowledge", *ME, "--reason", "it is v1").code == 0
    assert desk.status()[1]["not_live"] == []
    desk.week(USUAL, 21, version="prod-1").drift("--no-replay", week="2026-W21")
    assert desk.report["level"] == "OK"


def test_an_acknowledgement_excuses_no_version_that_was_run(desk):
    deployed(desk, "v1")
    evaluate(desk.folder, "v2")
    checked(desk, "v2")
    desk.cli("drift", desk.folder, "--acknowledge", *ME, "--reason", "it is intended")
    assert desk.status()[1]["not_live"] == ["v2"]
    desk.week(USUAL, 21, version="v2").drift("--no-replay", week="2026-W21")
    assert desk.report["level"] == "CRITICAL"
