"""What a week's drift report asks of people: its sample is queued, and a CRITICAL alarm holds."""

from cleargate.drift.report import DriftReport, Level
from cleargate.drift.sample import Sample
from cleargate.review import holds, queue
from cleargate.review.listing import counts
from cleargate.store import Store


def queue_week(store: Store, report: DriftReport, sample: Sample) -> DriftReport:
    """The report with what awaits review. A week that is run again adds no second hold."""
    if report.synthetic or not report.complete:
        return report
    made_up = report.made_up
    name = holds.hold_name(report.week, made_up)
    grave = [alarm for alarm in report.alarms if alarm.level == Level.CRITICAL]
    holding = bool(grave) and not holds.was_placed(store, name)
    # The queue first, so that a hold never waits for what cannot be reviewed.
    queued = queue.enqueue(store, sample, flagged=holding, synthetic=made_up)
    if holding:
        reason = "SYNTHETIC executions: " * made_up + grave[0].message
        flagged = [queue.ref_of(report.week, id) for id in report.flagged]
        holds.place(store, name, report.week, reason, flagged)
    return report.with_reviews(
        queued=len(queued), waiting=counts(store).waiting, hold=bool(holds.active_holds(store))
    )
