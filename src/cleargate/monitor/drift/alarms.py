"""Decides which moves are alarms, from the week they begin to the week they end.

A move is an alarm if it is real, large, and unusual for this traffic. It begins an episode: one
measure that moved one way. That is measured against the weeks that were normal when it began,
until it is back there or a person accepts it. Everything here is pure.
"""

from collections.abc import Sequence
from math import hypot

from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.measures import MeasureChange, TrafficCounts
from cleargate.monitor.drift.report import AlarmLevel, Episode, Group, Measure

# The chance of a false alarm in a quiet week is shared out, 1.8% in all, and each share is
# divided evenly among the tests of its family (Bonferroni).
OVERALL = 0.008
GROUPS = 0.004
SLOW = 0.004
MISSING = 0.001
VOLUME = 0.001

# The share of all executions that a move must affect.
WARNING_WEIGHT = 0.01
CRITICAL_WEIGHT = 0.05

# How many times the usual change from week to week a move must be. Segments are many, so some
# of them always have an odd week.
UNUSUAL = 2.5
UNUSUAL_IN_A_SEGMENT = 3.5

_REMEMBERED_WEEKS = 13

# The order in which alarms are listed. A path that lost executions is 1, and any other kind is 2.
_KIND_ORDER = {
    "error": -3,
    "contract": -2,
    "check": -1,
    "match": -1,
    "mark": -1,
    "path": 0,
    "missing": 3,
}


@value_class
class Alarm:
    change: MeasureChange
    level: AlarmLevel
    against: tuple[str, ...] = ()
    """The weeks with which it was compared, if they are not the reference."""
    slow: bool = False

    def echoes(self, other: "Alarm") -> bool:
        """Whether the other alarm already says this, at this level or a higher one."""
        mine, theirs = self.change, other.change
        if self.level.rank > other.level.rank:
            return False
        if mine.measure == theirs.measure and (theirs.is_whole or theirs.group == mine.group):
            return mine.size * theirs.size > 0  # both went the same way
        return mine.measure.kind == "low_confidence" and mine.tallies == theirs.tallies


def find_alarms(
    changes: Sequence[MeasureChange], false_alarm_rate: float, *, slow: bool = False
) -> list[Alarm]:
    """Returns the alarms in one family of tests, which share this rate of false ones."""
    tests = [change for change in changes if change.comparable]
    alarms = []
    for change in tests:
        level = level_of(change, slow=slow)
        if not level.rank or change.is_stray or change.p_value >= false_alarm_rate / len(tests):
            continue
        # However restless the traffic, a jump in all of it is news.
        is_overall_jump = is_jump(change) and change.group is None and not slow
        if is_overall_jump or is_unusual(change):
            alarms.append(Alarm(change, level, slow=slow))
    return alarms


def is_jump(change: MeasureChange) -> bool:
    """Whether a share or a confidence moved by more than the suite's `critical`."""
    return (
        change.measure.kind != "number" and change.relative_size > change.now.settings.spec.critical
    )


def level_of(change: MeasureChange, *, slow: bool) -> AlarmLevel:
    """Returns the level that a move's size and weight give it, if it is real."""
    measure, spec = change.measure, change.now.settings.spec
    if change.size <= 0 and measure.kind in ("missing", "check", "contract", "error"):
        return AlarmLevel.OK  # fewer blanks or failures are a repair
    if change.size >= 0 and measure.kind == "mark":
        return AlarmLevel.OK
    if measure.critical:
        return AlarmLevel.CRITICAL
    size = abs(change.size)
    if change.group and not slow:
        # The largest move among many small groups is always partly luck.
        size -= 2 * change.standard_error
    if size > change.critical_bound and change.weight >= min(CRITICAL_WEIGHT, spec.critical):
        return AlarmLevel.CRITICAL
    # A version that has only begun to run may soon run everything, so it needs no weight.
    affects_too_few = change.in_segment and change.weight < min(WARNING_WEIGHT, spec.warning)
    if size > change.warning_bound and not affects_too_few:
        return AlarmLevel.WARNING
    return AlarmLevel.OK


