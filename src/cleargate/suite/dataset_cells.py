"""The lists, chats and images in a dataset's cells, in the spellings that publishers use."""

import base64
import binascii
import re
from typing import Any

from cleargate.errors import InputError
from cleargate.files.rows import structure_in
from cleargate.suite.attachments import media_type_of
from cleargate.suite.checks.differences import show
from cleargate.suite.prompt import are_messages

_ROLES = {"human": "user", "gpt": "assistant", "bot": "assistant", "model": "assistant"}
_BASE_64 = re.compile(r"(?:data:[\w/+.-]+;base64,)?([A-Za-z0-9+/=\s]{60,})")


def items_in(cell: Any, separator: str | None) -> list[Any]:
    """Returns the different values of a list, or of a text that `separator` parts."""
    value = structure_in(cell)
    if isinstance(value, dict):
        cause = f"{show(value)} is an object, and not a list."
        raise InputError(cause, f"Name the list inside it, as in COLUMN.{next(iter(value), 'x')}.")
    if isinstance(value, str) and separator:
        value = value.split(separator)
    if not isinstance(value, list):
        value = [value]
    items = []
    for item in value:
        if isinstance(item, str):
            item = item.strip()
        if item not in ("", None) and item not in items:
            items.append(item)
    return items


def chat_in(cell: Any) -> list[dict[str, Any]] | None:
    """Returns a chat in OpenAI's form, also from ShareGPT's. None if the cell holds none."""
    value = structure_in(cell)
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return None
    messages = []
    for item in value:
        if item.keys() >= {"from", "value"}:
            item = {"role": item["from"], "content": item["value"]}
        role = str(item.get("role")).lower()
        # Parquet gives each message every key that any has.
        filled = {name: field for name, field in item.items() if field is not None}
        messages.append(filled | {"role": _ROLES.get(role, role)})
    return messages if are_messages(messages) else None


def before_reply(chat: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the chat without a last reply, which is the very answer that is asked for."""
    while chat and chat[-1]["role"] == "assistant":
        chat = chat[:-1]
    return chat


def embedded_file(cell: Any) -> bytes | None:
    """Returns an image or a PDF that the cell itself holds, as bytes or in Base64."""
    value = cell.get("bytes") if isinstance(cell, dict) else cell
    if isinstance(value, bytes):
        return value
    if not isinstance(value, str) or not (encoded := _BASE_64.fullmatch(value)):
        return None
    try:
        data = base64.b64decode(encoded[1])
    except binascii.Error:
        return None
    return data if media_type_of(data) else None
