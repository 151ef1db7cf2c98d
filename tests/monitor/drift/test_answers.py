"""Logs of free text: answers scored by the suite's contract and checks, and numbers."""

import csv
import json
from datetime import date

import pytest

from cleargate.errors import InputError
from cleargate.ledger import Ledger
from cleargate.monitor.drift.settings import drift_settings
from cleargate.monitor.drift.steps import logged_sample
from cleargate.monitor.review import queue
from cleargate.monitor.weekly import check_week
from cleargate.suite.load import load_suite
from tests.monitor.drift.production import said
from tests.reports.formats import in_every_format, week_report

REFUSAL = "Sorry, I can't help with that."
ANSWERED = {"answered": {"text": {"lacks": "I can't help"}}}
JUDGE = """
from pathlib import Path

def reply(messages, tools):
    with Path(__file__).with_name("calls").open("a") as calls:
        calls.write(".")
    helps = "Sorry" not in messages[-1]["content"]
    return {"reason": "It reads so.", "pass": helps, "score": 5 if helps else 3}
"""


class Log:
    def __init__(self, folder):
        self.folder, self.rows = folder, []
        self.configure()

    def configure(self, drift=(), **keys):
        named = {"id": "id", "time": "at", "output": "reply", "inputs": {"text": "question"}}
        target = {"model": "openai/some-model", "prompts": "prompts", "prompt": "v1"}
        spec = {"format": 1, "name": "help", "target": target, "fixtures": "f.yaml"}
        spec |= {"checks": ANSWERED, "drift": named | dict(drift), **keys}
        (self.folder / "suite.yaml").write_text(json.dumps(spec))
        return self.reload()

    def reload(self):
        self.suite = load_suite(self.folder)
        return self

    def week(self, number, odd=4, reply=REFUSAL, usual="Open Settings.", rows=200, **cells):
        at = date.fromisocalendar(2026, number, 3).isoformat()
        for row in range(rows):
            about = {"id": f"{number}-{row}", "at": at, "question": f"Question {row}"}
            more = {name: cell(row) if callable(cell) else cell for name, cell in cells.items()}
            self.rows.append({**about, "reply": reply if row < odd else usual, **more})
        return self

    def save(self):
        (self.folder / "log.jsonl").write_text("\n".join(map(json.dumps, self.rows)))
        return self.folder / "log.jsonl"

    def check(self, week=20):
        return check_week(self.suite, self.save(), f"2026-W{week}", replay=False)


@pytest.fixture
def log(tmp_path):
    return Log(tmp_path)


def test_a_jump_in_refusals_is_critical_and_flags_the_refusals(log):
    report = log.week(18).week(19).week(20, 80).check()
    move = report.alarms[0].move
    assert (report.level, move.measure.of, move.before, move.now) == (
        "CRITICAL",
        "answered",
        0.02,
        0.4,
    )
    [hold] = Ledger(log.suite.store).holds
    flagged = queue.load(log.suite.store, hold.flagged).values()
    assert [item.output for item in flagged] == [REFUSAL] * 25
    assert (
        "Sorry"
        not in str(in_every_format(week_report(report, log.suite))) + report.model_dump_json()
    )


def test_fewer_failures_are_no_alarm(log):
    assert log.week(19, 80).week(20).check().level == "OK"


@pytest.mark.parametrize(("critical", "level"), [(False, "OK"), (True, "CRITICAL")])
def test_a_critical_check_needs_no_size_or_weight(log, critical, level):
    log.configure(checks={"answered": ANSWERED["answered"] | {"critical": critical}})
    assert log.week(18, 0).week(19, 0).week(20, 8).check().level == level


def test_a_check_for_tagged_fixtures_is_watched_and_one_that_needs_tools_is_named(log):
    refused = {"retrieval": {"refusal": REFUSAL}, "tags": "no-answer"}
    log.configure(checks={"refused": refused, "quick": {"limits": {"latency": 2}}})
    report = log.week(19).week(20, 80).check()
    assert report.alarms[0].message.startswith("answers that match refused rose from 2.0% to 40.0%")
    assert said(report, "scoring").endswith("more than the answer: quick.")


