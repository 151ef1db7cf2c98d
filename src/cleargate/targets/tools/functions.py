"""Python functions as tools, described to the model by their docstrings and annotations."""

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from cleargate.errors import InputError, suggest
from cleargate.suite.checks.parse import as_value
from cleargate.suite.code import describe, load_code
from cleargate.suite.load import Suite
from cleargate.suite.target import is_tool_function
from cleargate.targets.event_loop import Exited, call
from cleargate.targets.function import answer_of
from cleargate.targets.http import NoAnswer, clean
from cleargate.targets.models.protocol import Tool
from cleargate.targets.tools.protocol import Returned, refused


@dataclass(frozen=True, slots=True)
class _Function:
    tool: Tool
    run: Callable[..., Any]
    arguments: type[BaseModel]
    supplied: tuple[str, ...]
    """The parameters that the suite fills, and the model never sees."""


class Functions:
    def __init__(self, suite: Suite) -> None:
        spec = suite.spec.target
        self._settings = spec.settings
        self._functions: dict[str, _Function] = {}
        for index, reference in enumerate(spec.tools):
            if not is_tool_function(reference):
                continue
            with suite.at("target", "tools", index):
                function = _load(reference, suite)
                if self._functions.setdefault(function.tool.name, function) is not function:
                    raise InputError(f"two tools are named {function.tool.name}.", "Rename one.")
        taken = {name for one in self._functions.values() for name in one.supplied}
        for name in spec.settings.keys() - taken:
            with suite.at("target", "settings", name):
                fix = f"Add it as a parameter of a tool. {suggest(name, taken)}"
                raise InputError(f"no tool takes the setting {name!r}.", fix)

    async def open(self) -> list[Tool]:
        return [one.tool for one in self._functions.values()]

    async def call(self, name: str, arguments: dict[str, Any], conversation: str) -> Returned:
        function = self._functions[name]
        known = {"conversation": conversation} | self._settings
        try:
            keywords = _keywords(function.arguments, arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors())
            return refused(f"Invalid arguments. {'; '.join(faults)}")
        except Exception as error:  # a validator in the tool's annotations
            raise NoAnswer(f"checking its arguments raised {describe(error)}") from None
        keywords |= copy.deepcopy({one: known[one] for one in function.supplied})
        try:
            result = await call(function.run, **keywords)
        except Exited as error:
            raise NoAnswer(f"it called {error}") from None
        except Exception as error:
            return refused(clean(f"{type(error).__name__}: {error}"))
        answer = answer_of("null" if result is None else result, 0)
        if answer.text is None:
            raise NoAnswer(answer.flaw)
        value = None if result is None else result if _is_scalar(result) else as_value(answer.text)
        return Returned(answer.text, value)

    async def aclose(self) -> None: ...


def _is_scalar(value: Any) -> bool:
    return type(value) in (bool, int, float)


def _keywords(model: type[BaseModel], arguments: dict[str, Any]) -> dict[str, Any]:
    given = model.model_validate(copy.deepcopy(arguments))
    return {
        str(model.model_fields[key].alias): getattr(given, key) for key in given.model_fields_set
    }


def _load(reference: str, suite: Suite) -> _Function:
    function, name = load_code(reference, suite.folder), reference.rpartition(":")[2]
    if not inspect.isroutine(function):
        raise InputError(f"{reference} is not a function.", "Name a function.")
    parameters = inspect.signature(function).parameters.values()
    if any(one.kind not in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY) for one in parameters):
        cause = f"{reference} has a parameter that a model could not name."
        raise InputError(cause, "Give each one a name, without *, ** or /.")
    own = {"conversation", *suite.spec.target.settings}
    try:
        hints = get_type_hints(function, include_extras=True)
        # By alias, since a tool's parameter may well be called `schema` or `json`.
        fields: dict[str, Any] = {
            f"p{n}": (
                hints.get(one.name, Any),
                Field(... if one.default is one.empty else one.default, alias=one.name),
            )
            for n, one in enumerate(parameters)
            if one.name not in own
        }
        arguments = create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
        schema = arguments.model_json_schema()
    except Exception as error:  # annotations are users' code
        cause = f"the parameters of {reference} have no JSON Schema: {describe(error)[:200]}"
        raise InputError(cause, "Annotate them with JSON types or pydantic models.") from None
    supplied = tuple(one.name for one in parameters if one.name in own)
    tool = Tool(name, inspect.getdoc(function) or "", schema)
    return _Function(tool, function, arguments, supplied)
