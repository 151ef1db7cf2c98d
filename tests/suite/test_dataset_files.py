"""Reading a dataset's file into rows."""

import gzip
import json
import subprocess
import sys
from collections import Counter

import pytest

from cleargate.errors import InputError
from cleargate.model.answer import Answer
from cleargate.suite.fixture import NO_LABEL
from cleargate.suite.grading import Grader
from cleargate.suite.load import load_suite
from tests.workshop import write_yaml

DATASET = {"input": {"text": "text"}, "expect": {"intent": "category"}, "label": "intent"}
CSV = 'text,category\nWhere is my card?,card\n"\nLost it, help",lost\n+6 weeks,a OR b\n007,N/A\n'
ROWS = [("Where is my card?", "card"), ("\nLost it, help", "lost")]
ROWS += [("+6 weeks", "a OR b"), ("007", "N/A")]
RECORDS = [{"text": text, "category": label} for text, label in ROWS]


@pytest.fixture
def read(tmp_path):
    def read(text, file="test.csv", suite=None, **keys):
        (tmp_path / file).write_text(text)
        spec = {"name": "s", "target": {"python": "app.py:f"}, **(suite or {})}
        write_yaml(tmp_path / "suite.yaml", spec | {"datasets": [{"file": file} | DATASET | keys]})
        return load_suite(tmp_path).fixtures

    return read


def numbered(count, label=lambda n: f"c{n % 3}"):
    return "text,category\n" + "".join(f"row {n},{label(n)}\n" for n in range(count))


def test_cells_are_taken_as_written(read):
    rows = read(CSV)
    assert [(row.input["text"], row.label) for row in rows] == ROWS
    assert rows[2].expected == 'intent: "a OR b"'
    assert {row.tags for row in rows} == {("test",)}


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("test.json", json.dumps(RECORDS)),
        ("test.json", json.dumps({"version": 1, "splits": ["test"], "data": RECORDS})),
        (
            "test.json",
            json.dumps({name: [record[name] for record in RECORDS] for name in RECORDS[0]}),
        ),
        ("test.jsonl", "\n".join(map(json.dumps, reversed(RECORDS)))),
        ("test.csv", CSV.replace("text,category", "Text , Category")),
    ],
)
def test_a_row_is_the_same_in_any_format_and_order(read, file, text):
    assert {row.id: row.input for row in read(text, file)} == {r.id: r.input for r in read(CSV)}


def test_one_column_can_be_the_whole_input_and_a_dotted_name_reaches_into_json(read):
    text = json.dumps([{"q": "2+2?", "answers": [{"text": "four"}]}])
    [row] = read(text, "qa.json", input="q", expect="answers.0.text", label=None)
    assert (row.input, row.expected, row.gating) == ("2+2?", "four", ("answer",))


def test_contracts_type_the_cells_and_spell_the_labels(read):
    suite = {
        "input_contract": {"type": "object", "properties": {"text": {"type": "integer"}}},
        "output_contract": {"type": "object", "properties": {"intent": {"enum": ["card_lost"]}}},
    }
    rows = read("text,category\n7,Card lost\n8,card_lost\n7,card_lost\n", suite=suite)
    assert [(row.input["text"], row.label) for row in rows] == [(7, "card_lost"), (8, "card_lost")]


def test_blank_and_repeated_rows_are_left_out_and_counted(read):
    rows = read("text,category\na,x\na,x\na,x\na,y\nb,\n,x\nc,x\n")
    assert [(row.input["text"], row.label) for row in rows] == [("a", "x"), ("a", "y"), ("c", "x")]
    assert [note.rpartition(" ")[2] for note in rows[0].dataset.notes] == ["2", "2", "1"]


def test_published_ids_are_used_only_if_they_tell_the_rows_apart(read):
    assert [row.id for row in read("ID,text,category\n7,a,x\n9,b,x\n")] == ["7", "9"]
    assert len({row.id for row in read("id,text,category\n7,a,x\n7,b,x\n")} - {"7"}) == 2


def test_a_sample_is_spread_over_the_labels_and_keeps_its_rows_as_it_grows(read):
    text = numbered(200, lambda n: "rare" if n < 2 else f"c{n % 2}")
    small, large = read(text, rows=22), read(text, rows=60)
    assert Counter(row.label for row in small) == {"rare": 2, "c0": 10, "c1": 10}
    assert {row.id for row in small} < {row.id for row in large}
    assert max(int(row.input["text"].split()[1]) for row in small) > 100
    header, *lines = text.splitlines()
    shuffled = read("\n".join([header, *sorted(lines)]), rows=22)
    assert {row.id for row in shuffled} == {row.id for row in small}
    assert len(read(text, rows=999)) == 200


def test_adding_a_dataset_does_not_drop_the_default_file_of_fixtures(read, tmp_path):
    write_yaml(tmp_path / "fixtures.yaml", [{"id": "A", "input": "a", "expect": "b"}])
    assert [row.id for row in read(CSV) if not row.dataset] == ["A"]


