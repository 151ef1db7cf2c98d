"""Counts a case's draws, in the forms that a baseline keeps: its entry, and its level.

Draws that are one completion over again are no fresh evidence, so they count once.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median
from typing import NamedTuple, TypeVar

from cleargate.gate.draws import Drawn, path_counts
from cleargate.gate.rules import Gate
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count, Level, exact
from cleargate.model.embedding import centre, pack, similarities_within, unpack
from cleargate.suite.checks.check import gradings
from cleargate.suite.checks.similar import Similar
from cleargate.suite.fixture import PIN, Fixture

EVERY_RULE = "*"
"""Stands for all of a check's rules. A contract violation breaks them all."""

MOST_MARKS = 30
"""The draws of a fixture whose marks are kept in the baseline, and tested in a run."""

_Holder = TypeVar("_Holder", Level, BaselineEntry)

_OFTEN = 3  # some servers choose among a thousand ids, so two draws may share one by chance


def median_confidence(draws: Sequence[Draw]) -> float | None:
    stated = [draw.confidence for draw in draws if draw.confidence is not None]
    if not stated:
        return None
    if len(set(stated)) == 1:
        return stated[0]
    if len(stated) % 2:
        return median(stated)
    return float(median(map(exact, stated)))  # the mean of the middle two, with no rounding error


def commonest(texts: Iterable[str | None]) -> str | None:
    """Returns the commonest text. Ties go by the alphabet, so the draws' order changes nothing."""
    known = [text for text in texts if text is not None]
    if len(known) == 1:
        return known[0]
    return max(sorted(set(known)), key=known.count, default=None)


def rules_broken_by(draw: Draw, check: str) -> Iterable[str]:
    outcome = draw.outcomes.get(check)
    if outcome and outcome.passed is False:
        return outcome.broken or [EVERY_RULE]
    return ()


def broken_rules(check: str, draws: Sequence[Draw]) -> dict[str, int]:
    """Returns how many draws broke each of the check's rules."""
    return dict(Counter(rule for draw in draws for rule in rules_broken_by(draw, check)))


def rule_count(broken: Mapping[str, int], rule: str, draws: int) -> Count:
    """Returns how often one rule held, from the result of `broken_rules`."""
    misses = sum(broken.get(name, 0) for name in {rule, EVERY_RULE})
    return Count(draws - misses, draws)


def marks_in(draws: Iterable[Draw], check: str) -> list[float]:
    outcomes = (draw.outcomes.get(check) for draw in draws)
    return [outcome.mark for outcome in outcomes if outcome and outcome.mark is not None]


def _marks_and_embeddings(
    fixture: Fixture, draws: Sequence[Draw]
) -> tuple[dict[str, tuple[float, ...]], dict[str, str]]:
    """Where `similar` compares with the baseline, these answers become the reference, so each is
    marked against the others."""
    marks = {name: marks_in(draws, name) for name in gradings(fixture.checks)}
    embeddings = {}
    by_turn = defaultdict(list)
    for check in fixture.checks:
        if isinstance(check.test, Similar) and check.test.spec.to_baseline:
            key = check.test.key_of_turn(check.turn % len(fixture.inputs))
            replies = (draw.answer.judge_replies.get(key) for draw in draws)
            if vectors := [unpack(reply.text) for reply in replies if reply and reply.text]:
                embeddings[key] = pack(centre(vectors))
                by_turn[check.name].append(similarities_within(vectors))
    for name, turns in by_turn.items():
        marks[name] = [round(fmean(of_draw), 3) for of_draw in zip(*turns, strict=False)]
    return {name: tuple(sorted(values)) for name, values in marks.items() if values}, embeddings


def entry_of(fixture: Fixture, draws: Sequence[Draw], watched: Sequence[str] = ()) -> BaselineEntry:
    """Returns the entry of draws that have no errors. A pinned fixture is pinned anew."""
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
    broken = {
        name: broken_rules(name, draws) for name, count in checks.items() if not count.passing
    }
    values = {
        name: dict(Counter(repr(draw.values[name]) for draw in draws if name in draw.values))
        for name in watched
    }
    stated = Counter(repr(draw.confidence) for draw in draws if draw.confidence is not None)
    has_spread = len(stated) > 1 and not fixture.dataset
    marks, embeddings = _marks_and_embeddings(fixture, draws[:MOST_MARKS])
    return BaselineEntry(
        fixture.fingerprint,
        passes=sum(passed),
        draws=len(draws),
        checks={name: count for name, count in checks.items() if count.draws},
        paths=path_counts(draws),
        pin=pin,
        confidence=median_confidence(draws),
        values=values,
        broken_rules={name: rules for name, rules in broken.items() if rules},
        confidences=dict(stated) if has_spread else {},
        violations=sum(draw.violation is not None for draw in draws),
        marks=marks,
        embeddings=embeddings,
        dataset=fixture.dataset_name,
        input=fixture.input_hash if fixture.dataset or marks else "",
        label=fixture.label,
        labels=dict(Counter(draw.label for draw in draws if draw.label is not None)),
    )


