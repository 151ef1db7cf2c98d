"""A suite, and executions with exact counts, for the tests of drift."""

import csv
import json
from datetime import UTC, date, datetime, timedelta
from itertools import count

from cleargate.monitor.drift.settings import drift_settings
from cleargate.monitor.drift.steps import check_drift
from cleargate.suite.load import load_suite

NOW = datetime(2026, 12, 16, tzinfo=UTC)
"""In 2026-W51, so that the last complete week is 2026-W50."""

COLUMNS = ["record_id", "at", "version", "path", "confidence", "kind", "message", "email"]
USUAL = {"fast_track": 150, "standard": 350}


class Production:
    def __init__(self, folder):
        self.folder = folder
        self.rows = []
        self._ids = count(1)
        self.configure()

    def configure(self, **settings):
        drift = {"id": "record_id", "time": "at", "version": "version", "segments": ["kind"]}
        drift |= {"inputs": {"text": "message"}, "personal": ["email"], **settings}
        suite = {
            "format": 1,
            "name": "intake",
            "target": {"model": "openai/some-model", "prompts": "prompts", "prompt": "1.10"},
            "routing": {
                "path": "path",
                "confidence": "confidence",
                "threshold": 0.65,
                "fallback": "by_rule",
            },
            "fixtures": "fixtures.yaml",
            "drift": drift,
        }
        (self.folder / "suite.yaml").write_text(json.dumps(suite))
        self.watch = drift_settings(load_suite(self.folder))

    def week(self, number, paths=USUAL, **cells):
        """Add a week's executions. Each path is spread evenly from Monday to Sunday."""
        monday = datetime.combine(date.fromisocalendar(2026, number, 1), NOW.timetz())
        for path, rows in paths.items():
            for row in range(rows):
                id_ = next(self._ids)
                at = monday + timedelta(seconds=604_799 * row // rows)
                values = [f"{id_:06}", at.isoformat(), "1.10", path, f"0.{70 + row % 25}", "audit"]
                values += [f"Inquiry {id_}", f"person{id_}@example.com"]
                self.rows.append(dict(zip(COLUMNS, values, strict=True)) | cells)
        return self

    def reference(self, paths=USUAL, **cells):
        for number in range(46, 50):
            self.week(number, paths, **cells)
        return self

    def save(self, rows=None, name="executions.csv", encoding="utf-8", **dialect):
        with (self.folder / name).open("w", newline="", encoding=encoding) as file:
            writer = csv.DictWriter(file, COLUMNS, **dialect)
            writer.writeheader()
            writer.writerows(self.rows if rows is None else rows)
        return self.folder / name

    def check(self, path=None, week=None, now=NOW):
        report, self.sample = check_drift(self.watch, path or self.save(), week, now)
        return report

    def stored(self):
        return {path: path.read_bytes() for path in self.folder.glob(".cleargate/**/*.*")}


def said(report, kind):
    return " ".join(finding.message for finding in report.findings if finding.kind == kind)
