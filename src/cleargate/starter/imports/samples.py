"""Reads OpenAI evals' and Inspect's samples: an input, and the answers that count as right.

Neither file says how an answer is compared, as each tool keeps that elsewhere. `--match` says it.
"""

import json
import re
from string import ascii_uppercase
from typing import Any

from cleargate.errors import InputError
from cleargate.files.document import as_written, plain
from cleargate.starter.imports.found import Imported, NotCarried, Settings, literal
from cleargate.suite.dataset import Records

# Each stops at the edge of a word or number, so that 4 is not found in 42, -4 or 4.5.
_BEFORE, _AFTER = r"(?<![\w-])(?<!\d[.,])", r"(?!\w|[.,]\d)"
MATCHES = {
    "exact": (r"^\s*(?:{})\s*$", "is exactly"),
    "start": (r"^\s*(?:{})" + _AFTER, "starts with"),
    "end": (r"(?i)" + _BEFORE + r"(?:{})\W*$", "ends, in any case, with"),
    "includes": (r"(?i)" + _BEFORE + r"(?:{})" + _AFTER, "includes, in any case,"),
}
_CHOICE = r"(?i)(?:^|ANSWER:)\W*(?:{})\W*$"
_CHOICES_ASKED = 'End with the line "ANSWER: X", where X is the letter of your choice.'
_NOT_READ = ("files", "setup", "sandbox")


def are_samples(records: Records) -> bool:
    columns = {name.lower() for name in records.columns}
    is_promptfoo = any(name.startswith("__expected") for name in columns)
    return "input" in columns and bool(columns & {"ideal", "target"}) and not is_promptfoo


def read_samples(records: Records, settings: Settings) -> Imported:
    is_evals = "ideal" in {name.lower() for name in records.columns}
    match = settings.match or ("start" if is_evals else "end")
    if match not in MATCHES:
        raise InputError(f"--match is {match!r}.", f"Give one of: {', '.join(MATCHES)}.")
    found = Imported("OpenAI evals" if is_evals else "Inspect", settings.target)
    pattern, words = MATCHES[match]
    found.notes.append(f"An answer passes if it {words} an expected text. --match changes that.")
    for index, written in enumerate(records.rows):
        row = {name.lower(): value for name, value in written.items()}
        where = records.found(index, {}).where()
        try:
            fixture = _fixture(row, row.get("ideal" if is_evals else "target"), pattern)
        except NotCarried as why:
            found.left.append(f"{where}: the whole sample: {why}.")
            continue
        found.left += [f"{where}: {key}: it is not read." for key in _NOT_READ if row.get(key)]
        id = as_written(row.get("id"))
        found.add(f"sample-{index + 1}" if id in (None, "") else id, fixture)
    _add_prompt(found)
    return found


def _fixture(row: dict[str, Any], expected: Any, pattern: str) -> dict[str, Any]:
    each = expected if isinstance(expected, list) else [expected]
    texts = [str(one) if isinstance(one, bool) else as_written(one) for one in each]
    if not texts or not all(isinstance(one, str) and one.strip() for one in texts):
        raise NotCarried("it has no expected text")
    input = _input(row.get("input"))
    if choices := row.get("choices"):
        if not isinstance(choices, list) or len(texts) > 1 or len(choices) > len(ascii_uppercase):
            raise NotCarried("only a list of choices with one right letter is read")
        lines = [f"{letter}) {one}" for letter, one in zip(ascii_uppercase, choices, strict=False)]
        asked, pattern = "\n".join(["", "", *lines, "", _CHOICES_ASKED]), _CHOICE
        if isinstance(input, str):
            input += asked
        else:
            input[-1]["content"] += asked
    wanted = pattern.replace("{}", "|".join(literal(str(one).strip()) for one in texts))
    return {
        "input": input,
        "checks": {"answer": {"text": {"pattern": wanted, "raw": True}}},
        "rationale": f"Expected: {' or '.join(map(str, texts))}",
    }


def _input(value: Any) -> Any:
    """Text, or a list of messages with text."""
    if isinstance(value, str) and re.match(r'\s*\[\s*\{\s*"(role|content)"', value):
        try:
            value = json.loads(value)  # as a table holds messages
        except ValueError:
            return value
    if isinstance(value, str) and value.strip():
        return value
    if not isinstance(value, list) or not value:
        raise NotCarried("its input is neither text nor a list of messages")
    return [_message(one) for one in plain(value)]


def _message(message: Any) -> dict[str, str]:
    if not isinstance(message, dict) or message.get("role") not in ("system", "user", "assistant"):
        raise NotCarried("one of its messages is not a system, user or assistant message")
    content = message.get("content")
    if isinstance(content, list) and all(isinstance(p, dict) and "text" in p for p in content):
        content = "\n".join(str(part["text"]) for part in content)
    if not isinstance(content, str):
        raise NotCarried("one of its messages holds more than text")
    # OpenAI evals write a worked example as system messages with these names.
    name = str(message.get("name"))
    role = name.removeprefix("example_") if name in ("example_user", "example_assistant") else ""
    return {"role": role or message["role"], "content": content}


def _add_prompt(found: Imported) -> None:
    if all(isinstance(one["input"], str) for one in found.fixtures):
        found.prompts["v1.md"] = "{{ input }}"
        return
    for one in found.fixtures:
        if isinstance(one["input"], str):
            one["input"] = [{"role": "user", "content": one["input"]}]
    found.prompts["v1.yaml"] = "- messages: input\n"
