"""Joins an answer that an endpoint streams, as server-sent events or as pieces of JSON."""

import json
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from cleargate.errors import Outage
from cleargate.files.dotted import MISSING, field_of
from cleargate.targets.http.response import NoAnswer, excerpt, parse
from cleargate.targets.models.dialect import CUT_OFF, FILTERED
from cleargate.traces.exchanges import server_events
from cleargate.traces.values import mapping, objects

WHOLE = "$"
"""In place of a field: each event's data is a piece of the text."""

_EVENTS = "text/event-stream"
_JSON_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl")
_EVENT_KEYS = ("data:", "event:", "id:", "retry:", ":")
_END = "[DONE]"
_CODED_LINE = re.compile(r'[0-9a-z]:["\[{]')  # Vercel's AI SDK: 0 is text, and 3 is an error
_CODES = {"0": "", "3": "error", "d": "end", "e": "end"}
_HIDDEN_KIND = re.compile(r"reason|think|thought|tool|function_call|mcp_call|code_interp|audio")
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
_Event = tuple[str, str]
"""An event's name and data."""
_GAP = re.compile(r"[\s\x1e]*")  # a JSON sequence starts each piece with a record separator


class CutOff(Exception):
    """The stream says that its answer is not whole."""

    def __init__(self, text: str, flaw: str) -> None:
        self.text = text
        self.flaw = flaw


def join_stream(body: str, media_type: str, field: str | None) -> str:
    """Returns the text that a stream spells out; a body that is no stream, as it is.

    Raises Outage if no field is named, since checks would read the frames, and miss any word that
    two of them share. Raises NoAnswer if the stream broke off with an error, or lacks the field;
    and CutOff if it says that the answer was stopped.
    """
    events = _events_in(body, media_type)
    if events is None:
        return body
    if field is None:
        raise Outage(
            f"the endpoint streams its answer ({excerpt(body, 120)}).",
            f"Set target.http.stream to the field to join, or to {WHOLE} for pieces of bare text. "
            "If this is one whole answer, set it to false.",
        )
    events = [(name, data) for name, data in events if data.strip() != _END]
    for name, data in events:
        _require_no_error(name, data)
    pieces = _pieces(events, field)
    for _, data in events:
        if flaw := _why_stopped(_json_or_missing(data)):
            raise CutOff("".join(pieces), flaw)
    if not pieces:
        raise NoAnswer(f"no event of the stream has text at {field}: {excerpt(body, 120)}")
    return "".join(pieces)


def _events_in(body: str, media_type: str) -> list[_Event] | None:
    """Returns None if the body is no stream."""
    text = body.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    lines = [line for line in text.split("\n") if line.strip()]
    # Servers often label a stream as plain text or as JSON, so its form counts too.
    if media_type == _EVENTS or _are_events(lines):
        return list(server_events(text))
    if media_type in _JSON_LINES or _are_json_objects(lines):
        return [("", line) for line in lines]
    if len(lines) > 1 and all(map(_CODED_LINE.match, lines)):
        return [(_CODES[line[0]], line[2:]) for line in lines if line[0] in _CODES]
    in_a_row = _objects_in_a_row(text)
    if len(in_a_row) > 1:
        return [("", data) for data in in_a_row]
    return None


def _pieces(events: list[_Event], field: str) -> list[str]:
    """Returns the texts that add up to the answer."""
    answering = [(name, data) for name, data in events if _is_of_answer(name, data, field)]
    is_langserve = bool(answering) and all(name == "data" for name, _ in answering)
    if field == WHOLE:
        return _bare_pieces([data for name, data in answering if name != "end"], is_langserve)
    texts = [_piece(name, data, field) for name, data in answering]
    pieces = [text for text in texts if text is not None]
    if is_langserve and _are_snapshots(answering, pieces):
        return pieces[-1:]
    return pieces


