"""A suite's own false-block rate: baselines and runs are resampled from real draws, and judged."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from cleargate.analysis.wobble.interval import clopper_pearson
from cleargate.analysis.wobble.result import BlockingRule, FalseBlocks
from cleargate.gate.draws import Drawn
from cleargate.gate.entries import entry_of
from cleargate.gate.rules import Gate
from cleargate.gate.verdict import Decision, simulate
from cleargate.model.answer import Draw
from cleargate.model.fall import Basis
from cleargate.suite.fixture import PIN, Fixture
from cleargate.suite.grading import pin_outcome

STATISTICAL = "the statistical tests"
FIXED = "a fixture passed in the baseline, and not in the run"
CONTRACT = "a contract violation"
CRITICAL = "a critical failure"
ALLOWANCE = "a score's allowance"
FLOOR = "a score's floor"
BOUNDS = "a field's bounds"
_RULES: dict[Basis, str] = {
    "test": STATISTICAL,
    "tries": FIXED,
    "contract": CONTRACT,
    "critical": CRITICAL,
    "allowance": ALLOWANCE,
    "floor": FLOOR,
    "bounds": BOUNDS,
}
_JUDGEMENTS = 20_000  # fixtures times simulated runs: a few seconds


def false_blocks(gate: Gate, pool: Drawn) -> FalseBlocks:
    """The baseline is drawn anew each time, as the committed one may be of another set-up.

    Resampling adds no knowledge. The interval therefore counts as its sample only the runs that
    the real draws would fill, so a rare failure that they did not show is not ruled out.
    """
    random = Random(0)
    simulated = min(1000, max(50, _JUDGEMENTS // len(gate.fixtures)))
    asked = [fixture.id for fixture in gate.fixtures if not fixture.rejected]
    blocked = calls = 0
    rules: Counter[str] = Counter()
    blamed: dict[str, Counter[str]] = defaultdict(Counter)
    for _ in range(simulated):
        drawn, decision = _simulate(gate, pool, random)
        calls += sum(len(drawn[id]) for id in asked)
        if decision.verdict == "BLOCKED":
            blocked += 1
            causes = list(dict.fromkeys(_rules_behind(decision)))
            rules.update({rule for rule, _ in causes})
            for rule, id in causes:
                blamed[rule].update([id] if id else [])
    # With fixed draws, the baseline is as noisy as the run, and uses up as many draws.
    each = calls / simulated / len(asked) + (0 if gate.draws == "auto" else gate.draws)
    worth = min(len(pool[id]) for id in asked) / each
    return FalseBlocks(
        gate.draws,
        blocked / simulated,
        clopper_pearson(blocked / simulated, 1 / (1 / worth + 1 / simulated)),
        worth,
        simulated,
        calls / simulated,
        tuple(
            BlockingRule(rule, count / simulated, tuple(id for id, _ in blamed[rule].most_common()))
            for rule, count in sorted(rules.items(), key=lambda item: (-item[1], item[0]))
        ),
    )


def _simulate(gate: Gate, pool: Drawn, random: Random) -> tuple[Drawn, Decision]:
    entries = {
        case.id: entry_of(
            case, random.choices(pool[case.id], k=gate.kept_draws(case)), gate.watched
        )
        for case in gate.fixtures
    }
    held = {case.id: pinned(case, pool[case.id], entries[case.id].pin) for case in gate.fixtures}
    gate = replace(gate, entries=entries)
    draws, decision = simulate(
        gate, lambda id, count: random.choices(held[id], k=count), causes=False
    )
    return draws.candidate, decision


def pinned(fixture: Fixture, draws: Sequence[Draw], pin: str | None) -> Sequence[Draw]:
    """Draws that were judged with no pin, as they would be judged with this one."""
    if pin is None:
        return draws

    def moved(draw: Draw) -> Draw:
        outcome = pin_outcome(draw.path, pin)
        return replace(draw, passed=False, outcomes=draw.outcomes | {PIN: outcome})

    return [draw if draw.violation or draw.path == pin else moved(draw) for draw in draws]


def _rules_behind(decision: Decision) -> Iterator[tuple[str, str | None]]:
    """Yields the rule behind each fall, and the fixture if it was one."""
    for fall in decision.falls:
        yield _RULES[fall.basis], fall.subject.name if fall.tries else None
