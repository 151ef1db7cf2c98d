import csv
import io
import subprocess
import sys
import zipfile
from datetime import date, datetime

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cleargate import limits
from cleargate.errors import InputError
from cleargate.files.cells import key, parse_number
from cleargate.files.table import read_table

CLEAN = "id,note,score\n007,café,0.5\n010,b c,0.75\n"
CELLS = [["007", "café", "0.5"], ["010", "b c", "0.75"]]


def read(tmp_path, data, wanted=("id", "score")):
    path = tmp_path / "table.csv"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_table(path, wanted)


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "table.xlsx")
    return tmp_path / "table.xlsx"


SAVED = {
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-be"),
    "windows-1252": CLEAN.encode("cp1252"),
    "mark before a quote": "\ufeff" + CLEAN.replace("id", '"id"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "title": "Weekly export\n\n" + CLEAN,
    "padded title": "Weekly export,,\n,,\n" + CLEAN,
    "details": "Exported,today\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "repeated header": CLEAN.replace("010", "\ufeffID,Note,Score\n010"),
    "space after separator": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "pandas index": ",id,note,score\n0,007,café,0.5\n1,010,b c,0.75\n",
    "fenced": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("wanted", [(), ("id", "score")])
@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, way, wanted):
    table = read(tmp_path, SAVED[way], wanted)
    assert table.header == ["id", "note", "score"]
    assert [row.cells for row in table.rows] == CELLS


def test_a_row_knows_the_line_that_it_starts_on(tmp_path):
    table = read(tmp_path, 'Title\n\nid,score\n"a\nb",1\n\nc,2\n')
    assert (table.header_line, [row.line for row in table.rows]) == (3, [4, 7])


@pytest.mark.parametrize("text", ["Hello, a question", "Hello, again, a question"])
def test_commas_in_every_row_do_not_hide_a_header_with_semicolons(tmp_path, text):
    rows = "".join(f"{text} {number};billing\n" for number in range(5))
    table = read(tmp_path, f"Ticket;Team\n{rows}", wanted=())
    assert (table.header, table.rows[0].cells) == (["Ticket", "Team"], [f"{text} 0", "billing"])


def test_a_short_row_ends_in_blanks(tmp_path):
    assert read(tmp_path, "id,note,score\n1,a\n").rows[0].cells == ["1", "a", ""]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,score\n1,0,5\n", r"table.csv:2: column 3 has no name.*'5'"),
        ("id,Score,score \n1,2,3\n", r"table.csv:1: columns 2 and 3 are both named"),
        ('id,score\n1,2\n"a,3\nb,4\n', r"table.csv:3: a quote"),
        ("\n \n", "the file is empty"),
        ("PK\x03\x04 cut short", "damaged"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("Record ID", "record_id"),
        (" Expedited-Review ", "expedited_review"),
        ("Input.Inquiry Text", "input.inquiry_text"),
        ("Cafe\u0301", "café"),
        ("<50", "<50"),
    ],
)
def test_labels_have_one_key(label, expected):
    assert key(label) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,65", 0.65),
        ("0,650", 0.65),
        ("57%", 0.57),
        ("65,5 %", 0.655),
        ("1.234,5", 1234.5),
        ("1,234,567", 1234567),
        ("1\u00a0234,5", 1234.5),
        ("6.5E-01", 0.65),
        ("0", 0),
        *((text, None) for text in ("", "N/A", "nan", "inf", "1e999", "1_0", "1,2,3", "ca. 5")),
    ],
)
def test_numbers_are_read_in_any_spelling(text, expected):
    assert parse_number(text) == expected


def test_the_file_settles_a_comma_before_three_digits(tmp_path):
    assert read(tmp_path, "id;score\na;0,5\n").number("1,234") == 1.234
    assert read(tmp_path, "id;score\na;0,5\n").number("1.234") == 1234
    assert read(tmp_path, "id,score\na,0.5\n").number("1,234") == 1234
    with pytest.raises(InputError, match=r"(?s)csv:2: '1,234'.*Write 1\.234 or 1234"):
        read(tmp_path, "id;score\na;1,234\n").number("1,234", 2)


def test_workbook_cells_become_text(tmp_path):
    moment = datetime.fromisoformat("2026-03-04T10:30:00")
    rows = [[], [None, "Title"], [None, "id", "score", "at", "ok"]]
    rows += [[None, "007", 0.1 + 0.2, moment, True], [], [None, 8, 1e-7, date(2026, 3, 4)]]
    table = read_table(workbook(tmp_path, notes=[["Read me"]], data=rows), ["id"])
    assert [(row.line, row.cells) for row in table.rows] == [
        (4, ["007", "0.3", "2026-03-04T10:30:00", "true"]),
        (6, ["8", "0.0000001", "2026-03-04", ""]),
    ]


def test_a_libreoffice_sheet_is_read_too(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{cell.format(text)}</table:table-row>" for text in ("id", "7")
    )
    with zipfile.ZipFile(tmp_path / "t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    assert [row.cells for row in read_table(tmp_path / "t.ods", ["id"]).rows] == [["7"]]


def test_two_sheets_that_both_fit_are_not_chosen_between(tmp_path):
    with pytest.raises(InputError, match="several sheets have these columns: old, new"):
        read_table(workbook(tmp_path, old=[["id"], [1]], new=[["id"], [2]]), ["id"])


def test_a_workbook_that_unpacks_too_far_is_refused(tmp_path, monkeypatch):
    path = workbook(tmp_path, data=[["id"], [1]])
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", bytes(20 * limits.MB))
    with pytest.raises(InputError, match="times its size; the limit is 500"):
        read_table(path)
    monkeypatch.setattr(limits, "ZIP_BYTES", limits.MB)
    with pytest.raises(InputError, match="unpacks to 21 MB; the limit is 1 MB"):
        read_table(path)


def test_a_small_table_needs_no_heavy_library(tmp_path):
    code = (
        "import sys, pathlib; from cleargate.files.table import read_table;"
        "read_table(pathlib.Path(sys.argv[1]));"
        "print({'pyarrow', 'pandas', 'numpy'} & set(sys.modules))"
    )
    path = workbook(tmp_path, data=[["id"], [1]])
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "set()\n"


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    notes=st.lists(st.text("ab é€,;|\t\n\"'{%=0", max_size=12), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"]),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "Export, March; all\n\n"]),
)
def test_any_cells_come_back_as_written(
    tmp_path_factory, notes, separator, encoding, ending, quoting, title
):
    rows = [[f"{number:03}", note, "1"] for number, note in enumerate(notes)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending, quoting=quoting)
    writer.writerows([["id", "note", "score"], *rows])
    table = read(tmp_path_factory.getbasetemp(), (title + text.getvalue()).encode(encoding))
    assert [row.cells for row in table.rows] == rows


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.binary(max_size=60) | st.text('id,;"\n\r `\0\ufeff', max_size=30))
def test_any_bytes_give_an_even_table_or_a_clear_error(tmp_path_factory, data):
    try:
        table = read(tmp_path_factory.getbasetemp(), data)
    except InputError:
        return
    assert all(len(row.cells) == len(table.header) for row in table.rows)
