"""Sets a hold for a new CRITICAL alarm, and lets a person release one."""

from collections.abc import Sequence
from datetime import UTC, datetime

from cleargate.errors import InputError
from cleargate.ledger import Ledger
from cleargate.ledger.holds import Hold, HoldRecord, HoldRelease
from cleargate.ledger.kinds import HOLD_RELEASES, HOLDS
from cleargate.model.release import person, remark
from cleargate.monitor.drift.history import last_held_at
from cleargate.monitor.drift.report import AlarmLevel, DriftFinding, DriftReport
from cleargate.monitor.review.decisions import decisions
from cleargate.monitor.review.queue import ref_of
from cleargate.store import Store

DAILY = "daily replay"
"""The origin of a hold that was set between two weekly checks."""


def holds_of(store: Store, report: DriftReport) -> list[HoldRecord]:
    """Returns the holds that the check of the report's week has set, ended or not."""
    placed = Ledger(store).placed_holds.items()
    return [hold for name, hold in placed if name.rpartition(".")[0] == report.name]


def alarms_without_hold(store: Store, report: DriftReport) -> list[DriftFinding]:
    """Returns the report's new CRITICAL alarms whose cause has had no hold.

    When late rows bring a week another alarm, the week's earlier hold does not answer it.
    """
    critical = [alarm for alarm in report.new_alarms if alarm.level == AlarmLevel.CRITICAL]
    if not critical:
        return []
    named = Ledger(store).placed_holds.items()
    placed = [hold for name, hold in named if (".synthetic." in name) == report.made_up]
    origins = {origin for hold in placed if hold.week != report.week for origin in hold.origins}
    subjects = {subject for hold in holds_of(store, report) for subject in hold.alarms}
    if any(DAILY in hold.origins for hold in holds_of_this_fall(store)):
        subjects.add("replay")
    return [
        alarm for alarm in critical if alarm.origin not in origins and alarm.subject not in subjects
    ]


def holds_of_this_fall(store: Store) -> list[HoldRecord]:
    """Returns the holds for a fall of the replay since a daily replay last held."""
    since = last_held_at(store)
    placed = Ledger(store).placed_holds.values()
    for_replay = [hold for hold in placed if "replay" in hold.alarms]
    return [hold for hold in for_replay if since is None or hold.at >= since]


def place_daily_hold(store: Store, week: str, name: str, reason: str) -> None:
    """Sets a hold with nothing to review, as there is no sample of production yet."""
    placed = HoldRecord(
        week=week,
        reason=reason,
        at=datetime.now(UTC),
        flagged=(),
        alarms=("replay",),
        origins=(DAILY,),
    )
    store.put(HOLDS, f"{week}.daily.{name}", placed)


def place_hold(
    store: Store, report: DriftReport, alarms: Sequence[DriftFinding], number: int
) -> None:
    """Sets the week's hold of this number. Of two runs at once, only one sets it."""
    decided = decisions(store)
    flagged = tuple(ref_of(report.week, id) for id in report.flagged)
    # Reviews from before the alarm would end the hold unseen, so it then needs a release.
    if all(ref in decided for ref in flagged):
        flagged = ()
    prefix = "SYNTHETIC executions: " if report.made_up else ""
    placed = HoldRecord(
        week=report.week,
        reason=prefix + alarms[0].message,
        at=datetime.now(UTC),
        flagged=flagged,
        alarms=tuple(dict.fromkeys(alarm.subject for alarm in alarms)),
        origins=tuple(dict.fromkeys(alarm.origin for alarm in alarms if alarm.origin)),
        can_be_confirmed=True,
    )
    store.put(HOLDS, f"{report.name}.{number:04}", placed)


def release(store: Store, by: str, reason: str, week: str | None = None) -> list[Hold]:
    """Releases the active hold. Where several weeks have one, `week` says which."""
    if not by.strip() or not reason.strip():
        cause = "releasing a hold needs a person's name and a reason."
        raise InputError(cause, 'Add --by "Your Name" --reason "why production may go on".')
    active = Ledger(store).active_holds
    weeks = sorted({hold.week for hold in active})
    if not active:
        raise InputError("there is no hold to release.")
    fix = f"Name one with --week: {', '.join(weeks)}."
    if week and week not in weeks:
        raise InputError(f"{week} has no hold.", fix)
    if not week and len(weeks) > 1:
        raise InputError(f"{len(weeks)} weeks have a hold.", fix)
    chosen = [hold for hold in active if week in (None, hold.week)]
    record = HoldRelease(by=person(by), reason=remark(reason), at=datetime.now(UTC))
    for hold in chosen:
        store.put(HOLD_RELEASES, hold.name, record)
    return chosen
