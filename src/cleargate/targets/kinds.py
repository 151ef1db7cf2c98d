"""The kinds of target, by the key of the suite's target that selects each."""

from collections.abc import Callable
from typing import Any

from cleargate.errors import InputError
from cleargate.suite.load import Suite
from cleargate.targets.agent import Agent
from cleargate.targets.chain import Chain
from cleargate.targets.endpoint import Endpoint
from cleargate.targets.function import Function
from cleargate.targets.prompted import PromptedModel
from cleargate.targets.protocol import Target

KINDS: dict[str, Callable[[Suite], Target[Any]]] = {
    "python": Function,
    "http": Endpoint,
    "chain": Chain,
    "tools": Agent,
    "mcp": Agent,
    "model": PromptedModel,
}


def make_target(suite: Suite) -> Target[Any]:
    if suite.spec.target.response.version and not suite.spec.target.prompt:
        with suite.at("target", "response", "version"):
            cause = "the response's version cannot be checked, as the suite names no version."
            raise InputError(cause, "Set target.prompt, or pass --prompt.")
    return next(kind for key, kind in KINDS.items() if getattr(suite.spec.target, key))(suite)
