"""Calls a function that was not written for the gate, with a fixture's input."""

from __future__ import annotations

import copy
import dataclasses
import inspect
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
    return [(given.name, int(given.kind), given.default is not given.empty) for given in parameters]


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
        if both := [key for key in input if keywords.get(key) not in (None, [])]:
            cause = f"{both[0]} is a key of its input, and is given to {self._name} already."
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
            if first := first_fault(error):
                cause = f"{'.'.join(map(str, [key, *first['loc']]))} does not suit {self._name}"
                raise InputError(f"{cause}: {first['msg']}.", "Correct the input.") from None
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
