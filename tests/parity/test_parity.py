"""Every scenario runs on every kind in `KINDS`, and must end in the same way on each."""

import json
from collections import Counter
from dataclasses import replace

import pytest

import cleargate
from tests.parity.shop import ADDED, CASES, HALF, MARK, Kind, also_preference, only, released

SIGNED = ("--by", "Your Name", "--reason", "it is slow")


@also_preference
def test_a_harmless_edit_ships_and_pays_for_no_control_draw(shop, model):
    model.requests.clear()
    run = shop.run(shop.version("v2"))
    assert (run.headline, run.cause) == ("CLEAR", None)
    assert shop.ships("v2")
    assert {request.text.split()[0] for request in model.requests} == {"v2"}


@also_preference
def test_a_fall_blocks_names_the_change_and_outlasts_a_lucky_run(shop):
    run = shop.run(shop.version("v2", HALF))
    assert (run.verdict, json.loads(run.model_dump_json())["cause"]) == ("BLOCKED", "CHANGE")
    assert len({case for fall in run.falls for case in fall.cases}) == len(HALF)
    shop.lucky = True
    assert shop.run("v2").verdict == "CLEAR"
    assert not shop.ships("v2")


@pytest.mark.parametrize("cases_since", [CASES, range(25)], ids=["", "and a case is added"])
@also_preference
def test_a_fall_in_an_outage_names_the_model_and_ends_with_it(shop, cases_since):
    shop.incident = HALF
    run = shop.run(shop.version("v2"))
    assert (run.verdict, run.cause) == ("BLOCKED", "MODEL")
    assert "provider" in run.next_step.text
    shop.incident = ()
    shop.keep(cases_since)
    assert shop.run("v2").verdict == "CLEAR"
    assert shop.ships("v2")


@also_preference
def test_an_earlier_incident_on_the_same_day_ends_no_block(shop):
    shop.incident = HALF
    assert shop.run().verdict == "BLOCKED"
    shop.incident = ()
    shop.lose_version("v1")  # so that no control draws name the cause
    assert shop.run(shop.version("v2", HALF)).verdict == "BLOCKED"
    shop.lucky = True
    assert shop.run("v2").verdict == "CLEAR"
    assert not shop.ships("v2")


@pytest.mark.parametrize(
    ("incident", "clear_run_between", "ships"),
    [(HALF, False, True), (HALF, True, False), (range(12, 24), False, False)],
    ids=["the same", "after a clear run", "on other cases"],
)
def test_the_live_versions_next_fall_ends_a_block_only_if_it_is_the_same_incident(
    shop, incident, clear_run_between, ships
):
    shop.lose_version("v1")  # so that no control draws name the cause
    shop.incident = HALF
    assert shop.run(shop.version("v2")).verdict == "BLOCKED"
    shop.incident = ()
    if clear_run_between:
        assert shop.run(shop.version("v3")).verdict == "CLEAR"
    shop.incident = incident
    assert shop.run(shop.version("v1")).verdict == "BLOCKED"
    shop.incident = ()
    assert shop.run("v2").verdict == "CLEAR"
    assert shop.ships("v2") == ships


@pytest.mark.parametrize("blocked_versions", [["v2"], ["v2", "v3"]], ids=len)
@also_preference
def test_a_blocked_version_with_a_lucky_baseline_excuses_no_other(shop, blocked_versions):
    for version in blocked_versions:
        assert shop.run(shop.version(version, HALF)).verdict == "BLOCKED"
        shop.lucky = True
        assert shop.command("baseline", version).code == 0
        shop.lucky = False
    assert shop.run(shop.version("v4", HALF)).verdict == "BLOCKED"
    shop.lucky = True
    assert shop.run("v4").verdict == "CLEAR"
    assert not shop.ships("v4")


def assert_that_an_edit_ships_after_an_incident(shop):
    shop.incident = HALF
    assert shop.run(shop.version("v3")).cause == "MODEL"
    shop.incident = ()
    assert shop.run("v3").verdict == "CLEAR"
    assert shop.ships("v3")


def test_a_blocked_version_that_a_rollback_made_live_can_show_an_incident(shop):
    assert shop.ships(shop.version("v2"))
    assert shop.run(shop.version("v1", HALF)).cause == "CHANGE"
    shop.version("v1")
    assert shop.command("rollback", None, *SIGNED).code == 0
    assert shop.command("baseline", "v1").code == 0
    assert_that_an_edit_ships_after_an_incident(shop)


def test_a_version_that_only_met_an_incident_can_show_the_next_one(shop):
    shop.incident = HALF
    assert shop.run(shop.version("v2")).cause == "MODEL"
    shop.incident = ()
    assert shop.command("baseline", "v2").code == 0
    assert_that_an_edit_ships_after_an_incident(shop)


