"""Adapts users' Python, which was not written for the gate, to its role in a suite.

A function as a target gets a fixture's input. A function as a tool is described to a model by its
docstring and annotations. A pydantic model serves as a contract.
"""

from __future__ import annotations

import copy
import dataclasses
import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args, get_type_hints

from cleargate.application.code import describe, load_code, signature_of
from cleargate.application.project import Project
from cleargate.errors import InputError

Parameters = list[tuple[str, int, bool]]
"""Each one's name, its kind in `inspect`, and whether it has a default."""


@dataclass(frozen=True)
class FunctionCall:
    reference: str
    style: str | None
    """As in `target.arguments`."""
    input: Any
    """It has a Path for each attached file."""
    keywords: dict[str, Any]

    def prepare(self, project: Project) -> Callable[[], Any]:
        # Copies, so that a function which changes its arguments cannot change the next draw.
        input, keywords = copy.deepcopy((self.input, self.keywords))
        return _loaded(project, self.reference, self.style).bound(input, keywords)


def load_function(project: Project, reference: str, style: str | None) -> Parameters:
    project.prepared.pop((reference, style), None)  # a caller may have mocked it since
    parameters = _loaded(project, reference, style).signature.parameters.values()
    return [
        (parameter.name, int(parameter.kind), parameter.default is not parameter.empty)
        for parameter in parameters
    ]


def signature_from(parameters: Parameters) -> inspect.Signature:
    rebuilt = []
    for name, kind, has_default in parameters:
        default = None if has_default else inspect.Parameter.empty
        rebuilt.append(inspect.Parameter(name, kind, default=default))  # type: ignore[arg-type]
    return inspect.Signature(rebuilt)


def require_fit(project: Project, call: FunctionCall) -> None:
    """Raises InputError if the input does not suit the function."""
    call.prepare(project)


def _loaded(project: Project, reference: str, style: str | None) -> _Function:
    key = (reference, style)
    if key not in project.prepared:
        project.prepared[key] = _Function(load_code(reference, project.folder), reference, style)
    function: _Function = project.prepared[key]
    return function


class _Function:
    """With a style, each value gets the type with which its parameter is annotated."""

    def __init__(self, function: Any, name: str, style: str | None) -> None:
        self.signature = signature_of(function, name)
        self._function = function
        self._name = name
        self._style = style
        parameters = self.signature.parameters
        self._first = next(iter(parameters), "")
        self._hints = {key: parameter.annotation for key, parameter in parameters.items()}
        self._builders: dict[str, Callable[[Any], Any]] = {}
        if style is None:
            return
        with suppress(NameError, TypeError):  # such as a name that only type checkers import
            self._hints.update(get_type_hints(inspect.unwrap(function)))
        for key in parameters:
            if builder := _builder_of(self._hints[key]):
                self._builders[key] = builder
        if style == "model" and self._first not in self._builders:
            fix = "Annotate it with a pydantic model or a dataclass; or remove target.arguments."
            raise InputError(f"the first parameter of {name} has no type to build.", fix)

    def bound(self, input: Any, keywords: dict[str, Any]) -> Callable[[], Any]:
        """Returns the function with its arguments. Raises InputError if they do not fit."""
        if self._style is None:
            return partial(self._function, input, **keywords)
        if self._style == "model":
            return partial(self._function, self._typed(self._first, input), **keywords)
        if not isinstance(input, dict):
            fix = f"Write the input as {{{self._first or 'name'}: …}}, or remove target.arguments."
            raise InputError("its input has no keys to give as keywords.", fix)
        for key in input:
            if keywords.get(key) not in (None, []):
                cause = f"{key} is a key of its input, and is given to {self._name} already."
                raise InputError(cause, "Remove it from the input, or from target.settings.")
        keywords = keywords | {key: self._typed(key, value) for key, value in input.items()}
        try:
            self.signature.bind(**keywords)
        except TypeError as error:
            names = ", ".join(self.signature.parameters)
            fix = f"Name the input's keys as its parameters: {names}."
            raise InputError(f"{self._name} cannot be called: {error}.", fix) from None
        return partial(self._function, **keywords)

    def _typed(self, key: str, value: Any) -> Any:
        hint = self._hints.get(key)
        kinds = (hint, *get_args(hint))
        if bytes in kinds:
            value = _with_files_as(value, Path.read_bytes)
        elif str in kinds:
            value = _with_files_as(value, str)
        if key not in self._builders:
            return value
        try:
            return self._builders[key](value)
        except Exception as error:
            if fault := first_fault(error):
                field = ".".join(map(str, [key, *fault["loc"]]))
                cause = f"{field} does not suit {self._name}: {fault['msg']}."
                raise InputError(cause, "Correct the input.") from None
            cause = f"building {key} raised {describe(error)}."
            raise InputError(cause, "Fix the validator, or the input.") from None


def first_fault(error: Exception) -> dict[str, Any] | None:
    """Returns the first fault that pydantic found; None if the error is not pydantic's."""
    errors = getattr(error, "errors", None)
    return errors()[0] if errors and type(error).__module__.startswith("pydantic") else None


def _builder_of(hint: Any) -> Callable[[Any], Any] | None:
    """Returns what makes a value of this type from JSON, if anything can."""
    if hint is inspect.Parameter.empty or isinstance(hint, str):
        return None
    try:
        from pydantic import PydanticUserError, TypeAdapter
    except ImportError:  # the application's own Python has pydantic 1, or none
        has_fields = dataclasses.is_dataclass(hint) or hasattr(hint, "__fields__")
        return (lambda fields: hint(**fields)) if has_fields else None
    try:
        return TypeAdapter(hint).validate_python
    except PydanticUserError:
        return None


def _with_files_as(value: Any, form: Callable[[Path], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _with_files_as(item, form) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_files_as(item, form) for item in value]
    return form(value) if isinstance(value, Path) else value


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
            validated = model.model_validate(arguments)
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                field = ".".join(map(str, fault["loc"]))
                faults.append(f"{field}: {fault['msg']}")
            raise InvalidArguments(f"Invalid arguments. {'; '.join(faults)}") from None
        except Exception as error:  # a validator in the tool's annotations
            raise InputError(f"checking its arguments raised {describe(error)}") from None
        for key in validated.model_fields_set:
            keywords[model.model_fields[key].alias] = getattr(validated, key)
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


def load_model(project: Project, reference: str) -> dict[str, Any]:
    """Returns the model's JSON Schema."""
    model = load_code(reference, project.folder)
    if not (isinstance(model, type) and hasattr(model, "model_json_schema")):
        fix = "Name a subclass of pydantic 2's BaseModel."
        raise InputError(f"{reference} is not a pydantic model.", fix)
    from pydantic import PydanticUserError

    project.prepared[reference] = model
    try:
        return dict(model.model_json_schema())
    except PydanticUserError as error:
        cause = f"{reference} has no JSON Schema: {error.message.splitlines()[0]}"
        raise InputError(cause, "Give its fields JSON types.") from None


def fault_in(project: Project, reference: str, text: str) -> tuple[list[Any], str | None] | None:
    """Returns where the JSON breaks the model, and why; no reason if that field is missing."""
    try:
        project.prepared[reference].model_validate_json(text, strict=True)
    except Exception as error:
        fault = first_fault(error)
        if fault is None:
            raise
        if fault["type"] == "missing":
            return list(fault["loc"]), None
        return list(fault["loc"]), f"{fault['msg']}, not {json.dumps(fault['input'])}"
    return None
