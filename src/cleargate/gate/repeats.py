"""Draws that are one completion over again, and so are no fresh evidence."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cleargate.gate.draws import Drawn
from cleargate.gate.entries import entry_of
from cleargate.gate.rules import Gate
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry
from cleargate.suite.fixture import Fixture

_OFTEN = 3  # some servers choose among a thousand ids, so two draws may share one by chance


def noting_repeats(gate: Gate, drawn: Drawn) -> Gate:
    """The gate with `repeated` set. Those fixtures get the rule for a fixed number of draws."""
    own = {one.id: drawn.get(one.id, ()) for one in gate.fixtures if not one.rejected}
    repeated = replayed(own)
    if gate.seeded and all(len({one.answer.text for one in each}) == 1 for each in own.values()):
        repeated = frozenset(id for id, draws in own.items() if len(draws) > 1)
    return gate if repeated == gate.repeated else replace(gate, repeated=repeated)


def replayed(drawn: Drawn) -> frozenset[str]:
    """The fixtures for which a gateway sent one completion again and again, with its id.

    Some servers put one id on every answer. An id that comes with two fixtures, or with two texts,
    therefore names no completion, and nor does the only id of a run.
    """
    seen: dict[str, Counter[tuple[str, str | None]]] = defaultdict(Counter)
    for id, draws in drawn.items():
        for answer in (draw.answer for draw in draws):
            if answer.response_id:
                seen[answer.response_id][id, answer.text] += 1
    return frozenset(
        id
        for uses in seen.values()
        if len(uses) == 1 and len(seen) > 1
        for (id, _), count in uses.items()
        if count >= _OFTEN or count == len(drawn[id]) > 1
    )


def distinct(draws: Iterable[Draw], *, by_id: bool = True) -> Sequence[Draw]:
    """The first draw of each completion. Under a seed, the text alone names a completion."""
    first: dict[object, Draw] = {}
    for draw in draws:
        first.setdefault((by_id and draw.answer.response_id, draw.answer.text, draw.error), draw)
    return list(first.values())


def counted_draws(gate: Gate, fixture: Fixture, draws: Sequence[Draw]) -> Sequence[Draw]:
    """Returns the fixture's draws, with a repeated completion counted once."""
    if fixture.id not in gate.repeated:
        return draws
    return distinct(draws, by_id=not gate.seeded)


def entries_of(
    cases: Iterable[Fixture], drawn: Drawn, watched: Sequence[str]
) -> dict[str, BaselineEntry]:
    """Returns each case's draws as an entry, with a replayed completion counted once."""
    repeated = replayed(drawn)
    entries = {}
    for case in cases:
        draws = distinct(drawn[case.id]) if case.id in repeated else drawn[case.id]
        entries[case.id] = entry_of(case, draws, watched)
    return entries
