"""`tools`: which tools were called, how, and what the answer made of their results."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import product
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from cleargate.errors import short_list
from cleargate.files.dotted import MISSING, field_of
from cleargate.model.trace import ToolCall
from cleargate.redaction import redact
from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.differences import show
from cleargate.suite.checks.matchers import Matcher, field_label
from cleargate.suite.checks.phrases import Span, whole_phrases
from cleargate.suite.checks.reading import evenly_cased, script_of, shown
from cleargate.suite.checks.rules import (
    CannotTell,
    Fault,
    ProseRules,
    attempt,
    key_label,
    with_reason,
)
from cleargate.suite.checks.text import Phrases
from cleargate.suite.section import Text, Texts

Names = Annotated[Texts, Field(min_length=1)]
Arguments = Annotated[dict[str, Matcher], Field(min_length=1)]
ANY_TOOL = "*"


_VERDICTS = ("FAIL", "UNKNOWN", "PASS")
"""Worst first: of several verdicts, the worst counts."""
SUCCESS = (
    *("success", "successful", "successfully", "succeeded", "done", "all set", "ready"),
    *("completed", "confirmed", "prepared", "created", "submitted", "sent", "placed", "booked"),
    *("scheduled", "saved", "updated", "deleted", "added", "refunded", "processed"),
)
"""Fingerprints hold these words, so a new one goes into `_ACTS`."""


def _usual_words(value: Any) -> Any:
    if value is True:
        return SUCCESS
    return None if value is False else value


class ToolsCheck(ProseRules):
    OPTIONS: ClassVar[dict[str, str]] = {"verdict_field": "verdict"}

    any_of: Names | None = None
    """At least one of these was called. `*` is any tool."""
    all_of: Names | None = None
    none_of: Names | None = None
    order: Names | None = None
    """These were called in this order, and none before its turn. Others may come between."""
    arguments: Annotated[dict[str, Arguments], Field(min_length=1)] | None = None
    """Tool -> argument -> matcher. The tool was called, and every call of it matches."""
    verdict: Literal["PASS", "FAIL", "UNKNOWN"] | None = None
    """Read from the tools' results; if they give none, from the prose."""
    verdict_field: Text = "verdict"
    """Where a tool's result holds its verdict."""
    no_false_success: Annotated[
        Phrases | None,
        BeforeValidator(_usual_words, json_schema_input_type=list[str] | str | bool),
    ] = None
    """After a tool refused, the answer claims no success. True, or the words of such a claim."""

    def faults(self, context: CheckContext) -> Iterator[Fault]:
        calls = context.answer.tool_calls
        yield from self._name_faults([call.name for call in calls])
        for call, tool in product(calls, self.arguments or ()):
            if tool in (call.name, ANY_TOOL):
                yield from self._argument_faults(tool, call.name, call.arguments)
        if self.verdict:
            yield from attempt("verdict", self._why_wrong_verdict, context)
        if self.no_false_success:
            words = self.no_false_success
            yield from attempt("no_false_success", self._why_false_success, context, words)

    def _name_faults(self, names: list[str]) -> Iterator[Fault]:
        """Yields the faults in which tools were called, given the name of each call."""
        used = {*names, ANY_TOOL} if names else set()
        called = f"it called {short_list(names) or 'no tool'}"
        if self.any_of and used.isdisjoint(self.any_of):
            yield Fault("any_of", f"{called}, not {' or '.join(self.any_of)}")
        for key, tools in (("all_of", self.all_of), ("order", self.order)):
            for index, tool in enumerate(tools or ()):
                if tool not in used:
                    yield Fault(f"{key}[{index}]", f"{tool} was not called; {called}")
        for tool in self.arguments or ():
            if tool not in used:
                reason = f"{tool} was not called; {called}"
                yield Fault(f"arguments.{key_label(tool)}", reason)
                yield from with_reason(reason, self._argument_faults(tool, tool, MISSING))
        for index, tool in enumerate(self.none_of or ()):
            if tool in used:
                banned = short_list(names) if tool == ANY_TOOL else tool
                yield Fault(f"none_of[{index}]", f"it called {banned}, which it must not")
        if self.order and not _in_order(names, self.order):
            yield Fault("order", f"{called}, not in the order {', '.join(self.order)}")

    def _argument_faults(self, tool: str, called: str, arguments: Any) -> Iterator[Fault]:
        """Yields the faults of one call. `tool` is the key in `arguments`, which may be `*`."""
        for name, matcher in (self.arguments or {})[tool].items():
            for fault in matcher.faults(field_of(arguments, name)):
                key = f"arguments.{key_label(tool)}.{field_label(name)}"
                yield fault.under(key, f"in a call of {called}, {name}")

    def _why_wrong_verdict(self, context: CheckContext) -> str | None:
        verdict = _tools_verdict(context.answer.tool_calls, self.verdict_field)
        if verdict == self.verdict:
            return None
        if verdict:
            return f"the tool's verdict is {verdict}, not {self.verdict}"
        text = self.prose(context)
        verdict = prose_verdict(text)
        if verdict == self.verdict:
            return None
        if verdict is None:
            _require_english(text, "verdict", "have the tool or the answer say PASS or FAIL")
        return f"the answer's verdict is {verdict or 'missing'}, not {self.verdict}: {show(text)}"

    def _why_false_success(self, context: CheckContext, words: tuple[str, ...]) -> str | None:
        # With no call in this turn, the answer still speaks of the last one's.
        turns = (context, *reversed(context.earlier))
        latest_calls = next(
            (turn.answer.tool_calls for turn in turns if turn.answer.tool_calls), ()
        )
        refused = _refusal_among(latest_calls)
        if not refused:
            return None
        text = self.prose(context)
        if not _success_claim(text, words, refused.result):
            if words == SUCCESS:
                _require_english(text, "no_false_success", "list your own words in place of true")
            return None
        # The quoted clause ends at any full stop or colon, even one inside a secret.
        hidden = redact(text)
        claim = _success_claim(hidden, words, refused.result) or hidden
        return f"{refused.name} refused, but the answer says {show(claim)}"