@pytest.mark.parametrize("usual", [{"score": 0.5}, '{"score": 0.5}'])
def test_a_broken_contract_is_one_alarm(log, usual):
    contract = {"type": "object", "properties": {"score": {"type": "number"}}}
    log.configure(output_contract=contract, checks={"low": {"fields": {"score": {"max": 1}}}})
    [alarm] = log.week(19, usual=usual).week(20, 80, usual=usual).check().alarms
    assert (alarm.move.measure.kind, alarm.move.before, alarm.move.now) == ("contract", 0.02, 0.4)


def test_blank_answers_are_missing(log):
    [alarm] = log.week(19, 0).week(20, 80, None).check().alarms
    assert (alarm.kind, alarm.level, alarm.move.now) == ("missing", "CRITICAL", 0.4)


def test_routing_reads_its_fields_from_the_answer_when_the_log_has_no_such_columns(log):
    routing = {"path": "team", "confidence": "sure", "threshold": 0.6, "fallback": "by_hand"}
    sure, unsure = (
        json.dumps({"team": "billing", "sure": confidence}) for confidence in (0.9, 0.3)
    )
    report = (
        log.configure(routing=routing).week(19, 0, unsure, sure).week(20, 50, unsure, sure).check()
    )
    assert report.history[-1].paths == {"billing": 0.75, "by_hand": 0.25}


def test_an_edited_check_is_not_compared_with_weeks_that_the_old_one_scored(log):
    log.week(19).check(19)
    log.rows.clear()
    log.configure(checks={"answered": {"text": {"lacks": "Settings"}}})
    assert log.week(20).check().alarms == ()


def test_stored_scores_outlive_the_source(log):
    log.week(19).check(19)
    log.rows.clear()
    assert log.week(20, 80).check().level == "CRITICAL"


def test_a_large_week_is_scored_on_a_stated_sample_whatever_the_order(log):
    log.configure({"scored": 100}).week(19, 180, rows=9000).week(20, 3600, rows=9000)
    report = log.check()
    assert (report.level, report.alarms[0].move.rows_now) == ("CRITICAL", 100)
    assert "100 executions" in said(report, "scoring")
    log.rows.reverse()
    assert log.check() == report


def test_a_judge_is_paid_once_for_a_sample_of_the_week_and_its_reference(log):
    (log.folder / "judge.py").write_text(JUDGE)
    judge = {"rubric": "It helps.", "model": "scripted/judge.py:reply"}
    log.configure({"judged": 50}, checks={"helps": {"judge": judge}})
    report = log.week(10).week(18).week(19).week(20, 120).check()
    assert (report.level, report.alarms[0].move.rows_now) == ("CRITICAL", 50)
    assert "up to 50 answers" in said(report, "scoring")
    assert log.check() == report
    log.week(21, 120).check(21)
    assert len((log.folder / "calls").read_text()) == 4 * 50


def test_a_fall_in_marks_is_an_alarm_though_every_answer_passes(log):
    (log.folder / "judge.py").write_text(JUDGE)
    judge = {"rubric": "It helps.", "model": "scripted/judge.py:reply", "scale": [1, 5]}
    log.configure({"judged": 30}, checks={"helps": {"judge": judge, "pass_mark": 3}})
    [alarm] = log.week(19, 0).week(20, 200).check().alarms
    assert (alarm.level, alarm.move.before, alarm.move.now) == ("CRITICAL", 5, 3)


def test_a_judge_that_fails_is_a_caveat(log):
    (log.folder / "judge.py").write_text("def reply(messages, tools):\n    return 'Hmm.'")
    log.configure(
        checks={"helps": {"judge": {"rubric": "It helps.", "model": "scripted/judge.py:reply"}}}
    )
    assert log.week(19).week(20, 80).check().headline == "OK (a judge failed)"


