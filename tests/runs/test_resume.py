import errno
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cleargate import evaluate, record_baseline
from cleargate.errors import Refusal
from cleargate.runs.run import runs
from cleargate.suite.load import load_suite
from tests.servers.model import Fault, Reset
from tests.workshop import answering, fixture, say, statuses, write_yaml

TEN = [fixture(f"F{number}") for number in range(10)]
FAILING = {f"F{number}": say("slow") for number in range(3)}


def asked_since(model, count):
    return sorted(request.text.split()[1] for request in model.requests[count:])


@pytest.fixture
def stalled(shop, model):
    """A process that has three failures and three passes, and waits for F6."""
    suite = shop(TEN, target={"concurrency": 1})
    reached, release = threading.Event(), threading.Event()

    def stall(request):
        reached.set()
        release.wait(60)
        return Reset()

    model.reply = answering(FAILING | {"F6": stall})
    arguments = [sys.executable, "-m", "cleargate", "run", suite]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        assert reached.wait(60)
        model.reply = answering(FAILING)
        yield suite, process
        process.kill()
        release.set()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_killed_run_resumes_to_the_result_of_an_uninterrupted_one(stalled, model, how):
    suite, process = stalled
    process.send_signal(how)
    printed = process.communicate(timeout=30)[0].decode()
    if how != signal.SIGKILL:
        assert process.returncode == 3
        assert printed.splitlines() == [
            "Stopped, with no verdict. The answers so far are kept: add --resume to go on."
        ]
    assert list(runs(load_suite(suite).store)) == []

    resumed = evaluate(suite, resume=True)

    assert asked_since(model, 7) == ["F6", "F7", "F8", "F9"]
    whole = evaluate(suite)
    assert (resumed.verdict, resumed.calls) == ("BLOCKED", 10)
    assert (resumed.fixtures, resumed.reasons) == (whole.fixtures, whole.reasons)
    assert list(suite.glob(".cleargate/*/journals/*")) == []


def test_a_run_that_is_still_going_is_not_taken_over(stalled, model):
    suite, _ = stalled
    assert evaluate(suite, resume=True).calls == len(asked_since(model, 7)) == 10
    assert len(list(suite.glob(".cleargate/*/journals/*.jsonl"))) == 1


@pytest.fixture
def incomplete(shop, model):
    suite = shop(TEN, target={"concurrency": 1})
    model.reply = answering({"F4": Fault(500)})
    assert evaluate(suite).verdict == "INCOMPLETE"
    model.reply = say()
    return suite


def test_resume_asks_again_only_what_errored(incomplete, model):
    before = len(model.requests)
    assert evaluate(incomplete, resume=True).verdict == "CLEAR"
    assert asked_since(model, before) == ["F4"]


def test_a_torn_last_line_costs_only_its_own_answer(incomplete, model):
    [journal] = incomplete.glob(".cleargate/*/journals/*.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])
    model.reply, before = (
        answering({"F4": Fault(400, "context length exceeded")}),
        len(model.requests),
    )
    assert evaluate(incomplete, resume=True).verdict == "INCOMPLETE"
    model.reply = say()
    assert evaluate(incomplete, resume=True).verdict == "CLEAR"
    assert asked_since(model, before) == ["F4", "F4", "F9"]


@pytest.mark.parametrize(
    ("change", "options", "named"),
    [
        (lambda suite: write_yaml(suite / "fixtures.yaml", TEN[1:]), {}, "fixtures"),
        (lambda suite: (suite / "prompts/v1.md").write_text("new {{ text }}"), {}, "text"),
        (lambda suite: None, {"prompt": "v2"}, "version"),
        (lambda suite: None, {"model": "openai/other"}, "model"),
        (lambda suite: None, {"ids": ["F1"]}, "selection"),
        (lambda suite: None, {"draws": 2}, "tries"),
    ],
)
def test_resume_refuses_once_anything_has_changed(incomplete, change, options, named):
    change(incomplete)
    with pytest.raises(Refusal, match=f"cannot be resumed: .*{named}.* changed since"):
        evaluate(incomplete, resume=True, **options)


def test_an_adaptive_run_resumes_in_a_later_round(shop, model, cli):
    suite = shop(TEN, gate=None)
    record_baseline(suite)
    model.reply = answering({"F0": say("slow")})
    before = len(model.requests)
    assert cli("run", suite, "--max-calls", 31).code == 3
    run = evaluate(suite, resume=True)
    assert (statuses(run)["F0"], run.calls) == ("REGRESSION", 35)
    assert len(model.requests) - before == 35


def test_a_full_disk_damages_nothing_and_loses_no_answer(shop, model, cli, monkeypatch):
    suite = shop(TEN)
    first = evaluate(suite)

    def full(descriptor):
        if len(model.requests) > 10:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched:
        patched.setattr("os.fsync", full)
        printed = cli("run", suite)
    assert printed.code == 3
    assert "No space left on device" in printed.err
    assert list(runs(load_suite(suite).store)) == [first]
    assert evaluate(suite, resume=True).verdict == "CLEAR"
    assert len(model.requests) == 20


def test_runs_that_share_a_store_do_not_disturb_each_other(shop, model):
    suite = shop(TEN)
    model.reply = answering({"v2 F1": say("slow")})
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda version: evaluate(suite, version), ["v1", "v2"] * 2))
    assert [run.verdict for run in made] == ["CLEAR", "BLOCKED"] * 2
    stored = {run.run_id: run for run in runs(load_suite(suite).store)}
    assert stored == {run.run_id: run for run in made}


def test_a_journal_from_a_newer_format_is_refused(incomplete, cli):
    [journal] = incomplete.glob(".cleargate/*/journals/*.jsonl")
    journal.write_text(json.dumps({"format": 2}))
    printed = cli("run", incomplete, "--resume")
    assert printed.code == 2
    assert "this is format 2" in printed.err
