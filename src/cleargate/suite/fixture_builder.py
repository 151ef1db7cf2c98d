"""Turns fixtures as written into fixtures to run, and refuses those that could not be judged."""

from collections.abc import Iterable, Mapping
from dataclasses import field, replace
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from cleargate.application.code import describe
from cleargate.errors import InputError, located
from cleargate.files.document import as_written, plain
from cleargate.files.dotted import WHOLE
from cleargate.model.fingerprint import canonical_json, fingerprint, fingerprint_of_json
from cleargate.model.value import value_class
from cleargate.suite.attachments import KEY, attach, attachments_in, with_attachments_as
from cleargate.suite.check_spec import CheckSpec
from cleargate.suite.checks.check import REFERENCE, Check, for_turns
from cleargate.suite.checks.matchers import Matcher
from cleargate.suite.contract import Contract
from cleargate.suite.dates import dated, local_date
from cleargate.suite.expectations import Expected, expected
from cleargate.suite.fixture import PIN, Dataset, Fixture
from cleargate.suite.fixture_files import RawFixture
from cleargate.suite.model_spec import Positive
from cleargate.suite.section import Settings, Texts
from cleargate.suite.spec import SuiteSpec
from cleargate.suite.target import Name


def _by_field(value: Any) -> Any:
    return value if isinstance(value, dict) else {WHOLE: value}


class TurnSpec(Settings):
    input: Any = None
    expect: Annotated[
        dict[str, Matcher], BeforeValidator(_by_field, json_schema_input_type=Any)
    ] = Field(default_factory=dict)
    """Output field (dotted for nested; $ for the whole answer) -> a value, or a matcher."""
    checks: dict[str, CheckSpec] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _nothing_slipped_under_input(cls, value: Any) -> Any:
        if isinstance(value, dict) and isinstance(input := value.get("input"), dict):
            for name in ("expect", "checks"):
                if isinstance(input.get(name), dict) and name not in value:
                    raise ValueError(f"has {name} under input\nIndent {name} as far as input.")
        return value


class FixtureSpec(TurnSpec):
    id: Name
    turns: tuple[TurnSpec, ...] = ()
    """A conversation, in place of input. The fixture's own checks look at the last answer."""
    reference: Any = None
    """A gold answer, or several, for judges, `similar` and Python checks. It is never sent."""
    pin: bool = False
    """Either path is acceptable, but leaving the baseline's choice is a regression."""
    critical: bool = False
    """It must pass in every draw, whatever the baseline says."""
    tags: Texts = ()
    rationale: Annotated[str, BeforeValidator(as_written)] = ""
    timeout: Positive | None = None
    models: Texts = ()
    """It is skipped unless the model matches one of these, such as openai/*."""

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if self.turns and self.input is not None:
            raise ValueError("has both input and turns\nMake the input the first turn.")
        for turn in self.turns or [self]:
            if turn.input is None:
                fix = "Add input; an empty one is {}. In a table, name a column input.NAME."
                raise ValueError(f"has no input\n{fix}")
        return self


class RowFacts(NamedTuple):
    """What a dataset's row has beside what is written as for a fixture."""

    dataset: Dataset
    id: str | None
    """None if its file gives it none."""
    label: str | None
    values: Mapping[str, Any]


@value_class
class _Judging:
    """All that a fixture's answers are held to."""

    checks: tuple[Check, ...]
    expect: Expected
    words: str
    rules: list[dict[str, Any]]
    """By turn, what it expects, for the fingerprint."""
    questions: list[dict[str, Any]]
    """By turn, its own checks, for the fingerprint."""

    def as_json(self, values: Mapping[str, Any]) -> str:
        """Returns its part of the fingerprint of a fixture that holds these values."""
        if values:
            return canonical_json([[*self.rules, dict(values)], self.questions])
        return self._without_values

    @cached_property
    def _without_values(self) -> str:
        return canonical_json([self.rules, self.questions])


_MAY_HOLD_DATES = ("input", "turns", "expect", "checks", REFERENCE)


