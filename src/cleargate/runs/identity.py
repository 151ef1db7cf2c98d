"""Works out a suite's identity from its files and settings as they are today."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from cleargate.application.code import code_file, code_files, is_code
from cleargate.application.hashes import CONFLICT, MISSING, short_hash
from cleargate.application.project import Project
from cleargate.application.variables import entry_name
from cleargate.credentials import ALWAYS_KEYS
from cleargate.model.fingerprint import fingerprint, sha256
from cleargate.model.identity import Identity
from cleargate.redaction import redact_json
from cleargate.runs.format_1 import target_hash
from cleargate.suite.attachments import attachments_in
from cleargate.suite.contract import load_contract
from cleargate.suite.load import Suite
from cleargate.suite.target import is_tool_function
from cleargate.targets.http.address import is_credential
from cleargate.targets.models import server_of
from cleargate.targets.protocol import TargetSetup
from cleargate.targets.version_files import matching_files

_JUDGING = ("contracts", "checks", "fixtures", "gate", "check_files")
_PORTS = {"http": 80, "https": 443}
_KEYS_IF_VARIABLE = {"query": ("key", "code", "sig", "signature", "token"), "": ("token", "secret")}
"""Names that may hold a key or a plain value. They hold a key if it comes from a variable."""
_LOGIN = re.compile(r"(://[^/\s:@]*):\S+@")


@dataclass
class CurrentIdentity:
    """A suite's identity, which grows as its code loads files. All comparisons go through it."""

    base: Identity
    project: Project
    code: frozenset[Path]
    """The target's own files, found without running it."""
    ignored: frozenset[str]
    elsewhere: dict[str, str] = field(default_factory=dict)
    """The files that an earlier attempt or a shard loaded for this run's answers."""
    restored_files: Callable[[], dict[str, str]] | None = None
    """If an older version answers: what that has loaded. What today's code loads says nothing."""

    @property
    def is_restored(self) -> bool:
        return self.restored_files is not None

    @property
    def identity(self) -> Identity:
        answers, checks = map(self._kept, self.project.files.loaded(self.code))
        if self.restored_files:
            answers = self._kept(self.restored_files()) | self.base.files
        files = _merged(_merged(answers, self.elsewhere), self.base.files)
        only_checks = {name: digest for name, digest in checks.items() if name not in files}
        return replace(self.base, files=files, check_files=only_checks)

    def with_behaviour(
        self, then: Identity, loaded: Callable[[], dict[str, str]]
    ) -> "CurrentIdentity":
        """Returns the identity of that version's answers under today's tests."""
        judging = {name: getattr(self.base, name) for name in _JUDGING}
        return replace(self, base=replace(then, **judging), elsewhere={}, restored_files=loaded)

    def add_files(self, files: Mapping[str, str]) -> None:
        """Takes in what another process loaded for answers that this run uses."""
        self.elsewhere = _merged(self.elsewhere, files)

    def beside(self, other: Identity) -> Identity:
        """Returns the identity, with today's hash of every file that the other one loaded."""
        now = self.identity
        if not other.behaviour and _redacted(other.params) == now.params:
            now = replace(now, params=other.params)  # older records hid less
        known = now.files | now.check_files
        moves = self._moves(other)

        def hash_of(name: str) -> str:
            for old, new in moves:
                if _is_in(name, old):
                    moved = new / Path(name).relative_to(old)
                    digest = self.project.files.hash_now(moved.as_posix())
                    if digest != MISSING:
                        return digest
            return known.get(name) or self.project.files.hash_now(name)

        def hashes(then: dict[str, str]) -> dict[str, str]:
            today = {}
            for name, old in then.items():
                digest = hash_of(name)
                was_renamed = digest == MISSING and old in now.files.values()
                if not was_renamed and name not in self.ignored:
                    today[name] = digest
            return today

        return replace(
            now,
            files=now.files | hashes(other.files),
            check_files=now.check_files | hashes(other.check_files),
        )

    def behaviour_changes(self, then: Identity, version: str | None = None) -> list[str]:
        """Returns what differs. Pass the record's `version`: an older identity lacks the one that
        an endpoint was sent."""
        changes = self.beside(then).behaviour_changes(then)
        sent = self.base.behaviour.get("version")
        if version and not then.behaviour and sent not in (None, fingerprint(version)):
            return [*changes, "version"]
        return changes

    def changes(self, then: Identity) -> list[str]:
        """Returns what differs, moved code included: it may find other files around it."""
        changes = self.beside(then).changes(then)
        if changes or not then.behaviour:
            return changes
        return [f"file.{name}" for name in self.base.files if name not in then.files]

    def _moves(self, then: Identity) -> list[tuple[Path, Path]]:
        """Returns the old and new folder of moved or copied code, which reads its data there."""
        old = {digest: name for name, digest in then.files.items() if name not in self.base.files}
        new = {digest: name for name, digest in self.base.files.items() if name not in then.files}
        pairs = {
            (Path(old[digest]).parent, Path(new[digest]).parent) for digest in old.keys() & new
        }
        return sorted(pair for pair in pairs if pair[0] != pair[1])

    def _kept(self, files: dict[str, str]) -> dict[str, str]:
        return {name: digest for name, digest in files.items() if name not in self.ignored}


