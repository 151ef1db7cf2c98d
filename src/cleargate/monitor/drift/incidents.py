"""Follows alarms from week to week: which are new, which go on, and which have ended.

An incident is one measure that moved one way. It is measured against the weeks that were normal
when it began, until it is back there or a person accepts it. Everything here is pure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import hypot

from cleargate.monitor.drift import alarms, weeks
from cleargate.monitor.drift.alarms import Alarm
from cleargate.monitor.drift.change import Change
from cleargate.monitor.drift.moves import Group, Incident, Level, Measure
from cleargate.monitor.drift.traffic import Traffic

_REMEMBERED_WEEKS = 13


@dataclass(frozen=True)
class Followed:
    """An incident, with how it stands this week against its normal weeks."""

    incident: Incident
    change: Change

    @property
    def size(self) -> float:
        """How far it is from normal, in the incident's own direction."""
        return self.change.size * self.incident.sign

    @property
    def has_ended(self) -> bool:
        change = self.change
        if not change.comparable:
            return not change.now.rows
        # It ends well under the bound at which it began, so that it does not come and go.
        warning = change.bounds[0]
        return self.size <= (max(warning / 2, min(warning, 2 * change.error)) or change.error)

    @property
    def _has_worsened(self) -> bool:
        """A segment's volume varies, and one busy week must not make an old move CRITICAL."""
        change = self.change
        if not (change.group and change.group.segment and self.incident.told):
            return True
        grew = self.size > self.incident.size + change.bounds[0]
        return grew or change.weight >= 2 * alarms.CRITICAL_WEIGHT

    @property
    def alarm(self) -> Alarm:
        change, slow = self.change, self.incident.slow
        is_critical = alarms.level_of(change, slow=slow) == Level.CRITICAL
        if is_critical and self.incident.level != Level.CRITICAL:
            is_critical = change.p_value < alarms.GROUPS and self._has_worsened
        level = Level.CRITICAL if is_critical else Level.WARNING
        return Alarm(change, level, self.incident.normal, slow)


@dataclass(frozen=True)
class Raised:
    """An alarm for the report."""

    alarm: Alarm
    incident: Incident
    new: bool


