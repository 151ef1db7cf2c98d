"""Every format says what `release` would, and no advice makes production worse."""

import json
from pathlib import Path

import pytest

from cleargate import evaluate
from cleargate.posts.delivery import post
from cleargate.posts.runs import answer_once
from cleargate.release.advice import run_with_advice
from cleargate.release.event import resolve
from tests.repository import pull, push
from tests.team.conftest import SIGNED
from tests.workshop import say


def arrive(clone, version):
    """What the worker does with an event."""
    arrival = resolve([str(clone)], "shop", version, None)
    answer_once(arrival, run_with_advice, lambda message: post(message, arrival.environment))


@pytest.mark.parametrize(
    ("flags", "why", "command"),
    [((), "is BLOCKED by run", "--override-by"), (("--draws", "2"), "draws: 2", "cleargate run")],
)
def test_a_clear_run_that_cannot_ship_says_so_in_every_format(office, slack, flags, why, command):
    office.wrong.add("v2 A")
    evaluate(office.first, "v2")
    office.wrong.clear()
    files = [part for kind in ("json", "html", "junit", "markdown") for part in (f"--{kind}", kind)]
    printed = office.cli("run", office.first, "--prompt", "v2", *flags, *files)
    assert printed.code == 0
    texts = [printed.out, slack.text, *(Path(kind).read_text() for kind in files[1::2])]
    assert [text for text in texts if why not in text or "To ship it" in text] == []
    step = json.loads(Path("json").read_text())["next_step"]["command"]
    assert (command in step, slack.commands) == (True, [step])
    assert office.follow(step).code == 0


def test_no_rollback_is_advised_after_a_silent_model_update(office, slack):
    office.release(office.first, "v2", "--no-slack")
    office.wrong.add("A")
    printed = office.cli("run", office.first)
    assert slack.headers == ["LIVE AND FAILING: shop v2"]
    assert office.follow(slack.commands[0]).code == 1
    status = office.cli("status", office.first)
    assert "cleargate rollback" not in printed.out + slack.text + status.out
    assert "No earlier version is known to pass" in status.out


def test_nor_is_one_advised_when_the_baseline_is_still_the_earlier_versions(office):
    office.cli("run", office.first, "--prompt", "v2")
    assert office.cli("deploy", office.first, "--prompt", "v2").code == 0
    office.wrong.add("A")
    printed = office.cli("run", office.first, "--prompt", "v2")
    assert (printed.code, "cleargate rollback" in printed.out) == (1, False)
    assert "See whether the deployment before passes today" in printed.out


def test_a_fall_from_an_unreleased_baseline_is_first_put_to_the_live_version(office):
    first, path = office.first, office.first / "suite.yaml"
    path.write_text(path.read_text().replace("draws: 1", "draws: auto"))
    office.wrong.add("v1 A")
    office.cli("baseline", first, "--accept", "it never worked")
    office.release(first, "v1")
    assert office.cli("baseline", first, "--prompt", "v2").code == 0
    as_live = office.version(first, "v3", "A")
    assert "The change is the cause" in office.cli("run", first, "--prompt", as_live).out
    refused = office.cli("deploy", first, "--prompt", as_live)
    assert (refused.code, "The live version may fail it too" in refused.text) == (2, True)


def test_a_rollback_is_advised_once_the_earlier_version_is_seen_to_pass_today(office, slack):
    office.release(office.first, "v2", "--no-slack")
    office.wrong.add("v2 A")
    office.cli("run", office.first)
    assert office.follow(slack.commands[0]).code == 0
    assert office.follow(slack.commands[-2]).code == 0
    assert office.shipped == ["v1", "v2", "v1"]


def test_after_a_change_of_policy_no_post_leads_further_back(office, slack):
    first = office.first
    office.release(first, "v2")
    office.keep(first, "AB", A="slow")
    assert office.release(first, office.version(first, "v3", "A")).code == 0
    office.cli("rollback", first, *SIGNED)
    slack.posts.clear()
    arrive(first, "v2")
    assert slack.headers == ["LIVE AND FAILING: shop v2"]
    assert slack.commands == ["cleargate baseline first --new"]


def test_a_worker_that_cloned_before_the_push_uses_the_live_versions_own_baseline(office, slack):
    first = office.first
    office.wrong.add("v1 A")
    office.cli("baseline", first, "--accept", "it never worked")
    office.release(first, "v1")
    office.release(first, "v2")
    push(first)
    pull(office.second)
    office.cli("rollback", first, *SIGNED)
    slack.posts.clear()
    arrive(office.second, "v1")
    assert slack.headers == ["CLEAR: shop v1"]


