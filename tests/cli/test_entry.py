import json
import subprocess
import sys

import pytest

from cleargate.gate import verdict
from tests.commands import commands, flags
from tests.servers.model import Fault
from tests.workshop import fixture, say


@pytest.mark.parametrize(
    "fault", [RuntimeError("oops"), SystemExit(0), SystemExit(1), MemoryError()]
)
def test_a_crash_is_exit_3_with_no_traceback(shop, cli, monkeypatch, fault):
    def crash(*_):
        raise fault

    monkeypatch.setattr(verdict, "decide", crash)
    printed = cli("run", shop([fixture("A")]))
    assert printed.code == 3
    assert "a fault in cleargate, so there is no verdict" in printed.err
    assert "Traceback" not in printed.text


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["rnu"],
        ["run"],
        ["run", "shop", "--nope"],
        ["run", "shop", "--draws", "0"],
        ["run", "shop", "--concurrency", "0"],
        ["run", "shop", "--max-calls", "-1"],
        ["run", "shop", "--max-cost", "nan"],
        ["run", "shop", "--base-url", "nowhere"],
        ["run", "shop", "--json", "shop"],
        ["run", "shop", "--json", "shop/suite.yaml/run.json"],
    ],
)
def test_bad_usage_is_exit_2_before_any_call(shop, model, cli, arguments):
    shop([fixture("A")])
    printed = cli(*arguments)
    assert (printed.code, model.requests) == (2, [])
    assert printed.text.strip()


@pytest.mark.parametrize(
    ("reply", "verdict", "code", "status"),
    [
        (say(), "CLEAR", 0, "PASS"),
        (say("slow"), "BLOCKED", 1, "REGRESSION"),
        (Fault(401), "INCOMPLETE", 3, "ERROR"),
    ],
)
def test_json_is_written_for_every_verdict(
    shop, model, cli, tmp_path, reply, verdict, code, status
):
    model.reply = reply
    assert cli("run", shop([fixture("A")]), "--json", "new/run.json").code == code
    run = json.loads((tmp_path / "new" / "run.json").read_text())
    head = {"format": 1, "suite": "shop", "prompt_version": "v1", "verdict": verdict, "calls": 1}
    assert run.items() >= head.items()
    assert run["run_id"]
    assert run["reasons"]
    row = {"id": "A", "status": status, "draws": 1, "passes": int(code == 0)}
    assert run["fixtures"][0].items() >= row.items()


def test_a_reader_that_leaves_does_not_change_the_exit_code(shop, model):
    model.reply = say("slow")
    command = [sys.executable, "-m", "cleargate", "run", shop([fixture("A")])]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 1)


def test_validate_shows_a_rendered_prompt_and_calls_nothing(shop, model, cli):
    suite = shop([fixture("A")])
    assert "shop v1 is valid: 1 fixture" in cli("validate", suite).out
    assert "v2 A" in cli("validate", suite, "--prompt", "v2", "--show", "A").out
    assert model.requests == []


def test_markup_and_escape_codes_stay_text_on_a_terminal(shop, model, cli, monkeypatch):
    hostile = "[bold red]x[/] \x1b[2J\x1b]0;title\x07 :smile: \u202e"
    model.reply = say(note=hostile)
    suite = shop([fixture("[link]A", {"note": "calm"}, rationale=hostile, tags=["[/]"])])
    assert "\x1b" not in cli("run", suite).out
    monkeypatch.setenv("FORCE_COLOR", "1")
    printed = cli("run", suite).out
    assert "\x1b[1;7;31m BLOCKED " in printed
    assert r"Rationale: [bold red]x[/] \x1b[2J\x1b]0;title\x07 :smile: \u202e" in printed
    assert not {"\x07", "\u202e"} & set(printed)
    assert "\x1b[2J" not in printed


@pytest.mark.parametrize("name", ["run", "baseline", "compare", "wobble", "drill", "drift"])
def test_ctrl_c_offers_resume_in_the_commands_that_have_it(name, cli, monkeypatch):
    def interrupted(arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("cleargate.cli.app.dispatch", interrupted)
    printed = cli(name, "shop")
    assert printed.code == 3
    assert ("--resume" in printed.err) == ("--resume" in flags(commands()[name]))
