"""The steps before a shadow run's first call: sample the log, and build both versions' requests."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cleargate.errors import InputError, suggest
from cleargate.model.text import plural
from cleargate.monitor.drift.privacy import withholding
from cleargate.monitor.drift.sample import SampledExecution
from cleargate.monitor.drift.settings import drift_settings
from cleargate.monitor.drift.steps import logged_sample
from cleargate.monitor.drift.values import label_of
from cleargate.monitor.review.drafting import fixture_input
from cleargate.monitor.shadow.change import CONTRACT, Reader
from cleargate.monitor.shadow.decision import DRAWS, Rules, most_further_sets
from cleargate.monitor.shadow.live import Live, find_live
from cleargate.runs.control import Control
from cleargate.runs.estimate import Estimate, cost_by_size
from cleargate.runs.judges import judged
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, build_prompts, load_fixtures
from cleargate.suite.attachments import attachments_in
from cleargate.suite.checks.check import Check
from cleargate.suite.checks.similar import Similar
from cleargate.suite.fixture import Fixture
from cleargate.suite.fixture_builder import FixtureBuilder
from cleargate.suite.load import Suite, load_suite
from cleargate.suite.spec import MOST_SHADOW_ROWS
from cleargate.targets.models import price_of


@dataclass(frozen=True)
class Traffic:
    """Which executions to run, and what to hold the candidate to. None takes the suite's own."""

    executions: str | None = None
    week: str | None = None
    rows: int | None = None
    against: str | None = None
    """The live version."""
    allowance: float | None = None


@dataclass(frozen=True, repr=False)
class ShadowPlan:
    plan: Plan
    """The candidate's. Its fixtures are the sampled rows, and its control is the live version."""
    live: Live
    week: str
    executions: dict[str, SampledExecution]
    """By the id of the row's fixture."""
    left_out: int
    """Sampled executions with an input that is blank, or that the live version cannot take."""
    logged_version: str
    rules: Rules
    reader: Reader

    @cached_property
    def logged_paths(self) -> Counter[str]:
        """How many of the sampled executions took each path in production, by its label."""
        return Counter(label_of(one.path) for one in self.executions.values() if one.path)

    @property
    def estimate(self) -> Estimate:
        rows, each = len(self.executions), 2 * DRAWS
        calls = rows * each, (rows + most_further_sets(rows)) * each
        own, basis = cost_by_size(self.plan)
        live = replace(self.plan, target=self.live.target)
        other, other_basis = cost_by_size(live)
        cost = None if own is None or other is None else (own + other) / 2
        judges = any(judged(self.plan.gate.fixtures))
        return Estimate(*calls, cost, basis if own is None or cost else other_basis, judges)


def plan_shadow(
    path: str | Path, options: Options, traffic: Traffic, *, discreet: bool = False
) -> ShadowPlan:
    """Refuses what cannot work. With `discreet`, no error quotes a cell of the log."""
    suite = load_suite(path, **options.target_changes)
    settings, rules = drift_settings(suite), _rules(suite, traffic)
    rows = suite.spec.shadow.rows if traffic.rows is None else traffic.rows
    if not 1 <= rows <= MOST_SHADOW_ROWS:
        raise InputError(f"rows is {rows}.", f"Give a number from 1 to {MOST_SHADOW_ROWS:,}.")
    if not settings.spec.inputs:
        with suite.at("drift"):
            cause = "drift.inputs is not set, so the logged inputs cannot be found."
            raise InputError(cause, "Map each input to its column: inputs: {message: ticket_text}")
    if any(attachments_in([fixture.input for fixture in suite.cases_if_any])):
        cause = "this suite's inputs hold files, and a log has only their names."
        raise InputError(cause, "Save those inputs as a dataset, and gate it by `cleargate run`.")
    selection, checks = load_fixtures(suite, replace(options, kind="shadow")), _checks(suite)
    with withholding() if discreet else nullcontext():
        sample = logged_sample(settings, traffic.executions, traffic.week, rows)
        sampled = list(sample)
    logged = Counter(one.version for one in sampled).most_common(1)[0][0]
    live = find_live(suite, traffic.against, logged)
    model = live.target.setup.model
    if options.max_cost is not None and model and price_of(model) is None:
        cause = f"the price of {model.model} is unknown, so a limit on cost cannot be kept."
        raise InputError(cause, "Set target.price, or use --max-calls.")
    with withholding() if discreet else nullcontext():
        fixtures, executions = _rows(suite, live, sampled, checks)
    # With no baseline: the live version's fresh draws are what the candidate is held to.
    selection = replace(selection, fixtures=fixtures, draws=DRAWS, baseline=None, kind="shadow")
    plan = build_prompts(selection)
    inputs = {repr(fixture.input) for fixture in fixtures}
    if len(inputs) > 1 and len(set(map(str, plan.requests.values()))) == 1:
        cause = "every logged input gives the same request, so nothing would be tested."
        raise InputError(cause, "Give drift.inputs the keys that the prompt uses.")
    tagged = frozenset(name for name, check in suite.spec.checks.items() if check.tags)
    return ShadowPlan(
        replace(plan, control=Control(live.target, plan.fixtures)),
        live,
        sample.week,
        executions,
        len(sampled) - len(fixtures),
        logged,
        rules,
        Reader(plan.grader, tagged, frozenset(suite.spec.shadow.unwanted)),
    )


