"""Finds a prompt's instructions, and makes the prompt that lacks each one."""

import json
import re
from collections.abc import Iterator

from cleargate.errors import place
from cleargate.model.value import value_class
from cleargate.suite.prompt import Prompt

_Range = tuple[int, int]

_VALUE, _TAG = "\x01", "\x02"  # stand over template code, so that no rule looks inside it
_TEMPLATE = re.compile(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", re.DOTALL)
_FIELD = re.compile(r"\$?\{[\w.\[\]!:]*\}|\$[A-Za-z_]\w*")
_FENCED = re.compile(r"^ *```.*?^ *``` *$", re.DOTALL | re.MULTILINE)
_BULLET = re.compile(r"\s*(?:[-*+•]|\d+[.)])\s+")
_HEADING = re.compile(r"\s*(?:#+ |</?[\w -]+>\s*$)")
_CLOSED = re.compile(r"[.!?。！？][\"'”’)*_]*\s*$")  # noqa: RUF001
_BETWEEN = re.compile(
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<!vs\.)\s+(?![a-z\s])"
    rf"|(?<=[.!?][\"”)])\s+(?=[A-Z])|(?<=[。！？])\s*|\s*{_TAG}+\s*"  # noqa: RUF001
)
_WRAPPED = 70  # a line this long that ends mid-sentence goes on in the next


@value_class
class Instruction:
    text: str
    where: str
    without: str
    """The prompt file's text, less this instruction."""


def instructions_of(prompt: Prompt) -> list[Instruction]:
    instructions, cursor = [], 0
    for text, without in _removals(prompt):
        first_line = text.partition("\n")[0]
        at = prompt.text.find(first_line, cursor)
        cursor = max(cursor, at + 1)
        line = prompt.text.count("\n", 0, at) + 1 if at >= 0 else None
        if without.strip() not in ("", "[]"):
            where = place(prompt.path, line)
            instructions.append(Instruction(" ".join(text.split()), where, without))
    return instructions


def _removals(prompt: Prompt) -> Iterator[tuple[str, str]]:
    """Yields each instruction, and the prompt's text without it.

    An answer, and the user's message that it answers, are an example and no instruction.
    """
    code = _TEMPLATE if prompt.form.template in ("jinja", "none") else _FIELD
    if not prompt.is_list:
        yield from _cuts(prompt.body, code)
        return
    messages = [message.model_dump(exclude_none=True) for message in prompt.written]
    roles = [message.get("role") for message in messages]
    for index, message in enumerate(messages):
        if roles[index] in (None, "assistant") or roles[index : index + 2] == ["user", "assistant"]:
            continue
        for text, rest in _cuts(message["content"], code):
            edited = messages.copy()
            if rest.strip():
                edited[index] = message | {"content": rest}
            else:
                del edited[index]
            yield text, json.dumps(edited, ensure_ascii=False)


def _cuts(text: str, code: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    """Yields each sentence or fenced block that instructs, and the text without it."""
    masked = code.sub(_mask, text)
    fenced = [match.span() for match in _FENCED.finditer(masked)]
    spans = [(start, end) for start, end in fenced if not {_VALUE, _TAG} & {*masked[start:end]}]
    masked = _FENCED.sub(lambda match: "\n" * len(match[0]), masked)
    spans += [span for block in _blocks(masked) for span in _sentences(masked, *block)]
    for start, end in sorted(spans):
        yield text[start:end], _without(text, start, end)


def _mask(match: re.Match[str]) -> str:
    code = match[0]
    is_tag = code[1] in "%#"
    filler = _TAG if is_tag else _VALUE
    return filler * len(code)


def _blocks(text: str) -> list[_Range]:
    """Returns where the lines are, with wrapped ones joined, and without their bullets."""
    blocks: list[_Range] = []
    before, start = "", 0
    for line in text.split("\n"):
        bullet, end = _BULLET.match(line), start + len(line.rstrip())
        if not line.strip() or _HEADING.match(line):
            before = ""
        elif before and not bullet and _runs_on(before, line):
            blocks[-1] = (blocks[-1][0], end)
            before = line
        else:
            indent = bullet.end() if bullet else len(line) - len(line.lstrip())
            blocks.append((start + indent, end))
            before = line
        start += len(line) + 1
    return blocks


def _runs_on(before: str, line: str) -> bool:
    """Whether the line continues the sentence of the line before it."""
    if _CLOSED.search(before) or before.rstrip()[-1] in f":{_VALUE}{_TAG}":
        return False
    if re.match(r"\s*[\w ]{1,30}:", line) and _VALUE in line:  # a label and its value
        return False
    first = line.lstrip()[0]
    return first.islower() or (len(before) >= _WRAPPED and first != _VALUE)


def _sentences(text: str, start: int, end: int) -> Iterator[_Range]:
    gaps = [match.span() for match in _BETWEEN.finditer(text, start, end)]
    for stop, resume in [*gaps, (end, end)]:
        sentence = text[start:stop]
        words = len(re.findall(r"[^\W\d_]+", sentence))
        # Beside template code, whatever is no full sentence lays out the input.
        templated = _VALUE in sentence or _TAG in text[max(0, start - 1) : resume]
        if _CLOSED.search(sentence):
            least_words = 2 if _VALUE in sentence else 1
            is_instruction = words >= least_words
        else:
            least_words = 4 if sentence.endswith(":") else 2
            is_instruction = not templated and words >= least_words
        if is_instruction:
            yield start, stop
        start = resume


def _without(text: str, start: int, end: int) -> str:
    """Returns the text less that range, and less its line if at most a bullet is left of it."""
    head, tail = text[:start], text[end:].lstrip(" \t")
    line = head.rpartition("\n")[2]
    if tail.partition("\n")[0].strip():
        return head + tail
    if not line.strip() or _BULLET.fullmatch(line):
        return head.removesuffix(line) + tail.partition("\n")[2]
    return head.rstrip(" \t") + tail
