"""One application under test: its target, contracts, fixtures and baseline."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import ValidationError

from cleargate.application.hosts import Host, InProcess
from cleargate.application.project import Project, forget_if_changed, project_of
from cleargate.credentials import Environment
from cleargate.errors import InputError, located, place, short_list, suggest
from cleargate.files.document import Document, Location, read_document, scalar
from cleargate.model.baseline import PromptText
from cleargate.model.record import require_format
from cleargate.model.value import value_class
from cleargate.redaction import hide
from cleargate.store import Store, open_store
from cleargate.suite.attachments import attachments_in
from cleargate.suite.checks.check import REFERENCE
from cleargate.suite.contract import Contract, load_contract
from cleargate.suite.dates import local_date, today
from cleargate.suite.fixture import Fixture
from cleargate.suite.fixture_builder import FixtureBuilder
from cleargate.suite.fixture_files import Spelling, find_fixtures
from cleargate.suite.prompt import Prompt, PromptForm
from cleargate.suite.prompt_versions import earlier_text, load_prompt, text_in_file
from cleargate.suite.section import explain
from cleargate.suite.spec import SuiteSpec
from cleargate.suite.target import TargetSpec

_FILES = ("suite.yaml", "suite.yml", "suite.json")
_PROVIDER_KEYS = {"base_url", "headers", "api", "auth"}
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


@dataclass(frozen=True, repr=False)
class Restored:
    home: Path
    """The folder of today's suite."""
    host: Host


