"""`target.traces`: an endpoint answers, and exports spans that real instrumentation once wrote."""

import gzip
import json
import socket
import threading
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import cleargate
from cleargate.errors import InputError
from cleargate.traces.otlp import records_in, spans_of
from cleargate.traces.spans import trace_of
from tests.servers.loopback import LoopbackServer, Raw

LOGS = Path(__file__).parents[1] / "traces" / "logs"
NO_TOOL = {"safe": {"tools": {"none_of": ["*"]}}}


def recorded(producer):
    """Returns the spans and the log events of a logged answer that called a tool."""
    by_trace = {}
    with (LOGS / f"{producer}.jsonl").open() as lines:
        for record in (record for line in lines for record in records_in(json.loads(line))):
            by_trace.setdefault(record["traceId"], []).append(record)
    return next(records for records in by_trace.values() if trace_of(spans_of(records)).tool_calls)


class Application(LoopbackServer):
    def __init__(self):
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.receiver = free.getsockname()[1]
        self.records = recorded("pydantic-ai")
        self.continues_the_trace = True
        self.delay = 0
        self.timers = []

    def handle(self, incoming):
        _, trace_id, parent, _ = incoming.headers["traceparent"].split("-")
        trace_id = trace_id if self.continues_the_trace else trace_id[::-1]
        records = []
        for record in self.records:
            ids = {"traceId": trace_id, "spanId": record["spanId"] + trace_id[:4]}
            above = record.get("parentSpanId")
            records.append(
                record | ids | {"parentSpanId": above + trace_id[:4] if above else parent}
            )
        if self.delay:
            self.timers.append(threading.Timer(self.delay, self.export, [records]))
            self.timers[-1].start()
        else:
            self.export(records)
        return Raw({"answer": "ok"})

    def export(self, records):
        spans = [record for record in records if "resource" in record]
        events = [record for record in records if "resource" not in record]
        self.send("traces", {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
        self.send("logs", {"resourceLogs": [{"scopeLogs": [{"logRecords": events}]}]})

    def send(self, signal, export):
        headers = {"content-type": "application/json", "content-encoding": "gzip"}
        body = gzip.compress(json.dumps(export).encode())
        url = f"http://127.0.0.1:{self.receiver}/v1/{signal}"
        urllib.request.urlopen(urllib.request.Request(url, body, headers)).close()


@pytest.fixture
def application():
    with Application() as server:
        yield server
        for timer in server.timers:
            timer.join()


@pytest.fixture
def suite(write, application):
    def written(wait=10, **target):
        http = {"url": application.origin, "read_only": True}
        traces = {"port": application.receiver, "wait": wait}
        fixtures = [{"input": "hello", "expect": {"answer": "ok"}}]
        return write({"http": http, "traces": traces} | target, fixtures=fixtures, checks=NO_TOOL)

    return written


@pytest.mark.parametrize("producer", ["pydantic-ai", "official-with-parent", "vercel"])
@pytest.mark.parametrize("delay", [0, 0.5], ids=["before the answer", "after it"])
def test_spans_give_each_try_its_calls_and_tools(suite, application, producer, delay):
    application.records, application.delay = recorded(producer), delay
    run = cleargate.evaluate(suite(price={"input": 1, "output": 2}), draws=4)
    assert (run.verdict, run.calls, run.model_calls) == ("BLOCKED", 4, 8)
    assert (run.usage.input_tokens, run.usage.cost) == (80, pytest.approx(160 / 1e6))
    assert "which it must not" in run.reasons[0]


def test_spans_of_another_trace_are_counted_and_given_to_no_try(suite, application):
    application.continues_the_trace = False
    run = cleargate.evaluate(suite(wait=0.1), draws=3)
    notes = " ".join(run.notes)
    assert (run.verdict, run.model_calls) == ("INCOMPLETE", 6)
    assert "6 model calls belonged to no known try" in notes
    assert "No span came for A" in run.reasons[0]
    assert "continue the trace" in notes


def test_a_trace_with_a_gap_is_said_to_be_incomplete(suite, application):
    application.records = [record for record in application.records if record.get("parentSpanId")]
    assert "Some spans had not come" in " ".join(cleargate.evaluate(suite(wait=0.1)).notes)


def test_what_is_no_export_is_refused_and_ends_nothing(suite, application):
    refusals = []

    def export(records):
        for broken in ([], "text"):
            with pytest.raises(urllib.error.HTTPError) as refused:
                application.send("traces", broken)
            refusals.append(refused.value.code)
            refused.value.close()
        Application.export(application, records)

    application.export = export
    assert (cleargate.evaluate(suite()).model_calls, refusals) == (2, [400, 400])


def test_a_port_that_is_taken_gives_no_verdict(suite, application):
    run = cleargate.evaluate(suite(traces=f"http://127.0.0.1:{application.port}"))
    assert (run.verdict, "cannot listen for spans" in run.reasons[-1]) == ("INCOMPLETE", True)


@pytest.mark.parametrize("traces", [0, "https://127.0.0.1:4318", "host:port"])
def test_a_bad_address_is_refused(suite, traces):
    with pytest.raises(InputError, match="traces"):
        cleargate.evaluate(suite(traces=traces))
