import json
from datetime import UTC, datetime

import pytest
from scipy.stats import hypergeom

from cleargate.ledger.kinds import DEPLOYMENTS as KIND
from cleargate.model.release import Deployment
from cleargate.monitor.drift.comparison import compare_weeks
from cleargate.monitor.drift.p_values import shares_p
from cleargate.monitor.drift.report import AlarmLevel, DriftFinding
from cleargate.monitor.drift.summary import Cell, WeekSummary
from tests.monitor.drift.production import said


def mix(fast, rows=500):
    return {"fast_track": fast, "standard": rows - fast}


def deploy(production, version, day):
    at = datetime(2026, 12, day, tzinfo=UTC)
    record = Deployment.model_construct(version=version, prompt_sha256=None, deployed_at=at)
    production.watch.store.put(KIND, f"{day:02}", record)


@pytest.mark.parametrize(
    ("fast", "level", "code"),
    [
        (150, "OK", 0),
        (200, "OK", 0),
        (201, "WARNING", 0),
        (250, "WARNING", 0),
        (251, "CRITICAL", 1),
    ],
)
def test_an_alarm_needs_a_move_past_its_bound(production, fast, level, code):
    report = production.reference().week(50, mix(fast)).check()
    assert (report.level, report.exit_code, report.rows) == (level, code, 500)
    assert report.cause == (None if level == "OK" else "MODEL")
    assert report.reference == ("2026-W46", "2026-W47", "2026-W48", "2026-W49")


def test_the_chance_of_a_false_alarm_is_shared_among_the_measures(production):
    """Two paths, mean confidence and low confidence share 0.8%."""
    assert 0.008 / 4 < 2 * hypergeom.sf(44, 500, 165, 100) < 0.008
    assert production.reference(mix(30, 100)).week(50, mix(45, 100)).check().level == "OK"


def test_a_segment_must_pass_a_bound_by_two_standard_errors(production):
    """23 points, less twice sqrt(0.346 * 0.654 * (1/100 + 1/400)), leaves 12."""
    production.reference().reference(mix(30, 100), kind="web")
    report = production.week(50).week(50, mix(53, 100), kind="web").check()
    assert (report.level, report.alarms[0].move.group.value) == ("WARNING", "web")


def test_a_warning_overall_does_not_hide_a_critical_segment(production):
    production.reference().reference(mix(90, 300), kind="web")
    report = production.week(50).week(50, mix(210, 300), kind="web").check()
    assert {move.level for move in report.overall} == {"OK", "WARNING"}
    assert (report.level, report.alarms[0].move.group.value) == ("CRITICAL", "web")


def test_a_new_version_is_held_against_those_that_it_replaces(production):
    report = production.reference().week(50).week(50, mix(40, 40), version="1.11").check()
    assert (report.level, report.alarms[0].move.group.value) == ("CRITICAL", "1.11")


def test_fewer_blanks_are_no_alarm(production):
    assert production.reference(kind="").week(50).check().alarms == ()


def test_the_suite_sets_the_bounds(production):
    production.configure(warning=0.05, critical=0.09)
    assert production.reference().week(50, mix(200)).check().level == "CRITICAL"


def test_a_trifle_in_half_a_million_rows_is_no_alarm(production):
    def summary(week, fast):
        cells = [Cell("1", path, ("a",), rows) for path, rows in mix(fast, 500_000).items()]
        fields = {"roles": ("version", "path"), "segments": ("kind",), "threshold": None}
        return WeekSummary(week=week, cells=cells, histogram=(), first=0, last=1, **fields)

    known = {f"2026-W{n}": summary(f"2026-W{n}", 150_000) for n in range(46, 50)}
    known["2026-W50"] = summary("2026-W50", 152_500)
    report = compare_weeks(production.watch, "2026-W50", known)
    assert (report.level, report.overall[0].shown_change) == ("OK", "+0.5 points")


def test_a_large_move_in_a_small_week_is_too_small_to_tell(production):
    report = production.reference(mix(9, 30)).week(50, mix(14, 30)).check()
    assert report.headline == "OK (too small to tell)"
    assert "30 executions against 120" in said(report, "too_small")


def test_a_single_category_gives_finite_numbers(production):
    production.reference({"standard": 200}, confidence="0.9")
    report = production.week(50, {"standard": 200}, confidence="0.9").check()
    written = json.loads(report.model_dump_json(), parse_constant=pytest.fail)
    assert (written["level"], written["cause"]) == ("OK", None)
    assert [move["now"] for move in written["overall"]] == [1, pytest.approx(0.9), 0]


def test_a_week_with_no_rows_is_no_data(production):
    report = production.reference().check()
    assert (report.level, report.cause, report.exit_code) == ("NO_DATA", None, 3)
    assert "It has some in 2026-W46 to 2026-W49" in said(report, "no_data")


def test_a_first_week_says_that_nothing_was_compared(production):
    assert production.week(50).check().headline == "OK (nothing to compare with)"


def test_a_blank_confidence_column_is_a_finding_and_the_rest_is_reported(production):
    report = production.reference().week(50, mix(225), confidence="").check()
    assert "missing confidence rose from 0.0% to 100.0%" in said(report, "missing")
    assert "fast_track rose from 30.0% to 45.0%" in said(report, "shift")
    assert (report.level, report.cause) == ("CRITICAL", "UNKNOWN")


def test_a_column_that_was_always_blank_is_noted(production):
    report = production.reference(confidence="").week(50, confidence="").check()
    assert report.level == "OK"
    assert said(report, "missing") == "confidence is missing in every execution."


