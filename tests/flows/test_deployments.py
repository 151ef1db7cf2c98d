"""A team's set-up: a real server, a real worker that pulls from git, and one shared store."""

import hashlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from textwrap import dedent
from uuid import uuid4

import httpx
import pytest

from cleargate.cli import invoke
from cleargate.ledger import Ledger
from cleargate.model.release import Deployment
from cleargate.release.event import event_of
from cleargate.runs.run import runs
from cleargate.suite.load import load_suite
from tests.repository import git, push
from tests.servers.model import ModelServer
from tests.servers.prefect_api import write
from tests.servers.slack import SlackServer
from tests.workshop import ROOT, answering, fixture, say, write_suite

pytestmark = [pytest.mark.prefect, pytest.mark.integration]  # a real worker is slow to start

PREFECT = [sys.executable, "-m", "prefect"]
DRIFT = {"id": "id", "time": "at", "timezone": "Europe/Berlin", "executions": "executions.csv"}


@dataclass
class Team:
    api: httpx.Client
    model: ModelServer
    slack: SlackServer
    laptop: Path
    store: Path

    def deployment(self, name):
        return self.api.get(f"deployments/name/{name}/{name}").raise_for_status().json()

    def flow_runs(self, name, *types):
        filters = {
            "deployments": {"id": {"any_": [self.deployment(name)["id"]]}},
            "flow_runs": {"state": {"type": {"any_": types or ["COMPLETED", "FAILED", "CRASHED"]}}},
            "sort": "EXPECTED_START_TIME_ASC",
        }
        return self.api.post("flow_runs/filter", json=filters).raise_for_status().json()


@pytest.fixture(scope="module")
def _team(prefect_url, tmp_path_factory):
    root = tmp_path_factory.mktemp("team")
    laptop, origin, store = root / "laptop", root / "origin.git", root / "store"
    with (
        ModelServer(say()) as model,
        SlackServer() as slack,
        httpx.Client(base_url=prefect_url, trust_env=False, timeout=60) as api,
    ):
        suite = write_suite(
            laptop / "shop", model.url, [fixture("A"), fixture("B")], drift=DRIFT, replay="daily"
        )
        days = [datetime.now(UTC).date() - timedelta(back) for back in range(1, 43)]
        rows = [f"{day}-{n},{day}T12:00:00Z,fast,0.9\n" for day in days for n in range(10)]
        (suite / "executions.csv").write_text("id,at,path,confidence\n" + "".join(rows))
        (laptop / ".gitignore").write_text(".cleargate/\n")
        assert invoke(["baseline", str(suite)]) == 0
        pulling = ["--git", origin.as_uri(), "--store", str(store)]
        assert invoke(["init", str(laptop), "--prefect", str(suite), *pulling]) == 0
        git(root, "init", "-q", "--bare", origin)
        git(laptop, "init", "-q", "-b", "main")
        git(laptop, "remote", "add", "origin", origin)
        push(laptop)
        settings = os.environ | {
            "PREFECT_API_URL": prefect_url,
            "PREFECT_WORKER_QUERY_SECONDS": "1",
        }
        create = [*PREFECT, "work-pool", "create", "cleargate", "--type", "process"]
        subprocess.run(create, env=settings, check=True, stdin=subprocess.DEVNULL)
        with subprocess.Popen(
            [*PREFECT, "worker", "start", "--pool", "cleargate"],
            cwd=root,
            env=settings | {"SLACK_WEBHOOK_URL": slack.webhook_url},
            stdin=subprocess.DEVNULL,
        ) as worker:
            try:
                deploy = [*PREFECT, "deploy", "--all"]
                subprocess.run(
                    deploy, cwd=laptop, env=settings, check=True, stdin=subprocess.DEVNULL
                )
                yield Team(api, model, slack, laptop, store)
            finally:
                worker.send_signal(signal.SIGTERM)
                with suppress(subprocess.TimeoutExpired):
                    worker.wait(10)
                worker.kill()
        for deployment in api.post("deployments/filter").json():
            write(api, f"deployments/{deployment['id']}", method="DELETE")


@pytest.fixture
def team(_team, monkeypatch):
    monkeypatch.setenv("CLEARGATE_STORE", str(_team.store))
    _team.slack.posts.clear()
    return _team


