"""Each named check's score, over the suite and each tag, and when a score blocks."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from functools import partial

from cleargate.errors import some
from cleargate.gate.result import FixtureResult, Score
from cleargate.gate.rules import Gate, Group
from cleargate.gate.stats import Stratum, wilson
from cleargate.gate.trials import Evidence, Trial, trial
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count, exact
from cleargate.suite.fixture import Fixture
from cleargate.suite.spec import ScoreRule


def score_trials(evidence: Evidence) -> dict[Group, Trial]:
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


def scores(evidence: Evidence, results: Sequence[FixtureResult]) -> list[Score]:
    gate, trials = evidence.gate, score_trials(evidence)
    groups: dict[Group, list[FixtureResult]] = defaultdict(list)
    for result in results:
        for name in result.checks:
            for tag in (None, *result.tags):
                groups[name, tag].append(result)
    gating = {name for fixture in gate.fixtures for name in fixture.gating}
    found = []
    for name, tag in sorted(groups, key=lambda group: group[1] or ""):
        members = groups[name, tag]
        now = [member.checks[name].now for member in members]
        before = [base for member in members if (base := member.checks[name].baseline)]
        value = float(_mean(now)) if all(count.draws for count in now) else None
        rule = gate.spec.scores.get(name) if tag is None else None
        fell = _fall(name, tag, trials.get((name, tag), Trial()))
        complete = not (gate.partial or gate.skipped)
        found.append(
            Score(
                name,
                tag,
                len(members),
                value,
                None if value is None else wilson(value, len(members)),
                float(_mean(before)) if before else None,
                name in gating or name in gate.spec.scores,
                fell or (_past_allowance(name, rule, members) if rule else None),
                _under_floor(name, rule, members) if rule and complete else None,
            )
        )
    return found


def _mean(counts: Sequence[Count]) -> Fraction:
    passes: dict[int, int] = defaultdict(int)
    for count in counts:
        passes[count.draws] += count.passes
    return sum((Fraction(total, draws) for draws, total in passes.items()), Fraction()) / len(
        counts
    )


def _fall(name: str, tag: str | None, found: Trial) -> str | None:
    if not found.fell:
        return None
    base_misses, base_draws, misses, draws = map(sum, zip(*found.strata, strict=True))
    return (
        f"The score {name} fell across {len(found.strata):,} fixtures"
        f"{f' tagged {tag}' if tag else ''}: passed {base_draws - base_misses:,} of "
        f"{base_draws:,} draws, now {draws - misses:,} of {draws:,}; {found.odds}."
    )


def _at_best(name: str, member: FixtureResult) -> Count:
    """With errors as passes."""
    now = member.checks[name].now
    return Count(now.passes + member.draws - now.draws, member.draws)


def _past_allowance(name: str, rule: ScoreRule, members: Sequence[FixtureResult]) -> str | None:
    pairs = [(m.id, base, _at_best(name, m)) for m in members if (base := m.checks[name].baseline)]
    if rule.allowance is None or not pairs:
        return None
    before, now = _mean([pair[1] for pair in pairs]), _mean([pair[2] for pair in pairs])
    if before - now <= exact(rule.allowance):
        return None
    lost = some(id for id, base, count in pairs if count.rate < base.rate)
    return (
        f"The score {name} fell from {float(before):.3f} to {float(now):.3f}, more than "
        f"its allowance of {rule.allowance:g}. Lost: {lost}."
    )


def _under_floor(name: str, rule: ScoreRule, members: Sequence[FixtureResult]) -> str | None:
    now = _mean([_at_best(name, member) for member in members])
    if rule.floor is None or now >= exact(rule.floor):
        return None
    return f"The score {name} is {float(now):.3f}, under its floor of {rule.floor:g}."
