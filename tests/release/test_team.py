"""The search of `benchmarks.team` finds no way around the gate, and notices one that is opened."""

import pytest

from benchmarks.team import FAULTS, Team, play, workplace

SHIP = ("run", "deploy")
WAYS = {
    "unseen-files": lambda team: team.edit("data", "A", ("deploy",)),
    "merged-entries": lambda team: team.merge_two_branches("data", ""),
    "own-baseline": lambda team: team.fix_a_known_failure_and_break_it_again(
        "data", "A", False, SHIP
    ),
    "slash": lambda team: team.rerun_until_lucky("prompt", "a", "slash"),
    "edits-lift-blocks": lambda team: team.rerun_until_lucky("prompt", "a", "gate"),
}


def test_random_sequences_of_a_teams_actions_find_no_way_around_the_gate():
    play(5)


@pytest.mark.parametrize("fault", FAULTS)
def test_an_action_that_the_gate_withstands_gets_through_its_fault(fault):
    def act(fault):
        with workplace(fault):
            team = Team()
            try:
                team.start("data", "", 0)
                way(team)
            finally:
                team.teardown()

    way = WAYS[fault]
    act(None)
    with pytest.raises(AssertionError, match=r"it shipped|a lucky run erased"):
        act(fault)
