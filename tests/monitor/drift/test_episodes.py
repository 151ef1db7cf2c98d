"""Alarms from week to week: new, ongoing, ended, and the holds that they open."""

import json

import numpy as np
import pytest

from benchmarks.drift_restless import MOST_HOLDS, MOST_NEW_WEEKS, trial
from cleargate.ledger import Ledger
from cleargate.monitor.drift import history
from cleargate.monitor.weekly import check_week
from tests.monitor.drift.production import said
from tests.reports.formats import in_every_format, week_report


def mix(percent, rows=400):
    fast = round(rows * percent / 100)
    return {"fast_track": fast, "standard": rows - fast}


def log(production, *percents, rows=400):
    """One week for each share of fast_track, from 2026-W10 on."""
    for number, percent in enumerate(percents, 10):
        production.week(number, mix(percent, rows))
    return production


def weekly(production, *numbers):
    path, suite = production.save(), production.watch.suite
    return [check_week(suite, path, f"2026-W{number}", replay=False) for number in numbers]


def held(production):
    return [hold.week[5:] for hold in Ledger(production.watch.store).holds]


def test_a_lasting_shift_is_new_once_and_opens_one_hold(production):
    reports = weekly(log(production, 30, 30, 30, *[60] * 6), *range(13, 19))
    assert [bool(report.new_alarms) for report in reports] == [True, *[False] * 5]
    assert {report.level for report in reports} == {"CRITICAL"}
    assert held(production) == ["W13"]
    last = json.loads(reports[-1].model_dump_json())
    assert [finding["new"] for finding in last["findings"] if finding["new"]] == []
    first = last["findings"][0]
    assert (first["since"], first["move"]["before"], first["move"]["now"]) == ("2026-W13", 0.3, 0.6)
    assert last["flagged"] == []


def test_an_alarm_that_grows_is_new_again_but_opens_no_second_hold(production):
    reports = weekly(log(production, 20, 20, 35, 36, 45, 46, 58), *range(12, 17))
    assert [(report.level, bool(report.new_alarms)) for report in reports] == [
        ("WARNING", True),
        ("WARNING", False),
        ("CRITICAL", True),
        ("CRITICAL", False),
        ("CRITICAL", True),
    ]
    assert held(production) == ["W14"]


def test_a_slide_opens_one_hold_and_a_jump_on_top_of_it_another(production):
    reports = weekly(log(production, *range(10, 46, 3), 72, 42), *range(11, 24))
    assert held(production) == ["W18", "W22"]
    assert sum(bool(report.new_alarms) for report in reports[:-2]) <= 3
    assert (reports[-1].new_alarms, bool(reports[-1].recovered)) == ((), True)


@pytest.mark.parametrize("bad_weeks", [1, 3, 6])
@pytest.mark.parametrize("every_week", [True, False])
def test_the_weeks_after_an_episode_say_that_it_recovered(production, bad_weeks, every_week):
    end = 13 + bad_weeks
    log(production, 30, 30, 30, *[80] * bad_weeks, 30, 30, rows=200)
    *_, after, later = weekly(production, *range(13 if every_week else end, end + 2))
    assert after.headline == "OK (recovered)"
    assert "30.0% now, against 30.0% before" in said(after, "recovered")
    assert after.reference == ("2026-W10", "2026-W11", "2026-W12")
    assert later.headline == "OK"


def test_a_relapse_is_a_new_episode_with_its_own_hold(production):
    weekly(log(production, 30, 30, 55, 55, 30, 55), *range(12, 16))
    assert held(production) == ["W12", "W15"]


def test_a_partial_recovery_is_no_new_alarm(production):
    last = weekly(log(production, 20, 20, 80, 80, 80, 80, 45), *range(12, 17))[-1]
    assert (last.level, last.new_alarms, held(production)) == ("CRITICAL", (), ["W12"])


def test_a_shift_that_nobody_was_told_of_is_new(production):
    [report] = weekly(log(production, 30, 30, 60, 60, 60), 14)
    assert (report.alarms[0].new, report.alarms[0].since) == (True, "2026-W12")
    assert held(production) == ["W14"]


def test_a_report_of_the_first_release_counts_as_having_told(production):
    weekly(log(production, 30, 30, 60, 60), 12)
    [file] = production.folder.glob(".cleargate/*/drift-reports/*.json")
    stored = json.loads(file.read_text())
    del stored["incidents"]
    for finding in stored["findings"]:
        for added in ("new", "since", "origin"):
            finding.pop(added, None)
    file.write_text(json.dumps(stored))
    assert history.latest_report(production.watch.store).alarms[0].new
    assert (weekly(production, 13)[0].new_alarms, held(production)) == ((), ["W12"])


def test_an_accepted_shift_is_the_new_normal_and_leaving_it_is_an_alarm(production):
    weekly(log(production, 30, 30, 60, 60, 60, 30), 12, 13)
    history.acknowledge(production.watch.store, None, "Your Name", "A new policy")
    accepted, back = weekly(production, 14, 15)
    assert (accepted.headline, accepted.recovered) == ("OK", ())
    assert (back.level, held(production)) == ("CRITICAL", ["W12", "W15"])


