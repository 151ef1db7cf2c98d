"""Control draws, cheap baselines, and evidence that is or is not fresh."""

import itertools
import json
from collections import Counter

import pytest

from cleargate import evaluate, record_baseline
from cleargate.errors import Refusal
from tests.servers.model import Fault, Raw
from tests.workshop import answering, fixture, say, statuses

AUTO = {"draws": "auto"}
ABC = [fixture("A"), fixture("B"), fixture("C")]
GOOD, BAD = say(), say("no")


@pytest.fixture
def suite(shop, model):
    record_baseline(folder := shop(ABC, gate=AUTO))
    model.requests.clear()
    return folder


def asked(model):
    return Counter(request.text for request in model.requests)


def test_a_prompt_keeps_ten_draws_and_so_does_a_function(shop):
    assert record_baseline(shop(ABC, gate=AUTO)).fixtures["A"].draws == 10
    function = {"model": None, "base_url": None, "prompt": None, "python": "app.py:f"}
    folder = shop(ABC, target=function, gate=AUTO)
    (folder / "app.py").write_text(f"def f(input):\n    return {GOOD}")
    assert record_baseline(folder).fixtures["A"].draws == 10


@pytest.mark.parametrize(("broken", "cause"), [("v2 A", "CHANGE"), ("A", "MODEL")])
def test_a_regression_has_its_cause(suite, model, cli, broken, cause):
    model.reply = answering({broken: BAD})
    printed = cli("run", suite, "--prompt", "v2", "--json", "run.json")
    run = json.loads((suite.parent / "run.json").read_text())
    assert (printed.code, [result["cause"] for result in run["fixtures"]]) == (
        1,
        [cause, None, None],
    )
    assert asked(model) == {"v2 A": 8, "v1 A": 3, "v2 B": 3, "v2 C": 3}
    assert run["calls"] == 17
    assert f"The {cause.lower()} is the cause for A" in printed.out


def test_a_fall_of_the_baselines_own_version_is_the_models_and_needs_no_control(suite, model):
    model.reply = answering({"A": BAD})
    assert evaluate(suite).fixtures[0].cause == "MODEL"
    assert asked(model)["v1 A"] == 8


def test_control_draws_show_a_fall_to_half_that_ten_draws_cannot(suite, model):
    half = {"v2 A": [BAD, GOOD, GOOD, BAD, GOOD]}
    model.reply = answering(half)
    run = evaluate(suite, "v2")
    assert (run.verdict, run.fixtures[0].cause) == ("BLOCKED", "CHANGE")
    (suite / "prompts" / "v1.md").unlink()
    model.reply = answering(half)
    without = evaluate(suite, "v2")
    assert without.verdict == "CLEAR"
    assert without.sensitivity.fixture_rate < run.sensitivity.fixture_rate


def test_the_old_model_gives_the_control_draws_of_a_new_one(suite, model):
    model.reply = lambda request: BAD if request.body["model"] == "next" else GOOD
    assert {result.cause for result in evaluate(suite, model="openai/next").fixtures} == {"CHANGE"}


@pytest.mark.parametrize(("answers", "verdict"), [([BAD], "BLOCKED"), ([BAD, GOOD, GOOD], "CLEAR")])
def test_a_retired_model_takes_away_only_the_control(suite, model, answers, verdict):
    gone, new = Fault(404, "No such model.", "model_not_found"), answering({"A": answers})
    model.reply = lambda request: new(request) if request.body["model"] == "next" else gone
    run = evaluate(suite, model="openai/next")
    assert (run.verdict, run.fixtures[0].cause) == (verdict, None)
    assert any("control draws of v1 got no answer" in note for note in run.notes)


def test_control_draws_are_resumed_and_judged_again_without_new_calls(suite, model, cli):
    model.reply = answering({"v2 A": [BAD, GOOD, GOOD, BAD, GOOD]})
    run = ("run", suite, "--prompt", "v2", "--concurrency", 1)
    assert cli(*run, "--max-calls", 33).code == 3
    assert asked(model)["v1 A"] == 10
    assert cli(*run, "--resume", "--json", "run.json").code == 1
    paid = len(model.requests)
    assert json.loads((suite.parent / "run.json").read_text())["calls"] == paid
    assert "The change is the cause" in cli("run", suite, "--rejudge", "last").out
    assert len(model.requests) == paid


def test_a_block_that_the_model_caused_ends_when_it_recovers(suite, model, cli):
    model.reply = answering({"A": BAD})
    evaluate(suite, "v2")
    model.reply = answering({})
    evaluate(suite, "v2")
    assert cli("deploy", suite, "--prompt", "v2").code == 0


@pytest.mark.parametrize(("gate", "code"), [(AUTO, 0), ({"draws": 1}, 2)])
def test_a_version_not_yet_live_recovers_if_its_own_fall_was_beyond_chance(
    shop, model, cli, gate, code
):
    record_baseline(suite := shop(ABC, gate=gate))
    model.reply = answering({"A": BAD})
    assert evaluate(suite).verdict == "BLOCKED"
    model.reply = answering({})
    evaluate(suite)
    assert cli("deploy", suite).code == code


