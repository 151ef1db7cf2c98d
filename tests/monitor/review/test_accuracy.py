from statistics import mean

import pytest
from scipy.stats import binomtest

from cleargate.monitor.review.accuracy import accuracy
from cleargate.monitor.review.decisions import record_review
from tests.monitor.review.desk import ME, SHIFTED


def judge(desk, right, entries=None):
    suite, entries = desk.suite, desk.entries() if entries is None else entries
    for agree in (True, False):
        refs = [entry.item.ref for entry in entries if right(entry.item) == agree]
        record_review(suite, *refs, agree=agree, right_path="" if agree else "no", by="Your Name")
    return accuracy(suite)


def test_only_the_random_share_gives_the_accuracy(desk):
    desk.production.rows.clear()
    desk.week({"slow": 2000}).drift()
    random = [entry.item.ref for entry in desk.entries() if entry.item.why == "random"]
    overall = judge(desk, lambda item: item.ref in random[:24]).overall
    assert (overall.reviews, overall.value) == (30, pytest.approx(0.8))
    assert overall.interval == pytest.approx(
        tuple(binomtest(24, 30).proportion_ci(method="wilson"))
    )
    assert "right path in 80% (95% interval 63–90%)" in desk.review("accuracy").out


def test_a_week_weighs_as_its_executions_do_not_as_its_reviews(desk):
    desk.configure(drift={"sample_cap": 10})
    desk.production.rows.clear()
    desk.week({"slow": 300}).drift()
    desk.week({"slow": 200}, 21, version="v2").drift(week="2026-W21")
    found = judge(desk, lambda item: item.version == "v1")
    assert found.overall.value == pytest.approx(300 / 500)
    assert [(version.label, version.value) for version in found.by_version] == [
        ("v1", 1),
        ("v2", 0),
    ]
    assert accuracy(desk.suite, version="v1").overall.value == 1
    assert accuracy(desk.suite, since="2026-W21").overall.value == 0


def test_reviewing_the_flagged_first_does_not_bias_the_estimate(desk):
    desk.week({path: 3 * rows for path, rows in SHIFTED.items()}).drift()
    random = [entry for entry in desk.entries() if entry.item.why == "random"]
    flagged = [entry for entry in desk.entries() if entry.flagged]
    others = [entry for entry in random if not entry.flagged]
    assert 1 < len(others) < len(random)
    assert judge(desk, lambda item: False, flagged).overall is None
    found = judge(desk, lambda item: True, others[:1])
    assert found.overall.value == pytest.approx(len(others) / len(random))
    assert found.unreviewed == len(others) - 1


def test_calibration_undoes_the_lean_toward_the_threshold(desk):
    """The 2% at 0.66 are wrong and all the others right. The queue is mostly those 2%."""
    desk.production.rows.clear()
    desk.week({"slow": 40}, confidence="0.66").week({"slow": 1960}, confidence="0.68").drift()
    band = judge(desk, lambda item: item.confidence > 0.66).calibration.bands[1]
    assert mean(entry.decision.agree for entry in desk.entries()) == 0.6
    assert band.accuracy == pytest.approx(0.98, abs=0.01)


def test_reviews_advise_on_the_threshold_and_leave_out_fallbacks(desk):
    desk.configure(drift={"sample": 0.1})
    desk.production.rows.clear()
    desk.week({"slow": 1500}, confidence="0.7").week({"slow": 3000}, confidence="0.95")
    desk.week({"fallback": 500}, confidence="0.3").drift()
    calibration = judge(desk, lambda item: item.confidence != 0.7).calibration
    assert [band.accuracy for band in calibration.bands] == [None, None, 0, None, 1]
    assert calibration.advice.threshold == 0.95
    assert "A threshold of 0.95 reaches 90% accuracy" in desk.review("accuracy").out


def test_made_up_executions_do_not_count_beside_real_ones(desk):
    desk.cli("drift", desk.folder, "--week", "2026-W10", "--synthetic", "quiet", "--write", "s.csv")
    desk.cli("drift", desk.folder, "--week", "2026-W10", "--executions", "s.csv")
    assert judge(desk, lambda item: True).synthetic
    desk.week().drift()
    desk.review("agree", *desk.report["sample"], *ME)
    found = accuracy(desk.suite)
    assert (found.synthetic, [week.label for week in found.by_week]) == (False, ["2026-W20"])


def test_with_no_reviews_there_is_no_figure(queued):
    assert "no estimate" in queued.review("accuracy").out
