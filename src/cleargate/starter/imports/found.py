"""What a reader found in another tool's test file."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from cleargate.errors import some
from cleargate.suite.check_spec import CheckSpec
from cleargate.suite.checks.rubrics import AGREES, plain_rubric
from cleargate.suite.section import explain

Check = dict[str, Any]


class NotCarried(Exception):
    """With the reason why something has no equal here."""


@dataclass(frozen=True)
class Settings:
    """The options of `cleargate import`."""

    model: str | None = None
    base_url: str | None = None
    judge: str | None = None
    match: str | None = None

    @property
    def target(self) -> dict[str, Any]:
        if self.model is None:
            return {}
        target: dict[str, Any] = {"model": self.model}
        if self.base_url:
            target["base_url"] = self.base_url
        if needs_limit(self.model):
            target["params"] = {"max_tokens": 1024}
        return target


def needs_limit(model: str) -> bool:
    return bool(re.match(r"anthropic/|local/|(bedrock|vertex)/.*claude", model))


@dataclass
class Imported:
    source: str
    """Such as "promptfoo"."""
    target: dict[str, Any] = field(default_factory=dict)
    prompts: dict[str, str] = field(default_factory=dict)
    """By file name."""
    files: dict[str, str | bytes] = field(default_factory=dict)
    """Code and images, by their paths in the suite."""
    fixtures: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    _left: dict[str, dict[str, None]] = field(default_factory=dict)
    """The places of each thing that was left out."""
    _ids: dict[str, int] = field(default_factory=dict)

    def add(self, name: object, fixture: dict[str, Any]) -> None:
        """Under an id that is made from the name, and that no other fixture has."""
        id = stem = re.sub(r"[^\w.-]+", "-", str(name)).strip("-.")[:60] or "test"
        while id in self._ids:
            self._ids[stem] += 1
            id = f"{stem}-{self._ids[stem]}"
        self._ids[id] = 1
        self.fixtures.append({"id": id, **fixture})

    def note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def leave(self, where: str, what: str, why: object) -> None:
        reason = " ".join(str(why).splitlines()).removesuffix(".")
        self._left.setdefault(f"{what}: {reason}.", {})[where] = None

    @property
    def left(self) -> list[str]:
        """One line for each thing that could not be carried over, with its places."""
        lines = []
        for thing, (first, *others) in self._left.items():
            line = f"{first}: {thing}"
            if others:
                line += f" Also at {some(others, 3)}."
            lines.append(line)
        return lines

    def judge(self, settings: Settings) -> dict[str, Any]:
        """Returns the model of a judge that names none. Raises NotCarried."""
        if not settings.judge:
            if not settings.model:
                raise NotCarried("no model is known to judge it; add --judge PROVIDER/NAME")
            self.note("The target's model judges its own answers. --judge names another.")
        return Settings(settings.judge or settings.model, settings.base_url).target

    def send_inputs(self) -> None:
        """Adds a prompt that only sends the fixtures' inputs."""
        inputs = [fixture["input"] for fixture in self.fixtures]
        self.prompts["v1.md"] = _sending(inputs)
        self.note("prompts/v1.md only sends the inputs. Write your prompt there.")


def _sending(inputs: list[Any]) -> str:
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
    """A pattern that finds exactly this text. `re.escape` would also escape every space."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", str(text))


def listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
