"""Two clones and one store: neither may ship on what the other has since replaced."""

import json

import pytest

from cleargate import evaluate
from tests.repository import commit, git, pull, push

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("is_baselined", [True, False])
def test_a_clone_that_lacks_a_released_fixture_is_told_to_pull(
    office, model, version, is_baselined
):
    first, second = office.first, office.second
    office.keep(first, "ABC")
    if is_baselined:
        assert office.cli("baseline", first, "--new").code == 0
    assert office.release(first, version).code == 0
    push(first)
    model.requests.clear()
    refused = office.release(second, office.version(second, "v3", wrong="C"))
    assert (refused.code, "git pull" in refused.err, model.requests) == (2, True, [])
    assert "--restore" not in refused.err
    assert evaluate(second, "v3").next_step.command == "git pull"
    pull(second)
    assert office.release(second, "v3").code == 1


STRICTER = {
    "a check": "checks: {short: {text: {lacks: rude}}}\n",
    "a rule of the gate": "gate: {draws: 1, scores: {path: {floor: 1}}}\n",
}


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("stricter", STRICTER.values(), ids=STRICTER)
def test_a_clone_that_lacks_a_stricter_rule_is_told_to_pull(office, version, stricter):
    for clone in (office.first, office.second):
        path = clone / "suite.yaml"
        path.write_text(path.read_text().partition("gate:")[0] + "gate: {draws: 1}\n")
    office.add(office.first, "checks: {short: {text: {lacks: never}}}\n")
    office.add(office.second, "checks: {short: {text: {lacks: never}}}\n")
    path = office.first / "suite.yaml"
    kept = [line for line in path.read_text().splitlines() if not line.startswith(stricter[:5])]
    path.write_text("\n".join([*kept, stricter]))
    assert office.release(office.first, version).code == 0
    stale = office.version(office.second, "v3")
    office.cli("baseline", office.second, "--restore")
    refusals = [office.release(office.second, stale)]
    office.cli("baseline", office.second, "--prompt", stale)
    refusals.append(office.release(office.second, stale))
    assert [(refused.code, "git pull" in refused.err) for refused in refusals] == [(2, True)] * 2


def test_an_old_branch_in_the_same_folder_is_behind_too(office):
    first = office.first
    git(first, "branch", "old")
    office.keep(first, "ABC")
    office.release(first, "v1")
    commit(first)
    git(first, "switch", "-q", "old")
    assert office.release(first, office.version(first, "v3", "C")).code == 2


def test_a_fixture_that_was_committed_and_released_may_be_removed_by_whoever_pulled(office):
    office.keep(office.first, "ABC")
    push(office.first)
    office.release(office.first, "v1")
    pull(office.second)
    office.keep(office.second, "AB")
    assert office.release(office.second, "v2").code == 0


@pytest.mark.parametrize(("has_reverted", "code"), [(False, 2), (True, 0)])
def test_a_rollback_keeps_the_last_releases_tests_unless_git_shows_a_revert(
    office, has_reverted, code
):
    office.keep(office.first, "ABC")
    office.release(office.first, "v2")
    push(office.first)
    if has_reverted:
        pull(office.second)
        git(office.second, "revert", "--no-edit", "HEAD")
    office.cli("rollback", office.first, "--by", "Ada", "--reason", "it is slow")
    assert office.release(office.second, office.version(office.second, "v3", "C")).code == code


def test_a_stale_clones_own_baseline_does_not_hide_the_fixture_that_it_lacks(office):
    office.keep(office.first, "ABC")
    office.release(office.first, "v2")
    version = office.version(office.second, "v3", wrong="C")
    assert office.cli("baseline", office.second, "--prompt", version).code == 0
    refused = office.release(office.second, version)
    assert (refused.code, "tests that it lacks: C" in refused.err) == (2, True)


@pytest.mark.parametrize("records", [[], ["--new"], ["--prompt", "v3"]])
def test_a_clone_that_pulled_may_remove_a_fixture(office, records):
    office.keep(office.first, "ABC")
    office.release(office.first, "v2")
    push(office.first)
    pull(office.second)
    office.keep(office.second, "AB")
    version = office.version(office.second, "v3")
    if records:
        assert office.cli("baseline", office.second, *records).code == 0
    assert office.release(office.second, version).code == 0


