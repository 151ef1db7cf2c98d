"""What a week's drift report asks of people: its sample is queued, and a CRITICAL alarm holds."""

from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.sample import Sample
from cleargate.monitor.review import holds, queue
from cleargate.monitor.review.listing import counts
from cleargate.store import Store


def queue_week(store: Store, report: DriftReport, sample: Sample) -> DriftReport:
    """The report with what awaits review. An alarm that is raised again sets no second hold."""
    if report.synthetic or not report.complete:
        return report
    earlier = holds.holds_of(store, report)
    holding = bool(holds.unheld(report, earlier))
    # The queue first, so that a hold never waits for what cannot be reviewed.
    queued = queue.enqueue(store, sample, flagged=holding, synthetic=report.made_up)
    if holding:
        holds.place(store, report, earlier)
    return report.with_reviews(
        queued=len(queued), waiting=counts(store).waiting, hold=bool(holds.active_holds(store))
    )
