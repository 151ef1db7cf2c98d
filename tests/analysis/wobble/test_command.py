import json

import pytest

from cleargate.analysis import wobble_rates
from cleargate.runs.run import runs
from cleargate.suite.load import load_suite
from tests.servers.model import Fault
from tests.workshop import answering, fixture, say, write_yaml

ONE_IN_FOUR = [say(), say(), say(), say("slow")]


@pytest.fixture(autouse=True)
def _few_simulations(monkeypatch):
    monkeypatch.setattr(wobble_rates, "_JUDGEMENTS", 200)


@pytest.fixture
def wobble(cli, tmp_path):
    def run(*arguments):
        printed = cli("wobble", *arguments, "--json", tmp_path / "wobble.json")
        assert printed.code == 0, printed.text
        return json.loads((tmp_path / "wobble.json").read_text()), printed.out

    return run


def test_it_states_its_calls_then_names_what_flips(shop, model, wobble):
    model.reply = answering({"B": ONE_IN_FOUR, "C": [say(), say("slow")]})
    suite = shop([fixture("A"), fixture("B"), fixture("C", {"path": {"one_of": ["fast", "slow"]}})])
    found, out = wobble(suite, "--param", "temperature=0.7")
    assert out.startswith("Calls: 60.\nWOBBLES")
    assert [request.body["temperature"] for request in model.requests] == [0.7] * 60
    assert {flip["id"]: flip["paths"] for flip in found["flips"]} == {
        "B": {"fast": 15, "slow": 5},
        "C": {"fast": 10, "slow": 10},
    }
    assert found["scores"][0]["mean"] == pytest.approx(55 / 60)
    assert found["false_blocks"]["causes"][0]["fixtures"] == ["B"]
    assert "With gate.draws: auto" in out


def test_a_steady_suite_is_not_said_to_be_sure(shop, wobble):
    found, out = wobble(shop([fixture("A")]), "--draws", 4)
    assert "STEADY" in out
    assert found["false_blocks"]["rate"] == 0
    assert found["false_blocks"]["interval"][1] > 0.5


def test_it_never_reads_the_cache_and_cannot_ship(shop, model, cli, wobble):
    suite = shop([fixture("A")], gate={"draws": 4})
    cli("baseline", suite)
    cli("run", suite, "--cache", "--draws", 4, "--id", "A")
    before = len(model.requests)
    wobble(suite, "--draws", 4)
    assert len(model.requests) == before + 4
    assert next(runs(load_suite(suite).store)).cannot_ship == ("it was made for a wobble",)


def test_its_clear_draws_authorise_no_deploy(shop, cli, wobble):
    suite = shop([fixture("A")], gate={"draws": 4})
    cli("baseline", suite)
    wobble(suite, "--draws", 4)
    refused = cli("deploy", suite)
    assert (refused.code, "needs a full CLEAR run" in refused.err) == (2, True)


def test_stored_draws_take_no_calls_and_follow_todays_rules(shop, model, cli, wobble):
    model.reply = answering({"A": ONE_IN_FOUR})
    suite = shop([fixture("A")], gate=None)
    cli("baseline", suite)
    write_yaml(suite / "fixtures.yaml", [fixture("A", critical=True)])
    found, _ = wobble(suite, "--from", "last")
    assert (len(model.requests), found["calls"], found["draws"]) == (10, 0, 10)
    assert found["false_blocks"]["causes"][0]["rule"] == "a critical failure"


def test_stored_draws_that_cannot_serve_are_refused(shop, cli):
    suite = shop([fixture("A")])
    assert "no answers from `wobble` or `baseline`" in cli("wobble", suite, "--from", "last").err
    cli("baseline", suite)
    assert "under 2 tries of A" in cli("wobble", suite, "--from", "last").err
    for _ in range(2):
        cli("run", suite, "--cache", "--draws", 3)
    cached = next(runs(load_suite(suite).store)).run_id
    assert "replayed cached answers" in cli("wobble", suite, "--from", cached).err


def test_the_limit_stops_it_and_a_resume_pays_for_the_rest(shop, model, cli, wobble):
    suite = shop([fixture("A")])
    stopped = cli("wobble", suite, "--max-calls", 7)
    assert (stopped.code, len(model.requests)) == (3, 7)
    wobble(suite, "--resume")
    assert len(model.requests) == 20


def test_errors_give_no_figures(shop, model, cli):
    model.reply = answering({"B": Fault(400)})
    printed = cli("wobble", shop([fixture("A"), fixture("B")]), "--draws", 2)
    assert (printed.code, printed.out) == (3, "Calls: 4.\n")


def test_a_functions_setting_can_be_given(shop, wobble):
    target = {"python": "app.py:answer", "model": None, "base_url": None, "prompt": None}
    suite = shop([fixture("A")], target=target)
    code = "def answer(input, path='fast'):\n    return {'path': path, 'confidence': 0.9}\n"
    (suite / "app.py").write_text(code)
    found, _ = wobble(suite, "--param", "path=slow", "--draws", 2)
    assert found["scores"][0]["mean"] == 0


@pytest.mark.parametrize(
    "flags", [("--param", "hot"), ("--draws", 1), ("--draws", 0), ("--from", "last", "--draws", 5)]
)
def test_bad_flags_cost_nothing(shop, model, cli, flags):
    assert (cli("wobble", shop([fixture("A")]), *flags).code, model.requests) == (2, [])