def is_unusual(change: MeasureChange) -> bool:
    """Whether the move stands out from how much this measure moves in any week."""
    if not change.weekly_noise:
        return True
    times = UNUSUAL_IN_A_SEGMENT if change.in_segment else UNUSUAL
    return abs(change.size) > times * hypot(change.standard_error, change.weekly_noise)


def gravest_first(alarm: Alarm) -> tuple[object, ...]:
    """Returns a key to sort alarms by."""
    change = alarm.change
    order = _KIND_ORDER.get(change.measure.kind, 2)
    if change.measure.kind == "path" and change.size < 0:
        order = 1  # what one path gained, the others lost, and the gain is the news
    return -alarm.level.rank, alarm.slow, bool(change.group), order, -change.relative_size


@value_class
class FollowedEpisode:
    """An episode, with how it stands this week against its normal weeks."""

    episode: Episode
    change: MeasureChange

    @property
    def size(self) -> float:
        """How far it is from normal, in the episode's own direction."""
        return self.change.size * self.episode.sign

    @property
    def has_ended(self) -> bool:
        change = self.change
        if not change.comparable:
            return not change.now.rows
        if not change.warning_bound:  # a critical check has none
            return self.size <= change.standard_error
        # It ends well under the bound at which it began, so that it does not come and go.
        noise = min(2 * change.standard_error, change.warning_bound)
        return self.size <= max(change.warning_bound / 2, noise)

    @property
    def is_closed(self) -> bool:
        """Whether it ended, in this week or an earlier one."""
        return self.episode.ended or self.has_ended

    @property
    def _has_worsened(self) -> bool:
        """A segment's volume varies, and one busy week must not make an old move CRITICAL."""
        change = self.change
        if not (change.in_segment and self.episode.told):
            return True
        grew = self.size > self.episode.size + change.warning_bound
        return grew or change.weight >= 2 * CRITICAL_WEIGHT

    @property
    def alarm(self) -> Alarm:
        change, slow = self.change, self.episode.slow
        is_critical = level_of(change, slow=slow) == AlarmLevel.CRITICAL
        if is_critical and self.episode.level != AlarmLevel.CRITICAL:
            is_critical = change.p_value < GROUPS and self._has_worsened
        level = AlarmLevel.CRITICAL if is_critical else AlarmLevel.WARNING
        return Alarm(change, level, self.episode.normal, slow)


@value_class
class RaisedAlarm:
    """An alarm for the report."""

    alarm: Alarm
    episode: Episode
    new: bool


