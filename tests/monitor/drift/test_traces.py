"""Drift on a log of traces, and logs that can give no verdict."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cleargate.errors import InputError
from cleargate.monitor.review import queue
from cleargate.monitor.weekly import check_week
from tests.monitor.drift.production import said
from tests.monitor.drift.test_answers import ANSWERED, REFUSAL, Log
from tests.traces.test_logs import LOGS, WITH_CONTENT, read

GOOD = {"choices": [{"message": {"role": "assistant", "content": "Open Settings."}}]}
REFUSED = {"choices": [{"message": {"role": "assistant", "content": REFUSAL}}]}


class TraceLog(Log):
    def configure(self, format="litellm", **keys):
        super().configure(**keys)
        path = self.folder / "suite.yaml"
        spec = json.loads(path.read_text()) | {"drift": {"format": format}}
        del spec["fixtures"]
        path.write_text(json.dumps(spec))
        return self.reload()

    def week(self, number, odd=4, rows=200, **odd_fields):
        start = datetime.fromisocalendar(2026, number, 3).replace(tzinfo=UTC).timestamp()
        for row in range(rows):
            payload = {
                "id": f"{number}-{row}",
                "startTime": start + row,
                "endTime": start + row + 0.5,
                "messages": [{"role": "user", "content": f"Question {row}"}],
                "response": GOOD,
            }
            self.rows.append(payload | (odd_fields if row < odd else {}))
        return self


@pytest.fixture
def traces(tmp_path):
    return TraceLog(tmp_path)


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


def alarm_of(report):
    move = report.alarms[0].move
    return report.level, move.measure.label, move.now


def check_recorded(traces, path: Path):
    first = datetime.fromisoformat(read(path)[0].row()["time"])
    year, week, _ = first.isocalendar()
    return check_week(traces.suite, path, f"{year}-W{week:02}", replay=False)


def test_a_format_is_all_that_a_log_of_traces_needs(traces):
    report = traces.week(18).week(19).week(20, 80, response=REFUSED).check()
    assert alarm_of(report) == ("CRITICAL", "answers that fail answered", 0.4)
    items = queue.load(traces.suite.store, queue.queued(traces.suite.store)).values()
    assert REFUSAL in {item.output for item in items}
    assert all(str(*item.inputs.values()).startswith("Question ") for item in items)


def test_failed_calls_are_errors_and_not_good_answers(traces):
    report = traces.week(18).week(19).week(20, 80, response={}).check()
    assert alarm_of(report) == ("CRITICAL", "executions that end in an error", 0.4)


def test_cached_replies_that_share_an_id_each_count(traces):
    report = traces.week(18).week(19).week(20, 100, id="cached", response=REFUSED).check()
    assert alarm_of(report) == ("CRITICAL", "answers that fail answered", 0.5)


def test_a_limit_is_scored_from_the_trace(traces):
    traces.configure(checks=ANSWERED | {"quick": {"limits": {"latency": 2}}})
    traces.week(18).week(19).week(20)
    for payload in traces.rows[-80:]:
        payload["endTime"] += 5
    assert alarm_of(traces.check()) == ("CRITICAL", "answers that fail quick", 0.4)


@pytest.mark.parametrize("name", WITH_CONTENT)
def test_each_recorded_log_is_read_with_its_error(traces, name):
    path = LOGS / f"{name}.jsonl"
    format = next((word for word in ("litellm", "langfuse") if name.startswith(word)), "otlp")
    report = check_recorded(traces.configure(format), path)
    [errors] = [move for move in report.overall if move.measure.kind == "error"]
    assert (report.level, errors.now * report.rows) == ("OK", pytest.approx(1))
    assert report.rows == len(read(path))


def test_traces_without_their_messages_give_no_verdict(traces):
    report = check_recorded(traces.configure("otlp"), LOGS / "official-no-content.jsonl")
    assert report.level == "NO_DATA"
    assert "are blank" in said(report, "no_verdict")


def test_the_wrong_format_names_the_right_one(traces):
    with pytest.raises(InputError, match=r"Set drift\.format: litellm"):
        traces.configure("otlp").week(20).check()


def test_answers_that_are_blank_in_every_week_give_no_verdict(log):
    report = log.week(19, 196, reply="").week(20, 196, reply="").check()
    assert report.level == "NO_DATA"
    assert "98% of the logged answers are blank" in said(report, "no_verdict")


def test_answers_that_only_now_are_blank_raise_an_alarm(log):
    assert log.week(19).week(20, 196, reply="").check().level in ("WARNING", "CRITICAL")


def test_rows_of_many_times_under_one_id_give_no_verdict(log):
    log.week(19).week(20, 100)
    for second, row in enumerate(log.rows[200:300]):
        row |= {"id": "cached", "at": f"{row['at']}T10:{second // 60:02}:{second % 60:02}"}
    report = log.check()
    assert report.level == "NO_DATA"
    assert "share their id" in said(report, "no_verdict")
