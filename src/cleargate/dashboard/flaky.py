"""The fixtures that both pass and fail while nothing changes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from cleargate.dashboard.history import Brief
from cleargate.gate.stats import wilson
from cleargate.model.baseline import Count

RUNS = 30


@dataclass(frozen=True)
class Flaky:
    id: str
    odd: int
    """Draws that went against its usual outcome."""
    draws: int
    runs: int
    last_failed: str
    """The id of the newest run in which it failed a draw, and also could pass."""

    @property
    def share(self) -> float:
        return self.odd / self.draws

    @property
    def interval(self) -> tuple[float, float]:
        return wilson(self.share, self.draws)


def evidence(briefs: Iterable[Brief]) -> list[Brief]:
    """Replayed answers would count twice, and a drill breaks the target on purpose."""
    return [one for one in briefs if one.fresh and one.kind != "drill"][:RUNS]


def flakiest(runs: Sequence[tuple[Brief, Mapping[str, Count]]]) -> list[Flaky]:
    """Of runs, newest first. A fixture that a new version broke has changed, and is not flaky."""
    seen: dict[str, dict[str, list[tuple[str, Count]]]] = defaultdict(lambda: defaultdict(list))
    missed = {id for _, counts in runs for id, one in counts.items() if one.passes < one.draws}
    for brief, counts in runs:
        for id in missed:
            if (count := counts.get(id)) and count.draws:
                seen[id][brief.behaviour].append((brief.run_id, count))
    found = []
    for id, behaviours in seen.items():
        odd, total, failed = 0, 0, []
        for each in behaviours.values():
            passes, draws = sum(one.passes for _, one in each), sum(one.draws for _, one in each)
            odd, total = odd + min(passes, draws - passes), total + draws
            failed += [run_id for run_id, one in each if passes and one.passes < one.draws]
        if odd:
            found.append(Flaky(id, odd, total, sum(map(len, behaviours.values())), max(failed)))
    # By the interval's lower end, so that 1 of 2 does not outrank 40 of 100.
    return sorted(found, key=lambda one: (-one.interval[0], one.id))
