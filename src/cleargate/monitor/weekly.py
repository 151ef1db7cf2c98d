"""The weekly check's steps in order, without Prefect."""

from pathlib import Path

from cleargate.monitor.drift import steps
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.watch import watch
from cleargate.monitor.review.intake import queue_week
from cleargate.suite.load import Suite


def check_week(
    suite: Suite, executions: str | Path | None, week: str | None, *, replay: bool = True
) -> DriftReport:
    """Read, compare, replay the baseline, sample, queue and store."""
    watched = watch(suite)
    reading = steps.read(watched, executions, week)
    report = steps.compare(watched, reading)
    if replay:
        from cleargate.monitor.drift.replay import replay as replay_baseline

        report = replay_baseline(suite, report)
    report, picks = steps.sample(watched, reading, report)
    return steps.store(watched, reading, queue_week(suite.store, report, picks), picks)
