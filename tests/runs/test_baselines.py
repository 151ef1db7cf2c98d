import json

import pytest

from cleargate import evaluate, record_baseline
from cleargate.errors import Outage, Refusal
from tests.servers.model import Fault, Say
from tests.workshop import CONTRACT, ROUTING, answering, fixture, say, statuses, write_yaml

AB = [fixture("A"), fixture("B")]


def test_the_file_has_counts_and_no_answers_with_a_line_for_each_fixture(shop, model):
    suite = shop([fixture("B"), fixture("A")], gate={"draws": 3})
    model.reply = answering({"B": [say(), say("slow"), say("slow", why="a secret thought")]})
    record_baseline(suite)
    text = (suite / "baseline.json").read_text()
    entry = json.loads(text)["fixtures"]["B"]
    assert entry["checks"] == {"path": {"draws": 3, "passes": 1}}
    assert entry["paths"] == {"fast": 1, "slow": 2}
    assert "thought" not in text
    assert [line[:8] for line in text.splitlines()[-4:-2]] == ['    "A":', '    "B":']


def test_a_run_never_writes_the_baseline(shop):
    suite = shop(AB)
    evaluate(suite)
    assert not (suite / "baseline.json").exists()


@pytest.mark.parametrize("command", ["run", "baseline", "validate"])
def test_a_baselined_name_with_new_text_is_refused(shop, model, cli, command):
    suite = shop(AB)
    record_baseline(suite)
    record_baseline(suite, "v2")  # v1 stays known after the baseline has moved on
    (suite / "prompts/v1.md").write_text("edited {{ text }}")
    before = len(model.requests)
    printed = cli(command, suite)
    assert printed.code == 2
    assert "shop/prompts/v1.md: the text of version v1 differs" in printed.err
    assert "new name" in printed.err
    assert len(model.requests) == before


def test_line_ends_and_a_byte_order_mark_are_not_new_text(shop):
    suite = shop(AB)
    (suite / "prompts/v1.md").write_text("v1\n{{ text }}\n")
    record_baseline(suite)
    (suite / "prompts/v1.md").write_bytes(b"\xef\xbb\xbfv1\r\n{{ text }}\r\n")
    assert evaluate(suite).verdict == "CLEAR"


@pytest.mark.parametrize(
    "change",
    [
        {"routing": ROUTING | {"threshold": 0.5}},
        {"output_contract": CONTRACT | {"required": ["path"]}},
        {"input_contract": {"type": "object"}},
        {"target": {"parse": "lenient"}},
    ],
)
def test_changed_routing_or_contracts_make_the_baseline_stale(shop, cli, change):
    record_baseline(shop(AB))
    suite = shop(AB, **change)
    printed = cli("run", suite)
    assert printed.code == 2
    assert "stale" in printed.err
    assert "cleargate baseline shop --prompt v1" in printed.err
    assert cli("baseline", suite).code == cli("run", suite).code == 0


def test_a_changed_model_or_parameter_is_compared_and_named(shop, model):
    record_baseline(shop(AB, target={"params": {"temperature": 0}}))
    model.reply = answering({"A": say("slow")})
    run = evaluate(shop(AB, target={"params": {"temperature": 0.7}}), model="openai/next")
    assert statuses(run) == {"A": "REGRESSION", "B": "PASS"}
    assert run.notes[:2] == (
        "The model changed: openai/test → openai/next.",
        "The parameter temperature changed: 0 → 0.7.",
    )


def test_a_silent_update_that_the_provider_admits_to_is_named(shop, model):
    suite = shop(AB)
    model.reply = Say(say(), model="test-0101")
    record_baseline(suite)
    model.reply = Say(say(), model="test-0202")
    assert "test-0101 → test-0202" in evaluate(suite).notes[0]


def test_an_edited_fixture_has_no_entry_and_all_changes_are_listed(shop, model):
    model.reply = say("slow")
    record_baseline(shop([fixture("A"), fixture("B"), fixture("C")]))
    edited = fixture("A") | {"input": {"text": "A!"}}
    run = evaluate(shop([edited, fixture("B", tags="x", rationale="New."), fixture("D", "slow")]))
    assert statuses(run) == {"A": "REGRESSION", "B": "KNOWN_FAILURE", "D": "PASS"}
    assert (run.changes.new, run.changes.edited, run.changes.removed) == (("D",), ("A",), ("C",))


