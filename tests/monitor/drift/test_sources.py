"""Executions read the same however they were saved, and no row is lost in silence."""

import json
import zipfile
from datetime import date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cleargate import limits
from cleargate.errors import InputError
from cleargate.monitor.drift.steps import read
from tests.monitor.drift.production import COLUMNS, said


@pytest.fixture
def small(production):
    return production.week(49, {"standard": 20}).week(50, {"fast_track": 15, "standard": 25})


def as_jsonl(p):
    lines = (json.dumps(row | {"confidence": float(row["confidence"])}) for row in p.rows)
    (p.folder / "e.jsonl").write_text("\n".join(lines).replace('"1.10"', "1.10"))
    return p.folder / "e.jsonl"


def as_array(p):
    (p.folder / "e.json").write_text(json.dumps(p.rows, indent=1), encoding="utf-16")
    return p.folder / "e.json"


def as_parquet(p):
    frame = pd.DataFrame(p.rows).astype({"confidence": "float32", "path": "category"})
    frame["at"] = pd.to_datetime(frame["at"]).dt.tz_convert("Asia/Tokyo")
    frame.to_parquet(p.folder / "e.parquet", row_group_size=7)
    return p.folder / "e.parquet"


def as_xlsx(p):
    book = openpyxl.Workbook()
    book.active.append(["Contacts"])
    book.active.append([name.replace("_", " ").title() for name in COLUMNS])
    for row in p.rows:
        typed = {
            "at": datetime.fromisoformat(row["at"][:19]),
            "confidence": float(row["confidence"]),
        }
        book.active.append(list((row | typed).values()))
    book.save(p.folder / "e.xlsx")
    return p.folder / "e.xlsx"


def as_german_export(p):
    rows = [
        row
        | {
            "at": f"{datetime.fromisoformat(row['at']):%d.%m.%Y %H:%M:%S}",
            "confidence": row["confidence"].replace(".", ","),
            "path": row["path"].replace("_", " ").title(),
        }
        for row in p.rows
    ]
    path = p.save(rows, "e.csv", delimiter=";")
    path.write_text(f"sep=;\nÜbersicht\n\n{path.read_text()};;;;;;;\n", "cp1252", newline="\r\n")
    return path


def as_percent(p):
    rows = [row | {"confidence": f"{row['confidence'][2:]} %"} for row in p.rows]
    return p.save(rows, "e.tsv", "utf-16", delimiter="\t")


def as_folder(p):
    (p.folder / "parts/more").mkdir(parents=True)
    p.save(p.rows[:30], "parts/a.csv")
    p.save(p.rows[30:], "parts/more/b.CSV")
    (p.folder / "parts/.DS_Store").write_text("x")
    return p.folder / "parts"


