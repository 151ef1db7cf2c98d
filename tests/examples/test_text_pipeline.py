import json
from pathlib import Path

import pytest

from cleargate.runs.driver import run_suite
from cleargate.runs.options import Options
from cleargate.suite.load import load_suite
from tests.workshop import ROOT

SUITE = ROOT / "fixtures" / "text_pipeline"


@pytest.fixture(autouse=True)
def _own_store(monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "store"))


def test_it_is_clear_and_its_summary_has_scores_and_distributions(cli):
    assert cli("run", SUITE, "--json", "summary.json").code == 0
    summary = json.loads(Path("summary.json").read_text())
    assert (summary["counts"], summary["notes"]) == ({"PASS": 15}, [])
    assert {"adversarial", "hard-negative"} <= {score["tag"] for score in summary["scores"]}
    found = {
        spread["tag"]: (spread["lowest"], spread["highest"]) for spread in summary["distributions"]
    }
    # The highest is three cues together: 1 − 0.25 × 0.15 × 0.7.
    assert (found["positive"], found["hard-negative"]) == ((0.75, 0.974), (0, 0.3))


@pytest.mark.parametrize(
    ("name", "blocking", "bound"),
    [
        ("negation ignored", ["staying", "no-lawsuit"], "over its ceiling of 0.35"),
        ("disguises not removed", ["digits", "invisible", "cyrillic"], "under its floor of 0.7"),
        ("scores damped", [], "0.675 (cancel), under its floor of 0.7"),
    ],
)
def test_each_break_is_blocked(name, blocking, bound):
    changes = load_suite(SUITE).spec.drill.breaks[name].changes
    run = run_suite(load_suite(SUITE, **changes), Options())
    assert run.verdict == "BLOCKED"
    assert [result.id for result in run.fixtures if result.status.blocks] == blocking
    assert bound in run.reasons[-1]


def test_the_documented_drill_passes(cli):
    printed = cli("drill", SUITE, "--listed")
    assert (printed.code, "3 of 3" in printed.out) == (0, True)
