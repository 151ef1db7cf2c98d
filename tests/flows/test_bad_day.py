"""The day of docs/runbook.md, on a real Prefect server with the runner of `cleargate serve`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from cleargate import evaluate, record_baseline, release_version
from cleargate.flows.serving import serving
from cleargate.suite.load import load_suite
from tests.servers.loopback import Raw
from tests.servers.prefect_api import ask
from tests.workshop import answering, fixture, say


@pytest.mark.integration
@pytest.mark.skipif(sys.platform == "win32", reason="it pastes a command into sh")
def test_the_command_in_the_post_rolls_back_during_an_outage(
    shop, model, slack, cli, monkeypatch, eventually
):
    suite = shop([fixture("A"), fixture("B")], slack={"mention": "here"})
    record_baseline(suite)
    release_version(suite, slack=False)
    baseline = (suite / "baseline.json").read_bytes()

    def status():
        code = cli("status", suite, "--strict", "--json", "status.json").code
        found = json.loads(Path("status.json").read_text())
        return code, found["live"]["version"], found["failing"] and found["failing"]["back_to"]

    def states():
        return sorted(flow_run["state_name"] for flow_run in ask(served.url, "flow_runs"))

    with serving([load_suite(suite)], "127.0.0.1", 0, lambda line: None) as served:
        monkeypatch.setenv("PREFECT_API_URL", served.url)
        # B passes in the release's run and in its baseline, and fails in the event's run.
        model.reply = answering({"v2 B": [say(), say(), say("slow")]})
        assert cli("release", suite, "--prompt", "v2").code == 0
        eventually(lambda: len(slack.posts) == 2, 300)
        assert slack.headers == ["DEPLOYED: shop v2", "LIVE AND FAILING: shop v2"]
        [flow_run] = ask(served.url, "flow_runs")
        assert f"/runs/flow-run/{flow_run['id']}|Flow run>" in slack.text
        assert status() == (1, "v2", "v1")

        model.reply = Raw({"error": {"code": "insufficient_quota", "message": "Closed."}}, 429)
        paid = len(model.requests)
        [command] = slack.commands_in(slack.posts[0])
        shell = f'cleargate() {{ "{sys.executable}" -m cleargate "$@"; }}; {command}'
        pasted = subprocess.run(["sh", "-c", shell], capture_output=True, text=True, env=os.environ)
        assert pasted.returncode == 0, pasted.stderr
        assert (suite / "baseline.json").read_bytes() == baseline
        assert status() == (0, "v1", None)

        eventually(lambda: states() == ["Blocked", "Incomplete"], 300)
    assert slack.headers[2:] == ["ROLLED BACK: shop to v1", "INCOMPLETE: shop v1"]
    for post in slack.posts[2:]:
        assert "Production: v1 is live, after a rollback from v2." in post["text"]
    assert ["<!here>" in post["text"] for post in slack.posts] == [False, True, False, False]
    assert {request.text[:2] for request in model.requests[paid:]} == {"v1"}, (
        "the event's run alone"
    )
    assert "has had no run with a verdict" in cli("status", suite).out

    model.reply = say()
    assert evaluate(suite).headline == "CLEAR"
