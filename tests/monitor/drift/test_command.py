import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from cleargate.monitor.drift import history
from cleargate.posts.drift import announce, drift_post
from cleargate.store import claims
from tests.servers.loopback import Raw

ADVISORY = Path(__file__).parents[3] / "fixtures" / "advisory"
SHIFTED = {"fast_track": 275, "standard": 225}


@pytest.fixture
def drift(cli, production):
    """On 2026-W20, which is over whenever the tests run."""

    def run(*more):
        path = production.save()
        return cli("drift", production.folder, "--executions", path, "--week", "2026-W20", *more)

    production.week(18).week(19)
    return run


@pytest.mark.parametrize(
    ("paths", "code", "level", "cause"),
    [
        ({"fast_track": 150, "standard": 350}, 0, "OK", None),
        ({"fast_track": 225, "standard": 275}, 0, "WARNING", "MODEL"),
        (SHIFTED, 1, "CRITICAL", "MODEL"),
        ({}, 3, "NO_DATA", None),
    ],
)
def test_the_exit_code_and_the_json_follow_the_level(production, drift, paths, code, level, cause):
    production.week(20, paths)
    printed = drift("--json", "drift.json")
    result = json.loads(Path("drift.json").read_text())
    assert (printed.code, printed.out.split()[0].rstrip(",")) == (code, level)
    expected = {"format": 1, "week": "2026-W20", "level": level, "cause": cause}
    assert {name: result[name] for name in expected} == expected
    assert (result["rows"], len(result["sample"])) == ((500, 25) if paths else (0, 0))
    assert all(finding["message"] in printed.out for finding in result["findings"])


def test_the_suite_can_name_the_executions(cli, production, monkeypatch):
    production.week(20).save()
    assert "drift.executions" in cli("drift", production.folder).err
    production.configure(executions="executions.csv")
    monkeypatch.chdir(production.folder.parent)
    assert "500 executions" in cli("drift", production.folder, "--week", "2026-W20").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--week", "50"], "like 2026-W50"),
        (["--executions", "execution.csv"], "Did you mean 'executions.csv'"),
        (["--executions", "hubspot"], "HUBSPOT_TOKEN"),
        (["--synthetic", "model"], "Give one of them"),
        (["--by", "Your Name"], "Add --acknowledge"),
    ],
)
def test_bad_usage_is_exit_2_with_the_fix(drift, arguments, message):
    printed = drift(*arguments)
    assert (printed.code, message in printed.err) == (2, True)


def test_a_person_acknowledges_a_shift(cli, production, drift):
    production.week(20, SHIFTED).week(21, SHIFTED)
    assert drift("--week", "2026-W21").code == 1
    assert drift().code == 1
    accept = ["drift", production.folder, "--acknowledge", "--week", "2026-W20"]
    assert cli(*accept).code == 2
    assert cli(*accept, "--by", "Your Name", "--reason", "A new policy").code == 0
    printed = drift("--week", "2026-W21")
    assert (printed.code, "Your Name acknowledged 2026-W20" in printed.out) == (0, True)


def test_slack_gets_the_level_and_cause_first_and_no_personal_field(production, drift, slack):
    production.week(20, SHIFTED).week(20, {"standard": 1}, at="someone@example.com")
    drift()
    assert slack.text.startswith("Drift CRITICAL, likely cause MODEL: intake, 2026-W20\nProduction")
    assert "\nfast_track" in slack.text
    assert slack.text.index("30.0% → 55.0%") < slack.text.index("Awaiting review")
    assert "1 row of 1,501 could not be read" in slack.text
    assert "example.com" not in slack.text
    assert "Inquiry" not in slack.text


def test_a_row_whose_cells_slipped_leaks_nothing_to_slack(production, drift, slack):
    production.week(20).week(20, {"a@example.com": 1}, version="b@example.com")
    assert "b@example.com (1 execution)" in drift().out
    assert "1.10 (500 executions)" in slack.text
    assert "example.com" not in slack.text


@pytest.mark.parametrize(("large", "slipped"), [(19, 20), (20, 19)])
def test_one_slipped_row_beside_a_large_week_raises_no_alarm(
    production, drift, slack, large, slipped
):
    production.week(20).week(large, {"fast_track": 9000, "standard": 21_000}, kind="web")
    production.week(slipped, {"a@example.com": 1}, kind="web")
    assert (drift().code, "example.com" in slack.text) == (0, False)


def test_three_executions_of_a_new_version_can_raise_an_alarm(production, drift):
    production.week(20).week(20, {"by_rule": 3}, version="1.11")
    assert "(by_rule) in version 1.11 rose from 0.0% to 100.0%" in drift().out


@pytest.mark.parametrize("command", [("review", "release"), ("drift", "--acknowledge")])
def test_a_name_and_a_reason_are_checked(cli, production, drift, command):
    production.week(20, SHIFTED)
    drift()
    assert cli(*command, production.folder, "--by", "\u200b", "--reason", "Meant").code == 2
    latin_1 = b"d\xe9j\xe0 vu".decode(errors="surrogateescape")
    assert cli(*command, production.folder, "--by", "Your Name", "--reason", latin_1).code == 0


