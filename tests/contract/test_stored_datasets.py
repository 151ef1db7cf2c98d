"""A store with a dataset and marks, as release 18de23e left it. It is never edited.

v1 and v2 were released, v3 was BLOCKED, and v2 was rolled back.
"""

import shutil
from functools import partial
from pathlib import Path

import pytest

import cleargate
from tests.contract import bank

SAMPLES = Path(__file__).with_name("format-1-18de23e")


@pytest.fixture
def suite(tmp_path, monkeypatch, model):
    shutil.copytree(SAMPLES, tmp_path / "bank")
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "bank" / "store"))
    monkeypatch.setenv("BANK_URL", model.url)
    model.reply = bank.reply
    return tmp_path / "bank"


def test_the_baseline_still_holds_the_rows_and_the_marks(suite):
    run = cleargate.evaluate(suite, "v3")
    team = run.datasets[0].scores[0]
    assert run.verdict == "BLOCKED"
    assert (team.compared, team.baseline, team.value) == (24, pytest.approx(22 / 24), 12 / 24)
    assert [(grade.baseline, grade.mean) for grade in run.grades] == [(4, 2), (4, 2)]


def test_the_history_has_every_run_with_its_scores_and_marks(suite):
    history = cleargate.history_frame(suite)
    assert list(history["prompt_version"]) == ["v1", "v1", "v2", "v2", "v3", "v1"]
    assert list(history["mark.rows.quality"]) == [4, 4, 4.5, 4.5, 2, 4]
    assert list(history["score.rows.team"] * 24) == pytest.approx([22, 22, 23, 23, 12, 22])
    assert len(cleargate.labels_frame(suite)) == 3


def test_the_block_outlasts_a_lucky_run(suite, model, cli):
    model.reply = partial(bank.reply, behaves_as="v1")
    assert cleargate.evaluate(suite, "v3").verdict == "CLEAR"
    refused = cli("deploy", suite, "--prompt", "v3")
    assert (refused.code, "fell from 95.8% to 50.0%" in refused.err) == (2, True)


def test_releases_and_rollbacks_go_on_from_it(suite):
    released = cleargate.release_version(suite, "v2", slack=False)
    assert "v2 is too slow" in released.cautions[0]
    back = cleargate.roll_back(suite, by="Your Name", reason="still slow", slack=False)
    assert back.deployment.version == "v1"
    assert cleargate.evaluate(suite).grades[0].baseline == 4
