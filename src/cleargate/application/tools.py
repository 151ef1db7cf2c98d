"""Python functions as tools, described to a model by their docstrings and annotations."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, get_type_hints

from cleargate.application.code import describe, load_code
from cleargate.application.project import Project
from cleargate.errors import InputError


class InvalidArguments(InputError):
    """The model's arguments do not fit the tool, and it should be told so."""


@dataclass(frozen=True)
class ToolFunction:
    reference: str
    description: str
    schema: dict[str, Any]
    supplied: tuple[str, ...]
    """The parameters that the suite fills, and the model never sees."""

    @property
    def name(self) -> str:
        return self.reference.rpartition(":")[2]


@dataclass(frozen=True)
class ToolFunctionCall:
    tool: ToolFunction
    arguments: dict[str, Any]
    """As the model gave them."""
    supplied: dict[str, Any]

    def prepare(self, project: Project) -> Callable[[], Any]:
        from pydantic import ValidationError

        function, model = project.prepared[self.tool.reference, self.tool.supplied]
        arguments, keywords = copy.deepcopy((self.arguments, self.supplied))
        try:
            given = model.model_validate(arguments)
        except ValidationError as error:
            faults = [f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in error.errors()]
            raise InvalidArguments(f"Invalid arguments. {'; '.join(faults)}") from None
        except Exception as error:  # a validator in the tool's annotations
            raise InputError(f"checking its arguments raised {describe(error)}") from None
        for key in given.model_fields_set:
            keywords[model.model_fields[key].alias] = getattr(given, key)
        return partial(function, **keywords)


def load_tool(project: Project, reference: str, offered: tuple[str, ...]) -> ToolFunction:
    """`offered` are the names of the parameters that the suite can fill."""
    function = load_code(reference, project.folder)
    if not inspect.isroutine(function):
        raise InputError(f"{reference} is not a function.", "Name a function.")
    parameters = inspect.signature(function).parameters
    nameable = (inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY)
    if any(parameter.kind not in nameable for parameter in parameters.values()):
        cause = f"{reference} has a parameter that a model could not name."
        raise InputError(cause, "Give each one a name, without *, ** or /.")
    supplied = tuple(name for name in parameters if name in offered)
    try:
        model = _model_of_arguments(function, reference.rpartition(":")[2], supplied)
        schema = model.model_json_schema()
    except ImportError:
        cause = f"{reference} is a tool, and its Python has no pydantic 2 to describe it with."
        raise InputError(cause, "Install pydantic 2 there.") from None
    except Exception as error:  # annotations are users' code
        cause = f"the parameters of {reference} have no JSON Schema: {describe(error)[:200]}"
        raise InputError(cause, "Annotate them with JSON types or pydantic 2 models.") from None
    project.prepared[reference, supplied] = (function, model)
    return ToolFunction(reference, inspect.getdoc(function) or "", schema, supplied)


def _model_of_arguments(function: Any, name: str, supplied: tuple[str, ...]) -> Any:
    from pydantic import ConfigDict, Field, create_model

    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for number, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name not in supplied:
            default = ... if parameter.default is parameter.empty else parameter.default
            # By alias, since a tool's parameter may well be called `schema` or `json`.
            field = Field(default, alias=parameter.name)
            fields[f"p{number}"] = (hints.get(parameter.name, Any), field)
    return create_model(name, __config__=ConfigDict(extra="forbid"), **fields)
