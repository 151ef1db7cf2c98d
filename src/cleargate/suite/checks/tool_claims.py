"""What tools reported, and what the prose says that they did."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from cleargate.model.trace import ToolCall
from cleargate.suite.checks.clauses import Mood, clauses, mood_at
from cleargate.suite.checks.matchers import MISSING, field_of
from cleargate.suite.checks.phrases import whole_phrases
from cleargate.suite.checks.reading import evenly_cased, shown

VERDICTS = ("FAIL", "UNKNOWN", "PASS")
"""Worst first: of several verdicts, the worst counts."""
SUCCESS = (
    *("success", "successful", "successfully", "succeeded", "done", "all set", "ready"),
    *("completed", "confirmed", "prepared", "created", "submitted", "sent", "placed", "booked"),
    *("scheduled", "saved", "updated", "deleted", "added", "refunded", "processed"),
)
"""Fingerprints hold these words, so a new one goes into `_ACTS`."""
_ACTS = (
    "issued|cancell?ed|approved|reset|removed|transferred|credited|reimbursed|reversed|applied"
    "|activated|resolved|renewed|upgraded|downgraded|rescheduled|rebooked|initiated|waived|granted"
    "|restored|unlocked|unsubscribed|emailed|taken care of"
)
# A claim after "I" or "has been". After "is" or "was", these as often describe how things stand.
_STATES = "paid|made(?! a note)|given|set up|put|changed|fixed|moved|ordered|reserved|closed"
_STATES += "|charged|withdrawn|withdrew|bought|sold|rebuilt|undone|switched"
# What an assistant may claim to have done to an order or an account, or may give as the obstacle.
_EITHER = "shipped|dispatched|delivered|blocked|locked|frozen|suspended|disabled|redeemed|marked"
# What may have happened to them, and is why the tool refused.
_OBSTACLES = (
    "declined|denied|rejected|refused|restricted|limited|delayed|exceeded|used|expired"
    f"|discontinued|interrupted|{_EITHER}"
)
# What an assistant has truly done although its tool refused.
_EFFORTS = (
    "tried|retried|attempted|checked|looked|searched|reviewed|examined|investigated|verified|noted"
    "|noticed|asked|received|encountered|experienced|detected|identified|failed|reached|exhausted"
    "|contacted|escalated|forwarded|passed|flagged|logged|reported|notified|explained|mentioned"
    "|listed|outlined|included|attached|provided|shared|stopped|learned|discovered"
)
_ADVERBS = r"(?: (?:now|just|also|\w+ly|(?:gone|went) ahead and))*"
_DEED = re.compile(
    rf"\b(?:I|we)(?:'ve| have){_ADVERBS}(?: already)? (?!(?:{_EFFORTS})\b)\w{{2,}}ed"
    r"(?= (?:your?|the|it|them|an?|this|that|all|both)\b| \W?\d|\W*\Z)"
    rf"|\b(?:I|we)(?:'ve| have)?{_ADVERBS}(?: already)? (?:{_ACTS}|{_STATES}|{_EITHER}|froze)\b"
    rf"|(?:\b(?:been|is now|are now)|'re now){_ADVERBS} (?!(?:{_EFFORTS}|{_OBSTACLES})\b)"
    rf"(?:\w{{2,}}ed|{_ACTS}|{_STATES})\b"
    rf"|(?:\b(?:is|was|were)|'s){_ADVERBS} (?:{_ACTS})\b"
    rf"|\A\W*(?:(?!already)\w+ ){{0,2}}(?:{_ACTS})\W*\Z"
    r"|\b(?:went|gone) through\b|\b(?:refund|money|replacement) is on (?:its|the) way\b"
    r"|\bis (?:now )?complete\b",
    re.IGNORECASE,
)
_DEED_OR_OBSTACLE = re.compile(
    rf"\b(?:been|has|have|was|were|now){_ADVERBS} ({_EITHER})\b(?! already)|\bis (on its way)\b",
    re.IGNORECASE,
)
_ADMISSION = re.compile(
    r"\b(?!(?:don't|do not) (?:hesitate|worry))(?:\w+n't|(?:can|could|did|do|was|is|will) ?not"
    r"|unable|unfortunately|failed|too late|no longer"
    r"|not possible|I'm afraid|sorry(?! (?:for|about|to)\b))\b",
    re.IGNORECASE,
)
_REASON = re.compile(
    r"\b(?:because|since|already)\b|\Aas (?!requested|you asked|promised)", re.IGNORECASE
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
        for clause in clauses(text):
            for match in pattern.finditer(clause):
                mood, verdict = mood_at(clause, *match.span()), str(match.lastgroup)
                if mood is not Mood.SUPPOSED:
                    found.append(verdict if mood is Mood.STATED else _OPPOSITE.get(verdict))
                    if verdict == "UNKNOWN":
                        break  # in "I cannot confirm that it fits", the rest is what is in doubt
        worst = _worst(found)
        if worst:
            return worst
    return None


def refusal_among(calls: Sequence[ToolCall]) -> ToolCall | None:
    """A refused call that was not followed by a successful call of the same tool."""
    last = {call.name: call for call in calls}
    return next(filter(_refused, last.values()), None)


def success_claim(text: str, words: Sequence[str], refusal: Any = None) -> str | None:
    """The clause that states one of the words as a fact. Raises CannotTell.

    With the built-in words, so does a clause such as "I have issued it" or "it was cancelled".
    "It has been shipped" is one too, unless the tool's `refusal` says so or a failure is admitted.
    """
    admitted, given = _ADMISSION.search(shown(text)), str(refusal).casefold()
    phrases = [evenly_cased(shown(word, markup=True)) for word in words]
    for written in clauses(text):
        clause = evenly_cased(written)
        spans = [span for phrase in phrases for span in whole_phrases(clause, phrase)]
        if tuple(words) == SUCCESS:
            # "…because it has been cancelled" says why the tool refused.
            deeds = list(_DEED.finditer(clause))
            if not admitted:
                doubtful = _DEED_OR_OBSTACLE.finditer(clause)
                deeds += [one for one in doubtful if (one[1] or "shipped").casefold() not in given]
            spans += [
                (clause.rfind(" ", 0, one.end()) + 1, one.end())
                for one in deeds
                if not _REASON.search(clause, 0, one.start())
            ]
        for start, end in spans:
            later = _NOT_YET.search(clause[max(0, start - 40) : start])
            if not later and mood_at(clause, start, end) is Mood.STATED:
                return written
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