@pytest.mark.parametrize(
    ("broken", "then_gate", "code"),
    [("A", AUTO, 0), ("v2 A", AUTO, 2), ("A", AUTO | {"false_block_rate": 0.001}, 2)],
)
def test_a_score_that_fell_in_an_incident_recovers_with_the_fixtures(
    shop, model, cli, broken, then_gate, code
):
    others = [f"F{number}" for number in range(8)]
    fixtures = [fixture(id) for id in ("A", *others)]
    record_baseline(suite := shop(fixtures, gate=AUTO))
    model.reply = answering({broken: BAD} | {id: [BAD, GOOD, GOOD, GOOD] for id in others})
    assert "score_fell" in {reason.kind for reason in evaluate(suite, "v2").structured_reasons}
    model.reply = answering({})
    shop(fixtures, gate=then_gate)
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert cli("deploy", suite, "--prompt", "v2").code == code


@pytest.mark.parametrize(("way", "code"), [("remove", 2), ("accept", 2), ("add another", 0)])
def test_only_a_fixture_that_passes_again_has_recovered(suite, shop, model, cli, way, code):
    model.reply = answering({"A": BAD})
    evaluate(suite, "v2")
    model.reply = answering({"v2 A": BAD} if code else {})
    if way == "accept":
        record_baseline(suite, "v2", accept="the provider had an incident")
    else:
        shop(ABC[1:] if way == "remove" else [*ABC, fixture("D")], gate=AUTO)
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert cli("deploy", suite, "--prompt", "v2").code == code


def test_a_block_that_the_change_caused_outlasts_a_lucky_run(suite, model, cli):
    model.reply = answering({"v2 A": BAD})
    evaluate(suite, "v2")
    model.reply = answering({})
    evaluate(suite, "v2")
    assert cli("deploy", suite, "--prompt", "v2").code == 2


@pytest.mark.parametrize(("flags", "calls"), [([], 10), (["--fresh"], 13)])
def test_the_next_baseline_begins_with_the_runs_draws(suite, model, cli, flags, calls):
    evaluate(suite, "v2")
    estimated = cli("baseline", suite, "--prompt", "v2", "--dry-run", *flags)
    assert f"Calls: {3 * (calls - 3)} if every try passes" in estimated.out
    printed = cli("baseline", suite, "--prompt", "v2", *flags)
    assert asked(model) == {"v2 A": calls, "v2 B": calls, "v2 C": calls}
    assert f"from {3 * (calls - 3)} calls" in printed.out


def test_a_run_that_was_repeated_until_clear_begins_no_baseline(suite, model):
    model.reply = answering({"v2 A": BAD})
    evaluate(suite, "v2")
    model.reply = answering({})
    evaluate(suite, "v2")
    model.requests.clear()
    record_baseline(suite, "v2")
    assert asked(model)["v2 B"] == 10


@pytest.mark.parametrize("gate", [AUTO, {"draws": 2}])
def test_accepting_a_refused_baseline_pays_for_nothing_again(shop, model, gate):
    record_baseline(suite := shop(ABC, gate=gate))
    model.reply = answering({"v2 A": BAD})
    with pytest.raises(Refusal):
        record_baseline(suite, "v2")
    model.requests.clear()
    baseline = record_baseline(suite, "v2", accept="A is no longer fast")
    assert (len(model.requests), baseline.fixtures["A"].passes) == (0, 0)


def test_later_runs_of_the_baselines_version_deepen_it(suite, model):
    falling = {"A": [BAD, GOOD, GOOD, BAD, GOOD, BAD, GOOD, BAD, GOOD, BAD]}
    rates = [evaluate(suite).sensitivity.fixture_rate for _ in range(6)]
    assert rates[0] < rates[4] == rates[5]
    model.reply = answering(falling)
    assert evaluate(suite).verdict == "BLOCKED"
    model.reply = answering({})
    record_baseline(suite)
    model.reply = answering(falling)
    assert evaluate(suite).verdict == "CLEAR"


def test_a_slow_decline_does_not_become_the_norm(suite, model):
    for answers in [[GOOD, BAD, GOOD, GOOD, GOOD]] * 2 + [[BAD, GOOD, GOOD]] * 3:
        model.reply = answering({"A": answers})
        assert evaluate(suite).verdict == "CLEAR"
    model.reply = answering({"A": [BAD, BAD, GOOD, BAD]})
    assert evaluate(suite).verdict == "BLOCKED"


@pytest.mark.parametrize("passes", range(1, 10))
def test_a_fixture_that_seldom_passed_needs_no_approval_and_few_calls(shop, model, passes):
    model.reply = answering({"A": [GOOD] * passes + [BAD] * (20 - passes)})
    record_baseline(suite := shop(ABC, gate=AUTO), draws=20)
    model.reply = answering({"A": [BAD] * 4 + [GOOD]})
    result = evaluate(suite, "v2").fixtures[0]
    assert (result.status, result.needs_approval) == ("KNOWN_FAILURE", False)
    assert result.draws <= 5


