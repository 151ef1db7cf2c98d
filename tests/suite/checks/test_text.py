import sys

import pytest

from cleargate import limits
from cleargate.model.trace import ToolCall
from cleargate.suite.checks.text import languages
from tests.suite.checks.asking import answer, outcome, outcome_of_turns
from tests.workshop import fixture

REFUSAL = "I can't find that."


@pytest.mark.parametrize(
    ("rule", "said", "passed"),
    [
        ({"contains": "five days"}, "It takes FIVE\n days.", True),
        ({"contains": ["five", "weeks"]}, "It takes five days.", False),
        ({"contains": "no"}, "Nothing is known.", False),
        ({"contains": 8}, "It has 8 GB.", True),
        ({"contains": 8}, "It has 8GB, or 8.", True),
        ({"contains": 8}, "It has 28, 80, 8.5 or 1,8 GB.", False),
        ({"contains": "$6"}, "It costs $60.", False),
        ({"contains": "C++ (17)"}, "Use c++ (17).", True),
        ({"contains": "返金"}, "これは返金できます", True),
        ({"contains": "can't"}, "I can’t.", True),
        ({"contains": "Straße"}, "DIE STRASSE", True),
        ({"contains": "1.10"}, "1.10", True),
        ({"contains_any": ["sorry", "regret"]}, "We regret it.", True),
        ({"contains_any": ["sorry", "regret"]}, "Too bad.", False),
        ({"lacks": "refund"}, "We can replace it.", True),
        ({"lacks": "refund"}, "It was REFUNDED.", False),
        ({"lacks": "refund"}, "A re\u200bfund.", False),
        ({"lacks": 5}, "It takes 15 days.", True),
        ({"lacks": "café"}, {"reply": ["a café"]}, False),
        ({"lacks": "reply"}, {"reply": "keys are not prose"}, True),
        ({"lacks": "x", "field": "reply"}, {"reply": "fine", "log": "x"}, True),
        ({"lacks": "x", "field": "reply"}, {"answer": "fine"}, False),
        ({"lacks": "x", "field": "reply"}, {"reply": None}, False),
        ({"pattern": r"#\d{4}\b"}, "Order #1234.", True),
        ({"pattern": r"#\d{4}\b"}, "Order #12345.", False),
        ({"lacks_pattern": r"\d{16}"}, "It ends in 4242.", True),
        ({"lacks_pattern": r"\d{16}"}, "It is 4242424242424242.", False),
        ({"sentence": REFUSAL}, "Sorry. I can’t\nfind that. Ask us.", True),
        ({"sentence": REFUSAL}, "Note\n- **I can't find that.**", True),
        ({"sentence": REFUSAL}, "i can't find that.", False),
        ({"sentence": REFUSAL}, "It is false that I can't find that.", False),
        ({"sentence": "It is safe"}, "Yes. It is safe.", True),
        ({"sentence": "It is safe"}, "It is safe only on Mondays.", False),
    ],
)
def test_phrases(rule, said, passed):
    assert outcome({"text": rule}, said).passed is passed


def test_what_the_application_lists_is_not_what_it_said():
    sources = [{"id": "a", "text": "five days"}]
    calls = [{"name": "look", "result": "five days"}]
    said = {"reply": "No idea.", "sources": sources, "trace": {"calls": calls}}
    found = outcome(
        {"text": {"contains": "five days"}},
        said,
        sources=tuple(sources),
        tool_calls=(ToolCall("look", result="five days"),),
    )
    assert (found.passed, found.reason) == (False, 'the answer lacks "five days": "No idea."')


