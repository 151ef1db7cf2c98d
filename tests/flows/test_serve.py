import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from cleargate import evaluate, record_baseline
from tests.servers.prefect_api import ask, write
from tests.workshop import fixture

DRIFT = {"id": "id", "time": "at", "timezone": "Asia/Tokyo"}


def test_beyond_loopback_it_needs_a_password(shop, cli):
    printed = cli("serve", shop([fixture("A")]), "--host", "0.0.0.0")
    assert (printed.code, "PREFECT_SERVER_API_AUTH_STRING" in printed.err) == (2, True)


def test_a_port_in_use_is_named(shop, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        printed = cli("serve", shop([fixture("A")]), "--port", port)
    assert (printed.code, f"cannot listen on 127.0.0.1:{port}" in printed.err) == (3, True)


def running_in(folder):
    """The processes that work in this test's own folder, other than the test."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # it has ended, or is another user's
            if (process / "cwd").readlink() == folder and process.name != str(os.getpid()):
                found.append(process.name)
    return found


@contextmanager
def serving(suite, stop):
    command = [sys.executable, "-m", "cleargate", "serve", str(suite), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as serve:
        try:
            said = next(line for line in serve.stdout if "PREFECT_API_URL" in line)
            yield re.search(r"http://127\.0\.0\.1:\d+/api", said)[0]
        finally:
            serve.send_signal(stop)
        last = serve.stdout.read()
    if stop == signal.SIGINT:
        assert (serve.returncode, last.splitlines()[-1]) == (0, "Stopped.")


@pytest.mark.integration
@pytest.mark.skipif(sys.platform != "linux", reason="it looks for processes in /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stop_during_an_events_run_leaves_no_process_and_the_next_start_finishes_it(
    shop, cli, slack, tmp_path, monkeypatch, eventually, stop
):
    target = {"python": "app.py:answer", "model": None, "base_url": None}
    suite = shop([fixture("A")], target=target, drift=DRIFT)
    (suite / "app.py").write_text(
        "import os, time\n"
        "def answer(input):\n"
        "    if os.access('hang', os.F_OK):\n"  # which the gate does not take for a change
        "        os.mkdir('hanging')\n"
        "        time.sleep(600)\n"
        "    return {'path': 'fast', 'confidence': 0.9}\n"
    )
    record_baseline(suite)
    evaluate(suite)
    (tmp_path / "hang").touch()
    with serving(suite, stop) as url:
        monkeypatch.setenv("PREFECT_API_URL", url)
        assert f"delivered to {url}.\n" in cli("deploy", suite, "--no-slack").out
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as api:
            listed = api.post("deployments/filter", headers={"Origin": "http://page.example"})
            assert "access-control-allow-origin" not in listed.headers
            served = {record["name"]: record for record in listed.json()}
            [weekly] = served["weekly_drift"]["schedules"]
            assert weekly["schedule"]["timezone"] == "Asia/Tokyo"
            assert sorted(served["evaluate"]["tags"]) == ["cleargate", "suite:shop"]
            assert "being served already" in cli("serve", suite).err
            cancelled = {"state": {"type": "CANCELLED"}}
            write(api, f"deployments/{served['evaluate']['id']}/create_flow_run", cancelled)
        eventually((tmp_path / "hanging").exists, 300)
        assert len(running_in(tmp_path)) >= 4
    eventually(lambda: not running_in(tmp_path), 60)

    (tmp_path / "hang").unlink()
    with serving(suite, signal.SIGINT) as url:
        ended = {"state": {"type": {"any_": ["COMPLETED"]}}}
        [run] = eventually(lambda: ask(url, "flow_runs", flow_runs=ended), 400)
        assert (run["name"], run["state_name"]) == ("shop v1 after deploy", "Clear")
        [by_a_person] = ask(url, "flow_runs", flows={"name": {"any_": ["evaluate"]}})
        assert by_a_person["state_type"] == "CANCELLED"
    assert "CLEAR" in slack.posts[-1]["text"]
