"""The streaming reader follows the table reader's rules, wherever a block happens to end."""

import csv
import io
from datetime import UTC, datetime
from unittest import mock
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files import text as text_files
from cleargate.files.stream import stream_table
from cleargate.files.times import UNREADABLE, Times
from tests.files.test_table import CELLS, SAVED

COLUMNS = {"id": "id", "note": "note", "score": "score"}


def stream(folder, data, block=text_files.BLOCK_BYTES):
    """The rows, their lines, and the broken rows."""
    path = folder / "stream.csv"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    with mock.patch.object(text_files, "BLOCK_BYTES", block):
        batches = list(stream_table(path, COLUMNS, pytest.fail))
    rows, lines = [], []
    for batch in batches:
        found = pa.table(dict(batch.columns)).to_pylist()
        rows += [list(row.values()) for row in found]
        lines += [int(batch.place(row).rpartition(":")[2]) for row in range(len(found))]
    return rows, lines, [fault for batch in batches for fault in batch.broken]


@pytest.mark.parametrize("way", SAVED)
def test_a_stream_reads_the_same_however_it_was_saved(tmp_path, way):
    rows, _, broken = stream(tmp_path, SAVED[way])
    assert (rows, broken) == (CELLS, [])


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    notes=st.lists(st.text('ab é,;\n"', max_size=30), min_size=1, max_size=20),
    block=st.integers(40, 200),
    ending=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_rows_and_lines_survive_any_cut_between_blocks(
    tmp_path_factory, notes, block, ending, encoding
):
    written = [[f"{number:03}", note, "1"] for number, note in enumerate(notes)]
    text = io.StringIO()
    csv.writer(text, lineterminator=ending).writerows([list(COLUMNS), *written])
    starts = [2 + n + "".join(notes[:n]).count("\n") for n in range(len(notes))]
    read = stream(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding), block)
    assert read == (written, starts, [])


@pytest.mark.parametrize("block", [25, 1000])
def test_an_unclosed_quote_costs_only_its_own_row(tmp_path, block):
    text = 'id,note,score\n1,"open,1\n2,5" disk,1\n3,"a, b",1\n4,"open,1\n5,c,1\n'
    rows, lines, broken = stream(tmp_path, text, block)
    assert ([row[1] for row in rows], lines) == (['5" disk', "a, b", "c"], [3, 4, 6])
    assert [fault.rpartition("csv:")[2][0] for fault in broken] == ["2", "5"]


def test_bad_rows_in_a_large_block_keep_their_lines(tmp_path):
    rows = [f'{n},"{"a, b" * 20}\nc",1{",extra" * (n % 2500 == 7)}\n' for n in range(6000)]
    (tmp_path / "large.csv").write_text("id,note,score\n" + "".join(rows))
    batches = list(stream_table(tmp_path / "large.csv", COLUMNS, pytest.fail))
    ids = [int(cell) for batch in batches for cell in batch.columns["id"].to_pylist()]
    assert ids == [n for n in range(6000) if n not in (7, 2507, 5007)]
    lines = [fault.split(":")[-2] for batch in batches for fault in batch.broken]
    assert lines == ["16", "5016", "10016"]


def test_an_endless_line_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ROW_BYTES", 100)
    with pytest.raises(InputError, match="a line is longer than the limit"):
        stream(tmp_path, "id,note,score\n" + "x" * 500, 50)


def wall_clock(*texts, order=None):
    column = pa.array(texts)
    times = Times(ZoneInfo("Europe/Berlin"), order, "date_order", lambda: [column])
    return [
        None if at == UNREADABLE else f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S}"
        for at in times.read(column, str).tolist()
    ]


@pytest.mark.parametrize(
    "text",
    [
        "2026-12-13T22:30:00Z",
        "2026-12-13T22:30:00.123456Z",
        "2026-12-14 04:00:00+05:30",
        "2026-12-13 17:30:00 -0500",
        "2026-12-13 22:30:00 UTC",
        "2026-12-13 23:30",
        " 2026/12/13 23:30:00 CET",
        "13.12.2026 23:30",
        "13/12/26 23:30",
        "12/13/2026, 11:30:00 PM",
        "Dec 13, 2026 at 11:30 p.m.",
        "13-Dec-2026 23:30",
        "Sun, 13 Dec 2026 22:30:00 GMT",
        "Sun Dec 13 2026 23:30:00 GMT+0100 (Central European Standard Time)",
        "1797201000",
        "1797201000000",
        "46369.9791666667",
    ],
)
def test_a_time_reads_the_same_in_any_spelling(text):
    assert wall_clock(text) == ["2026-12-13 23:30:00"]
    assert wall_clock("soon", text) == [None, "2026-12-13 23:30:00"]


@pytest.mark.parametrize(
    "text",
    ["", "0", "2026-02-30", "2026-12-13 25:00", "2026-12-13 10:00 CST", "1970-01-01", "1.8E+12"],
)
def test_what_is_no_certain_time_is_unreadable(text):
    assert wall_clock(text) == [None]


def test_a_later_date_settles_the_order():
    assert wall_clock("03/04/2026", "04/13/2026")[0] == "2026-03-04 00:00:00"
    assert wall_clock("03/04/2026", "13/04/2026")[0] == "2026-04-03 00:00:00"


def test_dates_in_both_orders_are_refused():
    with pytest.raises(InputError, match="'04/13/2026' is month first, but '13/04/2026' is day"):
        wall_clock("13/04/2026", "04/13/2026")
    with pytest.raises(InputError, match="but date_order is day_first"):
        wall_clock("04/13/2026", order="day_first")
