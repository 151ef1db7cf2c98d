"""The JSON body of a request, filled value by value, so that an input can never break out of it."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import TemplateSyntaxError, Undefined, UndefinedError, meta

from cleargate import limits
from cleargate.errors import InputError
from cleargate.suite.prompt import JINJA

_ONE_VALUE = re.compile(r"\{\{((?:(?!\}\}).)*)\}\}", re.DOTALL)
_Fill = Callable[[Mapping[str, Any]], Any]


class RequestTemplate:
    def __init__(self, written: Any) -> None:
        self.names: set[str] = set()
        """The variables that it reads."""
        try:
            self._fill = self._compile(written)
        except TemplateSyntaxError as error:
            mend = "Mend the template. Put literal {{, {% or {# between {% raw %} and {% endraw %}."
            raise InputError(f"template error: {error.message}", mend) from None

    def render(self, variables: Mapping[str, Any]) -> Any:
        try:
            text = json.dumps(self._fill(variables), default=_no_json, allow_nan=False)
        except UndefinedError as error:
            mend = "Add it to the input, or give it a default: {{ name | default('') }}."
            cause = f"the request needs a value that is not there: {error.message}."
            raise InputError(cause, mend) from None
        except Exception as error:  # a template can raise whatever its expressions raise
            cause = f"the request cannot be filled: {error}."
            raise InputError(cause, "Mend the template or the input.") from None
        if len(text) > limits.PROMPT_BYTES:
            cause = f"the request is over {limits.PROMPT_BYTES // limits.MB} MB."
            raise InputError(cause, "Shorten the input.")
        return json.loads(text)

    def _compile(self, written: Any) -> _Fill:
        if isinstance(written, dict):
            fields = {key: self._compile(one) for key, one in written.items()}
            return lambda variables: {key: fill(variables) for key, fill in fields.items()}
        if isinstance(written, list):
            items = [self._compile(one) for one in written]
            return lambda variables: [fill(variables) for fill in items]
        if not isinstance(written, str):
            return lambda variables: written
        self.names |= meta.find_undeclared_variables(JINJA.parse(written))
        if whole := _ONE_VALUE.fullmatch(written):
            return JINJA.compile_expression(whole[1].strip("-"), undefined_to_none=False)
        return JINJA.from_string(written).render


def _no_json(value: Any) -> Any:
    if isinstance(value, Undefined):
        str(value)  # raises the error that names it
    raise TypeError(f"a {type(value).__name__} is no JSON value")
