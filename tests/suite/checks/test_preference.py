"""`judge.against: baseline`."""

import json
import shutil

import pytest
import yaml

import cleargate
from tests.servers.model import ModelServer
from tests.workshop import write_yaml

CASES = 16


def by_words(request):
    """Prefers the first answer, unless only the other is good."""
    shown = json.loads(request.text)
    is_b_better = "good" in shown["B"] and "good" not in shown["A"]
    return {"reason": "It is kinder.", "better": "B" if is_b_better else "A"}


@pytest.fixture
def judge():
    with ModelServer(by_words) as server:
        yield server


@pytest.fixture(params=["fixtures", "rows"])
def suite(tmp_path, model, judge, request):
    """The model gives back the first word of its prompt, in new words each time."""
    model.reply = lambda request: f"{request.text.split()[0]} {len(model.requests)}"
    (tmp_path / "prompts").mkdir()
    for version, word in (("v1", "good"), ("v2", "poor"), ("v3", "goodish")):
        (tmp_path / "prompts" / f"{version}.md").write_text(word + " {{ input }}")
    spec = {"rubric": "Kind.", "model": "openai/j", "base_url": judge.url, "against": "baseline"}
    keys = {"name": "s", "checks": {"better": {"judge": spec, "gate": True}}}
    keys["target"] = {"model": "openai/m", "base_url": model.url, "prompt": "v1"}
    cases = [{"id": f"C{number}", "input": f"case {number}"} for number in range(CASES)]
    write_yaml(tmp_path / f"{request.param}.yaml", cases)
    if request.param == "rows":
        keys["datasets"] = [{"file": "rows.yaml", "input": "input"}]
    write_yaml(tmp_path / "suite.yaml", keys)
    cleargate.record_baseline(tmp_path)
    return tmp_path


def tally(run):
    [found] = run.preferences
    return found.wins, found.losses, found.ties


def test_a_judge_that_always_picks_the_first_gives_ties(suite, cli):
    run = cleargate.evaluate(suite, prompt="v3")
    assert (run.verdict, tally(run)) == ("CLEAR", (0, 0, CASES))
    assert any("picked by place" in note for note in run.notes)
    assert cli("release", suite, "--prompt", "v3").code == 0


@pytest.mark.parametrize("store", ["kept", "empty"])
def test_a_worse_version_is_blocked_as_the_cause(suite, cli, store):
    if store == "empty":
        shutil.rmtree(suite / ".cleargate")
    run = cleargate.evaluate(suite, prompt="v2")
    assert (run.verdict, run.cause, tally(run)) == ("BLOCKED", "CHANGE", (0, CASES, 0))
    printed = cli("release", suite, "--prompt", "v2")
    assert (printed.code, f"{CASES} passed" in printed.out) == (1, False)


def test_a_worse_model_is_the_cause_and_not_the_edit(suite, model):
    model.reply = lambda request: f"poor {len(model.requests)}"
    run = cleargate.evaluate(suite, prompt="v3")
    assert (run.verdict, run.cause) == ("BLOCKED", "MODEL")


def test_a_judge_that_does_not_choose_leaves_no_verdict(suite, judge):
    judge.reply = {"reason": "Both.", "better": "both"}
    assert cleargate.evaluate(suite, prompt="v2").verdict == "INCOMPLETE"


def test_old_answers_that_todays_contract_cannot_read_are_not_ties(suite, cli):
    assert cli("release", suite).code == 0
    spec = yaml.safe_load((suite / "suite.yaml").read_text())
    spec["target"]["extract"] = {"pattern": "poor.*"}
    write_yaml(suite / "suite.yaml", spec)
    cli("baseline", suite, "--prompt", "v2")
    assert cli("release", suite, "--prompt", "v2").code != 0