@value_class
class Suite:
    """A suite file. Prompts, contracts and fixtures are read when first used: drift needs none."""

    document: Document
    spec: SuiteSpec
    environment: Environment
    changed: Mapping[str, Any] = field(default_factory=dict)
    """The keys of the target that the caller replaced, with their values."""
    edits: Mapping[Path, Prompt] | None = None
    """Prompts that stand in for the files, in a drill or in a mixture of two versions."""
    today: date = field(default_factory=local_date)
    """What relative dates count from."""
    restored: Restored | None = None
    """Set if this is an older version, in a temporary copy of the project."""

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def path(self) -> Path:
        return self.document.path

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def home(self) -> Path:
        """Where its store is, and the code that only cleargate's own process can run."""
        return self.restored.home if self.restored else self.folder

    @property
    def argument(self) -> str:
        """How to name it on the command line, for commands that a message suggests."""
        shortest = self.folder if self.path.name == _FILES[0] else self.path
        return shlex.quote(place(shortest))

    @property
    def baseline_path(self) -> Path:
        return self.folder / self.spec.baseline

    @property
    def zone(self) -> ZoneInfo:
        """The time zone of its weeks and its schedules."""
        return ZoneInfo(self.spec.drift.timezone if self.spec.drift else "UTC")

    @cached_property
    def store(self) -> Store:
        return open_store(self.home, self.name, self.environment)

    @property
    def project(self) -> Project:
        return project_of(self.folder)

    @cached_property
    def host(self) -> Host:
        """Where the target's functions, tools and pydantic contracts run."""
        if self.restored:
            return self.restored.host
        if self.interpreter is None:
            return InProcess(self.project)
        from cleargate.application.workers import workers_of

        return workers_of(self.project, self.interpreter)

    @property
    def interpreter(self) -> Path | None:
        if (written := self.spec.target.interpreter) is None:
            return None
        from cleargate.application.workers import find_interpreter

        with self.at("target", "interpreter"):
            return find_interpreter(written, self.home)

    @cached_property
    def variables(self) -> dict[str, str]:
        """The values of the variables that the target is written with."""
        names = [match[2] for match in _VARIABLE.finditer(str(self.document.value["target"]))]
        values = {name: self.environment.get(name) for name in names}
        return {name: value for name, value in values.items() if value}

    def at(self, *location: str | int) -> AbstractContextManager[None]:
        """Makes errors raised inside point at this key of the suite file, unless the caller has
        replaced its value."""
        if location in [("target", key) for key in self.changed]:
            return nullcontext()
        return located(lambda: self.document.where(location))

    def prompt(self, folder: str | None = None, version: str | None = None) -> Prompt:
        """Returns this version's prompt, from the target's folder of prompts or from another."""
        target = self.spec.target
        if self.prompt_path and (kept := self.prompt_text):
            path = self.prompt_path.with_name(kept.name)
            prompt = Prompt(kept.version, path, kept.text, kept.included_texts, self.prompt_form)
        else:
            with self.at("target", "prompt"):
                home = self.folder / (folder or target.prompts)
                prompt = load_prompt(home, version or target.prompt, self.prompt_form)
        return (self.edits or {}).get(prompt.path, prompt)

    @property
    def prompt_form(self) -> PromptForm:
        target = self.spec.target
        return PromptForm(target.template, target.user, target.front_matter)

    @property
    def prompt_path(self) -> Path | None:
        """The path of `target.prompt_file`."""
        file = self.spec.target.prompt_file
        return Path(os.path.normpath(self.folder / file)) if file else None

    def text_in_prompt_file(self) -> PromptText:
        """Returns what `target.prompt_file` holds today."""
        assert self.prompt_path
        form = self.prompt_form if self.spec.target.model else None
        with self.at("target"):
            return text_in_file(self.prompt_path, form)

    @cached_property
    def prompt_text(self) -> PromptText | None:
        """The version of `target.prompt_file` that runs: today's text, or an older one."""
        target, path = self.spec.target, self.prompt_path
        if path is None:
            return None
        try:
            now = self.text_in_prompt_file()
        except InputError:
            if target.prompt is None:
                raise
        else:
            if target.prompt in (None, now.version):
                return now
        kept = earlier_text(str(target.prompt), path, self.baseline_path, self.store)
        if not target.model:
            cause = f"the application reads this file itself, and it is not version {kept.version}."
            fix = "Restore that text from git. Only a model can run an older one."
            raise InputError(cause, fix, path)
        return kept

    @cached_property
    def input_contract(self) -> Contract | None:
        return self._contract("input_contract")

    @cached_property
    def output_contract(self) -> Contract | None:
        contract, routing = self._contract("output_contract"), self.spec.routing
        if not (contract and routing and contract.names):
            return contract
        for key, name in (("path", routing.path), ("confidence", routing.confidence)):
            if name.partition(".")[0] not in contract.names:
                with self.at("routing", key):
                    cause = f"output_contract has no field {name!r}."
                    raise InputError(cause, suggest(name, contract.names))
        return contract

    @cached_property
    def fixtures(self) -> list[Fixture]:
        """The fixtures, then the rows of the datasets."""
        builder = self._builder
        written = find_fixtures(self.document, self._fixture_entries(), self._spelling)
        with self.project.running():  # a pydantic contract validates the inputs
            fixtures = builder.build(written)
        if self.spec.datasets:
            from cleargate.suite.dataset import read_datasets

            fixtures += read_datasets(self.document, builder, fixtures)
        self._require_rules_apply(fixtures)
        self._require_attachments_exist(fixtures)
        return fixtures

    @property
    def cases_if_any(self) -> list[Fixture]:
        """As `fixtures`, but none for a suite that names none: a log may give all its inputs."""
        spec = self.spec
        is_named = spec.datasets or "fixtures" in spec.model_fields_set
        if is_named or (self.folder / spec.fixtures[0]).exists():
            return self.fixtures
        return []

    @property
    def notes(self) -> list[str]:
        """What reading the fixtures left out, or could have taken in another way."""
        return list(self._spelling.notes) if self.cases_if_any else []

    @cached_property
    def _spelling(self) -> Spelling:
        takes_reference = REFERENCE in self._builder.needed_values
        contracts = (self.input_contract, self.output_contract)
        return Spelling(*contracts, self.spec.routing, takes_reference)

    @cached_property
    def _builder(self) -> FixtureBuilder:
        contracts = (self.input_contract, self.output_contract)
        return FixtureBuilder(self.spec, self.folder, *contracts, self.today)

    def _fixture_entries(self) -> tuple[Any, ...]:
        """With datasets, the default file of fixtures is read only if it is there."""
        spec = self.spec
        if spec.datasets and "fixtures" not in spec.model_fields_set:
            return tuple(file for file in spec.fixtures if (self.folder / file).exists())
        return spec.fixtures

    def _contract(self, key: str) -> Contract | None:
        written = getattr(self.spec, key)
        with self.at(key):
            return None if written is None else load_contract(written, self.folder, self.host)

    def _require_attachments_exist(self, fixtures: list[Fixture]) -> None:
        """Refuses a misspelt key, under which a file's name would be sent in place of the file."""
        if not self.spec.attachments:
            return
        inputs = [input for fixture in fixtures for input in fixture.inputs]
        keys = {key for input in inputs if isinstance(input, dict) for key in input}
        for key in self.spec.attachments:
            if key not in keys and not (key == "input" and attachments_in(inputs)):
                with self.at("attachments"):
                    raise InputError(f"no input has the key {key!r}.", suggest(key, keys))

    def _require_rules_apply(self, fixtures: list[Fixture]) -> None:
        """Refuses a rule that applies to no fixture, since it would never fail."""
        if not fixtures:
            with self.at("fixtures"):
                fix = "Name a file of fixtures, or a dataset."
                raise InputError("the suite has no fixtures.", fix)
        gate = self.spec.gate
        tags = {tag for fixture in fixtures for tag in fixture.tags}
        if missing := [tag for tag in gate.required_tags if tag not in tags]:
            with self.at("gate", "required_tags"):
                cause = f"no fixture has the required tag {short_list(missing)}."
                raise InputError(cause, "Add fixtures with that tag.")
        used: list[tuple[str | None, Location]] = []
        for number, rule in enumerate(gate.bounds):
            used.append((rule.tag, ("gate", "bounds", number)))
        for name, check in self.spec.checks.items():
            used += [(tag, ("checks", name)) for tag in check.tags]
        for tag, location in used:
            if tag is not None and tag not in tags:
                with self.at(*location):
                    raise InputError(f"no fixture has the tag {tag!r}.", suggest(tag, tags))
        names = {name for fixture in fixtures for name in fixture.check_names}
        for name in gate.scores:
            if name not in names:
                with self.at("gate", "scores", name):
                    raise InputError(f"no check is named {name!r}.", suggest(name, names))


