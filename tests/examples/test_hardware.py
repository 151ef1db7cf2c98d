import json
import runpy

import pytest

import cleargate
from cleargate.runs.driver import run_suite
from cleargate.runs.options import Options
from cleargate.suite.load import load_suite
from tests.servers.model import calls
from tests.workshop import ROOT

SUITE = ROOT / "fixtures" / "hardware"


@pytest.fixture(autouse=True)
def _own_store(monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "store"))


def test_the_accepted_version_is_clear_but_cannot_ship():
    run = cleargate.evaluate(SUITE)
    assert run.headline == "CLEAR (scripted model)"
    assert [result.status for result in run.fixtures] == ["PASS"] * 15
    assert run.baseline.fingerprints.changes(run.fingerprints) == []
    assert run.cannot_ship == ("a scripted model answered",)


def test_deploy_refuses_a_scripted_run(cli):
    assert cli("run", SUITE).code == 0
    printed = cli("deploy", SUITE, "--prompt", "v1")
    assert printed.code == 2
    assert "scripted" in printed.text


def test_every_report_says_that_it_is_scripted(cli, slack, tmp_path):
    files = {flag: tmp_path / f"report.{flag}" for flag in ("json", "junit", "html")}
    flags = [word for flag, path in files.items() for word in (f"--{flag}", path)]
    printed = cli("run", SUITE, "--tag", "smoke", *flags)
    assert "CLEAR (5 of 15 fixtures; scripted model)" in printed.out
    for path in files.values():
        assert "scripted model" in path.read_text()
    assert "scripted model" in json.dumps(slack.posts, default=str)


@pytest.mark.parametrize(
    ("name", "blocking"),
    [
        ("merged rules", {"power-pass", "power-fail"}),
        ("no quantisation", {"latency-pass", "latency-at-limit", "memory-pass", "follow-up"}),
    ],
)
def test_each_break_is_blocked(name, blocking):
    changes = load_suite(SUITE).spec.drill.breaks[name].changes
    run = run_suite(load_suite(SUITE, **changes), Options())
    assert run.verdict == "BLOCKED"
    assert {result.id for result in run.fixtures if result.status.blocks} == blocking


def test_a_hosted_model_takes_the_scripts_place(cli, model):
    script = runpy.run_path(str(SUITE / "script.py"))["reply"]

    def reply(request):
        tools = [tool["function"]["name"] for tool in request.body["tools"]]
        said = script(request.body["messages"], tools)
        return calls(*said) if isinstance(said, list) else said

    model.reply = reply
    printed = cli("run", SUITE, "--model", "openai/m", "--base-url", model.url, "--tag", "smoke")
    assert printed.out.startswith("CLEAR (5 of 15 fixtures)")
    assert len(model.requests) == 5 * 3 * 2