def as_zip(p):
    with zipfile.ZipFile(p.folder / "e.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in (as_parquet(p), as_xlsx(p), p.save()):  # each row three times
            archive.write(path, f"export/{path.name}")
        archive.writestr("__MACOSX/._e.csv", "x")
    return p.folder / "e.zip"


@pytest.mark.parametrize(
    "save",
    [as_jsonl, as_array, as_parquet, as_xlsx, as_german_export, as_percent, as_folder, as_zip],
)
def test_executions_read_the_same_in_every_form(small, save):
    clean = read(small.watch, small.save(), "2026-W50")
    reading = read(small.watch, save(small), "2026-W50")
    assert [summary.rows for summary in reading.summaries.values()] == [20, 40]
    assert (reading.summaries, reading.unreadable) == (clean.summaries, 0)
    assert reading.candidates == clean.candidates


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_nested_field_has_a_dotted_name(small, suffix):
    small.configure(path="output.path")
    rows = [row | {"output": {"path": "nested"}} for row in small.rows]
    pq.write_table(pa.Table.from_pylist(rows), small.folder / "e.parquet")
    (small.folder / "e.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert small.check(small.folder / f"e.{suffix}").history[-1].paths == {"nested": 1}


@pytest.mark.parametrize("save", [lambda p: p.save(), as_jsonl, as_parquet, as_xlsx])
def test_a_missing_column_is_refused_with_the_nearest_name(small, save):
    small.configure(version="versoin")
    with pytest.raises(InputError, match=r"'versoin' \(drift.version\).\nDid you mean 'version'"):
        small.check(save(small))


@pytest.mark.parametrize(
    "typed",
    [
        {"record_id": pa.array([123456789012.0]), "at": pa.array([1796637600.5])},
        {"record_id": pa.array([123456789012]), "at": pa.array([1796637600000])},
        {"record_id": pa.array(["123456789012.0"]), "at": pa.array([20261207])},
        {"confidence": pa.array([Decimal("0.70")]), "at": pa.array([date(2026, 12, 7)])},
        {"message": pa.array(["a"], pa.string_view()), "path": pa.array(["A"], pa.large_string())},
        {"message": pa.array([["a", "b"]]), "kind": pa.array([True]), "email": pa.nulls(1)},
    ],
)
def test_parquet_columns_of_any_type_are_read(production, typed):
    production.week(50, {"a": 1}, record_id="123456789012")
    columns = {name: [value] for name, value in production.rows[0].items()} | typed
    pq.write_table(pa.table(columns), production.folder / "e.parquet")
    production.check(production.folder / "e.parquet")
    picks = [(pick.id, pick.time.day, pick.path, pick.confidence) for pick in production.sample]
    assert picks == [("123456789012", 7, "a", 0.7)]


def test_ids_that_a_spreadsheet_rounded_are_not_taken_for_duplicates(production):
    with pytest.raises(InputError, match="must not be rounded"):
        production.week(50, record_id="1.23457E+11").check()


def test_unreadable_rows_are_counted_and_shown(small):
    small.rows[20]["at"] = "soon"
    small.rows[21]["at"] = ""
    small.rows[22]["record_id"] = " "
    path = small.save()
    text = path.read_text().replace("Inquiry 24,", "one, two,").replace("Inquiry 25", '"open')
    path.write_text(text)
    report = small.check(path)
    assert (report.rows, report.unreadable, report.level) == (35, 5, "OK")
    assert sorted(report.unreadable_examples) == [
        "executions.csv:22: an unreadable time, 'soon'",
        "executions.csv:23: no time",
        "executions.csv:24: no usable id",
        "executions.csv:25: 9 cells for 8 columns",
        "executions.csv:26: a quote does not close",
    ]
    assert said(report, "unreadable").startswith("5 rows of 60 could not be read")


def test_losing_over_a_tenth_of_the_rows_is_a_warning(production):
    report = production.week(50).week(50, {"standard": 60}, at="soon").check()
    assert (report.level, report.cause) == ("WARNING", "UNKNOWN")


def test_a_file_of_which_no_row_can_be_read_is_refused(production):
    with pytest.raises(InputError, match="none of its 3 rows can be read"):
        production.week(50, {"standard": 3}, at="soon").check()


def test_a_torn_json_line_is_counted(small):
    path = as_jsonl(small)
    path.write_text(path.read_text()[:-20])
    assert small.check(path).unreadable_examples == ("e.jsonl:60: not one whole JSON object",)


def test_an_id_counts_once_a_week_with_its_latest_values(production):
    for path, at in (("old", "01T10"), ("last", "09T10"), ("first", "08T10"), ("last", "09T10")):
        production.week(50, {path: 1}, record_id="7", at=f"2026-12-{at}:00Z")
    report = production.check()
    assert [week.paths for week in report.history] == [{"old": 1}, {"last": 1}]
    assert (report.rows, report.duplicates) == (1, 2)


def test_dates_that_no_file_settles_name_the_setting(production):
    production.week(50, {"standard": 2}, at="07/12/2026 09:00")
    with pytest.raises(InputError, match=r"(?s)csv:2: .*07 December or 12 July.*drift.date_order"):
        production.check()
    production.configure(date_order="day_first")
    assert production.check().rows == 2


def test_one_file_in_a_folder_settles_the_dates_of_another(production):
    production.week(50, {"standard": 30}, at="12/07/2026").week(
        50, {"standard": 1}, at="12/13/2026"
    )
    assert production.check(as_folder(production)).rows == 31


def test_confidence_on_another_scale_names_the_setting(production):
    production.week(50, confidence="85")
    with pytest.raises(InputError, match=r"(?s)such as '85'.*drift.confidence_max"):
        production.check()
    production.configure(confidence_max=100)
    assert production.check().history[0].confidence == pytest.approx(0.85)


def test_a_few_odd_confidences_count_as_missing(small):
    for row, text in zip(small.rows[20:], ["high", "1.5", "#DIV/0!", "N/A"], strict=False):
        row["confidence"] = text
    report = small.check()
    assert "3 of this week's values of confidence are not numbers" in said(report, "missing")
    assert report.overall[-1].now == 0.1


def test_free_text_is_refused_as_a_segment(small, monkeypatch):
    monkeypatch.setattr(limits, "DRIFT_VALUES", 50)
    small.configure(segments=["message"])
    with pytest.raises(InputError, match="'message' has over 50 different values"):
        small.check()


@pytest.mark.parametrize("save", [as_parquet, as_xlsx, as_zip])
def test_a_file_that_was_cut_short_is_refused(small, save):
    path = save(small)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="damaged or cut short"):
        small.check(path)


def test_a_zip_that_unpacks_too_far_is_refused(small):
    with zipfile.ZipFile(small.folder / "e.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("e.csv", bytes(20 * limits.MB))
    with pytest.raises(InputError, match="the limit is 500"):
        small.check(small.folder / "e.zip")


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"timezone": "Europe/Berln"}, "Europe/Berlin"), ({"segments": ["Email"]}, "is personal")],
)
def test_a_wrong_setting_is_refused(production, settings, message):
    with pytest.raises(InputError, match=message):
        production.configure(**settings)


@pytest.mark.parametrize("stored_as", ["2", "2.0"])
def test_the_code_2_0_is_2_in_a_source_and_in_the_store(production, stored_as):
    production.reference({"1": 150, "2": 350}, kind="7").check(week="2026-W49")
    for file in production.folder.glob(".cleargate/*/drift-summaries/*.json"):
        file.write_text(file.read_text().replace('"2"', f'"{stored_as}"'))
    production.rows.clear()
    report = production.week(50, {"1.0": 150, "2.00": 350}, kind="7.0").check()
    assert (report.level, report.history[-1].paths) == ("OK", {"1": 0.3, "2": 0.7})


@pytest.mark.parametrize(
    ("first", "other"), [("1", "-1"), ("0.5", "−0.5"), ("A", "A-"), ("1.1", "1.10")]
)
def test_labels_that_differ_are_not_counted_as_one(production, first, other):
    production.reference({first: 400, "0": 50, other: 50})
    assert production.week(50, {first: 150, "0": 50, other: 300}).check().level == "CRITICAL"


def test_only_rows_that_match_where_are_executions(production):
    production.week(50).week(50, {"standard": 40}, kind="Health check")
    production.configure(where={"kind": ["Audit", "tax"]})
    assert production.check().rows == 500
    production.configure(where={"kind": "audti"})
    with pytest.raises(InputError, match="none of its 540 rows matches"):
        production.check()
