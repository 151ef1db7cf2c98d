"""Turns fixtures as written into fixtures to run, and refuses those that could not be judged."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.checks.check import Check, for_turns
from cleargate.checks.matchers import WHOLE, Matcher, fields_test, same, show
from cleargate.errors import InputError, located, suggest
from cleargate.files.document import as_written, plain
from cleargate.files.labels import key
from cleargate.fingerprint import fingerprint
from cleargate.suite.contract import Contract
from cleargate.suite.dates import dated, local_date
from cleargate.suite.fixture import PIN, Fixture
from cleargate.suite.fixture_files import Found
from cleargate.suite.fixture_spec import FixtureSpec, TurnSpec
from cleargate.suite.spec import SuiteSpec

_DATED = ("input", "turns", "expect", "checks")


@dataclass(frozen=True)
class FixtureBuilder:
    suite: SuiteSpec
    folder: Path
    input: Contract | None
    output: Contract | None
    today: date = field(default_factory=local_date)

    def build(self, written: Iterable[Found]) -> list[Fixture]:
        fixtures: dict[str, Fixture] = {}
        for found in written:
            name = as_written(found.value.get("id"))
            subject = f"fixture {name}" if name else "fixture"
            asked = {key: found.value[key] for key in _DATED if key in found.value}
            with located(found.where, subject):
                now = self._dated(asked)
            spec = FixtureSpec.read(found.value | now, found.document, found.at, subject)
            with located(found.where, subject):
                if spec.id in fixtures:
                    cause = f"this id is also at {fixtures[spec.id].where()}."
                    raise InputError(cause, "Give each fixture an id of its own.")
                if len(fixtures) == limits.FIXTURES:
                    cause = f"the suite has over {limits.FIXTURES:,} fixtures."
                    raise InputError(cause, "Split it into several suites.")
                fixtures[spec.id] = self._fixture(spec, found)
            if now is not asked:  # by the dates as written, so that tomorrow it is the same fixture
                stable = fingerprint([plain(asked), spec.pin])
                fixtures[spec.id] = replace(fixtures[spec.id], dated=True, fingerprint=stable)
        return list(fixtures.values())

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
    def _shared(self) -> list[tuple[set[str], list[Check]]]:
        named = (self.suite.checks | self._dated_checks).items()
        return [(set(one.tags), one.build(name, self.folder, turns="every")) for name, one in named]

    def _fixture(self, spec: FixtureSpec, found: Found) -> Fixture:
        routing = self.suite.routing
        inputs = [self._typed(turn.input) for turn in spec.turns or [spec]]
        expect = self._expectations(spec)
        bounds = expect.get(routing.confidence) if routing else None
        if routing and bounds and bounds.rules <= {"min", "max"}:
            del expect[routing.confidence]
            if bounds.min is not None and bounds.min > 1:
                cause = f"its minimum confidence is {bounds.min:g}, which no answer can reach."
                raise InputError(cause, "Write a share from 0 to 1, such as 0.65.")
        else:
            bounds = None
        checks = self._checks(spec, expect, -1)
        earlier = [self._expectations(turn) for turn in spec.turns]
        for number, turn in enumerate(spec.turns):
            checks += self._checks(turn, earlier[number], number)
        for tags, shared in self._shared:
            checks += shared if not tags or not tags.isdisjoint(spec.tags) else []
        rejected = self._rejection(inputs)
        checks = for_turns(checks, len(inputs), answered=not rejected)
        self._require_judgeable(spec, checks, bounds)
        path = expect.get(routing.path) if routing else None
        turns = (spec, *spec.turns)
        written = [
            [{name: _rules(one) for name, one in each.items()} for each in (expect, *earlier)],
            [{n: c.question(self.folder, whole=True) for n, c in t.checks.items()} for t in turns],
        ]
        return Fixture(
            id=spec.id,
            input=inputs[0],
            follow_ups=tuple(inputs[1:]),
            checks=tuple(checks),
            expected=self._in_words(expect, checks),
            paths=tuple(map(str, path.choices or ())) if path else (),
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
            fingerprint=fingerprint([inputs, written, spec.pin]),
            where=Found({}, found.document, found.at).where,
        )

    def _typed(self, input: Any) -> Any:
        """Plain values, but `1.10` stays as written where the contract wants text."""
        if self.input and isinstance(input, dict):
            text = self._text_fields
            input = {name: as_written(one) if name in text else one for name, one in input.items()}
        return plain(input)

    @cached_property
    def _text_fields(self) -> set[str]:
        contract = self.input
        return {n for n in contract.names if contract.types(n) == {"string"}} if contract else set()

    def _rejection(self, inputs: list[Any]) -> str | None:
        breach = next(filter(None, map(self.input.breach, inputs)), None) if self.input else None
        if breach and not self.suite.routing:
            mend = "Mend the input, or add routing so that it takes the fallback path."
            raise InputError(f"the input breaks input_contract: {breach}.", mend)
        return breach

    def _expectations(self, turn: TurnSpec) -> dict[str, Matcher]:
        return {name: self._possible(name, matcher) for name, matcher in turn.expect.items()}

    def _possible(self, name: str, matcher: Matcher) -> Matcher:
        """The matcher in the contract's spelling. One that no answer can meet is a typing slip."""
        if not self.output or name == WHOLE:
            return matcher
        schema, known = self.output.field(name), self.output.names
        if not schema and "." not in name and name not in known:
            closed = self.output.schema.get("additionalProperties") is False
            if closed or get_close_matches(name, known, cutoff=0.85):
                cause = f"it expects {name!r}, which output_contract does not have."
                raise InputError(cause, suggest(name, known))
        if not matcher.choices:
            return matcher
        choices = [self._choice(name, schema, choice) for choice in matcher.choices]
        if all(new is old for new, old in zip(choices, matcher.choices, strict=True)):
            return matcher
        rule = {"equals": choices[0]} if "equals" in matcher.rules else {"one_of": choices}
        return matcher.model_copy(update=rule)

    def _choice(self, name: str, schema: dict[str, Any], choice: Any) -> Any:
        if "enum" not in schema:
            return as_written(choice) if schema.get("type") == "string" else choice
        routing = self.suite.routing
        allowed = schema["enum"] + ([routing.fallback] if routing and name == routing.path else [])
        if isinstance(choice, str) and choice in allowed:
            return choice
        for value in allowed:
            if same(choice, value) or (isinstance(value, str) and key(str(choice)) == key(value)):
                return value
        cause = f"it expects {name} to be {show(choice)}, which output_contract does not allow."
        raise InputError(cause, suggest(str(choice), map(str, allowed)))

    def _checks(self, turn: TurnSpec, expect: dict[str, Matcher], number: int) -> list[Check]:
        checks = [
            Check("answer" if name == WHOLE else name, fields_test({name: matcher}), turn=number)
            for name, matcher in expect.items()
        ]
        for name, spec in turn.checks.items():
            if spec.tags:
                mend = "Remove them, or move the check to the suite file."
                raise InputError(f"the check {name} has tags, which would do nothing here.", mend)
            checks += spec.build(name, self.folder, number)
        return checks

    def _require_judgeable(
        self, spec: FixtureSpec, checks: list[Check], bounds: Matcher | None
    ) -> None:
        if spec.pin and not self.suite.routing:
            raise InputError("pin holds a path, but the suite has no routing.", "Add routing.")
        kinds: dict[str, tuple[bool, bool]] = {}
        for check in checks:
            if check.name == PIN:
                raise InputError(f"the check name {PIN!r} is reserved.", "Choose another.")
            options = (check.gating, check.critical)
            if kinds.setdefault(check.name, options) != options:
                cause = f"its checks named {check.name!r} differ in gate or critical."
                raise InputError(cause, "Make them agree, or give them different names.")
        gate = self.suite.gate
        judged = any(check.gating or check.name in gate.scores for check in checks)
        bounded = any(rule.tag is None or rule.tag in spec.tags for rule in gate.bounds)
        if not (judged or bounded or bounds or spec.pin or gate.watch):
            mend = "Add expect, or a check with gate: true."
            raise InputError("it has nothing to check, so it could never fail.", mend)

    def _in_words(self, expect: dict[str, Matcher], checks: list[Check]) -> str:
        bare = (WHOLE, self.suite.routing and self.suite.routing.path)
        parts = [str(one) if name in bare else f"{name}: {one}" for name, one in expect.items()]
        return "; ".join(parts or dict.fromkeys(check.name for check in checks if check.gating))


def _rules(section: Any) -> Any:
    return section.model_dump(mode="json", exclude_unset=True)
