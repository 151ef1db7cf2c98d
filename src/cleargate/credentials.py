"""Where settings and keys come from: the process, `.env` files, Prefect's blocks and AWS."""

import io
import os
from pathlib import Path
from typing import Any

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
        value = os.environ.get(name) or self._files.get(name) or _from_blocks.get(name) or ""
        value = value.strip()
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
    for binding in parse_stream(io.StringIO(read_text(path))):
        name, value, written = binding.key, binding.value, binding.original.string
        space_before = written[: len(written) - len(written.lstrip())]
        line = binding.original.line + space_before.count("\n")
        if binding.error or (name and value is None):
            # The line is not quoted, as it may hold a key.
            raise InputError("this line is not a setting.", "Write NAME=value.", place(path, line))
        if name and value is not None:
            if values.get(name, value) != value:
                cause = f"{name} is also set on line {lines[name]}, to another value."
                raise InputError(cause, "Keep one of them.", place(path, line))
            values[name], lines[name] = value, line
    return values


def aws_region(environment: Environment) -> str | None:
    return environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")


def aws_session(environment: Environment) -> Any:
    """Returns a botocore session. Settings are passed to it, as it does not read `.env` files."""
    import botocore.session

    key, secret = environment.get("AWS_ACCESS_KEY_ID"), environment.get("AWS_SECRET_ACCESS_KEY")
    if bool(key) != bool(secret):
        cause = "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set."
        raise InputError(cause, "Set both; or neither, to use a profile or a role.")
    # botocore would take an empty variable for a value, and an empty bundle for "do not verify".
    # Each entry is: the name in AWS's config file, the variable, the default, a conversion.
    profile = environment.get("AWS_PROFILE") or environment.get("AWS_DEFAULT_PROFILE")
    settings = {
        "profile": (None, None, profile, None),
        "region": ("region", None, None, None),
        "ca_bundle": ("ca_bundle", None, None, None),
    }
    session = botocore.session.Session(session_vars=settings)
    if key:
        session.set_credentials(key, secret, environment.get("AWS_SESSION_TOKEN"))
    return session