def test_a_new_path_is_named(production):
    report = production.reference(mix(30, 100)).week(50, {**mix(25, 85), "escalate": 15}).check()
    assert report.level == "WARNING"
    assert report.alarms[0].message.startswith("escalate rose from 0.0% to 15.0%")


def test_the_fallback_rate_and_confidence_are_watched(production):
    production.reference().week(50, mix(105, 350)).week(50, {"by_rule": 150}, confidence="0.2")
    shifts = said(production.check(), "shift")
    assert "fallback rate (by_rule) rose from 0.0% to 30.0%" in shifts
    assert "mean confidence fell from 0.82 to 0.63" in shifts


def test_a_confidence_at_the_threshold_is_not_under_it(production):
    production.reference().week(50, mix(120, 400), confidence="0.65")
    report = production.week(50, mix(30, 100), confidence="0.64999").check()
    assert "confidence under 0.65 rose from 0.0% to 20.0%" in said(report, "shift")


@pytest.mark.parametrize(("rows", "alarm"), [(250, True), (260, False), (990, False), (1000, True)])
def test_a_halving_or_doubling_is_a_warning(production, rows, alarm):
    report = production.reference().week(50, mix(rows * 3 // 10, rows)).check()
    assert (report.level, report.cause) == (("WARNING", "UNKNOWN") if alarm else ("OK", None))


def test_an_export_that_starts_in_mid_week_is_no_doubling(production):
    production.week(49).week(50)
    rows = [row for row in production.rows if row["at"] >= "2026-12-05"]
    assert production.check(production.save(rows)).level == "OK"


def test_a_move_in_one_segment_shows_though_the_whole_hides_it(production):
    production.reference(mix(300, 1000)).reference(mix(60, 200), kind="tax")
    report = production.week(50, mix(300, 1000)).week(50, mix(140, 200), kind="tax").check()
    assert report.alarms[0].message.startswith("fast_track in kind = tax rose from 30.0% to 70.0%")
    assert (report.level, report.cause, report.overall[0].level) == ("CRITICAL", "MODEL", "OK")


def test_a_move_that_came_with_a_version_is_the_prompts(production):
    report = (
        production.reference().week(50, mix(30, 100)).week(50, mix(200, 400), version="2").check()
    )
    assert report.cause == "PROMPT"
    assert report.alarms[0].evidence[0] == "Version 2 ran 80% of these executions, and 0% before."


def test_a_move_that_the_old_version_shares_is_the_models(production):
    production.reference().week(50, mix(125, 250)).week(50, mix(125, 250), version="2")
    assert production.check().cause == "MODEL"


@pytest.mark.parametrize("version", ["1.10", "2"])
def test_a_move_that_vanishes_when_reweighted_is_the_input_mixs(production, version):
    production.reference(mix(80, 400)).reference(mix(70, 100), kind="tax")
    production.week(50, mix(40, 200), version=version)
    report = production.week(50, mix(210, 300), kind="tax", version=version).check()
    assert report.cause == "INPUT_MIX"
    assert report.alarms[0].evidence[:2] == (
        "With the segments reweighted to the same mix, the move is +0.0 points, not +20.0 points.",
        "kind = tax went from 20% to 60%.",
    )


def test_without_versions_only_a_deployment_points_to_the_prompt(production):
    production.configure(version=None)
    assert production.reference().week(50, mix(225)).check().cause == "UNKNOWN"
    deploy(production, "2", 15)
    assert production.check().cause == "UNKNOWN"
    deploy(production, "3", 8)
    assert production.check().cause == "PROMPT"


def test_slow_drift_shows_against_the_versions_first_two_weeks(production):
    for step in range(9):
        production.week(42 + step, mix(150 + 10 * step))
    report = production.check()
    assert (report.level, report.cause, said(report, "shift")) == ("WARNING", "MODEL", "")
    assert "31.0% to 46.0% (+15.0 points) since 2026-W42 to 2026-W43" in said(report, "slow_drift")


def test_a_few_executions_of_a_version_that_was_never_deployed_are_a_warning(production):
    deploy(production, "1.10", 1)
    report = production.reference().week(50).week(50, mix(3, 10), version="1.1").check()
    assert report.level == "WARNING"
    assert said(report, "not_live").endswith(": 1.1 (10 executions).")


def test_a_failed_replay_names_the_model_even_beside_a_new_prompt(production):
    report = production.reference().week(50, mix(225), version="2").check()
    assert (
        report.with_findings([DriftFinding(kind="replay", message="All held.")]).cause == "PROMPT"
    )
    fall = DriftFinding(
        kind="replay", message="2 fixtures fell.", level=AlarmLevel.WARNING, cause="MODEL"
    )
    replayed = report.with_findings([fall])
    assert (replayed.cause, replayed.findings[0].message) == ("MODEL", "2 fixtures fell.")


def test_the_report_carries_what_a_chart_needs(production):
    report = production.reference().week(50, mix(200), confidence="0.5").check()
    assert [week.paths["fast_track"] for week in report.history] == [0.3, 0.3, 0.3, 0.3, 0.4]
    assert report.histogram.now[10] == 1
    assert report.histogram.reference[14:19] == (0.2,) * 5


@pytest.mark.parametrize(
    "counts",
    [(15, 100, 0, 400), (3, 30, 40, 120), (5, 5, 0, 1), (45_000, 100_000, 178_000, 400_000)],
)
def test_p_values_agree_with_scipy(counts):
    hits, rows, hits_before, rows_before = counts
    law = hypergeom(rows + rows_before, hits + hits_before, rows)
    assert shares_p(*counts) == pytest.approx(2 * min(law.sf(hits - 1), law.cdf(hits)), rel=1e-6)
