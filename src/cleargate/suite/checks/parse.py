"""Parses an answer as JSON or text, as strictly as production would."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from cleargate import limits
from cleargate.files.document import has_lone_surrogate, is_too_deep
from cleargate.redaction import redact

_TAG = r"(?:\w{1,10}:)?(?:think|thinking|thought|reasoning)"
_THINKING = re.compile(rf"\s*(?:<{_TAG}>|\[THINK\]|◁think▷)", re.IGNORECASE)
_THOUGHT_START = re.compile(_THINKING.pattern.removeprefix(r"\s*"), re.IGNORECASE)
_THOUGHT_END = re.compile(rf"</{_TAG}>|\[/THINK\]|◁/think▷", re.IGNORECASE)
_FENCE_LABEL = re.compile(r"\A[A-Za-z][\w+-]*(?=\s*[\n{\[])")


class Violation(Exception):
    """Why production could not use the answer."""


def _no_constant(name: str) -> Any:
    raise Violation(f"the answer holds {name}, which is not JSON")


def _finite(text: str) -> str:
    if math.isinf(float(text)):
        raise Violation("the answer holds a number too large to read")
    return text


_DECODER = json.JSONDecoder(
    parse_constant=_no_constant,
    parse_float=lambda text: float(_finite(text)),
    parse_int=lambda text: int(_finite(text)),
)


def parse_text(text: str, *, lenient: bool) -> str:
    """Returns a text answer; with `lenient`, without the thinking before it. Raises Violation."""
    if lenient and _starts_with_thinking(text):
        text = _after_thinking(text)
    if not text.strip():
        raise Violation("the answer is empty")
    return text


def parse_json(text: str, *, lenient: bool) -> Any:
    """Parses strict JSON. With `lenient`, it may be in one code fence or follow thinking text."""
    if not text.strip():
        raise Violation("the answer is empty")
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        if not lenient:
            raise Violation(_why_not_json(text, error)) from None
    if not _is_fenced(text):  # inside a fence, a closing tag is part of the answer
        text = _after_thinking(text)
    try:
        return _decode(text)
    except json.JSONDecodeError:
        return parse_json(_inside_fence(text), lenient=False)


def scalar_text(text: str | None, value: Any) -> str:
    """Returns a parsed answer as it was written, without thinking or a fence: 1.10 stays `1.10`."""
    text = (text or "").strip()
    with suppress(Violation):
        text = parse_text(text, lenient=True)
        if not isinstance(value, str | dict | list):
            text = _inside_fence(text)
    return text.strip()


def as_value(text: Any) -> Any:
    """Returns the object or list that a text holds; otherwise the text."""
    if not isinstance(text, str) or not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return parse_json(text, lenient=False)
    except Violation:
        return text


def _decode(text: str) -> Any:
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise _too_nested() from None
    if text.count("[") + text.count("{") > limits.NESTING and is_too_deep(value):
        raise _too_nested()
    if has_lone_surrogate(text, value):
        raise Violation("the answer holds half of a Unicode character")
    return value


def _too_nested() -> Violation:
    return Violation(f"the answer is nested more than {limits.NESTING} deep")


def _is_fenced(text: str) -> bool:
    """Whether it starts with a code fence that is still open at the first end of thinking."""
    bare = text.lstrip()
    end = _THOUGHT_END.search(bare)
    thinking = bare[: end.start()] if end else bare
    return bare.startswith("```") and thinking.count("\n```") % 2 == 0


def _starts_with_thinking(text: str) -> bool:
    """Whether it does, even with no opening tag: many chat templates put that in the prompt.

    A closing tag that the answer only quotes, as in code or in a JSON string, ends no thinking.
    """
    if _THINKING.match(text):
        return True
    end = _THOUGHT_END.search(text)
    if not end or _is_fenced(text) or _THOUGHT_START.search(text, 0, end.start()):
        return False
    around_tag = text[end.start() - 1 : end.start()] + text[end.end() : end.end() + 1]
    if around_tag in ("``", '""', "''"):
        return False
    try:
        _DECODER.decode(text)
    except (ValueError, RecursionError, Violation):
        return True
    return False


def _after_thinking(text: str) -> str:
    """Returns the text after a model's thinking, which may come in several blocks."""
    at = 0
    if not _THINKING.match(text):  # the opening tag may have been in the prompt
        end = _THOUGHT_END.search(text)
        if not end:
            return text
        at = end.end()
    while start := _THINKING.match(text, at):
        # A block that opens with a tag ends with the same one, whatever others it quotes.
        tag = start[0].strip()
        closing = re.compile(re.escape(f"{tag[0]}/{tag[1:]}"), re.IGNORECASE)
        end = closing.search(text, at) or _THOUGHT_END.search(text, at)
        if not end:
            raise Violation("the answer is cut off in its thinking text")
        at = end.end()
    return text[at:].strip()


def _inside_fence(text: str) -> str:
    start, end = text.find("```"), text.rfind("```")
    if start < 0:
        return text
    if end < start + 3:
        raise Violation("the answer is cut off inside a code fence")
    return _FENCE_LABEL.sub("", text[start:end].strip("`"))


def _why_not_json(text: str, error: json.JSONDecodeError) -> str:
    bare = text.strip()
    if _THINKING.match(bare):
        return "the answer starts with thinking text"
    if "```" in bare and not bare.startswith(("{", "[")):
        return "the answer is fenced (```), not bare JSON"
    if bare.startswith(("{", "[")) and error.msg != "Extra data":
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            return "the answer is cut off before its JSON ends"
        return f"the answer is not valid JSON: {error.msg} at character {error.pos + 1}"
    if "{" in bare and "}" in bare:
        return "the answer has prose around its JSON"
    return f"the answer is not JSON: {json.dumps(redact(bare)[:60], ensure_ascii=False)}"