def extended_entry(kept: BaselineEntry, drawn: BaselineEntry) -> BaselineEntry:
    """Returns an entry with whatever it lacks from newer draws. What it has stays as it is."""
    new_rules = {
        name: rules for name, rules in drawn.broken_rules.items() if name not in kept.checks
    }
    return replace(
        kept,
        checks=drawn.checks | kept.checks,
        values=drawn.values | kept.values,
        marks=drawn.marks | kept.marks,
        embeddings=drawn.embeddings | kept.embeddings,
        broken_rules=new_rules | kept.broken_rules,
        label=drawn.label,
        labels=kept.labels or drawn.labels,
        input=drawn.input,
    )


class CheckMeasure(NamedTuple):
    """One check's passes or its marks, read and written alike: a pass is 1, and a miss is 0."""

    check: str
    of_marks: bool = False

    def read(self, level: Level | BaselineEntry) -> Sequence[float]:
        """Returns its numbers; none if the level has none."""
        if self.of_marks:
            return level.marks.get(self.check, ())
        count = level.checks.get(self.check, Count(0, 0))
        return (0,) * (count.draws - count.passes) + (1,) * count.passes

    def read_best(self, entry: BaselineEntry) -> Sequence[float]:
        """Returns its numbers at the entry's best level, which may be the entry itself."""
        return self.read(entry.best) or self.read(entry)

    def written(self, level: _Holder, values: Sequence[float]) -> _Holder:
        """Returns a copy with these numbers. With none, the copy lacks the measure."""
        if self.of_marks:
            marks = {**level.marks, self.check: tuple(sorted(values))}
            return replace(level, marks={name: kept for name, kept in marks.items() if kept})
        counts = {**level.checks, self.check: Count.of(map(bool, values))}
        return replace(level, checks={name: kept for name, kept in counts.items() if kept.draws})


def measures_in(level: Level | BaselineEntry) -> Iterator[CheckMeasure]:
    yield from (CheckMeasure(name) for name in level.checks)
    yield from (CheckMeasure(name, of_marks=True) for name in level.marks)


def level_of(fixture: Fixture, draws: Sequence[Draw]) -> Level:
    """Returns the passes and marks of some draws, as they were graded."""
    counts = {name: Count.of([draw.holds(name) for draw in draws]) for name in fixture.check_names}
    graded = (check.name for check in fixture.checks if check.grading or check.compares)
    marks = {name: tuple(sorted(marks_in(draws, name))) for name in graded}
    return Level(
        {name: count for name, count in counts.items() if count.draws},
        {name: values for name, values in marks.items() if values},
    )


def noting_repeats(gate: Gate, drawn: Drawn) -> Gate:
    """Returns the gate with `repeated` set. Those fixtures get the rule for fixed draws."""
    by_case = {case.id: drawn.get(case.id, ()) for case in gate.fixtures if not case.rejected}
    repeated = _replayed(by_case)
    if gate.seeded and all(map(_have_one_text, by_case.values())):
        repeated = frozenset(id for id, draws in by_case.items() if len(draws) > 1)
    return gate if repeated == gate.repeated else replace(gate, repeated=repeated)


def _have_one_text(draws: Sequence[Draw]) -> bool:
    return len({draw.answer.text for draw in draws}) == 1


def _replayed(drawn: Drawn) -> frozenset[str]:
    """Returns the fixtures for which a gateway sent one completion again and again, with its id.

    Some servers put one id on every answer. An id that comes with two fixtures, or with two texts,
    therefore names no completion, and nor does the only id of a run.
    """
    by_response: dict[str, list[tuple[str, str | None]]] = defaultdict(list)
    for id, draws in drawn.items():
        for draw in draws:
            if draw.answer.response_id:
                by_response[draw.answer.response_id].append((id, draw.answer.text))
    if len(by_response) <= 1:
        return frozenset()
    replayed = set()
    for uses in by_response.values():
        if len(uses) > 1 and len(set(uses)) == 1:
            id, _ = uses[0]
            if len(uses) >= _OFTEN or len(uses) == len(drawn[id]):
                replayed.add(id)
    return frozenset(replayed)


def _distinct(draws: Iterable[Draw], *, by_id: bool = True) -> Sequence[Draw]:
    """Returns each completion's first draw. Under a seed, the text alone names a completion."""
    first: dict[object, Draw] = {}
    for draw in draws:
        response_id = draw.answer.response_id if by_id else None
        first.setdefault((response_id, draw.answer.text, draw.error), draw)
    return list(first.values())


def counted_draws(gate: Gate, fixture: Fixture, draws: Sequence[Draw]) -> Sequence[Draw]:
    """Returns the fixture's draws, with a repeated completion counted once."""
    if fixture.id not in gate.repeated:
        return draws
    return _distinct(draws, by_id=not gate.seeded)


def entries_of(
    cases: Iterable[Fixture], drawn: Drawn, watched: Sequence[str]
) -> dict[str, BaselineEntry]:
    """Returns each case's draws as an entry, with a replayed completion counted once."""
    repeated = _replayed(drawn)
    entries = {}
    for case in cases:
        draws = _distinct(drawn[case.id]) if case.id in repeated else drawn[case.id]
        entries[case.id] = entry_of(case, draws, watched)
    return entries
