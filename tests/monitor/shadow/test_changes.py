"""What counts as a change, for each kind of answer."""

import json
from itertools import count

import pytest

from cleargate.monitor.review import queue
from cleargate.suite.load import load_suite
from tests.monitor.shadow.conftest import DRIFT
from tests.servers.embeddings import EmbeddingServer
from tests.servers.model import Fault
from tests.workshop import fixture, say

UNROUTED = {"routing": None, "output_contract": None, "drift": DRIFT | {"path": "path"}}
HELPS = {"helps": {"text": {"lacks": "cannot"}}}
REFUSED = {"refused": {"text": {"contains": "cannot"}, "tags": "off-topic"}}
TAGGED = [fixture("A", tags=["off-topic"])]
_turn = count()


def prose(refuses=False):
    return f"I {'cannot' if refuses else 'will'} help you with that, as case {next(_turn)}."


def invoice(total=12.5, items=("pen", "ink")):
    unsteady = {"id": f"x{next(_turn)}", "summary": prose()}
    return {"total": total, "items": [{"name": item} for item in items], **unsteady}


CASES = {
    "a confidence that keeps the path": ({}, lambda new, row: say("fast", 0.8 + new / 10), 0, 0),
    "a confidence that falls back": ({}, lambda new, row: say("fast", 0.8 - new / 2), 1, 1),
    "a contract broken on one row": (
        {},
        lambda new, row: "?" if new and row == 7 else say(),
        1,
        0.025,
    ),
    "a contract broken by both": ({}, lambda new, row: "?" if row < 8 else say(), 0, 0),
    "a contract that neither ever keeps": ({}, lambda new, row: "?", 3, 0),
    "a contract that only the candidate keeps": ({}, lambda new, row: say() if new else "?", 0, 0),
    "a contract fixed": ({}, lambda new, row: say() if new or row < 8 else "?", 0, 0),
    "a path that a fix needs": (
        {"checks": {"served": {"fields": {"path": {"one_of": ["fast", "slow"]}}}}},
        lambda new, row: say("fast" if new or row % 2 else "no"),
        0,
        0,
    ),
    "a reroute beside a fix": (
        {"checks": {"short": {"fields": {"why": "ok"}}}},
        lambda new, row: say("slow", why="ok") if new and row % 2 else say(why="no"),
        1,
        0.5,
    ),
    "JSON with other prose, order and confidence": (
        UNROUTED,
        lambda new, row: (
            invoice(items=("ink", "pen") if new else ("pen", "ink")) | {"p": 0.7 + new / 9}
        ),
        0,
        0,
    ),
    "JSON with other amounts": (
        UNROUTED,
        lambda new, row: invoice(125 if new and row < 10 else 12.5),
        1,
        0.25,
    ),
    "JSON with other amounts that are not chosen": (
        UNROUTED | {"shadow": {"fields": "items"}},
        lambda new, row: invoice(12.5 + new),
        0,
        0,
    ),
    "a chosen field that no answer has": (
        UNROUTED | {"shadow": {"fields": "totl"}},
        lambda new, row: invoice(12.5 + new),
        3,
        0,
    ),
    "a long path beside a short field": (
        UNROUTED,
        lambda new, row: {
            "path": f"Cleaning of the {'park' if new and row < 10 else 'road'}",
            "n": 2,
        },
        1,
        0.25,
    ),
    "a bare label": (UNROUTED, lambda new, row: "spam" if new and row < 10 else "ham", 1, 0.25),
    "free text, reworded": (UNROUTED | {"checks": HELPS}, lambda new, row: prose(), 0, 0),
    "free text, with more refusals": (
        UNROUTED | {"checks": HELPS},
        lambda new, row: prose(new and row < 2),
        1,
        0.05,
    ),
    "free text, with fewer refusals": (
        UNROUTED | {"checks": HELPS},
        lambda new, row: prose(not new and row < 20),
        0,
        0,
    ),
    "a tagged check, which has no good side": (
        UNROUTED | {"checks": REFUSED, "fixtures": TAGGED},
        lambda new, row: prose(not new and row < 20),
        1,
        0.5,
    ),
    "more of an unwanted check": (
        UNROUTED | {"checks": REFUSED, "fixtures": TAGGED, "shadow": {"unwanted": "refused"}},
        lambda new, row: prose(new and row < 2),
        1,
        0.05,
    ),
    "free text with nothing to compare": (UNROUTED, lambda new, row: prose(), 3, 0),
    "steady free text with no checks": (
        UNROUTED,
        lambda new, row: f"We will write to you {'never' if new and row < 10 else 'soon'}.",
        1,
        0.25,
    ),
}


@pytest.mark.parametrize(("keys", "reply", "code", "changed"), CASES.values(), ids=CASES)
def test_the_verdict_and_the_share(shadow, answers, keys, reply, code, changed):
    answers(reply)
    printed = shadow.write(**keys)()
    assert (printed.code, shadow.report["changed"]) == (code, pytest.approx(changed)), printed.text


def test_one_failure_of_a_critical_check_blocks(shadow, answers):
    calls = count()
    answers(lambda new, row: prose(new and row == 3 and not next(calls)))
    assert (
        shadow.write(**UNROUTED, checks={"helps": HELPS["helps"] | {"critical": True}})().code == 1
    )


@pytest.mark.parametrize(("refuses", "code"), [(True, 1), (False, 0)])
def test_a_critical_check_holds_on_rows_where_the_live_version_got_no_answer(
    shadow, answers, refuses, code
):
    def reply(new, row):
        if row != 3:
            return prose()
        return prose(refuses) if new else Fault(400, "filtered")

    answers(reply)
    printed = shadow.write(**UNROUTED, checks={"helps": HELPS["helps"] | {"critical": True}})()
    found = [(finding["kind"], finding["name"]) for finding in shadow.report["findings"]]
    assert (printed.code, found) == (code, [("unsafe", "helps")] if refuses else [])


def test_a_mean_mark_that_falls_blocks(shadow, answers):
    answers(lambda new, row: say(stars=9 if new else 10))
    shadow.write(checks={"stars": {"python": "marks.py:stars"}})
    (shadow.folder / "marks.py").write_text("def stars(output): return output['stars']")
    assert (shadow().code, shadow.report["changed"]) == (1, 0)
    assert [(finding["kind"], finding["name"]) for finding in shadow.report["findings"]] == [
        ("mark", "stars")
    ]


def test_similar_tells_another_meaning_from_another_wording(shadow, answers):
    answers(lambda new, row: "Bananas ripen in paper bags." if new and row < 10 else prose())
    with EmbeddingServer() as server:
        check = {"similar": {"model": "openai/embed", "base_url": server.url}}
        assert shadow.write(**UNROUTED, checks={"same": check})().code == 1
    assert shadow.report["changed"] == 0.25


@pytest.mark.parametrize("shape", [str, lambda team: {"team": team, "urgent": False}])
def test_the_field_that_holds_the_logged_paths_is_the_path(shadow, answers, slack, shape):
    teams = ["Street and Sidewalk Cleaning", "Parking and Traffic Enforcement"]
    answers(lambda new, row: shape(teams[0 if new and row < 20 else row % 2]))
    shadow.write(**UNROUTED, checks=HELPS, path=lambda row: teams[row % 2])
    assert (shadow("--queue").code, shadow.report["changed"]) == (1, 0.25)
    assert f"{teams[1]} → {teams[0]}" in json.dumps(slack.posts, ensure_ascii=False)
    store = load_suite(shadow.folder).store
    assert {item.path for item in queue.load(store, queue.queued(store)).values()} == {teams[0]}
