import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cleargate.model.trace import ToolCall
from cleargate.suite.checks.text import invented_figures
from tests.suite.checks.asking import answer, outcome, outcome_of_turns

CHECK = {"text": {"no_invented_figures": True}}


@pytest.mark.parametrize(
    ("said", "source"),
    [
        ("It costs $12.50.", 12.5),
        ("Es kostet 12,50 €.", 12.5),
        ("$1,234.50", 1234.5),
        ("1.234,50 €", "EUR1,234.50"),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("1,234", 1234),
        ("1,234", 1.234),
        ("₹12,34,567", 1234567),
        ("1,000,000", "1 million"),
        ("1.2k", 1200),
        ("25%", 0.25),
        ("25 percent", "25%"),
        (".5 seconds", 0.5),
        ("0.00001", 1e-05),
        ("1e-3", 0.001),
        ("−5 °C", -5),
        ("5 under", -5),
        ("5-10 days", "from 5 to 10 days"),
        ("8GB", "8 GB"),
        ("thirty days", 30),
        ("21 days", "twenty-one days"),
        ("two ways, and no one knows", "nothing"),
        ("٣٠", 30),
        ("20 m²", 20),
        ("25.12.2026", "2026-12-25"),
        ("sizes 1,2,3", "1, 2 or 3"),
        ("sizes 100 200", "100 or 200"),
        ("the A100", "an a100 card"),
        ("1. Open it.\n2. Close it.", "nothing"),
    ],
)
def test_a_figure_is_found_however_it_is_written(said, source):
    assert invented_figures(said, [source]) == []


@pytest.mark.parametrize(
    ("said", "source", "figure"),
    [
        ("It costs $12.", 12.5, "12"),
        ("It costs $8.", 28, "8"),
        ("It costs $125.", 12.5, "125"),
        ("12,50 €", 1250, "12,50"),
        ("0,500", 500, "0,500"),
        ("$234", "$1,234", "234"),
        ("$50", "$12.50", "50"),
        ("5 million", 5, "5 million"),
        ("5k", 5, "5k"),
        ("-5 °C", 5, "-5"),
        ("It costs $100.", "the A100", "100"),
        ("the A200", "the A100", "200"),
        ("5-12 days", "5 to 10 days", "12"),
        ("thirty", 20, "thirty"),
        ("seven days", 5, "seven days"),
        ("two hundred", 2, "two hundred"),
        ("It takes\n30. That is all.", 20, "30"),
        ("12345678901234567890123456789012", 12345678901234567890123456789013, None),
    ],
)
def test_a_near_miss_is_invented(said, source, figure):
    assert invented_figures(said, [source]) == [figure or said]


@seed(1)
@settings(max_examples=60, deadline=None, database=None)
@given(st.integers(1, 10**11), st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_matches_itself_and_not_the_next_cent(cents, marks):
    written = f"{cents // 100:,}.{cents % 100:02}".translate(str.maketrans(",.", marks))
    assert invented_figures(f"It is {written} now.", [cents / 100]) == []
    assert invented_figures(f"It is {written} now.", [(cents + 1) / 100]) == [written]


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.text("0123456789.,' -%ekM\n٣", max_size=20))
def test_any_text_is_a_source_for_its_own_figures(text):
    assert invented_figures(text, [text]) == []


def test_passages_and_results_are_sources_but_ids_scores_and_arguments_are_not():
    evidence = {
        "sources": ({"id": 77, "text": "It takes 5 days.", "score": 9},),
        "tool_calls": (ToolCall("price", {"guess": 40}, {"offers": [{"price": 12.5}]}),),
    }
    assert outcome(CHECK, "5 days [77] and $12.50 [1].", **evidence).passed is True
    found = outcome(CHECK, "77 days, 9 items and $40 [3].", **evidence)
    assert found.reason == "no source or tool result has the answer's 77, 9, 40, 3"


def test_a_number_in_a_json_answer_is_a_figure_too():
    assert outcome(CHECK, {"price": 12}).passed is False


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"allow": [24, 7]}, "Open 24/7."),
        ({"from_input": True}, "Not $99."),
        ({"rounding": True}, "12.3 or 12"),
    ],
)
def test_options_widen_what_counts(options, said):
    given = {"input": "Is it $99?", "sources": ("12.34 ms",)}
    assert outcome(CHECK, said, **given).passed is False
    assert outcome({"text": {"no_invented_figures": options}}, said, **given).passed is True


def test_rounding_is_only_to_the_nearest():
    assert invented_figures("12.4 or 13 or 10", [12.34], rounding=True) == ["12.4", "13", "10"]


def test_an_earlier_turns_result_is_a_source_but_its_answer_is_not():
    first = ("Price?", answer("$12, or $30.", tool_calls=(ToolCall("price", result=12),)))
    assert outcome_of_turns(CHECK, [first, ("Again?", answer("$12."))]).passed is True
    assert outcome_of_turns(CHECK, [first, ("Again?", answer("$30."))]).passed is False


@pytest.mark.parametrize(
    ("said", "evidence", "figures"),
    [
        ("€49", ["It is $49."], ["€49"]),
        ("49 pounds", ["USD 49"], ["49 pounds"]),
        ("49%", ["$49"], ["49%"]),
        ("$20", ["20% off"], ["$20"]),
        ("€49", [49, "USD"], ["€49"]),
        ("49 dollars", [49, "USD"], []),
        ("5 pounds, 5% more", [5, "USD"], []),
        ("€49", ["$49, or 49 EUR"], []),
        ("$49", ["49 CAD"], []),
        ("49", ["$49"], []),
        ("€10 to €20", ["10-20 €"], []),
    ],
)
def test_an_amount_is_no_source_for_one_in_another_currency(said, evidence, figures):
    assert invented_figures(said, evidence) == figures
    assert invented_figures(said, evidence, rounding=True) == figures
