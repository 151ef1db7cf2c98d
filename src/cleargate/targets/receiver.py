"""Receives an endpoint's OpenTelemetry spans during a run, and finds those of each request."""

import asyncio
import json
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from aiohttp import web

from cleargate import limits
from cleargate.errors import Outage
from cleargate.model.trace import ModelCall, Trace
from cleargate.suite.target import TracesSpec
from cleargate.traces.otlp import records_in, spans_of
from cleargate.traces.spans import Span, model_calls_in, trace_of

_QUIET_SECONDS = 0.25
"""A trace that looks whole is taken once nothing more has come for this long."""
_SHORT_WAIT = 1.0
_SERVER_SPAN = (2, "2", "SPAN_KIND_SERVER")
_JSON = "application/json"


@dataclass
class AwaitedTrace:
    """The trace of one request."""

    trace_id: str = field(default_factory=lambda: os.urandom(16).hex())
    span_id: str = field(default_factory=lambda: os.urandom(8).hex())
    records: list[dict[str, Any]] = field(default_factory=list)
    has_news: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def headers(self) -> dict[str, str]:
        return {"traceparent": f"00-{self.trace_id}-{self.span_id}-01"}


class Receiver:
    def __init__(self, spec: TracesSpec) -> None:
        self._spec = spec
        self._server: web.ServerRunner | None = None
        self._users = 0
        self._expected: dict[str, AwaitedTrace] = {}
        self._asked: set[str] = set()
        self._strays: list[ModelCall] = []
        self._counted: set[str] = set()
        """The spans of the calls that were counted, and their parents, which may be doubles."""
        self._seen: set[Literal["spans", "no spans", "content", "no content"]] = set()
        """What the earlier requests brought, so that a run waits only once for what never comes."""

    async def open(self) -> None:
        self._users += 1
        if self._server:
            return
        self._server = web.ServerRunner(web.Server(self._receive, access_log=None))
        await self._server.setup()
        try:
            await web.TCPSite(self._server, self._spec.host, self._spec.port).start()
        except OSError as error:
            address = f"{self._spec.host}:{self._spec.port}"
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
            fix = "Name a free port of this machine in target.traces, and export spans to it."
            raise Outage(f"cannot listen for spans at {address}: {why}.", fix) from None

    async def aclose(self) -> None:
        self._users -= 1
        if self._server and self._users <= 0:
            _receivers.pop(self._spec, None)
            await self._server.cleanup()

    @contextmanager
    def expecting(self) -> Iterator[AwaitedTrace]:
        expected = AwaitedTrace()
        self._expected[expected.trace_id] = expected
        self._asked.add(expected.trace_id)
        try:
            yield expected
        finally:
            del self._expected[expected.trace_id]

    async def trace(self, expected: AwaitedTrace) -> tuple[Trace, bool]:
        """Returns what has come once it is whole or the wait is over, and whether it has gaps."""
        spans_never_come = "no spans" in self._seen and "spans" not in self._seen
        wait = min(self._spec.wait, _SHORT_WAIT) if spans_never_come else self._spec.wait
        with suppress(TimeoutError):
            async with asyncio.timeout(wait):
                await self._until_whole(expected)
        spans = spans_of(expected.records)
        self._note_counted(spans)
        trace = trace_of(spans)
        self._seen.add("spans" if spans else "no spans")
        for call in trace.calls:
            if not (call.error or call.is_embedding):
                self._seen.add("content" if call.reply else "no content")
        return trace, _has_gaps(spans, expected)

    def take_strays(self) -> list[ModelCall]:
        """Returns the calls of other traces, and those that came too late."""
        strays, self._strays = self._strays, []
        return strays

    async def _until_whole(self, expected: AwaitedTrace) -> None:
        while True:
            expected.has_news.clear()
            quiet = _QUIET_SECONDS if self._looks_whole(expected) else None
            try:
                await asyncio.wait_for(expected.has_news.wait(), quiet)
            except TimeoutError:
                return

    def _looks_whole(self, expected: AwaitedTrace) -> bool:
        spans = sorted(spans_of(expected.records), key=lambda span: span.start)
        if not spans or _has_gaps(spans, expected):
            return False
        calls = [call for call in model_calls_in(spans) if not (call.is_embedding or call.error)]
        # Some instrumentation sends the messages apart, as log events.
        may_get_content = "content" in self._seen or "no content" not in self._seen
        if may_get_content and not all(call.reply for call in calls):
            return False
        if any(span.fields.get("kind") in _SERVER_SPAN for span in spans):
            return True
        if not calls:
            return False
        outermost = [span for span in spans if span.parent == expected.span_id]
        if not outermost:
            return True
        # Another model call follows a request for tools, or a tool's run.
        last = outermost[-1]
        asks_for_tools = last.call and last.call.reply and last.call.reply.tool_uses
        return not (asks_for_tools or last.tool)

    async def _receive(self, request: web.BaseRequest) -> web.Response:
        signal = request.path.rstrip("/").rpartition("/")[2]
        if request.method != "POST":
            return web.Response(status=405, text="Send OTLP spans by POST to /v1/traces.")
        try:
            body = await request.clone(client_max_size=limits.EXPORT_BYTES).read()
            if signal != "metrics":
                self._add(_export(body, request.content_type, of_logs=signal == "logs"))
        except (ValueError, RecursionError, web.RequestPayloadError):
            return web.Response(status=400, text="This is not OTLP, as protobuf or as JSON.")
        empty = b"{}" if request.content_type == _JSON else b""
        return web.Response(body=empty, content_type=request.content_type)

    def _add(self, export: dict[str, Any]) -> None:
        by_trace = defaultdict(list)
        for record in records_in(export):
            by_trace[str(record.get("traceId")).lower()].append(record)
        for trace_id, records in by_trace.items():
            if expected := self._expected.get(trace_id):
                expected.records += records
                expected.has_news.set()
            else:
                spans = [span for span in spans_of(records) if span.id not in self._counted]
                self._strays += model_calls_in(spans)
                self._note_counted(spans)
                if trace_id in self._asked:
                    self._seen.add("spans")

    def _note_counted(self, spans: list[Span]) -> None:
        for span in spans:
            if span.call:
                self._counted |= {span.id, span.parent}


def _has_gaps(spans: list[Span], expected: AwaitedTrace) -> bool:
    """A span is sent after those inside it, so one with no parent means that more should come."""
    known = {expected.span_id, *(span.id for span in spans)}
    return any(span.parent not in known for span in spans)


def _export(body: bytes, media_type: str, *, of_logs: bool) -> dict[str, Any]:
    """Raises ValueError if the body is no export."""
    if media_type != _JSON:
        from cleargate.traces.protobuf import export_from_protobuf

        return export_from_protobuf(body, of_logs=of_logs)
    export = json.loads(body)
    if not isinstance(export, dict):
        raise ValueError("not an object")
    return export


_receivers: dict[TracesSpec, Receiver] = {}


async def open_receiver(spec: TracesSpec) -> Receiver:
    """Returns a listening receiver. Two versions of an endpoint share it, with its port."""
    receiver = _receivers.setdefault(spec, Receiver(spec))
    try:
        await receiver.open()
    except Outage:
        await receiver.aclose()
        raise
    return receiver