def _is_in(name: str, folder: Path) -> bool:
    return Path(name).is_relative_to(folder) and ".." not in Path(name).relative_to(folder).parts


def _merged(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """Returns both sets of hashes, with CONFLICT for a file on which they disagree."""
    merged = dict(first)
    for name, digest in second.items():
        if merged.setdefault(name, digest) != digest:
            merged[name] = CONFLICT
    return dict(sorted(merged.items()))


def identify(suite: Suite, setup: TargetSetup) -> CurrentIdentity:
    contracts, fixtures = _contracts_hash(suite), _fixtures_hash(suite)
    current = _without_judging(suite, setup)
    checks = suite.spec.checks.items()
    base = replace(
        current.base,
        contracts=contracts,
        checks={name: fingerprint(check.question(suite.folder)) for name, check in checks},
        fixtures=fixtures,
        gate=_gate_hash(suite),
    )
    attached = (file.path for case in suite.cases_if_any for file in attachments_in(case.inputs))
    ignored = current.ignored.union(map(suite.project.files.name_of, attached))
    return replace(current, base=base, ignored=ignored)


def _contracts_hash(suite: Suite) -> str:
    spec, target = suite.spec, suite.spec.target
    contracts = (suite.input_contract, suite.output_contract)
    schemas = [contract and contract.schema for contract in contracts]
    routing = spec.routing and spec.routing.model_dump()
    # These change what an application is held to, and not what it does, so they end no block.
    held_to = [target.response.version, target.validates_input]
    if target.extract:
        held_to.append(target.extract.expression)
    return fingerprint([schemas, routing, target.parse, *filter(None, held_to)])


def _fixtures_hash(suite: Suite) -> str:
    cases: dict[str, list[Any]] = {}
    for case in suite.cases_if_any:
        cases[case.id] = [case.fingerprint, case.critical, sorted(case.tags), case.models]
        if case.dataset:
            cases[case.id].append(case.label)
    return fingerprint(cases)


def _gate_hash(suite: Suite) -> str:
    flags: dict[str, list[Any]] = {}
    for name, check in suite.spec.checks.items():
        flags[name] = [check.gating, check.critical, check.tags]
        if check.tolerance is not None:
            flags[name].append(check.tolerance)
    return fingerprint([suite.spec.gate.model_dump(mode="json", exclude_defaults=True), flags])


def behaviour_of(suite: Suite, setup: TargetSetup, then: Identity) -> Identity:
    """Returns the behaviour and the location to compare with `then`. It reads no fixture."""
    return _without_judging(suite, setup).beside(then)


def _without_judging(suite: Suite, setup: TargetSetup) -> CurrentIdentity:
    target, project = suite.spec.target, suite.project
    params = target.settings
    if target.model or target.chain:
        params = target.params | {f"settings.{name}": value for name, value in params.items()}
    parts = _Behaviour(suite, setup)
    code = frozenset(parts.code)
    base = Identity(
        prompt=None if setup.text is None else sha256(setup.text),
        model=target.model,
        params=_redacted(params),
        target=target_hash(suite, setup),
        contracts="",
        checks={},
        fixtures="",
        gate="",
        behaviour={name: fingerprint(value) for name, value in sorted(parts.values.items())},
        files={project.files.name_of(path): short_hash(path) for path in sorted(code)},
        location=fingerprint(parts.servers),
    )
    # The suite's own files are in the identity already, though `render_prompt` may read them too.
    secrets = suite.spec.secrets
    own_files = [suite.path, suite.baseline_path, *(suite.folder / name for name in secrets)]
    ignored = frozenset([*map(project.files.name_of, own_files), *map(entry_name, secrets)])
    return CurrentIdentity(base, project, code, ignored)


def _redacted(params: dict[str, Any]) -> dict[str, Any]:
    return dict(json.loads(redact_json(json.dumps(params, ensure_ascii=False))))


class _Behaviour:
    """Collects everything that can change an answer, in one spelling and without credentials."""

    def __init__(self, suite: Suite, setup: TargetSetup) -> None:
        self.suite = suite
        self.values: dict[str, Any] = {"prompt": [prompt.whole for prompt in setup.prompts]}
        if suite.prompt_text and not setup.prompts:
            self.values["prompt"] = [suite.prompt_text.whole]
        self.servers: list[Any] = []
        self.code: set[Path] = set()
        target = suite.spec.target
        self._server = server_of(target, suite.environment) if target.model else None
        declared = {*ALWAYS_KEYS, *suite.spec.secrets}
        if self._server:
            declared.add(self._server.key_name)
        keys = {value: name for name, value in suite.variables.items() if name in declared}
        self._keys = {value: name for value, name in keys.items() if value}
        self._add_target(setup)
        if self.code:
            self.values["code"] = sorted(map(short_hash, self.code))

    def _add_target(self, setup: TargetSetup) -> None:
        suite, target = self.suite, self.suite.spec.target
        self._add_each("params", target.params)
        self._add_each("settings", target.settings)
        self._add(
            "response", target.response.model_dump(exclude_defaults=True, exclude={"version"})
        )
        self._add("schema", setup.schema and json.dumps(setup.schema))  # a model heeds the order
        if setup.sends_version:
            self._add("version", setup.version)
        self._add("python", target.python and self._function(target.python))
        self._add("arguments", target.arguments)
        if target.template != "jinja":
            self._add("template", target.template)
        self._add("user", target.user)
        self._add("front_matter", any(prompt.body != prompt.text for prompt in setup.prompts))
        self._add("tools", [self._tool(tool) for tool in target.tools])
        auth = target.http.auth if target.http else target.auth
        self._add("auth", auth and self._function(auth))  # it may change any part of a request
        if target.tools or target.mcp:
            self._add("max_steps", target.max_steps)
        self._add("chain", list(self._steps()))
        for contract in (suite.spec.input_contract, suite.spec.output_contract):
            self._validator(contract)
        for pattern in target.version_files:
            files = sorted(matching_files(suite.folder, pattern))
            self._add(f"version_files.{Path(pattern).as_posix()}", list(map(short_hash, files)))
        if target.model:
            self._add_model(target.model)
        if target.http:
            self._add_address("", target.http.url, target.http.headers)
            self._add("http.body", target.http.body)
            self._add("http.stream", target.http.stream)
        for number, server in enumerate(target.mcp, 1):
            prefix = f"mcp.{number}."
            self._add(prefix + "tools", sorted(server.tools))
            self._add(prefix + "command", server.command)
            self._add(prefix + "instructions", server.instructions)
            self._add_each(prefix + "env", server.env)
            if server.url:
                self._add_address(prefix, server.url, server.headers)
            for path, _ in server.programs(suite.folder):
                self.code.update(suite.project.files.reached(path))

    def _add_model(self, model: str) -> None:
        target = self.suite.spec.target
        self._add("model", model)
        self._add("plugin", target.plugin_release)
        if target.script:
            self._function(target.script)
        elif self._server:
            self._add_address("", self._server.url, target.headers)
            self.servers += self._server.location.values()
        else:
            weights = self.suite.folder / os.path.expanduser(model.partition("/")[2])  # noqa: PTH111
            files = [path for path in (weights, *sorted(weights.glob("[!.]*"))) if path.is_file()]
            self._add("model's files", list(map(short_hash, files)))

    def _add_address(self, prefix: str, url: str, headers: Mapping[str, str]) -> None:
        parts = urlsplit(self._without_keys(url))
        server = urlsplit(url)
        self.servers.append([server.scheme, server.hostname, server.port or _PORTS[server.scheme]])
        self._add(f"{prefix}url", os.path.normpath("/" + unquote(parts.path).strip("/")))
        query: dict[str, list[str]] = {}
        for name, value in parse_qsl(server.query, keep_blank_values=True):
            query.setdefault(name, []).append(value)
        joined = {name: ",".join(values) for name, values in query.items()}
        self._add_each(f"{prefix}query", joined)
        lowered = {name.lower(): value.strip() for name, value in headers.items()}
        self._add_each(f"{prefix}headers", lowered)

    def _steps(self) -> Iterator[Any]:
        suite, target = self.suite, self.suite.spec.target
        for step in target.chain:
            self._validator(step.contract)
            schema = step.contract and load_contract(step.contract, suite.folder, suite.host).schema
            function = step.python and self._function(step.python)
            yield [step.name, function, step.sources, json.dumps(schema), target.structured_output]

    def _tool(self, entry: str | dict[str, Any]) -> Any:
        if is_tool_function(entry):
            return self._function(entry)
        from cleargate.targets.tools.listed import written_tools

        return json.dumps(written_tools(entry, self.suite.folder))

    def _validator(self, contract: object) -> None:
        if isinstance(contract, str) and is_code(contract):
            self._function(contract)

    def _function(self, reference: str) -> list[str]:
        """Adds a function's files to the code, and returns its name with its file's hash.

        The file's name counts only if it is reached by a link: the code finds its data from there.
        """
        file, _, name = reference.rpartition(":")
        path = code_file(reference, self.suite.folder)
        self.code.update(code_files(reference, self.suite.folder))
        named = Path(os.path.normpath(self.suite.folder / file))
        is_linked = file.endswith(".py") and path.parent != named.parent
        place = self.suite.project.files.name_of(path) if is_linked else ""
        return [name, short_hash(path), place]

    def _add(self, name: str, value: Any) -> None:
        if value:
            self.values[name] = self._plain(value)

    def _add_each(self, group: str, values: Mapping[str, Any]) -> None:
        for name, value in values.items():
            if not self._is_credential(name, value, group.rpartition(".")[2]):
                self.values[f"{group}.{name}"] = self._plain(value)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, dict):
            kept = (name for name in value if not self._is_credential(name, value[name]))
            return {name: self._plain(value[name]) for name in kept}
        if isinstance(value, list | tuple):
            return list(map(self._plain, value))
        if isinstance(value, float) and value.is_integer():
            return int(value)
        return self._without_keys(value) if isinstance(value, str) else value

    def _is_credential(self, name: str, value: Any, group: str = "") -> bool:
        if isinstance(value, dict | list):  # such as the schema of a field named password
            return False
        if is_credential(name, value) or str(value) in self._keys:
            return True
        names = _KEYS_IF_VARIABLE.get(group, _KEYS_IF_VARIABLE[""])
        return name.lower() in names and value in self.suite.variables.values()

    def _without_keys(self, text: str) -> str:
        for value, name in self._keys.items():
            text = text.replace(value, f"${{{name}}}")
        return _LOGIN.sub(r"\1@", text)
