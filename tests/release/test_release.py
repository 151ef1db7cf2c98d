"""`cleargate release`: four steps in one, which a repeat finishes."""

import json
import shlex
import subprocess
import sys

import pytest

from cleargate import CleargateError, evaluate, record_baseline, release_version
from cleargate.release.suite_file import set_version
from cleargate.suite.load import load_suite
from tests.servers.loopback import Raw
from tests.workshop import answering, fixture, say


def state(suite):
    """The version of the baseline, and the one that the suite file names."""
    baseline = json.loads((suite / "baseline.json").read_text())
    return baseline["prompt_version"], load_suite(suite).spec.target.prompt


def test_it_takes_all_four_steps_and_a_repeat_costs_nothing(live, cli, model, slack, shipped):
    printed = cli("release", live, "--prompt", "v2")
    assert (printed.code, printed.out.splitlines()[0]) == (0, "RELEASED  shop v2")
    paid = len(model.requests)
    assert cli("release", live, "--prompt", "v2").code == 0
    assert ([deployment.version for deployment in shipped()], state(live)) == (
        ["v1", "v2"],
        ("v2", "v2"),
    )
    assert (len(model.requests), slack.headers) == (paid, ["DEPLOYED: shop v2"])


def test_a_blocked_version_stops_it_and_an_override_needs_no_new_run(live, cli, model, slack):
    model.reply = answering({"v2 B": say("slow")})
    printed = cli("release", live, "--prompt", "v2")
    assert (printed.code, "NOT RELEASED" in printed.out, state(live)) == (1, True, ("v1", "v1"))
    with pytest.raises(CleargateError, match="is BLOCKED"):
        release_version(live, "v2")
    assert len(model.requests) == 2

    overridden = cli("release", live, "--prompt", "v2", "--override-by", "Ada", "--reason", "law")
    assert (overridden.code, "DEPLOYED, NOT FINISHED" in overridden.out) == (2, True)
    assert "--accept" in overridden.err
    paid = len(model.requests)
    assert cli("release", live, "--prompt", "v2", "--accept", "B was wrong").code == 0
    assert (state(live), len(model.requests)) == (("v2", "v2"), paid)
    assert slack.headers == ["BLOCKED: shop v2", "DEPLOYED BY OVERRIDE: shop v2"]
    assert "Ada overrode the gate: law\nB regressed" in slack.text


def test_it_waits_for_an_approval_and_each_decision_is_posted_once(live, cli, model, slack):
    model.reply = say(confidence=0.7)
    assert (cli("release", live, "--prompt", "v2").code, state(live)) == (2, ("v1", "v1"))
    assert slack.commands == ["cleargate approve shop --prompt v2"]
    assert cli("approve", live, "--prompt", "v2", "--by", "Ada").code == 0
    assert slack.commands == ["cleargate release shop --prompt v2"]
    assert cli("release", live, "--prompt", "v2").code == 0
    assert slack.headers == ["CLEAR: shop v2", "APPROVED: shop v2", "DEPLOYED: shop v2"]


def test_an_approval_whose_post_failed_is_posted_by_a_repeat(live, cli, model, slack):
    model.reply = say(confidence=0.7)
    evaluate(live, "v2")
    slack.faults = [Raw("no_service", 404)] * 2
    codes = [cli("approve", live, "--prompt", "v2", "--by", "Ada").code for _ in range(3)]
    assert (codes, slack.headers) == ([0, 0, 2], ["APPROVED: shop v2"])


def test_a_clear_run_that_an_older_block_stops_is_not_posted_as_ready(live, cli, model, slack):
    model.reply = answering({"v2 B": say("slow")})
    evaluate(live, "v2", ids=["B"])
    model.reply = say()
    assert cli("release", live, "--prompt", "v2").code == 2
    [command] = slack.commands
    assert ("--override-by" in command, "is BLOCKED by run" in slack.text) == (True, True)


def test_a_fall_that_only_the_baselines_draws_show_is_an_alarm(shop, cli, model, slack, shipped):
    suite = shop([fixture("A")], gate={})
    record_baseline(suite)
    release_version(suite, slack=False)
    evaluate(suite, "v2")
    model.reply = answering({"v2 A": say("slow")})
    for _ in range(2):
        printed = cli("release", suite, "--prompt", "v2")
        assert (printed.code, "Switch production to" in printed.out) == (2, False)
    assert slack.headers == ["DEPLOYED: shop v2", "FELL AFTER ITS DEPLOY: shop v2"]
    assert slack.commands[0] in printed.out
    back, accept = (shlex.split(command)[1:] for command in slack.commands)
    assert "v2 is live and failing" in cli("status", suite).out
    assert (cli(*accept).code, state(suite)) == (0, ("v2", "v2"))
    assert "failing" not in cli("status", suite).out
    assert cli(*back).code == 0
    assert shipped()[-1].version == "v1"


def test_a_repeat_stops_at_a_block_that_came_since_as_a_deploy_would(live, cli, model):
    release_version(live, "v2")
    model.reply = answering({"v2 B": say("slow")})
    evaluate(live, ids=["B"])
    assert (cli("deploy", live).code, cli("release", live).code) == (2, 2)