def test_an_unchanged_version_that_is_not_live_yet_recovers_too(unreleased):
    shop = unreleased
    shop.command("baseline")
    shop.incident = HALF
    assert shop.run().cause == "MODEL"
    shop.incident = ()
    assert shop.run().verdict == "CLEAR"
    assert shop.ships("v1")


@also_preference
def test_a_fall_of_both_the_edit_and_the_model_is_the_changes(shop):
    shop.incident = range(8)
    assert shop.run(shop.version("v2", range(8, 20))).cause == "CHANGE"


def test_a_model_that_moved_both_ways_is_said_to_be_unsteady_and_gets_no_cause(unreleased):
    shop = unreleased
    shop.keep(range(40))
    shop.version("v1", range(8))
    released(shop)
    shop.wrong["v1"] = range(8, 16)
    run = shop.run(shop.version("v2", range(8, 32)))
    assert (run.verdict, run.cause) == ("BLOCKED", None)
    assert any("in both directions" in note for note in run.notes)


@pytest.mark.parametrize(("incident", "level", "holds"), [((), "OK", 0), (CASES, "CRITICAL", 1)])
@also_preference
def test_the_weekly_replay_sets_a_hold_when_everything_falls(shop, incident, level, holds):
    shop.write(drift={"id": "id", "time": "time", "path": "word"})
    days = ("04-14", "04-21", "04-28", "05-05", "05-12")
    rows = [f"{day}-{n},2026-{day}T10:00:00Z,yes" for day in days for n in range(200)]
    log, report, status = (shop.folder / name for name in ("log.csv", "week.json", "status.json"))
    log.write_text("\n".join(["id,time,word", *rows]))
    shop.incident = incident
    shop.command("drift", None, "--executions", log, "--week", "2026-W20", "--json", report)
    shop.command("status", None, "--json", status)
    assert json.loads(report.read_text())["level"] == level
    assert len(json.loads(status.read_text())["holds"]) == holds


@pytest.mark.parametrize("at_hand", ["stored answers", "the old version"])
@pytest.mark.parametrize(("wrong", "verdict"), [((), "CLEAR"), (HALF, "BLOCKED")])
def test_an_edited_check_is_compared_all_the_same(shop, at_hand, wrong, verdict):
    shop.check(comment="a note")
    if at_hand == "stored answers":
        shop.lose_version("v1")
    else:
        shop.empty_store()
    run = shop.run(shop.version("v2", wrong))
    assert (run.headline, run.cannot_ship) == (verdict, ())
    assert all(fall.before == 1 for fall in run.falls)
    assert shop.ships("v2") == (verdict == "CLEAR")


def test_an_edited_check_with_nothing_to_compare_with_ships_no_fall(shop):
    shop.check(comment="a note")
    shop.empty_store()
    restore = shop.lose_version("v1")
    run = shop.run(shop.version("v2", HALF))
    assert run.verdict != "CLEAR"
    assert not shop.ships("v2")
    assert shop.command("baseline", "v2").code == 2
    restore()
    if run.verdict == "INCOMPLETE":  # a fixture needs no baseline: it must pass
        assert run.next_step.text.startswith("Restore the text of v1")
        shop.follow(run.next_step)
    assert shop.run("v2").verdict == "BLOCKED"
    assert shop.ships(shop.version("v3"))


def test_an_edited_check_in_an_incident_lowers_no_level_where_the_store_is_empty(shop):
    shop.check(comment="a note")
    shop.empty_store()
    shop.incident = CASES
    assert not shop.ships(shop.version("v2", CASES))
    assert [shop.command("baseline", None, *way).code for way in ((), ("--new",))] == [2, 2]
    shop.incident = ()
    assert shop.command("baseline", None, "--new").code == 0
    assert not shop.ships(shop.version("v3", HALF))


def test_new_counts_for_an_edited_check_come_from_stored_answers(shop, model):
    shop.check(comment="a note")
    shop.incident = HALF
    model.requests.clear()
    assert (shop.command("baseline", None, "--new").code, model.requests) == (0, [])
    shop.incident = ()
    assert not shop.ships(shop.version("v2", HALF))


def test_a_stricter_check_with_no_stored_answers_is_recorded_with_a_reason(shop):
    shop.check("False")
    shop.empty_store()
    assert shop.command("baseline", None, "--new", "--accept", "it is stricter").code == 0
    assert shop.ships(shop.version("v2"))


