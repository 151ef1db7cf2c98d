import json

import pytest
from scipy import stats

from cleargate import history_frame, record_baseline
from tests.servers.model import Fault
from tests.workshop import answering, fixture, say

TEN = [fixture(f"F{number}") for number in range(10)]
VERSIONS = ("--prompt", "v1", "--prompt", "v2")
PRICE = {"input": 2, "output": 8}


@pytest.fixture
def compare(cli, tmp_path):
    def run(suite, *arguments):
        printed = cli("compare", suite, *arguments, "--json", "c.json")
        assert printed.code in (0, 3), printed.text
        return printed, json.loads((tmp_path / "c.json").read_text())

    return run


def v1_fails(count):
    return answering({f"v1 F{number}": say("slow") for number in range(count)})


def test_a_clear_difference_names_the_better_variant_and_the_fixtures(compare, shop, model):
    model.reply = v1_fails(7)

    printed, result = compare(shop(TEN), *VERSIONS)

    assert (printed.code, result["conclusion"], result["calls"]) == (0, "DIFFERENT", 20)
    assert printed.out.splitlines()[:2] == [
        "DIFFERENT  shop",
        "  v2 beats v1 overall by 70 points: better on 7 fixtures, worse on 0 (p = 0.016).",
    ]
    assert [case["id"] for case in result["disagreements"]] == [f"F{n}" for n in range(7)]
    assert result["disagreements"][0]["variants"]["v1"]["path"] == "slow"


def test_more_draws_neither_narrow_the_interval_nor_make_few_fixtures_clear(compare, shop, model):
    model.reply = v1_fails(3)

    printed, result = compare(shop(TEN), *VERSIONS, "--draws", 5)

    assert result["conclusion"] == "NO_CLEAR_DIFFERENCE"
    assert "No clear difference overall between v2 and v1" in printed.out
    assert "This is not the gate" in printed.out
    assert "They differ on 3 of 10 fixtures" in printed.out
    wilson = stats.binomtest(7, 10).proportion_ci(method="wilson")
    assert result["variants"][0]["scores"][0]["interval"] == pytest.approx(list(wilson))


def test_a_check_that_does_not_gate_is_tested_too(compare, shop, model):
    model.reply = lambda request: say(note=request.text[:2])
    checks = {"new": {"fields": {"note": "v2"}, "gate": False}}
    printed, result = compare(shop(TEN, checks=checks), *VERSIONS)
    assert result["conclusion"] == "DIFFERENT"
    assert "v2 beats v1 on new by 100 points" in printed.out


def test_each_model_meets_each_version_and_an_unknown_price_stays_unknown(compare, shop, model):
    suite = shop(TEN[:2], target={"price": PRICE, "base_url": model.url})

    printed, result = compare(suite, "--model", "openai/test", "--model", "openai/other", *VERSIONS)

    sent = {(request.body["model"], request.text[:2]) for request in model.requests}
    assert sent == {(name, version) for name in ("test", "other") for version in ("v1", "v2")}
    [row] = [line for line in printed.out.splitlines() if "Cost of" in line]
    # 10 tokens in at $2 a million, and 5 out at $8.
    assert row.split()[-4:] == ["$0.0600", "$0.0600", "unknown", "unknown"]
    assert result["variants"][2]["cost"] is None


def test_a_variant_with_an_error_has_no_figures_until_it_is_resumed(compare, shop, model):
    suite, model.reply = shop(TEN), answering({"v2 F3": Fault(400)})

    printed, result = compare(suite, *VERSIONS)

    assert (printed.code, result["conclusion"]) == (3, "INCOMPLETE")
    assert result["differences"] == result["disagreements"] == result["variants"][1]["scores"] == []
    assert "v2 has no result. 1 try had this error" in printed.out
    assert "lear difference" not in printed.out

    model.reply = say()
    model.requests.clear()
    printed, result = compare(suite, *VERSIONS, "--resume")
    assert (printed.code, [request.text for request in model.requests]) == (0, ["v2 F3"])
    assert not list(suite.glob(".cleargate/shop/journals/*"))


def test_a_resume_may_add_a_variant(compare, shop, model):
    suite, model.reply = shop(TEN[:2]), answering({"v2 F0": Fault(400)})
    compare(suite, *VERSIONS)
    (suite / "prompts/v3.md").write_text("v3 {{ text }}")
    model.requests.clear()
    printed, _ = compare(suite, "--prompt", "v1", "--prompt", "v3", "--resume")
    assert (printed.code, {request.text[:2] for request in model.requests}) == (0, {"v3"})


def test_the_limit_on_cost_is_for_all_variants(compare, shop, model):
    suite = shop(TEN[:4], target={"price": {"input": 100_000, "output": 0}, "concurrency": 1})
    printed, _ = compare(suite, *VERSIONS, "--max-cost", 6)
    assert (printed.code, len(model.requests)) == (3, 6)
    assert "limit of $6 was reached" in printed.out


def test_it_ignores_the_baseline_and_cannot_ship(compare, shop, model):
    suite = shop([fixture("A", {"path": {"one_of": ["fast", "slow"]}}, pin=True)], gate=None)
    record_baseline(suite, draws=1)
    model.reply = answering({"v2 A": say("slow")})

    _, result = compare(suite, *VERSIONS)

    assert result["draws"] == 3
    assert [variant["scores"][0]["value"] for variant in result["variants"]] == [1, 1]
    assert [case["id"] for case in result["disagreements"]] == ["A"]
    assert not history_frame(suite)["full"].any()


def test_a_fixture_that_one_model_cannot_take_is_left_out_for_all(compare, shop, model):
    suite = shop([fixture("A"), fixture("B", models=["openai/test"])])
    _, result = compare(suite, "--model", "openai/test", "--model", "openai/other")
    assert {request.text for request in model.requests} == {"v1 A"}
    assert result["notes"] == ["Fixtures were left out, as they need a certain model: B."]


def test_two_names_for_one_text_are_pointed_out(compare, shop):
    suite = shop(TEN[:1])
    (suite / "prompts/v2.md").write_text("v1 {{ text }}")
    assert "v1 and v2 differ only in name" in compare(suite, *VERSIONS)[0].out


def test_violations_are_shown_and_text_stays_text(compare, shop, model, tmp_path):
    model.reply = answering({"v2 <b>": "\x1b[31m<script>"})
    printed, _ = compare(shop([fixture("<b>")]), *VERSIONS, "--markdown", "c.md")
    assert "\x1b" not in printed.out
    markdown = (tmp_path / "c.md").read_text()
    assert "| Contract violations | 0 | 1 |" in markdown
    assert "<" not in markdown


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ((), 2, "nothing to compare"),
        (("--prompt", "v1", "--prompt", "v1"), 2, "nothing to compare"),
        ((*VERSIONS, "--prompt", "v9"), 2, "v9"),
        (("--model", "openai/test", "--model", "opnai/x"), 2, "not a provider"),
        ((*VERSIONS, "--max-calls", 19), 2, "takes 20 calls"),
        ((*VERSIONS, "--json", "."), 2, "no file can be written"),
        ((*VERSIONS, "--dry-run"), 0, "Calls in all: 20."),
    ],
)
def test_nothing_is_called(cli, shop, model, arguments, code, said):
    printed = cli("compare", shop(TEN), *arguments)
    assert (printed.code, model.requests) == (code, [])
    assert said in printed.text