@pytest.mark.parametrize(
    ("text", "keys", "said"),
    [
        (CSV, {"expect": {"intent": "categry"}}, ["suite.yaml:5", "'categry'", "category"]),
        (CSV, {"label": "category"}, ["suite.yaml", "Write label: intent"]),
        (CSV, {"rows": 0}, ["rows"]),
        (CSV, {"expect": {}, "label": None}, ["test.csv:2", "nothing to check"]),
        ("text,category\n", {}, ["no rows"]),
        ("text,category\na,\n", {}, ["no row of test.csv"]),
        ("%PDF-1.4\n", {"file": "test.pdf"}, ["test.pdf", "no rows"]),
        ('[{"text": "a", "category": ["x"]}]', {"file": "t.json"}, ["t.json:1", "a list"]),
        ('{"text": "a", "category": "x"}\n3', {"file": "t.jsonl"}, ["t.jsonl:2", "not a row"]),
        ('{"train": [{}], "test": [{}]}', {"file": "t.json"}, ["train", "test"]),
        (
            CSV,
            {"suite": {"output_contract": {"properties": {"intent": {"enum": ["card"]}}}}},
            ["test.csv:3", "lost"],
        ),
    ],
)
def test_bad_input_says_where_and_why(read, text, keys, said):
    with pytest.raises(InputError) as raised:
        read(text, **keys)
    assert [label for label in said if label not in str(raised.value)] == []


def test_init_starts_from_a_file_and_guesses_its_columns(cli, tmp_path):
    lines = [f"{n},{'card' if n % 2 else '{{ fee'},about a card no. {n}\n" for n in range(12)]
    (tmp_path / "mine.csv").write_text("n,kind,${said}\n" + "".join(lines))
    assert cli("init", "s", "--dataset", "mine.csv").code == 0
    rows = load_suite(tmp_path / "s").fixtures
    assert (rows[0].input, rows[0].label) == ({"text": "about a card no. 0"}, "{{ fee")
    assert "answer: 50.0%" in cli("baseline", "s").out
    assert cli("run", "s").out.startswith("CLEAR  s")
    assert cli("init", "m", "--dataset", "mine.csv", "--model", "openai/x").code == 0
    assert "- {{ fee" in cli("validate", "m", "--show", rows[0].id).out
    refused = cli("init", "t", "--dataset", "mine.csv", "--expect", "kinds")
    assert (refused.code, (tmp_path / "t").exists()) == (2, False)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("test.csv", "text,category\na,2\nb,-2\n"),
        ("test.csv", "text,category\na,2.0\nb,-2.0\n"),
        ("test.json", '[{"text": "a", "category": " 2"}, {"text": "b", "category": -2}]'),
    ],
)
def test_a_class_code_is_one_label_as_text_and_as_a_number(read, file, text):
    row, _ = read(text, file)
    said = ("2", '"2"', "-2", '"-2"', "7", "[2]")
    draws = [Grader().judge(row, 0, Answer(f'{{"intent": {label}}}')) for label in said]
    assert [draw.passed for draw in draws] == [True, True, False, False, False, False]
    assert [draw.label for draw in draws] == ["2", "2", "-2", "-2", NO_LABEL, NO_LABEL]


@pytest.mark.parametrize("name", ["rows.csv", "rows.jsonl.gz"])
def test_reading_a_small_suite_does_not_import_pyarrow(tmp_path, name):
    text = "text,gold\na,b\n" if name == "rows.csv" else '{"text": "a", "gold": "b"}\n'
    pack = gzip.compress if name.endswith(".gz") else bytes
    (tmp_path / name).write_bytes(pack(text.encode()))
    (tmp_path / "app.py").write_text("def answer(input): return 'b'")
    datasets = [{"file": name, "input": "text", "expect": "gold"}]
    spec = {"name": "s", "target": {"python": "app.py:answer"}, "datasets": datasets}
    write_yaml(tmp_path / "suite.yaml", spec)
    program = "import sys; from cleargate.suite.load import load_suite; load_suite('.').fixtures\n"
    program += "print('pyarrow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


@pytest.mark.parametrize(("loose", "classes"), [(False, {"mW", "MW"}), (True, {"MW"})])
def test_labels_of_like_spelling_are_one_only_if_loose(read, loose, classes):
    expect = {"intent": {"column": "category", "loose": loose}}
    rows = read("text,category\na,mW\nb,MW\nc,MW\n", expect=expect)
    assert {row.label for row in rows} == classes
    assert "MW / mW" in rows[0].dataset.notes[-1]


def test_a_label_may_be_a_number_of_the_contract(read):
    contract = {"properties": {"intent": {"enum": [-1, 0, 1]}}}
    rows = read("text,category\na,-1\nb,1\n", suite={"output_contract": contract})
    assert [row.label for row in rows] == ["-1", "1"]


def test_a_list_of_columns_gives_keys_of_the_same_names(tmp_path):
    (tmp_path / "rows.csv").write_text("text,country,note,team\nlate,NL,unused,shipping\n")
    (tmp_path / "app.py").write_text("def answer(input): return {}")
    datasets = [{"file": "rows.csv", "input": ["text", "country"], "expect": ["team"]}]
    spec = {"name": "s", "target": {"python": "app.py:answer"}, "datasets": datasets}
    write_yaml(tmp_path / "suite.yaml", spec)
    [row] = load_suite(tmp_path).fixtures
    assert row.input == {"text": "late", "country": "NL"}
    assert row.gating == ("team",)
