"""One prompt file that is edited in place."""

import hashlib
import json

import pytest

from cleargate import evaluate, render_prompt
from cleargate.monitor.drift import replay
from cleargate.release.event import resolve
from cleargate.suite.load import load_suite
from tests.workshop import answering, fixture, say

GOOD, BAD, BETTER = "v1 {{ text }}", "v2 {{ text }}", "v3 {{ text }}"


def version(text):
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@pytest.fixture
def suite(shop, cli, model, tmp_path):
    model.reply = answering({"v2 A": say("slow")})
    target = {"prompt": None, "prompt_file": "../prompt.txt"}
    folder = shop([fixture("A"), fixture("B")], target=target, gate=None)
    edit(folder, GOOD)
    assert cli("baseline", folder).code == 0
    return folder


def edit(suite, text):
    (suite.parent / "prompt.txt").write_bytes(text.encode())


def test_the_baseline_alone_gives_the_diff_and_control_draws(suite, model, monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "empty"))
    edit(suite, BAD)
    model.requests.clear()
    run = evaluate(suite)
    assert (run.verdict, run.prompt_version) == ("BLOCKED", version(BAD))
    assert (run.baseline.prompt_text, run.prompt_text) == (GOOD, BAD)
    assert "v1 A" in {request.text for request in model.requests}
    assert [result.cause for result in run.fixtures if result.id == "A"] == ["CHANGE"]
    assert render_prompt(suite, {"text": "a"})[0]["content"] == "v2 a"
    assert replay._plan(load_suite(suite), version(GOOD)).target.setup.text == GOOD


def test_a_block_follows_the_text(suite, cli, model):
    edit(suite, BAD)
    assert cli("run", suite).code == 1
    edit(suite, BETTER)
    for command in ("run", "approve", "deploy", "status"):
        printed = cli(command, suite)
        assert printed.code == 0, printed.text
    assert version(BETTER) in printed.out
    assert cli("baseline", suite).code == 0
    edit(suite, BAD)
    model.reply = say()
    assert cli("run", suite).code == 0
    assert "is BLOCKED by run" in cli("deploy", suite).err


def test_line_ends_and_a_byte_order_mark_make_no_version(suite, cli):
    edit(suite, "Go.\n" + GOOD)
    assert cli("run", suite).code == 0
    edit(suite, "\ufeffGo.\r\n" + GOOD)
    assert f"DEPLOYED  shop {version('Go.' + chr(10) + GOOD)}" in cli("deploy", suite).out


def test_compare_and_drill_need_no_version(suite, cli, model):
    edit(suite, BAD)
    assert cli("compare", suite).code == 0
    assert {"v1 A", "v2 A"} <= {request.text for request in model.requests[-12:]}
    edit(suite, "Be very brief.\n" + GOOD)
    assert "Be very brief." in cli("drill", suite).out


def test_an_event_runs_the_text_that_it_names(suite, cli):
    edit(suite, BETTER)
    cli("run", suite)
    edit(suite, BAD)

    def arrival(name, text):
        return resolve([str(suite)], "shop", name, hashlib.sha256(text.encode()).hexdigest())

    for text in (GOOD, BETTER, BAD):
        assert arrival(version(text), text).candidate.plan.target.setup.text == text
    assert arrival(version(GOOD), BAD).candidate is None
    assert arrival("../prompt.txt", BAD).candidate is None


def test_a_baseline_whose_text_was_edited_gives_no_control_draws(suite, model):
    path = suite / "baseline.json"
    baseline = json.loads(path.read_text())
    baseline["prompt_text"]["lines"] = ["v9 {{ text }}"]
    path.write_text(json.dumps(baseline))
    edit(suite, BAD)
    assert evaluate(suite).baseline.prompt_text is None
    assert "v9 A" not in {request.text for request in model.requests}


def test_a_function_runs_only_todays_text_and_must_read_it(shop, cli):
    target = {"python": "a.py:f", "prompt_file": "../prompt.txt"}
    suite = shop([fixture("A")], target=target | dict.fromkeys(["prompt", "model", "base_url"]))
    (suite / "a.py").write_text("def f(input):\n    return {'path': 'fast', 'confidence': 1}")
    edit(suite, GOOD)
    cli("baseline", suite)
    edit(suite, BAD)
    assert "not seen to read" in cli("run", suite).out
    assert "reads this file itself" in cli("run", suite, "--prompt", version(GOOD)).err


@pytest.mark.parametrize("code", [False, True])
def test_a_rollback_puts_the_text_back_and_loses_no_edit(shop, cli, model, code):
    target = {"prompt": None, "prompt_file": "../prompt.txt"}
    target |= {"python": "a.py:f", "model": None, "base_url": None} if code else {}
    suite = shop([fixture("A")], target=target)
    (suite / "a.py").write_text(f"open('prompt.txt').close()\nf = lambda input: {say()}")
    before = (suite / "suite.yaml").read_text()
    edit(suite, GOOD + "\n")
    assert cli("baseline", suite).code == 0
    for text in (GOOD, BETTER):
        edit(suite, text + "\n")
        printed = cli("release", suite)
        assert printed.code == 0, printed.text
    edit(suite, "Draft {{ text }}\r\n")
    model.requests.clear()

    printed = cli("rollback", suite, "--by", "Ann Lee", "--reason", "It is worse.")

    assert (printed.code, model.requests) == (0, []), printed.text
    assert (suite.parent / "prompt.txt").read_bytes() == GOOD.encode() + b"\r\n"
    assert (suite / "suite.yaml").read_text() == before
    assert json.loads((suite / "baseline.json").read_text())["prompt_text"]["lines"] == [GOOD, ""]
    assert version("Draft {{ text }}\n") in load_suite(suite).store.names("prompts")
    assert "target.prompt" not in printed.text
    assert cli("run", suite).code == 0
