"""Reads promptfoo's config, or a file of its tests in YAML, JSON or a table."""

import json
import re
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.errors import InputError, place, some
from cleargate.files.counting import too_many_fixtures
from cleargate.files.document import as_written, parse_yaml, plain, read_document
from cleargate.starter import template
from cleargate.starter.imports.found import (
    Check,
    Imported,
    NotCarried,
    Settings,
    add_check,
    listed,
    mapping,
)
from cleargate.starter.imports.promptfoo.assertions import (
    CODE_KINDS,
    SUPPORT,
    Assertion,
    Test,
    check_of,
    kind_of,
)
from cleargate.starter.imports.promptfoo.code_files import CodeFiles, hash_of, is_code_file
from cleargate.starter.imports.promptfoo.prompts import add_prompts
from cleargate.starter.imports.promptfoo.providers import (
    Provider,
    is_request_option,
    model_of,
    read_provider,
)
from cleargate.starter.imports.promptfoo.references import Config, is_file
from cleargate.starter.imports.promptfoo.templates import filled, filled_code, filled_variable
from cleargate.starter.imports.promptfoo.tests import read_tests
from cleargate.suite.fixture_files import TABLES

_TEST_KEYS = {"description", "vars", "assert", "metadata", "options"}
_TEST_KEYS_LEFT = {
    **dict.fromkeys(("threshold", "assertScoringFunction"), "every assertion must hold here"),
    **dict.fromkeys(("provider", "providers", "prompts"), "every test has the suite's target"),
    "providerOutput": "the target is asked; give stored answers with --answers",
    "$ref": "a test must be written out",
}
# These are applied, or are listed with each assertion that they change, or change no result.
_OPTIONS = {"provider", "transform", "postprocess", "rubricPrompt", "disableVarExpansion"}
_OPTIONS |= {"disableDefaultAsserts", "runSerially", "repeat", "disableConversationVar"}
_OPTIONS_LEFT = ("prefix", "suffix", "transformVars", "storeOutputAs", "factuality")
_ONLY_IN_PROMPTFOO = re.compile(
    r"""\bcontext(?:\??\.|\[['"]|\.get\(['"])"""
    r"(prompt|provider|providerResponse|metadata|logProbs|trace)\b"
)
_COMMENT_LINE = re.compile(r"^\s*(#|//|/?\*).*", re.MULTILINE)
_NAMES_TEST = re.compile(r"\btest\b(?!\()")
_MOST_ASSERTIONS = 2000  # of one test


def read_promptfoo(path: Path, settings: Settings) -> Imported:
    value = None if path.suffix.lower() in TABLES else read_document(path).value
    if isinstance(value, dict) and not {"tests", "scenarios", "defaultTest"} & value.keys():
        fix = "Give tests of promptfoo, OpenAI evals, Inspect, deepeval or pydantic-evals."
        raise InputError("this file has no tests.", fix, path)
    config = Config(path, mapping(value))
    found = Imported("promptfoo")
    provider = _add_target(config, settings, found)
    _Reader(config, settings, provider, found, CodeFiles(path, "check_code")).read()
    add_prompts(config, provider, found)
    return found


def _add_target(config: Config, settings: Settings, found: Imported) -> Provider:
    """Returns the first provider, whose model or whose stand-in becomes the target."""
    entries = listed(config.value.get("providers") or config.value.get("targets"))
    provider = read_provider(entries[0], config) if entries else Provider("", {})
    found.target, left = model_of(provider, settings)
    for key in left:
        found.leave(place(config.path), f"the provider's {key}", "set it in suite.yaml")
    if entries and settings.model:
        found.note(f"{settings.model} answers in place of the provider {provider.id[:80]}.")
    elif entries and not found.target:
        found.note(f"The provider {provider.id[:80]} has no equal here.")
    if len(entries) > 1:
        found.note("It takes the first provider. `cleargate compare` tries others.")
    return provider


