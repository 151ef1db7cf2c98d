"""Where secrets come from, and how they are kept out of everything that cleargate writes."""

import io
import os
import re
from pathlib import Path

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
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|WEBHOOK|AUTH", re.IGNORECASE)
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
        return value or None


def provide(name: str, value: str) -> None:
    """Make the value of a Prefect secret block available under its variable's name."""
    _from_blocks[name] = value


def hide(secret: str) -> None:
    """Have `redact` remove this value, and the path of a webhook address on its own too."""
    path = re.sub(r"^https?://[^/]+/?", "", secret)
    _hidden.update(part for part in (secret, path) if len(part) >= _SHORTEST)


def redact(text: str) -> str:
    """Text from outside, with every secret that this process has read taken out."""
    for secret in sorted(_hidden, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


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