def _rules(suite: Suite, traffic: Traffic) -> Rules:
    spec = suite.spec
    allowance = spec.shadow.allowance if traffic.allowance is None else traffic.allowance
    if not 0 <= allowance <= 1:
        raise InputError(f"allowance is {allowance:g}.", "Give a share from 0 to 1: 0.1 is 10%.")
    tagged = [name for name, check in spec.checks.items() if check.tags]
    for name in spec.shadow.unwanted:
        if name not in tagged:
            with suite.at("shadow", "unwanted"):
                raise InputError(f"no check with tags is named {name!r}.", suggest(name, tagged))
    checks = {CONTRACT: spec.gate.contract_allowance} | dict.fromkeys(spec.shadow.unwanted, 0.0)
    for name, check in spec.checks.items():
        rule = spec.gate.scores.get(name)
        if not check.tags and (check.gating or rule):
            checks[name] = (rule and rule.allowance) or 0.0
    critical = (name for name, check in spec.checks.items() if check.critical and not check.tags)
    return Rules(allowance, spec.gate.false_block_rate, checks, frozenset(critical))


def _checks(suite: Suite) -> list[Check]:
    """The suite's own checks. One with tags promises nothing about all traffic, so never gates."""
    builder = FixtureBuilder(suite.spec, suite.folder, None, None, suite.today)
    unwanted = suite.spec.shadow.unwanted
    return [
        replace(check, gating=check.name in unwanted, critical=False) if tags else check
        for tags, checks in builder.shared
        for check in checks
    ]


def _rows(
    suite: Suite, live: Live, sampled: Sequence[SampledExecution], checks: Sequence[Check]
) -> tuple[list[Fixture], dict[str, SampledExecution]]:
    """A fixture for each execution that the live version can be asked about."""
    fixtures, executions, faults = [], {}, []
    with suite.project.running():  # a pydantic contract validates the inputs
        for number, execution in enumerate(sampled, 1):
            input = fixture_input(suite, execution.inputs)
            usable = tuple(check for check in checks if _applies(check, input))
            fixture = Fixture(f"row {number}", input, usable)
            if fault := _fault(suite, live, fixture, execution):
                faults.append(fault)
            else:
                fixtures.append(fixture)
                executions[fixture.id] = execution
    if len(faults) > len(fixtures):
        count = f"{len(faults):,} of {plural(len(sampled), 'sampled execution')}"
        cause = f"{count} cannot be run. In the first, {faults[0].removesuffix('.')}."
        raise InputError(cause, "Check that drift.inputs names a column for each input.")
    return fixtures, executions


def _applies(check: Check, input: Any) -> bool:
    """A log has no reference and no baseline's answer, and may lack a text that a check reads."""
    if check.compares or check.lacks(input, {}):
        return False
    test = check.test
    return (
        not isinstance(test, Similar) or test.spec.to_baseline or bool(test.references(input, {}))
    )


def _fault(suite: Suite, live: Live, fixture: Fixture, execution: SampledExecution) -> str | None:
    if not any(cell.strip() for cell in execution.inputs.values()):
        return "every input is blank"
    contract = None if suite.spec.target.validates_input else suite.input_contract
    try:
        breach = contract and contract.breach(fixture.input)
    except Exception as error:  # a user's pydantic validator
        return f"input_contract raised {type(error).__name__}"
    if breach:
        return f"the input breaks input_contract: {breach}"
    try:
        live.target.prepare(fixture)
    except InputError as error:
        return error.cause
    return None
