from datetime import UTC, datetime

import pytest

from cleargate.errors import InputError
from cleargate.monitor.drift import history, weeks
from tests.monitor.drift.production import said

SHIFTED = {"fast_track": 275, "standard": 225}
LATER = datetime(2026, 12, 23, tzinfo=UTC)


def test_history_outlives_the_source(production):
    production.reference().check(week="2026-W49")
    production.rows.clear()
    report = production.week(50, SHIFTED).check()
    assert (report.level, report.reference_rows) == ("CRITICAL", 2000)


def test_a_week_that_is_run_twice_stores_nothing_new(production):
    first = production.reference().week(50, SHIFTED).check()
    stored = production.stored()
    assert production.check(production.save(production.rows[::-1])) == first
    assert production.stored() == stored
    assert history.latest_report(production.watch.store) == first


def test_late_rows_and_corrections_replace_a_stored_week(production):
    production.reference().week(50).check()
    production.week(49, {"standard": 7}).check()
    assert history.summaries(production.watch.store)["2026-W49"].rows == 507
    del production.rows[-7:]
    assert production.check().reference_rows == 2000
    assert history.summaries(production.watch.store)["2026-W49"].rows == 500


def test_a_pruned_week_does_not_replace_the_whole_one(production):
    whole = production.reference().week(50).check(week="2026-W49")
    pruned = production.save([row for row in production.rows if row["at"] >= "2026-12-04"])
    report = production.check(pruned)
    assert report.reference_rows == 2000
    assert "no longer holds all of 2026-W46" in said(report, "history")
    again = production.check(pruned, "2026-W49")
    assert (again.rows, again.sample) == (500, whole.sample)


def test_a_few_strays_do_not_replace_a_stored_week(production):
    production.reference().check(week="2026-W49")
    production.rows.clear()
    production.week(47, {"standard": 3}).week(48, {"standard": 3}).week(50)
    assert production.check().reference_rows == 2000


def test_a_failed_export_is_no_data_though_the_store_knows_the_week(production):
    production.reference().week(50).check()
    assert production.check(production.save([])).level == "NO_DATA"


def test_a_week_in_progress_is_a_preview(production):
    report = production.reference().week(50).week(51, {"standard": 20}).check(week="2026-W51")
    assert (report.complete, said(report, "volume")) == (False, "")
    assert max(history.summaries(production.watch.store)) == "2026-W50"
    assert history.latest_report(production.watch.store) is None


def test_stored_weeks_still_serve_after_the_suite_names_more_columns(production):
    production.configure(segments=[], version=None)
    production.reference().check(week="2026-W49")
    production.configure()
    production.rows.clear()
    report = production.week(50, SHIFTED).check()
    assert (report.level, report.cause, said(report, "missing")) == ("CRITICAL", "UNKNOWN", "")


def test_an_acknowledged_shift_resets_the_reference(production):
    production.reference().week(50, SHIFTED).check()
    assert production.week(51, SHIFTED).check(week="2026-W51").level == "CRITICAL"
    history.acknowledge(production.watch.store, None, "Your Name", "A new policy")
    report = production.check(now=LATER)
    assert (report.level, report.reference) == ("OK", ("2026-W50",))
    assert report.acknowledgement.by == "Your Name"
    assert production.check(week="2026-W49").acknowledgement is None


def test_acknowledging_a_mid_week_version_leaves_out_the_one_it_replaced(production):
    production.reference().week(50, {"standard": 400}).week(50, SHIFTED, version="2").check()
    history.acknowledge(production.watch.store, "2026-W50", "Your Name", "Version 2")
    assert production.week(51, SHIFTED, version="2").check(now=LATER).level == "OK"


@pytest.mark.parametrize(
    ("week", "by", "message"), [("2026-W50", " ", "name"), ("2026-W40", "A", "no drift report")]
)
def test_an_acknowledgement_needs_a_name_and_a_reported_week(production, week, by, message):
    production.week(50).check()
    with pytest.raises(InputError, match=message):
        history.acknowledge(production.watch.store, week, by, "why")


def test_weeks_follow_iso_and_the_suites_zone(production):
    production.configure(timezone="Pacific/Auckland")
    sunday_noon = datetime(2027, 1, 3, 12, tzinfo=UTC)
    assert weeks.last_complete(sunday_noon, production.watch.zone) == "2026-W53"
    assert weeks.last_complete(sunday_noon, UTC) == "2026-W52"
    assert weeks.parse_week("2026w5") == "2026-W05"
    with pytest.raises(InputError, match="2025 has no week 53"):
        weeks.parse_week("2025-W53")


def test_a_week_with_a_clock_change_has_each_row_once(production):
    # In Berlin, 2026-W43 runs from 18 October 22:00 UTC to 25 October 23:00 UTC.
    production.configure(timezone="Europe/Berlin")
    for at in (
        "18T21:59:59",
        "18T22:00:00",
        "25T00:30:00",
        "25T01:30:00",
        "25T22:59:59",
        "25T23:00:00",
    ):
        production.week(43, {"standard": 1}, at=f"2026-10-{at}Z")
    report = production.check(week="2026-W44")
    assert [(week.week[5:], week.rows) for week in report.history] == [
        ("W42", 1),
        ("W43", 4),
        ("W44", 1),
    ]


def test_of_two_acknowledgements_the_one_stored_last_counts_whatever_the_clocks(production):
    store = production.watch.store
    for name, year in (("1", 2027), ("2", 2026)):
        at = datetime(year, 12, 14, tzinfo=UTC)
        record = history.Acknowledgement(week="2026-W50", by=name, reason="why", at=at)
        store.put(history.ACKNOWLEDGEMENTS, name, record)
    assert history.acknowledgement_for(store, "2026-W51", synthetic=False).by == "2"
