"""Holds: a new CRITICAL alarm stops deploys until it is reviewed, or a person releases it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from cleargate.errors import InputError
from cleargate.model.record import IF_SET, Record
from cleargate.model.signature import person, remark
from cleargate.monitor.drift.moves import Level
from cleargate.monitor.drift.report import DriftFinding, DriftReport
from cleargate.monitor.review.decisions import decisions
from cleargate.monitor.review.queue import ref_of
from cleargate.store import Store

HOLDS = "holds"
RELEASES = "hold-releases"


class HoldRelease(Record):
    """The stored record that a person ended a hold."""

    by: str
    reason: str
    at: datetime


class HoldRecord(Record):
    """The stored record that a hold was set."""

    week: str
    reason: str
    at: datetime
    flagged: tuple[str, ...]
    alarms: tuple[str, ...]
    """The subject of each CRITICAL alarm that it answers."""
    origins: Annotated[tuple[str, ...], IF_SET] = ()
    """The causes of those alarms. A cause that has had a hold opens no other."""


@dataclass(frozen=True)
class Hold:
    """A hold with its present state."""

    name: str
    week: str
    reason: str
    at: datetime
    flagged: tuple[str, ...]
    """The refs of the executions whose review ends it."""
    waiting: int
    """How many of the flagged are not yet reviewed."""
    release: HoldRelease | None
    active: bool


def holds_of(store: Store, report: DriftReport) -> list[HoldRecord]:
    """The holds that were set for the report's week, ended or not."""
    names = [name for name in store.names(HOLDS) if name.rpartition(".")[0] == report.name]
    return [placed for name in names if (placed := store.get(HOLDS, name, HoldRecord))]


def alarms_without_hold(store: Store, report: DriftReport) -> list[DriftFinding]:
    """The report's new CRITICAL alarms whose cause has had no hold.

    When late rows bring a week another alarm, the week's earlier hold does not answer it.
    """
    grave = [alarm for alarm in report.new_alarms if alarm.level == Level.CRITICAL]
    names = [name for name in store.names(HOLDS) if (".synthetic." in name) == report.made_up]
    placed = [one for name in names if grave and (one := store.get(HOLDS, name, HoldRecord))]
    origins = {origin for one in placed if one.week != report.week for origin in one.origins}
    subjects = {subject for one in placed if one.week == report.week for subject in one.alarms}
    return [one for one in grave if one.origin not in origins and one.subject not in subjects]


def place_hold(
    store: Store, report: DriftReport, alarms: Sequence[DriftFinding], number: int
) -> None:
    """Set the week's hold of this number. Of two runs at once, only one sets it."""
    decided = decisions(store)
    flagged = tuple(ref_of(report.week, id) for id in report.flagged)
    prefix = "SYNTHETIC executions: " if report.made_up else ""
    placed = HoldRecord(
        week=report.week,
        reason=prefix + alarms[0].message,
        at=datetime.now(UTC),
        # Reviews from before the alarm would end the hold unseen, so it then needs a release.
        flagged=() if all(ref in decided for ref in flagged) else flagged,
        alarms=tuple(dict.fromkeys(alarm.subject for alarm in alarms)),
        origins=tuple(dict.fromkeys(alarm.origin for alarm in alarms if alarm.origin)),
    )
    store.put(HOLDS, f"{report.name}.{number:04}", placed)


def holds(store: Store, decided: Collection[str] | None = None) -> list[Hold]:
    """Every hold ever set, oldest week first. One that flagged nothing ends only by a release."""
    found = []
    for name in store.names(HOLDS):
        if placed := store.get(HOLDS, name, HoldRecord):
            decided = decisions(store) if decided is None else decided
            waiting = sum(ref not in decided for ref in placed.flagged)
            freed = store.get(RELEASES, name, HoldRelease)
            active = freed is None and (waiting > 0 or not placed.flagged)
            about = (placed.week, placed.reason, placed.at, placed.flagged)
            found.append(Hold(name, *about, waiting, freed, active))
    return found


def active_holds(store: Store) -> list[Hold]:
    return [hold for hold in holds(store) if hold.active]


def release(store: Store, by: str, reason: str, week: str | None = None) -> list[Hold]:
    """Release the active hold. Where several weeks have one, `week` says which."""
    if not by.strip() or not reason.strip():
        cause = "releasing a hold needs a person's name and a reason."
        raise InputError(cause, 'Add --by "Your Name" --reason "why production may go on".')
    active = active_holds(store)
    weeks = sorted({hold.week for hold in active})
    if not active:
        raise InputError("there is no hold to release.")
    if week not in weeks and (week or len(weeks) > 1):
        cause = f"{week} has no hold." if week else f"{len(weeks)} weeks have a hold."
        raise InputError(cause, f"Name one with --week: {', '.join(weeks)}.")
    chosen = [hold for hold in active if week in (None, hold.week)]
    record = HoldRelease(by=person(by), reason=remark(reason), at=datetime.now(UTC))
    for hold in chosen:
        store.put(RELEASES, hold.name, record)
    return chosen
