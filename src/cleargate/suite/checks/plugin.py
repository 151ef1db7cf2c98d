"""The checks that other packages add, or whose model they provide."""

from collections.abc import Mapping
from typing import Any

from pydantic import TypeAdapter

from cleargate.suite.checks.kinds import KINDS
from cleargate.suite.checks.question import Rules
from cleargate.suite.entry_points import CHECK_GROUP, Plugin, as_invalid_value, find_plugin
from cleargate.suite.model_spec import ModelSpec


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
    rules = plugin.value
    if not (isinstance(rules, type) and issubclass(rules, Rules)):
        raise plugin.unusable("is not a kind of check", "Subclass cleargate.plugins.Rules.")
    if "scale" in rules.model_fields:
        raise plugin.unusable("has the key scale, which is for graded checks", "Rename that key.")