def load_suite(path: str | Path, **target: Any) -> Suite:
    """Read a suite file or its folder. Keywords replace keys of its target; None leaves one be."""
    path = _suite_file(Path(path).expanduser().resolve())
    document = read_document(path)
    if not isinstance(document.value, dict):
        fix = "Name a suite.yaml or its folder. `cleargate init` writes one."
        raise InputError("this is not a suite file.", fix, path)
    require_format(document.value.get("format"), path)
    environment = Environment(path.parent)
    value = dict(document.value)
    for key, section in document.value.items():
        if key != "fixtures":
            value[key] = _expand(section, (key,), document, environment)
    spec = SuiteSpec.read(value, document)
    if spec.target.prompt_file and spec.target.prompt:
        cause = (
            "the target has a prompt_file, whose version is its hash, so prompt would do nothing."
        )
        raise InputError(cause, "Remove prompt.", document.where(("target", "prompt")))
    if isinstance(target.get("prompt"), float):
        cause = f"the version {target['prompt']} is a number, and 1.10 would be read as 1.1."
        raise InputError(cause, "Give it as text, in quotes.")
    changes = {key: new for key, new in target.items() if new is not None}
    if changes:
        spec = spec.model_copy(update={"target": _changed_target(value["target"], changes)})
    for name in spec.secrets:
        hide(environment.get(name) or "")
    forget_if_changed(path.parent)
    return _versioned(Suite(document, spec, environment, changes, today=today(environment)))


