"""Sums up a fixture's draws as an entry of the baseline."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median

from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count, exact
from cleargate.model.embedding import centre, pack, similarities_within, unpack
from cleargate.suite.checks.check import gradings
from cleargate.suite.checks.similar import Similar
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


EVERY_RULE = "*"
"""Stands for all of a check's rules. A contract violation breaks them all."""


def rules_broken_by(draw: Draw, check: str) -> Iterable[str]:
    outcome = draw.outcomes.get(check)
    return (outcome.broken or [EVERY_RULE]) if outcome and outcome.passed is False else ()


def broken_rules(check: str, draws: Sequence[Draw]) -> dict[str, int]:
    """How many draws broke each of the check's rules."""
    return dict(Counter(rule for draw in draws for rule in rules_broken_by(draw, check)))


def rule_count(broken: Mapping[str, int], rule: str, draws: int) -> Count:
    """How often one rule held, from the result of `broken_rules`."""
    misses = sum(broken.get(one, 0) for one in {rule, EVERY_RULE})
    return Count(draws - misses, draws)


MOST_MARKS = 30
"""The draws of a fixture whose marks are kept in the baseline, and tested in a run."""


def marks_in(draws: Iterable[Draw], check: str) -> list[float]:
    outcomes = (draw.outcomes.get(check) for draw in draws)
    return [one.mark for one in outcomes if one and one.mark is not None]


def _marks(
    fixture: Fixture, draws: Sequence[Draw]
) -> tuple[dict[str, tuple[float, ...]], dict[str, str]]:
    """An entry's marks and embeddings. Where `similar` compares with the baseline, these answers
    become the reference, so each is marked against the others."""
    marks = {name: marks_in(draws, name) for name in gradings(fixture.checks)}
    embeddings, by_turn = {}, defaultdict(list)
    for check in fixture.checks:
        if isinstance(check.test, Similar) and check.test.spec.to_baseline:
            key = check.test.key_of_turn(check.turn % len(fixture.inputs))
            replies = (draw.answer.judge_replies.get(key) for draw in draws)
            if vectors := [unpack(reply.text) for reply in replies if reply and reply.text]:
                embeddings[key] = pack(centre(vectors))
                by_turn[check.name].append(similarities_within(vectors))
    for name, turns in by_turn.items():
        marks[name] = [round(fmean(of_draw), 3) for of_draw in zip(*turns, strict=False)]
    return {name: tuple(sorted(each)) for name, each in marks.items() if each}, embeddings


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
    broken = {name: broken_rules(name, draws) for name, one in checks.items() if not one.passing}
    values = {
        name: dict(Counter(repr(draw.values[name]) for draw in draws if name in draw.values))
        for name in watched
    }
    stated = Counter(repr(draw.confidence) for draw in draws if draw.confidence is not None)
    marks, embeddings = _marks(fixture, draws[:MOST_MARKS])
    return BaselineEntry(
        fixture.fingerprint,
        sum(passed),
        len(draws),
        {name: count for name, count in checks.items() if count.draws},
        dict(Counter(draw.path for draw in draws if draw.path is not None)),
        pin,
        median_confidence(draws),
        values,
        {name: rules for name, rules in broken.items() if rules},
        confidences=dict(stated) if len(stated) > 1 and not fixture.dataset else {},
        violations=sum(draw.violation is not None for draw in draws),
        marks=marks,
        embeddings=embeddings,
        dataset=fixture.dataset_name,
        input=fixture.input_hash if fixture.dataset or marks else "",
        label=fixture.label,
        labels=dict(Counter(draw.label for draw in draws if draw.label is not None)),
    )


def extended(kept: BaselineEntry, drawn: BaselineEntry) -> BaselineEntry:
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
