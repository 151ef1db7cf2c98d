"""The steps before the first call: load the fixtures, build the prompts, refuse what is wrong."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cleargate.errors import InputError, Refusal
from cleargate.gate.rules import Gate
from cleargate.ledger import Ledger
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Application, in_words
from cleargate.model.release import Deployment
from cleargate.runs.baseline_file import (
    edited_checks,
    read_baseline,
    readable_baseline,
    removed_rows,
    require_fresh,
    usable_entries,
)
from cleargate.runs.branch import BaseRevision, read_base, with_branch
from cleargate.runs.control import Control, baseline_draws, control_of
from cleargate.runs.copies import OldFiles
from cleargate.runs.identity import CurrentIdentity, identify
from cleargate.runs.inputs import require_inputs_sent
from cleargate.runs.journal import unfinished
from cleargate.runs.judges import require_judges
from cleargate.runs.later_runs import with_later_runs
from cleargate.runs.options import Calling, Options, RunKind
from cleargate.runs.run import Run, find_run
from cleargate.suite.fixture import Fixture, select
from cleargate.suite.grading import Grader
from cleargate.suite.load import Suite, load_suite
from cleargate.suite.spec import DrawCount, read_draws
from cleargate.targets.kinds import make_target
from cleargate.targets.models import price_of
from cleargate.targets.protocol import Target, TargetSetup

if TYPE_CHECKING:
    from cleargate.runs.given_answers import GivenAnswers


@dataclass(frozen=True, repr=False)
class Selection:
    """The fixtures that a run will draw, and what they are held to."""

    suite: Suite
    fixtures: list[Fixture]
    draws: DrawCount
    baseline: Baseline | None
    kind: RunKind = "run"
    tags: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    calling: Calling = field(default_factory=Calling)
    made_up: bool = False
    """A drill changed the prompt or the inputs, so the answers are no real version's."""
    base: BaseRevision | None = None
    """With `--base-ref`. Its baseline is then the one above, unless it has none."""
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @cached_property
    def baseline_digest(self) -> str:
        """Blank if there is no baseline."""
        return self.baseline.digest() if self.baseline else ""


@dataclass(frozen=True, repr=False)
class Plan:
    """All that a run needs, with nothing called yet."""

    selection: Selection
    target: Target[Any]
    requests: dict[str, Any]
    """By fixture; none for an input that the contract rejects."""
    current: CurrentIdentity
    ledger: Ledger
    gate: Gate
    grader: Grader
    control: Control | None = None
    no_control: Refusal | None = None
    """Why the baseline's version cannot be run again."""
    old_files: OldFiles | None = None
    """Set if the behaviour is not the baseline's."""
    given: "GivenAnswers | None" = None
    fills_baseline: bool = False
    """What the baseline lacks is made up for before the first draw, where that can be done."""

    @property
    def suite(self) -> Suite:
        return self.selection.suite

    @property
    def baseline(self) -> Baseline | None:
        return self.selection.baseline

    @property
    def baseline_application(self) -> Application | None:
        return self.baseline.application if self.baseline else None

    @property
    def version(self) -> str | None:
        return self.target.setup.version

    @property
    def live(self) -> Deployment | None:
        return self.ledger.live

    @property
    def today(self) -> date | None:
        """What relative dates count from, if there are any."""
        return self.suite.today if any(case.dated for case in self.suite.cases_if_any) else None

    @cached_property
    def fixtures(self) -> dict[str, Fixture]:
        return {fixture.id: fixture for fixture in self.gate.fixtures}

    def is_deployed_as(self, deployment: Deployment | None) -> bool:
        """Whether today's behaviour is the one that this deployment put into production."""
        if deployment is None:
            return False
        then = deployment.fingerprints or self.current.base
        return deployment.is_of(self.version, self.current.beside(then))

    @property
    def is_baselined(self) -> bool:
        """Whether the baseline was drawn on today's behaviour."""
        baseline = self.baseline
        if baseline is None:
            return False
        return not self.current.behaviour_changes(baseline.fingerprints, baseline.prompt_version)

    @property
    def repeats_baseline(self) -> bool:
        """Whether the baseline was drawn on today's behaviour, at today's address."""
        if not (self.baseline and self.is_baselined):
            return False
        return not self.current.base.location_changes(self.baseline.fingerprints)

    @property
    def baseline_is_live(self) -> bool:
        baseline, live = self.baseline, self.live
        return bool(
            baseline and live and live.is_of(baseline.prompt_version, baseline.fingerprints)
        )


