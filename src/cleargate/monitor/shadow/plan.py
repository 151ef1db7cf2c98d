"""Plans a shadow run: samples the log, finds the live version, and builds both sides' requests."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from cleargate.errors import InputError, Refusal, suggest
from cleargate.ledger import Ledger
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity
from cleargate.model.text import plural
from cleargate.model.value import value_class
from cleargate.monitor.drift.privacy import withholding
from cleargate.monitor.drift.sample import SampledExecution
from cleargate.monitor.drift.settings import drift_settings
from cleargate.monitor.drift.steps import logged_sample
from cleargate.monitor.drift.values import label_of
from cleargate.monitor.review.drafting import fixture_input
from cleargate.monitor.shadow.change import CONTRACT, Reader
from cleargate.monitor.shadow.decision import DRAWS, ShadowRules, most_further_sets
from cleargate.monitor.shadow.report import Source
from cleargate.runs.baseline_file import read_baseline
from cleargate.runs.control import Control, as_it_was, old_target
from cleargate.runs.copies import OldFiles
from cleargate.runs.estimate import Estimate, cost_by_size
from cleargate.runs.identity import identify
from cleargate.runs.judges import paid_checks
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, build_prompts, load_fixtures
from cleargate.runs.restoring import RestoredTarget
from cleargate.suite.attachments import attachments_in
from cleargate.suite.checks.check import Check
from cleargate.suite.checks.similar import Similar
from cleargate.suite.fixture import Fixture
from cleargate.suite.fixture_builder import FixtureBuilder
from cleargate.suite.load import Suite, load_suite
from cleargate.suite.spec import MOST_SHADOW_ROWS
from cleargate.targets.kinds import make_target
from cleargate.targets.models import price_of
from cleargate.targets.protocol import Target

_KEEP_IT = "Keep it as it was, and give the edit a new version."
_NAME_IT = "name the live version with --against VERSION."


@value_class
class TrafficChoice:
    """Which executions to run, and what to hold the candidate to. None takes the suite's own."""

    executions: str | None = None
    week: str | None = None
    rows: int | None = None
    against: str | None = None
    """The live version."""
    allowance: float | None = None


@dataclass(frozen=True, repr=False)
class LiveSide:
    target: Target[Any]
    identity: Identity
    source: Source
    """How it is known to be the live version."""
    is_candidate: bool
    """The candidate behaves just as it does."""
    moved: bool
    """It ran at another address than today's."""


@dataclass(frozen=True, repr=False)
class ShadowPlan:
    plan: Plan
    """The candidate's. Its fixtures are the sampled rows, and its control is the live version."""
    live: LiveSide
    week: str
    executions: dict[str, SampledExecution]
    """By the id of the row's fixture."""
    left_out: int
    """Sampled executions with an input that is blank, or that the live version cannot take."""
    logged_version: str
    rules: ShadowRules
    reader: Reader

    @cached_property
    def logged_paths(self) -> Counter[str]:
        """How many of the sampled executions took each path in production, by its label."""
        paths = (execution.path for execution in self.executions.values())
        return Counter(label_of(path) for path in paths if path)

    @property
    def estimate(self) -> Estimate:
        rows, calls_per_set = len(self.executions), 2 * DRAWS
        least_calls = rows * calls_per_set
        most_calls = (rows + most_further_sets(rows)) * calls_per_set
        candidate_cost, basis = cost_by_size(self.plan)
        live_cost, live_basis = cost_by_size(replace(self.plan, target=self.live.target))
        cost = None
        if candidate_cost is not None and live_cost is not None:
            cost = (candidate_cost + live_cost) / 2
        if candidate_cost is not None and not cost:
            basis = live_basis
        judges = any(paid_checks(self.plan.gate.fixtures))
        return Estimate(least_calls, most_calls, cost, basis, judges)


def plan_shadow(
    path: str | Path, options: Options, traffic: TrafficChoice, *, discreet: bool = False
) -> ShadowPlan:
    """Returns the plan, or refuses what cannot work. With `discreet`, no error quotes the log."""
    suite = load_suite(path, **options.target_changes)
    settings, rules = drift_settings(suite), _rules(suite, traffic)
    rows = suite.spec.shadow.rows if traffic.rows is None else traffic.rows
    if not 1 <= rows <= MOST_SHADOW_ROWS:
        raise InputError(f"rows is {rows}.", f"Give a number from 1 to {MOST_SHADOW_ROWS:,}.")
    if not settings.spec.inputs:
        with suite.at("drift"):
            cause = "drift.inputs is not set, so the logged inputs cannot be found."
            raise InputError(cause, "Map each input to its column: inputs: {message: ticket_text}")
    if attachments_in([fixture.input for fixture in suite.cases_if_any]):
        cause = "this suite's inputs hold files, and a log has only their names."
        raise InputError(cause, "Save those inputs as a dataset, and gate it by `cleargate run`.")
    selection, checks = load_fixtures(suite, replace(options, kind="shadow")), _checks(suite)
    privacy = withholding if discreet else nullcontext
    with privacy():
        sample = logged_sample(settings, traffic.executions, traffic.week, rows)
        sampled = list(sample)
    logged = Counter(execution.version for execution in sampled).most_common(1)[0][0]
    live = find_live(suite, traffic.against, logged)
    model = live.target.setup.model
    if options.max_cost is not None and model and price_of(model) is None:
        cause = f"the price of {model.model} is unknown, so a limit on cost cannot be kept."
        raise InputError(cause, "Set target.price, or use --max-calls.")
    with privacy():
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


