"""Sums up a fixture's draws as an entry of the baseline."""

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import median

from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count, exact
from cleargate.suite.fixture import PIN, Fixture


def median_confidence(draws: Sequence[Draw]) -> float | None:
    stated = [draw.confidence for draw in draws if draw.confidence is not None]
    if len(stated) % 2:
        return median(stated)
    return float(median(map(exact, stated))) if stated else None


def commonest(paths: Iterable[str | None]) -> str | None:
    """Ties go to the first in the alphabet, so the order of draws changes nothing."""
    known = [path for path in paths if path is not None]
    return max(sorted(set(known)), key=known.count, default=None)


def entry_of(fixture: Fixture, draws: Sequence[Draw], watched: Sequence[str] = ()) -> BaselineEntry:
    """Count draws that have no errors. A pinned fixture is pinned anew, whatever it was."""
    gating = [name for name in fixture.gating if name != PIN]
    passed = [not draw.violation and all(map(draw.holds, gating)) for draw in draws]
    names = dict.fromkeys(check.name for check in fixture.checks)
    checks = {name: Count.of(draw.holds(name) for draw in draws) for name in names}
    pin = None
    if fixture.pin:
        pin = commonest(draw.path for draw, ok in zip(draws, passed, strict=True) if ok)
        held = [not draw.violation and pin in (None, draw.path) for draw in draws]
        checks[PIN] = Count.of(held)
        passed = [all(both) for both in zip(passed, held, strict=True)]
    values = {
        name: dict(Counter(repr(draw.values[name]) for draw in draws if name in draw.values))
        for name in watched
    }
    return BaselineEntry(
        fixture.fingerprint,
        sum(passed),
        len(draws),
        {name: count for name, count in checks.items() if count.draws},
        dict(Counter(draw.path for draw in draws if draw.path is not None)),
        pin,
        median_confidence(draws),
        values,
    )