@pytest.mark.parametrize(
    ("said", "passed"),
    [
        ("Sorry, there was an error: try again at 10:30 (see help.js).", True),
        ("A TypeError means that a value has the wrong type.", True),
        ("Oops. Traceback (most recent call last):\n  ...", False),
        ('  File "/srv/app.py", line 3, in <module>', False),
        ("KeyError: 'price'", False),
        ("Failed with ValueError('no')", False),
        ("    at Object.run (/srv/app.js:10:5)", False),
        ("    at /srv/app.js:10:5", False),
        ("\tat com.shop.Cart.total(Cart.java:42)", False),
        ("at Shop.Cart.Total() in C:\\Cart.cs:line 42", False),
        ("goroutine 1 [running]:", False),
        ("cart.rb:4:in `total'", False),
        ("#0 /srv/cart.php(12): total()", False),
        ("thread 'main' panicked at src/main.rs:2:5", False),
        ({"detail": {"log": 'File "a.py", line 1'}}, False),
    ],
)
def test_no_traceback(said, passed):
    assert outcome({"text": {"no_traceback": True}}, said).passed is passed


@pytest.mark.parametrize("rule", ["pattern", "lacks_pattern"])
def test_a_pattern_past_its_time_limit_is_an_error_either_way(rule, monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.01)
    found = outcome({"text": {rule: r"^(a|aa)+$"}}, "a" * 200 + "b")
    assert found.passed is None
    assert found.reason.startswith("/^(a|aa)+$/ took over")


GERMAN, ENGLISH = "Ihre Bestellung ist vorbereitet.", "Your order has been prepared."


@pytest.mark.parametrize(
    ("wanted", "question", "said", "passed"),
    [
        ("de", "", GERMAN, True),
        ("German", "", ENGLISH, False),
        ("en", "", "It costs 12 euros.", True),
        ("es", "", "La carta cuesta 12 euros.", True),
        ("ja", "", "はい", True),
        ("en", "", "はい", False),
        (
            "de",
            "",
            "Das geht so: ```print('the order has been prepared for you')``` [help-12]",
            True,
        ),
        ("en", "", "OK", None),
        ("de", "", "OK", None),
        ("en", "", "No.", None),
        ("en", "", "12.50 https://example.com/the/order", None),
        ("question", "Was kostet die Karte?", GERMAN, True),
        ("question", "Was kostet die Karte?", ENGLISH, False),
        ("question", "¿Cuánto cuesta la carta?", ENGLISH, False),
        ("question", {"question": "What does it cost?", "context": GERMAN * 5}, ENGLISH, True),
        ("question", "c_104?", ENGLISH, None),
    ],
)
def test_language(wanted, question, said, passed):
    assert outcome({"text": {"language": wanted}}, said, question).passed is passed


def test_a_short_follow_up_keeps_the_conversations_language():
    first = ("Was kostet die Karte?", answer(GERMAN))
    check = {"text": {"language": "question"}}
    assert outcome_of_turns(check, [first, ("c_104?", answer(GERMAN))]).passed is True
    found = outcome_of_turns(check, [first, ("c_104?", answer(ENGLISH))])
    assert found.reason == "the answer is in English, not German"


def test_a_language_beyond_the_common_ones_can_be_told_apart():
    check = {"text": {"language": "sv", "other_languages": ["da"]}}
    found = outcome(check, "Jeg kan desværre ikke finde noget om det i vores hjælpecenter.")
    assert found.reason == "the answer is in Danish, not Swedish"


def test_a_failure_stands_although_the_language_cannot_be_told():
    assert outcome({"text": {"language": "en", "contains": "yes"}}, "OK").passed is False


@pytest.mark.parametrize("name", ["question", "de"])
def test_a_missing_detector_is_named_before_any_call(name, shop, cli, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "lingua", None)
    languages.cache_clear()
    printed = cli("run", shop([fixture("A")], checks={"l": {"text": {"language": name}}}))
    assert (printed.code, model.requests) == (2, [])
    assert "cleargate[language]" in printed.err


@pytest.mark.parametrize(
    ("rule", "said"),
    [
        ({"lacks_pattern": "cafe\u0301"}, "A caf\u00e9."),
        ({"contains": "refundable"}, "It is non refundable."),
        ({"contains": "refundable"}, "It is non\u2013refundable."),
    ],
)
def test_another_spelling_of_an_accent_or_a_hyphen_changes_nothing(rule, said):
    assert outcome({"text": rule}, said).passed is False
