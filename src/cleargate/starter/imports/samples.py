"""Reads rows of inputs with their right answers: samples of OpenAI evals or Inspect, and goldens.

No such file says how an answer is compared, as each tool keeps that elsewhere. `--match` says it.
Without that, deepeval's goldens get a judge, as their metrics are in Python.
"""

import base64
import hashlib
import json
import re
from pathlib import Path
from string import ascii_uppercase
from typing import Any, NamedTuple

from cleargate.errors import InputError
from cleargate.files.document import as_written, plain
from cleargate.files.rows import Records
from cleargate.files.text import read_bytes
from cleargate.starter.imports.imported_suite import (
    ImportedSuite,
    ImportSettings,
    NotCarried,
    agreeing_with,
    judged,
    listed,
    literal,
    matching,
)
from cleargate.suite.attachments import KEY, media_type_of
from cleargate.traces.values import mapping


class _Match(NamedTuple):
    """A way to compare an answer with the expected texts."""

    pattern: str
    """The texts go in the place of its `{}`."""
    meaning: str


# Each stops at the edge of a word or number, so that 4 is not found in 42, -4 or 4.5.
_BEFORE, _AFTER = r"(?<![\w-])(?<!\d[.,])", r"(?!\w|[.,]\d)"
_MATCHES = {
    "exact": _Match(r"^\s*(?:{})\s*$", "is exactly"),
    "start": _Match(r"^\s*(?:{})" + _AFTER, "starts with"),
    "end": _Match(r"(?i)" + _BEFORE + r"(?:{})\W*$", "ends, in any case, with"),
    "includes": _Match(r"(?i)" + _BEFORE + r"(?:{})" + _AFTER, "includes, in any case,"),
}
_CHOICE = r"(?i)(?:^|ANSWER:)\W*(?:{})\W*$"
_CHOICES_ASKED = 'End with the line "ANSWER: X", where X is the letter of your choice.'
_SAMPLE_KEYS_NOT_READ = ("files", "setup", "sandbox")

_GOLDEN_KEYS_NOT_READ = ("expected_tools", "expected_labels", "expectations")
_IN_CONTEXT = "The answer addresses the input, and contradicts nothing in this context:\n"


def are_samples(records: Records) -> bool:
    columns = {name.lower() for name in records.columns}
    is_promptfoo = any(name.startswith("__expected") for name in columns)
    return "input" in columns and bool(columns & {"ideal", "target"}) and not is_promptfoo


def _match_of(name: str) -> _Match:
    if name not in _MATCHES:
        raise InputError(f"--match is {name!r}.", f"Give one of: {', '.join(_MATCHES)}.")
    return _MATCHES[name]


def _pattern_for(pattern: str, texts: list[Any]) -> str:
    """Returns the pattern, with any of these texts in the place of its `{}`."""
    return pattern.replace("{}", "|".join(literal(str(text).strip()) for text in texts))


def read_samples(records: Records, settings: ImportSettings) -> ImportedSuite:
    if "ideal" in {name.lower() for name in records.columns}:
        source, expected_key, usual_match = "OpenAI evals", "ideal", "start"
    else:
        source, expected_key, usual_match = "Inspect", "target", "end"
    match = _match_of(settings.match or usual_match)
    suite = ImportedSuite(source, settings.target)
    suite.note(f"An answer passes if it {match.meaning} an expected text. --match changes that.")
    for index, row in enumerate(records.rows):
        sample = {name.lower(): value for name, value in row.values.items()}
        where = row.where()
        try:
            input = _input(sample.get("input"), row.document.path.parent, suite)
            texts = _expected_texts(sample.get(expected_key))
            fixture = _sample_fixture(input, sample.get("choices"), texts, match.pattern)
        except NotCarried as why:
            suite.leave_out(where, "the whole sample", why)
            continue
        for key in _SAMPLE_KEYS_NOT_READ:
            if sample.get(key):
                suite.leave_out(where, key, "it is not read")
        id = as_written(sample.get("id"))
        if id in (None, ""):
            id = f"sample-{index + 1}"
        suite.add(id, fixture)
    _add_prompt(suite)
    return suite


