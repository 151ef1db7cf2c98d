"""A post has the verdict, what broke, the cause, the next step and a link."""

import pytest

from cleargate import record_baseline
from cleargate.posts.delivery import post
from cleargate.posts.runs import answer_once
from cleargate.release.advice import run_with_advice
from cleargate.release.event import resolve
from tests.servers.model import Fault
from tests.servers.slack import texts
from tests.workshop import answering, fixture, say


@pytest.fixture
def suite(shop):
    folder = shop(
        [fixture(f"F{number}") for number in range(14)],
        gate=None,
        slack={"dashboard": "https://gate.test"},
    )
    record_baseline(folder)
    return folder


def lines_of(posted):
    return "\n".join(texts(posted)[1:]).splitlines()


def test_a_quiet_release_is_two_short_posts(suite, cli, slack):
    assert cli("release", suite, "--prompt", "v2", "--by", "Ada").code == 0
    arrival = resolve([str(suite)], "shop", "v2", None)
    answer_once(arrival, run_with_advice, lambda message: post(message, arrival.environment))
    assert slack.headers == ["DEPLOYED: shop v2", "CLEAR: shop v2"]
    assert max(len(lines_of(posted)) for posted in slack.posts) <= 6
    assert [
        said for said in ("Nothing to do", "Nine times", "alibration") if said in slack.text
    ] == []


def test_a_block_has_what_broke_the_cause_the_step_and_a_link(suite, model, cli, slack):
    model.reply = answering({"v2 F3": say("slow")})
    cli("run", "shop", "--prompt", "v2")
    header, _, broke, cause, _, _, command, link = lines_of(slack.posts[0])
    assert (header, cause) == ("BLOCKED: shop v2", "The change is the cause for F3.")
    assert broke.startswith("F3 regressed")
    assert command == "```cleargate run shop --prompt v2 --id F3```"
    assert link.startswith("<https://gate.test/runs/")


def test_equal_errors_are_said_once(suite, model, cli, slack):
    model.reply = Fault(400)
    assert cli("run", "shop").code == 3
    assert sum("400" in line for line in lines_of(slack.posts[0])) == 1
    assert slack.commands == ["cleargate run shop --resume"]


def test_a_change_of_model_is_named(suite, cli, slack):
    cli("run", suite, "--model", "openai/dearer")
    assert "The model changed: openai/test → openai/dearer." in lines_of(slack.posts[0])
