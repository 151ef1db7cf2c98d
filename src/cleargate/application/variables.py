"""The environment variables that can change an answer, and the values that they count by."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from cleargate.application.hashes import MISSING
from cleargate.model.fingerprint import fingerprint

_OF_MACHINE = re.compile(
    r"PATH|HOME|USER|LOGNAME|PWD|OLDPWD|SHELL|SHLVL|TERM|COLUMNS|LINES|LANG|HOSTNAME|CI|_"
    r"|TMPDIR|TEMP|TMP|VIRTUAL_ENV|NO_COLOR|FORCE_COLOR|LOG_?LEVEL|DO_NOT_TRACK"
    r"|(HTTPS?|FTP|ALL|NO)_PROXY"
    r"|(PYTHON|PYTEST_|XDG_|LC_|CONDA_|GITHUB_|RUNNER_|CI_|PREFECT_|OTEL_|CLEARGATE_)\w*",
    re.IGNORECASE,
)
"""They differ from machine to machine, so a run in CI could never be released from a laptop."""
_CREDENTIAL = re.compile(
    r"(API|ACCESS|AUTH|BOT|BEARER|SESSION|REFRESH|PRIVATE|PUBLIC|HF)_?(KEY|TOKEN)(_ID)?$"
    r"|SECRET|PASSW|PASSPHRASE|CREDENTIAL|WEBHOOK_URL$|(^|_)(PAT|PASS|PWD|DSN|COOKIE)$",
    re.IGNORECASE,
)
_KEY_OR_SETTING = re.compile(r"(^|_)(KEY|TOKEN)$", re.IGNORECASE)
"""Such as STRIPE_KEY and SORT_KEY. The value tells which it is."""
_KEY_LIKE = re.compile(r"(?=[a-z]*\d)[a-z\d]{12}|[a-z]{24}|secret", re.IGNORECASE)
"""A key has a long run with no separator, as gpt-4o-mini and triage_v2 have not."""
_KEY = re.compile(r"([sr]k[-_]|gh[opsu]_|github_pat_|xox[abp]-|hf_|AIza|eyJ|Bearer )\S{16,}")
"""Narrower than redaction's prefixes, but for `Bearer`. A match here leaves a value out of an
identity, so one more prefix would change identities that are stored."""
_PASSWORD_INSIDE = re.compile(
    r"(?<=://)[^/\s]+@|(?<=[?&; ])[\w-]*(key|token|secret|sig|password|pwd)=[^\s&;#]*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Assignment:
    before: str | None
    value: str | None
    is_setting: bool
    """A library set it while the code was imported, as `load_dotenv` does."""


_assignments: dict[str, _Assignment] = {}
"""What users' code has done to this process's environment, which outlasts any one suite."""


def entry_name(variable: str) -> str:
    """Returns the name under which an identity lists the variable among its files."""
    return f"${{{variable}}}"


def variable_in(entry: str) -> str | None:
    """Returns the variable that an entry of an identity's files stands for, if it does."""
    return entry[2:-1] if entry.startswith("${") and entry.endswith("}") else None


def can_change_answers(name: str) -> bool:
    return not (_OF_MACHINE.fullmatch(name) or _CREDENTIAL.search(name))


def variable_hash(name: str, value: str | None) -> str:
    """Returns the value's hash; MISSING for no value or a credential, so keys can be rotated."""
    if value is None or _KEY.fullmatch(value):
        return MISSING
    if _KEY_OR_SETTING.search(name) and _KEY_LIKE.search(value):
        return MISSING
    return fingerprint([name, _PASSWORD_INSIDE.sub("", value)])


def note_assignment(name: str, value: str | None, *, is_setting: bool) -> None:
    """To be called just before users' code sets a variable, or removes one."""
    _assignments[name] = _Assignment(_original_value(name), value, is_setting)


def given_value(name: str) -> str | None:
    """Returns the variable's value, less any change that the code itself made to it."""
    assignment = _last_assignment(name)
    if assignment and not assignment.is_setting:
        return assignment.before
    return os.environ.get(name)


def loaded_settings() -> dict[str, str]:
    """Returns the variables that a library set while the code was imported."""
    settings = {}
    for name in _assignments.copy():
        assignment = _last_assignment(name)
        if assignment and assignment.is_setting and assignment.value is not None:
            settings[name] = assignment.value
    return settings


def given_environment() -> dict[str, str]:
    """Returns the environment as it would be had no user's code run. A worker starts with it."""
    environment = {}
    for name in {*os.environ, *_assignments}:
        value = _original_value(name)
        if value is not None:
            environment[name] = value
    return environment


def _original_value(name: str) -> str | None:
    assignment = _last_assignment(name)
    return assignment.before if assignment else os.environ.get(name)


def _last_assignment(name: str) -> _Assignment | None:
    """Returns the code's last assignment, unless something else has changed the variable since."""
    assignment = _assignments.get(name)
    return assignment if assignment and assignment.value == os.environ.get(name) else None
