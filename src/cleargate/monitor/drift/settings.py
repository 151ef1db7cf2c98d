"""A suite's drift settings, with every default filled in."""

from collections.abc import Mapping
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.model.fingerprint import fingerprint
from cleargate.model.value import value_class
from cleargate.monitor.drift.report import Measure
from cleargate.store import Store
from cleargate.suite.check_spec import CheckSpec
from cleargate.suite.spec import DriftSpec
from cleargate.suite.template import WHOLE

if TYPE_CHECKING:
    from cleargate.suite.load import Suite

_ROLES = ("id", "time", "version", "path", "confidence", "output")


@value_class
class DriftSettings:
    name: str
    spec: DriftSpec
    """With routing's columns in `path` and `confidence`, unless it names its own."""
    folder: Path
    environment: Environment
    store: Store
    threshold: float | None = None
    fallback: str | None = None
    paths: tuple[str, ...] = ()
    """The paths that the suite knows, as it spells them."""
    suite: "Suite | None" = field(default=None, repr=False, compare=False)
    """For its contracts and checks, which are loaded only when they are needed."""
    routed: tuple[str, ...] = ()
    """The columns whose names come from routing, as the drift section gives none."""

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.spec.timezone)

    @property
    def columns(self) -> dict[str, str]:
        """Each column to read, and the first setting that names it."""
        spec = self.spec
        named = [(getattr(spec, role), role) for role in _ROLES]
        named += [(column, "measures") for column in spec.measures]
        named += [(column, "where") for column in spec.where]
        named += [(column, "segments") for column in spec.segments]
        named += [(column, f"inputs.{name}") for name, column in spec.inputs.items()]
        named += [(column, "personal") for column in spec.personal]
        named += [(column, "format") for column in self.of_traces]
        columns: dict[str, str] = {}
        for column, setting in named:
            if column:
                columns.setdefault(column, f"drift.{setting}")
        return columns

    @property
    def of_traces(self) -> tuple[str, ...]:
        """The further columns that the checks read, where a row is a trace."""
        if not self.spec.format:
            return ()
        return ("error", "tool_calls", "latency", "cost")

    def input_in(self, cells: Mapping[str, str]) -> Any:
        """Returns what the checks get as the input of the execution with these cells."""
        inputs = {name: cells[column] for name, column in self.spec.inputs.items()}
        if self.spec.format and list(inputs) == [WHOLE]:
            return inputs[WHOLE]
        return inputs

    @cached_property
    def unscored(self) -> tuple[str, ...]:
        """The suite's checks that need more than a log's input and answer."""
        if not (self.suite and self.spec.output):
            return ()
        is_traced = bool(self.spec.format)
        return tuple(
            name
            for name, check in self.suite.spec.checks.items()
            if _needs_more(check.kinds, is_traced) or self._needs_a_case(name, check)
        )

    def _needs_a_case(self, name: str, spec: CheckSpec) -> bool:
        """Whether it needs a gold answer, an old answer, or a value that the log does not give."""
        checks = spec.build(name, self.folder)
        return any(check.compares or check.needs - self.spec.inputs.keys() for check in checks)

    @cached_property
    def scores(self) -> tuple[Measure, ...]:
        """The measures that are taken from logged answers and numbers."""
        spec, suite, measures = self.spec, self.suite, []
        if spec.format:
            label = "executions that end in an error"
            measures.append(Measure(kind="error", label=label, key="errors"))
        if suite and spec.output:
            contract = suite.output_contract
            if contract or suite.spec.routing:
                schema = contract.schema if contract else None
                key = f"contract {fingerprint(schema)[:8]}"
                label = "answers that break the contract"
                measures.append(Measure(kind="contract", label=label, key=key))
            for name, check in suite.spec.checks.items():
                if name not in self.unscored:
                    measures += self._of_check(name, check)
        for name in spec.measures:
            measures.append(
                Measure(kind="number", of=name, label=f"mean {name}", key=f"mean {name}")
            )
        for name in filter(None, (spec.output, *spec.measures)):
            label = f"missing {name}"
            measures.append(Measure(kind="missing", of=name, label=label, key=label))
        return tuple(dict.fromkeys(measures))

    def _of_check(self, name: str, check: CheckSpec) -> list[Measure]:
        """Returns the share of answers that fail a check, and its mean mark if it may give one."""
        tagged = bool(check.tags)
        key = f"{name} {fingerprint([check.question(self.folder), tagged])[:8]}"
        if tagged:  # it is no promise about all traffic, so it is only watched
            share = Measure(kind="match", of=name, label=f"answers that match {name}", key=key)
        else:
            label = f"answers that fail {name}"
            share = Measure(kind="check", of=name, label=label, key=key, critical=check.critical)
        scales = [kind.scale for kind in check.kinds.values() if getattr(kind, "scale", None)]
        if not scales and "python" not in check.kinds:
            return [share]
        span = 0
        if scales:
            bottom, top = scales[0]
            span = top - bottom
        label = f"mean mark of {name}"
        return [share, Measure(kind="mark", of=name, label=label, key=f"mark {key}", span=span)]


