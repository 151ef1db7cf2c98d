"""The tools that a suite lists under `target.tools`, as Python functions or as schemas."""

import asyncio
import json
from pathlib import Path
from typing import Any

import jsonschema_rs

from cleargate.application.adapters import (
    InvalidArguments,
    ToolFunction,
    ToolFunctionCall,
    load_tool,
)
from cleargate.application.jobs import Result
from cleargate.application.model_calls import Calls
from cleargate.errors import InputError, suggest
from cleargate.files.document import plain, read_document
from cleargate.suite.checks.parse import as_value
from cleargate.suite.load import Suite
from cleargate.suite.target import is_tool_function
from cleargate.targets.application_answer import calls_in
from cleargate.targets.http import NoAnswer, clean
from cleargate.targets.models.protocol import Tool, ToolRequest
from cleargate.targets.tools import ToolOutput, refused
from cleargate.traces.values import mapping

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_OPTIONS = ("strict", "cache_control", "input_examples")
"""The keys of a tool that go to the provider as they are written."""
_FORM = "Write {name: …, description: …, parameters: {type: object, …}}."


class FunctionTools:
    """The entries of `target.tools` that are Python functions."""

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

    async def call(self, name: str, arguments: dict[str, Any], conversation: str) -> ToolOutput:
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
        return _output_of(result)._replace(
            calls=calls_in(seen.take(), self._price),
            strays=calls_in(self._host.project.strays.take(unfinished=False), self._price),
        )

    async def aclose(self) -> None:
        await asyncio.to_thread(self._host.close)


def _output_of(result: Result) -> ToolOutput:
    """Raises NoAnswer for what no model could be told."""
    if fault := result.error or result.flaw:
        raise NoAnswer(fault)
    if result.has_exited:
        raise NoAnswer(f"it called {result.message.partition(': ')[2]}")
    if result.exception:
        return refused(clean(result.message))
    if result.text is None:
        return ToolOutput("null", None)
    is_scalar = result.is_json and not result.text.startswith(("{", "[", '"'))
    value = json.loads(result.text) if is_scalar else as_value(result.text)
    return ToolOutput(result.text, value)


class SchemaTools:
    """The entries of `target.tools` that are schemas, or files of them.

    These tools are only described. Nothing runs, and the model's call is its answer.
    """

    def __init__(self, suite: Suite) -> None:
        self.tools: dict[str, Tool] = {}
        self._validators: dict[str, jsonschema_rs.Validator] = {}
        for index, entry in enumerate(suite.spec.target.tools):
            if is_tool_function(entry):
                continue
            with suite.at("target", "tools", index):
                for written in written_tools(entry, suite.folder):
                    self._add(_tool(written))

    def breach(self, request: ToolRequest) -> str | None:
        """Returns why production could not make this call, if it could not."""
        called = f"the model called {request.name} with invalid arguments"
        if not isinstance(request.arguments, dict):
            return f"{called}: they are no JSON object"
        for error in self._validators[request.name].iter_errors(request.arguments):
            place = ".".join(map(str, error.instance_path))
            return ": ".join(filter(None, [called, place, error.message[:200]]))
        return None

    def _add(self, tool: Tool) -> None:
        if self.tools.setdefault(tool.name, tool) is not tool:
            raise InputError(f"two tools are named {tool.name}.", "Rename one.")
        try:
            self._validators[tool.name] = jsonschema_rs.validator_for(
                tool.parameters, retriever=_refuse_to_fetch
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            cause = f"the schema of {tool.name} is not valid: {str(error).splitlines()[0]}."
            fix = "Follow JSON Schema, with every $ref inside the schema."
            raise InputError(cause, fix) from None


def written_tools(entry: str | dict[str, Any], folder: Path) -> list[Any]:
    """Returns an entry's schemas. A file may hold one, a list, or a request's `{tools: […]}`."""
    if isinstance(entry, dict):
        return [entry]
    value = plain(read_document(folder / entry).value)
    if isinstance(value, dict):
        value = value.get("tools", value)
    if not value:
        raise InputError(f"{entry} holds no tool.", _FORM)
    return value if isinstance(value, list) else [value]


def _tool(written: Any) -> Tool:
    """Returns the tool, from the form of Chat Completions, Responses, Anthropic or MCP."""
    fields = mapping(mapping(written).get("function", written))
    name = fields.get("name")
    if not name or type(name) is not str:
        raise InputError("a tool has no name.", _FORM)
    if fields.get("type") not in (None, "function", "custom"):
        cause = f"the tool {name} has the type {fields['type']}, which the provider runs itself."
        raise InputError(cause, "Move it to params.tools.")
    known = {"name", "description", "type", "title", "annotations", "outputSchema", "_meta"}
    if unknown := sorted(fields.keys() - {*known, *_SCHEMA_KEYS, *_OPTIONS}):
        raise InputError(f"the tool {name} has the unknown key {unknown[0]!r}.", _FORM)
    schemas = [fields[key] for key in _SCHEMA_KEYS if fields.get(key) is not None]
    schema = schemas[0] if schemas else {"type": "object", "properties": {}}
    if not isinstance(schema, dict):
        raise InputError(f"the parameters of the tool {name} are not a JSON Schema.", _FORM)
    options = {key: fields[key] for key in _OPTIONS if key in fields}
    return Tool(name, str(fields.get("description") or ""), schema, options)


def _refuse_to_fetch(uri: str) -> Any:
    raise ValueError(f"{uri} is outside the schema")