def _versioned(suite: Suite) -> Suite:
    """Returns the suite with the hash of its `prompt_file`, if it has one, as its version."""
    target = suite.spec.target
    if target.prompt_file and target.prompt is None:
        with suppress(InputError):  # it is raised again where the prompt is needed
            target = target.model_copy(update={"prompt": suite.text_in_prompt_file().version})
            return replace(suite, spec=suite.spec.model_copy(update={"target": target}))
    return suite


def one_suite(paths: Sequence[Path]) -> Path | None:
    """Returns the path if it is the only one, and no folder of suites."""
    is_alone = len(paths) == 1 and suite_paths(paths) == list(paths)
    return paths[0] if is_alone else None


def suite_paths(paths: Sequence[Path]) -> list[Path]:
    """Returns each suite once. A folder with no suite of its own stands for all those below it."""
    by_file: dict[Path, Path] = {}
    for path in paths:
        for suite in _suites_under(path) or [path]:
            file = _suite_file(suite) if _has_suite(suite) else suite
            by_file.setdefault(file.resolve(), suite)
    return list(by_file.values())


def _has_suite(folder: Path) -> bool:
    return any((folder / name).is_file() for name in _FILES)


def _suites_under(folder: Path, depth: int = 3) -> list[Path]:
    if _has_suite(folder):
        return [folder]
    if not (depth and folder.is_dir()):
        return []
    inner = sorted(path for path in folder.glob("[!.]*") if path.name != "node_modules")
    return [suite for path in inner for suite in _suites_under(path, depth - 1)]


def _suite_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    for name in _FILES:
        if (path / name).is_file():
            return path / name
    inner = [str(file.parent.relative_to(path)) for file in sorted(path.glob("*/suite.yaml"))]
    fix = (
        f"These folders in it do: {short_list(inner)}." if inner else "`cleargate init` writes one."
    )
    raise InputError("the folder has no suite.yaml.", fix, path)


def _changed_target(written: dict[str, Any], changes: dict[str, Any]) -> TargetSpec:
    """Returns the target with the changes. Mappings such as params are merged, key by key."""
    merged = written | changes
    for key, new in changes.items():
        if isinstance(new, dict) and key in written:
            merged[key] = written[key] | new
    if _provider(written) != _provider(merged):
        # One provider's address and headers are no use to another, nor its keys.
        for key in _PROVIDER_KEYS - changes.keys():
            merged.pop(key, None)
    if written.get("model") != merged.get("model") and "price" not in changes:
        merged.pop("price", None)
    try:
        return TargetSpec.model_validate(merged)
    except ValidationError as error:
        location, cause, fix = explain(error)
        if not location:
            cause = f"the target {cause}"
        raise InputError(cause, fix) from None


def _provider(target: dict[str, Any]) -> str:
    return str(target.get("model")).partition("/")[0]


def _expand(value: Any, at: Location, document: Document, environment: Environment) -> Any:
    """Fills `${NAME}` and `${NAME:-default}` from the environment. `$${` is a literal `${`."""
    if isinstance(value, dict):
        return {
            key: _expand(inner, (*at, key), document, environment) for key, inner in value.items()
        }
    if isinstance(value, list):
        return [_expand(inner, (*at, n), document, environment) for n, inner in enumerate(value)]
    if not isinstance(value, str) or "${" not in value:
        return value

    def read(match: re.Match[str]) -> str:
        escaped, name, default = match.groups()
        if escaped:
            return match[0][1:]
        setting = environment.get(name) or default
        if setting is None:
            fix = f"Set it, add it to .env, or give a default: ${{{name}:-value}}."
            raise InputError(f"{name} is not set.", fix, document.where(at))
        return setting

    text = _VARIABLE.sub(read, value)
    takes_any_type = "params" in at or "settings" in at
    if _VARIABLE.fullmatch(value) and (takes_any_type or not text):
        return scalar(text)
    return text
