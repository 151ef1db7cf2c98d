"""What a run would take, worked out with no calls."""

from dataclasses import dataclass
from itertools import islice

from cleargate.gate.control import level
from cleargate.gate.grades import FURTHER_LOOKS
from cleargate.gate.rules import ROW_DRAWS
from cleargate.runs.judges import judged
from cleargate.runs.plan import Plan
from cleargate.runs.run import runs
from cleargate.runs.stored_draws import stored_answers
from cleargate.suite.fixture import Fixture
from cleargate.targets.models import price_of

CHARACTERS_A_TOKEN = 4
GUESSED_OUTPUT_TOKENS = 500


@dataclass(frozen=True)
class Estimate:
    least_calls: int
    most_calls: int
    cost_a_call: float | None
    basis: str
    judged: bool = False
    reused: int = 0
    """The first draws that a stored run has paid for. They are not among the calls."""

    @property
    def lines(self) -> list[str]:
        calls = f"Calls: {self.least_calls:,}."
        if self.most_calls > self.least_calls:
            calls = (
                f"Calls: {self.least_calls:,} if every try passes, more where the evidence is "
                f"undecided, and at most {self.most_calls:,}."
            )
        cost = f"Cost: unknown; {self.basis}."
        if (each := self.cost_a_call) is not None:
            most = f", and ${each * self.most_calls:,.4f} at the most calls"
            most *= self.most_calls > self.least_calls
            cost = f"Cost: about ${each * self.least_calls:,.4f}{most}; {self.basis}."
        judges = ["Judges make calls of their own; only a stored run's cost includes them."]
        if self.reused:
            calls += f" An earlier run has paid for {self.reused:,} more."
        return [calls, cost, *judges * self.judged, "Nothing was called."]


def estimate(plan: Plan) -> Estimate:
    gate = plan.gate
    asked = [id for id in plan.fixtures if id in plan.requests]
    adaptive = {fixture.id for fixture in gate.mixed} | {id for id in asked if gate.tested[id]}

    def most(fixture: Fixture) -> int:
        if fixture.dataset:
            return ROW_DRAWS if gate.draws == "auto" else gate.first_look(fixture)
        if gate.controlled and gate.tested[fixture.id]:
            last = gate.with_control.looks[-1]
            return last + max(level(base, last) for base in gate.tested[fixture.id].values())
        grows = fixture.id in adaptive or gate.spec.watch or gate.spec.contract_allowance
        entry = gate.entries.get(fixture.id)
        for_marks = FURTHER_LOOKS[-1] if entry and entry.marks and gate.draws == "auto" else 0
        return max(gate.looks[-1 if grows else 0], for_marks)

    fixtures = [plan.fixtures[id] for id in asked]
    reuse = plan.selection.calling.reuse
    stored = stored_answers(plan.suite.store, reuse, plan.fixtures) if reuse else {}
    paid = [(plan.fixtures[id], n) for (id, n), one in stored.items() if one.error is None]
    reused = sum(number < gate.first_look(fixture) for fixture, number in paid)
    calls = sum(map(gate.first_look, fixtures)) - reused, sum(map(most, fixtures)) - reused
    return Estimate(*calls, *_cost_a_call(plan), any(judged(gate.fixtures)), reused)


def _cost_a_call(plan: Plan) -> tuple[float | None, str]:
    for run in islice(runs(plan.suite.store), 20):
        paid = run.calls and not run.cached
        if paid and run.usage.cost and not plan.current.behaviour_changes(run.fingerprints):
            return run.usage.cost / run.calls, f"from run {run.run_id}"
    return cost_by_size(plan)


def cost_by_size(plan: Plan) -> tuple[float | None, str]:
    """What one call costs, by the size of the plan's requests; and what that rests on."""
    model = plan.target.setup.model
    if model is None:
        return None, "the target is not a model, and no stored run has a cost"
    if (price := price_of(model)) is None:
        return None, f"set target.price for {model.model}"
    sizes = [len(str(request)) for request in plan.requests.values()] or [0]
    sent = sum(sizes) / len(sizes) / CHARACTERS_A_TOKEN
    caps = map(model.params.get, ("max_tokens", "max_completion_tokens", "max_output_tokens"))
    cap = next(filter(None, caps), None)
    written = cap if isinstance(cap, int) else GUESSED_OUTPUT_TOKENS
    basis = f"from about {sent:,.0f} tokens in and {written:,} out for each call"
    return (sent * price.input + written * price.output) / 1e6, basis
