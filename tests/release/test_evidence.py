"""What is known about a version outlasts edits, renames, merges and reruns."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from cleargate import evaluate, record_baseline
from cleargate.errors import Refusal
from tests.release.test_gate import FIXTURES, OVERRIDE, block, ship
from tests.workshop import answering, fixture, say

BY = ("--prompt", "v2", "--by", "Your Name")


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ({"params": {"user": "${PROMPT_KEY}"}}, "the parameter user"),
        ({"headers": {"x-portkey-config": "${PROMPT_KEY}"}}, "the header x-portkey-config"),
        ({"headers": {"x-routing-key": "${PROMPT_KEY}"}}, "the header x-routing-key"),
        ({"base_url": "${URL}?config_key=${PROMPT_KEY}"}, "the query value config_key"),
    ],
)
def test_a_value_is_no_credential_for_its_name(shop, model, monkeypatch, refused, target, name):
    monkeypatch.setenv("URL", model.url)
    monkeypatch.setenv("PROMPT_KEY", "first-prompt")
    record_baseline(suite := shop(FIXTURES, target=target))
    evaluate(suite, "v2")
    monkeypatch.setenv("PROMPT_KEY", "second-prompt")
    assert f"{name} changed since that run" in refused()


@pytest.mark.parametrize(
    ("target", "secrets"),
    [
        ({"headers": {"authorization": "Bearer ${GATEWAY}"}}, None),
        ({"headers": {"X-API-Key": "${GATEWAY}"}}, None),
        ({"base_url": "${URL}?key=${GATEWAY}"}, None),
        ({"headers": {"x-own": "id:${GATEWAY}"}}, ["GATEWAY"]),
        ({"params": {"user": "${GATEWAY}"}}, ["GATEWAY"]),
    ],
)
def test_a_rotated_key_changes_nothing(shop, model, monkeypatch, cli, target, secrets):
    monkeypatch.setenv("URL", model.url)
    monkeypatch.setenv("GATEWAY", "gateway-first")
    record_baseline(suite := shop(FIXTURES, target=target, secrets=secrets))
    evaluate(suite, "v2")
    monkeypatch.setenv("GATEWAY", "gateway-second")
    assert cli("deploy", suite, "--prompt", "v2").code == 0
    assert "gateway-first" not in (suite / "baseline.json").read_text()


@pytest.mark.parametrize(
    "keys",
    [
        {"target": {"base_url": "${URL}/"}},
        {"target": {"base_url": "${URL}/chat/completions"}},
        {"target": {"base_url": "${ELSEWHERE}"}},
        {"target": {"timeout": 5, "concurrency": 1, "params": {"temperature": 0.0}}},
        {"gate": {"draws": 2, "false_block_rate": 0.001}},
        {"gate": {"draws": 1, "scores": {"path": {"allowance": 1}}}},
        {"checks": {"sure": {"fields": {"confidence": {"max": 1}}}}},
        {"fixtures": [fixture("A") | {"id": "renamed"}, fixture("B")]},
        {"fixtures": [fixture("A", {"path": {"one_of": ["fast", "no"]}}), fixture("B")]},
        {"fixtures": [fixture("A") | {"input": {"text": "A "}}, fixture("B")]},
        {"fixtures": [fixture("B")]},
    ],
    ids=str,
)
def test_no_edit_of_the_suite_and_lucky_rerun_ends_a_block(shop, model, monkeypatch, refused, keys):
    monkeypatch.setenv("URL", model.url)
    monkeypatch.setenv("ELSEWHERE", model.url.replace("127.0.0.1", "localhost"))
    cold = {"params": {"temperature": 0}}
    record_baseline(suite := shop(FIXTURES, target=cold))
    block(model, suite)
    keys = keys | {"target": cold | keys.get("target", {})}
    assert evaluate(shop(keys.pop("fixtures", FIXTURES), **keys), "v2").verdict == "CLEAR"
    assert "is BLOCKED" in refused()


@pytest.mark.parametrize(
    "command",
    [
        ["run", "--draws", "30"],
        ["run", "--draws", "30", "--id", "A"],
        ["baseline", "--draws", "30"],
        ["wobble", "--draws", "30"],
        ["compare", "--prompt", "v1", "--draws", "30"],
    ],
    ids=" ".join,
)
def test_a_critical_failure_stands_whichever_command_saw_it(shop, model, cli, refused, command):
    record_baseline(suite := shop([fixture("A", critical=True), fixture("B")], gate={"draws": 3}))
    model.reply = answering({"v2 A": [say()] * 20 + [say("slow")] + [say()] * 20})
    assert evaluate(suite, "v2").verdict == "CLEAR"
    cli(command[0], suite, "--prompt", "v2", *command[1:])
    assert "A failed a critical check" in refused()


@pytest.mark.parametrize(("draws", "stands"), [(1, False), (12, True)])
def test_a_fall_under_other_draws_stands_only_if_it_is_established(shop, model, cli, draws, stands):
    record_baseline(suite := shop(FIXTURES, gate=None))
    evaluate(suite, "v2")
    model.reply = answering({"A": say("slow")})
    assert evaluate(suite, "v2", draws).verdict == "BLOCKED"
    assert cli("deploy", suite, "--prompt", "v2").code == (2 if stands else 0)


@pytest.mark.parametrize("input", ["A", "A!"], ids=["renamed", "renamed and edited"])
def test_a_renamed_fixture_is_not_baselined_as_a_known_failure(suite, shop, model, cli, input):
    ship(cli, suite, "v1")
    model.reply = answering({f"v2 {input}": say("slow")})
    shop([fixture(input) | {"id": "other"}, fixture("B")])
    with pytest.raises(Refusal, match="other: path is slow"):
        record_baseline(suite, "v2")
    record_baseline(suite, "v2", accept="slow is right now")
    assert "accepted a fall" in ship(cli, suite, "v2")


def test_an_entry_follows_its_fixture_to_a_new_id(shop, model):
    model.reply = answering({"A": say("slow")})
    record_baseline(shop(FIXTURES))
    run = evaluate(shop([fixture("A") | {"id": "other"}, fixture("B")]))
    assert (run.fixtures[0].status, run.changes.new, run.changes.removed) == (
        "KNOWN_FAILURE",
        (),
        (),
    )


def test_an_entry_that_a_merge_brought_from_another_version_does_not_count(suite, shop, model):
    file = suite / "baseline.json"
    base, model.reply = file.read_text(), answering({"v1 C": say("slow"), "v3 C": say("slow")})
    record_baseline(shop([*FIXTURES, fixture("C")]), new=True)
    line = json.loads(file.read_text())["fixtures"]["C"]
    file.write_text(base)
    record_baseline(shop(FIXTURES), "v2")
    merged = json.loads(file.read_text())
    merged["fixtures"]["C"] = line
    file.write_text(json.dumps(merged))
    (suite / "prompts/v3.md").write_text("v3 {{ text }}")
    run = evaluate(shop([*FIXTURES, fixture("C")]), "v3")
    assert (run.verdict, "do not count: C." in " ".join(run.notes)) == ("BLOCKED", True)
    assert record_baseline(suite, new=True).fixtures["C"].passes == 1


def test_a_fix_of_a_tool_stays_protected(shop, model, cli, refused):
    suite = shop(FIXTURES, target={"tools": "tools.py:look_up"})
    broken, fixed = (f'def look_up():\n    """{word}"""\n' for word in ("Broken.", "Fixed."))
    model.reply = lambda request: say("slow" if "Broken" in str(request.body) else "fast")
    (suite / "tools.py").write_text(broken)
    record_baseline(suite)
    (suite / "tools.py").write_text(fixed)
    ship(cli, suite, "v1")
    (suite / "tools.py").write_text(broken)
    evaluate(suite)
    assert "A fails path, which v1, the live version, passes" in refused(prompt="v1")


def test_a_stale_baseline_cannot_carry_a_known_failure_past_a_fix(shop, model, cli, refused):
    suite = shop(FIXTURES)
    (suite / "prompts/v3.md").write_text("v3 {{ text }}")
    model.reply = answering({"v1 A": say("slow"), "v3 A": say("slow")})
    record_baseline(suite)
    ship(cli, suite, "v2")
    record_baseline(suite, "v3")
    assert evaluate(suite, "v3").verdict == "CLEAR"
    assert "which v2, the live version, passes" in refused(prompt="v3")


@pytest.mark.parametrize("live", [False, True])
def test_a_new_baseline_is_no_approval(suite, model, cli, refused, live):
    if live:
        ship(cli, suite, "v1")
    model.reply = say(confidence=0.7)
    evaluate(suite, "v2")
    for _ in range(2):
        record_baseline(suite, "v2")
    evaluate(suite, "v2")
    assert "needs approval for A, B" in refused()
    cli("approve", suite, *BY)
    assert cli("deploy", suite, "--prompt", "v2").code == 0
    assert not any(result.needs_approval for result in evaluate(suite, "v2").fixtures)


def test_an_overridden_run_still_needs_its_approvals(suite, model, cli, refused, shipped):
    model.reply = answering({"A": say("slow"), "B": say(confidence=0.7)})
    assert "A deploy needs approval for: B." in evaluate(suite, "v2").notes
    assert "needs approval for B" in refused(*OVERRIDE)
    assert "Your Name approved B." in cli("approve", suite, *BY).out
    assert "is BLOCKED" in refused()
    assert cli("deploy", suite, "--prompt", "v2", *OVERRIDE).code == 0
    assert shipped()[0].approved_by == ("Your Name",)


@pytest.mark.parametrize("gate", [{"draws": 1}, None], ids=["fixed", "auto"])
@pytest.mark.parametrize(
    ("member", "before", "now"),
    [
        (fixture("A", checks={"tone": {"text": {"lacks": ["old", "new"]}}}), ["old"], ["old new"]),
        (
            fixture("A", checks={"tone": {"text": {"lacks": "old", "contains": "please"}}}),
            ["old please"],
            ["old"],
        ),
        (
            {"id": "A", "turns": [{"input": {"text": "A"}, "expect": {"said": "fine"}}] * 2},
            ["rude", "fine"],
            ["rude", "rude"],
        ),
    ],
    ids=["phrases", "rules", "turns"],
)
def test_a_known_failure_of_one_rule_hides_no_other(shop, model, gate, member, before, now):
    def replying(texts):
        return lambda request: say(said=texts[len(request.body["messages"]) // 2])

    model.reply = replying(before)
    record_baseline(suite := shop([member], gate=gate))
    assert evaluate(suite, "v2").verdict == "CLEAR"
    model.reply = replying(now)
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    with pytest.raises(Refusal, match="did worse"):
        record_baseline(suite, "v2")


def test_the_block_of_a_live_version_ends_once_the_provider_recovers(suite, model, cli, shipped):
    ship(cli, suite, "v1")
    run = block(model, suite, "v1")
    assert "the cause lay outside it" in ship(cli, suite, "v1")
    [ended] = shipped()[-1].ended_blocks
    assert (ended.run_id, ended.causes) == (run.run_id, ("recovered",))


def test_a_new_fixture_that_was_only_unlucky_ships_once_it_is_baselined(shop, model, cli):
    record_baseline(suite := shop(FIXTURES, gate=None))
    shop([*FIXTURES, fixture("C")], gate=None)
    usual = [say()] * 4 + [say("slow")]
    model.reply = answering({"v2 C": [say("slow"), say("slow"), *usual * 9], "v1 C": usual})
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    record_baseline(suite, new=True)
    assert "within chance" in ship(cli, suite, "v2")


def test_a_renamed_suite_does_not_lose_its_blocks(suite, shop, model, cli):
    block(model, suite)
    shop(FIXTURES, name="store")
    file = suite / "baseline.json"
    file.write_text(file.read_text().replace('"suite": "shop"', '"suite": "store"'))
    evaluate(suite, "v2")
    assert "was named 'shop'" in cli("deploy", suite, "--prompt", "v2").err


def test_the_last_run_is_the_one_written_last_whatever_the_clocks_say(suite, model, cli):
    ahead = datetime.now(UTC) + timedelta(days=365)
    file = suite / ".cleargate/shop/runs" / f"{evaluate(suite).run_id}.json"
    id = f"{ahead:%Y%m%dT%H%M%S%f}-0000"
    moved = json.loads(file.read_text()) | {"run_id": id, "started_at": ahead.isoformat()}
    file.with_stem(id).write_text(json.dumps(moved))
    block(model, suite)
    assert "Last run: BLOCKED" in cli("status", suite).out


def test_the_reasons_are_values_as_well_as_sentences(suite, model):
    run = block(model, suite)
    [reason] = json.loads(run.model_dump_json())["structured_reasons"]
    assert (reason["kind"], reason["subject"]) == ("regression", "A")
    assert (reason["evidence"]["baseline"], reason["evidence"]["now"]) == ([1, 1], [0, 1])
    assert run.reasons == (
        "A regressed: path is slow, not fast. The baseline passed 1 of 1 try; "
        "this version passed 0 of 1.",
    )
