"""What produced a run, a baseline or a deployment, and the ways in which two can differ."""

from dataclasses import field
from typing import Annotated, Any

from cleargate.model.fingerprint import fingerprint
from cleargate.model.record import IF_NOT_NONE, IF_SET
from cleargate.model.value import value_class

_HOLD_CODE = {"code", "python"}
"""Parts that change along with a file, whose name says more."""

Hashes = Annotated[dict[str, str], IF_SET]


@value_class
class Identity:
    """Behaviour is all that can change an answer, location is where requests go, and judging is
    what the answers are held to. Each comparison returns the names of what differs."""

    prompt: str | None
    """The SHA-256 of the version's text, if it has one."""
    model: str | None
    params: dict[str, Any]
    """A model's parameters or a function's settings, for display: secrets are hidden."""
    target: str
    """One hash of the address, code and tools. Records that have no `behaviour` compare by it."""
    contracts: str
    """Both contracts, routing, and how answers are parsed."""
    checks: dict[str, str]
    """The suite's own checks, by name."""
    fixtures: str
    gate: str
    behaviour: Hashes = field(default_factory=dict)
    """By name, such as `params.temperature` or `headers.x-route`. Credentials are left out."""
    files: Hashes = field(default_factory=dict)
    """The project's files that the target, its tools and its validators loaded, by path; and the
    environment variables that they read, as `${NAME}`."""
    check_files: Hashes = field(default_factory=dict)
    """The project's files that only the checks loaded."""
    location: Annotated[str, IF_SET] = ""
    """A hash of the schemes, hosts and ports, and of a cloud's region and project."""

    @property
    def key(self) -> str:
        """A short name for the behaviour. Do not compare by it: two runs of one program may load
        different files."""
        if self.behaviour:
            return fingerprint([self.behaviour, self.files])
        target = None if self.model else self.target
        return fingerprint([self.prompt, self.model, self.params, target])

    def behaviour_changes(self, other: "Identity") -> list[str]:
        if not (self.behaviour and other.behaviour):
            if self.model and other.model:  # `target` is then an address, and no behaviour
                return self._changed(other, "prompt", "model", "params")
            return self._changed(other, "prompt", "model", "params", "target")
        files = _edited(self.files, other.files)
        parts = {*self.behaviour, *other.behaviour}
        if files:
            parts -= _HOLD_CODE
        changed = [name for name in parts if self.behaviour.get(name) != other.behaviour.get(name)]
        return [*sorted(changed), *files]

    def location_changes(self, other: "Identity") -> list[str]:
        if self.behaviour and other.behaviour:
            return self._changed(other, "location")
        return self._changed(other, "target") if self.model and other.model else []

    def judging_changes(self, other: "Identity") -> list[str]:
        changed = self._changed(other, "contracts", "checks", "fixtures", "gate")
        return changed + _edited(self.check_files, other.check_files)

    def changes(self, other: "Identity") -> list[str]:
        """Returns every difference, of all three kinds."""
        return [
            *self.behaviour_changes(other),
            *self.location_changes(other),
            *self.judging_changes(other),
        ]

    def _changed(self, other: "Identity", *names: str) -> list[str]:
        return [name for name in names if getattr(self, name) != getattr(other, name)]


def _edited(files: dict[str, str], others: dict[str, str]) -> list[str]:
    """Returns the files that differ. One that only one side loaded says nothing: the other may
    never have needed it."""
    shared = files.keys() & others.keys()
    return [f"file.{path}" for path in sorted(shared) if files[path] != others[path]]


_WORDS = {
    "prompt": "the version's text",
    "model": "the model",
    "plugin": "the version of the provider's plugin",
    "params": "the parameters",
    "target": "the target's address, code or set-up",
    "location": "the server's address",
    "url": "the path of the address",
    "schema": "the schema that is sent to the model",
    "code": "the target's code",
    "contracts": "the contracts or routing",
    "checks": "the checks",
    "fixtures": "the fixtures",
    "gate": "the gate's rules",
    "version": "the version's name",
    "selection": "the selection of fixtures",
    "draws": "the number of tries",
    "sample": "the sampled executions",
    "live": "the live version",
    "today": "the date",
}
_GROUPS = {
    "file": "",
    "version_files": "",
    "params": "the parameter ",
    "settings": "the setting ",
    "headers": "the header ",
    "query": "the query value ",
}


def in_words(changes: list[str], most: int = 4) -> str:
    """Returns such as "the model and shop/rules.py"."""
    names = list(dict.fromkeys(map(_name_in_words, changes)))
    if len(names) > most:
        names[most:] = [f"{len(names) - most:,} more"]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def _name_in_words(name: str) -> str:
    group, _, member = name.partition(".")
    if group == "file" and member.startswith("${"):
        return f"the variable {member[2:-1]}"
    if member and group in _GROUPS:
        return _GROUPS[group] + member
    return _WORDS.get(name, f"target.{name}")


@value_class
class MeanTry:
    """The model calls of one try, as a mean over the cases."""

    calls: float
    characters: int
    """Of the messages that it sent."""
    cost: Annotated[float | None, IF_NOT_NONE] = None
    models: tuple[str, ...] = ()


@value_class
class Application:
    """What a run saw of an application beside its identity. A baseline keeps it, to compare."""

    mean_try: Annotated[MeanTry | None, IF_NOT_NONE] = None
    """None if it was not seen to call a model."""
    libraries: Annotated[dict[str, str], IF_SET] = field(default_factory=dict)
    """The versions of Python and of the libraries that it uses."""
    other_files: Annotated[dict[str, str], IF_SET] = field(default_factory=dict)
    """The hashes of what running it again needs beside the identity's files, such as the suite."""


@value_class
class EditedFile:
    name: str
    before: str
    now: str