def plan_run(suite: str | Path | Suite, options: Options) -> Plan:
    return build_prompts(load_fixtures(suite, options))


def load_fixtures(suite: str | Path | Suite, options: Options) -> Selection:
    """Returns what the options select. A loaded suite is taken as it is; a path is read with the
    options' changes to its target."""
    _refuse_conflicts_with_answers(options)
    day = None
    if options.rejudge:
        as_written = suite if isinstance(suite, Suite) else load_suite(suite)
        stored = find_run(as_written.store, options.rejudge)
        options, day = rejudging_options(stored, options), stored.today
    if not isinstance(suite, Suite):
        suite = load_suite(suite, **options.target_changes)
    if options.resume and not options.rejudge:
        day = _day_of_unfinished(suite, options)
    if day and day != suite.today:  # answers from another day are judged by that day's dates
        suite = replace(suite, today=day)
    for flag, limit in (("max-calls", options.max_calls), ("max-cost", options.max_cost)):
        if limit is not None and not limit >= 0:  # NaN too
            raise InputError(f"{flag} is {limit}.", "Give 0 or more.")
    base = None if options.base_ref is None else read_base(suite, options.base_ref)
    fixtures = [] if options.kind == "shadow" else select(suite.fixtures, options.tags, options.ids)
    draws = suite.spec.gate.draws if options.draws is None else parse_draws(options.draws)
    baseline = _baseline_to_hold_to(suite, options, base)
    return Selection(
        suite,
        fixtures,
        draws,
        baseline,
        options.kind,
        options.tags,
        options.ids,
        options.calling,
        base=base,
    )


def _refuse_conflicts_with_answers(options: Options) -> None:
    for name in ("draws", "resume", "cache", "rejudge", "shards"):
        if options.answers and getattr(options, name):
            cause = f"--answers asks the target nothing, so --{name} cannot apply."
            raise InputError(cause, "Leave one out.")


def _baseline_to_hold_to(
    suite: Suite, options: Options, base: BaseRevision | None
) -> Baseline | None:
    if base:
        return base.baseline or base.of_branch
    if not options.as_deployed:
        return read_baseline(suite)
    ledger = Ledger(suite.store)
    deployed = ledger.live_baseline
    if deployed is None or options.prompt not in (None, deployed.prompt_version):
        return read_baseline(suite)
    in_file = readable_baseline(suite)
    assert ledger.live
    if not (in_file and in_file.descends_from(deployed)):
        return deployed
    is_of_live = ledger.live.is_named(in_file.prompt_version, in_file.fingerprints)
    return in_file if is_of_live else deployed


def rejudging_options(run: Run, options: Options) -> Options:
    """Returns options that judge that run again, with its selection and draws unless `options`
    names others."""
    if not (options.tags or options.ids):
        options = replace(options, tags=run.selected_tags, ids=run.selected_ids)
    return replace(
        options,
        rejudge=run.run_id,
        prompt=run.prompt_version,
        model=run.fingerprints.model,
        draws=options.draws or run.draws,
    )


def _day_of_unfinished(suite: Suite, options: Options) -> date | None:
    wanted = [options.kind, [sorted(options.tags), sorted(options.ids)], suite.spec.target.prompt]
    for about in unfinished(suite.store.local / "journals"):
        if [about.get(key) for key in ("kind", "selection", "version")] == wanted:
            return date.fromisoformat(about["today"]) if "today" in about else None
    return None


def build_prompts(selection: Selection) -> Plan:
    """Returns the plan, or refuses a run that could not work. Nothing is called."""
    suite, calling = selection.suite, selection.calling
    target = make_target(suite)
    current, ledger = identify(suite, target.setup), Ledger(suite.store)
    shipped = ledger.deployments
    _require_comparable(selection, target.setup, current, shipped)
    _require_known_cost(selection, target.setup)
    drawn, skipped = _by_model(selection.fixtures, current.base.model)
    require_judges(suite, drawn, priced=calling.max_cost is not None)
    requests = _requests(target, [fixture for fixture in drawn if not fixture.rejected])
    if not selection.made_up:
        require_inputs_sent(suite, target, requests)

    # In a comparison, pins would favour the variant that they were drawn on.
    baseline = None if selection.kind == "compare" else selection.baseline
    model = target.setup.model
    gate = Gate(
        drawn,
        usable_entries(baseline, drawn, current.base, shipped),
        suite.spec.gate,
        selection.draws,
        routing=suite.spec.routing,
        skipped=skipped,
        partial=len(selection.fixtures) < len(suite.cases_if_any),
        baseline_draws=baseline_draws(suite),
        seeded=bool(model and model.params.get("seed") is not None),
    )
    plan = Plan(selection, target, requests, current, ledger, gate, _grader(suite, gate))
    plan = _with_changes(plan)
    plan = _with_answers(plan, Path(calling.answers)) if calling.answers else _with_evidence(plan)
    return _with_base(plan)


