"""What tools reported, and what the prose says that they did."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from cleargate.model.answer import ToolCall
from cleargate.suite.checks.matchers import MISSING, field_of
from cleargate.suite.checks.phrases import Mood, mentions, phrase_pattern

VERDICTS = ("FAIL", "UNKNOWN", "PASS")
"""Worst first: of several verdicts, the worst counts."""
SUCCESS = (
    *("success", "successful", "successfully", "succeeded", "done", "all set", "ready"),
    *("completed", "confirmed", "prepared", "created", "submitted", "sent", "placed", "booked"),
    *("scheduled", "saved", "updated", "deleted", "added", "refunded", "processed"),
)
_CAPITALS = re.compile(r"\b(?:(?P<PASS>PASS)|(?P<FAIL>FAIL)|(?P<UNKNOWN>UNKNOWN))\b")
_WORDING = re.compile(
    r"\b(?:(?P<UNKNOWN>unknown|unclear|inconclusive|undetermined|no data|not enough \w+"
    r"|insufficient (?:data|information)"
    r"|(?:can't|cannot|can not|couldn't|could not|unable to|failed to|don't|do not)"
    r" (?:be )?(?:tell|say|know|determined?|find|found|verify|confirm))"
    r"|(?P<FAIL>fail(?:s|ed)?|exceed(?:s|ed)?|miss(?:es|ed)|too (?:slow|large|big|high))"
    r"|(?P<PASS>pass(?:es|ed)?|meets?|met|fits?|within|satisf(?:y|ies|ied)))\b",
    re.IGNORECASE,
)
_OPPOSITE = {"PASS": "FAIL", "FAIL": "PASS"}
_NOT_YET = re.compile(r"\b(?:be|being|get it|have it) (?:\w+ly )?\Z", re.IGNORECASE)
_REFUSED = ("error", "refused", "failed", "denied", "rejected")


def tools_verdict(calls: Sequence[ToolCall], field: str) -> str | None:
    """The worst of each tool's last verdict: a corrected call replaces the one before it."""
    verdicts = ((call.name, _verdict_in(call.result, field)) for call in calls)
    last = {tool: verdict for tool, verdict in verdicts if verdict}
    return _worst(last.values())


def prose_verdict(text: str) -> str | None:
    """The verdict that a text gives: in capitals, or else in wording such as "does not fit"."""
    for pattern in (_CAPITALS, _WORDING):
        found = []
        doubted = None
        for match, mood in mentions(text, pattern):
            # In "I cannot confirm that it fits", the rest of the clause is what is in doubt.
            if mood is not Mood.SUPPOSED and match.string is not doubted:
                verdict = str(match.lastgroup)
                found.append(verdict if mood is Mood.STATED else _OPPOSITE.get(verdict))
                doubted = match.string if verdict == "UNKNOWN" else None
        worst = _worst(found)
        if worst:
            return worst
    return None


def refusal_among(calls: Sequence[ToolCall]) -> ToolCall | None:
    """A refused call that was not followed by a successful call of the same tool."""
    last = {call.name: call for call in calls}
    return next(filter(_refused, last.values()), None)


def success_claim(text: str, words: Sequence[str]) -> str | None:
    """The clause that states one of the words as a fact."""
    pattern = re.compile("|".join(map(phrase_pattern, words)), re.IGNORECASE)
    for match, mood in mentions(text, pattern):
        before = match.string[max(0, match.start() - 40) : match.start()]
        if mood is Mood.STATED and not _NOT_YET.search(before):
            return match.string.strip()
    return None


def _verdict_in(result: Any, field: str) -> str | None:
    if isinstance(result, str):
        return _as_verdict(result) or (prose_verdict(result) if _CAPITALS.search(result) else None)
    if isinstance(result, list) and field_of(result, field) is MISSING:
        return _worst(_as_verdict(field_of(item, field)) for item in result)
    return _as_verdict(field_of(result, field))


def _as_verdict(value: Any) -> str | None:
    word = value.strip().upper().removesuffix("ED") if isinstance(value, str) else None
    return word if word in VERDICTS else None


def _worst(verdicts: Iterable[str | None]) -> str | None:
    present = set(verdicts)
    return next((one for one in VERDICTS if one in present), None)


def _refused(call: ToolCall) -> bool:
    result = call.result if isinstance(call.result, dict) else {}
    return (
        call.failed
        or (isinstance(call.result, str) and call.result[:6].casefold() == "error:")
        or any(result.get(key) for key in ("error", "refused"))
        or any(result.get(key) is False for key in ("ok", "success"))
        or str(result.get("status")).casefold() in _REFUSED
    )