def test_a_release_that_met_an_incident_is_simply_repeated(office):
    path = office.first / "suite.yaml"
    path.write_text(path.read_text().replace("draws: 1", "draws: auto"))
    office.cli("baseline", office.first)
    office.wrong.add("A")
    stopped = office.release(office.first, "v2")
    assert (stopped.code, "--override-by" in stopped.text) == (1, False)
    office.wrong.clear()
    assert office.release(office.first, "v2").code == 0


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("openai/test", "openai/newer", "the model was openai/test"),
        ("prompt: v2", "prompt: v2\n  params: {temperature: 1}", "temperature was not set"),
    ],
)
def test_a_release_of_one_setting_is_rolled_back_to_the_same_prompt(office, slack, old, new, named):
    first, path = office.first, office.first / "suite.yaml"
    office.release(first, "v2", "--no-slack")
    good = path.read_text()
    path.write_text(good.replace(old, new))
    assert office.cli("release", first).code == 0
    printed = office.follow(slack.commands[-1])
    assert (printed.code, named in printed.out, named in slack.text) == (0, True, True)
    assert office.ledger.live.fingerprints == office.ledger.deployments[1].fingerprints
    arrive(first, "v2")
    assert "not in the worker's files" in slack.text
    path.write_text(good)
    arrive(first, "v2")
    assert slack.headers[-1] == "CLEAR: shop v2"
    assert office.cli("rollback", first, *SIGNED).code == 0
    assert office.shipped == ["v1", "v2", "v2", "v2", "v1"]


def test_a_release_of_code_alone_is_rolled_back_and_its_commit_is_named(office):
    first, path = office.first, office.first / "suite.yaml"
    steps = "chain: [{name: tidy, python: 'app.py:tidy'}, {name: answer, prompts: prompts}]"
    path.write_text(path.read_text().replace("prompt: v1", f"prompt: v1\n  {steps}"))
    (first / "app.py").write_text("def tidy(input):\n    return 1\n")
    push(first)
    assert office.release(first, "v2").code == 0
    good = office.ledger.live
    (first / "app.py").write_text("def tidy(input):\n    return 2\n")
    assert office.cli("release", first).code == 0
    printed = office.cli("rollback", first, *SIGNED)
    assert f"app.py as in commit {good.commit[:12]}" in printed.out
    assert office.ledger.live.is_same_as(good)


@pytest.mark.parametrize(("version", "is_alarm"), [("v3", True), ("v1", False)])
def test_an_event_of_another_version_is_an_alarm_unless_a_switch_explains_it(
    office, slack, version, is_alarm
):
    first = office.first
    office.release(first, "v2", "--no-slack")
    arrive(first, office.version(first, version))
    assert slack.headers[-1].startswith("NOT THE LIVE VERSION") == is_alarm
    assert office.cli("status", first, "--strict").code == is_alarm
    office.add(first, "release: {switch_hours: 0}\n")
    assert office.cli("status", first, "--strict").code == 1
    arrive(first, "v2")
    assert office.cli("status", first, "--strict").code == 0


def test_a_rollback_is_advised_for_a_fixture_that_only_the_earlier_version_ever_passed(office):
    first = office.first
    office.keep(first, "B")
    assert office.release(first, office.version(first, "v2", "A")).code == 0
    office.keep(first, "AB")
    assert evaluate(first).next_step.command.startswith("cleargate rollback first --prompt v1")


def change_the_model(clone, old, new):
    path = clone / "suite.yaml"
    path.write_text(path.read_text().replace(f"openai/{old}", f"openai/{new}"))


def test_a_failing_model_is_tried_against_the_one_before(office, model, slack):
    change_the_model(office.first, "test", "newer")
    office.cli("release", office.first)
    assert "It changes the model: openai/test → openai/newer." in slack.text
    model.reply = lambda request: say("slow" if request.body["model"] == "newer" else "fast")
    step = evaluate(office.first).next_step
    assert office.follow(step.command).code == 0
    assert "rollback first --to 1" in office.cli("status", office.first).out


def test_a_model_that_was_rolled_back_and_not_restored_is_named_at_the_next_release(office):
    change_the_model(office.first, "test", "rude")
    office.cli("release", office.first)
    office.cli("rollback", office.first, *SIGNED)
    assert "openai/rude has been rolled back before." in office.release(office.first, "v2").out


def test_a_clone_that_lacks_a_released_model_must_pull(office):
    change_the_model(office.first, "test", "newer")
    office.cli("release", office.first)
    assert "--restore" not in office.release(office.second, "v2").err
    assert office.cli("baseline", office.second, "--restore").code == 2


def test_a_rollback_to_a_version_that_was_failing_is_not_good_news(office):
    office.wrong.add("v1 A")
    evaluate(office.first)
    office.release(office.first, "v2")
    office.cli("rollback", office.first, *SIGNED)
    assert office.cli("status", office.first, "--strict").code == 1
