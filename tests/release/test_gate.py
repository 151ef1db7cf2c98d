"""Each way around the gate, tried."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from cleargate import evaluate, record_baseline
from cleargate.runs.driver import run_suite
from cleargate.runs.options import Options
from tests.servers.loopback import Raw
from tests.workshop import answering, fixture, say

OVERRIDE = ("--override-by", "Your Name", "--reason", "the outage is worse")
FIXTURES = [fixture("A", tags=["edge"]), fixture("B")]


def ship(cli, suite, version, *flags):
    evaluate(suite, version)
    printed = cli("deploy", suite, *["--prompt", version] * bool(version), *flags)
    assert printed.code == 0, printed.text
    return printed.out


def block(model, suite, version="v2"):
    """One BLOCKED run, after which the model behaves again."""
    model.reply = answering({"A": say("slow")})
    run = evaluate(suite, version)
    model.reply = say()
    assert run.verdict == "BLOCKED"
    return run


def redate(suite, run, age):
    file = suite / ".cleargate/shop/runs" / f"{run.run_id}.json"
    started = (datetime.now(UTC) - age).isoformat()
    file.write_text(json.dumps(json.loads(file.read_text()) | {"started_at": started}))


def test_a_full_clear_run_ships_with_no_call_and_says_what_is_left(suite, cli, model, shipped):
    run = evaluate(suite, "v2")
    calls = len(model.requests)
    printed = cli("deploy", suite, "--prompt", "v2", "--no-slack", "--by", "Ada")
    assert (printed.code, len(model.requests)) == (0, calls)
    assert printed.out.splitlines() == [
        "DEPLOYED  shop v2",
        "  It passed the gate, and Ada released it.",
        f"  Run {run.run_id} is CLEAR: 2 passed of 2.",
        "  Passed: 2 of 2",
        "  → Switch production to shop/prompts/v2.md on openai/test; cleargate does not do that.",
        "  → Protect what it fixed, and commit the baseline: cleargate baseline shop --prompt v2",
        "  → Set target.prompt to v2 in shop/suite.yaml, and commit it.",
        "",
        f"Run {run.run_id}",
        "No event was sent, as no Prefect server is set (PREFECT_API_URL).",
    ]
    [deployment] = shipped()
    assert (deployment.version, deployment.run_id, deployment.override_authorized_by) == (
        "v2",
        run.run_id,
        None,
    )


def test_a_dry_run_and_a_repeat_record_nothing(suite, cli, shipped):
    assert ship(cli, suite, "v2", "--dry-run").startswith("MAY SHIP")
    assert shipped() == []
    ship(cli, suite, "v2")
    assert ship(cli, suite, "v2").startswith("ALREADY LIVE")
    assert len(shipped()) == 1


def test_a_run_of_another_version_does_not_count(suite, refused):
    evaluate(suite, "v1")
    assert "no run of it.\nMake one: cleargate run shop --prompt v2" in refused()


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--id", "A"], "it saw 1 of 2 fixtures"),
        (["--tag", "edge"], "it saw 1 of 2 fixtures"),
        (["--draws", "2"], "it was made with draws: 2"),
        (["--model", "openai/stronger"], "the model changed since"),
    ],
)
def test_only_a_run_of_the_suite_as_written_counts(suite, cli, refused, flags, why):
    assert cli("run", suite, "--prompt", "v2", *flags).code == 0
    assert why in refused()
    assert why in refused(*OVERRIDE)


def test_a_run_on_another_server_does_not_count(suite, cli, model, refused):
    elsewhere = model.url.replace("127.0.0.1", "localhost")
    assert cli("run", suite, "--prompt", "v2", "--base-url", elsewhere).code == 0
    assert "address" in refused()


@pytest.mark.parametrize(
    ("flags", "why"), [(["--cache"], "cached answers"), (["--rejudge", "last"], "stored answers")]
)
def test_replayed_answers_do_not_renew_an_old_run(suite, cli, refused, flags, why):
    first = run_suite(suite, Options(prompt="v2", cache=True))
    assert cli("run", suite, "--prompt", "v2", *flags).code == 0
    (suite / ".cleargate/shop/runs" / f"{first.run_id}.json").unlink()
    assert why in refused()


@pytest.mark.parametrize("kind", ["baseline", "wobble", "drill", "compare", "replay"])
def test_a_run_made_for_something_else_does_not_count(suite, refused, kind):
    assert run_suite(suite, Options(prompt="v2", kind=kind)).verdict == "CLEAR"
    assert "no run of it" in refused()


def test_a_skipped_fixture_stops_a_deploy(shop, refused):
    suite = shop([fixture("A"), fixture("B", models=["openai/other"])])
    record_baseline(suite)
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "it skipped B" in refused(*OVERRIDE)


def test_a_scripted_model_cannot_ship(shop, refused):
    suite = shop([fixture("A")], target={"model": "scripted/script.py:reply", "base_url": None})
    (suite / "script.py").write_text(f"def reply(*_, **__):\n    return {json.dumps(say())!r}\n")
    record_baseline(suite)
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "a scripted model answered" in refused()


def test_an_incomplete_run_cannot_be_overridden(suite, model, refused):
    model.reply = answering({"A": Raw("down", 500)})
    assert evaluate(suite, "v2").verdict == "INCOMPLETE"
    assert "it is INCOMPLETE" in refused(*OVERRIDE)


def test_a_run_counts_for_seven_days(suite, cli, refused):
    run = evaluate(suite, "v2")
    redate(suite, run, timedelta(days=7, minutes=1))
    assert "over 7 days ago" in refused()
    redate(suite, run, timedelta(days=-30))
    assert "a clock is wrong" in refused()
    redate(suite, run, timedelta(days=6, hours=23))
    assert cli("deploy", suite, "--prompt", "v2").code == 0


@pytest.mark.parametrize(
    ("fixtures", "keys", "why"),
    [
        ([FIXTURES[0], fixture("B", "slow")], {}, "the fixtures"),
        ([*FIXTURES, fixture("C")], {}, "the fixtures"),
        (FIXTURES[:1], {}, "the fixtures"),
        ([FIXTURES[0], fixture("B", critical=True)], {}, "the fixtures"),
        (FIXTURES, {"target": {"params": {"temperature": 1}}}, "the parameter temperature"),
        (FIXTURES, {"gate": {"draws": 3}}, "the gate's rules"),
        (FIXTURES, {"checks": {"sure": {"fields": {"confidence": {"max": 1}}}}}, "the checks"),
        (FIXTURES, {"routing": None}, "the baseline is stale"),
    ],
)
def test_an_edit_after_the_run_needs_a_new_run(suite, shop, refused, fixtures, keys, why):
    evaluate(suite, "v2")
    shop(fixtures, **keys)
    assert why in refused()


def test_a_version_is_its_text_before_and_after_it_ships(suite, cli, refused):
    prompt = suite / "prompts/v2.md"
    evaluate(suite, "v2")
    prompt.write_text("v2, improved {{ text }}")
    assert "the version's text changed since" in refused()
    ship(cli, suite, "v2")
    prompt.write_text("v2 {{ text }}")
    assert "differs from what was deployed under that name" in refused(*OVERRIDE)


def test_1_10_is_not_1_1(suite, cli, refused, shipped):
    for version in ("1.1", "1.10"):
        (suite / f"prompts/{version}.md").write_text("same {{ text }}")
    ship(cli, suite, "1.10")
    assert shipped()[0].version == "1.10"
    record_baseline(suite, "1.10")
    assert "no run of it" in refused(prompt="1.1")


def test_a_block_needs_a_name_and_a_reason(suite, cli, model, refused, shipped):
    run = block(model, suite)
    assert f"BLOCKED by run {run.run_id}: A regressed" in refused()
    for half in (OVERRIDE[:2], (*OVERRIDE[:3], " ")):
        assert "needs a name and a reason" in refused(*half)
    assert "is BLOCKED" in refused("--by", "Your Name", *OVERRIDE[2:])
    assert "is no name" in refused("--override-by", " ", *OVERRIDE[2:])
    printed = cli("deploy", suite, "--prompt", "v2", *OVERRIDE)
    assert "Your Name overrode the gate: the outage is worse" in printed.out
    [deployment] = shipped()
    assert (deployment.override_authorized_by, deployment.override_reason) == OVERRIDE[1::2]
    assert deployment.overridden_runs == (run.run_id,)


def test_an_override_that_is_not_needed_is_not_recorded(suite, cli, shipped):
    assert "no override is recorded" in ship(cli, suite, "v2", *OVERRIDE)
    assert shipped()[0].override_authorized_by is None


def test_a_lucky_rerun_does_not_erase_a_block_however_old(suite, model, refused):
    redate(suite, block(model, suite), timedelta(days=90))
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "A later CLEAR run does not erase that" in refused()


def test_a_block_after_the_clear_run_counts(suite, model, refused):
    evaluate(suite, "v2")
    block(model, suite)
    assert "is BLOCKED" in refused()


def test_a_block_follows_the_text_to_a_new_name(suite, model, refused):
    block(model, suite)
    (suite / "prompts/v3.md").write_text("v2 {{ text }}")
    evaluate(suite, "v3")
    assert "That run was of v2, which has the same text" in refused(prompt="v3")


def test_adding_a_fixture_does_not_buy_a_new_roll(suite, shop, model, refused):
    block(model, suite)
    shop([*FIXTURES, fixture("C")])
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "is BLOCKED" in refused()


def test_correcting_the_fixture_that_blocked_lifts_the_block_and_is_shown(suite, shop, cli, model):
    run = block(model, suite)
    shop([fixture("A", {"path": {"one_of": ["fast", "slow"]}}), FIXTURES[1]])
    out = ship(cli, suite, "v2")
    assert "Fixtures edited since the baseline: A." in out
    assert f"The block of run {run.run_id} has ended: the suite was corrected" in out


def test_a_fixed_version_is_another_candidate(suite, cli, model):
    block(model, suite)
    (suite / "prompts/v2.md").write_text("v2, fixed {{ text }}")
    assert "BLOCKED" not in ship(cli, suite, "v2")


def test_a_failure_that_a_partial_run_saw_stands_too(suite, cli, model, refused):
    model.reply = say("slow")
    assert cli("run", suite, "--prompt", "v2", "--id", "A").code == 1
    model.reply = say()
    evaluate(suite, "v2")
    assert "is BLOCKED" in refused()


@pytest.mark.parametrize("how", ["accept", "delete"])
def test_a_new_baseline_does_not_erase_a_block(suite, cli, model, refused, how):
    model.reply = answering({"v2 A": say("slow")})
    evaluate(suite, "v2")
    if how == "delete":
        (suite / "baseline.json").unlink()
    assert cli("baseline", suite, "--prompt", "v2", "--accept", "it is fine").code == 0
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "is BLOCKED" in refused()


def test_a_failure_that_production_shares_stops_blocking_once_baselined(suite, shop, cli, model):
    ship(cli, suite, "v1")
    shop([*FIXTURES, fixture("C", "slow")])
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    assert cli("baseline", suite, "--new").code == 0
    ship(cli, suite, "v2")


def test_the_candidates_own_baseline_cannot_excuse_a_new_fixture(suite, shop, cli, model, refused):
    ship(cli, suite, "v1")
    shop([*FIXTURES, fixture("C")])
    model.reply = answering({"v2 C": say("slow")})
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    record_baseline(suite, "v2", accept="it is fine")
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "is BLOCKED" in refused()


def test_a_first_run_before_any_baseline_is_not_held_against_a_version(shop, cli):
    suite = shop([fixture("A"), fixture("B", "slow")])
    assert evaluate(suite).verdict == "BLOCKED"
    record_baseline(suite)
    ship(cli, suite, "v1")


def test_an_override_covers_the_blocks_it_saw_and_no_later_one(suite, cli, model, refused):
    block(model, suite)
    ship(cli, suite, "v2", *OVERRIDE)
    ship(cli, suite, "v2")
    block(model, suite)
    assert "is BLOCKED" in refused()


def test_a_damaged_block_is_not_passed_over(suite, model, refused):
    run = block(model, suite)
    evaluate(suite, "v2")
    (suite / ".cleargate/shop/runs" / f"{run.run_id}.json").write_text("{")
    assert "the record is damaged" in refused()


def test_nothing_ships_without_a_baseline(suite, refused):
    kept = (suite / "baseline.json").rename(suite / "aside")
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "there is no baseline" in refused()
    kept.rename(suite / "baseline.json")
    assert "it was made with no baseline" in refused()


def test_a_run_against_a_doctored_baseline_does_not_count(suite, model, refused):
    file = suite / "baseline.json"
    honest = file.read_text()
    file.write_text(honest.replace('"confidence": 0.9', '"confidence": 0.7'))
    model.reply = say(confidence=0.7)
    assert evaluate(suite, "v2").verdict == "CLEAR"
    file.write_text(honest)
    assert "the baseline changed since" in refused()


def test_a_fix_that_shipped_stays_protected(shop, cli, model, refused):
    suite = shop(FIXTURES)
    (suite / "prompts/v3.md").write_text("v3 {{ text }}")
    model.reply = answering({"v1 A": say("slow"), "v3 A": say("slow")})
    record_baseline(suite)
    ship(cli, suite, "v2")
    assert evaluate(suite, "v3").verdict == "CLEAR"
    assert "the baseline is of v1, but v2 is live" in refused(*OVERRIDE, prompt="v3")
    record_baseline(suite, "v2")
    assert "the baseline changed since" in refused(prompt="v3")
    assert evaluate(suite, "v3").verdict == "BLOCKED"


def test_a_fix_that_a_new_model_brought_stays_protected(suite, shop, cli, refused):
    shop(FIXTURES, target={"model": "openai/newer"})
    ship(cli, suite, "v1")
    evaluate(suite, "v2")
    assert "the baseline is of v1, but differs in the model" in refused()


def test_the_candidate_may_be_baselined_between_its_run_and_its_deploy(suite, cli):
    ship(cli, suite, "v1")
    evaluate(suite, "v2")
    record_baseline(suite, "v2")
    assert cli("deploy", suite, "--prompt", "v2").code == 0


def test_deleting_the_baseline_does_not_hide_a_regression(suite, cli, model, refused):
    ship(cli, suite, "v1")
    model.reply = answering({"v2 A": say("slow")})
    (suite / "baseline.json").unlink()
    record_baseline(suite, "v2")
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "recorded from nothing" in refused()


def test_a_rollback_is_a_deploy_and_is_live_even_on_a_slow_clock(suite, cli, shipped):
    ship(cli, suite, "v1")
    ship(cli, suite, "v2")
    newest = max((suite / ".cleargate/shop/deployments").iterdir())
    newest.rename(newest.with_name("29990101T000000000000-0000.json"))
    assert cli("deploy", suite, "--prompt", "v1").code == 0
    assert [deployment.version for deployment in shipped()] == ["v1", "v2", "v1"]


def test_code_with_no_version_ships_by_its_hash(shop, cli, refused, shipped):
    target = {"python": "app.py:answer", "model": None, "base_url": None, "prompt": None}
    suite = shop(FIXTURES, target=target)
    code = suite / "app.py"
    code.write_text(f"def answer(input):\n    return {say()}\n")
    record_baseline(suite)
    ship(cli, suite, None)
    code.write_text(code.read_text() + "# edited\n")
    assert "app.py changed since that run" in refused(prompt=None)
    ship(cli, suite, None)
    first, second = (deployment.version for deployment in shipped())
    assert first.startswith("unversioned-")
    assert first != second


def test_resuming_does_not_make_old_answers_fresh(suite, cli):
    assert cli("run", suite, "--prompt", "v2", "--max-calls", 1).code == 3
    [journal] = (suite / ".cleargate/shop/journals").glob("*.jsonl")
    then = datetime.now(UTC) - timedelta(days=8)
    journal.rename(journal.with_name(f"{then:%Y%m%dT%H%M%S%f}-0000.jsonl"))
    assert evaluate(suite, "v2", resume=True).verdict == "CLEAR"
    assert "over 7 days ago" in cli("deploy", suite, "--prompt", "v2").err


@pytest.mark.parametrize(
    ("first", "gate", "bad"),
    [
        (fixture("A", critical=True), {}, say("slow")),
        (fixture("A"), {}, "no JSON"),
        (fixture("A"), {"scores": {"path": {"allowance": 0.1}}}, say("slow")),
    ],
    ids=["critical failure", "contract violation", "score"],
)
def test_adding_a_fixture_lifts_no_kind_of_block(shop, model, refused, first, gate, bad):
    fixtures, gate = [first, fixture("B")], {"draws": 1} | gate
    suite = shop(fixtures, gate=gate)
    record_baseline(suite)
    model.reply = answering({"A": [bad, say()]})
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    assert evaluate(shop([*fixtures, fixture("C")], gate=gate), "v2").verdict == "CLEAR"
    assert "is BLOCKED" in refused()


def test_a_corrected_fixture_lifts_its_block_once_it_is_baselined_too(suite, shop, cli, model):
    block(model, suite)
    shop([fixture("A", {"path": {"one_of": ["fast", "slow"]}}), FIXTURES[1]])
    record_baseline(suite, new=True)
    ship(cli, suite, "v2")


def test_a_fall_that_was_accepted_under_another_name_is_shown_until_it_is_live(suite, cli, model):
    ship(cli, suite, "v1")
    for version in ("v3", "v4"):
        (suite / f"prompts/{version}.md").write_text(version + " {{ text }}")
    model.reply = answering({"A": say("slow")})
    record_baseline(suite, "v2", accept="only a trial")
    record_baseline(suite, "v3")
    assert "accepted a fall: only a trial" in ship(cli, suite, "v3")
    assert "accepted a fall" not in ship(cli, suite, "v4")


def test_a_check_that_a_fixture_lost_with_its_tag_is_shown(shop, cli, model):
    checks = {"tone": {"fields": {"tone": "kind"}, "tags": ["edge"]}}
    model.reply = answering({"v2 A": say(tone="rude")}, say(tone="kind"))
    record_baseline(shop([fixture(id, tags=["edge"]) for id in "AB"], checks=checks))
    suite = shop([fixture("A"), fixture("B", tags=["edge"])], checks=checks)
    assert "tone on A" in " ".join(evaluate(suite, "v2").notes)
    assert "tone on A" in ship(cli, suite, "v2")


def test_a_new_fixture_and_a_new_baseline_together_lift_no_block(suite, shop, model, refused):
    block(model, suite)
    record_baseline(shop([*FIXTURES, fixture("C")]))
    evaluate(suite, "v2")
    assert "is BLOCKED" in refused()


def test_a_new_check_that_production_fails_too_stops_blocking_once_baselined(suite, shop, cli):
    ship(cli, suite, "v1")
    shop(FIXTURES, checks={"tone": {"fields": {"tone": "kind"}}})
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    record_baseline(suite, new=True)
    ship(cli, suite, "v2")


def test_a_check_that_starts_to_gate_needs_a_new_run(suite, shop, refused):
    sure = {"fields": {"path": "fast"}}
    evaluate(shop(FIXTURES, checks={"sure": sure | {"gate": False}}), "v2")
    shop(FIXTURES, checks={"sure": sure})
    assert "the gate's rules changed since" in refused()


def test_a_fixture_that_is_no_longer_critical_keeps_its_block(shop, refused, model):
    suite = shop([fixture("A", critical=True)], gate={"draws": 3})
    record_baseline(suite)
    model.reply = answering({"A": [say(), say(), say("slow")]})
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    assert evaluate(shop([fixture("A")], gate={"draws": 3}), "v2").verdict == "CLEAR"
    assert "is BLOCKED" in refused()


@pytest.mark.parametrize(
    ("gate", "other"),
    [
        ({"bounds": [{"field": "confidence", "floor": 0.8}]}, say(confidence=0.7)),
        ({"scores": {"path": {"allowance": 1, "floor": 0.6}}}, say("slow")),
    ],
    ids=["bounds", "floor"],
)
def test_a_known_failure_does_not_excuse_what_else_blocked(shop, model, refused, gate, other):
    gate = {"draws": 1} | gate
    record_baseline(shop(FIXTURES, gate=gate))
    suite = shop([*FIXTURES, fixture("C", "slow")], gate=gate)
    model.reply = answering({"v2 A": [other, say()]})
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    record_baseline(suite, new=True)
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "is BLOCKED" in refused()


def test_a_new_fixture_that_production_passes_keeps_its_block(suite, shop, model, refused):
    shop([*FIXTURES, fixture("C")])
    model.reply = answering({"v2 C": [say("slow"), say()]})
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    record_baseline(suite, new=True)
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "is BLOCKED" in refused()


def test_a_run_held_to_an_older_version_than_the_live_one_does_not_count(suite, cli, refused):
    (suite / "prompts/v3.md").write_text("v3 {{ text }}")
    ship(cli, suite, "v2")
    evaluate(suite, "v3")
    record_baseline(suite, "v3")
    assert "the baseline changed since" in refused(prompt="v3")


def test_an_earlier_baseline_of_the_candidate_cannot_stand_in_for_the_runs(suite, refused):
    of_v1 = (suite / "baseline.json").read_bytes()
    record_baseline(suite, "v2")
    of_v2 = (suite / "baseline.json").read_bytes()
    (suite / "baseline.json").write_bytes(of_v1)
    evaluate(suite, "v2")
    (suite / "baseline.json").write_bytes(of_v2)
    assert "the baseline changed since" in refused()


def test_a_rollback_may_bring_back_its_old_baseline(suite, cli):
    of_v1 = (suite / "baseline.json").read_bytes()
    ship(cli, suite, "v1")
    record_baseline(suite, "v2")
    ship(cli, suite, "v2")
    (suite / "baseline.json").write_bytes(of_v1)
    ship(cli, suite, "v1")


def test_a_known_failure_of_another_check_does_not_excuse_a_block(suite, shop, model, refused):
    shop([*FIXTURES, fixture("C", {"path": "fast", "tone": "kind"})])
    model.reply = answering({"v2 C": [say("slow"), say()]})
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    record_baseline(suite, new=True)
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert "is BLOCKED" in refused()


def test_a_deploy_that_rests_on_a_blocked_run_always_needs_its_override(suite, cli, model, refused):
    block(model, suite)
    assert cli("deploy", suite, "--prompt", "v2", *OVERRIDE).code == 0
    assert "is BLOCKED" in refused()
