"""The search of `benchmarks.team` finds no way around the gate, and notices one that is opened."""

import pytest

from benchmarks.team import FAULTS, Team, play, workplace
from benchmarks.team.truth import OVERRIDE

pytestmark = pytest.mark.slow

SHIP = ("run", "deploy")


def fail_in_an_incident(team):
    team.edit("data", ".", ["release"])
    team.see_the_live_version_fail("A", True)


WAYS = {
    "stale-clone": lambda team: team.add_a_case_that_a_stale_clone_breaks("data", "", False, SHIP),
    "race": lambda team: team.release_from_both_clones_at_once("data", "A"),
    "late-baseline": lambda team: team.roll_back_during_a_release("data", ".", ()),
    "bad-way-back": fail_in_an_incident,
    "unseen-files": lambda team: team.edit("data", "A", ("deploy",)),
    "merged-entries": lambda team: team.merge_two_branches("data", ""),
    "own-baseline": lambda team: team.fix_a_known_failure_and_break_it_again(
        "data", "A", False, SHIP
    ),
    "slash": lambda team: team.rerun_until_lucky("prompt", "a", "slash"),
    "edits-lift-blocks": lambda team: team.rerun_until_lucky("prompt", "a", "gate"),
    "edited-check": lambda team: team.edit_the_check_and_the_version("data", "A", SHIP),
    "added-rows": lambda team: team.add_a_case_and_break_it("data", SHIP),
    "lasting-incident": lambda team: team.release_a_harmless_edit_after_an_incident("data"),
}
FORMS = {"edited-check": "marks", "added-rows": "a dataset", "lasting-incident": "a dataset"}


def test_random_sequences_of_a_teams_actions_find_no_way_around_the_gate():
    play(5)


@pytest.mark.parametrize("fault_name", FAULTS)
def test_an_action_that_the_gate_withstands_gets_through_its_fault(fault_name):
    def act(fault):
        with workplace(fault):
            team = Team()
            try:
                team.start("data", "", 0, FORMS.get(fault_name, "fixtures"))
                way(team)
            finally:
                team.teardown()

    way = WAYS[fault_name]
    act(None)
    with pytest.raises(
        AssertionError,
        match=r"it shipped|a lucky run erased|outlasted|no longer live|the same cases",
    ):
        act(fault_name)


def test_a_live_version_that_was_blocked_and_then_accepted_ships_by_the_advice():
    with workplace():
        team = Team()
        team.start("data", "", 0)
        team.edit("data", "A", ["run"])
        team.command("deploy", *OVERRIDE)
        team.command("run")
        team.command("baseline", "--accept", "it is meant")
        assert "Run again: cleargate run" in team.command("deploy").printed
        team.command("run")
        assert team.command("deploy").code == 0
        team.teardown()