def send_as_documented(url, tmp_path, **payload):
    """The shell command of deployments/README.md."""
    [script] = re.findall(r"```sh\n([^`]*/events[^`]*)```", read("deployments/README.md"))
    lines = [line for line in script.splitlines() if not re.match(r"suite=|version=|file=", line)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    settings = {"PATH": path, "PREFECT_API_URL": url, **payload}
    subprocess.run(["sh", "-ec", "\n".join(lines)], env=settings, cwd=tmp_path, check=True)


def read(file):
    return (ROOT / file).read_text()


def test_version_1_10_goes_from_ci_through_a_laptop_to_a_worker_and_is_posted_once(
    team, cli, prefect_url, tmp_path, monkeypatch, eventually
):
    prompt = team.laptop / "shop/prompts/1.10.md"
    prompt.write_text("one-ten {{ text }}")
    prompt.with_name("1.1.md").write_text("one-one {{ text }}")
    push(team.laptop)
    git(tmp_path, "clone", "-q", "-b", "main", team.laptop.with_name("origin.git"), "ci")
    assert cli("run", "ci/shop", "--prompt", "1.10").code == 0
    before = len(team.model.requests)

    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    printed = cli("deploy", team.laptop / "shop", "--prompt", "1.10")
    send_as_documented(prefect_url, tmp_path, suite="shop", version="1.10", file=str(prompt))

    assert f"was delivered to {prefect_url}.\n" in printed.out
    eventually(lambda: len(team.flow_runs("on_prompt_version")) == 2, 300)
    ended = team.flow_runs("on_prompt_version")
    assert sorted(flow_run["state_name"] for flow_run in ended) == ["Clear", "Duplicate"]
    digest = hashlib.sha256(prompt.read_bytes()).hexdigest()
    for flow_run in ended:
        assert (flow_run["parameters"]["version"], flow_run["parameters"]["prompt_sha256"]) == (
            "1.10",
            digest,
        )
    assert sorted(request.text for request in team.model.requests[before:]) == [
        "one-ten A",
        "one-ten B",
    ]
    assert [post["text"].splitlines()[0] for post in team.slack.posts] == ["CLEAR: shop 1.10"]
    assert "did not go through" not in team.slack.text
    store = load_suite("ci/shop").store
    assert [run.prompt_version for run in runs(store)] == ["1.10", "1.10"]
    assert [deployment.version for deployment in Ledger(store).deployments] == ["1.10"]


def test_the_weekly_deployment_runs_on_the_worker_as_its_schedule_says(team, eventually):
    weekly = team.deployment("weekly_drift")
    [schedule] = weekly["schedules"]
    assert schedule["active"]
    assert schedule["schedule"]["cron"] == "0 7 * * 1"
    assert schedule["schedule"]["timezone"] == "Europe/Berlin"
    now = {"parameters": schedule["parameters"]}
    write(team.api, f"deployments/{weekly['id']}/create_flow_run", now)
    [ended] = eventually(lambda: team.flow_runs("weekly_drift"), 300)
    assert ended["state_name"] == "Ok", json.dumps(ended["state"])
    [post] = team.slack.posts
    assert post["text"].startswith("Drift OK")


@pytest.mark.integration
def test_a_flow_that_is_killed_is_reported_in_slack(team, eventually):
    target = {"python": "app.py:answer", "model": None, "base_url": None}
    suite = write_suite(team.laptop / "doomed", None, [fixture("A")], target, name="doomed")
    (suite / "app.py").write_text("import os\ndef answer(input):\n    os.kill(os.getpid(), 9)\n")
    push(team.laptop)
    address = f"deployments/{team.deployment('evaluate')['id']}/create_flow_run"
    write(team.api, address, {"parameters": {"suite": "doomed"}})
    [post] = eventually(lambda: team.slack.posts, 300)
    assert post["text"].startswith("CRASHED: evaluate doomed")


@pytest.mark.integration
def test_a_version_sent_as_a_number_or_not_at_all_is_reported(team, eventually):
    event = event_of("shop", Deployment(version="", prompt_sha256=None, deployed_at=0))
    for payload in ({"suite": "shop", "version": 1.10}, {}):
        sent = event | {"id": str(uuid4()), "payload": payload}
        team.api.post("events", json=[sent]).raise_for_status()
    eventually(lambda: len(team.slack.posts) == 2, 300)
    assert "An event gave the version 1.1." in team.slack.text
    assert "An event named the suite null" in team.slack.text


def test_the_daily_replay_runs_on_the_worker_and_a_quiet_day_is_not_posted(team, eventually):
    daily = team.deployment("daily_replay")
    [schedule] = daily["schedules"]
    assert (schedule["schedule"]["cron"], schedule["active"]) == ("0 6 * * *", True)
    write(
        team.api,
        f"deployments/{daily['id']}/create_flow_run",
        {"parameters": schedule["parameters"]},
    )
    [ended] = eventually(lambda: team.flow_runs("daily_replay"), 300)
    assert (ended["state_name"], team.slack.posts) == ("Ok", [])


def test_the_runbook_leads_from_a_failing_version_back_to_one_that_passes(
    team, prefect_url, eventually
):
    """Its commands are read from the page, and run by a shell as they stand."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    who = {
        f"GIT_{role}_{part}": "you@example.com"
        for role in ("AUTHOR", "COMMITTER")
        for part in ("NAME", "EMAIL")
    }
    settings = os.environ | who | {"PATH": path, "PREFECT_API_URL": prefect_url}

    def shell(script):
        script = script.replace("my-suite", "shop")
        return subprocess.run(
            ["sh", "-ec", script], env=settings, cwd=team.laptop, capture_output=True, text=True
        )

    def next_post(script):
        posts = len(team.slack.headers)
        done = shell(script)
        assert done.returncode == 0, done.stdout + done.stderr
        eventually(lambda: team.slack.headers[posts:], 300)
        return team.slack.headers[-1]

    git(team.laptop, "push", "-qu", "origin", "main")
    (team.laptop / "shop/baseline.json").unlink()
    shutil.rmtree(team.store)
    team.store.mkdir()
    offline = "unset PREFECT_API_URL; cleargate baseline shop; cleargate release shop"
    assert shell(f"{offline}; cleargate release shop --prompt v2").returncode == 0
    push(team.laptop)
    team.model.reply = answering({"v2 B": say("slow")})
    assert next_post("cleargate release shop") == "LIVE AND FAILING: shop v2"

    section = read("docs/runbook.md").partition("\n## ")[2].partition("\n## ")[0]
    pull, try_earlier, roll_back, commit = map(
        dedent, re.findall(r"```sh\n(.*?) *```", section, re.DOTALL)
    )
    assert team.slack.commands[-1].split()[-1] == try_earlier.split()[4] == "v1"
    assert shell(pull).returncode == 0
    advice = shell(try_earlier).stdout
    assert roll_back.replace("my-suite", "shop").strip() in advice
    # The push comes only after the worker has cloned, and posted.
    assert next_post(roll_back) == "CLEAR: shop v1"
    assert "Live: v1" in shell(commit).stdout
    team.model.reply = say()
