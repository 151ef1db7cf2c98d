"""An answer that is taken out of a longer text, and values that are easily misread."""

import json

import pytest

import cleargate
from cleargate import limits
from tests.workshop import statuses, write_yaml


@pytest.fixture
def status(tmp_path):
    def of(answer, case, **target):
        (tmp_path / "app.py").write_text(f"def answer(input): return {answer!r}")
        target |= {"python": "app.py:answer"}
        write_yaml(tmp_path / "suite.yaml", {"name": "s", "target": target, "fixtures": "f.json"})
        (tmp_path / "f.json").write_text(json.dumps([{"id": "A", "input": "x", **case}]))
        run = cleargate.evaluate(tmp_path)
        return statuses(run)["A"], " ".join(run.notes)

    return of


@pytest.mark.parametrize(
    ("answer", "extract", "expected"),
    [
        ("Not <answer>3</answer> but <answer>\n4\n</answer>.", {"tag": "answer"}, "PASS"),
        ("I put it in <answer> tags: <answer>4</answer>", {"tag": "answer"}, "PASS"),
        ("<answer>4", {"tag": "answer"}, "CONTRACT_VIOLATION"),
        ("4 it is.\n#### 5", {"pattern": "#### (.+)"}, "REGRESSION"),
    ],
)
def test_the_last_tag_or_match_is_the_answer(status, answer, extract, expected):
    assert status(answer, {"expect": {"$": 4}}, extract=extract)[0] == expected


@pytest.mark.parametrize(
    ("answer", "matcher", "passes"),
    [
        ("The Eiffel tower.", {"equals": "eiffel Tower", "loose": True}, True),
        ("5", {"equals": "-5", "loose": True}, False),
        ("C", {"equals": "C++", "loose": True}, False),
        ("b; a", {"members": ["a", "b"]}, True),
        ("a, b, c", {"members": ["a", "b"]}, False),
        ("none", {"members": []}, True),
        ("none", {"members": ["none"]}, True),
        ("Food, drink", {"members": ["Food, drink"]}, True),
    ],
)
def test_loose_and_members_forgive_only_the_form(status, answer, matcher, passes):
    assert (status(answer, {"expect": {"$": matcher}})[0] == "PASS") == passes


def test_a_forbidden_number_is_found_at_the_start_of_an_address(status):
    case = {"checks": {"private": {"text": {"lacks": 192.168}}}}
    assert status("It is at 192.168.1.15", case)[0] == "REGRESSION"


def test_a_flat_null_is_said_to_check_nothing(status):
    case = {"expected_team": "a", "expected_order": None}
    assert "is null, it is not checked" in status('{"team": "a", "order": 7}', case)[1]


def test_a_slow_pattern_for_a_column_is_refused_at_its_row(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(limits, "PATTERN_SECONDS", 0.01)
    (tmp_path / "app.py").write_text("def answer(input): return 'a'")
    (tmp_path / "rows.csv").write_text(f"text,answer\nfirst,a\nsecond,{'a' * 200}b\n")
    expect = {"$": {"column": "answer", "pattern": "^(a|aa)+$"}}
    dataset = {"file": "rows.csv", "input": "text", "expect": expect}
    spec = {"name": "s", "target": {"python": "app.py:answer"}, "datasets": [dataset]}
    write_yaml(tmp_path / "suite.yaml", spec)
    printed = cli("run", tmp_path)
    assert printed.code == 2
    assert "rows.csv:3: in answer, /^(a|aa)+$/ took over" in printed.err