class Incidents:
    """The incidents that earlier weeks left, as they stand in one week."""

    def __init__(self, traffic: Traffic, earlier: Sequence[Incident]) -> None:
        self._traffic, self._week = traffic, traffic.week
        watched = {one.key for one in traffic.settings.scores} | {""}
        followed = [
            _follow(one, traffic)
            for one in earlier
            if one.measure.key in watched and traffic.can_follow(one)
        ]
        self._open = [one for one in followed if not (one.incident.ended or one.has_ended)]
        self._closed = [one for one in followed if one.incident.ended or one.has_ended]
        self._spoilers = [one.incident for one in followed if self._spoils(one)]

    @property
    def ended(self) -> list[Followed]:
        """Those that ended this week: one for each measure and group."""
        ended = (one for one in reversed(self._closed) if not one.incident.ended)
        once = {
            (one.incident.measure, one.change.is_whole or one.change.group): one for one in ended
        }
        return list(reversed(once.values()))

    def spoiled(self, group: Group | None) -> set[str]:
        """The weeks that must not be this group's reference, as a return from them is no alarm."""
        return {
            week
            for one in self._spoilers
            for week in self._traffic.past
            if one.group in (None, group) and one.since <= week <= one.last
        }

    def advance(self, found: Sequence[Alarm], *, told: bool) -> tuple[list[Raised], list[Incident]]:
        """This week's alarms, and the incidents that it leaves for the next.

        `found` are the moves against this week's reference. `told` says that people get a report.
        """
        measured = [one for one in self._open if one.change.comparable]
        # One that nobody was told of is not raised once it is under the bound.
        going = [one for one in measured if one.incident.told or one.size > one.change.bounds[0]]
        news = (one for one in found if not self._is_handover(one))
        found = sorted(news, key=alarms.gravest_first)
        live = [(one, self._begin(one)) for one in found if self._begins(one, going)]
        live += [(one.alarm, one.incident) for one in reversed(going)]
        live.sort(key=lambda pair: alarms.gravest_first(pair[0])[:4])
        raised: list[Raised] = []
        for alarm, incident in live:
            if not any(alarm.echoes(one.alarm) for one in raised):
                raised.append(self._raise(alarm, incident, told))
        state = {_name(one.incident): one.incident for one in self._open}
        state |= {_name(one.incident): one.incident for one in raised}
        left = [one.model_copy(update={"last": self._week}) for one in state.values()]
        oldest = weeks.shift(self._week, -_REMEMBERED_WEEKS)
        left += [
            one.incident.model_copy(update={"ended": True})
            for one in self._closed
            if not one.incident.slow and (one.incident.group is None or one.incident.last >= oldest)
        ]
        return sorted(raised, key=lambda one: alarms.gravest_first(one.alarm)), left

    def _spoils(self, one: Followed) -> bool:
        incident, traffic = one.incident, self._traffic
        if incident.slow:
            return False
        warning, critical = one.change.bounds
        lately = traffic.change(incident.measure, incident.group, traffic.reference(set()))
        back = -lately.size * incident.sign if lately.comparable else 0
        if back > critical > 0 and incident.level != Level.CRITICAL and one.size < -warning / 2:
            return False  # too far to be only the end of a WARNING
        brief = incident.last < weeks.shift(incident.since, weeks.REFERENCE_WEEKS)
        return back > warning or (brief and (incident.ended or one.has_ended))

    def _is_recent(self, incident: Incident) -> bool:
        """Whether it came suddenly, within the last four weeks."""
        start = weeks.shift(self._week, -weeks.REFERENCE_WEEKS)
        return not incident.slow and incident.since > start

    def _is_handover(self, alarm: Alarm) -> bool:
        """Whether a version's move only shows an incident's fix taking over from its cause.

        In that week the fix differs from the bad weeks, and the old version from the normal ones.
        """
        measure, group, traffic = alarm.change.measure, alarm.change.group, self._traffic
        if group is None or group.segment or alarm.slow:
            return False
        for incident in (one.incident for one in (*self._open, *self.ended)):
            if incident.group or incident.slow:
                continue
            bad = tuple(week for week in traffic.past if week >= incident.since)
            ran = bool(traffic.joined(bad).within(group).rows)
            change = traffic.change(measure, group, bad if ran else incident.normal)
            if change.comparable and alarms.level_of(change, slow=False) == Level.OK:
                return True
        return False

    def _begins(self, alarm: Alarm, going: Sequence[Followed]) -> bool:
        """Whether no incident accounts for this alarm. A jump on top of an old one is its own."""
        same = [one.incident for one in going if alarm.echoes(one.alarm)]
        if alarm.level == Level.CRITICAL and not alarm.slow and alarms.is_jump(alarm.change):
            start = (alarm.against or self._traffic.reference(self.spoiled(alarm.change.group)))[0]
            same = [
                one for one in same if self._is_recent(one) or (not one.slow and start < one.since)
            ]
        return not same

    def _begin(self, alarm: Alarm) -> Incident:
        change = alarm.change
        return Incident(
            measure=change.measure,
            group=change.group,
            sign=1 if change.size > 0 else -1,
            slow=alarm.slow,
            normal=alarm.against or self._traffic.reference(self.spoiled(change.group)),
            since=self._week,
            last=self._week,
            origin=f"{self._week} {_family(change.measure)}",
        )

    def _raise(self, alarm: Alarm, incident: Incident, told: bool) -> Raised:
        jumped = incident.since == self._week and not incident.slow
        reported = [one for one in self._open if one.incident.told]
        new = jumped or not any(_said(one, alarm, incident) for one in reported)
        origin = incident.origin
        if not self._is_recent(incident):
            # What creeps past the CRITICAL bound beside a CRITICAL incident shares its cause.
            family = _family(incident.measure)
            grave = (one.incident for one in self._open if one.incident.level == Level.CRITICAL)
            origin = next((one.origin for one in grave if _family(one.measure) == family), origin)
        update: dict[str, object] = {}
        if alarm.level == Level.CRITICAL and incident.level != Level.CRITICAL:
            update["origin"] = origin
        if new or not incident.told or alarm.level.rank > incident.level.rank:
            update |= {
                "size": abs(alarm.change.size),
                "level": alarm.level,
                "told": told or not new,
            }
        elif abs(alarm.change.size) < min(alarm.change.bounds[0], incident.size / 2):
            # It has all but ended, so it is news if it comes back.
            update |= {"size": abs(alarm.change.size), "level": alarm.level}
        return Raised(alarm, incident.model_copy(update=update), new)


def _follow(incident: Incident, traffic: Traffic) -> Followed:
    """The incident this week. A version's becomes all traffic's, once the version has taken over.

    It then outlives the version: a rollback is its end, and a successor with the same fault is not.
    """
    measure, group = incident.measure, incident.group
    own = Followed(incident, traffic.change(measure, group, incident.normal))
    if group is None or group.segment or incident.slow or incident.ended:
        return own
    if not own.change.comparable or 2 * own.change.now.rows <= traffic.now.rows:
        return own
    widened = incident.model_copy(update={"group": None})
    whole = Followed(widened, traffic.change(measure, None, incident.normal))
    level, own_level = (alarms.level_of(one.change, slow=False) for one in (whole, own))
    return whole if whole.size > 0 and level.rank >= max(1, own_level.rank) else own


def _said(earlier: Followed, alarm: Alarm, incident: Incident) -> bool:
    """Whether what was reported of an incident still describes this alarm."""
    change, told = alarm.change, earlier.incident
    if not (earlier.change.is_whole or told.group == change.group):
        return False
    same = told.measure == change.measure and told.sign == incident.sign
    # What one path gains, others lose. That is one move, though they pass a bound weeks apart.
    mirrored = told.measure.kind == change.measure.kind == "path" and told.sign != incident.sign
    if not (same or (mirrored and (incident.told or incident.slow))):
        return False
    step = max(change.bounds[0] or told.size, 2 * hypot(change.error, change.usual))
    return alarm.level.rank <= told.level.rank and abs(change.size) <= told.size + step


def _family(measure: Measure) -> str:
    """Measures that one cause tends to move together."""
    if measure.kind in ("path", "confidence", "low_confidence"):
        return "routing"
    if measure.kind in ("check", "match", "mark", "contract") and not measure.critical:
        return "answers"
    return f"{measure.kind} {measure.of}"


def _name(incident: Incident) -> tuple[object, ...]:
    return incident.measure, incident.group, incident.sign, incident.slow, incident.since