def test_after_an_outage_it_asks_only_for_what_is_missing(live, cli, model, slack):
    model.reply = answering({"v2 B": Raw("down", 500)})
    assert cli("release", live, "--prompt", "v2").code == 3
    assert slack.commands == ["cleargate release shop --prompt v2"]
    model.reply, before = say(), len(model.requests)
    assert cli("release", live, "--prompt", "v2").code == 0
    assert sorted(request.text for request in model.requests[before:]) == ["v2 A", "v2 B", "v2 B"]


def test_an_unfinished_run_of_another_version_is_not_in_its_way(live, cli):
    assert cli("run", live, "--max-calls", 1).code == 3
    assert cli("release", live, "--prompt", "v2").code == 0


def test_with_no_baseline_it_is_refused_before_any_call(shop, cli, model):
    assert (cli("release", shop([fixture("A")])).code, model.requests) == (2, [])


def test_an_event_that_fails_is_all_that_is_left(live, cli, monkeypatch, closed_port):
    monkeypatch.setenv("PREFECT_API_URL", f"http://127.0.0.1:{closed_port}/api")
    printed = cli("release", live, "--prompt", "v2")
    assert (printed.code, state(live)) == (3, ("v2", "v2"))
    assert "→ Send the event." in printed.out


DIES_AFTER_WRITES = """
import os, sys
from pathlib import Path
import pyarrow.parquet
from cleargate import release_version
from cleargate.posts import decisions as decision_posts
from cleargate.posts import senders
from cleargate.runs.journal import Journal

def fatal(write, kind):
    '''Kills the process after the first two writes of each kind.'''
    def write_and_die(*arguments, **keywords):
        write(*arguments, **keywords)
        for mark in (Path(f"died-{kind(*arguments)}-{n}") for n in (1, 2)):
            if not mark.exists():
                mark.touch()
                os.kill(os.getpid(), 9)
    return write_and_die

os.link = fatal(os.link, lambda draft, path: path.parent.name)
os.replace = fatal(os.replace, lambda draft, path: Path(path).suffix)
Journal.add = fatal(Journal.add, lambda *_: "answer")
Journal.close = fatal(Journal.close, lambda _: "end")
for attempt in range(30):
    if (child := os.fork()) == 0:
        release_version(sys.argv[1], "v2")
        os._exit(0)
    if (code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -9:
        sys.exit(code)
sys.exit("it never finished")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it forks")
@pytest.mark.slow
def test_killed_after_each_kind_of_write_it_finishes_and_pays_once(shop, model, slack, shipped):
    suite = shop([fixture("A")], gate={}, target={"concurrency": 1})
    record_baseline(suite)
    release_version(suite, slack=False)
    model.requests.clear()
    done = subprocess.run(
        [sys.executable, "-c", DIES_AFTER_WRITES, suite], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    draws = json.loads((suite / "baseline.json").read_text())["fixtures"]["A"]["draws"]
    assert len(model.requests) == draws
    died_after = {path.name.split("-")[1] for path in suite.parent.glob("died-*")}
    assert died_after >= {"answer", "end", "runs", "deployments", "posted", ".json", ".yaml"}
    assert ([deployment.version for deployment in shipped()], state(suite)) == (
        ["v1", "v2"],
        ("v2", "v2"),
    )
    assert slack.headers == ["DEPLOYED: shop v2"]
    assert evaluate(suite).verdict == "CLEAR"


HEAD = "# é prompt: v1\nname: shop\n\n"


@pytest.mark.parametrize(
    ("file", "before", "version", "after"),
    [
        ("suite.yaml", "target:\n    prompt:  v1  # live\n    python: a.py:f", "v2", None),
        ("suite.yaml", "target: {python: 'a.py:f', prompt: 'v1'}\n", "v2", None),
        ("suite.yaml", 'target:\r\n  python: a.py:f\r\n  prompt: "v1"\r\n', "v2", None),
        (
            "suite.json",
            '{\n\t"name": "é",\n\t"target": {"python": "a", "prompt": "v1"}}',
            "v2",
            None,
        ),
        (
            "suite.yaml",
            "target: {python: a, prompt: v1}",
            "1.10",
            'target: {python: a, prompt: "1.10"}',
        ),
        ("suite.yaml", "target:\n  python: a\n", "no", 'target:\n  prompt: "no"\n  python: a\n'),
        (
            "suite.yaml",
            "target:\n  prompt:\n  python: a",
            "v2",
            "target:\n  prompt: v2\n  python: a",
        ),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_only_the_version_changes_in_the_file(tmp_path, file, before, version, after, encoding):
    path, head = tmp_path / file, HEAD * file.endswith("yaml")
    path.write_bytes((head + before).encode(encoding))
    path.chmod(0o640)
    assert set_version(load_suite(path), version)
    assert path.read_bytes() == (head + (after or before.replace("v1", "v2"))).encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("value", ["${VERSION:-v1}", "&v v1\n  settings: {version: *v}"])
def test_a_variable_or_an_anchor_is_left_to_a_person(tmp_path, value):
    text = f"name: shop\ntarget:\n  python: a.py:f\n  prompt: {value}\n"
    (tmp_path / "suite.yaml").write_text(text)
    assert not set_version(load_suite(tmp_path), "v2")
    assert (tmp_path / "suite.yaml").read_text() == text