@dataclass
class _Reader:
    config: Config
    settings: Settings
    provider: Provider
    found: Imported
    code: CodeFiles
    ignored: set[str] = field(default_factory=set)
    """Keys that promptfoo does not know either."""
    unchecked: list[str] = field(default_factory=list)
    """The places of tests that promptfoo always passes."""

    def read(self) -> None:
        path = self.config.path
        for key in ("scenarios", "derivedMetrics", "extensions", "redteam"):
            if self.config.value.get(key):
                self.found.leave(place(path), key, "it is not read")
        try:
            default = self.config.load(self.config.value.get("defaultTest") or {})
        except NotCarried as why:
            self.found.leave(place(path), "defaultTest", why)
            default = {}
        if not isinstance(default, dict):
            raise InputError("defaultTest is not a mapping.", "Give it vars or assert.", path)
        for where, test in read_tests(path, self.found):
            self._add(where, _merged(default, test))
        if self.ignored:
            keys = some(sorted(self.ignored), 20)
            self.found.note(f"These keys of tests are not promptfoo's, and check nothing: {keys}.")
        if self.unchecked:
            places = some(dict.fromkeys(self.unchecked))
            self.found.note(f"Tests with no assertion are skipped: {places}.")
        if f"{SUPPORT}:check" in json.dumps(self.found.fixtures):
            self._add_support()

    def _add_support(self) -> None:
        home, copies = self.code.copies()
        hashes = "".join(f"\n    {name!r}: {hash_of(copy)!r}," for name, copy in copies.items())
        filled_in = f"HOME = {home!r}\nFILES = {{{hashes}\n}}"
        support = template(f"{SUPPORT}.txt").replace('HOME = "."\nFILES = {}', filled_in)
        self.found.files |= {SUPPORT: support, **copies}

    def _add(self, where: str, test: dict[str, Any]) -> None:
        self._report_keys(where, test)
        try:
            inputs = self._inputs(test)
        except NotCarried as why:
            self.found.leave(where, "the whole test", why)
            return
        if not test["assert"]:
            self.unchecked.append(where)
            return
        assertions = self._flattened(where, test["assert"])
        description = as_written(test.get("description"))
        name = description or test.get("name") or f"test-{len(self.found.fixtures) + 1}"
        for input in inputs:
            checks = self._checks(where, assertions, input, test)
            if not any(check.get("gate", True) for check in checks.values()):
                self.found.leave(where, "the whole test", "no assertion that could fail came over")
                continue
            fixture: dict[str, Any] = {"input": input, "checks": checks}
            if description:
                fixture["rationale"] = str(description)
            self.found.add(name, fixture)

    def _report_keys(self, where: str, test: dict[str, Any]) -> None:
        for key in sorted(test.keys() - _TEST_KEYS):
            if key in _TEST_KEYS_LEFT:
                self.found.leave(where, key, _TEST_KEYS_LEFT[key])
            elif key.startswith("config:"):  # a table's column that sets an assertion's key
                self.found.leave(where, key, "it is not applied")
            else:
                self.ignored.add(key)
        for key in sorted(test["options"].keys() - _OPTIONS):
            if key in _OPTIONS_LEFT or is_request_option(key):
                self.found.leave(where, f"options.{key}", "it is not applied")
            else:
                self.ignored.add(f"options.{key}")

    def _inputs(self, test: dict[str, Any]) -> list[dict[str, Any]]:
        """A variable that is a list of texts gives one test for each, as in promptfoo."""
        variables: dict[str, Any] = {}
        for given in test["vars"]:
            if not isinstance(loaded := self.config.load(given), dict):
                raise NotCarried(f"its vars, {str(given)[:80]}, are not a mapping")
            variables |= loaded
        choices = {}
        for name, value in variables.items():
            values = [value]
            is_texts = isinstance(value, list) and value and isinstance(value[0], str)
            if is_texts and not test["options"].get("disableVarExpansion"):
                values = value
            choices[name] = [plain(self.config.load(choice)) for choice in values]
        if prod(map(len, choices.values())) + len(self.found.fixtures) > limits.FIXTURES:
            raise too_many_fixtures(place(self.config.path))
        inputs = []
        for chosen in product(*choices.values()):
            input = dict(zip(choices, chosen, strict=True))
            inputs.append({name: filled_variable(value, input) for name, value in input.items()})
        return inputs

    def _flattened(self, where: str, entries: list[Any]) -> list[Assertion]:
        """Returns the assertions, with those of sets and files in their places."""
        assertions: list[Assertion] = []
        waiting = [(entry, True) for entry in reversed(entries)]
        for _ in range(_MOST_ASSERTIONS):
            if not waiting:
                return assertions
            entry, is_kept = waiting.pop()
            try:
                entry = self.config.load(entry)
            except NotCarried as why:
                self.found.leave(where, "an assertion", why)
                continue
            if mapping(entry).get("type") == "assert-set":
                if "threshold" in entry:
                    self.found.leave(where, "assert-set", "only some of it has to hold")
                    is_kept = False
                entry = listed(entry.get("assert"))
            if isinstance(entry, list):
                waiting += [(member, is_kept) for member in reversed(entry)]
            elif not isinstance(entry, dict):
                self.found.leave(where, "an assertion", "it is not a mapping")
            elif is_kept:
                assertions.append(entry)
        cause = f"a set of assertions holds itself, or more than {_MOST_ASSERTIONS:,} others."
        raise InputError(cause, "Remove the $ref or the file:// that leads back to it.", where)

    def _checks(
        self, where: str, assertions: list[Assertion], input: dict[str, Any], test: dict[str, Any]
    ) -> dict[str, Check]:
        checks: dict[str, Check] = {}
        for assertion in assertions:
            kind = str(assertion.get("type"))
            try:
                add_check(checks, kind, self._check(assertion, input, test))
            except NotCarried as why:
                self.found.leave(where, kind, why)
        return checks

    def _check(self, assertion: Assertion, input: dict[str, Any], test: dict[str, Any]) -> Check:
        options = test["options"]
        if kind_of(assertion) in CODE_KINDS:
            assertion = assertion | self._with_code(assertion, input, test)
        else:
            assertion = assertion | {"value": self._value(assertion, input)}
        transforms = [
            self.provider.written.get("transform"),
            options.get("transform") or options.get("postprocess"),
            assertion.get("transform"),
        ]
        if kind_of(assertion) in ("cost", "latency"):
            transforms = []
        around = Test(
            [self._code(code, "javascript") for code in transforms if code],
            self.provider.parses_answer,
            lambda provider: self._grader(provider or options.get("provider")),
        )
        check = check_of(assertion, around)
        if "judge" in check and options.get("rubricPrompt"):
            raise NotCarried("the test has a rubricPrompt")
        if "similar" in check:
            self.found.note("`similar` uses another embedding model, so look at each pass_mark.")
        if assertion.get("weight") == 0:
            check["gate"] = False
        return check

    def _value(self, assertion: Assertion, input: dict[str, Any]) -> Any:
        def resolved(written: Any) -> Any:
            loaded = self.config.load(written)
            return loaded if is_file(written) else filled(loaded, input)

        value = resolved(assertion.get("value"))
        if isinstance(value, list):
            return list(map(resolved, value))
        if kind_of(assertion).endswith("-json") and isinstance(value, str):
            return parse_yaml(value, self.config.path).value
        return value

    def _with_code(
        self, assertion: Assertion, input: dict[str, Any], test: dict[str, Any]
    ) -> dict[str, Any]:
        """Returns an assertion's code as `value`, and as `context` what it gets beside `vars`."""
        written = assertion.get("value")
        if isinstance(written, str) and not is_file(written):
            written = filled_code(written, input)
        code = self._code(written, kind_of(assertion))
        context = {}
        if assertion.get("config"):
            context["config"] = assertion["config"]
        if _NAMES_TEST.search(self._source(code)):
            about = {key: test[key] for key in ("description", "metadata") if test.get(key)}
            context["test"] = {"vars": input, **about}
        return {"value": code, "context": context or None}

    def _code(self, written: Any, language: str) -> str:
        """Returns the code, or the `file://` of its copy. `language` is that of inline code."""
        if isinstance(written, str) and is_code_file(written):
            code = self.code.add(written)
            is_python = ".py:" in f"{code}:"
        else:
            code = self.config.load(written)
            is_python = language == "python"
        if not isinstance(code, str) or not code.strip():
            raise NotCarried("its code is missing, or is not text")
        if read := _ONLY_IN_PROMPTFOO.search(_COMMENT_LINE.sub("", self._source(code))):
            raise NotCarried(f"its code reads context.{read[1]}, which only promptfoo has")
        if not is_python:
            self.found.note("Its JavaScript needs Node.js wherever the suite runs.")
        return code

    def _source(self, code: str) -> str:
        return self.code.source(code) if is_file(code) else code

    def _grader(self, entry: Any) -> dict[str, Any]:
        unnamed = Provider("", {})
        if self.settings.judge:
            return model_of(unnamed, Settings(self.settings.judge, self.settings.base_url))[0]
        if entry:
            grader = model_of(read_provider(entry, self.config), Settings())[0]
        else:
            # The target's own parameters, such as its response_format, would spoil a judge's reply.
            target = self.found.target
            grader = model_of(unnamed, Settings(target.get("model"), target.get("base_url")))[0]
        if not grader:
            raise NotCarried("no model is known to judge it; add --judge PROVIDER/NAME")
        if not entry:
            self.found.note("The target's model judges its own answers. --judge names another.")
        return grader


def _merged(default: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
    """Returns the test with what `defaultTest` adds. Its `vars` are a list of those two's."""
    merged = default | test
    merged["description"] = test.get("description")
    for key in ("options", "metadata"):
        merged[key] = mapping(default.get(key)) | mapping(test.get(key))
    merged["vars"] = [given for given in (default.get("vars"), test.get("vars")) if given]
    merged["assert"] = listed(test.get("assert"))
    if not merged["options"].get("disableDefaultAsserts"):
        merged["assert"] = [*listed(default.get("assert")), *merged["assert"]]
    return merged
