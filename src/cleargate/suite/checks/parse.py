"""Parses an answer as JSON or text, as strictly as production would."""

import json
import math
import re
from typing import Any

from cleargate import limits
from cleargate.files.document import half_a_character, too_deep
from cleargate.redaction import redact

_THINKING = re.compile(r"\s*<(think|thinking|reasoning)>", re.IGNORECASE)
_THOUGHT_END = re.compile(r"</(think|thinking|reasoning)>", re.IGNORECASE)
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
    """A text answer; with `lenient`, without the thinking before it. Raises Violation."""
    text = _after_thinking(text) if lenient and _THINKING.match(text) else text
    if not text.strip():
        raise Violation("the answer is empty")
    return text


def parse_json(text: str, *, lenient: bool) -> Any:
    """Strict JSON. With `lenient`, also inside one code fence or after thinking text."""
    if not text.strip():
        raise Violation("the answer is empty")
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        if not lenient:
            raise Violation(_why_not_json(text, error)) from None
    if not text.lstrip().startswith("```"):  # inside a fence, a closing tag is part of the answer
        text = _after_thinking(text)
    try:
        return _decode(text)
    except json.JSONDecodeError:
        return parse_json(_inside_fence(text), lenient=False)


def as_value(text: Any) -> Any:
    """The object or list that a text holds; otherwise the text."""
    if not isinstance(text, str) or not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return parse_json(text, lenient=False)
    except Violation:
        return text


def _decode(text: str) -> Any:
    too_nested = f"the answer is nested more than {limits.NESTING} deep"
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise Violation(too_nested) from None
    if text.count("[") + text.count("{") > limits.NESTING and too_deep(value):
        raise Violation(too_nested)
    if half_a_character(text, value):
        raise Violation("the answer holds half of a Unicode character")
    return value


def _after_thinking(text: str) -> str:
    """The text after a model's thinking, whose opening tag some servers leave out."""
    end = _THOUGHT_END.search(text)
    if end:
        return text[end.end() :].strip()
    if _THINKING.match(text):
        raise Violation("the answer is cut off in its thinking text")
    return text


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