class Episodes:
    """The episodes that earlier weeks left, as they stand in one week."""

    def __init__(self, traffic: TrafficCounts, earlier: Sequence[Episode]) -> None:
        self._traffic, self._week = traffic, traffic.week
        watched = {measure.key for measure in traffic.settings.scores} | {""}
        continued = [
            _follow(episode, traffic)
            for episode in earlier
            if episode.measure.key in watched and traffic.can_follow(episode)
        ]
        self._open = [followed for followed in continued if not followed.is_closed]
        self._closed = [followed for followed in continued if followed.is_closed]
        self._spoilers = [followed.episode for followed in continued if self._spoils(followed)]

    @property
    def ended(self) -> list[FollowedEpisode]:
        """Those that ended this week: the first for each measure and group."""
        first = {}
        for followed in reversed(self._closed):
            if not followed.episode.ended:
                scope = "all" if followed.change.is_whole else followed.change.group
                first[followed.episode.measure, scope] = followed
        return list(reversed(first.values()))

    def spoiled(self, group: Group | None) -> set[str]:
        """Returns the weeks that cannot be a group's reference: a return from them is no alarm."""
        spoiled: set[str] = set()
        for episode in self._spoilers:
            if episode.group in (None, group):
                spoiled.update(
                    week for week in self._traffic.past if episode.since <= week <= episode.last
                )
        return spoiled

    def advance(
        self, moves: Sequence[Alarm], *, told: bool
    ) -> tuple[list[RaisedAlarm], list[Episode]]:
        """Returns this week's alarms, and the episodes that it leaves for the next.

        `moves` are against this week's reference. `told` says that people get a report.
        """
        measured = [followed for followed in self._open if followed.change.comparable]
        # An episode that nobody was told of is not raised once it is under the bound.
        ongoing = [
            followed
            for followed in measured
            if followed.episode.told or followed.size > followed.change.warning_bound
        ]
        news = [alarm for alarm in moves if not self._is_handover(alarm)]
        news.sort(key=gravest_first)
        candidates = [(alarm, self._begin(alarm)) for alarm in news if self._begins(alarm, ongoing)]
        candidates += [(followed.alarm, followed.episode) for followed in reversed(ongoing)]
        # The key's last part, the size, is left out, so that new alarms stay before ongoing ones.
        candidates.sort(key=lambda pair: gravest_first(pair[0])[:4])
        kept: list[RaisedAlarm] = []
        for alarm, episode in candidates:
            if not any(alarm.echoes(raised.alarm) for raised in kept):
                kept.append(self._raise(alarm, episode, told))
        in_order = sorted(kept, key=lambda raised: gravest_first(raised.alarm))
        return in_order, self._for_next_week([raised.episode for raised in kept])

    def _for_next_week(self, raised: Sequence[Episode]) -> list[Episode]:
        """Returns the open episodes, and the closed ones that may still spoil a reference."""
        still_open = {_identity(followed.episode): followed.episode for followed in self._open}
        still_open |= {_identity(episode): episode for episode in raised}
        episodes = [
            episode.model_copy(update={"last": self._week}) for episode in still_open.values()
        ]
        oldest = weeks.shift(self._week, -_REMEMBERED_WEEKS)
        for followed in self._closed:
            episode = followed.episode
            if not episode.slow and (episode.group is None or episode.last >= oldest):
                episodes.append(episode.model_copy(update={"ended": True}))
        return episodes

    def _spoils(self, followed: FollowedEpisode) -> bool:
        """Whether the episode's weeks, as a reference, would make a return to normal an alarm."""
        episode, traffic = followed.episode, self._traffic
        if episode.slow:
            return False
        warning, critical = followed.change.warning_bound, followed.change.critical_bound
        lately = traffic.change(episode.measure, episode.group, traffic.reference(set()))
        moved_back = -lately.size * episode.sign if lately.comparable else 0
        jumped_back = moved_back > critical > 0
        if jumped_back and episode.level != AlarmLevel.CRITICAL and followed.size < -warning / 2:
            return False  # too far to be only the end of a WARNING
        was_brief = episode.last < weeks.shift(episode.since, weeks.REFERENCE_WEEKS)
        return moved_back > warning or (was_brief and followed.is_closed)

    def _is_recent(self, episode: Episode) -> bool:
        """Whether it came suddenly, within the last four weeks."""
        start = weeks.shift(self._week, -weeks.REFERENCE_WEEKS)
        return not episode.slow and episode.since > start

    def _is_handover(self, alarm: Alarm) -> bool:
        """Whether a version's move only shows an episode's fix taking over from its cause.

        In that week the fix differs from the bad weeks, and the old version from the normal ones.
        """
        measure, group, traffic = alarm.change.measure, alarm.change.group, self._traffic
        if group is None or group.segment or alarm.slow:
            return False
        for followed in (*self._open, *self.ended):
            episode = followed.episode
            if episode.group or episode.slow:
                continue
            bad_weeks = tuple(week for week in traffic.past if week >= episode.since)
            ran_in_bad_weeks = bool(traffic.joined(bad_weeks).within(group).rows)
            against = bad_weeks if ran_in_bad_weeks else episode.normal
            change = traffic.change(measure, group, against)
            if change.comparable and level_of(change, slow=False) == AlarmLevel.OK:
                return True
        return False

    def _begins(self, alarm: Alarm, ongoing: Sequence[FollowedEpisode]) -> bool:
        """Whether no episode accounts for this alarm. A jump on top of an old one is its own."""
        same = [followed.episode for followed in ongoing if alarm.echoes(followed.alarm)]
        is_sudden_and_critical = alarm.level == AlarmLevel.CRITICAL and not alarm.slow
        if not (is_sudden_and_critical and is_jump(alarm.change)):
            return not same
        start = self._normal_weeks(alarm)[0]
        return not any(
            self._is_recent(episode) or (not episode.slow and start < episode.since)
            for episode in same
        )

    def _normal_weeks(self, alarm: Alarm) -> tuple[str, ...]:
        return alarm.against or self._traffic.reference(self.spoiled(alarm.change.group))

    def _begin(self, alarm: Alarm) -> Episode:
        change = alarm.change
        return Episode(
            measure=change.measure,
            group=change.group,
            sign=1 if change.size > 0 else -1,
            slow=alarm.slow,
            normal=self._normal_weeks(alarm),
            since=self._week,
            last=self._week,
            origin=f"{self._week} {_family(change.measure)}",
        )

    def _raise(self, alarm: Alarm, episode: Episode, told: bool) -> RaisedAlarm:
        jumped = episode.since == self._week and not episode.slow
        reported = [followed for followed in self._open if followed.episode.told]
        new = jumped or not any(_still_describes(followed, alarm, episode) for followed in reported)
        size = abs(alarm.change.size)
        update: dict[str, object] = {}
        if alarm.level == AlarmLevel.CRITICAL and episode.level != AlarmLevel.CRITICAL:
            update["origin"] = self._origin_once_critical(episode)
        if new or not episode.told or alarm.level.rank > episode.level.rank:
            update |= {"size": size, "level": alarm.level, "told": told or not new}
        elif size < min(alarm.change.warning_bound, episode.size / 2):
            # It has all but ended, so it is news if it comes back.
            update |= {"size": size, "level": alarm.level}
        return RaisedAlarm(alarm, episode.model_copy(update=update), new)

    def _origin_once_critical(self, episode: Episode) -> str:
        """What creeps past the CRITICAL bound beside a CRITICAL episode shares its cause."""
        if self._is_recent(episode):
            return episode.origin
        family = _family(episode.measure)
        for followed in self._open:
            other = followed.episode
            if other.level == AlarmLevel.CRITICAL and _family(other.measure) == family:
                return other.origin
        return episode.origin


