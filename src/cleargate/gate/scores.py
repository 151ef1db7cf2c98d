"""Each named check's score, over the suite and each tag, and when a score blocks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial

from cleargate.gate.result import FixtureResult, Score
from cleargate.gate.rules import Gate, Group
from cleargate.gate.stats import Stratum, wilson
from cleargate.gate.trials import RunDraws, Trial, trial
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count, exact
from cleargate.model.reason import Reason
from cleargate.suite.fixture import Fixture


def score_trials(evidence: RunDraws) -> dict[Group, Trial]:
    gate = evidence.gate
    return {
        (name, tag): trial(
            evidence,
            members,
            partial(_misses, gate, name),
            gate.alpha("scores" if tag is None else "tags"),
        )
        for (name, tag), members in gate.groups.items()
    }


def _misses(gate: Gate, name: str, fixture: Fixture, draws: Sequence[Draw]) -> Stratum | None:
    base = gate.tested[fixture.id][name]
    passes = sum(draw.holds(name) is True for draw in draws)
    # A fixed failure must not offset a fall elsewhere. Leaving it out by its total passes, and not
    # by the baseline's alone, keeps the test exact.
    if base.passes + passes <= min(len(draws), base.draws // 2):
        return None
    return Stratum(base.draws - base.passes, base.draws, len(draws) - passes, len(draws))


def _mean(counts: Sequence[Count]) -> Fraction:
    passes: dict[int, int] = defaultdict(int)
    for count in counts:
        passes[count.draws] += count.passes
    return sum((Fraction(total, draws) for draws, total in passes.items()), Fraction()) / len(
        counts
    )


def _at_best(name: str, member: FixtureResult) -> Count:
    """With errors as passes."""
    now = member.checks[name].now
    return Count(now.passes + member.draws - now.draws, member.draws)


def _by_group(results: Sequence[FixtureResult]) -> dict[Group, list[FixtureResult]]:
    groups: dict[Group, list[FixtureResult]] = defaultdict(list)
    for result in results:
        for name in result.checks:
            for tag in (None, *result.tags):
                groups[name, tag].append(result)
    return dict(sorted(groups.items(), key=lambda item: item[0][1] or ""))


def scores(gate: Gate, results: Sequence[FixtureResult]) -> list[Score]:
    gating = {name for fixture in gate.fixtures for name in fixture.gating}
    found = []
    for (name, tag), members in _by_group(results).items():
        now = [member.checks[name].now for member in members]
        before = [base for member in members if (base := member.checks[name].baseline)]
        value = float(_mean(now)) if all(count.draws for count in now) else None
        found.append(
            Score(
                name,
                tag,
                len(members),
                value,
                None if value is None else wilson(value, len(members)),
                float(_mean(before)) if before else None,
                name in gating or name in gate.spec.scores,
            )
        )
    return found


def score_reasons(evidence: RunDraws, results: Sequence[FixtureResult]) -> Iterator[Reason]:
    """The scores that fell, or are under their floor."""
    gate, trials = evidence.gate, score_trials(evidence)
    for (name, tag), members in _by_group(results).items():
        found, rule = trials.get((name, tag)), gate.spec.scores.get(name) if tag is None else None
        if found and found.fell:
            base_misses, base_draws, misses, draws = map(sum, zip(*found.strata, strict=True))
            counts = {
                "baseline": [base_draws - base_misses, base_draws],
                "now": [draws - misses, draws],
            }
            about = {"tag": tag, "fixtures": len(found.strata), "chance": found.chance}
            yield Reason("score_fell", name, counts | about)
        elif rule and rule.allowance is not None:
            yield from _past_allowance(name, rule.allowance, members)
        if rule and rule.floor is not None and not (gate.partial or gate.skipped):
            now = _mean([_at_best(name, member) for member in members])
            if now < exact(rule.floor):
                yield Reason("score_under_floor", name, {"now": float(now), "floor": rule.floor})


def _past_allowance(
    name: str, allowance: float, members: Sequence[FixtureResult]
) -> Iterator[Reason]:
    pairs = [(m.id, base, _at_best(name, m)) for m in members if (base := m.checks[name].baseline)]
    if not pairs:
        return
    before, now = _mean([pair[1] for pair in pairs]), _mean([pair[2] for pair in pairs])
    if before - now > exact(allowance):
        lost = [id for id, base, count in pairs if count.rate < base.rate]
        evidence = {
            "before": float(before),
            "now": float(now),
            "allowance": allowance,
            "lost": lost,
        }
        yield Reason("score_past_allowance", name, evidence)
