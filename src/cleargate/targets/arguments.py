"""Turns a fixture's input into the arguments of a function that was not written for the gate."""

import inspect
from contextlib import suppress
from typing import Any, get_args, get_type_hints

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from cleargate.errors import InputError
from cleargate.suite.attachments import Attachment, with_attachments_as
from cleargate.suite.code import describe


class Arguments:
    """For `target.arguments`. Each value gets the type with which its parameter is annotated."""

    def __init__(self, function: Any, name: str, style: str) -> None:
        self._name, self._style = name, style
        self._signature = inspect.signature(function)
        self._first = next(iter(self._signature.parameters), "")
        self._hints = {key: one.annotation for key, one in self._signature.parameters.items()}
        with suppress(NameError, TypeError):  # such as a name that only type checkers import
            self._hints |= get_type_hints(inspect.unwrap(function))
        self._types: dict[str, TypeAdapter[Any]] = {}
        for key in self._signature.parameters:
            hint = self._hints[key]
            if hint is not inspect.Parameter.empty and not isinstance(hint, str):
                with suppress(PydanticUserError):
                    self._types[key] = TypeAdapter(hint)
        if style == "model" and self._first not in self._types:
            fix = "Annotate it with a pydantic model or a dataclass; or remove target.arguments."
            raise InputError(f"the first parameter of {name} has no type to build.", fix)

    def of(self, input: Any, keywords: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The positional and the keyword arguments. Raises InputError if they do not fit."""
        if self._style == "model":
            return [self._typed(self._first, input)], keywords
        if not isinstance(input, dict) or isinstance(input, Attachment):
            fix = f"Write the input as {{{self._first or 'name'}: …}}, or remove target.arguments."
            raise InputError("its input has no keys to give as keywords.", fix)
        if both := [key for key in input if keywords.get(key) not in (None, [])]:
            cause = f"{both[0]} is a key of its input, and is given to {self._name} already."
            raise InputError(cause, "Remove it from the input, or from target.settings.")
        keywords = keywords | {key: self._typed(key, one) for key, one in input.items()}
        try:
            self._signature.bind(**keywords)
        except TypeError as error:
            fix = (
                f"Name the input's keys as its parameters: {', '.join(self._signature.parameters)}."
            )
            raise InputError(f"{self._name} cannot be called: {error}.", fix) from None
        return [], keywords

    def _typed(self, key: str, value: Any) -> Any:
        hint = self._hints.get(key)
        kinds = (hint, *get_args(hint))
        value = with_attachments_as(
            value, lambda f: f.read() if bytes in kinds else str(f.path) if str in kinds else f.path
        )
        try:
            return self._types[key].validate_python(value) if key in self._types else value
        except ValidationError as error:
            first = error.errors()[0]
            cause = f"{'.'.join(map(str, [key, *first['loc']]))} does not suit {self._name}"
            raise InputError(f"{cause}: {first['msg']}.", "Correct the input.") from None
        except Exception as error:  # a user's validator
            cause = f"building {key} raised {describe(error)}."
            raise InputError(cause, "Fix the validator, or the input.") from None