def _follow(episode: Episode, traffic: TrafficCounts) -> FollowedEpisode:
    """Returns how the episode stands this week.

    A version's episode becomes that of all traffic once the version has taken over. It then
    outlives the version: a rollback is its end, and a successor with the same fault is not.
    """
    measure, group = episode.measure, episode.group
    in_group = FollowedEpisode(episode, traffic.change(measure, group, episode.normal))
    if group is None or group.segment or episode.slow or episode.ended:
        return in_group
    has_taken_over = 2 * in_group.change.now.rows > traffic.now.rows
    if not (in_group.change.comparable and has_taken_over):
        return in_group
    widened = episode.model_copy(update={"group": None})
    overall = FollowedEpisode(widened, traffic.change(measure, None, episode.normal))
    overall_level = level_of(overall.change, slow=False)
    group_level = level_of(in_group.change, slow=False)
    if overall.size > 0 and overall_level.rank >= max(1, group_level.rank):
        return overall
    return in_group


def _still_describes(earlier: FollowedEpisode, alarm: Alarm, episode: Episode) -> bool:
    """Whether what was reported of an episode still describes this alarm."""
    change, reported = alarm.change, earlier.episode
    if not (earlier.change.is_whole or reported.group == change.group):
        return False
    same = reported.measure == change.measure and reported.sign == episode.sign
    # What one path gains, others lose. That is one move, though they pass a bound weeks apart.
    mirrored = (
        reported.measure.kind == change.measure.kind == "path" and reported.sign != episode.sign
    )
    if not (same or (mirrored and (episode.told or episode.slow))):
        return False
    leeway = max(
        change.warning_bound or reported.size, 2 * hypot(change.standard_error, change.weekly_noise)
    )
    return alarm.level.rank <= reported.level.rank and abs(change.size) <= reported.size + leeway


def _family(measure: Measure) -> str:
    """Returns a name that measures share if one cause tends to move them together."""
    if measure.kind in ("path", "confidence", "low_confidence"):
        return "routing"
    if measure.kind in ("check", "match", "mark", "contract") and not measure.critical:
        return "answers"
    return f"{measure.kind} {measure.of}"


def _identity(episode: Episode) -> tuple[object, ...]:
    return episode.measure, episode.group, episode.sign, episode.slow, episode.since
