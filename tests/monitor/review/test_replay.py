import pytest

from cleargate import record_baseline
from cleargate.runs.run import runs
from tests.monitor.review.desk import ME, SHIFTED
from tests.servers.loopback import Raw
from tests.workshop import answering, fixture, say

TEN = [fixture(id) for id in "ABCDEFGHIJ"]


@pytest.fixture
def baselined(desk, model):
    """Baselined on v1. The suite has since moved on to v2."""
    desk.configure(TEN)
    record_baseline(desk.folder)
    desk.configure(TEN, target={"prompt": "v2"})
    model.requests.clear()
    return desk


def result(desk):
    return desk.report["level"], desk.report["cause"]


def test_the_baselined_prompt_and_fixtures_are_asked_afresh_each_time(baselined, model):
    baselined.configure([*TEN, fixture("NEW", "no")], target={"prompt": "v2"})
    baselined.week().drift()
    assert "(v1) held on today's model (10 fixtures)" in baselined.drift().out
    assert sorted(request.text for request in model.requests) == sorted(
        2 * [f"v1 {f['id']}" for f in TEN]
    )
    assert result(baselined) == ("OK", None)
    assert next(runs(baselined.suite.store)).cannot_ship[0] == "it was made for a replay"
    assert baselined.status()[1]["last_run"] is None


@pytest.mark.parametrize(("ids", "level", "code"), [("AB", "WARNING", 0), ("ABC", "CRITICAL", 1)])
def test_a_silent_update_shows_though_production_looks_quiet(baselined, model, ids, level, code):
    model.reply = answering(dict.fromkeys(ids, say("slow")))
    printed = baselined.week().drift()
    assert (printed.code, result(baselined)) == (code, (level, "MODEL"))
    assert f"fell on today's model: {len(ids)} of 10 fixtures" in printed.out
    assert (baselined.status()[0].code, len(baselined.report["flagged"])) == (code, 25 * code)


def test_the_cause_is_the_model_even_when_a_new_prompt_shipped(baselined, model, slack):
    baselined.week(SHIFTED, version="v2").drift("--no-slack")
    assert result(baselined) == ("CRITICAL", "PROMPT")
    model.reply = answering({"A": say("slow")})
    baselined.drift()
    assert result(baselined) == ("CRITICAL", "MODEL")
    assert slack.text.startswith("Drift CRITICAL, likely cause MODEL: shop, 2026-W20\nProduction")
    assert "\nThe replay" in slack.text
    assert "A new version also came" in slack.text


@pytest.mark.parametrize("answer", [say("slow"), "no JSON"])
def test_what_failed_in_the_baseline_too_is_no_alarm(desk, model, answer):
    desk.configure([fixture("A", critical=True), fixture("B")])
    model.reply = answering({"A": answer})
    record_baseline(desk.folder)
    desk.week().drift()
    assert result(desk) == ("OK", None)


def test_one_critical_fixture_is_critical(desk, model):
    desk.configure([fixture("X", critical=True), *TEN], gate=None)
    record_baseline(desk.folder)
    model.reply = answering({"X": say("slow")})
    desk.week().drift()
    assert result(desk) == ("CRITICAL", "MODEL")


def test_a_critical_check_that_the_baseline_never_saw_is_no_alarm(baselined):
    checks = {"declines": {"fields": {"path": "no"}, "critical": True}}
    baselined.configure(TEN, checks=checks)
    baselined.week().drift()
    assert next(runs(baselined.suite.store)).counts == {"CRITICAL_FAILURE": 10}
    assert result(baselined) == ("OK", None)


def test_an_answer_that_breaks_the_contract_for_the_first_time_is_an_alarm(desk, model):
    desk.configure(TEN, gate=None)
    record_baseline(desk.folder)
    model.reply = answering({"A": "Sure! Here is the JSON"})
    desk.week().drift()
    assert result(desk) == ("WARNING", "MODEL")


def test_an_outage_is_said_and_the_rest_of_the_week_goes_on(baselined, model, slack):
    model.reply = lambda request: Raw("down", 401)
    printed = baselined.week().drift()
    assert (printed.code, len(baselined.entries())) == (0, 10)
    assert slack.text.startswith("Drift OK (the replay failed): shop")
    for text in (printed.out, slack.text):
        assert "10 of 10 fixtures got no answer" in text
        assert "401" in text
    assert "the replay failed" in baselined.status()[0].out


def test_an_outage_hides_no_fall(baselined, model):
    model.reply = answering({"A": say("slow"), "B": Raw("down", 500)})
    printed = baselined.week().drift()
    assert result(baselined) == ("WARNING", "MODEL")
    assert "1 of 10 fixtures got no answer" in printed.out


def test_a_baselined_prompt_that_was_edited_is_not_blamed_on_the_model(baselined, model):
    (baselined.folder / "prompts" / "v1.md").write_text("edited {{ text }}")
    printed = baselined.week().drift()
    assert printed.out.startswith("OK (the replay failed)")
    assert ("differs from what was baselined" in printed.out, model.requests) == (True, [])


def test_a_week_with_no_data_can_still_be_held_by_its_replay(baselined, model):
    model.reply = say("slow")
    assert baselined.drift().code == 3
    assert "lasts until it is released" in baselined.status()[0].out
    baselined.review("release", *ME, "--reason", "Model pinned")
    assert baselined.status()[0].code == 0


def test_no_replay_calls_no_model(baselined, model):
    baselined.week().drift("--no-replay")
    assert model.requests == []


def test_a_suite_with_no_baseline_says_so(desk):
    assert "no baseline, so nothing was replayed" in desk.week().drift().out


def test_a_dataset_is_replayed_and_only_its_fall_is_an_alarm(desk, model):
    (desk.folder / "rows.csv").write_text("a,b\n" + "".join(f"r{n},fast\n" for n in range(20)))
    desk.configure(
        [], datasets=[{"file": "rows.csv", "input": {"text": "a"}, "expect": {"path": "b"}}]
    )
    (desk.folder / "fixtures.yaml").unlink()
    record_baseline(desk.folder)
    model.reply = answering({"r0": say("slow")})
    desk.week().drift()
    assert result(desk) == ("OK", None)
    model.reply = say("slow")
    assert "dataset rows fell" in desk.drift().out
    assert result(desk) == ("CRITICAL", "MODEL")


def test_a_replay_that_keeps_falling_opens_one_hold_and_says_when_it_ends(baselined, model):
    usual, model.reply = model.reply, answering(dict.fromkeys("ABC", say("slow")))
    baselined.week().drift()
    baselined.week(number=21).drift("--no-replay", week="2026-W21")
    assert "Ongoing CRITICAL since 2026-W20" in baselined.week(number=22).drift(week="2026-W22").out
    assert [hold["week"] for hold in baselined.status()[1]["holds"]] == ["2026-W20"]
    model.reply = usual
    assert "alarm of 2026-W20 has ended" in baselined.week(number=23).drift(week="2026-W23").out
