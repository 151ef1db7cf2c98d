"""Keeps secrets out of what cleargate writes. Checks and identities always see the raw text.

What is shown is *redacted*: a secret becomes `[secret]`. What must be read back, such as a journal,
is *sealed*: it becomes `[secret:1a2b]`, and a process that knows the secret can restore it.
Guessing from a name errs toward hiding, and so must never decide anything else.
"""

import json
import os
import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote

from cleargate.model.fingerprint import sha256

MARK = "[secret]"
ERASED = "[erased]"
"""Stands for a text that someone had erased from the store."""
_SEALED = re.compile(r"\[secret:([0-9a-f]{4})\]")
_SECRET_NAME = re.compile(
    r"KEY(?!WORD|BOARD)|TOKEN(?!IZ)|SECRET|WEBHOOK|AUTH(?!ORS?(_|$))|CREDENTIAL|COOKIE|(^|_)PAT$",
    re.IGNORECASE,
)
_PASSWORD_NAME = re.compile(r"PASSW|PASSPHRASE|(^|_)(PASS|PW)$|_PWD$", re.IGNORECASE)
_PASSWORD_INSIDE = re.compile(
    r"://[^/\s:@]*:(\S+)@"  # in an address
    r"|://([^/\s:@]{16,})@"  # a token in the place of the user's name
    r"|;\s*(?:password|pwd|\w*key|\w*secret)=([^;]+)"  # in a connection string
    r"|\b(?:password|pwd)=([^\s;&]+)",
    re.IGNORECASE,
)
# Not shared with `_KEY` in application/variables.py: this list may grow, and that one may not.
_PREFIXES = r"[sr]k[-_]|gsk_|gh[opsu]_|github_pat_|xox[abp]-|hf_|AIza|ya29\.|ABSK|bedrock-api-key-"
_KEY_BY_PREFIX = re.compile(rf"(?:{_PREFIXES}|eyJ)\S{{16,}}")
_KEY_IN_SOURCE = re.compile(rf"\b(?:{_PREFIXES})(?=[\w-]*\d)[\w-]{{16,}}")
_KEY_IN_QUERY = re.compile(
    r"[?&][\w-]*(?:key|token|secret|sig|signature)=([^\s&#]+)", re.IGNORECASE
)
_TOKEN = re.compile(r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}")
_SHORTEST = 8  # hiding a shorter value, such as the key "none", would garble ordinary text
_SHORTEST_PASSWORD = 4  # under 8 characters, only where it stands as a word of its own
_SHORTEST_IN_NAMES = 12  # a shorter one could be the name of a record's own field

_tags: dict[str, str] = {}
"""Each spelling of each secret, with its tag. Four digits tell a few secrets apart, and no more."""
_variables_seen = 0


def hide(secret: str, shortest: int = _SHORTEST) -> None:
    """Keep this value out of all output, and the path of a webhook address on its own too."""
    for part in (secret, re.sub(r"^https?://[^/]+/?", "", secret)):
        if len(part) < shortest or part in _tags:
            continue
        spellings = {part, quote(part, safe="", errors="replace"), repr(part)[1:-1]}
        for escaped in _json_escapes(part):
            spellings |= {escaped, escaped.replace("/", "\\/")}
        _tags.update({spelling: sha256(spelling)[:4] for spelling in spellings})