def _requests(target: Target[Any], fixtures: Iterable[Fixture]) -> dict[str, Any]:
    requests = {}
    for fixture in fixtures:
        with fixture.blamed():
            requests[fixture.id] = target.prepare(fixture)
    return requests


def _grader(suite: Suite, gate: Gate) -> Grader:
    spec = suite.spec
    return Grader(
        suite.output_contract,
        spec.routing,
        lenient=spec.target.parse == "lenient",
        extract=spec.target.extract,
        fields=tuple(
            {rule.field for rules in (spec.gate.bounds, spec.gate.watch) for rule in rules}
        ),
        scored=frozenset(spec.gate.scores),
        embeddings=embeddings_of(gate),
    )


def embeddings_of(gate: Gate) -> dict[str, dict[str, str]]:
    """Returns the embeddings of the baseline's answers, by case."""
    return {id: entry.embeddings for id, entry in gate.entries.items()}


def _with_base(plan: Plan) -> Plan:
    """Under `--base-ref`, adds what the branch's own baseline can be trusted for."""
    base = plan.selection.base
    if base is None:
        return plan
    is_endpoint = plan.suite.spec.target.http is not None
    gate = with_branch(plan.gate, base, plan.current.base, plan.ledger, is_endpoint=is_endpoint)
    return replace(plan, gate=gate, grader=replace(plan.grader, embeddings=embeddings_of(gate)))


def _with_changes(plan: Plan) -> Plan:
    """Adds what has changed in the suite since the baseline, for the runs that are held to it."""
    baseline, gate, kind = plan.baseline, plan.gate, plan.selection.kind
    if baseline is None or kind not in ("run", "baseline", "replay"):
        return plan
    entries = baseline.fixtures.values()
    is_whole = not gate.partial and kind != "replay"
    removed = removed_rows(baseline, plan.suite.fixtures) if is_whole else ()
    edited = edited_checks(baseline, plan.current.base) & baseline.fingerprints.checks.keys()
    gate = replace(
        gate,
        removed=removed,
        edited_checks=frozenset(edited),
        graded_checks=frozenset(name for entry in entries for name in entry.marks),
        must_compare=kind != "baseline",
    )
    return replace(plan, gate=gate, fills_baseline=True)


def _with_answers(plan: Plan, file: Path) -> Plan:
    from cleargate.runs.given_answers import read_answers

    fixtures = [plan.fixtures[id] for id in plan.requests]
    given = read_answers(file, plan.suite, fixtures, plan.requests)
    counts = {id: len(answers) for id, answers in given.answers.items()}
    gate = replace(plan.gate, draws=min(counts.values(), default=1), given=counts, seeded=False)
    return replace(plan, gate=gate, given=given)


def _with_evidence(plan: Plan) -> Plan:
    """Adds what the baseline's version can tell beyond its counts: control draws, later runs."""
    suite, baseline, gate = plan.suite, plan.baseline, plan.gate
    kind, target = plan.selection.kind, suite.spec.target
    if baseline is None or kind in ("wobble", "compare"):
        return plan
    same = plan.repeats_baseline
    if not same and kind != "drill":
        old = OldFiles(suite, plan.current, baseline.fingerprints, baseline)
        try:
            control = control_of(suite, baseline, old, plan.fixtures)
            plan = replace(plan, old_files=old, control=control)
        except Refusal as refusal:
            plan = replace(plan, old_files=old, no_control=refusal)
    gate = replace(
        with_later_runs(gate, suite.store, baseline, plan.current.base),
        controlled=plan.control is not None,
        # An endpoint can change unseen, and a replay is there to compare one version over time.
        unchanged=same and not target.http,
        is_baseline_version=same and not target.http and kind != "replay",
    )
    return replace(plan, gate=gate)


