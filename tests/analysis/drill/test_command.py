import json

import pytest

from cleargate.analysis.drill.rewording import other_case, other_spacing, with_typos
from tests.servers.model import Fault, Say
from tests.workshop import answering, fixture, say

BREAKS = {"breaks": {"old": {"prompt": "v2"}}}
NO_MODEL = {"model": None, "base_url": None, "prompt": None}


@pytest.fixture
def drill(cli, tmp_path):
    def run(*arguments):
        printed = cli("drill", *arguments, "--json", tmp_path / "drill.json")
        assert printed.code != 2, printed.text
        found = json.loads((tmp_path / "drill.json").read_text())
        return printed, {trial["name"]: trial["outcome"] for trial in found["tried"]}

    return run


def with_text(id, text, **more):
    return fixture(id) | {"input": {"text": text, **more}}


def test_it_names_the_instructions_that_no_fixture_guards(shop, model, cli, drill):
    model.reply = lambda request: say("fast" if "Go fast." in request.text else "slow")
    suite = shop([fixture("A")], drill=BREAKS)
    prompt = suite / "prompts/v1.md"
    prompt.write_text(text := "Go fast.\nBe kind.\n{{ text }}")
    cli("baseline", suite)
    printed, outcomes = drill(suite)
    assert outcomes == {"old": "CAUGHT", "Go fast.": "CAUGHT", "Be kind.": "UNGUARDED"}
    assert printed.out.startswith("Calls: 4,")
    assert "prompts/v1.md:2" in printed.out
    assert (printed.code, len(model.requests), prompt.read_text()) == (0, 5, text)
    assert drill(suite, "--listed")[1] == {"old": "CAUGHT"}


@pytest.mark.parametrize(
    ("answer", "code", "outcome"),
    [(say("slow"), 0, "CAUGHT"), (say(), 1, "GOT_THROUGH"), (Fault(400), 3, "UNDECIDED")],
)
def test_a_listed_break_sets_the_exit_code(shop, model, drill, answer, code, outcome):
    model.reply = answering({"v2 A": answer})
    printed, outcomes = drill(shop([fixture("A")], drill=BREAKS))
    assert (printed.code, outcomes) == (code, {"old": outcome})


def test_a_suite_that_blocks_anyway_catches_nothing(shop, model, drill):
    printed, outcomes = drill(shop([fixture("A", "slow")], drill=BREAKS))
    assert (printed.code, outcomes, len(model.requests)) == (3, {}, 1)
    assert "The unchanged version is BLOCKED" in printed.out


def test_one_limit_holds_for_all_its_runs(shop, model, drill):
    breaks = {"breaks": {name: {"params": {"seed": n}} for n, name in enumerate("xyz")}}
    model.reply = lambda request: say("slow" if "seed" in request.body else "fast")
    suite = shop([fixture("A"), fixture("B")], drill=breaks)
    printed, outcomes = drill(suite, "--max-calls", 4, "--cache")
    assert outcomes == {"x": "CAUGHT", "y": "UNDECIDED", "z": "UNDECIDED"}
    assert (printed.code, len(model.requests)) == (3, 4)
    assert "limit of 4 calls" in printed.out
    assert (drill(suite, "--cache")[0].code, len(model.requests)) == (0, 8)


def test_it_neither_authorises_a_deploy_nor_counts_against_one(shop, model, cli, drill):
    model.reply = lambda request: say("slow" if "seed" in request.body else "fast")
    suite = shop([fixture("A")], drill={"breaks": {"seed": {"params": {"seed": 1}}}})
    cli("baseline", suite)
    assert drill(suite)[1] == {"seed": "CAUGHT"}
    assert "needs a full CLEAR run" in cli("deploy", suite).err
    cli("run", suite)
    drill(suite)
    assert cli("deploy", suite).code == 0


def test_a_functions_settings_can_be_broken(shop, drill):
    target = {"python": "app.py:answer", "settings": {"path": "fast", "unused": 1}, **NO_MODEL}
    breaks = {"path": {"settings": {"path": "no"}}, "unused": {"settings": {"unused": 2}}}
    suite = shop([fixture("A")], target=target, drill={"breaks": breaks})
    code = "def answer(input, path, unused):\n    return {'path': path, 'confidence': 0.9}\n"
    (suite / "app.py").write_text(code)
    assert drill(suite)[1] == {"path": "CAUGHT", "unused": "GOT_THROUGH"}


