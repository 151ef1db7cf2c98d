"""The kinds of named check that a suite can write: the built-in ones, and those of plugins."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import Field, TypeAdapter

from cleargate.model.fingerprint import fingerprint
from cleargate.suite.checks.check import CheckFunction
from cleargate.suite.checks.judge import Judge
from cleargate.suite.checks.matchers import Matcher, fields_test
from cleargate.suite.checks.preference import build_judge
from cleargate.suite.checks.similar import Similar
from cleargate.suite.entry_points import CHECK_GROUP, Plugin, as_invalid_value, find_plugin
from cleargate.suite.model_spec import ModelSpec
from cleargate.suite.section import LoadedOnUse


def _build_itself(settings: Any, folder: Path) -> CheckFunction:
    test: CheckFunction = settings.build(folder)
    return test


class Kind(NamedTuple):
    argument: Any
    """The type of the value that is written after the kind's key."""
    about: str
    """Its description in the suite's JSON Schema."""
    build: Callable[[Any, Path], CheckFunction] = _build_itself
    """Makes the test from that value and the suite's folder."""


def _settings(name: str) -> Any:
    """Returns the type for a class of this package, given as `module:Class`."""
    return Annotated[Any, LoadedOnUse(f"cleargate.suite.checks.{name}")]


KINDS = {
    "fields": Kind(
        Annotated[dict[str, Matcher], Field(min_length=1)],
        "Matchers, as in `expect`.",
        lambda matchers, folder: fields_test(matchers),
    ),
    "text": Kind(_settings("text:TextCheck"), "What the answer says."),
    "tools": Kind(_settings("tools:ToolsCheck"), "Which tools were called, and how."),
    "retrieval": Kind(
        _settings("retrieval:RetrievalCheck"), "Which passages were found and cited."
    ),
    "limits": Kind(_settings("budget:LimitsCheck"), "The most seconds and dollars for an answer."),
    "python": Kind(_settings("own_code:PythonCheck"), "file.py:function, a check of your own."),
    "judge": Kind(
        _settings("judge:JudgeCheck"),
        "A model with a rubric. By default it only reports.",
        build_judge,
    ),
    "similar": Kind(
        _settings("similar:SimilarCheck"), "Nearness in meaning to a text, or to `baseline`."
    ),
}


def build_test(key: str, value: Any, folder: Path) -> CheckFunction:
    """Returns the test that a check writes under this key."""
    if key not in KINDS:
        # A plugin's rules get a copy, so that they cannot change what the next check sees.
        rules: CheckFunction = value
        return lambda context: rules(deepcopy(context))
    test = KINDS[key].build(value, folder)
    if isinstance(test, Judge | Similar) and test.spec.plugin_release:
        # Stored replies are found by the fingerprint, and another version's must not be.
        return replace(test, fingerprint=fingerprint([test.fingerprint, test.spec.plugin_release]))
    return test


def check_plugin(key: str) -> Plugin | None:
    """Returns the plugin for this key of a check, if any. Raises ValueError, as validators do."""
    with as_invalid_value():
        plugin = find_plugin(CHECK_GROUP, key)
        if plugin:
            _require_rules(plugin)
    return plugin


def read_rules(plugin: Plugin, written: Any) -> Any:
    """Returns the plugin's rules as a suite wrote them. An error's place starts with its key."""
    rules = plugin.value
    adapter = TypeAdapter(dict[str, rules])  # type: ignore[valid-type]
    return adapter.validate_python({plugin.name: written})[plugin.name]


def plugin_releases(kinds: Mapping[str, Any]) -> dict[str, str]:
    """Returns the package and version behind each of a check's kinds that needs a plugin."""
    plugins = {key: find_plugin(CHECK_GROUP, key) for key in kinds if key not in KINDS}
    plugins |= {key: spec.plugin for key, spec in kinds.items() if isinstance(spec, ModelSpec)}
    return {key: plugin.release for key, plugin in plugins.items() if plugin}


def _require_rules(plugin: Plugin) -> None:
    from cleargate.suite.checks.rules import Rules

    rules = plugin.value
    if not (isinstance(rules, type) and issubclass(rules, Rules)):
        raise plugin.unusable("is not a kind of check", "Subclass cleargate.plugins.Rules.")
    if "scale" in rules.model_fields:
        raise plugin.unusable("has the key scale, which is for graded checks", "Rename that key.")
