"""The changed versions that a drill runs. All are planned, and refused, before the first call."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from cleargate.drill.instructions import instructions_of
from cleargate.drill.result import Kind
from cleargate.runs.plan import Plan, build_prompts
from cleargate.suite.load import load_suite


@dataclass(frozen=True)
class Variation:
    kind: Kind
    name: str
    plan: Plan | None
    """None if it changes no fixture."""
    where: str = ""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """By fixture, the texts that were rephrased."""


def listed_breaks(unchanged: Plan) -> Iterator[Variation]:
    suite, flags = unchanged.suite, unchanged.options.target_changes
    for name, one in suite.spec.drill.breaks.items():
        with suite.at("drill", "breaks", name):
            broken = load_suite(suite.path, **(flags | one.changes))
            plan = build_prompts(replace(unchanged.selection, suite=broken))
        yield Variation("break", name, plan)


def removed_instructions(unchanged: Plan) -> Iterator[Variation]:
    prompts = {prompt.path: prompt for prompt in unchanged.target.identity.prompts}
    for path, prompt in prompts.items():
        for one in instructions_of(prompt):
            suite = replace(unchanged.suite, edits={path: one.without})
            plan = build_prompts(replace(unchanged.selection, suite=suite))
            yield Variation("instruction", one.text, plan, one.where)