@value_class
class FixtureBuilder:
    suite: SuiteSpec
    folder: Path
    input: Contract | None
    output: Contract | None
    today: date = field(default_factory=local_date)
    _expected: dict[str, Expected] = field(default_factory=dict)
    """By the text of `expect`. A large suite repeats a few, and each is worked out once."""
    _judgings: dict[tuple[object, ...], _Judging] = field(default_factory=dict)
    """Those of fixtures with no turns or checks of their own, which a large suite repeats too."""
    _row_specs: dict[tuple[str, ...], FixtureSpec] = field(default_factory=dict)
    """By the text of `expect` and the tags. Rows that share those differ only in their input."""

    def build(self, written: Iterable[RawFixture]) -> list[Fixture]:
        fixtures: dict[str, Fixture] = {}
        for raw in written:
            name = as_written(raw.value.get("id"))
            subject = f"fixture {name}" if name else "fixture"
            with located(raw.where, subject):
                fixture = self._read(raw, subject)
                if fixture.id in fixtures:
                    cause = f"this id is also at {fixtures[fixture.id].where()}."
                    raise InputError(cause, "Give each fixture an id of its own.")
            fixtures[fixture.id] = fixture
        return list(fixtures.values())

    def row(self, raw: RawFixture, facts: RowFacts) -> Fixture:
        """Returns a dataset's row, in which a text such as `+6 weeks` is no relative date."""
        expect_text = repr(raw.value["expect"])
        shape = (expect_text, *raw.value["tags"])
        if shape not in self._row_specs:
            self._row_specs[shape] = self._spec(raw.value, expect_text, raw, "this row")
        return self._fixture(self._row_specs[shape], [raw.value["input"]], expect_text, raw, facts)

    def _read(self, raw: RawFixture, subject: str) -> Fixture:
        asked = {name: raw.value[name] for name in _MAY_HOLD_DATES if name in raw.value}
        now = self._dated(asked)
        value = raw.value | now
        expect_text = repr(value["expect"]) if "expect" in value else ""
        spec = self._spec(value, expect_text, raw, subject)
        inputs = [turn.input for turn in spec.turns] if spec.turns else [spec.input]
        fixture = self._fixture(spec, inputs, expect_text, raw)
        if now is asked:
            return fixture
        # By the dates as written, so that tomorrow it is the same fixture.
        files = [file.sha256 for file in attachments_in(fixture.inputs)]
        content = fingerprint([plain(asked), spec.pin, *files])
        return replace(fixture, dated=True, fingerprint=content, input_hash="")

    def _spec(
        self, value: dict[str, Any], expect_text: str, raw: RawFixture, subject: str
    ) -> FixtureSpec:
        """Returns the validated fixture. What it expects is then in `_expected`."""
        if expect_text and expect_text in self._expected:
            value = value | {"expect": {}}  # it was validated before
        spec = FixtureSpec.read(value, raw.document, raw.at, subject)
        if expect_text not in self._expected:
            self._expected[expect_text] = expected(spec.expect, self.output, self.suite.routing)
        return spec

    def _dated(self, value: Any) -> Any:
        return dated(value, self.today) if self.suite.relative_dates else value

    @cached_property
    def _dated_checks(self) -> dict[str, Any]:
        """The suite's checks that hold a relative date, as of today."""
        checks = {}
        for name, spec in self.suite.checks.items():
            written = spec.model_dump(exclude_unset=True, by_alias=True)
            if (now := self._dated(written)) is not written:
                checks[name] = spec.model_validate(now)
        return checks

    @cached_property
    def shared(self) -> list[tuple[set[str], list[Check]]]:
        """The suite's checks, each with the tags of the fixtures that get it."""
        shared = []
        for name, spec in (self.suite.checks | self._dated_checks).items():
            checks = spec.build(name, self.folder, turns="every")
            shared.append((set(spec.tags), [replace(check, scope="suite") for check in checks]))
        return shared

    @property
    def needed_values(self) -> set[str]:
        """The names of the values that the suite's checks read, such as the reference."""
        checks = (check for _, checks in self.shared for check in checks)
        return {name for check in checks for name in check.needs}

    def _fixture(
        self,
        spec: FixtureSpec,
        written_inputs: list[Any],
        expect_text: str,
        raw: RawFixture,
        row: RowFacts | None = None,
    ) -> Fixture:
        """Rows of one shape share a `spec`, so only `written_inputs` has this case's inputs."""
        values = row.values if row else {}
        if spec.reference is not None:
            values = {REFERENCE: plain(as_written(spec.reference))}
        inputs = list(map(self._typed, written_inputs))
        rejected = self._rejection(inputs)
        judging = self._judging(spec, expect_text, is_answered=not rejected)
        inputs, inputs_json = self._with_files(inputs, raw)
        _require_values(judging.checks, inputs, values)
        bounds = judging.expect.confidence
        id = spec.id
        # Baselines hold this hash. It must equal `fingerprint` of the list of these three parts.
        pin_json = "true" if spec.pin else "false"
        content = fingerprint_of_json(f"[{inputs_json},{judging.as_json(values)},{pin_json}]")
        if row:
            # Apart from any fixture's, since a row's entry in the baseline has few draws.
            content = fingerprint_of_json(f'["row","{content}"]')
            id = row.id or f"{row.dataset.name}-{content[:10]}"
        return Fixture(
            id=id,
            input=inputs[0],
            follow_ups=tuple(inputs[1:]),
            checks=judging.checks,
            expected=judging.words,
            paths=judging.expect.paths,
            min_confidence=bounds.min if bounds else None,
            max_confidence=bounds.max if bounds else None,
            pin=spec.pin,
            critical=spec.critical,
            tags=tuple(dict.fromkeys(spec.tags)),
            rationale=spec.rationale.strip(),
            timeout=spec.timeout,
            models=spec.models,
            rejected=rejected,
            dated=bool(self._dated_checks),
            fingerprint=content,
            input_hash=fingerprint_of_json(inputs_json)[:10],
            dataset=row.dataset if row else None,
            label=row.label if row else None,
            values=values,
            choices=judging.expect.choices,
            where=partial(raw.document.where, raw.at),
        )

    def _with_files(self, inputs: list[Any], raw: RawFixture) -> tuple[list[Any], str]:
        """Returns the inputs with their files attached, and as JSON with each file as its hash."""
        as_json = canonical_json(inputs)
        may_name_a_file = KEY in as_json or self.suite.attachments
        if not may_name_a_file:
            return inputs, as_json
        home = raw.home or raw.document.folder
        inputs = [attach(input, home, self.suite.attachments) for input in inputs]
        contents = with_attachments_as(inputs, lambda file: {KEY: file.sha256})
        return inputs, canonical_json(contents)

    def _judging(self, spec: FixtureSpec, expect_text: str, *, is_answered: bool) -> _Judging:
        expect = self._expected[expect_text]
        if spec.turns or spec.checks:
            return self._new_judging(spec, expect, is_answered)
        # All else that `_new_judging` reads of a fixture.
        shape = (expect_text, spec.tags, spec.pin, is_answered)
        if shape not in self._judgings:
            self._judgings[shape] = self._new_judging(spec, expect, is_answered)
        return self._judgings[shape]

    def _new_judging(self, spec: FixtureSpec, expect: Expected, is_answered: bool) -> _Judging:
        checks = [*expect.checks, *self._own_checks(spec, -1)]
        rules = [expect.rules]
        for number, turn in enumerate(spec.turns):
            of_turn = expected(turn.expect, self.output, self.suite.routing, number)
            checks += [*of_turn.checks, *self._own_checks(turn, number)]
            rules.append(of_turn.rules)
        for tags, shared in self.shared:
            if not tags or tags.intersection(spec.tags):
                checks += shared
        checks = for_turns(checks, len(spec.turns) or 1, answered=is_answered)
        self._require_judgeable(spec, checks, expect.confidence)
        questions = [
            {name: check.question(self.folder, whole=True) for name, check in turn.checks.items()}
            for turn in (spec, *spec.turns)
        ]
        gating = (check.name for check in checks if check.gating)
        words = expect.words or "; ".join(dict.fromkeys(gating))
        return _Judging(tuple(checks), expect, words, rules, questions)

    def _typed(self, input: Any) -> Any:
        """Returns plain values, but `1.10` stays as written where the contract wants text."""
        if self.input and isinstance(input, dict):
            texts = {name: as_written(input[name]) for name in self._text_fields if name in input}
            input = input | texts
        return plain(input)

    @cached_property
    def _text_fields(self) -> set[str]:
        if not self.input:
            return set()
        return {name for name in self.input.names if self.input.types(name) == {"string"}}

    def _rejection(self, inputs: list[Any]) -> str | None:
        """Returns why the input contract sends the fixture to the fallback path, if it does."""
        if not self.input or self.suite.target.validates_input:
            return None
        try:
            breach = next(filter(None, map(self.input.breach, inputs)), None)
        except Exception as fault:  # a user's pydantic validator
            fix = "Have the validator raise ValueError for an input that it refuses."
            raise InputError(f"input_contract raised {describe(fault)}.", fix) from None
        if breach and not self.suite.routing:
            fix = "Fix the input, or add routing so that it takes the fallback path."
            if self.suite.target.is_application:
                fix += " To send it all the same, set target.validates_input: true."
            raise InputError(f"the input breaks input_contract: {breach}.", fix)
        return breach

    def _own_checks(self, turn: TurnSpec, number: int) -> list[Check]:
        checks = []
        for name, spec in turn.checks.items():
            if spec.tags:
                fix = "Remove them, or move the check to the suite file."
                raise InputError(f"the check {name} has tags, which would do nothing here.", fix)
            if spec.turns and number >= 0:
                cause = f"the check {name} has turns, which would do nothing inside one turn."
                raise InputError(cause, "Remove it, or move the check to the fixture's own checks.")
            checks += spec.build(name, self.folder, number)
        return checks

    def _require_judgeable(
        self, spec: FixtureSpec, checks: list[Check], bounds: Matcher | None
    ) -> None:
        if spec.pin and not self.suite.routing:
            raise InputError("`pin` keeps a path, but the suite has no routing.", "Add routing.")
        options_by_name: dict[str, tuple[object, ...]] = {}
        for check in checks:
            if check.name == PIN:
                raise InputError(f"the check name {PIN!r} is reserved.", "Choose another.")
            options = (check.gating, check.critical, check.compares)
            if options_by_name.setdefault(check.name, options) != options:
                cause = f"its checks named {check.name!r} differ in gate or critical."
                raise InputError(cause, "Make them agree, or give them different names.")
        gate = self.suite.gate
        judged = any(check.gating or check.compares == "gates" for check in checks)
        judged = judged or any(check.name in gate.scores for check in checks)
        bounded = any(rule.tag is None or rule.tag in spec.tags for rule in gate.bounds)
        if not (judged or bounded or bounds or spec.pin or gate.watch):
            fix = "Add expect, or a check with gate: true."
            raise InputError("it has nothing to check, so it could never fail.", fix)


def _require_values(checks: Iterable[Check], inputs: list[Any], values: Mapping[str, Any]) -> None:
    for check in checks:
        if not check.needs:
            continue
        is_last = check.turn in (-1, len(inputs) - 1)
        given = values if is_last else {}
        lacking = check.lacks(inputs[check.turn], given)
        if REFERENCE in lacking:
            fix = "Add `reference` to the fixture or its dataset; or give the check tags."
            raise InputError(f"the check {check.name} needs a reference, and it has none.", fix)
        if lacking:
            cause = f"the rubric of {check.name} holds {{{{ {min(lacking)} }}}}, which it lacks."
            fix = "Name a key of the input, a column or reference. For plain text, write \\{{."
            raise InputError(cause, fix)
