"""Tools that are only described. Nothing runs, and the model's call is its answer."""

from pathlib import Path
from typing import Any

import jsonschema_rs

from cleargate.errors import InputError
from cleargate.files.document import plain, read_document
from cleargate.suite.load import Suite
from cleargate.suite.target import is_tool_function
from cleargate.targets.models.protocol import Tool, ToolRequest

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_OPTIONS = ("strict", "cache_control", "input_examples")
"""The keys of a tool that go to the provider as they are written."""
_FORM = "Write {name: …, description: …, parameters: {type: object, …}}."


class Schemas:
    """The entries of `target.tools` that are schemas, or files of them."""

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
        """Why production could not make this call, if it could not."""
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
                tool.parameters, retriever=_refuse
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            cause = f"the schema of {tool.name} is not valid: {str(error).splitlines()[0]}."
            fix = "Follow JSON Schema, with every $ref inside the schema."
            raise InputError(cause, fix) from None


def written_tools(entry: str | dict[str, Any], folder: Path) -> list[Any]:
    """The schemas of one entry. A file may hold one, a list, or a request's `{tools: […]}`."""
    if isinstance(entry, dict):
        return [entry]
    value = plain(read_document(folder / entry).value)
    value = value.get("tools", value) if isinstance(value, dict) else value
    if not value:
        raise InputError(f"{entry} holds no tool.", _FORM)
    return value if isinstance(value, list) else [value]


def _tool(written: Any) -> Tool:
    """From the form of Chat Completions, Responses, Anthropic or MCP."""
    fields = written.get("function", written) if isinstance(written, dict) else None
    if not isinstance(fields, dict) or not (name := fields.get("name")) or type(name) is not str:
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


def _refuse(uri: str) -> Any:
    raise ValueError(f"{uri} is outside the schema")
