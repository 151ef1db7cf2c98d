"""What the cells of a table, and the keys of the flat spelling, mean."""

import json
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from cleargate.errors import InputError
from cleargate.files.cells import parse_number
from cleargate.files.document import Document
from cleargate.suite.contract import load_contract
from cleargate.suite.fixture_files import Spelling, find_fixtures, typed_cell

SQL = "SELECT * FROM t WHERE a = 1 OR b = 2"
OPTIONAL = {"anyOf": [{"enum": ["gold", "N/A"]}, {"type": "null"}]}


def contract(fields):
    return load_contract({"properties": fields}, Path()) if fields else None


def read(text, name="f.csv", notes=None, **fields):
    if text is not None:
        Path(name).write_text(text)
    spelling = Spelling(None, contract(fields), None, notes={} if notes is None else notes)
    found = find_fixtures(Document(Path("suite.yaml"), {}), (name,), spelling)
    return [raw.value for raw in found]


def expects(cell, form, notes=None, column="expected_a", **fields):
    text = f'id,input,{column}\nA,x,"{cell.replace(chr(34), 2 * chr(34))}"\n'
    if form == "jsonl":
        text = json.dumps({"id": "A", "input": "x", column: cell})
    return read(text, f"f.{form}", notes, **fields)[0].get("expect", {}).get("a")


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize(
    ("cell", "schema", "rule"),
    [
        ("N/A", {"enum": ["gold", "N/A"]}, {"equals": "N/A"}),
        ("n/a", OPTIONAL, {"equals": "n/a"}),
        ("gold OR N/A", OPTIONAL, {"one_of": ["gold", "N/A"]}),
        ("null", OPTIONAL, {"equals": None}),
        ("null", {"enum": ["null", "set"]}, {"equals": "null"}),
        ("N/A", {"enum": ["gold"]}, None),
        ("N/A", {"type": "number"}, None),
        ("THIS OR THAT", {"enum": ["THIS", "THAT", "THIS OR THAT"]}, {"equals": "THIS OR THAT"}),
        ("<5 OR >9", {"enum": ["<5", ">9"]}, {"one_of": ["<5", ">9"]}),
    ],
)
def test_the_contract_says_whether_a_word_is_a_value(cell, schema, rule, form):
    notes = {}
    assert (expects(cell, form, notes, a=schema), notes) == (rule, {})


@pytest.mark.parametrize("form", ["csv", "jsonl"])
@pytest.mark.parametrize("text", [SQL, "is:open OR is:draft", "Pay by card OR by cash on the day"])
def test_or_in_free_text_is_refused_until_the_key_says_what_was_meant(text, form):
    with pytest.raises(InputError, match="expected_a_equals"):
        expects(text, form, a={"type": "string"})
    assert expects(text, form, column="expected_a_equals") == {"equals": text}


@pytest.mark.parametrize(
    ("cell", "rule"), [("N/A", None), ("cats OR big dogs", {"one_of": ["cats", "big dogs"]})]
)
def test_a_reading_that_no_contract_settles_is_noted(cell, rule):
    notes = {}
    assert expects(cell, "csv", notes) == rule
    assert "expected_a_equals" in "".join(notes)


def test_or_inside_a_json_cell_is_text():
    assert expects('["a OR b"]', "csv", a={"type": "array"}) == {"equals": ["a OR b"]}


def test_a_column_may_give_a_tolerance():
    text = "id;input;expected_a;expected_a_tolerance\nA;x;5,39;0,01\nB;x;7;2,5%\nC;x;;1\n"
    assert [row.get("expect") for row in read(text)] == [
        {"a": {"equals": 5.39, "tolerance": 0.01}},
        {"a": {"equals": 7, "tolerance": "2.5%"}},
        None,
    ]
    [row] = read("id,input,expected_risk_tolerance\nA,x,low\n")
    assert row["expect"] == {"risk_tolerance": {"equals": "low"}}