def test_a_comment_in_a_check_leaves_a_known_failure_known(unreleased):
    shop = unreleased
    shop.version("v1", range(8))
    released(shop)
    shop.check(comment="a note")
    assert shop.ships(shop.version("v2", range(8)))


def test_an_edit_of_a_file_that_the_check_loads_hides_no_fall(unreleased):
    shop = unreleased
    words = shop.folder / "words.txt"
    words.write_text("never")
    shop.check('output["word"] in Path(__file__).with_name("words.txt").read_text().split()')
    released(shop, "--accept", "nothing passes yet")
    words.write_text("yes")
    assert shop.run(shop.version("v2", HALF)).verdict == "BLOCKED"


@only("marks", "marks on rows")
def test_marks_on_a_new_scale_from_a_loaded_file_are_not_taken_as_compared(unreleased):
    shop = unreleased
    scale = shop.folder / "scale.txt"
    scale.write_text("1")
    shop.kind = replace(shop.kind, returns=f"float(Path({str(scale)!r}).read_text()) * ({MARK})")
    shop.check()
    released(shop)
    scale.write_text("100")
    shop.empty_store()
    restore = shop.lose_version("v1")
    run = shop.run(shop.version("v2", CASES))
    assert run.verdict == "INCOMPLETE"
    restore()
    shop.follow(run.next_step)
    shop.lose_version("v1")
    shop.empty_store()
    assert [(fall.before, fall.now) for fall in shop.run("v2").falls] == [(100, 1)]


@only("fixtures", "dataset")
def test_a_check_that_gives_true_or_zero_hides_no_collapse(unreleased, model):
    shop = unreleased
    shop.kind = replace(shop.kind, returns="True if right else 0")
    shop.check()
    asked = Counter()

    def wrong_at_first(request):
        asked[request.text] += 1
        return {"word": "no"} if asked[request.text] == 1 else shop.reply(request)

    model.reply = wrong_at_first
    assert shop.command("baseline").code == 0
    assert shop.run(shop.version("v2", CASES)).verdict == "INCOMPLETE"


@only("marks", "marks on rows")
def test_a_block_on_a_mark_that_fell_from_zero_ends_when_the_check_is_corrected(unreleased):
    shop = unreleased
    shop.kind = replace(shop.kind, returns="0.0 if right else -5.0")
    shop.check()
    released(shop)
    assert shop.run(shop.version("v2", HALF)).verdict == "BLOCKED"
    shop.check("True")
    assert shop.ships("v2")


@pytest.mark.parametrize(
    ("right", "ships"), [('output["word"] != ""', True), ("len(output['word']) == 3", False)]
)
def test_a_block_ends_only_if_the_corrected_check_passes_its_answers(shop, right, ships):
    assert shop.run(shop.version("v2", HALF)).verdict == "BLOCKED"
    shop.check(right)
    shop.lucky = True
    assert shop.ships("v2") == ships


def test_a_block_ends_once_the_live_version_is_accepted_to_do_as_badly(shop):
    shop.incident = HALF
    assert shop.run(shop.version("v2")).verdict == "BLOCKED"
    assert shop.command("baseline", "v1", "--accept", "the model changed for good").code == 0
    assert shop.ships("v2")


@pytest.mark.parametrize(("wrong", "ships"), [((), True), (ADDED, False)])
@also_preference
def test_added_cases_are_held_to_the_old_version(shop, wrong, ships):
    shop.keep([*CASES, *ADDED])
    assert shop.run(shop.version("v2", wrong)).verdict == ("CLEAR" if ships else "BLOCKED")
    assert shop.ships("v2") == ships


@pytest.mark.parametrize(("wrong", "ships"), [((), True), (ADDED, False)])
def test_added_cases_ship_without_the_old_version_only_if_they_hide_nothing(shop, wrong, ships):
    shop.keep([*CASES, *ADDED])
    shop.lose_version("v1")
    assert (shop.run(shop.version("v2", wrong)).verdict == "CLEAR") == ships
    assert shop.ships("v2") == ships


def test_added_cases_that_fail_are_not_excused_by_a_baseline_that_fails_everything(unreleased):
    shop = unreleased
    shop.version("v1", CASES)
    released(shop, "--accept", "nothing passes yet")
    shop.keep([*CASES, *ADDED])
    shop.lose_version("v1")
    assert not shop.ships(shop.version("v2", [*CASES, *ADDED]))


@pytest.mark.parametrize("way", [("--new",), ()])
@pytest.mark.parametrize("wrong", [(), ADDED], ids=["sound", "wrong"])
def test_a_versions_own_baseline_hides_nothing_on_added_cases(shop, way, wrong):
    assert shop.command("baseline", shop.version("v2", wrong)).code == 0
    shop.keep([*CASES, *ADDED])
    assert shop.command("baseline", "v2", *way).code == 0
    assert shop.ships("v2") == (not wrong)


