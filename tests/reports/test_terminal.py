import re

from cleargate.reports.report import Row, Section, Table
from cleargate.reports.terminal import Terminal

TABLE = Table(["Id", "Change"], [Row(["日本語の識別子です", "expedited → standard review"])])


def printed(capsys):
    Terminal().section(Section("Title", [TABLE]))
    return re.sub(r"\x1b\[[\d;]*m", "", capsys.readouterr().out).splitlines()[2:]


def test_a_table_wraps_within_its_columns_on_a_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "28")
    assert printed(capsys) == [
        "  Id            Change",
        "  日本語の識別  expedited →",
        "  子です        standard",
        "                review",
    ]


def test_a_piped_table_keeps_each_row_on_a_line(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "28")
    assert printed(capsys)[1:] == ["  日本語の識別子です  expedited → standard review"]
