"""Reads OpenAI evals' and Inspect's samples: an input, and the answers that count as right.

Neither file says how an answer is compared, as each tool keeps that elsewhere. `--match` says it.
"""

import base64
import hashlib
import json
import re
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from cleargate.errors import InputError
from cleargate.files.document import as_written, plain
from cleargate.files.rows import Records
from cleargate.files.text import read_bytes
from cleargate.starter.imports.found import (
    Imported,
    NotCarried,
    Settings,
    literal,
    mapping,
    matching,
)
from cleargate.suite.attachments import KEY, media_type_of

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


def match_of(name: str) -> tuple[str, str]:
    """Returns the pattern that `--match` names, and its meaning in words."""
    if name not in MATCHES:
        raise InputError(f"--match is {name!r}.", f"Give one of: {', '.join(MATCHES)}.")
    return MATCHES[name]


def pattern_for(pattern: str, texts: list[Any]) -> str:
    """Returns the pattern, with any of these texts in the place of its `{}`."""
    return pattern.replace("{}", "|".join(literal(str(text).strip()) for text in texts))


def read_samples(records: Records, settings: Settings) -> Imported:
    is_evals = "ideal" in {name.lower() for name in records.columns}
    pattern, words = match_of(settings.match or ("start" if is_evals else "end"))
    found = Imported("OpenAI evals" if is_evals else "Inspect", settings.target)
    found.note(f"An answer passes if it {words} an expected text. --match changes that.")
    for index, written in enumerate(records.rows):
        row = {name.lower(): value for name, value in written.values.items()}
        where = written.where()
        try:
            input = _input(row.get("input"), written.document.path.parent, found)
            fixture = _fixture(input, row, row.get("ideal" if is_evals else "target"), pattern)
        except NotCarried as why:
            found.leave(where, "the whole sample", why)
            continue
        for key in filter(row.get, _NOT_READ):
            found.leave(where, key, "it is not read")
        id = as_written(row.get("id"))
        found.add(f"sample-{index + 1}" if id in (None, "") else id, fixture)
    _add_prompt(found)
    return found


def _fixture(input: Any, row: dict[str, Any], expected: Any, pattern: str) -> dict[str, Any]:
    each = expected if isinstance(expected, list) else [expected]
    texts = [str(value) if isinstance(value, bool) else as_written(value) for value in each]
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise NotCarried("it has no expected text")
    if choices := row.get("choices"):
        if not isinstance(choices, list) or len(texts) > 1 or len(choices) > len(ascii_uppercase):
            raise NotCarried("only a list of choices with one right letter is read")
        lettered = zip(ascii_uppercase, choices, strict=False)
        lines = [f"{letter}) {choice}" for letter, choice in lettered]
        asked = "\n".join(["", "", *lines, "", _CHOICES_ASKED])
        pattern = _CHOICE
        if isinstance(input, str):
            input += asked
        elif isinstance(input[-1]["content"], str):
            input[-1]["content"] += asked
        else:
            input[-1]["content"].append(asked)
    return {
        "input": input,
        "checks": {"answer": matching(pattern_for(pattern, texts))},
        "rationale": f"Expected: {' or '.join(map(str, texts))}",
    }


def _input(value: Any, folder: Path, found: Imported) -> Any:
    """Returns text, or a list of messages."""
    if isinstance(value, str) and re.match(r'\s*\[\s*\{\s*"(role|content)"', value):
        try:
            value = json.loads(value)  # as a table holds messages
        except ValueError:
            return value
    if isinstance(value, str) and value.strip():
        return value
    if not isinstance(value, list) or not value:
        raise NotCarried("its input is neither text nor a list of messages")
    return [_message(message, folder, found) for message in plain(value)]


def _message(message: Any, folder: Path, found: Imported) -> dict[str, Any]:
    if not isinstance(message, dict) or message.get("role") not in ("system", "user", "assistant"):
        raise NotCarried("one of its messages is not a system, user or assistant message")
    content = message.get("content")
    if isinstance(content, list):
        content = [_part(part, folder, found) for part in content]
        if all(isinstance(part, str) for part in content):
            content = "\n".join(content)
    elif not isinstance(content, str):
        raise NotCarried("one of its messages has no content")
    # OpenAI evals write a worked example as system messages with these names.
    name = str(message.get("name"))
    role = name.removeprefix("example_") if name in ("example_user", "example_assistant") else ""
    return {"role": role or message["role"], "content": content}


def _part(part: Any, folder: Path, found: Imported) -> str | dict[str, str]:
    """Returns a message's text, or its image or PDF as a file that goes into the suite."""
    part = mapping(part)
    if "text" in part:
        return str(part["text"])
    source = part.get("image") or part.get("document") or mapping(part.get("image_url")).get("url")
    if not isinstance(source, str):
        raise NotCarried("one of its messages holds more than text, images and PDFs")
    content = _content_of(source, folder)
    media_type = media_type_of(content)
    if not media_type:
        raise NotCarried("one of its files is not a PNG, JPEG, GIF, WebP or PDF")
    name = f"files/{hashlib.sha256(content).hexdigest()[:12]}.{media_type.partition('/')[2]}"
    found.files[name] = content
    return {KEY: name}


def _content_of(source: str, folder: Path) -> bytes:
    if source.startswith(("http://", "https://")):
        raise NotCarried("one of its files is an address; save the file beside the samples")
    try:
        if source.startswith("data:"):
            return base64.b64decode(source.partition(",")[2])
        file = (folder / source).resolve()
        # Inspect's own rule, so that a dataset cannot send any file of this machine to a model.
        if not file.is_relative_to(folder.resolve()):
            raise NotCarried("one of its files is outside the samples' folder")
        return read_bytes(file)
    except (ValueError, InputError):
        raise NotCarried("one of its files is missing, or cannot be read") from None


def _add_prompt(found: Imported) -> None:
    if all(isinstance(fixture["input"], str) for fixture in found.fixtures):
        found.prompts["v1.md"] = "{{ input }}"
        return
    for fixture in found.fixtures:
        if isinstance(fixture["input"], str):
            fixture["input"] = [{"role": "user", "content": fixture["input"]}]
    found.prompts["v1.yaml"] = "- messages: input\n"
