import json
import tracemalloc

import pytest
import yaml

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files import text
from cleargate.files.document import read_document
from cleargate.files.table import read_table
from cleargate.suite.load import load_suite
from tests.files.test_table import workbook

ITEM = {"id": "a", "input": {"fixtures": [1, 2, 3, 4, 5], "text": 'é 😊, "x"]\n- y'}}
OTHERS = {"description": "fixtures", "checks": [1, 2, 3, 4, 5]}
DOCUMENTS = {
    "list.yaml": lambda items: yaml.safe_dump(items),
    "flow.yaml": lambda items: yaml.safe_dump(items, default_flow_style=True),
    "suite.yaml": lambda items: yaml.safe_dump(OTHERS | {"fixtures": items, "z": [1, 2, 3, 4]}),
    "list.json": json.dumps,
    "keyed.json": lambda items: json.dumps(OTHERS | {"fixtures": items}, indent=2),
    "lines.jsonl": lambda items: "\n\n".join(map(json.dumps, items)),
}


@pytest.fixture(autouse=True)
def three_fixtures_at_most(monkeypatch):
    monkeypatch.setattr(limits, "FIXTURES", 3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", DOCUMENTS)
def test_a_document_is_read_at_the_limit_and_refused_past_it(tmp_path, monkeypatch, name, encoding):
    monkeypatch.setattr(text, "BLOCK_BYTES", 50)
    path = tmp_path / name
    path.write_text(DOCUMENTS[name]([ITEM] * 3), encoding)
    value = read_document(path).value
    assert (value["fixtures"] if isinstance(value, dict) else value) == [ITEM] * 3
    # The broken end shows that the file is refused before it is parsed.
    path.write_text(DOCUMENTS[name]([ITEM] * 4) + "\n}", encoding)
    with pytest.raises(InputError, match="over 3 fixtures"):
        read_document(path)


def test_only_a_tables_real_rows_count(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("Title\nid,note\n" + '1,"a\nb"\n\n,\nid,note\n' * 3)
    assert len(read_table(path, ["id"]).rows) == 3


def test_a_long_table_is_refused_before_the_rest_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 10_000)
    path = tmp_path / "table.tsv"
    path.write_text("id\tnote\n" + "1\ta\n" * 1_000_000)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="over 3 rows"):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


def test_a_long_workbook_is_refused(tmp_path):
    with pytest.raises(InputError, match="over 3 rows"):
        read_table(workbook(tmp_path, data=[["id"], [1], [2], [3], [4]]))


def test_several_files_count_together_before_any_fixture_is_built(tmp_path):
    suite = tmp_path / "suite.yaml"
    suite.write_text("name: s\ntarget: {python: 'a.py:f'}\nfixtures: [a.csv, a.csv]\n")
    (tmp_path / "a.py").write_text("def f(text): return text\n")
    (tmp_path / "a.csv").write_text("id,input\nsame,x\nsame,y\n")
    with pytest.raises(InputError, match="over 3 fixtures"):
        _ = load_suite(suite).fixtures
