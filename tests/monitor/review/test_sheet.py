from pathlib import Path

import openpyxl
import pytest

from tests.monitor.review.desk import ME, save


def as_workbook(rows):
    book = openpyxl.Workbook()
    for cells in (["Reviews, week 20"], [], list(rows[0]), *(list(row.values()) for row in rows)):
        book.active.append(cells)
    book.save("filled.xlsx")
    return "filled.xlsx"


def with_labels(rows):
    return save([{k.replace("_", " ").title(): v for k, v in reversed(r.items())} for r in rows])


@pytest.mark.parametrize(
    "saved",
    [
        save,
        lambda rows: save(rows, encoding="cp1252", delimiter=";"),
        lambda rows: save(rows, "filled.txt", "utf-16", delimiter="\t"),
        with_labels,
        as_workbook,
    ],
)
def test_a_sheet_imports_the_same_however_it_was_saved(queued, saved):
    rows = queued.exported()
    ids = [row["id"] for row in rows]
    rows[0] |= {"decision": "Agree", "by": "Other Name"}
    rows[1] |= {"decision": " disagree", "right_path": "Fast", "note": 'Café; "now",\nplease'}
    rows[2] |= {"by": "Other Name"}
    rows[1]["id"] = str(int(ids[1]))  # as a spreadsheet leaves it
    printed = queued.review("import", saved(rows), *ME)
    assert "Recorded 2 reviews: 1 agree, 1 disagree. Already recorded: 0. Blank: 8." in printed.out
    assert queued.reviews() == {
        ids[0]: (True, "slow", "", "Other Name"),
        ids[1]: (False, "fast", 'Café; "now",\nplease', "Your Name"),
    }


def test_formulas_are_disarmed_and_come_back_as_written(desk):
    desk.week({"slow": 200}, message='=HYPERLINK("x")').drift()
    notes = ["=1+1", "+1", "- a list", "@name", "'=quoted", "'tis", "''+two", "a=b"]
    for id, note in zip(desk.report["sample"], notes, strict=False):
        desk.review("agree", id, f"--note={note}", "--by", "@me")
    before, rows = desk.reviews(), desk.exported("--all")
    cells = [cell for row in rows for cell in row.values()]
    assert not [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@"))]
    assert rows[0]["input.text"] == '\'=HYPERLINK("x")'
    assert "example.com" not in "".join(cells)
    printed = desk.review("import", "sheet.csv", "--replace")
    assert "Recorded 0 reviews: 0 agree, 0 disagree. Already recorded: 8." in printed.out
    assert sorted(note for _, _, note, _ in before.values()) == sorted(notes)


def test_one_bad_row_imports_nothing_and_every_fault_has_its_line(queued):
    rows = queued.exported()
    changes = [
        ({"decision": "maybe"}, "the decision is 'maybe'"),
        ({"decision": "disagree"}, "a disagreement needs the right path"),
        ({"decision": "disagree", "right_path": "fsat"}, "'fsat' is not a path"),
        ({"decision": "agree", "right_path": "fast"}, "it agrees with slow, yet"),
        ({"note": "Looks wrong"}, "the decision is blank"),
        ({"path": "fast"}, "the path is 'fast', but the execution took slow"),
        ({"decision": "agree", "ref": "2026-W20-0"}, "the queue has no execution"),
        ({"decision": "agree", "ref": ""}, "the row has no ref"),
        ({"decision": "no", "right_path": "no", "ref": rows[0]["ref"]}, "line 2 reviews"),
    ]
    rows[0]["decision"] = "agree"
    for row, (change, _) in zip(rows[1:], changes, strict=True):
        row |= change
    printed = queued.review("import", save(rows), *ME)
    assert (printed.code, queued.reviews()) == (2, {})
    for line, (_, message) in enumerate(changes, 3):
        assert f"line {line}: {message}" in printed.err


def test_a_row_needs_a_name(queued):
    rows = queued.exported()
    rows[0]["decision"] = "agree"
    assert "line 2: a review needs a person's name" in queued.review("import", save(rows)).err


def test_a_misspelt_column_is_refused_rather_than_lost(queued):
    rows = [{k.replace("note", "notes"): v for k, v in row.items()} for row in queued.exported()]
    printed = queued.review("import", save(rows), *ME)
    assert (printed.code, "no column 'note'" in printed.err) == (2, True)


def test_a_sheet_that_lost_its_rows_is_refused(queued):
    Path("cut.csv").write_text("ref,decision,right_path,note,by\n")
    assert "no rows" in queued.review("import", "cut.csv").err


def test_an_old_sheet_does_not_undo_a_newer_review(queued):
    rows = queued.exported()
    rows[0]["decision"] = "agree"
    id, sheet = rows[0]["id"], save(rows)
    queued.review("import", sheet, *ME)
    assert "Already recorded: 1" in queued.review("import", sheet, *ME).out
    queued.review("disagree", id, "--path", "no", "--by", "Other Name")
    assert "Other Name has already reviewed" in queued.review("import", sheet, *ME).err
    assert queued.reviews()[id][0] is False
    queued.review("import", sheet, *ME, "--replace")
    assert queued.reviews()[id][0] is True


def test_an_export_never_overwrites_a_file(queued):
    Path("sheet.csv").write_text("an afternoon's work")
    assert queued.review("export", "sheet.csv").code == 2
    assert Path("sheet.csv").read_text() == "an afternoon's work"
    assert "CSV or TSV" in queued.review("export", "sheet.xlsx").err


def test_a_huge_input_fits_a_spreadsheets_cell(desk):
    desk.week({"slow": 1}, message="x" * 40_000 + "END").drift()
    [row] = desk.exported()
    assert len(row["input.text"]) < 32_767
    assert "xEND" in desk.review("show", row["ref"]).out
