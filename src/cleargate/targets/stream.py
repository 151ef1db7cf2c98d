"""Joins an answer that an endpoint streams, as server-sent events or as pieces of JSON."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from cleargate.errors import Outage
from cleargate.suite.checks.matchers import MISSING, field_of
from cleargate.targets.http.response import NoAnswer, excerpt, parse
from cleargate.targets.models.dialect import CUT_OFF, FILTERED
from cleargate.traces.events import server_events
from cleargate.traces.values import mapping, objects

WHOLE = "$"
"""In place of a field: each event's data is a piece of the text."""

_EVENTS = "text/event-stream"
_JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
_EVENT_KEYS = ("data:", "event:", "id:", "retry:", ":")
_END = "[DONE]"
_CODED_LINE = re.compile(r'[0-9a-z]:["\[{]')  # Vercel's AI SDK: 0 is text, and 3 is an error
_CODES = {"0": "", "3": "error", "d": "end", "e": "end"}
_NO_ANSWER = re.compile(r"reason|think|thought|tool|function_call|mcp_call|code_interp|audio")
"""In the name or type of an event whose text the user is not shown."""
_ABOUT_THE_STREAM = ("ping", "metadata")
_STOP_FIELDS = ("finish_reason", "finishReason", "stop_reason", "done_reason", "reason")
_HOLDS_STOP = (
    "choices",
    "candidates",
    "delta",
    "response",
    "response_metadata",
    "incomplete_details",
)
_FAILED = ("response.failed",)
_UNFINISHED = ("abort", "response.incomplete")
CUT_SHORT = "the stream says that its answer is incomplete"
_STOPS = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), CUT_OFF),
    **dict.fromkeys(("content_filter", "content-filter", "safety"), FILTERED),
}
_GAP = re.compile(r"[\s\x1e]*")  # a JSON sequence starts each piece with a record separator


class CutOff(Exception):
    """The stream says that its answer is not whole."""

    def __init__(self, text: str, flaw: str) -> None:
        self.text = text
        self.flaw = flaw


def joined(body: str, media_type: str, field: str | None) -> str:
    """The text that a stream spells out; a body that is no stream, as it is.

    Raises Outage if no field is named, since checks would read the frames, and miss any word that
    two of them share. Raises NoAnswer if the stream broke off with an error, or lacks the field;
    and CutOff if it says that the answer was stopped.
    """
    text = body.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = [line for line in text.split("\n") if line.strip()]
    # Servers often label a stream as plain text or as JSON, so its form counts too.
    if media_type == _EVENTS or _are_events(lines):
        events = list(server_events(text))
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
    events = [(name, data) for name, data in events if data.strip() != _END]
    for name, data in events:
        _require_no_error(name, data)
    flaw = next(filter(None, (_why_stopped(_value(data)) for _, data in events)), None)
    answering = [(name, data) for name, data in events if _is_of_answer(name, data, field)]
    is_langserve = bool(answering) and all(name == "data" for name, _ in answering)
    if field == WHOLE:
        pieces = _bare_pieces([data for name, data in answering if name != "end"], is_langserve)
    else:
        pieces = [piece for event in answering if (piece := _piece(*event, field)) is not None]
        if is_langserve and _are_snapshots(answering, pieces):
            pieces = pieces[-1:]
    if flaw:
        raise CutOff("".join(pieces), flaw)
    if not pieces:
        raise NoAnswer(f"no event of the stream has text at {field}: {excerpt(body, 120)}")
    return "".join(pieces)


def _require_no_error(name: str, data: str) -> None:
    said = mapping(_value(data))
    if "error" in (name, said.get("type")) or said.get("error") or said.get("type") in _FAILED:
        raise NoAnswer(f"the stream reported an error: {excerpt(data)}")


def _why_stopped(event: Any, depth: int = 3) -> str | None:
    """Returns the flaw that an event reports, wherever its provider puts the reason."""
    for name, value in mapping(event).items():
        if name in _STOP_FIELDS and isinstance(value, str):
            stop = value.lower().partition(":")[0]  # Gemini adds its reason after a colon
            if stop in _STOPS:
                return _STOPS[stop]
        if name in _HOLDS_STOP and depth:
            inner = (_why_stopped(item, depth - 1) for item in objects(value) or [value])
            if flaw := next(filter(None, inner), None):
                return flaw
    return CUT_SHORT if mapping(event).get("type") in _UNFINISHED else None


def _is_of_answer(name: str, data: str, field: str) -> bool:
    """Some streams have the answer, the reasoning and tools' arguments in one field."""
    if name in _ABOUT_THE_STREAM or not data:
        return False
    event = _value(data)
    holder = mapping(field_of(event, field.rpartition(".")[0]) if "." in field else event)
    kinds = f"{name} {mapping(event).get('type', '')} {holder.get('type', '')}"
    return not (_NO_ANSWER.search(kinds.lower()) or holder.get("thought") is True)


def _bare_pieces(pieces: list[str], is_langserve: bool) -> list[str]:
    """A server that quotes its pieces quotes them all. Among bare ones, quotes are the text's."""
    values = list(map(_value, pieces))
    if all(isinstance(value, str) for value in values):
        return values
    objects_sent = [value for value in values if isinstance(value, dict)]
    if is_langserve and len(objects_sent) == len(values) and _grow(objects_sent):
        return pieces[-1:]
    if any(objects_sent):  # joined objects would be frames still
        cause = f"the stream's pieces are JSON, not bare text ({excerpt(pieces[0], 120)})."
        raise Outage(cause, "Name the field to join in target.http.stream.")
    return pieces


def _are_snapshots(events: list[tuple[str, str]], pieces: list[str]) -> bool:
    """Whether each event has the whole object so far, as LangChain's JSON parsers stream it."""
    values = [mapping(_value(data)) for _, data in events]
    is_of_messages = any(value.get("type") == "AIMessageChunk" for value in values)
    return not is_of_messages and _grow(values) and _grow(pieces)


def _grow(values: Sequence[Any]) -> bool:
    return all(_extends(later, earlier) for earlier, later in pairwise(values))


def _extends(later: Any, earlier: Any) -> bool:
    if isinstance(later, str) and isinstance(earlier, str):
        return later.startswith(earlier)
    if isinstance(later, dict) and isinstance(earlier, dict):
        return all(key in later and _extends(later[key], earlier[key]) for key in earlier)
    return True


def _piece(name: str, data: str, field: str) -> str | None:
    """Returns the text that one event adds, if any."""
    value = _value(data)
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