def _json_escapes(text: str) -> set[str]:
    """Returns the text as it stands inside a JSON string, with and without ASCII escapes."""
    return {json.dumps(text, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}


def hide_if_secret(name: str, value: str, *, any_token: bool = False) -> None:
    """Hide a variable's value, or the password inside it, if it may be a secret.

    With `any_token`, a long run of letters and digits is enough, whatever the name.
    """
    value = value.strip()
    for match in _PASSWORD_INSIDE.finditer(value):
        password = next(group for group in match.groups() if group)
        for spelling in {password, unquote(password)}:
            hide(spelling, _SHORTEST_PASSWORD)
    for match in _KEY_IN_QUERY.finditer(value):
        hide(match[1])
    if value.lower() in ("true", "false", "none", "null") or _is_path(value):
        return
    if _PASSWORD_NAME.search(name):
        hide(value, _SHORTEST_PASSWORD)
    elif (
        _SECRET_NAME.search(name)
        or _KEY_BY_PREFIX.fullmatch(value)
        or (any_token and _TOKEN.search(value))
    ):
        hide(value)


def hide_keys_in(source: str) -> None:
    """Hide what is plainly a key in a user's file, before the file is stored or shown."""
    for match in _KEY_IN_SOURCE.finditer(source):
        hide(match[0])


def _is_path(value: str) -> bool:
    return value.startswith("/") and os.path.exists(value)  # noqa: PTH110 - this one never raises


def hide_secrets_of_process() -> None:
    """Users' code reads variables that no suite names, and may load more of its own."""
    global _variables_seen
    _variables_seen = len(os.environ)
    for name, value in os.environ.copy().items():
        hide_if_secret(name, value)


def redact(text: str) -> str:
    return _replaced(text, lambda match: MARK) if _holds_secret(text) else text


def redact_json(text: str, keep: Collection[str] = ()) -> str:
    """Returns the JSON with its texts redacted, but for the values of the keys in `keep`."""
    return _in_json(text, lambda match: MARK, keep)


def seal_json(text: str) -> str:
    return _in_json(text, lambda match: f"[secret:{_tags[match[0]]}]", ())


def unseal_json(text: str) -> str:
    """Returns the JSON with the secrets that this process knows restored. Others stay sealed."""

    def restored(match: re.Match[str]) -> str:
        secrets = [secret for secret, tag in tuple(_tags.items()) if tag == match[1]]
        return json.dumps(secrets[0])[1:-1] if len(secrets) == 1 else match[0]

    return _SEALED.sub(restored, text)


def has_hidden_part(text: str) -> bool:
    """Whether a secret was taken out of it. A check must not judge such an answer."""
    return MARK in text or bool(_SEALED.search(text))


def _holds_secret(text: str, *, as_json: bool = False) -> bool:
    if len(os.environ) != _variables_seen:
        hide_secrets_of_process()
    return any(map(text.__contains__, _spellings(tuple(_tags), as_json)))


@lru_cache(4)
def _spellings(secrets: tuple[str, ...], as_json: bool) -> set[str]:
    """Returns the forms in which these secrets can stand in a text."""
    spellings = set(secrets)
    if as_json:
        for secret in secrets:
            spellings |= _json_escapes(secret)
    return spellings


def _in_json(text: str, mark: Callable[[re.Match[str]], str], keep: Collection[str]) -> str:
    if not _holds_secret(text, as_json=True):
        return text

    def walk(value: Any) -> Any:
        if isinstance(value, str):
            return _replaced(value, mark)
        if isinstance(value, list):
            return [walk(item) for item in value]
        if isinstance(value, dict):
            return {
                _replaced(key, mark, _SHORTEST_IN_NAMES): item if key in keep else walk(item)
                for key, item in value.items()
            }
        return value

    return json.dumps(walk(json.loads(text)), ensure_ascii=False)


def _replaced(text: str, mark: Callable[[re.Match[str]], str], shortest: int = 0) -> str:
    return _pattern(frozenset(_tags), shortest).sub(mark, text)


@lru_cache(4)
def _pattern(secrets: frozenset[str], shortest: int) -> re.Pattern[str]:
    choices = []
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) < shortest:
            continue
        if len(secret) >= _SHORTEST:
            choices.append(re.escape(secret))
        else:
            choices.append(rf"(?<!\w){re.escape(secret)}(?!\w)")
    return re.compile("|".join(choices) or "(?!)")  # with no choices, it matches nothing
