"""Joins an answer that an endpoint streams, as server-sent events or as pieces of JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

from cleargate.errors import Outage
from cleargate.suite.checks.matchers import MISSING, field_of
from cleargate.targets.http.response import NoAnswer, excerpt, parse

WHOLE = "$"
"""In place of a field: each event's data is a piece of the text."""

_EVENTS = "text/event-stream"
_JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
_EVENT_KEYS = ("data:", "event:", "id:", "retry:", ":")
_END = "[DONE]"
_CODED_LINE = re.compile(r'[0-9a-z]:["\[{]')  # Vercel's AI SDK: 0 is text, and 3 is an error
_CODES = {"0": "", "3": "error"}
_GAP = re.compile(r"[\s\x1e]*")  # a JSON sequence starts each piece with a record separator


def joined(body: str, media_type: str, field: str | None) -> str:
    """The text that a stream spells out; a body that is no stream, as it is.

    Raises Outage if no field is named, since checks would read the frames, and miss any word that
    two of them share. Raises NoAnswer if the stream broke off with an error, or lacks the field.
    """
    text = body.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = [line for line in text.split("\n") if line.strip()]
    # Servers often label a stream as plain text or as JSON, so its form counts too.
    if media_type == _EVENTS or _are_events(lines):
        events = list(_events(text))
    elif media_type in _JSON_LINES or _are_json_objects(lines):
        events = [("", line) for line in lines]
    elif len(lines) > 1 and all(map(_CODED_LINE.match, lines)):
        events = [(_CODES[line[0]], line[2:]) for line in lines if line[0] in _CODES]
    elif len(objects := _objects_in_a_row(text)) > 1:
        events = [("", one) for one in objects]
    else:
        return body
    if field is None:
        fix = (
            f"Set target.http.stream to the field to join, or to {WHOLE} for pieces of bare text. "
        )
        fix += "If this is one whole answer, set it to false."
        raise Outage(f"the endpoint streams its answer ({excerpt(body, 120)}).", fix)
    pieces = [_piece(name, data, field) for name, data in events if data.strip() != _END]
    if all(piece is None for piece in pieces):
        raise NoAnswer(f"no event of the stream has text at {field}: {excerpt(body, 120)}")
    return "".join(filter(None, pieces))


def _events(text: str) -> Iterator[tuple[str, str]]:
    """The name and the data of each event."""
    for block in text.split("\n\n"):
        fields = [line.partition(":") for line in block.split("\n")]
        names = [value.strip() for key, _, value in fields if key == "event"]
        data = [value.removeprefix(" ") for key, _, value in fields if key == "data"]
        if data or names == ["error"]:
            yield names[-1] if names else "", "\n".join(data)


def _piece(name: str, data: str, field: str) -> str | None:
    """The text that one event adds, if any."""
    value = _value(data)
    said = value if isinstance(value, dict) else {}
    if "error" in (name, said.get("type")) or said.get("error"):
        raise NoAnswer(f"the stream reported an error: {excerpt(data)}")
    if name == "ping" or not data:
        return None
    if field == WHOLE:
        if said:  # joined objects would be frames still
            cause = f"the stream's pieces are JSON, not bare text ({excerpt(data, 120)})."
            raise Outage(cause, "Name the field to join in target.http.stream.")
        return value if isinstance(value, str) else data
    if value is MISSING and name in ("", "message"):
        raise NoAnswer(f"an event of the stream is not JSON: {excerpt(data, 120)}")
    piece = field_of(value, field)
    if piece is MISSING or piece is None:
        return None
    if not isinstance(piece, str):
        raise NoAnswer(f"{field} is not text in this event of the stream: {excerpt(data, 120)}")
    return piece


def _are_events(lines: list[str]) -> bool:
    pieces = sum(line.startswith("data:") for line in lines)
    return pieces > 1 and lines[0].startswith(_EVENT_KEYS)


def _are_json_objects(lines: list[str]) -> bool:
    return len(lines) > 1 and all(isinstance(_value(line), dict) for line in lines[:2])


def _objects_in_a_row(text: str) -> list[str]:
    """Each JSON object of a text that holds nothing else."""
    objects, end, decoder = [], 0, json.JSONDecoder()
    while (gap := _GAP.match(text, end)) and text.startswith("{", gap.end()):
        try:
            end = decoder.raw_decode(text, gap.end())[1]
        except (ValueError, RecursionError):
            return []
        objects.append(text[gap.end() : end])
    return objects if _GAP.fullmatch(text, end) else []


def _value(data: str) -> Any:
    try:
        return parse(data)
    except ValueError:
        return MISSING
