"""Reads promptfoo's config, or a file of its tests in YAML, JSON or a table."""

import json
import re
from dataclasses import dataclass, field
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.errors import InputError, place, short_list
from cleargate.files.document import as_written, parse_yaml, plain, read_document, too_many_fixtures
from cleargate.starter import template
from cleargate.starter.imports.imported_suite import (
    Check,
    ImportedSuite,
    ImportSettings,
    NotCarried,
    add_check,
    listed,
)
from cleargate.starter.imports.promptfoo.assertions import (
    CODE_KINDS,
    SUPPORT,
    Assertion,
    AssertionContext,
    check_of,
    kind_of,
)
from cleargate.starter.imports.promptfoo.code_files import CodeFiles, hash_of, is_code_file
from cleargate.starter.imports.promptfoo.config import (
    Config,
    filled,
    filled_code,
    filled_variable,
    is_file,
    read_tests,
)
from cleargate.starter.imports.promptfoo.target import (
    Provider,
    add_prompts,
    add_target,
    is_request_option,
    model_of,
    read_provider,
)
from cleargate.suite.fixture_files import TABLES
from cleargate.traces.values import mapping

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


def read_promptfoo(path: Path, settings: ImportSettings) -> ImportedSuite:
    value = None
    if path.suffix.lower() not in TABLES:
        value = read_document(path).value
    if isinstance(value, dict) and not {"tests", "scenarios", "defaultTest"} & value.keys():
        fix = "Give tests of promptfoo, OpenAI evals, Inspect, deepeval or pydantic-evals."
        raise InputError("this file has no tests.", fix, path)
    config = Config(path, mapping(value))
    suite = ImportedSuite("promptfoo")
    provider = add_target(config, settings, suite)
    _TestReader(config, settings, provider, suite, CodeFiles(path, "check_code")).read()
    add_prompts(config, provider, suite)
    return suite


