"""Commands that overlap. The same scenarios run on a folder and on S3."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from cleargate.ledger import Ledger
from cleargate.ledger.writing import append
from cleargate.model.release import Deployment
from tests.workshop import say


def only_one_of_many_writers_follows_each_deployment(store):
    writers = 6
    for number in range(1, 6):
        together = threading.Barrier(writers)

        def write(name, together=together, number=number):
            ledger = Ledger(store)
            assert len(ledger.deployments) == number - 1
            together.wait()
            deployment = Deployment(version=name, prompt_sha256=None, deployed_at=datetime.now(UTC))
            return append(ledger, deployment, None)

        with ThreadPoolExecutor(writers) as pool:
            [winner] = filter(None, pool.map(write, map(str, range(writers))))
        assert Ledger(store).deployments[number - 1 :] == [winner]
    named = Ledger(store).named_deployments
    assert [deployment.follows for deployment in named.values()] == [None, *list(named)[:-1]]


def of_two_releases_at_once_one_is_refused(first, second, model, command):
    """Both are real processes, and the model lets neither finish its run before the other."""
    together = threading.Barrier(2)
    waited = set()

    def reply(request):
        version = request.text.split()[0]
        if request.text.endswith("B") and version not in waited:
            waited.add(version)
            together.wait(120)
        return say()

    model.reply = reply
    (second / "prompts/v3.md").write_text("v3 {{ text }}")
    with ThreadPoolExecutor(2) as pool:
        both = pool.map(command, ["release"] * 2, [first, second], ["--prompt"] * 2, ["v2", "v3"])
        winner, loser = sorted(both, key=lambda printed: printed.code)
    assert (winner.code, loser.code) == (0, 2), loser.text
    assert "pull" in loser.err.lower()


def a_rollback_stops_a_release_that_is_recording_its_baseline(suite, model, cli, command):
    files = [suite / "baseline.json", suite / "suite.yaml"]
    before = [file.read_text() for file in files]
    assert cli("run", suite, "--prompt", "v2").code == 0
    rollbacks = []

    def reply(request):
        if request.text == "v2 A":
            rollbacks.append(command("rollback", suite, "--by", "Ada", "--reason", "it is slow"))
        return say()

    model.reply = reply
    printed = cli("release", suite, "--prompt", "v2")
    assert ([rollback.code for rollback in rollbacks], printed.code) == ([0], 2)
    assert ("NO LONGER LIVE" in printed.out, "recorded as live" in printed.out) == (True, False)
    assert [file.read_text() for file in files] == before
