"""Where secrets come from, and how they are kept out of everything that cleargate writes."""

import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, unquote

from cleargate.errors import InputError, place
from cleargate.files.text import read_text

NAMES = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "SLACK_WEBHOOK_URL",
    "SLACK_BOT_TOKEN",
    "SLACK_CHANNEL",
    "HUBSPOT_TOKEN",
)
_MARK = "[secret]"
_SECRET_NAME = re.compile(
    r"KEY(?!WORD)|TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|WEBHOOK|AUTH(?!ORS?(_|$))|CREDENTIAL"
    r"|(^|_)(PASS|PAT)$",
    re.IGNORECASE,
)
_SURELY_SECRET = ("_KEY", "_TOKEN", "_SECRET", "_PASSWORD")
_LOGIN = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_SHORTEST = 8  # hiding a shorter value, such as the key "none", would garble ordinary text

_from_blocks: dict[str, str] = {}
_hidden: set[str] = set()


class Environment:
    """Settings by name: the process's own, then a `.env` file's, then Prefect's secret blocks.

    `.env` is looked for beside the suite, then in the working directory. The process's
    environment is never changed, so two suites in one process keep their own keys.
    """

    def __init__(self, folder: Path) -> None:
        self._files = _read_dotenv(Path.cwd() / ".env") | _read_dotenv(folder / ".env")
        for name in NAMES:
            self.get(name)

    def get(self, name: str) -> str | None:
        found = os.environ.get(name) or self._files.get(name) or _from_blocks.get(name)
        value = found.strip() if found else None
        if value and _SECRET_NAME.search(name):
            hide(value)
        elif value and (login := _LOGIN.search(value)):
            hide(login[1])
            hide(unquote(login[1]))
        return value or None


def provide(name: str, value: str) -> None:
    """Make the value of a Prefect secret block available under its variable's name."""
    _from_blocks[name] = value


def hide(secret: str) -> None:
    """Have `redact` remove this value, and the path of a webhook address on its own too."""
    path = re.sub(r"^https?://[^/]+/?", "", secret)
    for part in (secret, path):
        if len(part) >= _SHORTEST:
            in_json = json.dumps(part)[1:-1]
            in_address = quote(part, safe="", errors="replace")
            _hidden.update((part, in_json, in_json.replace("/", "\\/"), in_address))


def hide_keys_of_process() -> None:
    """Users' code reads variables that no suite names. Only the plainly secret ones are hidden."""
    for name, value in os.environ.items():
        if name.upper().endswith(_SURELY_SECRET) and len(value) >= 2 * _SHORTEST:
            hide(value.strip())


def redact(text: str) -> str:
    """Text from outside, with every secret that this process has read taken out."""
    for secret in sorted(_hidden, key=len, reverse=True):
        text = text.replace(secret, _MARK)
    return text


def before_redaction(text: str) -> Iterator[str]:
    """The text, then each that it may have been. A check for a leak must still find the leak."""
    yield text
    if _MARK in text:
        yield from (text.replace(_MARK, secret) for secret in tuple(_hidden))


def _read_dotenv(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv.parser import parse_stream

    values: dict[str, str] = {}
    lines: dict[str, int] = {}
    for entry in parse_stream(io.StringIO(read_text(path))):
        written = entry.original.string
        line = entry.original.line + written[: len(written) - len(written.lstrip())].count("\n")
        if entry.error or (entry.key and entry.value is None):
            # The line is not quoted, as it may hold a key.
            raise InputError("this line is no setting.", "Write NAME=value.", place(path, line))
        if entry.key and entry.value is not None:
            if values.get(entry.key, entry.value) != entry.value:
                cause = f"{entry.key} is also set on line {lines[entry.key]}, to another value."
                raise InputError(cause, "Keep one of them.", place(path, line))
            values[entry.key], lines[entry.key] = entry.value, line
    return values