@dataclass
class _TestReader:
    """Adds a config's tests to the suite, as fixtures."""

    config: Config
    settings: ImportSettings
    provider: Provider
    suite: ImportedSuite
    code: CodeFiles
    ignored: set[str] = field(default_factory=set)
    """Keys that promptfoo does not know either."""
    unchecked: list[str] = field(default_factory=list)
    """The places of tests that promptfoo always passes."""

    def read(self) -> None:
        path = self.config.path
        for key in ("scenarios", "derivedMetrics", "extensions", "redteam"):
            if self.config.value.get(key):
                self.suite.leave_out(place(path), key, "it is not read")
        try:
            default = self.config.load(self.config.value.get("defaultTest") or {})
        except NotCarried as why:
            self.suite.leave_out(place(path), "defaultTest", why)
            default = {}
        if not isinstance(default, dict):
            raise InputError("defaultTest is not a mapping.", "Give it vars or assert.", path)
        for where, test in read_tests(path, self.suite):
            self._add(where, _merged(default, test))
        if self.ignored:
            keys = short_list(sorted(self.ignored), 20)
            self.suite.note(f"These keys of tests are not promptfoo's, and check nothing: {keys}.")
        if self.unchecked:
            places = short_list(dict.fromkeys(self.unchecked))
            self.suite.note(f"Tests with no assertion are skipped: {places}.")
        if f"{SUPPORT}:check" in json.dumps(self.suite.fixtures):
            self._add_support()

    def _add_support(self) -> None:
        home, copies = self.code.copies()
        hashes = "".join(f"\n    {name!r}: {hash_of(copy)!r}," for name, copy in copies.items())
        filled_in = f"HOME = {home!r}\nFILES = {{{hashes}\n}}"
        support = template(f"{SUPPORT}.txt").replace('HOME = "."\nFILES = {}', filled_in)
        self.suite.files |= {SUPPORT: support, **copies}

    def _add(self, where: str, test: dict[str, Any]) -> None:
        self._report_keys(where, test)
        try:
            inputs = self._inputs(test)
        except NotCarried as why:
            self.suite.leave_out(where, "the whole test", why)
            return
        if not test["assert"]:
            self.unchecked.append(where)
            return
        assertions = self._flattened(where, test["assert"])
        description = as_written(test.get("description"))
        name = description or test.get("name") or f"test-{len(self.suite.fixtures) + 1}"
        for input in inputs:
            checks = self._checks(where, assertions, input, test)
            if not any(check.get("gate", True) for check in checks.values()):
                self.suite.leave_out(
                    where, "the whole test", "no assertion that could fail came over"
                )
                continue
            fixture: dict[str, Any] = {"input": input, "checks": checks}
            if description:
                fixture["rationale"] = str(description)
            self.suite.add(name, fixture)

    def _report_keys(self, where: str, test: dict[str, Any]) -> None:
        for key in sorted(test.keys() - _TEST_KEYS):
            if key in _TEST_KEYS_LEFT:
                self.suite.leave_out(where, key, _TEST_KEYS_LEFT[key])
            elif key.startswith("config:"):  # a table's column that sets an assertion's key
                self.suite.leave_out(where, key, "it is not applied")
            else:
                self.ignored.add(key)
        for key in sorted(test["options"].keys() - _OPTIONS):
            if key in _OPTIONS_LEFT or is_request_option(key):
                self.suite.leave_out(where, f"options.{key}", "it is not applied")
            else:
                self.ignored.add(f"options.{key}")

    def _inputs(self, test: dict[str, Any]) -> list[dict[str, Any]]:
        """Returns the test's inputs. As in promptfoo, a list of texts gives one for each text."""
        variables: dict[str, Any] = {}
        for given in test["vars"]:
            loaded = self.config.load(given)
            if not isinstance(loaded, dict):
                raise NotCarried(f"its vars, {str(given)[:80]}, are not a mapping")
            variables |= loaded
        choices = {}
        for name, value in variables.items():
            values = [value]
            is_texts = isinstance(value, list) and value and isinstance(value[0], str)
            if is_texts and not test["options"].get("disableVarExpansion"):
                values = value
            choices[name] = [plain(self.config.load(choice)) for choice in values]
        if prod(map(len, choices.values())) + len(self.suite.fixtures) > limits.FIXTURES:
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
                self.suite.leave_out(where, "an assertion", why)
                continue
            if mapping(entry).get("type") == "assert-set":
                if "threshold" in entry:
                    self.suite.leave_out(where, "assert-set", "only some of it has to hold")
                    is_kept = False
                entry = listed(entry.get("assert"))
            if isinstance(entry, list):
                waiting += [(member, is_kept) for member in reversed(entry)]
            elif not isinstance(entry, dict):
                self.suite.leave_out(where, "an assertion", "it is not a mapping")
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
                self.suite.leave_out(where, kind, why)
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
        context = AssertionContext(
            [self._code(code, "javascript") for code in transforms if code],
            self.provider.parses_answer,
            lambda provider: self._grader(provider or options.get("provider")),
        )
        check = check_of(assertion, context)
        if "judge" in check and options.get("rubricPrompt"):
            raise NotCarried("the test has a rubricPrompt")
        if "similar" in check:
            self.suite.note("`similar` uses another embedding model, so look at each pass_mark.")
        if assertion.get("weight") == 0:
            check["gate"] = False
        return check

    def _value(self, assertion: Assertion, input: dict[str, Any]) -> Any:
        def resolved(written: Any) -> Any:
            loaded = self.config.load(written)
            if is_file(written):
                return loaded
            return filled(loaded, input)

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
        without_comments = _COMMENT_LINE.sub("", self._source(code))
        if read := _ONLY_IN_PROMPTFOO.search(without_comments):
            raise NotCarried(f"its code reads context.{read[1]}, which only promptfoo has")
        if not is_python:
            self.suite.note("Its JavaScript needs Node.js wherever the suite runs.")
        return code

    def _source(self, code: str) -> str:
        return self.code.source(code) if is_file(code) else code

    def _grader(self, entry: Any) -> dict[str, Any]:
        """Returns the judge's model: `--judge`, else the provider `entry`, else the target's."""
        if self.settings.judge:
            return _model_keys(self.settings.judge, self.settings.base_url)
        if entry:
            grader, _ = model_of(read_provider(entry, self.config), ImportSettings())
        else:
            # The target's own parameters, such as its response_format, would spoil a judge's reply.
            target = self.suite.target
            grader = _model_keys(target.get("model"), target.get("base_url"))
        if not grader:
            raise NotCarried("no model is known to judge it; add --judge PROVIDER/NAME")
        if not entry:
            self.suite.note("The target's model judges its own answers. --judge names another.")
        return grader


def _model_keys(model: str | None, base_url: str | None) -> dict[str, Any]:
    """Returns the keys of a model that has only promptfoo's default parameters."""
    keys, _ = model_of(Provider("", {}), ImportSettings(model, base_url))
    return keys


def _merged(default: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
    """Returns the test with what `defaultTest` adds. Its `vars` become a list of both."""
    merged = default | test
    merged["description"] = test.get("description")
    for key in ("options", "metadata"):
        merged[key] = mapping(default.get(key)) | mapping(test.get(key))
    merged["vars"] = [given for given in (default.get("vars"), test.get("vars")) if given]
    merged["assert"] = listed(test.get("assert"))
    if not merged["options"].get("disableDefaultAsserts"):
        merged["assert"] = [*listed(default.get("assert")), *merged["assert"]]
    return merged
