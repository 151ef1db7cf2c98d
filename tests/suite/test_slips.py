"""Slips in a fixture that would leave a rule unable to fail."""

from pathlib import Path

import pytest

from cleargate.errors import InputError
from cleargate.suite.load import load_suite


def fixtures(name, text):
    Path(name).write_text(text)
    Path("suite.yaml").write_text(f"{{name: x, target: {{python: 'a.py:f'}}, fixtures: {name}}}")
    return load_suite(".").fixtures


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        (r'input: x, checks: {c: {text: {lacks_pattern: "\bfree\b"}}}', "single quotes"),
        ("input: x, expect: {labels: {excludes: {pattern: spam}}}", "values, not matchers"),
        ("turns: [{input: x, checks: {c: {turns: every, text: {lacks: z}}}}]", "has turns"),
        ("input: x, expected_a: b, expect.a: c", "expects a twice"),
    ],
)
def test_it_is_refused(keys, said):
    with pytest.raises(InputError, match=said):
        fixtures("f.yaml", f"- {{id: a, {keys}}}")


def test_a_bound_with_no_field_is_on_the_whole_answer():
    [case] = fixtures("f.csv", "id,input,expected_min,expected_max\na,x,1,3\n")
    assert [check.name for check in case.checks] == ["answer"]


def test_half_a_character_in_a_json_file_is_named():
    with pytest.raises(InputError, match=r"f\.jsonl:2: .*half of a Unicode character"):
        fixtures("f.jsonl", '{"input": "\\ud83d\\ude00"}\n{"input": "\\ud83d"}')
