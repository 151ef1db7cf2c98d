"""Suites with no routing, whose log has a column for the path."""

import json

import pytest

from cleargate.model.answer import Answer
from cleargate.suite.grading import Grader
from tests.monitor.review.desk import ME, save
from tests.workshop import fixture, say

PROSE = {"$": {"pattern": "billing|sales"}}


def disagreeing(desk, expect, contract=None, took="billing", right="sales"):
    fixtures = [fixture("A", expect)]
    desk.configure(fixtures, {"path": "path"}, routing=None, output_contract=contract)
    desk.production.rows.clear()
    desk.week({took: 1}).drift("--no-replay")
    return desk.review("disagree", desk.entries()[0].item.ref, "--path", right, *ME)


@pytest.mark.parametrize(
    ("expect", "contract", "wrong", "right"),
    [
        ({"path": "billing"}, None, {"path": "billing"}, {"path": "sales"}),
        ({"team": "billing"}, None, {"team": "billing"}, {"team": "sales"}),
        ({"$": "billing"}, None, "billing", "sales"),
        (PROSE, {"type": "string", "enum": ["billing", "sales"]}, "billing", "sales"),
        (
            {"urgent": True},
            {"properties": {"urgent": {}, "team": {"enum": ["billing", "sales"]}}},
            {"team": "billing"},
            {"team": "sales"},
        ),
        ({"path": 1}, {"properties": {"path": {"type": "integer"}}}, {"path": 1}, {"path": 2}),
        ({"path": 1}, None, {"path": 1}, {"path": 2}),
        ({"path": 1}, {"properties": {"path": {"enum": [1, 2]}}}, {"path": 1}, {"path": 2}),
    ],
)
def test_the_fixture_expects_the_path_where_answers_have_it(desk, expect, contract, wrong, right):
    numbers = {"took": "1", "right": "2"} if expect == {"path": 1} else {}
    disagreeing(desk, expect, contract, **numbers)
    assert desk.review("promote").code == 0
    suite = desk.suite
    answers = [
        Answer(reply if isinstance(reply, str) else json.dumps(reply)) for reply in (wrong, right)
    ]
    draws = [
        Grader(suite.output_contract).judge(suite.fixtures[-1], 0, answer) for answer in answers
    ]
    assert [draw.passed for draw in draws] == [False, True]


@pytest.mark.parametrize(
    "contract", [None, {"type": "string"}, {"properties": {"path": {"type": "array"}}}]
)
def test_nothing_is_promoted_where_answers_hold_no_path(desk, contract):
    disagreeing(desk, PROSE, contract)
    printed = desk.review("promote")
    assert (printed.code, "no answer could pass" in printed.out) == (2, True)
    assert len(desk.suite.fixtures) == 1


def test_a_path_that_looks_like_a_slip_is_questioned_in_commands_and_sheets(desk):
    printed = disagreeing(desk, {"path": "sales"}, right="biling")
    assert (printed.code, "Did you mean 'billing'?" in printed.err) == (2, True)
    sheet = save([desk.exported()[0] | {"decision": "no", "right_path": "biling"}])
    assert (desk.review("import", sheet, *ME).code, desk.reviews()) == (2, {})
    assert desk.review("import", sheet, "--new-path", *ME).code == 0
    [id] = desk.reviews()
    assert desk.review("disagree", id, "--path", "Biling", *ME).code == 0
    assert desk.reviews()[id][1] == "biling"


@pytest.mark.parametrize("routed", [False, True])
@pytest.mark.parametrize("right", ["Trees and Parks", "Noise - Street (Loud)", "St. Mary's"])
def test_a_path_that_only_the_log_knows_passes_as_answers_spell_it(desk, routed, right):
    keys = {} if routed else {"routing": None}
    desk.configure(
        [fixture("A", {"path": "Roads"})], {"path": "path"}, output_contract=None, **keys
    )
    desk.production.rows.clear()
    desk.week({"Water Leaks": 20, right: 20}).drift("--no-replay")
    ref = next(entry.item.ref for entry in desk.entries() if entry.item.path == "water_leaks")
    desk.review("disagree", ref, "--path", right, *ME)
    assert desk.review("promote").code == 0
    grader, made = Grader(None, desk.suite.spec.routing), desk.suite.fixtures[-1]
    answers = [Answer(json.dumps(say(path))) for path in ("Water Leaks", f"No {right}", right)]
    assert [grader.judge(made, 0, answer).passed for answer in answers] == [False, False, True]
