import os
import subprocess
import sys
from pathlib import Path

import pytest

import cleargate
from tests.servers.model import Fault
from tests.workshop import answering, fixture, say

THREE = [fixture("A", tags="smoke"), fixture("B", tags="skip", rationale="Why."), fixture("C")]


class Session:
    """Records a pytest session that runs inside this process."""

    def __init__(self):
        self.outcomes, self.said = {}, {}

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            name = report.nodeid.rpartition("::")[2]
            self.outcomes[name] = "xfailed" if hasattr(report, "wasxfail") else report.outcome
            self.said[name] = report.longreprtext


@pytest.fixture
def run(monkeypatch, capsys):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    Path("pytest.ini").write_text("[pytest]\n")

    def run(*arguments):
        session = Session()
        flags = ["-p", "cleargate.pytest_plugin", "--strict-markers", "--assert=plain", "-s"]
        # These belong to the outer session, and the second collects all garbage at each exit.
        flags += ["-p", "no:faulthandler", "-p", "no:unraisableexception"]
        session.code = pytest.main([*flags, *arguments], [session])
        session.text = "".join(capsys.readouterr())
        return session

    return run


def test_without_live_api_it_validates_and_passes_no_fixture(shop, model, run):
    shop(THREE)
    session = run("shop/suite.yaml")
    assert session.outcomes == {**dict.fromkeys("ABC", "skipped"), "valid": "passed"}
    assert (session.code, model.requests) == (0, [])


def test_an_invalid_suite_fails_with_its_place_and_fix(shop, run):
    shop([{"id": "A", "input": {}, "expeced": {}}])
    session = run("shop/suite.yaml")
    assert session.code == 2
    assert "Did you mean 'expect'?" in session.text
    assert "Traceback" not in session.text


def test_each_fixture_is_a_test_with_the_gates_reasons(shop, model, run):
    suite = shop([*THREE, fixture("D", models="anthropic/*")])
    model.reply = answering({"C": say("no"), "v2 B": say("slow")})
    cleargate.record_baseline(suite)
    session = run("shop/suite.yaml", "--live-api", "--cleargate-prompt=v2")
    outcomes = ["passed", "failed", "xfailed", "skipped", "failed"]
    assert session.outcomes == dict(zip([*"ABCD", "verdict"], outcomes, strict=True))
    assert session.said["B"].startswith("REGRESSION: path is slow, not fast. The baseline")
    assert "Rationale: Why." in session.said["B"]
    assert (session.code, len(model.requests)) == (1, 6)


@pytest.mark.parametrize("selecting", [["shop/suite.yaml", "-k", "smoke"], ["shop/suite.yaml::A"]])
def test_a_block_of_the_whole_suite_fails_whatever_is_selected(shop, run, selecting):
    shop(THREE, gate={"draws": 1, "bounds": [{"field": "confidence", "floor": 0.95}]})
    session = run(*selecting, "--live-api")
    assert session.outcomes == {"A": "passed", "verdict": "failed"}
    assert "BLOCKED (1 of 3 fixtures)" in session.said["verdict"]
    assert "under its floor of 0.95" in session.said["verdict"]


def test_an_incomplete_run_fails(shop, model, run):
    shop(THREE)
    model.reply = answering({"B": Fault(500)})
    session = run("shop/suite.yaml", "--live-api")
    assert session.outcomes == {"A": "passed", "B": "failed", "C": "passed", "verdict": "failed"}
    assert session.said["verdict"].startswith("INCOMPLETE")


def test_a_refusal_to_run_fails_every_test(shop, run):
    shop(THREE, target={"base_url": None})
    session = run("shop/suite.yaml", "--live-api")
    assert set(session.outcomes.values()) == {"failed"}
    assert "OPENAI_API_KEY is not set" in session.said["A"]


@pytest.mark.parametrize(
    ("selecting", "ids"),
    [
        (["-k", "not smoke"], "BC"),
        (["--cleargate-tag=smoke", "--cleargate-tag=skip"], "AB"),
        (["--cleargate-tag=skip", "-m", "cleargate"], "B"),
        (["-m", "not cleargate"], ""),
    ],
)
def test_only_the_selected_fixtures_are_paid_for(shop, model, run, selecting, ids):
    shop(THREE)
    session = run("shop/suite.yaml", "--live-api", *selecting)
    assert session.outcomes == dict.fromkeys([*ids, "verdict"] if ids else [], "passed")
    assert sorted(request.text for request in model.requests) == [f"v1 {id}" for id in ids]


def test_the_verdict_alone_runs_the_whole_suite(shop, model, run):
    shop(THREE)
    assert run("shop/suite.yaml::verdict", "--live-api").outcomes == {"verdict": "passed"}
    assert len(model.requests) == 3


def test_a_tag_or_a_listed_suite_that_matches_nothing_is_a_usage_error(shop, run):
    shop(THREE)
    session = run("shop/suite.yaml", "--cleargate-tag=smok")
    assert (session.code, "Did you mean 'smoke'?" in session.text) == (4, True)
    session = run("-o", "cleargate_suites=shops")
    assert (session.code, "matches no suite file" in session.text) == (4, True)


def test_suites_are_collected_only_when_listed_even_outside_testpaths(shop, run):
    shop(THREE)
    Path("other").mkdir()
    Path("shop.md").touch()
    assert run().outcomes == {}
    for paths in ("other", "."):
        listed = run("-o", "cleargate_suites=sh*", "-o", f"testpaths={paths}")
        assert list(listed.outcomes) == [*"ABC", "valid"]


def installed(*arguments):
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "cleargate"]
    return subprocess.run([*command, *arguments], env=environment, capture_output=True, text=True)


def test_another_project_pays_nothing_and_keeps_its_own_live_api():
    Path("conftest.py").write_text(
        "def pytest_addoption(parser):\n    parser.addoption('--live-api', action='store_true')\n"
    )
    Path("suite.yaml").write_text("target: {")
    Path("test_own.py").write_text(
        "import sys\n"
        "def test_own():\n"
        "    ours = sorted(name for name in sys.modules if name.startswith('cleargate.'))\n"
        "    assert ours == ['cleargate.errors', 'cleargate.pytest_plugin']\n"
    )
    done = installed("--live-api")
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout + done.stderr


@pytest.mark.slow
def test_xdists_workers_share_one_run(shop, model):
    shop(THREE)
    done = installed("shop/suite.yaml", "--live-api", "-p", "xdist", "-n", "2")
    assert "4 passed" in done.stdout, done.stdout + done.stderr
    assert len(model.requests) == 3


def test_an_error_that_quotes_a_secret_hides_it(shop, run, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sk-plugin-0123456789")
    shop(THREE, target={"model": "${SHOP_KEY}"})
    assert "the model '[secret]' needs a provider" in run("shop/suite.yaml").text


def test_a_dataset_is_one_test(shop, model, run):
    dataset = {"file": "rows.csv", "input": {"text": "text"}, "expect": {"path": "path"}}
    folder = shop([fixture("A")], datasets=[dataset])
    (folder / "rows.csv").write_text("text,path\n" + "".join(f"r{n},fast\n" for n in range(20)))
    cleargate.record_baseline(folder)
    model.reply = answering({"r0": say("slow")})
    session = run("shop/suite.yaml", "--live-api")
    assert session.outcomes == dict.fromkeys(["A", "rows", "verdict"], "passed")
    model.reply = answering({"A": say()}, say("slow"))
    session = run("shop/suite.yaml", "--live-api")
    assert session.outcomes == {"A": "passed", "rows": "failed", "verdict": "failed"}
    assert "20 lost" in session.said["rows"]
