import pytest

from cleargate import evaluate, record_baseline
from tests.workshop import answering, fixture, say

BY = ("--prompt", "v2", "--by", "Your Name")


@pytest.fixture
def shifted(suite, model):
    model.reply = say(confidence=0.7)
    return evaluate(suite, "v2")


def test_every_shift_needs_a_named_approval(suite, shifted, cli, refused, shipped):
    assert shifted.verdict == "CLEAR"
    assert "needs approval for A, B" in refused()
    assert "Still awaiting approval: B." in cli("approve", suite, *BY, "--id", "A").out
    assert "needs approval for B" in refused()
    assert "To ship it: cleargate release shop --prompt v2" in cli("approve", suite, *BY).out
    assert "Approved by Your Name." in cli("deploy", suite, "--prompt", "v2").out
    assert shipped()[0].approved_by == ("Your Name",)


@pytest.mark.parametrize("before", [0.0, 0.1])
def test_a_baseline_of_the_candidate_replaces_no_approval(shop, model, refused, before):
    suite = shop([fixture("A", expect="fallback")])
    model.reply = say(confidence=before)
    record_baseline(suite)
    model.reply = say(confidence=0.5)
    assert evaluate(suite, "v2").fixtures[0].status == "CONFIDENCE_SHIFT"
    record_baseline(suite, "v2")
    assert "needs approval for A" in refused()
    evaluate(suite, "v2")
    assert "needs approval for A" in refused()


def test_a_fixture_still_suspect_at_the_cap_needs_approval(shop, model, refused):
    suite = shop([fixture("A")], gate=None)
    record_baseline(suite, draws=20)
    eighteen_of_thirty = [say("slow"), say(), say()] * 9 + [say("slow")] * 3
    model.reply = answering({"A": eighteen_of_thirty})
    run = evaluate(suite, "v2")
    assert (run.verdict, run.fixtures[0].suspect) == ("CLEAR", True)
    assert "needs approval for A" in refused()


def test_without_a_name_they_are_only_listed(suite, shifted, cli, refused):
    printed = cli("approve", suite, "--prompt", "v2")
    assert "A, CONFIDENCE_SHIFT" in printed.out
    assert f"--run {shifted.run_id} --by" in printed.out
    assert "needs approval" in refused()


def test_an_override_is_no_approval(shifted, refused):
    assert "needs approval" in refused("--override-by", "Your Name", "--reason", "in a hurry")


def test_an_approval_is_for_the_run_that_was_seen(suite, shifted, cli, refused):
    cli("approve", suite, *BY)
    newer = evaluate(suite, "v2")
    assert "needs approval" in refused()
    printed = cli("approve", suite, *BY, "--run", shifted.run_id)
    assert (printed.code, f"would use run {newer.run_id}" in printed.err) == (2, True)


@pytest.mark.parametrize(
    ("flags", "why"),
    [(["--by", " "], "is no name"), (["--by", "a\nb"], "is no name"), (["--id", "Z"], "'Z'")],
)
def test_a_bad_approval_is_not_kept(suite, shifted, cli, refused, flags, why):
    printed = cli("approve", suite, *BY, *flags)
    assert (printed.code, why in printed.err) == (2, True)
    assert "needs approval for A, B" in refused()


def test_a_form_needs_a_server(shifted, refused):
    assert "a form needs a Prefect server" in refused("--form")