def _expected_texts(expected: Any) -> list[Any]:
    values = expected if isinstance(expected, list) else [expected]
    texts: list[Any] = []
    for value in values:
        if isinstance(value, bool):
            texts.append(str(value))
        else:
            texts.append(as_written(value))
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise NotCarried("it has no expected text")
    return texts


def _sample_fixture(input: Any, choices: Any, texts: list[Any], pattern: str) -> dict[str, Any]:
    if choices:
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
        "checks": {"answer": matching(_pattern_for(pattern, texts))},
        "rationale": f"Expected: {' or '.join(map(str, texts))}",
    }


def _input(value: Any, folder: Path, suite: ImportedSuite) -> Any:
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
    return [_message(message, folder, suite) for message in plain(value)]


def _message(message: Any, folder: Path, suite: ImportedSuite) -> dict[str, Any]:
    if not isinstance(message, dict) or message.get("role") not in ("system", "user", "assistant"):
        raise NotCarried("one of its messages is not a system, user or assistant message")
    content = message.get("content")
    if isinstance(content, list):
        content = [_part(part, folder, suite) for part in content]
        if all(isinstance(part, str) for part in content):
            content = "\n".join(content)
    elif not isinstance(content, str):
        raise NotCarried("one of its messages has no content")
    role = message["role"]
    # OpenAI evals write a worked example as system messages with these names.
    if message.get("name") in ("example_user", "example_assistant"):
        role = message["name"].removeprefix("example_")
    return {"role": role, "content": content}


def _part(part: Any, folder: Path, suite: ImportedSuite) -> str | dict[str, str]:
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
    suite.files[name] = content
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


def _add_prompt(suite: ImportedSuite) -> None:
    if all(isinstance(fixture["input"], str) for fixture in suite.fixtures):
        suite.prompts["v1.md"] = "{{ input }}"
        return
    for fixture in suite.fixtures:
        if isinstance(fixture["input"], str):
            fixture["input"] = [{"role": "user", "content": fixture["input"]}]
    suite.prompts["v1.yaml"] = "- messages: input\n"


def are_goldens(records: Records) -> bool:
    columns = set(map(_golden_key, records.columns))
    is_promptfoo = any(name.startswith("__expected") for name in records.columns)
    return "input" in columns and bool(columns & {"expectedoutput", "context"}) and not is_promptfoo


def _golden_key(column: str) -> str:
    """Returns one spelling of a name: deepeval has both `expected_output` and `expectedOutput`."""
    return column.lower().replace("_", "").replace(" ", "")


def read_goldens(records: Records, settings: ImportSettings) -> ImportedSuite:
    suite = ImportedSuite("deepeval", settings.target)
    if settings.match:
        suite.note(
            f"An answer passes if it {_match_of(settings.match).meaning} the expected output."
        )
    else:
        suite.note("Goldens name no metric, so a judge compares each answer with the expected one.")
    for index, row in enumerate(records.rows):
        golden = {_golden_key(column): value for column, value in row.values.items()}
        where = row.where()
        try:
            fixture = _golden_fixture(golden, suite, settings)
        except NotCarried as why:
            suite.leave_out(where, "the whole golden", why)
            continue
        for name in _GOLDEN_KEYS_NOT_READ:
            if golden.get(_golden_key(name)):
                suite.leave_out(where, name, "it is not read")
        suite.add(golden.get("name") or f"golden-{index + 1}", fixture)
    suite.send_inputs()
    return suite


def _golden_fixture(
    golden: dict[str, Any], suite: ImportedSuite, settings: ImportSettings
) -> dict[str, Any]:
    input = as_written(golden.get("input"))
    expected = as_written(golden.get("expectedoutput"))
    if not isinstance(input, str) or not input.strip():
        raise NotCarried("its input is not text")
    if "[DEEPEVAL:" in input:
        raise NotCarried("its input names a file that only deepeval has")
    if isinstance(expected, str) and expected.strip():
        if not settings.match:
            return {"input": input, **agreeing_with(expected, suite.judge(settings))}
        pattern = _pattern_for(_match_of(settings.match).pattern, [expected])
        return {"input": input, "checks": {"answer": matching(pattern)}}
    context = "\n".join(map(str, listed(golden.get("context"))))
    if not context.strip():
        raise NotCarried("it has neither an expected output nor a context")
    check = judged(_IN_CONTEXT + context, suite.judge(settings))
    return {"input": input, "checks": {"context": check}}