def test_every_prompt_of_a_chain_is_drilled(shop, model, drill):
    def reply(request):
        if request.text.startswith("first"):
            return "urgent" if "Spot urgency." in request.text else "calm"
        return say("fast" if "urgent" in request.text else "slow")

    model.reply = reply
    chain = [{"name": "mood", "prompts": "moods"}, {"name": "route", "prompts": "prompts"}]
    suite = shop([fixture("A")], target={"chain": chain})
    (suite / "moods").mkdir()
    (suite / "moods/v1.md").write_text("first {{ text }}\nSpot urgency.")
    (suite / "prompts/v1.md").write_text("Be kind.\n{{ mood }}")
    assert drill(suite)[1] == {"Spot urgency.": "CAUGHT", "Be kind.": "UNGUARDED"}


@pytest.mark.parametrize(
    ("section", "flags", "said"),
    [
        (None, (), "lists no breaks"),
        ({"breaks": {"old": {"prompt": "v9"}}}, (), "no prompt version 'v9'"),
        ({"breaks": {"old": {"settings": {"k": 1}}}}, (), "only a function takes"),
        (None, ("--rephrase",), "no input has a text of several words"),
        ({"rephrase": "txet"}, ("--rephrase",), "Did you mean 'text'?"),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(shop, model, cli, section, flags, said):
    printed = cli("drill", shop([fixture("A")], drill=section), *flags)
    assert (printed.code, model.requests) == (2, [])
    assert said in printed.err
    assert "suite.yaml" in printed.err


def test_rephrasing_lists_the_brittle_fixtures(shop, model, cli, drill):
    model.reply = lambda request: say("slow" if "acme" in request.text else "fast")
    suite = shop([with_text("A", "Refund the ACME order"), with_text("B", "Where is my parcel?")])
    cli("baseline", suite)
    printed, outcomes = drill(suite, "--rephrase")
    assert outcomes == {"case": "BRITTLE", "spacing": "HELD", "typos": "HELD"}
    assert printed.code == 1
    assert "Brittle fixtures: A.\n" in printed.out
    assert '"refund the acme order"' in printed.out


def test_rephrasing_spares_what_the_input_contract_fixes(shop, model, drill):
    contract = {"type": "object", "properties": {"plan": {"enum": ["Family Plan"]}}}
    suite = shop([with_text("A", "Please cancel", plan="Family Plan")], input_contract=contract)
    (suite / "prompts/v1.md").write_text("{{ plan }}: {{ text }}")
    assert drill(suite, "--rephrase")[0].code == 0
    assert {request.text.partition(":")[0] for request in model.requests} == {"Family Plan"}
    assert len({request.text for request in model.requests}) == 4


@pytest.mark.parametrize(
    ("paraphrase", "outcome"),
    [
        ("Send 2 boxes", "HELD"),
        ("Dispatch 2 boxes", "BRITTLE"),
        ("Dispatch 3 boxes", "UNDECIDED"),
        (Say("Dispatch 2", finish="length"), "UNDECIDED"),
        (Fault(400), "UNDECIDED"),
    ],
)
def test_a_named_model_paraphrases(shop, model, drill, paraphrase, outcome):
    def reply(request):
        if request.body["model"] == "writer":
            return paraphrase
        return say("slow" if "Dispatch" in request.text else "fast")

    model.reply = reply
    section = {"paraphraser": {"model": "openai/writer", "base_url": model.url}}
    printed, outcomes = drill(shop([with_text("A", "Ship 2 parcels")], drill=section), "--rephrase")
    assert outcomes["paraphrase"] == outcome
    assert printed.out.startswith("Calls: 6,")


def test_rewording_leaves_numbers_codes_and_addresses_alone():
    text = "Please refund order AB-1042 (19.90) to Maria, at Billing@Example.com today."
    assert (
        other_case(text)
        == "please refund order AB-1042 (19.90) to maria, at Billing@Example.com today."
    )
    assert other_spacing(text).split() == text.split()
    typos = [(a, b) for a, b in zip(text.split(), with_typos(text).split(), strict=True) if a != b]
    assert len(typos) == 2
    assert all(a in ("refund", "order", "today.") and sorted(a) == sorted(b) for a, b in typos)
