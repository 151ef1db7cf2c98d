"""One week's executions beside the weeks before it, from which any comparison can be cut."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.change import Change
from cleargate.monitor.drift.measures import Executions
from cleargate.monitor.drift.moves import Group, Incident, Measure

USUAL_WEEKS = 13
"""How many earlier weeks show how much the traffic usually moves."""


class Traffic:
    def __init__(self, known: Mapping[str, Executions], week: str, accepted: str = "") -> None:
        """`known` is in the order of weeks. The past starts at the `accepted` one, if any."""
        self.week, self.now = week, known[week]
        self.settings = self.now.settings
        self._earlier = [one for name, one in known.items() if name < week][-USUAL_WEEKS:]
        self._accepted = accepted
        self._joined: dict[tuple[str, ...], Executions] = {}
        self.past = {name: one for name, one in known.items() if accepted <= name < week}
        """The earlier weeks that may serve as a reference."""
        live = self.now.versions.keys()
        if accepted in self.past and live and live <= self.past[accepted].versions.keys():
            # A version that shipped in mid-week was accepted, not the one that it replaced.
            kept = [cell for cell in self.past[accepted].cells if cell.version in live]
            self.past[accepted] = replace(self.past[accepted], cells=kept)

    def reference(self, spoiled: Collection[str]) -> tuple[str, ...]:
        """The last four weeks, with older ones in place of any that an incident spoiled."""
        start = weeks.shift(self.week, -weeks.REFERENCE_WEEKS)
        recent = [name for name in self.past if name >= start]
        clean = [name for name in self.past if name not in spoiled]
        return tuple(clean[-len(recent) :] if recent and clean else recent)

    def joined(self, names: tuple[str, ...]) -> Executions:
        if names not in self._joined:
            cells = [cell for name in names if name in self.past for cell in self.past[name].cells]
            self._joined[names] = Executions(cells, self.settings)
        return self._joined[names]

    def change(self, measure: Measure, group: Group | None, names: tuple[str, ...]) -> Change:
        """How a measure of a group moved from these weeks to this one."""
        whole = self.joined(names)
        before = whole.within(group)
        if group and group.segment is None and not before.rows:
            before = whole  # a new version is held against the ones it replaces
        return Change(measure, group, self.now.within(group), before, self.now.rows, self._earlier)

    def can_follow(self, incident: Incident) -> bool:
        """False once a person has accepted it, or the suite no longer names its columns."""
        spec, group, measure = self.settings.spec, incident.group, incident.measure
        if group and not (group.segment in spec.segments if group.segment else spec.version):
            return False
        if measure.kind == "missing" and measure.of not in self.settings.columns:
            return False
        return incident.since > self._accepted and any(n in self.past for n in incident.normal)