def test_an_edited_check_of_the_suite_loses_only_its_own_counts(shop, model):
    def checks(word):
        return {"tone": {"fields": {"tone": word}}}

    model.reply = say("slow", tone="rude")
    record_baseline(shop([fixture("A")], checks=checks("kind")))
    assert evaluate(shop([fixture("A")], checks=checks("kind"))).verdict == "CLEAR"
    [result] = evaluate(shop([fixture("A")], checks=checks("warm"))).fixtures
    assert {name: check.fell for name, check in result.checks.items()} == {
        "path": False,
        "tone": True,
    }


@pytest.mark.parametrize("gate", [{"draws": 1}, None])
@pytest.mark.parametrize("bad", [say("slow"), "not JSON"])
def test_a_new_baseline_cannot_launder_a_regression(shop, model, cli, gate, bad):
    suite = shop(AB, gate=gate)
    record_baseline(suite)
    kept = (suite / "baseline.json").read_bytes()
    model.reply = answering({"v2 A": bad})
    refused = cli("baseline", suite, "--prompt", "v2")
    assert (refused.code, (suite / "baseline.json").read_bytes()) == (2, kept)
    assert "A: " in refused.err
    assert "--accept" in refused.err
    assert cli("baseline", suite, "--prompt", "v2", "--accept", " ").code == 2
    assert cli("baseline", suite, "--prompt", "v2", "--accept", "Slow is right now").code == 0
    [accepted] = json.loads((suite / "baseline.json").read_text())["accepted"]
    assert (accepted["version"], accepted["reason"]) == ("v2", "Slow is right now")


def test_nor_by_editing_the_fixture_or_the_routing_along_with_the_prompt(shop, model):
    record_baseline(shop(AB))
    model.reply = lambda request: say("slow" if request.text.startswith("v2 A") else "fast")
    with pytest.raises(Refusal, match="did worse"):
        record_baseline(shop([fixture("A") | {"input": {"text": "A "}}, fixture("B")]), "v2")
    with pytest.raises(Refusal, match="did worse"):
        record_baseline(shop(AB, routing=ROUTING | {"threshold": 0.6}), "v2")


def test_nor_by_moving_a_pin(shop, model):
    suite = shop([fixture("A", {"path": {"one_of": ["fast", "slow"]}}, pin=True)])
    model.reply = answering({"v2 A": say("slow")})
    record_baseline(suite)
    with pytest.raises(Refusal, match="the baseline chose fast"):
        record_baseline(suite, "v2")
    entry = record_baseline(suite, "v2", accept="Intended").fixtures["A"]
    assert (entry.pin, entry.passes) == ("slow", 1)


def test_noise_does_not_stop_a_new_baseline_and_extra_draws_are_not_recorded(shop, model):
    suite = shop(AB, gate=None)
    record_baseline(suite)
    model.reply = answering({"A": [say("slow")] * 4 + [say()] * 100})
    before = len(model.requests)
    entry = record_baseline(suite, "v2").fixtures["A"]
    assert (entry.passes, entry.draws) == (6, 10)
    assert len(model.requests) - before > 20


def test_new_adds_only_what_is_missing_on_the_baselined_version(shop, model, cli):
    suite = shop(AB)
    first = record_baseline(suite, "v2")
    write_yaml(suite / "fixtures.yaml", [*AB, fixture("C")])
    model.reply, before = say("slow"), len(model.requests)
    assert cli("baseline", suite, "--new").code == 0
    assert [request.text for request in model.requests[before:]] == ["v2 C"]
    after = record_baseline(suite, new=True)
    assert len(model.requests) == before + 1
    assert after.prompt_version == "v2"
    assert after.fixtures["A"] == first.fixtures["A"]
    assert after.fixtures["C"].passes == 0


