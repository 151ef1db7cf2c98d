"""What a reader found in another tool's test file."""

import re
from dataclasses import dataclass, field
from typing import Any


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
        target |= {"base_url": self.base_url} if self.base_url else {}
        return target | ({"params": {"max_tokens": 1024}} if needs_limit(self.model) else {})


def needs_limit(model: str) -> bool:
    return model.startswith(("anthropic/", "local/"))


@dataclass
class Imported:
    source: str
    """Such as "promptfoo"."""
    target: dict[str, Any] = field(default_factory=dict)
    prompts: dict[str, str] = field(default_factory=dict)
    """By file name."""
    fixtures: list[dict[str, Any]] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """All that could not be carried over, each with its place."""
    notes: list[str] = field(default_factory=list)
    _ids: dict[str, int] = field(default_factory=dict)

    def add(self, name: object, fixture: dict[str, Any]) -> None:
        """Under an id that is made from the name, and that no other fixture has."""
        id = stem = re.sub(r"[^\w.-]+", "-", str(name)).strip("-.")[:60] or "test"
        while id in self._ids:
            self._ids[stem] += 1
            id = f"{stem}-{self._ids[stem]}"
        self._ids[id] = 1
        self.fixtures.append({"id": id, **fixture})


class NotCarried(Exception):
    """With the reason why an assertion has no equal here."""


def literal(text: object) -> str:
    """A pattern that finds exactly this text. `re.escape` would also escape every space."""
    return re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", str(text))
