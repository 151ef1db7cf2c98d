"""Runs the variants of a comparison, all of which are planned before the first call."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import combinations, product
from pathlib import Path

from cleargate.analysis.comparison import Comparison, VariantRun, compare_variants
from cleargate.errors import InputError, Refusal, short_list
from cleargate.model.value import value_class
from cleargate.runs.answers import Spending
from cleargate.runs.baseline_file import read_baseline
from cleargate.runs.caller import Caller, open_journal
from cleargate.runs.driver import drive
from cleargate.runs.journal import Journal, NotResumable
from cleargate.runs.judges import scripted_judges
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, build_prompts, load_fixtures
from cleargate.suite.load import Suite, load_suite

DRAWS = 3
"""In place of `auto`, which draws more where a fixture misses, and so treats variants unequally."""
_AS_IN_THE_SUITE = (None,)


@value_class
class ComparisonPlan:
    plans: dict[str, Plan]
    """By the variant's name."""
    draws: int
    left_out: list[str]
    """Fixtures that need a model which some variant is not."""

    @property
    def calls(self) -> int:
        return self.draws * sum(len(plan.requests) for plan in self.plans.values())


def plan_comparison(
    suite: str | Path, models: Sequence[str], prompts: Sequence[str], options: Options
) -> ComparisonPlan:
    """Returns the plan that runs each model with each version."""
    models, prompts = list(dict.fromkeys(models)), list(dict.fromkeys(prompts))
    if len(models) < 2 and len(prompts) < 2:
        prompts = _with_prompt_file(load_suite(suite), prompts)
    if len(models) < 2 and len(prompts) < 2:
        fix = "Give --model or --prompt at least twice, with different names."
        raise InputError("there is nothing to compare.", fix)
    plans = {}
    for model, prompt in product(models or _AS_IN_THE_SUITE, prompts or _AS_IN_THE_SUITE):
        if len(models) < 2:
            name = str(prompt)
        elif len(prompts) < 2:
            name = str(model)
        else:
            name = f"{model} {prompt}"
        plans[name] = _plan(suite, replace(options, model=model, prompt=prompt, kind="compare"))
    left_out = {fixture.id for plan in plans.values() for fixture in plan.gate.skipped}
    plans = {name: _without(plan, left_out) for name, plan in plans.items()}
    first = next(iter(plans.values()))
    if not first.requests:
        cause = "no fixture is left that every variant would be asked."
        raise InputError(cause, "Choose other fixtures, or models that they allow.")
    planned = ComparisonPlan(plans, first.gate.looks[0], sorted(left_out))
    if options.max_calls is not None and planned.calls > options.max_calls:
        raise Refusal(
            f"the comparison takes {planned.calls:,} calls, and --max-calls is "
            f"{options.max_calls:,}. Nothing was called.",
            "Raise --max-calls, or make fewer calls with --draws or --tag.",
        )
    return planned


def _with_prompt_file(suite: Suite, prompts: list[str]) -> list[str]:
    """Returns the versions to compare: a `prompt_file`'s, and the one named or the baseline's."""
    text = suite.prompt_text
    if text is None:
        return prompts
    baseline = read_baseline(suite)
    older = prompts
    if not prompts and baseline and baseline.prompt_version:
        older = [baseline.prompt_version]
    versions = [version for version in dict.fromkeys([*older, text.version]) if version]
    if len(versions) < 2:
        fix = "Edit it; or name an older version with --prompt, or give --model twice."
        raise InputError("there is no other version to compare with.", fix, suite.prompt_path or "")
    return versions


def _plan(suite: str | Path, options: Options) -> Plan:
    selection = load_fixtures(suite, options)
    draws = DRAWS if selection.draws == "auto" else selection.draws
    return build_prompts(replace(selection, draws=draws))


def _without(plan: Plan, ids: set[str]) -> Plan:
    fixtures = [fixture for fixture in plan.gate.fixtures if fixture.id not in ids]
    gate = replace(plan.gate, fixtures=fixtures, skipped=(), partial=plan.gate.partial or bool(ids))
    requests = {id: request for id, request in plan.requests.items() if id not in ids}
    return replace(plan, gate=gate, requests=requests)


def run_comparison(planned: ComparisonPlan) -> Comparison:
    """Runs the variants in turn, and compares them.

    Each variant's journal is kept until all are whole, so that --resume pays for none twice.
    """
    variants = []
    journals = []
    spent = 0.0
    for name, plan in planned.plans.items():
        plan = replace(plan, selection=replace(plan.selection, started_at=datetime.now(UTC)))
        spending = Spending(max_cost=plan.selection.calling.max_cost, cost=spent)
        caller = Caller(plan, spending, journal_of=_lasting_journal)
        evaluation = drive(caller)
        variants.append(VariantRun(name, evaluation.run, evaluation.drawn))
        journals.append(caller.journal)
        spent = spending.cost
    if not any(variant.errors for variant in variants):
        for journal in filter(None, journals):
            journal.remove()
    return compare_variants(variants, planned.draws, list(_notes(planned)))


def _lasting_journal(plan: Plan) -> Journal:
    try:
        journal = open_journal(plan)
    except NotResumable:  # the unfinished runs are of other variants
        afresh = replace(plan.selection, calling=replace(plan.selection.calling, resume=False))
        journal = open_journal(replace(plan, selection=afresh))
    journal.outlasts_run = True
    return journal


def _notes(planned: ComparisonPlan) -> Iterator[str]:
    first = next(iter(planned.plans.values()))
    for (name, plan), (other, other_plan) in combinations(planned.plans.items(), 2):
        if not plan.current.changes(other_plan.current.base):
            yield f"{name} and {other} differ only in name, as far as the suite's files show."
    if planned.left_out:
        left_out = short_list(planned.left_out)
        yield f"Fixtures were left out, as they need a certain model: {left_out}."
    if scripted := [name for name, plan in planned.plans.items() if plan.target.setup.scripted]:
        yield f"A scripted model, not a real one, answered for: {short_list(scripted)}."
    if judged := scripted_judges(first.suite, first.gate.fixtures):
        yield f"A scripted judge, not a real model, scored: {short_list(judged)}."
    if any(fixture.pin for fixture in first.gate.fixtures):
        yield "A comparison ignores the baseline, so a fixture's `pin` key does not apply."