def test_a_column_finds_its_field_at_any_depth():
    line = {"properties": {"unitPrice": {"type": "string"}}}
    lines = {"anyOf": [{"type": "array", "items": line}, {"type": "null"}]}
    text = "id,input,Expected Lines.0.Unit Price,expected_ID,expected_id\nA,x,5,a,b\n"
    with pytest.raises(InputError, match="both named"):
        read(text)
    [row] = read(text.replace(",expected_id", ",notes"), lines=lines, id={}, ID={"type": "string"})
    assert row["expect"] == {"lines.0.unitPrice": {"equals": "5"}, "ID": {"equals": "a"}}
    assert list(read("id,input,expected_userName\nA,x,a\n")[0]["expect"]) == ["userName"]


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.integers(-(10**30), 10**30), st.sampled_from(["{}", "{}.0", "{:,}.00", " {} "]))
def test_a_whole_number_of_any_length_is_exact(number, form):
    typed = typed_cell(form.format(number), contract({"a": {"type": "integer"}}), "a", parse_number)
    assert (type(typed), typed) == (int, number)


def test_a_number_that_a_spreadsheet_has_cut_is_refused():
    with pytest.raises(InputError, match=r"f\.csv:2: .*has lost"):
        expects("1.23457E+18", "csv", a={"type": "integer"})
    workbook([["id", "input", "expected_a"], ["A", "x", 1234567890123456789]])
    with pytest.raises(InputError, match="has lost"):
        read(None, "f.xlsx")
    assert expects("6.02E+23", "csv", a={"type": "number"}) == {"equals": 6.02e23}


@pytest.mark.parametrize(
    ("separator", "others", "number"),
    [
        (";", ["0,5"], 1200),
        (";", ["1.234,5"], 1200),
        (";", ["0.5"], 1.2),
        (",", ["1,2"], 1.2),
        (",", ["0,5"], None),
        (";", ["0,5", "1.10"], None),
    ],
)
def test_the_files_other_numbers_settle_a_point_before_three_digits(separator, others, number):
    rows = [f'{n}|x|"{cell}"' for n, cell in enumerate(["1.200", *others])]
    text = "\n".join(["id|input|expected_a", *rows]).replace("|", separator)
    if number is None:
        with pytest.raises(InputError, match=r"f\.csv:2: '1\.200'"):
            read(text)
    else:
        assert read(text)[0]["expect"] == {"a": {"equals": number}}


def workbook(rows, *merged):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("f.xlsx")


def test_a_merged_cell_counts_wherever_it_reaches():
    rows = [["A title"], ["id", "input", "expected_a", "expected_b"], ["A", "x", "billing", "p"]]
    rows += [["B", "x"], ["C", "x"], ["D", "x", "both"], [], ["E", "x", None, "q"]]
    workbook([[None, *row] for row in rows], "B1:E1", "D3:D5", "D6:E7", "B6:B7")
    found = [{k: v["equals"] for k, v in row["expect"].items()} for row in read(None, "f.xlsx")]
    assert found == [
        {"a": "billing", "b": "p"},
        {"a": "billing"},
        {"a": "billing"},
        {"a": "both", "b": "both"},
        {"b": "q"},
    ]


@pytest.mark.parametrize("name", ["remarks", "Notes", "Checked by", "Ticket ID", "Kommentar", "#"])
def test_a_column_of_remarks_is_left_out_with_a_note(name):
    notes = {}
    assert read(f"id,input,expected_a,{name}\nA,x,y,z\n", notes=notes) == read(
        "id,input,expected_a\nA,x,y\n"
    )
    assert list(notes) == [f"These columns of f.csv are not used: {name}."]


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        *((slip, "expected_team") for slip in ("expcted_team", "expect_team", "Team", "exp_team")),
        *((slip, "expected_team") for slip in ("team_expected", "expected.team", "min_team")),
        *((slip, "critical") for slip in ("critcal", "Is critical")),
        ("input_text", "input.text"),
        ("tag", "tags"),
        ("must contain", "checks"),
    ],
)
def test_a_column_that_looks_like_a_key_is_refused(name, meant):
    with pytest.raises(InputError, match=rf"(?s)f\.csv:1: .*Did you mean '{meant}'"):
        read(f"id,input,expected_a,{name}\nA,x,y,z\n", team={"type": "string"})
