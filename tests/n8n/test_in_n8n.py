"""The workflows of deployments/n8n, inside a real n8n. `scripts/n8n` installs it and runs these."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
import yaml

from cleargate import evaluate
from tests.servers.model import ModelServer
from tests.servers.prefect_api import ask
from tests.workshop import ROOT, statuses, write_yaml

N8N = os.environ.get("INTEGRATION_N8N")
pytestmark = [pytest.mark.integration, pytest.mark.skipif(not N8N, reason="run scripts/n8n")]

ADVISORY = ROOT / "fixtures/advisory"
EXAMPLE = ROOT / "deployments/n8n/advisory"
FIXTURES = yaml.safe_load((ADVISORY / "fixtures.yaml").read_text())
TURNED_OFF = """DIAGNOSTICS VERSION_NOTIFICATIONS VERSION_NOTIFICATIONS_WHATS_NEW TEMPLATES
COMMUNITY_PACKAGES VERIFIED_PACKAGES LICENSE_AUTO_RENEW PERSONALIZATION DYNAMIC_BANNERS"""
# The namespace is the tests' own, so the usual ports are free.
N8N_URL, PREFECT_URL = "http://127.0.0.1:5678", "http://127.0.0.1:4200/api"


def as_expected(request):
    """The stand-in gives each fixture its path. It is unsure of F005, and knows no fallback."""
    texts = {case["input"].get("inquiry_text", "\0"): case["expect"] for case in FIXTURES}
    path = next((texts[text]["advisory_path"] for text in texts if text in request.text), None)
    unsure = path == "rule_fallback"
    path = path if isinstance(path, str) and not unsure else "standard_review"
    return {"rationale": "So.", "advisory_path": path, "confidence_score": 0.3 if unsure else 0.9}


class RecordingModel(ModelServer):
    def __init__(self):
        super().__init__(as_expected)
        self.bodies = []

    def handle(self, incoming):
        self.bodies.append(incoming.content)
        return super().handle(incoming)


@dataclass
class Production:
    model: RecordingModel
    prompts: Path


def loader(prompts):
    """load-prompt.json, with the Settings node edited as its manual says."""
    text = (ROOT / "deployments/n8n/load-prompt.json").read_text()
    text = text.replace("/home/node/.n8n-files/prompts", str(prompts))
    return json.loads(text.replace("host.docker.internal", "127.0.0.1"))


def calling(workflow_id):
    """A user's own workflow: a webhook, then Execute Sub-workflow."""
    hook = {"httpMethod": "POST", "path": "load", "responseMode": "lastNode"}
    nodes = [
        {"name": "Hook", "type": "webhook", "typeVersion": 2, "parameters": hook, "webhookId": "a"},
        {
            "name": "Load",
            "type": "executeWorkflow",
            "typeVersion": 1,
            "parameters": {"workflowId": workflow_id},
        },
    ]
    return {
        "id": "cleargateCaller1",
        "name": "caller",
        "active": False,
        "nodes": [n | {"type": f"n8n-nodes-base.{n['type']}", "position": [0, 0]} for n in nodes],
        "connections": {"Hook": {"main": [[{"node": "Load", "type": "main", "index": 0}]]}},
    }


def wait_for_webhooks(process, log):
    deadline = time.monotonic() + 600
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            answer = httpx.post(f"{N8N_URL}/webhook/advisory", json={}, trust_env=False, timeout=90)
            if "advisory_path" in answer.text:
                return
            assert answer.status_code != 500, log.read_text()
        time.sleep(2)
    pytest.fail(f"n8n did not start:\n{log.read_text()}")


@pytest.fixture(scope="module")
def _n8n(tmp_path_factory):
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert not routes, "n8n may run only where it has no network: scripts/n8n"
    home = tmp_path_factory.mktemp("n8n")
    prompts = shutil.copytree(ADVISORY / "prompts", home / ".n8n-files/prompts")
    settings = {f"N8N_{name}_ENABLED": "false" for name in TURNED_OFF.split()} | {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "DO_NOT_TRACK": "1",
        "N8N_USER_FOLDER": str(home),
        "N8N_LISTEN_ADDRESS": "127.0.0.1",
        "N8N_DISABLED_MODULES": "mcp-registry",
    }
    log, n8n = home / "n8n.log", ["node", N8N]
    with RecordingModel() as model, log.open("wb") as output:
        build = [sys.executable, EXAMPLE / "build.py", ADVISORY, "--model", "test"]
        advisory = json.loads(subprocess.check_output([*build, "--base-url", model.url]))
        load_prompt = loader(prompts)
        workflows = [load_prompt, calling(load_prompt["id"]), advisory]
        (home / "workflows.json").write_text(json.dumps(workflows))
        steps = [["publish:workflow", f"--id={workflow['id']}"] for workflow in workflows]
        for step in (["import:workflow", "--input=workflows.json"], *steps):
            subprocess.run([*n8n, *step], env=settings, cwd=home, check=True)
        with subprocess.Popen(
            [*n8n, "start"], env=settings, cwd=home, stdout=output, stderr=output, process_group=0
        ) as process:
            try:
                wait_for_webhooks(process, log)
                yield Production(model, prompts)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # with its task runner


