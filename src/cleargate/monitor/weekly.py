"""The weekly check without Prefect: drift, then the review queue and any hold."""

from pathlib import Path

from cleargate.ledger import Ledger
from cleargate.monitor.drift import steps
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.sample import Sample
from cleargate.monitor.drift.settings import drift_settings
from cleargate.monitor.review import holds, queue
from cleargate.monitor.review.listing import counts
from cleargate.store import Store
from cleargate.suite.load import Suite


def check_week(
    suite: Suite, executions: str | Path | None, week: str | None, *, replay: bool = True
) -> DriftReport:
    """Reads, compares, replays the baseline, samples, queues and stores."""
    settings = drift_settings(suite)
    reading = steps.read(settings, executions, week)
    report = steps.compare(settings, reading)
    if replay:
        from cleargate.monitor.drift.replay import replay as replay_baseline

        report = replay_baseline(suite, report)
    report, picks = steps.sample(settings, reading, report)
    return steps.store(settings, reading, queue_week(suite.store, report, picks), picks)


def queue_week(store: Store, report: DriftReport, sample: Sample) -> DriftReport:
    """Queues the week's sample, and sets a hold for a new CRITICAL alarm whose cause has had none.

    Returns the report with the queue's counts.
    """
    if report.synthetic or not report.complete:
        return report
    hold_number = len(holds.holds_of(store, report)) + 1
    alarms = holds.alarms_without_hold(store, report)
    # The queue comes first, so that a hold never waits for what cannot be reviewed.
    queued = queue.enqueue(store, sample, flagged=bool(alarms), synthetic=report.made_up)
    if alarms:
        holds.place_hold(store, report, alarms, hold_number)
    return report.with_reviews(
        queued=len(queued), waiting=counts(store).waiting, hold=bool(Ledger(store).active_holds)
    )