@pytest.mark.parametrize(("slower", "level"), [(1.1, "OK"), (2, "WARNING"), (0.5, "WARNING")])
def test_a_number_is_watched_by_its_mean_and_one_timeout_does_not_move_it(log, slower, level):
    log.configure({"measures": "usage.ms", "output": None})
    log.week(19, usage=lambda row: {"ms": 900 + row % 2 * 200 if row else 10**7})
    report = log.week(20, usage=lambda row: {"ms": slower * (900 + row % 2 * 200)}).check()
    assert (report.level, report.overall[0].before) == (level, 1001)
    assert report.overall[0].now == pytest.approx(1000 * slower)


def test_a_sample_of_logged_executions_follows_its_seed_and_not_the_order_of_rows(log):
    def drawn(rows, seed=0, week="2026-W20"):
        return list(logged_sample(drift_settings(log.suite), log.save(), week, rows, seed))

    log.week(19).week(20, 0)
    first = drawn(30)
    log.rows.reverse()
    assert (len(first), drawn(30), len(drawn(999))) == (30, first, 200)
    assert [case.id for case in drawn(10)] == [case.id for case in first[:10]]
    assert {case.id for case in drawn(30, seed=1)} != {case.id for case in first}
    for case in first:
        assert (case.inputs, case.output) == ({"text": f"Question {case.id[3:]}"}, "Open Settings.")
    with pytest.raises(InputError, match="no executions in 2026-W30"):
        drawn(5, week="2026-W30")


ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Why?"}]
SAID = {"role": "assistant", "content": "Just so."}
EXPORTS = {
    "start_time": {
        "id": "a",
        "type": "GENERATION",
        "start_time": "2026-05-12 13:46:19.963000",
        "prompt_version": 3,
        "input": json.dumps(ASKED),
        "output": json.dumps(SAID),
        "latency": 1.5,
        "usage_details": {"input": 9, "output": 3},
        "user_id": "",
    },
    "startTime": {
        "id": "a",
        "startTime": 1778593579.963,
        "messages": ASKED,
        "response": {"choices": [{"index": 0, "message": SAID}]},
        "response_time": 1.5,
        "completion_tokens": 3,
        "response_cost": 2e-05,
        "end_user": None,
    },
}


COLUMNS = {
    "start_time": {
        "output": "output",
        "inputs": {"question": "input.-1.content"},
        "measures": ["latency", "usage_details.output"],
        "where": {"type": "GENERATION"},
        "personal": ["user_id"],
    },
    "startTime": {
        "output": "response",
        "inputs": {"question": "messages.-1.content"},
        "measures": ["response_time", "completion_tokens", "response_cost"],
        "personal": ["end_user"],
    },
}


@pytest.mark.parametrize("time", EXPORTS, ids=["Langfuse", "LiteLLM"])
def test_an_export_is_also_read_as_a_table_with_named_columns(log, time):
    log.configure(COLUMNS[time] | {"time": time}).rows.append(EXPORTS[time])
    means = [move.now for move in log.check().overall if move.measure.kind == "number"]
    [item] = queue.load(log.suite.store, queue.queued(log.suite.store)).values()
    assert (item.inputs, item.output, means[:2]) == ({"question": "Why?"}, "Just so.", [1.5, 3])


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_damaged_json_in_a_cell_is_reported(log, form):
    def check():
        path = log.save()
        if form == "csv":
            path = path.with_suffix(".csv")
            with path.open("w", newline="") as file:
                csv.writer(file).writerows([log.rows[0], *(row.values() for row in log.rows)])
        return check_week(log.suite, path, "2026-W20", replay=False)

    log.configure({"output": "reply.text"})
    log.week(20, 3, reply='{"text": "Open Sett', usual='{"text": "Open Settings."}')
    log.rows[-1]["reply"] = "Plain text has no such field, and is not damaged."
    assert said(check(), "unreadable").endswith(": reply.text in 3 rows.")
    log.rows = [row | {"reply": "{'text': 'Open Settings.'}"} for row in log.rows]
    with pytest.raises(InputError, match="not valid JSON"):
        check()