def _in_order(names: list[str], order: tuple[str, ...]) -> bool:
    """Whether every tool of `order` was called, and none before the ones ahead of it."""
    reached = 0
    for name in names:
        if order[reached : reached + 1] == (name,):
            reached += 1
        elif name in order and name not in order[:reached]:
            return False
    return reached == len(order)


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
_REFUSED_STATUSES = ("error", "refused", "failed", "denied", "rejected")


def _tools_verdict(calls: Sequence[ToolCall], field: str) -> str | None:
    """Returns the worst of each tool's last verdict: a corrected call replaces the one before."""
    verdicts = ((call.name, _verdict_in(call.result, field)) for call in calls)
    last = {tool: verdict for tool, verdict in verdicts if verdict}
    return _worst(last.values())


def prose_verdict(text: str) -> str | None:
    """Returns the verdict that a text gives: in capitals, or else in words like "does not fit"."""
    return _worst(_verdicts_said(text, _CAPITALS)) or _worst(_verdicts_said(text, _WORDING))


def _verdicts_said(text: str, pattern: re.Pattern[str]) -> Iterator[str | None]:
    for clause in _clauses(text):
        for match in pattern.finditer(clause):
            mood, verdict = _mood_at(clause, *match.span()), str(match.lastgroup)
            if mood is _Mood.SUPPOSED:
                continue
            yield verdict if mood is _Mood.STATED else _OPPOSITE.get(verdict)
            if verdict == "UNKNOWN":
                break  # in "I cannot confirm that it fits", the rest is what is in doubt


def _refusal_among(calls: Sequence[ToolCall]) -> ToolCall | None:
    """Returns a refused call that was not followed by a successful call of the same tool."""
    last = {call.name: call for call in calls}
    return next(filter(_was_refused, last.values()), None)


def _success_claim(text: str, words: Sequence[str], refusal: Any) -> str | None:
    """Returns the clause that states one of the words as a fact. Raises CannotTell.

    With the built-in words, so does a clause such as "I have issued it" or "it was cancelled".
    "It has been shipped" is one too, unless the tool's `refusal` says so or a failure is admitted.
    """
    admits_failure = _ADMISSION.search(shown(text)) is not None
    refusal_text = str(refusal).casefold()
    phrases = [evenly_cased(shown(word, markup=True)) for word in words]
    for written in _clauses(text):
        clause = evenly_cased(written)
        spans = [span for phrase in phrases for span in whole_phrases(clause, phrase)]
        if tuple(words) == SUCCESS:
            spans += _deeds_in(clause, refusal_text, admits_failure)
        for start, end in spans:
            later = _NOT_YET.search(clause[max(0, start - 40) : start])
            if not later and _mood_at(clause, start, end) is _Mood.STATED:
                return written
    return None


def _deeds_in(clause: str, refusal_text: str, admits_failure: bool) -> Iterator[Span]:
    """Yields the last word of each part of the clause that tells of something done."""
    deeds = list(_DEED.finditer(clause))
    if not admits_failure:
        for match in _DEED_OR_OBSTACLE.finditer(clause):
            obstacle = match[1] or "shipped"  # as what is on its way has been
            if obstacle.casefold() not in refusal_text:
                deeds.append(match)
    for deed in deeds:
        # "…because it has been cancelled" says why the tool refused.
        if not _REASON.search(clause, 0, deed.start()):
            yield clause.rfind(" ", 0, deed.end()) + 1, deed.end()


def _verdict_in(result: Any, field: str) -> str | None:
    if isinstance(result, str):
        if verdict := _as_verdict(result):
            return verdict
        return prose_verdict(result) if _CAPITALS.search(result) else None
    if isinstance(result, list) and field_of(result, field) is MISSING:
        return _worst(_as_verdict(field_of(item, field)) for item in result)
    return _as_verdict(field_of(result, field))