@pytest.mark.parametrize(("rows", "level"), [(8, "OK"), (40, "WARNING"), (80, "CRITICAL")])
def test_a_segment_needs_weight(production, rows, level):
    """All of it changes path: 0.8%, 3.8% and 7.4% of the week."""
    production.reference(mix(30, 1000)).reference(mix(0, rows), kind="tax")
    report = production.week(50, mix(30, 1000)).week(50, mix(100, rows), kind="tax").check()
    assert report.level == level


@pytest.mark.parametrize(
    ("past", "now", "level"),
    [
        ((35, 35, 35, 35, 35, 35), 48, "WARNING"),
        ((39, 31, 39, 31, 31, 39), 48, "OK"),
        ((39, 31, 39, 31, 31, 39), 60, "CRITICAL"),
        ((39, 31, 39, 39, 33, 29), 54, "CRITICAL"),
    ],
)
def test_traffic_is_allowed_its_usual_movement_but_no_jump(production, past, now, level):
    [report] = weekly(log(production, *past, now, rows=2000), 16)
    assert report.level == level
    assert bool(said(report, "usual")) == (level == "OK")


@pytest.mark.parametrize(("rows", "level"), [(65, "WARNING"), (130, "CRITICAL")])
def test_an_old_move_in_a_segment_is_critical_only_once_the_segment_is_much_busier(
    production, rows, level
):
    log(production, 30, 30, 30, 30, rows=1000)
    for number, percent, count in ((10, 0, 40), (11, 0, 40), (12, 100, 40), (13, 100, rows)):
        production.week(number, mix(percent, count), kind="tax")
    assert [report.level for report in weekly(production, 12, 13)] == ["WARNING", level]


def test_low_volume_is_new_once_and_its_end_is_no_doubling(production):
    for number, rows in enumerate((400, 400, 400, 400, 100, 100, 100, 400), 10):
        production.week(number, mix(30, rows))
    low, still, back = weekly(production, 14, 15, 17)
    assert [(alarm.kind, alarm.new) for alarm in (*low.alarms, *still.alarms)] == [
        ("volume", True),
        ("volume", False),
    ]
    assert back.headline == "OK (recovered)"


def everywhere(report, production):
    return list(in_every_format(week_report(report, production.watch.suite)).values())


def test_new_alarms_lead_and_earlier_ones_take_a_line_in_every_report(production):
    log(production, 30, 30, 60).week(13, mix(60), kind="").week(14, mix(30), kind="")
    _, both, ended = weekly(production, 12, 13, 14)
    for text in everywhere(both, production):
        assert text.index("missing kind rose") < text.index("Ongoing CRITICAL since 2026-W12: fast")
    for text in everywhere(ended, production):
        assert "Recovered from the alarm of 2026-W12: fast_track" in text
    assert ended.headline == "CRITICAL (ongoing, nothing new)"


def test_an_export_that_ends_early_has_the_same_caveat_in_every_report(production):
    production.reference().week(50, mix(60, 500))
    report = production.check(
        production.save([r for r in production.rows if r["at"] < "2026-12-11"])
    )
    assert report.level == "CRITICAL"
    for text in everywhere(report, production):
        assert "The executions end on Thursday" in text


def test_thirty_restless_weeks_raise_few_alarms_and_a_jump_still_holds():
    outcome = trial(np.random.default_rng(1), 0.1)
    assert outcome.holds <= MOST_HOLDS
    assert outcome.new_weeks <= MOST_NEW_WEEKS
    assert outcome.jump_is_critical
    assert outcome.jump_holds


def versions(production, *weeks):
    """From 2026-W10 on: each week has the rows of each version. Only `bad` ones shift the mix."""
    for number, rows in enumerate([{"v1": 400}] * 3 + list(weeks), 10):
        for version, count in rows.items():
            production.week(number, mix(70 if "bad" in version else 30, count), version=version)
    return weekly(production, *range(13, 13 + len(weeks)))


@pytest.mark.parametrize(
    "weeks",
    [
        [{"v1": 320, "bad": 80}, *[{"bad": 400}] * 3, {"v1": 400}],
        [{"v1": 300, "bad": 100}, *[{"bad": 400}] * 5, {"bad": 160, "v3": 240}, {"v3": 400}],
        [{"bad": 400}, {"bad": 400}, {"bad": 100, "v3": 300}, {"v3": 400}, {"v3": 400}],
    ],
    ids=["rolled back", "fixed in mid-week, late", "fixed in mid-week, soon"],
)
def test_a_version_that_comes_or_goes_in_mid_week_is_one_episode(production, weeks):
    reports = versions(production, *weeks)
    assert len(held(production)) == 1
    assert [report.week for report in reports[2:] if report.new_alarms] == []
    assert reports[-1].level == "OK"


def test_a_successor_with_the_same_fault_is_no_recovery(production):
    *_, last = versions(production, {"v1": 320, "bad": 80}, *[{"bad": 400}] * 4, {"bad 2": 400})
    assert (last.level, last.recovered, last.new_alarms) == ("CRITICAL", (), ())


def test_an_episode_that_all_but_ended_is_new_when_it_returns(production):
    *_, last = weekly(log(production, 30, 30, 30, 70, 38, 70), 13, 14, 15)
    assert [alarm.level for alarm in last.new_alarms[:1]] == ["CRITICAL"]


def test_25_points_since_last_week_are_critical_in_a_small_log_too(production):
    [report] = weekly(log(production, 30, 30, 30, 21, 46), 14)
    assert report.level == "CRITICAL"
