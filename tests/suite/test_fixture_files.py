import json

import pytest
from openpyxl import Workbook

from cleargate import evaluate, limits
from cleargate.errors import InputError
from cleargate.suite.load import load_suite
from tests.workshop import fixture, say, statuses

INPUT = {"properties": {"text": {"type": "string"}, "score": {"type": "number"}}}
NESTED = """\
- id: 010
  input: {text: "Café; two, please", score: 8.5}
  expect: {path: {one_of: [fast, slow]}, confidence: {min: 0.65}}
  rationale: Either will do.
- id: B
  input: {text: 1.10, score: 3}
  expect: {path: no}
"""
FLAT = [
    {
        "fixture_id": "010",
        "input": {"text": "Café; two, please", "score": 8.5},
        "expected_path": "fast OR slow",
        "expected_confidence_min": 0.65,
        "rationale": "Either will do.",
    },
    {
        "fixture_id": "B",
        "input": {"text": "1.10", "score": 3},
        "expected_path": "no",
        "expected_confidence_min": None,
        "rationale": None,
    },
]
CSV = """\
"fixture_id",input.text,input.score,expected_path,expected_confidence_min,rationale
010,"Café; two, please",8.5,fast OR slow,0.65,Either will do.
B,1.10,3,no,,
"""
SPREADSHEET = """\
Fixtures for the shop;;;;;
;;;;;
Fixture ID;Input.Text;Input.Score; Expected Path ;Expected Confidence Min;Rationale
010;"Café; two, please";8,5;Fast OR Slow;65%;Either will do.
;;;;;
B;1.10;3;No;N/A;
"""


@pytest.fixture
def suite_of(shop):
    def write(name, content, **keys):
        folder = shop([], **keys)
        spec = folder / "suite.yaml"
        spec.write_text(f"{spec.read_text()}fixtures: {name}\n")
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    return write


def meaning(folder):
    return [
        (case.id, case.input, case.paths, case.min_confidence, case.rationale, case.fingerprint)
        for case in load_suite(folder).fixtures
    ]


def test_ids_labels_and_text_stay_as_written(suite_of):
    assert [fields[:5] for fields in meaning(suite_of("f.yaml", NESTED, input_contract=INPUT))] == [
        (
            "010",
            {"text": "Café; two, please", "score": 8.5},
            ("fast", "slow"),
            0.65,
            "Either will do.",
        ),
        ("B", {"text": "1.10", "score": 3}, ("no",), None, ""),
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.json", json.dumps(FLAT)),
        ("f.json", "\ufeff" + json.dumps({"version": "3", "fixtures": FLAT})),
        ("f.jsonl", "\r\n\r\n".join(map(json.dumps, FLAT))),
        ("f.yml", NESTED.encode("utf-16")),
        ("f.csv", CSV),
        ("f.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
        ("F.CSV", SPREADSHEET.encode("cp1252")),
        ("f.tsv", SPREADSHEET.replace(";", "\t").replace("é\t", "é;").encode("utf-16")),
    ],
    ids=["json", "wrapped", "lines", "utf-16", "csv", "mark", "european", "unicode-text"],
)
def test_every_format_and_spelling_gives_the_same_fixtures(suite_of, name, content):
    clean = meaning(suite_of("f.yaml", NESTED, input_contract=INPUT))
    assert meaning(suite_of(name, content, input_contract=INPUT)) == clean


def test_so_does_a_workbook(suite_of):
    clean = meaning(suite_of("f.yaml", NESTED, input_contract=INPUT))
    folder, book = suite_of("f.xlsx", b"", input_contract=INPUT), Workbook()
    book.active.append(CSV.splitlines()[0].replace('"', "").split(","))
    book.active.append(["010", "Café; two, please", 8.5, "fast OR slow", 0.65, "Either will do."])
    book.active.append(["B", "1.10", 3, "no"])
    book.save(folder / "f.xlsx")
    assert meaning(folder) == clean


GOOD = "- {id: A, input: {text: a}, expect: {path: fast}}\n"


