"""Everything that is settled, and refused, before the first call."""

from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from cleargate.errors import InputError
from cleargate.gate.rules import Gate
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity
from cleargate.runs.baseline_file import read_baseline, require_fresh, usable_entries
from cleargate.runs.judges import require_judges
from cleargate.runs.options import Options
from cleargate.runs.run import find_run
from cleargate.runs.same_day import on_its_day
from cleargate.runs.versions import fingerprints_of, require_own_text, require_same_version
from cleargate.suite.fixture import Fixture, select
from cleargate.suite.grading import Grader
from cleargate.suite.load import Suite, load_suite
from cleargate.suite.spec import Draws, read_draws
from cleargate.targets.kinds import make_target
from cleargate.targets.models import price_of
from cleargate.targets.protocol import Target


@dataclass(frozen=True, repr=False)
class Selection:
    suite: Suite
    options: Options
    fixtures: list[Fixture]
    draws: Draws
    baseline: Baseline | None
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))


@dataclass(frozen=True, repr=False)
class Plan:
    selection: Selection
    target: Target[Any]
    requests: dict[str, Any]
    """By fixture; none for an input that the contract rejects."""
    fingerprints: Identity
    gate: Gate
    rules: Grader

    @property
    def suite(self) -> Suite:
        return self.selection.suite

    @property
    def options(self) -> Options:
        return self.selection.options

    @property
    def today(self) -> date | None:
        """What relative dates count from, if there are any."""
        return self.suite.today if any(one.dated for one in self.suite.fixtures) else None

    @cached_property
    def fixtures(self) -> dict[str, Fixture]:
        return {fixture.id: fixture for fixture in self.gate.fixtures}


def load_fixtures(suite: str | Path | Suite, options: Options) -> Selection:
    """A loaded suite is taken as it is; a path is read with the options' changes to its target."""
    if not isinstance(suite, Suite):
        if options.rejudge:
            stored = find_run(load_suite(suite).store, options.rejudge)
            options = replace(options, rejudge=stored.run_id, **stored.options_to_repeat(options))
        suite = load_suite(suite, **options.target_changes)
    suite = on_its_day(suite, options)
    for name in ("max_calls", "max_cost"):
        if (limit := getattr(options, name)) is not None and not limit >= 0:
            raise InputError(f"{name.replace('_', '-')} is {limit}.", "Give 0 or more.")
    fixtures = select(suite.fixtures, options.tags, options.ids)
    draws = suite.spec.gate.draws if options.draws is None else parse_draws(options.draws)
    return Selection(suite, options, fixtures, draws, read_baseline(suite))


def parse_draws(value: int | str) -> Draws:
    try:
        return read_draws(value)
    except ValueError as error:
        raise InputError(f"draws is {value!r}.", f"It {error}.") from None


def build_prompts(selection: Selection) -> Plan:
    suite, baseline = selection.suite, selection.baseline
    target = make_target(suite)
    fingerprints = fingerprints_of(suite, target.identity)
    if selection.options.kind != "drill":  # a drill breaks the text on purpose
        require_own_text(suite, target.identity, baseline)
    if selection.options.kind != "baseline":
        require_fresh(suite, baseline, fingerprints)
    if selection.options.rejudge and selection.options.kind == "run":
        require_same_version(find_run(suite.store, selection.options.rejudge), fingerprints)
    model = target.identity.model
    if selection.options.max_cost is not None and model and price_of(model) is None:
        cause = f"the price of {model.model} is unknown, so a limit on cost cannot be kept."
        raise InputError(cause, "Set target.price, or use --max-calls.")
    drawn, skipped = _by_model(selection.fixtures, fingerprints.model)
    require_judges(suite, drawn, priced=selection.options.max_cost is not None)
    requests = {}
    for fixture in drawn:
        if not fixture.rejected:
            with fixture.blamed():
                requests[fixture.id] = target.prepare(fixture)
    spec = suite.spec
    gate = Gate(
        drawn,
        usable_entries(baseline, drawn, fingerprints),
        spec.gate,
        selection.draws,
        routing=spec.routing,
        skipped=skipped,
        partial=len(selection.fixtures) < len(suite.fixtures),
    )
    rules = Grader(
        suite.output_contract,
        spec.routing,
        lenient=spec.target.parse == "lenient",
        fields=tuple({one.field for each in (spec.gate.bounds, spec.gate.watch) for one in each}),
        scored=frozenset(spec.gate.scores),
    )
    return Plan(selection, target, requests, fingerprints, gate, rules)


def _by_model(fixtures: list[Fixture], model: str | None) -> tuple[list[Fixture], list[Fixture]]:
    drawn: list[Fixture] = []
    skipped: list[Fixture] = []
    for fixture in fixtures:
        suits = not fixture.models or any(fnmatchcase(model or "", one) for one in fixture.models)
        (drawn if suits else skipped).append(fixture)
    if not drawn:
        fix = f"Pass --model with one of: {', '.join(skipped[0].models)}."
        raise InputError("nothing is left to run: every fixture needs another model.", fix)
    return drawn, skipped