def with_control_answering(plan: Plan) -> Plan:
    """Returns the plan with the baseline's version in the candidate's place.

    Raises Refusal if that cannot be run.
    """
    if not (plan.control and plan.baseline):
        raise plan.no_control or Refusal("it is not at hand.")
    target = plan.control.target
    requests = _requests(target, (plan.fixtures[id] for id in plan.requests))
    loaded = getattr(target, "files_read", dict)  # only a version that runs in a copy has it
    current = plan.current.with_behaviour(plan.baseline.fingerprints, loaded)
    gate = replace(plan.gate, controlled=False, unchanged=True)
    plan = replace(plan, target=target, requests=requests, current=current, gate=gate)
    return replace(plan, control=None, old_files=None)


def _require_comparable(
    selection: Selection, setup: TargetSetup, current: CurrentIdentity, shipped: list[Deployment]
) -> None:
    """Refuses a run whose version, baseline or stored answers are not what they are taken for."""
    suite, baseline, kind = selection.suite, selection.baseline, selection.kind
    # A drill breaks the text on purpose, and a prompt_file's text is its own name.
    if kind != "drill" and not suite.prompt_path:
        _require_own_text(suite, setup, current.base.prompt, baseline, shipped)
    if kind not in ("compare", "baseline"):
        of_branch = selection.base.of_branch if selection.base else None
        require_fresh(suite, of_branch or baseline, current.base)
    if selection.calling.rejudge and kind == "run":
        _require_same_version(find_run(suite.store, selection.calling.rejudge), current)


def _require_known_cost(selection: Selection, setup: TargetSetup) -> None:
    calling, target = selection.calling, selection.suite.spec.target
    if calling.max_cost is None:
        return
    if target.http and not target.traces and not calling.rejudge:
        cause = "this target reports no cost, so a limit on cost cannot be kept."
        raise InputError(cause, "Set target.traces, or use --max-calls.")
    if setup.model and price_of(setup.model) is None:
        cause = f"the price of {setup.model.model} is unknown, so a limit on cost cannot be kept."
        raise InputError(cause, "Set target.price, or use --max-calls.")


def _require_own_text(
    suite: Suite,
    setup: TargetSetup,
    text_hash: str | None,
    baseline: Baseline | None,
    shipped: list[Deployment],
) -> None:
    """A version is its text, so a name that was baselined or deployed cannot take another."""
    if setup.version is None or text_hash is None:
        return
    known = []
    if baseline:
        known.append(("baselined", baseline.versions.get(setup.version)))
    known += [("deployed", past.prompt_sha256) for past in shipped if past.version == setup.version]
    where = setup.prompts[0].path if len(setup.prompts) == 1 else suite.path
    for how, earlier in known:
        if earlier not in (None, text_hash):
            raise Refusal(
                f"the text of version {setup.version} differs from what was {how} under that name.",
                "Save the edit under a new name, restore this version's text, then run with "
                "--prompt NEW.",
                where,
            )


def _require_same_version(stored: Run, current: CurrentIdentity) -> None:
    """Stored answers say nothing of another text. Code may differ: it can hold the checks too."""
    of_code = ("file", "code", "python", "tools", "chain", "target")
    changes = current.behaviour_changes(stored.fingerprints)
    if changes := [name for name in changes if name.partition(".")[0] not in of_code]:
        raise Refusal(
            f"what answered in run {stored.run_id} has changed since: {in_words(changes)}.",
            "Undo that change; or leave out --rejudge, to get new answers.",
        )


def parse_draws(value: int | str) -> DrawCount:
    try:
        return read_draws(value)
    except ValueError as error:
        raise InputError(f"draws is {value!r}.", f"It {error}.") from None


def _by_model(fixtures: list[Fixture], model: str | None) -> tuple[list[Fixture], list[Fixture]]:
    drawn: list[Fixture] = []
    skipped: list[Fixture] = []
    for fixture in fixtures:
        patterns = fixture.models
        if not patterns or any(fnmatchcase(model or "", pattern) for pattern in patterns):
            drawn.append(fixture)
        else:
            skipped.append(fixture)
    if not drawn:
        fix = f"Pass --model with one of: {', '.join(skipped[0].models)}."
        raise InputError("nothing is left to run: every fixture needs another model.", fix)
    return drawn, skipped