@pytest.mark.parametrize("unreleased", [Kind("preference", False, "")], indirect=True)
def test_a_version_that_is_wrong_on_added_cases_cannot_be_its_own_baseline(shop):
    assert shop.command("baseline", shop.version("v2", ADDED)).code == 0
    shop.keep([*CASES, *ADDED])
    assert shop.command("baseline", "v2").code == 0
    assert not shop.ships("v2")


@only("fixtures", "marks")
def test_a_versions_own_baseline_hides_no_collapse_of_one_added_fixture(shop):
    assert shop.command("baseline", shop.version("v2", [24])).code == 0
    shop.keep(range(25))
    assert shop.command("baseline", "v2", "--new").code == 0
    shop.run("v1")
    assert not shop.ships("v2")


@also_preference
def test_an_old_baseline_from_git_hides_nothing_that_the_live_version_fixed(unreleased):
    shop = unreleased
    shop.version("v1", HALF)
    released(shop)
    old = (shop.folder / "baseline.json").read_text()
    assert shop.ships(shop.version("v2"))
    (shop.folder / "baseline.json").write_text(old)
    assert shop.command("baseline", shop.version("v3", HALF)).code == 0
    assert not shop.ships("v3")


def test_the_figures_of_added_cases_do_not_pass_for_the_whole_baselines(shop):
    caveat = "only for the cases that were just asked"
    shop.keep(range(20))
    assert caveat not in shop.command("baseline", None, "--fresh").out
    shop.keep(range(24))
    has_figures = shop.kind.name not in ("fixtures", "allowance")
    assert (caveat in shop.command("baseline", None, "--new").out) == has_figures


@also_preference
def test_removing_the_cases_that_fell_ends_no_block(shop):
    assert shop.run(shop.version("v2", HALF)).verdict == "BLOCKED"
    shop.keep(range(12, 24))
    assert shop.command("baseline", None, "--new").code == 0
    assert shop.run("v2").verdict == "CLEAR"
    assert not shop.ships("v2")


@also_preference
def test_removing_a_few_cases_stops_no_release(shop):
    shop.keep(range(2, 24))
    assert shop.ships(shop.version("v2"))


@also_preference
def test_a_rollback_restores_the_level_that_was_live(unreleased):
    shop = unreleased
    shop.version("v1", HALF)
    released(shop)
    assert shop.ships(shop.version("v2"))
    assert not shop.ships(shop.version("v3", HALF))
    assert shop.command("rollback", None, *SIGNED).code == 0
    assert shop.ships(shop.version("v4", HALF))
    assert not shop.ships(shop.version("v5", CASES))


def test_no_rollback_is_advised_to_a_version_that_does_as_badly(unreleased):
    shop = unreleased
    shop.version("v1", HALF)
    released(shop)
    assert shop.ships(shop.version("v2", HALF))
    assert shop.command("baseline", shop.version("v3")).code == 0
    printed = shop.command("run", "v2")
    assert (printed.code, "cleargate rollback" in printed.out) == (1, False)


@only("fixtures")
def test_no_rollback_is_advised_in_an_incident_though_the_baseline_is_lost(shop):
    assert shop.ships(shop.version("v2"))
    (shop.folder / "baseline.json").unlink()
    shop.incident = HALF
    printed = shop.command("run", "v2")
    assert (printed.code, "cleargate rollback" in printed.out) == (1, False)
    assert "See whether the deployment before passes today" in printed.out


@only("marks on rows")
@pytest.mark.parametrize(("wrong", "verdict"), [((), "INCOMPLETE"), (HALF, "BLOCKED")])
def test_a_refused_deploy_says_how_to_close_the_gaps_of_the_newest_run(shop, wrong, verdict):
    assert shop.run(shop.version("v2")).verdict == "CLEAR"
    shop.version("v2", wrong)
    shop.keep(range(14))
    run = shop.run("v2")
    assert (run.verdict, bool(run.uncompared)) == (verdict, True)
    refusal = shop.command("deploy", "v2").text
    assert f"Run {run.run_id} does not count" in refusal
    assert "cleargate baseline shop --new" in refusal


def test_a_dry_run_covers_the_calls_of_a_fall_on_an_edited_suite(shop):
    shop.keep([*CASES, *ADDED])
    shop.version("v2", HALF)
    said = shop.command("run", "v2", "--dry-run").out
    most = int(said.partition("at most ")[2].partition(".")[0].replace(",", ""))
    assert cleargate.evaluate(shop.folder, "v2").calls <= most
