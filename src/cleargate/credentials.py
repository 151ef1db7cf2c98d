"""Where settings and keys come from: the process, `.env` files and Prefect's secret blocks."""

import io
import os
from pathlib import Path

from cleargate.errors import InputError, place
from cleargate.files.text import read_text
from cleargate.redaction import hide_if_secret, hide_secrets_of_process

ALWAYS_KEYS = (
    "OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "SLACK_WEBHOOK_URL",
    "SLACK_BOT_TOKEN",
    "SLACK_CHANNEL",
    "HUBSPOT_TOKEN",
)
"""The variables that no identity holds. One more here would change identities that are stored."""

NAMES = (
    *ALWAYS_KEYS,
    "GEMINI_API_KEY",
    "GROQ_API_KEY",
    "OLLAMA_API_KEY",
    "OPENROUTER_API_KEY",
    "AWS_BEARER_TOKEN_BEDROCK",
    "GOOGLE_OAUTH_ACCESS_TOKEN",
)
"""The variables that cleargate itself reads from secret blocks."""

_from_blocks: dict[str, str] = {}


class Environment:
    """Settings by name: the process's own, then a `.env` file's, then Prefect's secret blocks.

    `.env` is looked for beside the suite, then in the working directory. The process's
    environment is never changed, so two suites in one process keep their own keys.
    """

    def __init__(self, folder: Path) -> None:
        self._files: dict[str, str] = {}
        for path in (Path.cwd() / ".env", folder / ".env"):
            for name, value in _read_dotenv(path).items():
                self._files[name] = value
                hide_if_secret(name, value, any_token=True)  # users' code may read it too
        hide_secrets_of_process()

    def get(self, name: str) -> str | None:
        found = os.environ.get(name) or self._files.get(name) or _from_blocks.get(name)
        value = found.strip() if found else None
        if value:
            hide_if_secret(name, value)
        return value or None


def provide(name: str, value: str) -> None:
    """Make the value of a Prefect secret block available under its variable's name."""
    _from_blocks[name] = value
    hide_if_secret(name, value)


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
            raise InputError("this line is not a setting.", "Write NAME=value.", place(path, line))
        if entry.key and entry.value is not None:
            if values.get(entry.key, entry.value) != entry.value:
                cause = f"{entry.key} is also set on line {lines[entry.key]}, to another value."
                raise InputError(cause, "Keep one of them.", place(path, line))
            values[entry.key], lines[entry.key] = entry.value, line
    return values
