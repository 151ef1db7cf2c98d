import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

from cleargate.model.answer import Answer, Draw
from cleargate.model.release import Deployment
from cleargate.model.trace import ToolCall
from cleargate.reports import plot
from cleargate.reports.diff import hunks
from cleargate.reports.html.site import report_html
from cleargate.reports.views.drift import charts
from cleargate.reports.views.run import run_report
from cleargate.runs.driver import run_suite
from cleargate.runs.options import Options
from cleargate.runs.stored_draws import save_draws
from cleargate.suite.load import load_suite
from tests.monitor.drift.production import Production
from tests.monitor.review.desk import SHIFTED, Desk
from tests.reports.formats import text_of as text
from tests.servers.model import Fault
from tests.workshop import answering, fixture, say


def report(cli, suite, *more):
    assert cli("run", suite, "--html", "out/run.html", *more).code != 2
    return text(Path("out/run.html").read_text(encoding="utf-8"))


@pytest.fixture
def bot(slack, monkeypatch):
    for name, value in slack.bot_settings.items():
        monkeypatch.setenv(name, value)
    return slack


def test_the_verdict_leads_and_every_part_follows(shop, model, cli):
    suite = shop([fixture("A"), fixture("B")], gate={"draws": 5}, target={"concurrency": 1})
    cli("baseline", suite)
    model.reply = answering({"B": [say("no"), say("no"), say("no"), say(), say("no")]})
    page = report(cli, suite, "--prompt", "v2")
    parts = ["BLOCKED shop v2 B regressed", "cleargate run", "Passed 1 of 2", "path 100% → 60%"]
    parts += ["B REGRESSION fast → no 5/5 → 1/5", "Input text B", "Baseline v1 pass 5 of 5 answers"]
    parts += ["Now v2 fail Tries 1–3, 5", "pass Try 4", "A PASS", "Prompt v1 → v2"]
    parts += ["path 2 100% → 60%", "threshold 0.65", "latency", "tokens in", "cost unknown"]
    assert re.search(".*".join(map(re.escape, parts)), page)


def test_the_baselines_answer_is_shown_only_for_the_same_input_and_if_stored(shop, cli):
    suite = shop([fixture("A")])
    cli("baseline", suite)
    assert "Baseline v1" in report(cli, suite)
    shop([fixture("A", input={"text": "edited"})])
    assert "Baseline v1" not in report(cli, suite)
    shutil.rmtree(shop([fixture("A")]) / ".cleargate")
    assert "Old answer The store does not have it." in report(cli, suite)


def test_an_unchanged_answer_is_shown_once_and_a_changed_one_beside_the_old(shop, model, cli):
    suite = shop([fixture("A"), fixture("B")])
    model.reply = answering({"A": say(note="kept"), "v1 B": say(note="before")})
    cli("baseline", suite)
    page = report(cli, suite, "--prompt", "v2")
    unchanged, changed = page.split("Input text A")[1].split("Input text B")
    assert "Now v2 · the same answer as Baseline v1 pass" in unchanged
    assert unchanged.count("kept") == 1
    assert re.search("Baseline v1 pass .*before.* Now v2 pass", changed)


@pytest.mark.parametrize(
    ("before", "now"),
    [
        ([say(), say(), say("no")], say()),
        (say(note="x" * 20_000 + "old"), say(note="x" * 20_000 + "new")),
    ],
    ids=["an unsteady baseline", "a change past the cut"],
)
def test_answers_that_only_look_alike_are_not_called_the_same(shop, model, cli, before, now):
    suite = shop([fixture("A")], gate={"draws": 3})
    model.reply = answering({"v1 A": before, "v2 A": now})
    cli("baseline", suite)
    page = report(cli, suite, "--prompt", "v2")
    assert "Baseline v1 pass" in page
    assert "the same answer" not in page


def test_in_a_new_clone_the_old_answer_comes_from_a_run_of_the_baselines_version(shop, model, cli):
    suite = shop([fixture("A"), fixture("B")], gate={"draws": 1})
    model.reply = answering({"v2 A": say("no"), "B": say("no")})
    cli("baseline", suite)
    shutil.rmtree(suite / ".cleargate")
    assert "asked again" not in report(cli, suite)
    assert "Baseline v1, asked again pass" in report(cli, suite, "--prompt", "v2")


def test_errors_and_plain_text_suites_have_a_report(shop, model, cli):
    suite = shop([fixture("A"), fixture("B")], routing=None, output_contract=None)
    model.reply = answering({"A": Fault(500)})
    page = report(cli, suite)
    assert "INCOMPLETE" in page
    assert "error Try 1" in page
    assert "Calibration" not in page