def test_a_store_that_is_not_there_does_not_pass_for_no_hold(cli, production, monkeypatch):
    monkeypatch.setenv("CLEARGATE_STORE", "not-mounted")
    printed = cli("status", production.folder)
    assert (printed.code, "CLEARGATE_STORE" in printed.err) == (2, True)


def test_a_cells_text_stays_text(production, drift, slack):
    production.week(20, {f"<!channel> [red]{n}": 3 for n in range(200)}, version="\x1b[2J<!here>")
    printed = drift()
    assert "[red]" in printed.out
    assert "\x1b" not in printed.out
    assert (len(slack.posts), slack.refused, slack.pings) == (1, [], [])


def test_a_week_is_posted_once_unless_its_level_changes(production, drift, slack):
    production.week(20)
    drift("--no-slack")
    assert slack.posts == []
    drift()
    assert "already posted" in drift().out
    assert len(slack.posts) == 1
    production.week(20, {"fast_track": 400})
    drift()
    assert [post["text"].split()[1] for post in slack.posts] == ["OK:", "CRITICAL,"]


def test_a_post_that_failed_is_tried_again(production, drift, slack):
    production.week(20)
    slack.faults += [Raw("no_service", 404)] * 2
    assert (drift().code, slack.posts) == (0, [])
    drift()
    assert len(slack.posts) == 1


def test_slacks_last_word_on_a_week_is_its_level(production, drift, slack):
    quiet = list(production.rows)
    for paths in (SHIFTED, {"fast_track": 150, "standard": 350}, SHIFTED):
        production.rows[:] = quiet
        production.week(20, paths)
        drift()
    assert [post["text"].split()[1] for post in slack.posts] == ["CRITICAL,", "OK:", "CRITICAL,"]


def test_a_run_that_has_just_died_while_posting_is_taken_over(production, slack, monkeypatch):
    monkeypatch.setattr(claims, "SILENCE", timedelta(seconds=0.2))
    monkeypatch.setattr(claims, "POLL_SECONDS", 0.01)
    report = production.week(50).check()
    left = claims.ClaimMark(stage="working", at=datetime.now(UTC))
    production.watch.store.put("claims/drift-2026-W50", "00000001", left)
    assert announce(production.watch, report).posted


def test_a_released_hold_does_not_answer_another_alarm_of_its_week(cli, production, drift, slack):
    quiet = list(production.rows)
    production.week(20, SHIFTED)
    drift()
    cli("review", "release", production.folder, "--by", "Your Name", "--reason", "A wrong export")
    production.week(20, {"fast_track": 20})
    assert (drift().code, cli("status", production.folder).code) == (1, 0)
    production.rows[:] = quiet
    production.week(20, {"fast_track": 10, "standard": 490})
    assert (drift().code, cli("status", production.folder).code) == (1, 1)
    assert [header.split()[0] for header in slack.headers] == ["Drift", "HOLD", "Drift"]


def test_a_trial_does_not_hide_productions_report(cli, production, drift):
    production.week(20, SHIFTED)
    drift()
    for week in ("2026-W20", "2026-W21"):
        command = ["drift", production.folder, "--week", week]
        cli(*command, "--synthetic", "quiet", "--write", f"{week}.csv")
        cli(*command, "--executions", f"{week}.csv")
        assert (
            "Drift: CRITICAL · 2026-W20, likely cause MODEL" in cli("status", production.folder).out
        )


def test_the_message_tells_what_awaits_review(production):
    report = production.week(50).check().with_reviews(queued=25, waiting=40, hold=True)
    message = drift_post(production.watch.suite, report)
    assert "Awaiting review: 40" in message.figures
    assert "hold" not in message.short(), "the week was quiet, and the store has no hold"


@pytest.mark.parametrize(
    ("story", "headline"),
    [
        ("quiet", "OK  "),
        ("model", "WARNING, likely cause MODEL"),
        ("slow", "WARNING, likely cause MODEL"),
        ("prompt", "CRITICAL, likely cause PROMPT"),
        ("input-mix", "WARNING, likely cause INPUT_MIX"),
    ],
)
def test_a_synthetic_story_is_neither_stored_nor_posted(cli, slack, monkeypatch, story, headline):
    monkeypatch.setenv("CLEARGATE_STORE", "store")
    printed = cli("drift", ADVISORY, "--synthetic", story)
    assert printed.out.startswith(headline)
    assert "SYNTHETIC" in printed.out
    assert (slack.posts, Path("store").exists()) == ([], False)


@pytest.mark.parametrize("name", ["made.csv", "made.jsonl", "made.parquet"])
def test_a_synthetic_file_stays_out_of_productions_history(cli, production, slack, name):
    command = ["drift", production.folder, "--week", "2026-W20"]
    cli(*command, "--synthetic", "model", "--write", name)
    assert cli(*command, "--executions", name).out.startswith("WARNING, likely cause MODEL")
    assert "SYNTHETIC" in slack.posts[0]["text"]
    assert history.summaries(production.watch.store) == {}
    assert "File exists" in cli(*command, "--synthetic", "quiet", "--write", name).err