def _needs_more(kinds: Mapping[str, Any], is_traced: bool) -> bool:
    """Whether a check looks at tool calls, retrieved passages, time, cost or a baseline."""
    retrieval, text = kinds.get("retrieval"), kinds.get("text")
    return bool(
        (kinds.keys() & {"tools", "limits"} and not is_traced)
        or (retrieval and (retrieval.found or retrieval.first or retrieval.cited))
        or ("similar" in kinds and not kinds["similar"].reference)
        or (text and text.no_invented_figures)
    )


def drift_settings(suite: "Suite") -> DriftSettings:
    """Returns the suite's drift settings. Raises InputError if it has no `drift` section."""
    spec, routing = suite.spec.drift, suite.spec.routing
    if spec is None:
        raise InputError(
            f"the suite {suite.name} has no drift section.",
            "Name the columns of its executions, such as:\n"
            "  drift: {id: ticket_id, time: created_at, version: prompt_version,\n"
            "          inputs: {message: ticket_text}, personal: [email]}\n"
            "`inputs` maps a fixture's input to its column, for reviewers and new fixtures.\n"
            "A log of traces needs only its format: drift: {format: otlp}, or litellm or langfuse.",
            suite.folder,
        )
    if spec.format and not spec.inputs:
        spec = spec.model_copy(update={"inputs": {_only_input_key(suite): "input"}})
    if routing is None:
        if not (spec.path or spec.confidence or spec.output or spec.measures):
            cause = "drift has nothing to compare: the suite has no routing."
            fix = "Name a column in drift.output, drift.path or drift.measures."
            raise InputError(cause, fix, suite.folder)
        return DriftSettings(
            suite.name, spec, suite.folder, suite.environment, suite.store, suite=suite
        )
    filled = {
        "path": spec.path or routing.path,
        "confidence": spec.confidence or routing.confidence,
    }
    contract = suite.output_contract
    choices = contract.field(routing.path).get("enum", ()) if contract else ()
    paths = [choice for choice in choices if isinstance(choice, str)]
    return DriftSettings(
        suite.name,
        spec.model_copy(update=filled),
        suite.folder,
        suite.environment,
        suite.store,
        threshold=routing.threshold,
        fallback=routing.fallback,
        paths=tuple(dict.fromkeys([*paths, routing.fallback])),
        suite=suite,
        routed=tuple(column for role, column in filled.items() if not getattr(spec, role)),
    )


def _only_input_key(suite: "Suite") -> str:
    """Returns the key under which the suite's cases have their one input; `input` if bare."""
    inputs = [case.input for case in suite.cases_if_any if isinstance(case.input, dict)]
    keys = {key for fields in inputs for key in fields}
    return str(keys.pop()) if len(keys) == 1 else WHOLE
