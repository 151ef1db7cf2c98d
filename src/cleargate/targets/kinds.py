"""The kinds of target, by the key of the suite's target that selects each."""

from pkgutil import resolve_name
from typing import Any

from cleargate.errors import InputError
from cleargate.suite.load import Suite
from cleargate.targets.protocol import Target

KINDS = {
    "python": "cleargate.targets.function:Function",
    "http": "cleargate.targets.endpoint:Endpoint",
    "chain": "cleargate.targets.chain:Chain",
    "tools": "cleargate.targets.agent:Agent",
    "mcp": "cleargate.targets.agent:Agent",
    "model": "cleargate.targets.prompted:PromptedModel",
}
"""The classes stand here by name, so that a run imports only its own."""


def make_target(suite: Suite) -> Target[Any]:
    spec = suite.spec.target
    if spec.response.version and not spec.prompt:
        with suite.at("target", "response", "version"):
            cause = "the response's version cannot be checked, as the suite names no version."
            raise InputError(cause, "Set target.prompt, or pass --prompt.")
    class_name = next(name for key, name in KINDS.items() if getattr(spec, key))
    target: Target[Any] = resolve_name(class_name)(suite)
    return target