def test_a_baseline_that_was_never_pushed_comes_from_the_store(office):
    office.release(office.first, "v2")
    refused = office.release(office.second, office.version(office.second, "v3"))
    assert (refused.code, "git pull" in refused.err) == (2, True)
    assert office.follow(refused.err.rpartition(": ")[2]).code == 0
    assert office.release(office.second, "v3").code == 0


def test_restoring_a_baseline_is_no_way_around_pulling(office):
    office.keep(office.first, "ABC")
    office.release(office.first, "v2")
    before = (office.second / "baseline.json").read_text()
    refused = office.cli("baseline", office.second, "--restore")
    assert (refused.code, (office.second / "baseline.json").read_text()) == (2, before)
    assert office.cli("baseline", office.second, "--restore", "--accept", "it is lost").code == 0


def test_a_rollback_from_a_stale_clone_is_recorded_and_hides_no_fixture(office):
    office.keep(office.first, "ABC")
    office.release(office.first, "v2")
    office.release(office.first, office.version(office.first, "v3"))
    printed = office.cli("rollback", office.second, "--by", "Ada", "--reason", "it is slow")
    assert (printed.code, office.shipped[-1], "git pull" in printed.out) == (0, "v2", True)
    assert office.release(office.second, office.version(office.second, "v4", "C")).code == 2


@pytest.mark.parametrize(("wrong", "code"), [("", 0), ("A", 1)])
def test_an_edit_on_top_of_a_merged_fix_is_held_to_that_fix(office, wrong, code):
    first = office.first
    office.keep(first, "ABC")
    office.wrong.add("v1 C")
    office.cli("baseline", first, "--new")
    assert office.cli("baseline", first, "--prompt", "v2").code == 0
    assert office.release(first, office.version(first, "v3", wrong)).code == code
    assert office.release(first, office.version(first, "v4", "C")).code == 1


def test_a_fall_that_an_unreleased_baseline_hid_does_not_ship(office):
    first = office.first
    office.keep(first, "B")
    office.cli("baseline", first, "--prompt", office.version(first, "v2", "A"))
    office.keep(first, "AB")
    assert office.cli("baseline", first, "--new").code == 0
    assert office.release(first, office.version(first, "v3", "A")).code == 2


def merged(office, is_committed):
    """Leaves the second clone in a merge whose baseline has a conflict."""
    push(office.first)
    commit(office.second)
    merge = ("pull", "-q", "--no-rebase", "origin", "main")
    assert git(office.second, *merge, check=False) == 1
    if is_committed:
        commit(office.second)
    refused = office.cli("run", office.second)
    assert (refused.code, "git could not merge" in refused.err) == (2, True)
    assert office.follow(refused.err.rpartition(": ")[2]).code == 0
    return json.loads((office.second / "baseline.json").read_text())


@pytest.mark.parametrize("is_committed", [False, True], ids=["in the merge", "with its markers"])
def test_a_conflict_keeps_the_live_versions_baseline_so_the_branch_is_compared(
    office, is_committed
):
    office.release(office.first, "v2")
    version = office.version(office.second, "v3", "A")
    office.cli("baseline", office.second, "--prompt", version, "--accept", "it is meant")
    assert merged(office, is_committed)["prompt_version"] == "v2"
    assert office.release(office.second, version).code == 1


@pytest.mark.parametrize("is_committed", [False, True], ids=["in the merge", "with its markers"])
def test_a_conflict_of_two_additions_keeps_both(office, is_committed):
    office.wrong |= {"C", "D"}
    for clone, ids in ((office.first, "CAB"), (office.second, "ABD")):
        office.keep(clone, ids)
        office.cli("baseline", clone, "--new")
    assert sorted(merged(office, is_committed)["fixtures"]) == ["A", "B", "C", "D"]
    statuses = [result.status for result in evaluate(office.second).fixtures]
    assert statuses == ["KNOWN_FAILURE", "PASS", "PASS", "KNOWN_FAILURE"]
