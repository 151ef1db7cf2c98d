"""Two labels that differ are never taken for one."""

from itertools import combinations
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cleargate.errors import InputError
from cleargate.files.cells import key
from cleargate.suite.checks.matchers import Matcher
from cleargate.suite.contract import load_contract
from cleargate.suite.expectations import expected


def meant(written, labels):
    contract = load_contract({"properties": {"label": {"enum": labels}}}, Path())
    return expected({"label": Matcher(equals=written)}, contract, None).rules["label"]["equals"]


def test_a_sign_is_part_of_a_label():
    labels = ["1", "-1", "+1", ".5", "-.5", "A", "A-", "A+", "A--", "tier 1", "tier -1", "-", "--"]
    labels += ["<5", "<-5", "force", "--force"]
    assert [(a, b) for a, b in combinations(labels, 2) if key(a) == key(b)] == []


@pytest.mark.parametrize(
    "spellings",
    [
        ("-1", "−1", "–1", " \uff0d\uff11 "),
        ("tier 1", "Tier-1", "tier - 1", "TIER_1"),
        ("O-", "o−"),
    ],
)
def test_the_spellings_of_one_label_have_one_key(spellings):
    assert len(set(map(key, spellings))) == 1


@pytest.mark.parametrize(
    ("written", "labels", "label"),
    [
        (-1, ["1", "0", "-1"], "-1"),
        ("a-", ["A", "A-"], "A-"),
        (True, ["True", "true"], "true"),
        (1, ["1", 1], 1),
        ("MW", ["mW", "MW"], "MW"),
    ],
)
def test_an_expectation_takes_the_label_that_was_meant(written, labels, label):
    assert meant(written, labels) == label


@pytest.mark.parametrize(
    ("written", "labels"), [(-1, ["1", "0"]), ("mw", ["mW", "MW"]), (None, ["none", "some"])]
)
def test_a_label_in_doubt_is_refused(written, labels):
    with pytest.raises(InputError):
        meant(written, labels)


def test_text_where_the_contract_has_a_number_is_that_number_or_refused():
    contract = load_contract({"properties": {"n": {"type": "number"}}}, Path())
    assert expected({"n": Matcher(equals="12.5")}, contract, None).rules == {"n": {"equals": 12.5}}
    with pytest.raises(InputError, match="says number"):
        expected({"n": Matcher(equals="$12.5")}, contract, None)


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.lists(st.text("aA1-_ .", min_size=1, max_size=3), min_size=1, max_size=6, unique=True))
def test_every_label_of_a_contract_means_itself(labels):
    assert [meant(label, labels) for label in labels] == labels