@pytest.fixture
def n8n(_n8n, monkeypatch, tmp_path):
    monkeypatch.setenv("N8N_URL", N8N_URL)
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "store"))
    _n8n.model.bodies.clear()
    _n8n.model.reply = as_expected
    return _n8n


@pytest.fixture
def through_n8n(n8n, tmp_path):
    """A copy of the example's suite, which has its own baseline."""
    shutil.copytree(ADVISORY, tmp_path / "fixtures/advisory")
    return shutil.copytree(EXAMPLE, tmp_path / "deployments/n8n/advisory")


@pytest.fixture
def direct(n8n, tmp_path):
    """The advisory suite itself, on the model that n8n calls."""
    folder = shutil.copytree(ADVISORY, tmp_path / "direct", ignore=shutil.ignore_patterns("*.json"))
    spec = yaml.safe_load((folder / "suite.yaml").read_text())
    spec["target"] |= {"model": "openai/test", "base_url": n8n.model.url}
    write_yaml(folder / "suite.yaml", spec)
    return folder


def test_the_advisory_workflow_is_gated_as_an_endpoint(n8n, through_n8n, cli):
    assert cli("baseline", through_n8n).code == 0
    n8n.model.bodies.clear()
    run = evaluate(through_n8n)
    assert statuses(run) == {f"F{number:03}": "PASS" for number in range(1, 11)}
    # F006 reached n8n, whose own branch kept it from the model.
    assert (run.verdict, run.calls, len(n8n.model.bodies)) == ("CLEAR", 10, 9)

    def too_sure(request):
        answer = as_expected(request)
        return answer | {"confidence_score": max(0.65, answer["confidence_score"])}

    n8n.model.reply = too_sure
    run = evaluate(through_n8n, "v1.1")
    failed = [id for id, status in statuses(run).items() if status != "PASS"]
    assert (run.verdict, failed) == ("BLOCKED", ["F005"])


def test_a_version_that_the_workflow_lacks_gets_no_verdict(through_n8n, cli):
    printed = cli("run", through_n8n, "--prompt", "v9.9")
    assert (printed.code, "v1.0" in printed.text) == (3, True)


@pytest.mark.parametrize("version", sorted(path.stem for path in ADVISORY.glob("prompts/*")))
def test_n8n_sends_the_model_the_bytes_that_cleargate_tested(n8n, through_n8n, direct, version):
    awkward = 'Café 😀 "quoted" \\ </b> {{ 6*7 }} $& \u2028\x7f\ttab\nsecond line'
    extra = {"id": "X", "input": {"inquiry_text": awkward}, "expect": {"rationale": "So."}}
    extra["input"] = FIXTURES[0]["input"] | extra["input"]
    for folder in (direct, through_n8n / "../../../fixtures/advisory"):
        write_yaml(folder / "fixtures.yaml", [*FIXTURES, extra])
    evaluate(direct, version)
    tested, n8n.model.bodies = n8n.model.bodies, []
    evaluate(through_n8n, version)
    assert len(set(tested)) == 10
    assert sorted(n8n.model.bodies) == sorted(tested)


def test_the_loaders_event_ends_in_one_slack_post(n8n, direct, slack, cli, eventually):
    def load():
        return httpx.post(f"{N8N_URL}/webhook/load", trust_env=False, timeout=120).json()

    file = n8n.prompts / "v1.0.yaml"
    loaded = {
        "suite": "advisory",
        "version": "v1.0",
        "prompt_sha256": hashlib.sha256(file.read_bytes()).hexdigest(),
        "prompt": file.read_text(),
    }
    unheard = load()
    assert (bool(unheard.pop("event_error")), unheard) == (True, loaded)

    assert cli("baseline", direct).code == 0
    command = [sys.executable, "-m", "cleargate", "serve", str(direct)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as serve:
        try:
            assert any(PREFECT_URL in line for line in serve.stdout)
            assert [load(), load()] == [loaded, loaded]
            [post] = eventually(lambda: slack.posts, 600)
            runs = ask(PREFECT_URL, "flow_runs", flow_runs={"name": {"like_": "after deploy"}})
            events = ask(PREFECT_URL, "events", filter={"event": {"prefix": ["cleargate."]}})
        finally:
            serve.send_signal(signal.SIGINT)
        serve.stdout.read()
    assert ("CLEAR" in post["text"], "advisory v1.0" in post["text"]) == (True, True)
    assert ([flow_run["name"] for flow_run in runs], events["total"]) == (
        ["advisory v1.0 after deploy"],
        1,
    )