def _rules(suite: Suite, traffic: TrafficChoice) -> ShadowRules:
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
            checks[name] = rule.allowance if rule and rule.allowance else 0.0
    critical = (name for name, check in spec.checks.items() if check.critical and not check.tags)
    return ShadowRules(allowance, spec.gate.false_block_rate, checks, frozenset(critical))


def _checks(suite: Suite) -> list[Check]:
    """Returns the suite's own checks.

    One with tags promises nothing about all traffic, so it gates only if it is named as unwanted.
    """
    builder = FixtureBuilder(suite.spec, suite.folder, None, None, suite.today)
    unwanted = suite.spec.shadow.unwanted
    checks = []
    for tags, shared in builder.shared:
        for check in shared:
            if tags:
                checks.append(replace(check, gating=check.name in unwanted, critical=False))
            else:
                checks.append(check)
    return checks


def _rows(
    suite: Suite, live: LiveSide, sampled: Sequence[SampledExecution], checks: Sequence[Check]
) -> tuple[list[Fixture], dict[str, SampledExecution]]:
    """Returns a fixture for each execution that the live version can be asked about."""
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
    """Returns whether the check can judge an answer to this logged input.

    A log has no reference and no baseline's answer, and may lack a text that a check reads.
    """
    if check.compares or check.lacks(input, {}):
        return False
    test = check.test
    if isinstance(test, Similar) and not test.spec.to_baseline:
        return bool(test.references(input, {}))
    return True


def _fault(
    suite: Suite, live: LiveSide, fixture: Fixture, execution: SampledExecution
) -> str | None:
    """Returns why the execution cannot be run, or None if it can."""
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


def find_live(candidate: Suite, against: str | None, logged: str) -> LiveSide:
    """Returns the version that is named; or else production's, the baseline's or the suite file's.

    `logged` is the version that most of the executions name, if any do.
    """
    source, version, recorded, baseline = _recorded(candidate, against)
    suite = _reloaded(candidate, version, recorded)
    candidate_setup = make_target(candidate).setup
    current = identify(candidate, candidate_setup)
    try:
        if recorded:
            old = OldFiles(candidate, current, recorded, baseline)
            target = old_target(suite, version, old, anywhere=True)
        else:
            target = make_target(suite)
        setup = target.setup
    except (InputError, Refusal) as error:
        cause = f"the live version cannot be run: {error.cause}"
        fix = f"{error.fix or _KEEP_IT} To use today's files for both, {_NAME_IT}"
        raise type(error)(cause, fix, error.where) from None
    if isinstance(target, RestoredTarget) and recorded:
        identity, differences = recorded, current.behaviour_changes(recorded)
    else:
        as_recorded = as_it_was(version, recorded, suite) if recorded else suite
        identity = identify(as_recorded, setup).base
        differences = identity.behaviour_changes(current.base)
    # A function or an endpoint reads today's files, whichever version cleargate has in mind.
    is_told = candidate.spec.target.model or candidate_setup.sends_version or identity is recorded
    if not is_told and (candidate_setup.text != setup.text or not differences):
        raise Refusal(
            "the target is not told which version to run, so it would be compared with itself.",
            "Edit the code; choose the version by target.settings; or send {{ version }} to the "
            "endpoint.",
        )
    unsure = source == "suite" or (source == "baseline" and logged not in ("", version))
    if unsure and not differences:
        cause = "no version is deployed, so there is only the candidate to compare with."
        raise Refusal(cause, f"Name the candidate with --prompt, or {_NAME_IT}")
    moved = bool(recorded and identity.location_changes(recorded))
    return LiveSide(target, identity, source, not differences, moved)


def _recorded(
    candidate: Suite, against: str | None
) -> tuple[Source, str | None, Identity | None, Baseline | None]:
    """Returns how the live version is known, and its name, identity and baseline if recorded."""
    if against:
        return "named", against, None, None
    ledger = Ledger(candidate.store)
    if ledger.announced:
        return "event", ledger.announced, None, None
    if live := ledger.live:
        version = None if live.version.startswith("unversioned-") else live.version
        return "deployment", version, live.fingerprints, ledger.live_baseline
    if baseline := read_baseline(candidate):
        return "baseline", baseline.prompt_version, baseline.fingerprints, baseline
    return "suite", None, None, None


def _reloaded(candidate: Suite, version: str | None, recorded: Identity | None) -> Suite:
    """Returns the suite without the flags that name the candidate."""
    shared = ["concurrency"]
    if "model" not in candidate.changed:  # a server named beside another model is that model's
        shared.append("base_url")
    changes = {key: candidate.changed.get(key) for key in shared}
    model = recorded.model if recorded and candidate.spec.target.model else None
    suite = load_suite(candidate.path, prompt=version, model=model, **changes)
    return replace(suite, today=candidate.today)