def test_new_keeps_the_counts_of_other_checks_when_it_adds_one(shop, model):
    record_baseline(shop(AB))
    model.reply = say("slow", tone="kind")
    suite = shop(AB, checks={"tone": {"fields": {"tone": "kind"}}})
    counts = record_baseline(suite, new=True).fixtures["A"].checks
    assert {name: count.passes for name, count in counts.items()} == {"path": 1, "tone": 1}
    assert evaluate(suite).verdict == "BLOCKED"


@pytest.mark.parametrize("flags", [("--prompt", "v2"), ("--model", "openai/other")])
def test_new_refuses_to_draw_on_anything_else(shop, cli, flags):
    record_baseline(shop(AB))
    printed = cli("baseline", shop([*AB, fixture("C")]), "--new", *flags)
    assert printed.code == 2
    assert "--new runs the baseline's version" in printed.err


def test_an_incomplete_run_never_becomes_a_baseline_and_can_be_resumed(shop, model, cli):
    suite = shop(AB)
    model.reply = answering({"B": Fault(500)})
    with pytest.raises(Outage):
        record_baseline(suite, accept="whatever")
    assert not (suite / "baseline.json").exists()
    model.reply, before = say(), len(model.requests)
    assert cli("baseline", suite, "--resume").code == 0
    assert [request.text for request in model.requests[before:]] == ["v1 B"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text.replace('"format": 1', '"format": 2'), "this is format 2"),
        (lambda text: text.replace('"suite": "shop"', '"suite": "other"'), "suite 'other'"),
        (lambda text: "<<<<<<< HEAD\n" + text, "baseline shop --merge"),
        (lambda text: text.replace('"passes": 1}', '"passes": 7}'), "7 passes"),
        (lambda text: "", "damaged"),
    ],
)
def test_a_baseline_that_cannot_be_trusted_is_refused(shop, cli, damage, message):
    suite = shop(AB)
    record_baseline(suite)
    path = suite / "baseline.json"
    path.write_text(damage(path.read_text()))
    printed = cli("run", suite)
    assert printed.code == 2
    assert "shop/baseline.json" in printed.err
    assert message in printed.err


def test_errors_never_become_a_baseline_even_beside_a_block(shop, model):
    suite = shop(AB)
    model.reply = answering({"A": say("slow"), "B": Fault(500)})
    with pytest.raises(Outage, match="not written"):
        record_baseline(suite)


def test_a_score_that_fell_past_its_allowance_needs_accepting_and_the_reason_stays(shop, model):
    suite = shop(AB, gate={"draws": 1, "scores": {"path": {"allowance": 0.1}}})
    record_baseline(suite)
    model.reply = answering({"A": say("slow")})
    with pytest.raises(Refusal, match="The score path fell"):
        record_baseline(suite, "v2")
    record_baseline(suite, "v2", accept="Intended")
    assert [acceptance.reason for acceptance in record_baseline(suite, "v2").accepted] == [
        "Intended"
    ]


def test_a_fixture_that_is_made_stricter_alone_is_no_fall(shop):
    record_baseline(shop(AB))
    assert record_baseline(shop([fixture("A", "slow"), fixture("B")])).fixtures["A"].passes == 0


@pytest.mark.parametrize("before", [[say()], [say("slow")]], ids=["still passes", "never passed"])
def test_a_critical_miss_is_no_fall_unless_the_fixture_stopped_passing(shop, model, before):
    suite = shop([fixture("A", critical=True)], gate={"draws": 3})
    model.reply = answering({"v1 A": before, "v2 A": [say("slow"), *before, *before]})
    record_baseline(suite)
    assert record_baseline(suite, "v2").accepted == ()


def test_a_skipped_fixture_keeps_its_entry(shop):
    fixtures = [fixture("A", models=["openai/test"]), fixture("B")]
    first = record_baseline(shop(fixtures))
    second = record_baseline(shop(fixtures, target={"model": "openai/other"}))
    assert second.fixtures["A"] == first.fixtures["A"]


def test_new_does_not_freshen_a_stale_baseline(shop):
    record_baseline(shop(AB))
    with pytest.raises(Refusal, match="stale"):
        record_baseline(shop(AB, routing=ROUTING | {"threshold": 0.5}), new=True)
