"""An agent's Python tools."""

import asyncio
import json
from typing import Any

from cleargate.application.jobs import Result
from cleargate.application.model_calls import Calls
from cleargate.application.tools import InvalidArguments, ToolFunction, ToolFunctionCall, load_tool
from cleargate.errors import InputError, suggest
from cleargate.suite.checks.parse import as_value
from cleargate.suite.load import Suite
from cleargate.suite.target import is_tool_function
from cleargate.targets.http import NoAnswer, clean
from cleargate.targets.models.protocol import Tool
from cleargate.targets.tools.protocol import Returned, refused
from cleargate.targets.traced import calls_in


class Functions:
    def __init__(self, suite: Suite) -> None:
        spec = suite.spec.target
        self._host = suite.host
        self._settings = spec.settings
        self._price = spec.price
        self._tools: dict[str, ToolFunction] = {}
        for index, reference in enumerate(spec.tools):
            if not is_tool_function(reference):
                continue
            with suite.at("target", "tools", index):
                tool = self._host.load(load_tool, reference, ("conversation", *spec.settings))
                if self._tools.setdefault(tool.name, tool) is not tool:
                    raise InputError(f"two tools are named {tool.name}.", "Rename one.")
        taken = {name for tool in self._tools.values() for name in tool.supplied}
        for name in spec.settings.keys() - taken:
            with suite.at("target", "settings", name):
                fix = f"Add it as a parameter of a tool. {suggest(name, taken)}"
                raise InputError(f"no tool takes the setting {name!r}.", fix)

    async def open(self) -> list[Tool]:
        return [Tool(name, tool.description, tool.schema) for name, tool in self._tools.items()]

    async def call(self, name: str, arguments: dict[str, Any], conversation: str) -> Returned:
        tool, seen = self._tools[name], Calls()
        known = {"conversation": conversation} | self._settings
        supplied = {parameter: known[parameter] for parameter in tool.supplied}
        try:
            result = await self._host.call(ToolFunctionCall(tool, arguments, supplied), seen)
        except InvalidArguments as error:
            return refused(error.cause)
        except InputError as error:
            raise NoAnswer(error.cause) from None
        finally:
            seen.is_open = False
        return _returned(result)._replace(
            calls=calls_in(seen.take(), self._price),
            strays=calls_in(self._host.project.strays.take(unfinished=False), self._price),
        )

    async def aclose(self) -> None:
        await asyncio.to_thread(self._host.close)


def _returned(result: Result) -> Returned:
    """Raises NoAnswer for what no model could be told."""
    if fault := result.error or result.flaw:
        raise NoAnswer(fault)
    if result.has_exited:
        raise NoAnswer(f"it called {result.message.partition(': ')[2]}")
    if result.exception:
        return refused(clean(result.message))
    if result.text is None:
        return Returned("null", None)
    is_scalar = result.is_json and not result.text.startswith(("{", "[", '"'))
    return Returned(result.text, json.loads(result.text) if is_scalar else as_value(result.text))
