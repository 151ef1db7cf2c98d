"""`python`: a user's own function as a check."""

import copy
import inspect
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

from pydantic import Field

from cleargate.application.code import keywords_of, load_code, require_keywords, signature_of
from cleargate.errors import InputError
from cleargate.model.answer import PASSED, Outcome
from cleargate.model.value import value_class
from cleargate.redaction import redact
from cleargate.suite.checks.check import REFERENCE, CheckContext, CheckFunction
from cleargate.suite.checks.differences import show
from cleargate.suite.model_spec import Data
from cleargate.suite.section import Settings, Text

_OFFERED = ("input", "text", "tool_calls", "sources", "steps", REFERENCE)
_LARGEST_MARK = 1e100  # so that squares stay finite
_SIGNATURE_HELP = (
    f"It gets the output, then by name any of {', '.join(_OFFERED)} and its own settings."
)


class PythonCheck(Settings):
    function: Text
    """file.py:name. It returns True; False, or a failure's reason as text; or a mark."""
    settings: Data = Field(default_factory=dict)
    """Keyword arguments for it."""

    @classmethod
    def expand(cls, value: Any) -> Any:
        return {"function": value} if isinstance(value, str) else value

    def build(self, folder: Path) -> CheckFunction:
        function = load_code(self.function, folder)
        if inspect.iscoroutinefunction(function):
            raise InputError(f"{self.function} is async.", "Write a check as a plain function.")
        signature = signature_of(function, self.function)
        wanted = [name for name in keywords_of(signature) if name in _OFFERED]
        require_keywords(signature, self.function, [*wanted, *self.settings], _SIGNATURE_HELP)
        needs: frozenset[str] = frozenset()
        if REFERENCE in wanted and REFERENCE not in self.settings:
            parameter = signature.parameters[REFERENCE]
            if parameter.default is parameter.empty:
                needs = frozenset([REFERENCE])
        return _OwnCheck(self, function, tuple(wanted), needs)


@value_class
class _OwnCheck:
    spec: PythonCheck
    function: Callable[..., Any]
    keywords: tuple[str, ...]
    needs: frozenset[str]

    def __call__(self, context: CheckContext) -> Outcome:
        offered = {}
        for name in self.keywords:
            if name == "input":
                offered[name] = context.input
            elif name != REFERENCE:
                offered[name] = getattr(context.answer, name)
            elif name in context.named_values:
                offered[name] = context.named_values[name]
        # Copies, so that a check cannot change what the next one sees.
        output, keywords = copy.deepcopy((context.output, offered | self.spec.settings))
        return self._outcome(self.function(output, **keywords))

    def _outcome(self, result: Any) -> Outcome:
        if getattr(result, "shape", None) == ():  # numpy's booleans and numbers
            result = result.item()
        if result is True:
            return PASSED
        if result is False:
            return Outcome(False, f"{self.spec.function} returned False")
        if isinstance(result, Real | Decimal):
            mark = float(result)
            if abs(mark) < _LARGEST_MARK:
                return Outcome(True, mark=mark)
            return Outcome(None, f"{self.spec.function} returned {mark}, which cannot be a mark")
        if isinstance(result, str) and result.strip():
            # Secrets go first, as the cut could leave half of one.
            return Outcome(False, redact(result.encode(errors="replace").decode())[:500])
        returned = f"{self.spec.function} returned {show(result)}"
        return Outcome(None, f"{returned}, not True, False, a reason or a number")