def _require_no_error(name: str, data: str) -> None:
    event = mapping(_json_or_missing(data))
    if "error" in (name, event.get("type")) or event.get("error") or event.get("type") in _FAILED:
        raise NoAnswer(f"the stream reported an error: {excerpt(data)}")


def _why_stopped(event: Any, depth: int = 3) -> str | None:
    """Returns the flaw that an event reports, wherever its provider puts the reason."""
    for name, value in mapping(event).items():
        if name in _STOP_FIELDS and isinstance(value, str):
            stop = value.lower().partition(":")[0]  # Gemini adds its reason after a colon
            if stop in _STOPS:
                return _STOPS[stop]
        if name in _HOLDS_STOP and depth:
            for inner in objects(value) or [value]:
                if flaw := _why_stopped(inner, depth - 1):
                    return flaw
    if mapping(event).get("type") in _UNFINISHED:
        return CUT_SHORT
    return None


def _is_of_answer(name: str, data: str, field: str) -> bool:
    """Returns whether the event is part of the answer.

    Some streams have the answer, the reasoning and tools' arguments in one field.
    """
    if name in _ABOUT_THE_STREAM or not data:
        return False
    event = _json_or_missing(data)
    holder = mapping(event)
    if "." in field:
        holder = mapping(field_of(event, field.rpartition(".")[0]))
    kinds = f"{name} {mapping(event).get('type', '')} {holder.get('type', '')}"
    return not (_HIDDEN_KIND.search(kinds.lower()) or holder.get("thought") is True)


def _bare_pieces(pieces: list[str], is_langserve: bool) -> list[str]:
    """Returns the pieces as text.

    A server that quotes its pieces quotes them all. Among bare ones, quotes are the text's.
    """
    values = list(map(_json_or_missing, pieces))
    if all(isinstance(value, str) for value in values):
        return values
    objects_sent = [value for value in values if isinstance(value, dict)]
    if is_langserve and len(objects_sent) == len(values) and _keep_growing(objects_sent):
        return pieces[-1:]
    if any(objects_sent):  # joined objects would be frames still
        cause = f"the stream's pieces are JSON, not bare text ({excerpt(pieces[0], 120)})."
        raise Outage(cause, "Name the field to join in target.http.stream.")
    return pieces


def _are_snapshots(events: list[_Event], pieces: list[str]) -> bool:
    """Returns whether each event has the whole object so far, as from LangChain's JSON parsers."""
    values = [mapping(_json_or_missing(data)) for _, data in events]
    is_of_messages = any(value.get("type") == "AIMessageChunk" for value in values)
    return not is_of_messages and _keep_growing(values) and _keep_growing(pieces)


def _keep_growing(values: Sequence[Any]) -> bool:
    return all(_extends(later, earlier) for earlier, later in pairwise(values))


def _extends(later: Any, earlier: Any) -> bool:
    if isinstance(later, str) and isinstance(earlier, str):
        return later.startswith(earlier)
    if isinstance(later, dict) and isinstance(earlier, dict):
        return all(key in later and _extends(later[key], earlier[key]) for key in earlier)
    return True


def _piece(name: str, data: str, field: str) -> str | None:
    """Returns the text that one event adds, if any."""
    value = _json_or_missing(data)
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
    return len(lines) > 1 and all(isinstance(_json_or_missing(line), dict) for line in lines[:2])


def _objects_in_a_row(text: str) -> list[str]:
    """Returns each JSON object of a text that holds nothing else."""
    decoder = json.JSONDecoder()
    texts = []
    start = _after_gap(text, 0)
    while text.startswith("{", start):
        try:
            _, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            return []
        texts.append(text[start:end])
        start = _after_gap(text, end)
    return texts if start == len(text) else []


def _after_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    assert gap  # it may be empty
    return gap.end()


def _json_or_missing(data: str) -> Any:
    try:
        return parse(data)
    except ValueError:
        return MISSING