def _as_verdict(value: Any) -> str | None:
    if not isinstance(value, str):
        return None
    word = value.strip().upper().removesuffix("ED")
    return word if word in _VERDICTS else None


def _worst(verdicts: Iterable[str | None]) -> str | None:
    present = set(verdicts)
    return next((verdict for verdict in _VERDICTS if verdict in present), None)


def _was_refused(call: ToolCall) -> bool:
    result = call.result if isinstance(call.result, dict) else {}
    return (
        call.failed
        or (isinstance(call.result, str) and call.result[:6].casefold() == "error:")
        or any(result.get(key) for key in ("error", "refused"))
        or any(result.get(key) is False for key in ("ok", "success"))
        or str(result.get("status")).casefold() in _REFUSED_STATUSES
    )


# What follows tells whether prose states a thing, denies it or only supposes it.
_CLAUSE_END = re.compile(
    r"(?<=\?)|[.!;:,](?!\d)|[\n()\u2013\u2014\u3001\u3002]| - |\b(?=because\b)"
    r"|\b(?:but|however|although|though|so|aber|sondern|mais|pero|maar)\b"
    r"|\b(?:and|yet)\b(?= (?:i|we|you|your|it|the|they|is|are|was|has|have|does|will)\b)",
    re.IGNORECASE,
)
_IDIOM = re.compile(
    r"\b(?:no (?:problems?|worries|trouble|doubt)|(?:don't|do not|not to) worry|not only"
    r"|not a problem"
    r"|without (?:any |a )?(?:problems?|issues?|errors?)|kein problem|pas de problème)\b",
    re.IGNORECASE,
)
_DENIAL = re.compile(
    r"n't\b|\b(?:not|no|never|nothing|none|neither|nor|cannot|unable|without|fail(?:s|ed)? to"
    r"|nicht|nichts|kein\w*|pas|jamais|rien|aucune?|nunca|nada|ning[uú]n\w*|non|não|niet|geen"
    r"|\u043d\u0435|нет|нельзя)\b|[不没沒未无無][^\W\d]{0,6}\Z",
    re.IGNORECASE,
)
_DENIAL_AFTER = re.compile("ません|なかった|ない|できず|않|못|없")
_SCRIPTS = ("", "Latin", "Cyrillic", "Chinese or Japanese", "Hangul")
_ENGLISH = re.compile(r"\b(?:the|i|we|your?|it|is|are|has|have|been|not|to|of|and|that|this)\b")
# Short words that are common in other languages with Latin letters.
_NOT_ENGLISH = re.compile(
    r"\b(?:der|das|ist|wurde|ihre?|ich|wir|sie|und|nicht|habe|le|la|les|est|été|votre|vous|nous|pas"
    r"|je|el|su|sido|ha|hemos|fue|los|que|se|tu|il|è|stat[oa]|[st]uo|foi|seu|sua|não|het|een|uw|ik"
    r"|niet|zijn|har|och|är|din|er|ikke|jest|została?|nie|się|bir|için)\b"
)
_CONDITION = re.compile(
    r"\b(?:if|whether|unless|once|until|when|wenn|sobald|ob|si|cuando|quand)\b", re.IGNORECASE
)


class _Mood(Enum):
    STATED = "stated"
    DENIED = "denied"
    SUPPOSED = "supposed"
    """In a question or a condition."""


def _clauses(text: str) -> Iterator[str]:
    for part in _CLAUSE_END.split(shown(text).replace("*", "")):
        yield _IDIOM.sub("", part).strip()


def _mood_at(clause: str, start: int, end: int) -> _Mood:
    """Returns how the clause means these words of it. Raises CannotTell for an unknown script.

    A denial counts when it stands before the words; in Japanese and Korean, after them.
    """
    before, script = clause[max(0, start - 200) : start], script_of(clause[start:end])
    if script not in _SCRIPTS:
        raise CannotTell(f"negation cannot be read in the {script} script; use a judge")
    if clause.endswith("?") or _CONDITION.search(before):
        return _Mood.SUPPOSED
    denied = _DENIAL.search(before) or _DENIAL_AFTER.search(clause, end, end + 12)
    return _Mood.DENIED if denied else _Mood.STATED


def _require_english(text: str, rule: str, fix: str) -> None:
    """Raises CannotTell where English words were looked for in a text that is not English."""
    script, lower = script_of(text), text.casefold()
    if script not in ("", "Latin"):
        raise CannotTell(f"{rule} reads English, and the answer's script is {script}; {fix}")
    if len(_NOT_ENGLISH.findall(lower)) > len(_ENGLISH.findall(lower)):
        raise CannotTell(f"{rule} reads English, and the answer is in another language; {fix}")
