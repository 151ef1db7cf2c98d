"""Reads promptfoo's config, or a file of its tests in YAML, JSON or a table."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from cleargate import limits
from cleargate.errors import InputError, place
from cleargate.files.counting import too_many_fixtures
from cleargate.files.document import as_written, parse_yaml, plain, read_document
from cleargate.files.table import read_table
from cleargate.files.text import read_text
from cleargate.starter.imports.assertions import Assertion, Check, check_of, from_cell
from cleargate.starter.imports.found import Imported, NotCarried, Settings, needs_limit
from cleargate.suite.check_spec import CheckSpec
from cleargate.suite.fixture_files import DOCUMENTS, TABLES
from cleargate.suite.section import explain
from cleargate.suite.template import JINJA, noticed

_FILE = "file://"
_TEXTS = (".txt", ".md", ".j2", ".html")
_PROVIDER = re.compile(r"(openai|anthropic):(?:(chat|responses|messages):)?(ft:.+|[^:]+)")
_PARAMS = ("temperature", "top_p", "max_tokens", "max_completion_tokens", "seed", "stop")
_TEST_KEYS = ("description", "vars", "assert", "metadata", "options")
# These are applied, or are listed with each assertion that they change, or change no result.
_OPTIONS = {"provider", "transform", "postprocess", "rubricPrompt", "disableVarExpansion"}
_OPTIONS |= {"disableDefaultAsserts", "runSerially"}

Test = tuple[str, dict[str, Any]]
"""With its place."""


def read_promptfoo(path: Path, settings: Settings) -> Imported:
    value = None if path.suffix.lower() in TABLES else read_document(path).value
    config = value if isinstance(value, dict) else {}
    if isinstance(value, dict) and not {"tests", "scenarios", "defaultTest"} & value.keys():
        fix = "Give promptfoo's tests, OpenAI evals' JSON Lines, or Inspect's samples."
        raise InputError("this file has no tests.", fix, path)
    reader = _Reader(path, config, settings, Imported("promptfoo"))
    reader.read()
    return reader.found


@dataclass
class _Reader:
    path: Path
    config: dict[str, Any]
    settings: Settings
    found: Imported

    def read(self) -> None:
        self.found.target = self.settings.target or self._target()
        for key in ("scenarios", "derivedMetrics", "extensions", "redteam"):
            if self.config.get(key):
                self._leave(place(self.path), key, "it is not read")
        try:
            default = self._loaded(self.config.get("defaultTest") or {})
        except NotCarried as why:
            self._leave(place(self.path), "defaultTest", why)
            default = {}
        if not isinstance(default, dict):
            raise InputError("defaultTest is not a mapping.", "Give it vars or assert.", self.path)
        for where, test in self._tests_in(self.path):
            self._add(where, test, default)
        self._add_prompts()

    def _leave(self, where: str, what: str, why: object) -> None:
        self.found.left.append(f"{where}: {what}: {why}.")

    def _loaded(self, value: Any) -> Any:
        """What `file://` or `$ref` names, or else the value itself. Raises NotCarried."""
        if isinstance(value, dict) and isinstance(reference := value.get("$ref"), str):
            value = self.config if reference.startswith("#/") else None
            for key in reference.split("/")[1:]:
                value = value.get(key) if isinstance(value, dict) else None
            if value is None:
                raise NotCarried(f"{reference} is not in this file")
        if isinstance(value, str) and re.fullmatch(r"package:\S+:\S+", value):
            raise NotCarried(f"{value} is code")
        if not (isinstance(value, str) and value.startswith(_FILE)):
            return value
        file = self.path.parent / value.removeprefix(_FILE)
        if file.suffix.lower() in DOCUMENTS:
            return read_document(file).value
        if file.suffix.lower() in _TEXTS:
            return read_text(file).strip()
        raise NotCarried(f"{value} is not a text file")

    def _tests_in(self, file: Path, depth: int = 0) -> Iterator[Test]:
        if file.suffix.lower() in TABLES:
            table = read_table(file, ("expected", "__expected"))
            for row in table.rows:
                yield (
                    place(file, row.line),
                    _of_row(dict(zip(table.header, row.cells, strict=True))),
                )
            return
        document = read_document(file)
        at = ("tests",) if isinstance(document.value, dict) and file == self.path else ()
        entries = document.value.get("tests") if at else document.value
        for index, entry in enumerate(_listed(entries)):
            where = document.where((*at, index) if isinstance(entries, list) else at)
            if isinstance(entry, dict) and "path" not in entry:
                yield where, entry
                continue
            name = str(entry).removeprefix(_FILE)
            files = [Path(name)] if Path(name).is_absolute() else sorted(file.parent.glob(name))
            if (
                not files
                or depth > 3
                or any(f.suffix.lower() not in TABLES + DOCUMENTS for f in files)
            ):
                self._leave(where, f"the tests of {name}", "it names no YAML, JSON or table file")
                continue
            for one in files:
                yield from self._tests_in(one, depth + 1)

    def _add(self, where: str, test: dict[str, Any], default: dict[str, Any]) -> None:
        options = {**_mapping(default.get("options")), **_mapping(test.get("options"))}
        shared = None if options.get("disableDefaultAsserts") else default.get("assert")
        assertions = [*_listed(shared), *_listed(test.get("assert"))]
        for key in sorted({*default, *test} - {*_TEST_KEYS}):
            self._leave(where, key, "it is left out, so every assertion must hold")
        for key in sorted(options.keys() - _OPTIONS):
            self._leave(where, f"options.{key}", "it is not applied")
        try:
            inputs = self._inputs(default.get("vars"), test.get("vars"), options)
        except NotCarried as why:
            self._leave(where, "the whole test", why)
            return
        name = as_written(test.get("description")) or f"test-{len(self.found.fixtures) + 1}"
        for input in inputs:
            checks = self._checks(where, assertions, input, options)
            if any(check.get("gate", True) for check in checks.values()):
                about = {"rationale": str(name)} if test.get("description") else {}
                self.found.add(name, {"input": input, "checks": checks, **about})
            else:
                self._leave(where, "the whole test", "it has no assertion that could fail")

    def _inputs(self, shared: Any, own: Any, options: dict[str, Any]) -> list[dict[str, Any]]:
        """A variable that is a list of texts gives one test for each, as in promptfoo."""
        variables: dict[str, Any] = {}
        for given in filter(None, (shared, own)):
            if not isinstance(loaded := self._loaded(given), dict):
                raise NotCarried(f"its vars, {_in_words(given)}, are not a mapping")
            variables |= loaded
        choices = {}
        for name, value in variables.items():
            expands = isinstance(value, list) and value and isinstance(value[0], str)
            each = value if expands and not options.get("disableVarExpansion") else [value]
            choices[name] = [plain(self._loaded(one)) for one in each]
        if prod(map(len, choices.values())) + len(self.found.fixtures) > limits.FIXTURES:
            raise too_many_fixtures(place(self.path))
        inputs = [dict(zip(choices, one, strict=True)) for one in product(*choices.values())]
        return [{name: _nested(one, input) for name, one in input.items()} for input in inputs]

    def _checks(
        self, where: str, assertions: list[Any], input: dict[str, Any], options: dict[str, Any]
    ) -> dict[str, Check]:
        checks: dict[str, Check] = {}
        queue = list(assertions)
        while queue:
            assertion = queue.pop(0)
            try:
                if not isinstance(assertion := self._loaded(assertion), dict):
                    raise NotCarried("it is not a mapping")
                if assertion.get("type") == "assert-set" and "threshold" not in assertion:
                    queue[:0] = _listed(assertion.get("assert"))
                    continue
                check = self._check(assertion, input, options)
            except NotCarried as why:
                self._leave(where, _in_words(assertion), why)
                continue
            name = stem = str(assertion["type"])
            for number in range(2, len(checks) + 2):
                name = f"{stem}-{number}" if name in checks else name
            checks[name] = check
        return checks

    def _check(self, assertion: Assertion, input: dict[str, Any], options: dict[str, Any]) -> Check:
        if options.get("transform") or options.get("postprocess"):
            raise NotCarried("the test transforms the answer first")
        value = self._loaded(assertion.get("value"))
        value = _filled(list(map(self._loaded, value)) if isinstance(value, list) else value, input)
        if str(assertion.get("type")).endswith("-json") and isinstance(value, str):
            value = parse_yaml(value, self.path).value
        grader = partial(self._grader, assertion.get("provider") or options.get("provider"))
        check = check_of(assertion | {"value": value}, grader)
        if "judge" in check and options.get("rubricPrompt"):
            raise NotCarried("the test has a rubricPrompt")
        check |= {"gate": False} if assertion.get("weight") == 0 else {}
        try:
            CheckSpec.model_validate(check)
        except ValidationError as error:
            raise NotCarried(f"its check {explain(error)[1].removesuffix('.')}") from None
        if "similar" in check:
            self._note("`similar` uses another embedding model here, so look at each pass_mark.")
        return check

    def _note(self, note: str) -> None:
        if note not in self.found.notes:
            self.found.notes.append(note)

    def _grader(self, provider: Any) -> dict[str, Any]:
        if self.settings.judge:
            return Settings(self.settings.judge, self.settings.base_url).target
        if grader := _model(provider)[0] if provider else self.found.target:
            if not provider:
                self._note("The target's model judges its own answers. --judge names another.")
            return grader
        raise NotCarried("no model is known to judge it; add --judge PROVIDER/NAME")

    def _target(self) -> dict[str, Any]:
        providers = _listed(self.config.get("providers") or self.config.get("targets"))
        if not providers:
            return {}
        target, others = _model(providers[0])
        if not target:
            self.found.notes.append(f"The provider {_in_words(providers[0])} has no equal here.")
        for key in others:
            self._leave(place(self.path), f"the provider's {key}", "set it in suite.yaml")
        if len(providers) > 1:
            self.found.notes.append(
                "It takes the first provider. `cleargate compare` tries others."
            )
        return target

    def _add_prompts(self) -> None:
        texts = []
        for entry in _listed(self.config.get("prompts")):
            if _mapping(entry).get("config"):
                self._leave(place(self.path), "a prompt's config", "set it in suite.yaml")
            written = entry.get("raw") or entry.get("id") if isinstance(entry, dict) else entry
            if re.fullmatch(r"[\w./-]+\.(txt|md|j2|json|ya?ml|py|js)(:\w+)?", str(written)):
                written = _FILE + str(written).removeprefix(_FILE)
            try:
                prompt = self._loaded(written)
            except (NotCarried, InputError) as why:
                self._leave(place(self.path), f"the prompt {written}", str(why).splitlines()[0])
                continue
            is_file = isinstance(prompt, str) and prompt != written
            texts += re.split(r"\s*\n---\n\s*", prompt) if is_file else [prompt]
        if not texts:
            names = dict.fromkeys(name for one in self.found.fixtures for name in one["input"])
            lines = [f"{{{{ input[{json.dumps(name)}] | default('') }}}}" for name in names]
            texts = ["\n".join(lines) or "{{ input }}"]
            self.found.notes.append(
                "prompts/v1.md only sends the variables. Write your prompt there."
            )
        for number, text in enumerate(texts, 1):
            is_chat = not isinstance(text, str) or re.match(r'\s*\[\s*\{\s*"role"', text)
            self.found.prompts[f"v{number}.{'yaml' if is_chat else 'md'}"] = (
                text if isinstance(text, str) else json.dumps(plain(text), indent=2)
            )


def _of_row(row: dict[str, str]) -> dict[str, Any]:
    test: dict[str, Any] = {"vars": {}, "assert": [], "options": {}}
    for column, cell in row.items():
        name = column.lstrip("_").lower()
        if not column.startswith(("__", "_expected")):  # with one _, it is a common slip
            test["vars"][column] = cell
        elif not cell.strip() or name.startswith(("metadata", "metric")):
            continue
        elif name.startswith("expected"):
            test["assert"].append(from_cell(cell))
        else:
            (test["options"] if name in ("prefix", "suffix") else test)[name] = cell
    return test


def _model(provider: Any) -> tuple[dict[str, Any], list[str]]:
    """A provider's settings as a suite writes them, and the keys that were left out."""
    written = provider if isinstance(provider, dict) else {"id": provider}
    if not (match := _PROVIDER.fullmatch(str(written.get("id")))):
        return {}, []
    config, model = plain(_mapping(written.get("config"))), f"{match[1]}/{match[3]}"
    params = {"max_tokens": 1024} if needs_limit(model) else {}
    params |= {key: config[key] for key in _PARAMS if key in config}
    target = {
        "model": model,
        "api": "responses" if match[2] == "responses" else None,
        "base_url": config.get("apiBaseUrl"),
        "params": params,
    }
    others = [key for key in config if key not in (*_PARAMS, "apiBaseUrl", "apiKey", "apiKeyEnvar")]
    others += [key for key in written if key not in ("id", "label", "config", "delay")]
    return {key: one for key, one in target.items() if one}, others


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    """An assertion's value is a template of the test's variables."""
    if isinstance(value, list):
        return [_filled(one, variables) for one in value]
    if not isinstance(value, str) or not re.search(r"\{[{%]", value):
        return value
    unlike: list[Any] = []  # lists, objects and the like, which JavaScript writes in another way
    token = noticed.set(unlike)
    try:
        text = JINJA.from_string(value).render(variables)
    except Exception as error:  # a template can raise whatever its expressions raise
        raise NotCarried(f"its template cannot be filled ({error})") from None
    finally:
        noticed.reset(token)
    if unlike:
        raise NotCarried("its template writes a value that is neither text nor a number")
    return text


def _nested(value: Any, variables: dict[str, Any]) -> Any:
    """A variable's text may name other variables. Any other braces in it are only text."""
    names = re.findall(r"\{\{\s*(\w+)", value) if isinstance(value, str) else []
    return _filled(value, variables) if {"env", *variables}.intersection(names) else value


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _in_words(written: Any) -> str:
    if not isinstance(written, dict):
        return repr(written)[:80]
    value = f" {str(written['value'])[:60]!r}" if written.get("value") else ""
    return f"{written.get('type') or written.get('id') or written.get('$ref')}{value}"