@pytest.mark.parametrize(
    ("second", "line", "said"),
    [
        ("- id: B\n  input: {text: b}\n  expeced: {path: fast}", 4, ["fixture B", "'expect'"]),
        ("- id: B\n  input:\n    text: b\n    expect: {path: fast}", 2, ["expect under input"]),
        ("- id: B\n  input: {text: b}", 2, ["fixture B", "nothing to check"]),
        ("- id: B\n  input: {text: b}\n  expect: {}", 2, ["fixture B", "nothing to check"]),
        ("- id: B\n  input: {text: b}\n  expect: {path: {}}", 4, ["fixture B"]),
        ("- id: B\n  input: {text: b}\n  expect: {path: {one_off: [fast]}}", 4, ["'one_of'"]),
        ("- id: B\n  input: {text: b}\n  expect: {path: fsat}", 2, ["Did you mean 'fast'?"]),
        ("- id: B\n  input: {text: b}\n  expect: {pathh: fast}", 2, ["Did you mean 'path'?"]),
        ("- id: B\n  expect: {path: fast}", 2, ["fixture B", "has no input"]),
        ("- id: B\n  input: {txt: b}\n  expect: {path: fast}", 2, ["fixture B", "'text'"]),
        ("- input: {text: b}\n  expect: {path: fast}", 2, ["id is missing"]),
        ("- just text", 2, ["this is not a fixture"]),
        (GOOD, 2, ["also at shop/f.yaml:1"]),
        ("- id: B\n  input: {text: b}\n  input: {text: c}", 4, ["also on line 3"]),
    ],
)
def test_a_slip_names_the_fixture_and_the_line_before_any_call(
    suite_of, model, cli, second, line, said
):
    printed = cli("run", suite_of("f.yaml", GOOD + second))
    assert printed.code == 2
    assert printed.err.startswith(f"error: shop/f.yaml:{line}: ")
    assert [words for words in said if words not in printed.err] == []
    assert model.requests == []


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("f.yaml", "# none yet\n", "shop/f.yaml: the file holds no fixtures"),
        ("f.json", "[]", "holds no fixtures"),
        ("f.csv", "id,input.text,expected_path\n", "holds no fixtures"),
        ("f.json", '[{"id": "A",\n"id": "B"}]', "f.json:2: the key 'id' is also on line 1"),
        ("f.jsonl", json.dumps(fixture("A")) + "\n{oops", "f.jsonl:2: not valid JSON"),
        ("f.csv", "id,input.text,expected_path\nA,a,fast\nA,b,slow", "also at shop/f.csv:2"),
        ("f.csv", "id,input.text,expcted_path\nA,a,fast", "expcted_path"),
        ("f.csv", "id,input.text,expected_path\nA,a,fast\nB,b,", "f.csv:3: fixture B"),
        ("f.csv", "id,input.text,expected_confidence_min\nA,a,65", "a share from 0 to 1"),
        ("f.xlsx", "not a workbook", "f.xlsx"),
        ("f.pdf", "%PDF", "not in a format that holds fixtures"),
    ],
)
def test_a_file_that_cannot_be_used_says_why(suite_of, cli, name, content, said):
    printed = cli("run", suite_of(name, content))
    assert (printed.code, said in printed.err) == (2, True), printed.err


def test_a_selection_that_matches_nothing_lists_what_exists(shop, cli):
    suite = shop([fixture("A", tags=["edge", "core"])])
    assert "Choose from: core, edge." in cli("run", suite, "--tag", "smoke").err
    assert cli("run", suite, "--tag", "edge", "--id", "Z").code == 2


def test_a_partial_run_says_so(shop, cli):
    suite = shop([fixture("A", tags=["edge"]), fixture("B"), fixture("C", "slow")])
    printed = cli("run", suite, "--tag", "edge", "--id", "B")
    assert printed.out.startswith("CLEAR (2 of 3 fixtures)")


def test_too_many_fixtures_are_refused(shop, monkeypatch):
    monkeypatch.setattr(limits, "FIXTURES", 2)
    with pytest.raises(InputError, match="over 2 fixtures"):
        evaluate(shop([fixture(id) for id in "ABC"]))


def test_only_what_decides_an_answers_fate_is_an_edit(shop):
    def of(**more):
        return load_suite(shop([fixture("A", **more)])).fixtures[0].fingerprint

    assert of() == of(tags=["edge"], rationale="Why.") == of(expect={"path": {"equals": "fast"}})
    assert len({of(), of(expect="slow"), of(input={"text": "other"}), of(pin=True)}) == 4


def test_an_id_is_never_a_path(shop, model, tmp_path):
    model.reply = say()
    suite = shop([fixture("../../../out")], name="../../up")
    assert statuses(evaluate(suite, cache=True)) == {"../../../out": "PASS"}
    assert [path.name for path in tmp_path.iterdir()] == ["shop"]
    assert {path.name for path in suite.iterdir()} == {
        ".cleargate",
        "fixtures.yaml",
        "prompts",
        "suite.yaml",
    }


def test_expect_under_input_is_caught_after_a_fixture_with_only_checks(suite_of, cli):
    first = "- {id: A, input: {text: a}, checks: {c: {fields: {path: fast}}}}\n"
    second = "- {id: B, pin: true, input: {text: b, expect: {path: fast}}}\n"
    assert "expect under input" in cli("run", suite_of("f.yaml", first + second)).err


def test_expectations_that_only_look_alike_are_kept_apart(suite_of, model):
    rows = [("A", "1.10"), ("B", "1.1"), ("C", "1.10"), ("D", "true"), ("E", "1")]
    text = "".join(f"- {{id: {id}, input: {{text: a}}, expect: {{v: {v}}}}}\n" for id, v in rows)
    model.reply = say(v="1.10")
    passed = [result.id for result in evaluate(suite_of("f.yaml", text)).fixtures if result.passes]
    assert passed == ["A", "C"]


@pytest.mark.parametrize("command", ["validate", "run"])
def test_a_column_that_is_left_out_is_named(suite_of, cli, command):
    printed = cli(command, suite_of("f.csv", "id,input.text,expected_path,remarks\nA,a,fast,ok"))
    assert (printed.code, "are not used: remarks." in printed.out) == (0, True)