def completion(id, path="fast"):
    message = {"role": "assistant", "content": json.dumps(say(path))}
    return Raw({"id": id, "choices": [{"message": message, "finish_reason": "stop"}]})


def test_a_completion_that_a_gateway_replays_counts_once(shop, model):
    model.reply = lambda request: completion(
        request.text, "no" if request.text == "v2 A" else "fast"
    )
    suite = shop(ABC, gate=AUTO)
    assert record_baseline(suite).fixtures["A"].draws == 1
    run = evaluate(suite, "v2")
    assert (run.verdict, run.fixtures[0].draws, run.calls) == ("BLOCKED", 1, 9)
    assert any("replayed the same completion" in note for note in run.notes)
    assert run.sensitivity.fixture_rate is None


@pytest.mark.parametrize("fixtures", [ABC, ABC[:1]])
def test_a_server_that_sends_one_id_with_every_answer_is_believed(shop, model, fixtures):
    model.reply = completion("chatcmpl-1")
    suite = shop(fixtures, gate=AUTO)
    assert record_baseline(suite).fixtures["A"].draws == 10
    assert not any("replayed" in note for note in evaluate(suite, "v2").notes)


def test_under_a_seed_the_same_answers_count_once(shop, model):
    record_baseline(suite := shop(ABC, target={"params": {"seed": 7}}, gate=AUTO))
    model.reply = answering({"v2 A": BAD})
    run = evaluate(suite, "v2")
    assert (run.verdict, run.fixtures[0].draws, run.calls) == ("BLOCKED", 1, 9)
    assert any("seed" in note for note in run.notes)


def one_in(count, at=0):
    turns = itertools.count()
    return lambda request: "oops" if next(turns) % count == at else GOOD


@pytest.mark.parametrize(("every", "verdict"), [(500, "CLEAR"), (20, "BLOCKED")])
def test_a_rare_violation_is_held_to_the_allowance_on_enough_draws(shop, model, every, verdict):
    ten = [fixture(str(number)) for number in range(10)]
    record_baseline(suite := shop(ten, gate=AUTO | {"contract_allowance": 0.02}))
    model.reply = one_in(every)
    assert evaluate(suite, "v2").verdict == verdict


def test_the_advised_allowance_lets_a_version_ship_that_is_no_worse(shop, model, cli):
    ten = [fixture(str(number)) for number in range(10)]
    model.reply = one_in(500)
    record_baseline(suite := shop(ten, gate=AUTO))
    model.reply = one_in(500)
    printed = cli("run", suite, "--prompt", "v2")
    assert (printed.code, "contract_allowance: 0.03" in printed.out) == (1, True)
    shop(ten, gate=AUTO | {"contract_allowance": 0.03})
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert cli("deploy", suite, "--prompt", "v2").code == 0


def test_fixtures_that_fell_within_an_allowance_are_shown_first(shop, model, cli):
    many = [fixture(f"F{number}", pin=False) for number in range(60)]
    record_baseline(suite := shop(many, gate=AUTO | {"scores": {"path": {"allowance": 0.1}}}))
    model.reply = answering({f"v2 F{number}": BAD for number in range(56, 60)})
    run = evaluate(suite, "v2")
    assert (run.verdict, statuses(run)["F59"]) == ("CLEAR", "FALLEN")
    assert "F56, F57, F58, F59" in run.reasons[0]
    assert run.sensitivity.fixture_rate is None


def test_a_baseline_that_is_not_the_live_versions_is_said_before_any_call(suite, model, cli):
    evaluate(suite, "v2")
    assert cli("deploy", suite, "--prompt", "v2").code == 0
    (suite / "prompts" / "v3.md").write_text("v3 {{ text }}")
    model.requests.clear()
    printed = cli("run", suite, "--prompt", "v3", "--max-calls", 0)
    assert (len(model.requests), "v2 is live" in printed.err) == (0, True)
    assert "cannot ship" in evaluate(suite, "v3").headline


def test_a_confidence_that_always_varied_needs_no_approval_but_a_real_shift_does(shop, model):
    varied = [say(confidence=confidence) for confidence in (0.95, 0.7, 0.95, 0.95, 0.7)]
    model.reply = answering({"A": varied, "B": varied})
    record_baseline(suite := shop(ABC, gate=AUTO))
    model.reply = answering({"A": varied[1:2] + varied, "B": varied, "C": say(confidence=0.7)})
    run = evaluate(suite, "v2")
    assert [result.id for result in run.fixtures if result.needs_approval] == ["C"]


@pytest.mark.parametrize(
    ("broken", "command"),
    [
        ("nothing", "cleargate release shop --prompt v2"),
        ("v2 A", "cleargate run shop --prompt v2 --id A"),
        ("A", "cleargate run shop --prompt v2"),
    ],
)
def test_the_first_lines_end_with_the_next_command(suite, model, cli, broken, command):
    model.reply = answering({broken: BAD})
    head = cli("run", "shop", "--prompt", "v2").out.partition("\n\n")[0].splitlines()
    assert (len(head) <= 5, head[-1].endswith(f": {command}")) == (True, True)
