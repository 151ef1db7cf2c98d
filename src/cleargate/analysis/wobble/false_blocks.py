"""A suite's own false-block rate: baselines and runs are resampled from real draws, and judged."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from cleargate.analysis.wobble.interval import clopper_pearson
from cleargate.analysis.wobble.result import BlockingRule, FalseBlocks
from cleargate.gate.entries import entry_of
from cleargate.gate.rules import ROW_DRAWS, Drawn, Gate
from cleargate.gate.verdict import Decision, simulate
from cleargate.model.answer import Draw
from cleargate.model.reason import OF_FIXTURE, SUITE_FALLS
from cleargate.suite.fixture import PIN, Fixture
from cleargate.suite.grading import pin_outcome

STATISTICAL = "the statistical tests"
FIXED = "a fixture passed in the baseline, and not in the run"
CONTRACT = "a contract violation"
CRITICAL = "a critical failure"
ALLOWANCE = "a score's allowance"
FLOOR = "a score's floor"
BOUNDS = "a field's bounds"
_JUDGEMENTS = 20_000  # fixtures times simulated runs: a few seconds


def baseline_draws(gate: Gate) -> int:
    return gate.baseline_draws if gate.draws == "auto" else gate.draws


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
            causes = list(dict.fromkeys(_causes(gate, decision)))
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
    watched = [watch.field for watch in gate.spec.watch]
    entries = {
        one.id: entry_of(one, random.choices(pool[one.id], k=_kept_draws(gate, one)), watched)
        for one in gate.fixtures
    }
    held = {one.id: pinned(one, pool[one.id], entries[one.id].pin) for one in gate.fixtures}
    gate = replace(gate, entries=entries)
    return simulate(gate, lambda id, count: random.choices(held[id], k=count))


def _kept_draws(gate: Gate, fixture: Fixture) -> int:
    return ROW_DRAWS if fixture.dataset and gate.draws == "auto" else baseline_draws(gate)


def pinned(fixture: Fixture, draws: Sequence[Draw], pin: str | None) -> Sequence[Draw]:
    """Draws that were judged with no pin, as they would be judged with this one."""
    if pin is None:
        return draws

    def moved(draw: Draw) -> Draw:
        outcome = pin_outcome(draw.path, pin)
        return replace(draw, passed=False, outcomes=draw.outcomes | {PIN: outcome})

    return [draw if draw.violation or draw.path == pin else moved(draw) for draw in draws]


def _causes(gate: Gate, decision: Decision) -> Iterator[tuple[str, str | None]]:
    """The rule behind each reason, and the fixture if it was one."""
    rules = {
        "contract_violation": CONTRACT,
        "critical_failure": CRITICAL,
        "regression": STATISTICAL if gate.draws == "auto" else FIXED,
        "score_past_allowance": ALLOWANCE,
        "score_under_floor": FLOOR,
        "dataset_under_floor": FLOOR,
        "contract_past_allowance": CONTRACT,
    }
    for reason in decision.reasons:
        rule = rules.get(reason.kind, STATISTICAL if reason.kind in SUITE_FALLS else BOUNDS)
        yield rule, reason.subject if reason.kind in OF_FIXTURE else None
