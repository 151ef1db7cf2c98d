"""The rules that an answer broke, and the outcome that they add up to."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from cleargate.application.code import describe
from cleargate.model.answer import PASSED, Outcome

_PLAIN_KEY = re.compile(r"[\w$*-]+")


class CannotTell(Exception):
    """The rule has no way to know whether it holds: an error, never a pass."""


class NoSuchField(Exception):
    """The field that a rule reads is missing. That breaks even a rule that forbids something."""


class Fault(NamedTuple):
    """One rule that did not hold."""

    rule: str
    """Its label, such as `lacks[1]`. Baselines store it, so it is made of keys and positions
    only: never of the answer, nor of a value, which may be a secret or a relative date."""
    reason: str
    undecided: bool = False
    """The rule could not tell, so it is neither kept nor broken."""
    path: tuple[str, ...] = ()
    """Where inside the checked value it is. The reason reads on from there: `is 1, not 2`."""
    tally: str = ""
    """How much of the same value was right, such as `19 of 20 fields match`."""

    def inside(self, key: str, *steps: str) -> "Fault":
        """This fault as part of the rule `key`, found these steps further in."""
        return self._replace(rule=f"{key}.{self.rule}", path=(*steps, *self.path))

    def under(self, key: str, subject: str) -> "Fault":
        """This fault as part of the rule `key`, with `subject` and its path before its reason."""
        named = ".".join(filter(None, (subject, *self.path)))
        reason = self.reason if self.undecided else f"{named} {self.reason}"
        return Fault(f"{key}.{self.rule}", reason, self.undecided, tally=self.tally)


def attempt(rule: str, why_broken: Callable[..., str | None], *arguments: Any) -> tuple[Fault, ...]:
    """The fault, if any, of a rule that may raise. The rules after it still get their turn."""
    try:
        reason = why_broken(*arguments)
    except NoSuchField as missing:
        return (Fault(rule, str(missing)),)
    except CannotTell as doubt:
        return (Fault(rule, str(doubt), undecided=True),)
    except Exception as error:  # such as a pattern that takes too long
        return (Fault(rule, describe(error), undecided=True),)
    return () if reason is None else (Fault(rule, reason),)


def with_reason(reason: str, faults: Iterable[Fault]) -> Iterator[Fault]:
    """The same rules, all broken for one reason, such as a missing field."""
    return (Fault(fault.rule, reason) for fault in faults)


def outcome_of(faults: Iterable[Fault]) -> Outcome:
    """A failure if any rule is broken; otherwise an error if any is undecided; otherwise a pass."""
    broken: dict[str, Fault] = {}
    undecided: dict[str, Fault] = {}
    for fault in faults:
        if fault.undecided and fault.rule in undecided:
            break  # a slow pattern would use up its time again on every item of a list
        (undecided if fault.undecided else broken).setdefault(fault.rule, fault)
    if broken:
        first = next(iter(broken.values()))
        reason = f"{first.reason} ({first.tally})" if first.tally else first.reason
        return Outcome(False, reason, {rule: fault.reason for rule, fault in broken.items()})
    return Outcome(None, next(iter(undecided.values())).reason) if undecided else PASSED


def key_label(key: str) -> str:
    """A user's key as one step of a label: in quotes, if it could be read as several steps."""
    return key if _PLAIN_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=False)
