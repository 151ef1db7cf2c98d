"""A hold tells jobs to wait, from a CRITICAL alarm until something shows that it is dealt with."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Annotated

from cleargate.model.record import IF_SET, Record
from cleargate.model.release import Deployment
from cleargate.model.value import value_class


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
    can_be_confirmed: Annotated[bool, IF_SET] = False
    """Reviews that find the answers wrong do not end it. Older holds ended on any reviews."""


@value_class
class ReviewOutline:
    """What a hold needs to know of a review."""

    ref: str
    agree: bool
    at: datetime


class Reviews(Record):
    decisions: tuple[ReviewOutline, ...]


@value_class
class Hold:
    """A hold with its present state."""

    name: str
    week: str
    reason: str
    at: datetime
    flagged: tuple[str, ...]
    """The refs of the executions that it asks people to review."""
    waiting: int
    """How many of the flagged are not yet reviewed."""
    release: HoldRelease | None
    active: bool
    confirmed: bool = False
    """All the flagged are reviewed, and most were wrong."""
    ended_at: datetime | None = None


def hold_of(
    name: str,
    placed: HoldRecord,
    release: HoldRelease | None,
    reviews: Mapping[str, ReviewOutline],
    deployments: Sequence[Deployment],
) -> Hold:
    """Returns the hold's state. One that flagged nothing ends only by a release."""
    reviewed = [reviews[ref] for ref in placed.flagged if ref in reviews]
    waiting = len(placed.flagged) - len(reviewed)
    wrong = sum(not review.agree for review in reviewed)
    confirmed = placed.can_be_confirmed and not waiting and 2 * wrong > len(reviewed)
    ended_at = release.at if release else None
    if reviewed and not (waiting or release):
        ended_at = max(review.at for review in reviewed)
        if confirmed:
            changed_at = _next_change(deployments, placed.at)
            ended_at = max(ended_at, changed_at) if changed_at else None
    return Hold(
        name=name,
        week=placed.week,
        reason=placed.reason,
        at=placed.at,
        flagged=placed.flagged,
        waiting=waiting,
        release=release,
        active=ended_at is None,
        confirmed=confirmed,
        ended_at=ended_at,
    )


def _next_change(deployments: Sequence[Deployment], since: datetime) -> datetime | None:
    """Returns when a fix or a rollback first replaced what was live at that time."""
    earlier = [past for past in deployments if past.deployed_at <= since]
    for later in deployments[len(earlier) :]:
        if not (earlier and later.has_behaviour_of(earlier[-1])):
            return later.deployed_at
    return None
