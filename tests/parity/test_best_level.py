"""Small falls must not add up, on any kind in `KINDS`."""

from dataclasses import replace
from random import Random

import pytest

from tests.parity.shop import ADDED, CASES, HALF, only, released


def decline(shop):
    """Releases versions that each lose two more cases, with only git between them. Returns the
    first that does not ship."""
    for step in range(1, 7):
        version = shop.version(f"d{step}", range(2 * step))
        shop.empty_store()
        if not shop.ships(version):
            return version
    return None


def test_small_falls_do_not_add_up_and_only_accept_lowers_the_level(shop):
    blocked = decline(shop)
    assert blocked in ("d1", "d2", "d3")
    assert shop.command("baseline", blocked).code == 2
    assert shop.command("baseline", blocked, "--accept", "it is cheaper").code == 0
    assert shop.run(shop.version("v9", shop.wrong[blocked])).verdict == "CLEAR"


# A marked fixture is all or nothing here, so it would block by itself.
each_pooled_kind = only("dataset", "marks on rows", "allowance", "allowance on rows")


def near_the_limit(shop):
    """Releases a version that has lost all that it may. Returns the cases that it gets wrong, and
    those of one that has lost too much in all, but little since."""
    lost, too_many = (3 if shop.kind.name == "marks on rows" else 4), 6
    assert shop.ships(shop.version("d1", range(lost)))
    return range(lost), range(too_many)


@each_pooled_kind
@pytest.mark.parametrize("is_lucky", [False, True])
def test_the_advice_to_lower_the_best_level_leads_to_a_release(shop, is_lucky):
    lost, too_many = near_the_limit(shop)
    run = shop.run(shop.version("d2", too_many))
    assert [fall.from_best for fall in run.falls] == [True]
    if is_lucky:
        shop.wrong["d2"] = lost
    shop.follow(run.next_step)
    assert shop.ships("d2")


@only("marks on rows", "allowance on rows")
def test_a_live_version_below_the_best_level_of_the_rows_that_remain_can_lower_it(unreleased):
    shop = unreleased
    shop.version("v1", range(12, 24))
    released(shop)
    assert shop.ships(shop.version("v2", HALF))
    shop.keep(HALF)
    run = shop.run("v2")
    assert [fall.from_best for fall in run.falls] == [True]
    assert "to lower the best level" in run.next_step.text
    shop.follow(run.next_step)
    assert shop.run("v2").verdict == "CLEAR"


@each_pooled_kind
def test_a_refused_deploy_says_how_to_lower_the_best_level(shop):
    _, too_many = near_the_limit(shop)
    assert shop.run(shop.version("d2", too_many)).verdict == "BLOCKED"
    assert "to lower the best level" in shop.command("deploy", "d2").text


@each_pooled_kind
def test_recording_the_live_version_again_ends_no_fall_from_the_best_level(shop):
    lost, too_many = near_the_limit(shop)
    assert shop.run(shop.version("d2", too_many)).verdict == "BLOCKED"
    shop.wrong["d2"] = lost
    assert shop.command("baseline", "d1").code == 0
    assert not shop.ships("d2")


@each_pooled_kind
def test_an_incident_that_shows_only_against_the_best_level_ends_too(shop):
    lost, too_many = near_the_limit(shop)
    shop.incident = too_many
    run = shop.run(shop.version("d2", lost))
    assert ([fall.from_best for fall in run.falls], run.cause) == ([True], "MODEL")
    shop.incident = ()
    assert shop.run("d2").verdict == "CLEAR"
    assert shop.ships("d2")


@only("dataset", "marks on rows")
def test_a_renamed_check_keeps_its_best_level(shop):
    _, too_many = near_the_limit(shop)
    shop.write(checks={"renamed": {"python": "rules.py:good"}})
    assert not shop.ships(shop.version("d2", too_many))


@only("marks on rows")
def test_noise_and_a_comment_at_each_release_do_not_wear_the_best_level_away(unreleased, model):
    shop = unreleased
    shop.kind = replace(shop.kind, returns='output["mark"]')
    shop.check('"mark" in output')
    noise = Random(0)
    levels = {"v1": 0.9} | {f"d{step}": 0.9 - 0.02 * step for step in range(1, 6)}
    model.reply = lambda request: {"mark": noise.gauss(levels[request.text.split()[0]], 0.03)}
    released(shop)
    for version in list(levels)[1:]:
        shop.check('"mark" in output', comment=version)
        shop.empty_store()
        if not shop.ships(shop.version(version)):
            break
    assert version in ("d3", "d4")


def test_a_real_rise_becomes_the_level_to_keep(unreleased):
    shop = unreleased
    shop.version("v1", HALF)
    released(shop)
    assert shop.ships(shop.version("v2"))
    assert decline(shop) in ("d1", "d2", "d3")


def test_a_comment_in_a_check_at_each_release_does_not_reset_the_level(shop):
    shipped = []
    for step in range(1, 4):
        shop.check(comment=f"note {step}")
        shipped.append(shop.ships(shop.version(f"d{step}", range(2 * step))))
    assert not shipped[-1]


@pytest.mark.parametrize(("good_runs", "ships"), [(1, True), (2, False), (4, False)])
def test_cases_recorded_in_an_incident_are_protected_once_two_runs_pass_them(
    shop, good_runs, ships
):
    shop.keep([*CASES, *ADDED])
    shop.incident = ADDED
    assert shop.command("baseline", None, "--new").code == 0
    shop.incident = ()
    assert [shop.run().verdict for _ in range(good_runs)] == ["CLEAR"] * good_runs
    assert shop.ships(shop.version("v2", ADDED)) == ships


def test_one_lucky_run_among_others_raises_nothing(unreleased):
    shop = unreleased
    shop.version("v1", HALF)
    released(shop)
    for shop.lucky in (True, False, False):
        assert shop.run().verdict == "CLEAR"
    assert shop.ships(shop.version("v2", HALF))
