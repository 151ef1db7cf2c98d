"""What a run would take, worked out with no calls."""

from itertools import islice

from cleargate.gate.kinds import most_draws
from cleargate.model.value import value_class
from cleargate.runs.filling import plan_filling
from cleargate.runs.judges import paid_checks
from cleargate.runs.plan import Plan
from cleargate.runs.run import runs
from cleargate.runs.stored_draws import stored_answers
from cleargate.targets.models import price_of

CHARACTERS_A_TOKEN = 4
GUESSED_OUTPUT_TOKENS = 500


@value_class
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
        if self.reused:
            calls += f" An earlier run has paid for {self.reused:,} more."
        lines = [calls, self._cost_line]
        if self.judged:
            lines.append("Judges make calls of their own; only a stored run's cost includes them.")
        return [*lines, "Nothing was called."]

    @property
    def _cost_line(self) -> str:
        if self.cost_a_call is None:
            return f"Cost: unknown; {self.basis}."
        cost = f"Cost: about ${self.cost_a_call * self.least_calls:,.4f}"
        if self.most_calls > self.least_calls:
            cost += f", and ${self.cost_a_call * self.most_calls:,.4f} at the most calls"
        return f"{cost}; {self.basis}."


def estimate(plan: Plan) -> Estimate:
    gate, filling = plan.gate, plan_filling(plan)
    asked = [fixture for fixture in gate.fixtures if fixture.id in plan.requests]
    reused = 0
    if run_id := plan.selection.calling.reuse:
        stored = stored_answers(plan.suite.store, run_id, plan.fixtures)
        paid = [draw for draw, answer in stored.items() if answer.error is None]
        reused = sum(number < gate.first_look(plan.fixtures[id]) for id, number in paid)
    most = most_draws(gate, filling.wanted.baseline.keys())
    fixed_calls = filling.calls - reused
    least_calls = sum(map(gate.first_look, asked)) + fixed_calls
    most_calls = sum(most[fixture.id] for fixture in asked) + fixed_calls
    cost, basis = _cost_a_call(plan)
    return Estimate(least_calls, most_calls, cost, basis, any(paid_checks(asked)), reused)


def _cost_a_call(plan: Plan) -> tuple[float | None, str]:
    for run in islice(runs(plan.suite.store), 20):
        paid = run.calls and not run.cached
        if paid and run.usage.cost and not plan.current.behaviour_changes(run.fingerprints):
            return run.usage.cost / run.calls, f"from run {run.run_id}"
    return cost_by_size(plan)


def cost_by_size(plan: Plan) -> tuple[float | None, str]:
    """Returns what one call costs, by the size of the plan's requests, and what that rests on."""
    model = plan.target.setup.model
    if model is None:
        return None, "the target is not a model, and no stored run has a cost"
    price = price_of(model)
    if price is None:
        return None, f"set target.price for {model.model}"
    sizes = [len(str(request)) for request in plan.requests.values()] or [0]
    sent = sum(sizes) / len(sizes) / CHARACTERS_A_TOKEN
    caps = map(model.params.get, ("max_tokens", "max_completion_tokens", "max_output_tokens"))
    cap = next(filter(None, caps), None)
    written = cap if isinstance(cap, int) else GUESSED_OUTPUT_TOKENS
    basis = f"from about {sent:,.0f} tokens in and {written:,} out for each call"
    return (sent * price.input + written * price.output) / 1e6, basis
