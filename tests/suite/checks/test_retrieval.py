import pytest

from tests.suite.checks.asking import outcome

SOURCES = ({"id": "kb-1", "text": "One."}, {"id": "kb-12", "text": "Two."}, "kb-3", {"id": 4})


@pytest.mark.parametrize(
    ("rule", "said", "passed"),
    [
        ({"found": ["kb-12", "kb-3", 4]}, "Yes.", True),
        ({"found": ["kb-1", "kb-2"]}, "Yes.", False),
        ({"found": "kb-3", "within": 3}, "Yes.", True),
        ({"found": "kb-3", "within": 2}, "Yes.", False),
        ({"first": ["kb-9", "kb-1"]}, "Yes.", True),
        ({"first": "kb-12"}, "Yes.", False),
        ({"cited": "kb-1"}, "Yes. [kb-1]", True),
        ({"cited": ["kb-1", "kb-3"]}, "Yes [Sources: kb-3, kb-1].", True),
        ({"cited": "kb-1"}, "Yes (source: kb-1).", True),
        ({"cited": "kb-1"}, "Yes. [kb-12]", False),
        ({"cited": "kb-1"}, "Yes, says kb-1.", False),
        ({"cited": "kb-9"}, "Yes. [kb-9]", False),
        ({"cited": "kb-1", "field": "cites"}, {"cites": ["kb-3", "kb-1"]}, True),
        ({"cited": "kb-1", "field": "cites"}, {"cites": []}, False),
        ({"refusal": "I don't know."}, " I don’t  know.\n", True),
        ({"refusal": "I don't know."}, "I don't know. Probably 5.", False),
        ({"refusal": "I don't know."}, "I do not know.", False),
        ({"refusal": "I don't know."}, {"reply": "I don't know.", "sources": SOURCES}, True),
    ],
)
def test_rules(rule, said, passed):
    assert outcome({"retrieval": rule}, said, sources=SOURCES).passed is passed


@pytest.mark.parametrize("rule", ["found", "first", "cited"])
def test_an_empty_search_fails_and_passages_without_ids_are_an_error(rule):
    check = {"retrieval": {rule: "a"}}
    assert outcome(check, "Yes. [a]").passed is False
    assert outcome(check, "Yes. [a]", sources=({"text": "a"},)).passed is None
