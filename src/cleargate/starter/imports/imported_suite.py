"""The suite that a reader builds up from another tool's test file, and the checks."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from cleargate.errors import short_list
from cleargate.model.value import value_class
from cleargate.suite.check_spec import CheckSpec
from cleargate.suite.checks.judge import AGREES, plain_rubric
from cleargate.suite.section import explain

Check = dict[str, Any]

_NEEDS_MAX_TOKENS = re.compile(r"anthropic/|local/|(bedrock|vertex)/.*claude")


class NotCarried(Exception):
    """Something has no equal in cleargate. The message says why."""


@value_class
class ImportSettings:
    """The options of `cleargate import`."""

    model: str | None = None
    base_url: str | None = None
    judge: str | None = None
    match: str | None = None

    @property
    def target(self) -> dict[str, Any]:
        """The model's keys in a suite. Empty if no model is named."""
        if self.model is None:
            return {}
        target: dict[str, Any] = {"model": self.model}
        if self.base_url:
            target["base_url"] = self.base_url
        if _NEEDS_MAX_TOKENS.match(self.model):
            target["params"] = {"max_tokens": 1024}
        return target


@dataclass
class ImportedSuite:
    source: str
    """Such as "promptfoo"."""
    target: dict[str, Any] = field(default_factory=dict)
    prompts: dict[str, str] = field(default_factory=dict)
    """By file name."""
    files: dict[str, str | bytes] = field(default_factory=dict)
    """Code and images, by their paths in the suite."""
    fixtures: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _left_out: dict[str, dict[str, None]] = field(default_factory=dict)
    """The places of each thing that was left out."""
    _ids: dict[str, int] = field(default_factory=dict)
    """The ids that are taken, each with the last number that was put after it."""

    def add(self, name: object, fixture: dict[str, Any]) -> None:
        """Adds the fixture under an id that is made from the name, and that no other has."""
        id = stem = re.sub(r"[^\w.-]+", "-", str(name)).strip("-.")[:60] or "test"
        while id in self._ids:
            self._ids[stem] += 1
            id = f"{stem}-{self._ids[stem]}"
        self._ids[id] = 1
        self.fixtures.append({"id": id, **fixture})

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def leave_out(self, where: str, what: str, why: object) -> None:
        """Records that something could not be carried over."""
        reason = " ".join(str(why).splitlines()).removesuffix(".")
        self._left_out.setdefault(f"{what}: {reason}.", {})[where] = None

    @property
    def left_out(self) -> list[str]:
        """One line for each thing that could not be carried over, with its places."""
        lines = []
        for thing, (first, *others) in self._left_out.items():
            line = f"{first}: {thing}"
            if others:
                line += f" Also at {short_list(others, 3)}."
            lines.append(line)
        return lines

    def judge(self, settings: ImportSettings) -> dict[str, Any]:
        """Returns the model of a judge that names none. Raises NotCarried."""
        if not settings.judge:
            if not settings.model:
                raise NotCarried("no model is known to judge it; add --judge PROVIDER/NAME")
            self.note("The target's model judges its own answers. --judge names another.")
        return ImportSettings(settings.judge or settings.model, settings.base_url).target

    def send_inputs(self) -> None:
        """Adds a prompt that only sends the fixtures' inputs."""
        inputs = [fixture["input"] for fixture in self.fixtures]
        self.prompts["v1.md"] = _prompt_that_sends(inputs)
        self.note("prompts/v1.md only sends the inputs. Write your prompt there.")


def _prompt_that_sends(inputs: list[Any]) -> str:
    if all(isinstance(input, str) for input in inputs):
        return "{{ input }}"
    if not all(isinstance(input, dict) for input in inputs):
        return "{{ input | json }}"
    names = dict.fromkeys(name for input in inputs for name in input)
    lines = []
    for name in names:
        variable = f"input[{json.dumps(name)}]"
        if "input" in names and name.isidentifier():  # that key hides the whole input
            variable = name
        is_text = all(isinstance(input.get(name, ""), str) for input in inputs)
        filters = "default('')" if is_text else "default(none) | json"
        lines.append(f"{{{{ {variable} | {filters} }}}}")
    return "\n".join(lines) or "{{ input | json }}"


def require_valid(check: Check) -> None:
    try:
        CheckSpec.model_validate(check)
    except ValidationError as error:
        raise NotCarried(f"its check {explain(error)[1]}") from None


def add_check(checks: dict[str, Check], kind: str, check: Check) -> None:
    """Adds it under its kind's name, with a number if that is taken. Raises NotCarried."""
    require_valid(check)
    name = kind
    number = 1
    while name in checks:
        number += 1
        name = f"{kind}-{number}"
    checks[name] = check


def judged(rubric: str, judge: dict[str, Any]) -> Check:
    """Returns the check of a judge that can block."""
    return {"judge": {"rubric": plain_rubric(rubric), **judge}, "gate": True}


def agreeing_with(reference: str, judge: dict[str, Any]) -> dict[str, Any]:
    """Returns the keys of a fixture whose answer must agree with a gold answer."""
    return {"reference": reference, "checks": {"agrees": judged(AGREES, judge)}}


def matching(pattern: str) -> Check:
    return {"text": {"pattern": pattern, "raw": True}}


def literal(text: object) -> str:
    """Returns a pattern for exactly this text. `re.escape` would also escape every space."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", str(text))


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(value, list):
        return value
    return [value]
