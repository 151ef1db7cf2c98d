"""A sharded run on two real workers, with Prefect on PostgreSQL and the store on S3."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import httpx
import pytest

from cleargate import evaluate, record_baseline
from cleargate.suite.load import load_suite
from tests.workshop import ROOT, answering, fixture, say

pytestmark = pytest.mark.integration

PREFECT = [sys.executable, "-m", "prefect", "--no-prompt"]
POOL = "cleargate-shards"
WORKERS = ("doomed", "spared")
FIXTURES = 60
BEFORE_DEATH = 10
TARGET = {"concurrency": 2, "timeout": 600}


@pytest.fixture
def api(servers, on_s3, monkeypatch, tmp_path):
    """The pool and the deployment, made as deployments/servers.md says."""
    monkeypatch.setenv("PREFECT_API_URL", servers["PREFECT_URL"])
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", servers["PREFECT_AUTH"])
    shutil.copytree(ROOT / "deployments", tmp_path / "deployments")
    for step in (
        ["work-pool", "create", POOL, "--type", "process"],
        ["deploy", "--prefect-file", "deployments/shards.yaml", "--all"],
    ):
        subprocess.run([*PREFECT, *step], check=True, timeout=240)
    auth = tuple(servers["PREFECT_AUTH"].split(":"))
    with httpx.Client(base_url=servers["PREFECT_URL"], auth=auth, timeout=60) as client:
        yield client


def kill(process):
    """As a power cut would: the worker, and the flow runs below it, with no last word."""
    listed = subprocess.check_output(["ps", "-e", "-o", "pid=,ppid="], text=True)
    parents = dict(map(int, line.split()) for line in listed.splitlines())
    family = [process.pid] if process.poll() is None else []
    for member in family:
        family.extend(pid for pid, parent in parents.items() if parent == member)
    for member in family:
        with suppress(ProcessLookupError):
            os.kill(member, signal.SIGKILL)
    process.wait()


@pytest.fixture
def workers(api):
    """Each takes one shard at a time, and bears its name as its key, so the model can tell."""
    started = {}
    with ExitStack() as stack:
        for name in WORKERS:
            started[name] = subprocess.Popen(
                [*PREFECT, "worker", "start", "--pool", POOL, "--name", name, "--limit", "1"],
                env=os.environ | {"OPENAI_API_KEY": name, "PREFECT_WORKER_QUERY_SECONDS": "1"},
            )
            stack.callback(kill, started[name])
        yield started


def test_shards_without_their_deployment_are_refused_before_any_call(servers, shop, model, command):
    printed = command(
        *("run", shop([fixture("A")]), "--shards", 2),
        PREFECT_API_URL=servers["PREFECT_URL"],
        PREFECT_API_AUTH_STRING=servers["PREFECT_AUTH"],
    )
    assert (printed.code, model.requests) == (2, [])
    assert "shards need the deployment shard/shard" in printed.err


def test_a_worker_is_killed_mid_run_and_the_verdict_is_right(
    shop, model, slack, api, workers, eventually, tmp_path
):
    suite = shop([fixture(f"F{n:02}") for n in range(FIXTURES)], target=TARGET)
    record_baseline(suite)
    # One regression for each shard, late enough that the doomed worker never reaches its own.
    truth = answering({"v2 F58": say("slow"), "v2 F59": say("no")})
    model.reply = truth
    direct = json.loads(evaluate(suite, "v2").model_dump_json())
    asked = {name: [] for name in WORKERS}
    stuck, killed = threading.Event(), threading.Event()

    def reply(request):
        worker = request.headers["authorization"].removeprefix("Bearer ")
        asked[worker].append(request.text)
        if worker == "doomed" and len(asked[worker]) > BEFORE_DEATH:
            stuck.set()
        if worker == "spared" or stuck.is_set():  # so that each worker has a shard at the kill
            killed.wait(240)
        return truth(request)

    def journalled():
        journals = suite.glob(".cleargate/shop/journals/*.jsonl")
        return sum(len(path.read_text().splitlines()) - 1 for path in journals)

    model.reply = reply
    since = {"flow_runs": {"expected_start_time": {"after_": datetime.now(UTC).isoformat()}}}
    arguments = ["run", suite, "--prompt", "v2", "--shards", "2", "--json", "run.json"]
    run = subprocess.Popen(
        [sys.executable, "-m", "cleargate", *arguments],
        env=os.environ | {"CLEARGATE_SHARD_DRAWS": "10", "CLEARGATE_SHARD_SILENCE": "15"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    with run, ExitStack() as stack:
        stack.callback(run.kill)
        stack.callback(killed.set)
        eventually(
            lambda: run.poll() is not None or (stuck.is_set() and journalled() == BEFORE_DEATH), 240
        )
        kill(workers["doomed"])
        killed.set()
        printed, _ = run.communicate(timeout=400)

    assert run.returncode == 1, printed
    sharded = json.loads((tmp_path / "run.json").read_text())
    assert sharded["run_id"] in load_suite(suite).store.names("runs")
    for varying in ("run_id", "started_at", "seconds", "usage"):
        del direct[varying], sharded[varying]
    assert sharded == direct
    assert sharded["summary"] == "58 passed, 2 regressions of 60"
    assert "4 shards brought 60 answers; 1 of them got lost." in printed
    assert len(slack.posts) == 1

    # Only the call that was in flight at the kill was made twice.
    times = Counter(asked["doomed"] + asked["spared"])
    assert len(asked["doomed"]) == BEFORE_DEATH + 1
    assert [text for text in times if times[text] > 1] == asked["doomed"][-1:]

    def flow_runs():
        found = api.post("/flow_runs/filter", json=since).json()
        return found if all(flow_run["end_time"] for flow_run in found) else None

    found = eventually(flow_runs)
    ended = Counter(
        (bool(flow_run["parent_task_run_id"]), flow_run["state_name"]) for flow_run in found
    )
    assert ended == {(False, "Blocked"): 1, (True, "Completed"): 3, (True, "Crashed"): 1}
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in json.dumps(found)
    assert api.post("/flow_runs/filter", json={}, auth=None).status_code == 401
