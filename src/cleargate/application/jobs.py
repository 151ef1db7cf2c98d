"""What a host is asked to do with users' code, and what comes back. All of it can be pickled."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any, Protocol
from uuid import UUID

from cleargate import limits
from cleargate.application.code import describe
from cleargate.application.model_calls import Exchange
from cleargate.application.project import Project
from cleargate.redaction import redact


class Call(Protocol):
    def prepare(self, project: Project) -> Callable[[], Any]:
        """Returns the user's function with its arguments. Raises InputError if they do not fit."""


class Exited(Exception):
    """A function tried to end the process, which must not choose the gate's exit code."""


@dataclass(frozen=True)
class Result:
    """What came of one call. If no text, flaw, exception or error is set, it returned None."""

    text: str | None = None
    """What it returned: text as it is, and any other value as JSON."""
    is_json: bool = False
    flaw: str | None = None
    """Why what it returned is of no use."""
    exception: str | None = None
    """What it raised, with the place."""
    message: str = ""
    """What it raised, without the place, as a model would be told."""
    has_exited: bool = False
    error: str | None = None
    """Why it never came to an end."""
    seconds: float | None = None
    exchanges: tuple[Exchange, ...] = ()

    @classmethod
    def of_exception(cls, error: Exception) -> Result:
        message = f"{type(error).__name__}: {error}"
        return cls(exception=describe(error), message=message, has_exited=isinstance(error, Exited))

    @classmethod
    def of_value(cls, value: Any, seconds: float) -> Result:
        if value is None:
            return cls(seconds=seconds)
        is_json = not isinstance(value, str)
        try:
            text = json.dumps(value, ensure_ascii=False, default=_jsonable) if is_json else value
        except Exception as error:  # the value's own methods run here
            flaw = f"the function's result is not JSON: {redact(str(error))[:200]}"
            return cls(flaw=flaw, seconds=seconds)
        if len(text) > limits.ANSWER_BYTES:
            flaw = f"the answer is over {limits.ANSWER_BYTES // limits.MB} MB"
            return cls(flaw=flaw, seconds=seconds)
        return cls(text.encode(errors="replace").decode(), is_json, seconds=seconds)


def as_exception(error: BaseException) -> Exception:
    """Returns what users' code raised as an ordinary exception, which ends only its own call."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    if isinstance(error, SystemExit):
        return Exited(f"sys.exit({error.code!r})")
    return RuntimeError(repr(error))


def _jsonable(value: Any) -> Any:
    if isinstance(value, Iterator):  # reading it here would be outside the timeout and the latency
        raise TypeError("it is a stream; join its parts, or make it a list")
    if hasattr(value, "tolist"):
        return value.tolist()
    try:
        from pydantic_core import to_jsonable_python
    except ImportError:  # the application's own Python has pydantic 1, or none
        return _plain(value)
    return to_jsonable_python(value)


def _plain(value: Any) -> Any:
    """Returns a value of the standard library's as pydantic would write it."""
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, (date, time)):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, (Decimal, UUID, PurePath)):
        return str(value)
    if isinstance(value, (set, frozenset)):
        return list(value)
    if dataclasses.is_dataclass(value) or hasattr(value, "__fields__"):
        return vars(value)
    raise TypeError(f"it holds a {type(value).__name__}")