def test_tool_calls_turns_and_long_answers_are_shown_and_secrets_are_not(shop, monkeypatch):
    monkeypatch.setenv("HUBSPOT_TOKEN", "pat-not-for-reports")
    suite = load_suite(shop([fixture("A")]))
    run = run_suite(suite, Options()).model_copy(update={"run_id": "other"})
    assert "Not in the store: they were pruned, or are missing" in text(
        report_html(run_report(run, suite.store)).decode()
    )
    call = ToolCall("refund", {"key": "pat-not-for-reports"}, "no such order", failed=True)
    turns = (Answer("Which\x1b order?", tool_calls=(call,)), Answer("x" * 20_005, sources=("FAQ",)))
    draw = Draw("A", 0, Answer(turns=turns), True)
    save_draws(suite.store, "other", {"A": suite.fixtures[0]}, {"A": [draw]})
    page = text(report_html(run_report(run, suite.store)).decode())
    assert 'Turn 1, tool call 1, which failed refund({"key": "[secret]"}) → no such order' in page
    assert r"Which\x1b order? Turn 2, 1 source FAQ" in page
    assert "x … and 5 more characters" in page


def test_a_file_that_cannot_be_written_is_refused_before_any_call(shop, model, cli, tmp_path):
    assert cli("run", shop([fixture("A")]), "--html", tmp_path).code == 2
    assert not model.requests


def test_a_diff_marks_the_changed_words():
    [[kept, gone, come]] = hunks("Be brief.\nOver 23 is high", "Be brief.\nOver 28 is high")
    assert [(line.sign, line.number) for line in (kept, gone, come)] == [
        (" ", 1),
        ("-", 2),
        ("+", 2),
    ]
    assert come.pieces == [("Over ", False), ("28 ", True), ("is high", False)]
    assert hunks("same", "same") == []


@pytest.mark.parametrize(("highest", "top"), [(0, 1), (0.538, 0.6), (1, 1), (0.3, 0.3), (61, 80)])
def test_an_axis_ends_on_a_round_number(highest, top):
    assert plot.from_zero(highest, str).high == pytest.approx(top)


def test_the_path_mix_marks_deployments_and_keeps_gaps(tmp_path):
    production = Production(tmp_path).week(46).week(47).week(49).week(50, version="1.11")
    monday = datetime(2026, 11, 30, tzinfo=UTC)  # of 2026-W49
    shipped = [Deployment(version="1.10", prompt_sha256=None, deployed_at=monday)]
    by_week, confidence = charts(production.check(), shipped)
    mix = by_week.parts[0]
    assert [(rule.x, rule.label) for rule in mix.rules] == [
        (3, "1.10 deployed"),
        (4, "1.11 first seen"),
    ]
    assert [line.points for line in mix.lines[:2]] == [[(0, 0.3), (1, 0.3)], [(3, 0.3), (4, 0.3)]]
    assert sum(bar.height for bar in confidence.parts[0].bars) == pytest.approx(1)


def test_a_week_with_no_executions_has_a_report(tmp_path, model, cli):
    Desk(tmp_path / "shop", model.url, cli).drift("--no-replay", "--html", "drift.html")
    assert "NO_DATA Drift · shop, 2026-W20" in text(Path("drift.html").read_text(encoding="utf-8"))


def test_a_bot_puts_the_verdict_in_the_channel_and_the_report_in_its_thread(shop, cli, bot):
    cli("run", shop([fixture("A", "no")]), "--html", "run.html")
    verdict, details = bot.posts
    [file] = bot.files
    assert (verdict.get("thread_ts"), verdict["text"][:16]) == (None, "BLOCKED: shop v1")
    assert details["thread_ts"] == file.thread_ts == verdict["ts"]
    assert (file.name, file.content) == ("shop-v1-BLOCKED.html", Path("run.html").read_bytes())


def test_the_drift_file_in_slack_has_no_personal_fields(tmp_path, model, cli, bot):
    desk = Desk(tmp_path / "shop", model.url, cli)
    desk.week(SHIFTED).week({"slipped@example.com": 1}).week({"slow": 1}, version="v@example.com")
    desk.week({"slow": 1}, kind="kind@example.com").week({"slow": 1}, at="at@example.com")
    desk.drift("--no-replay", "--html", "drift.html")
    [file] = bot.files
    assert (file.name, file.thread_ts) == ("shop-drift-2026-W20.html", bot.posts[0]["ts"])
    own, sent = Path("drift.html").read_text(encoding="utf-8"), file.content.decode()
    personal = ["slipped@", "v@example", "at@example", "executions.csv", *desk.report["flagged"]]
    assert [private for private in personal if private not in own] == []
    assert [
        private for private in (*personal, "@example", "Inquiry") if private in sent + bot.text
    ] == []
    assert "CRITICAL" in text(sent)
    assert "Mix of paths" in text(sent)


def test_a_watched_field_shows_its_spread(shop, model, cli):
    suite = shop([fixture(id) for id in "ABC"], gate={"draws": 1, "watch": ["price"]})
    model.reply = answering({"A": say(price=10), "B": say(price=20), "C": say(price=1000)})
    assert "price 3 10 15 20 510 1,000" in report(cli, suite)
