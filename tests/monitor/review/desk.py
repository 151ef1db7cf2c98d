"""The suite `shop` with executions from production, as the people who review them meet it."""

import csv
import json
from pathlib import Path

from cleargate.monitor.review.listing import entries
from cleargate.suite.load import load_suite
from tests.monitor.drift.production import Production
from tests.workshop import fixture, write_suite

WEEK = "2026-W20"
"""Over, whenever the tests run."""
USUAL = {"fast": 60, "slow": 140}
SHIFTED = {"fast": 140, "slow": 60}
DRIFT = {"id": "record_id", "time": "at", "version": "version", "segments": ["kind"]}
DRIFT |= {"inputs": {"text": "message"}, "personal": ["email"]}
ME = ("--by", "Your Name")


class Desk:
    def __init__(self, folder, url, cli):
        folder.mkdir()
        self.folder, self.cli, self._url = folder, cli, url
        self.production = Production(folder)
        self.production.week(19, USUAL, version="v1")
        self.configure()

    def configure(self, fixtures=None, drift=None, **keys):
        fixtures = fixtures or [fixture("A"), fixture("B")]
        write_suite(self.folder, self._url, fixtures, drift=DRIFT | (drift or {}), **keys)

    def in_free_text(self, **keys):
        """Its answers are prose, which the log has in the column `path`."""
        asks = {"id": "A", "input": {"text": "A"}, "checks": {"says": {"text": {"lacks": "x-1"}}}}
        keys = {"routing": None, "output_contract": None} | keys
        self.configure(keys.pop("fixtures", [asks]), {"output": "path"}, **keys)
        self.production.rows.clear()
        return self

    @property
    def suite(self):
        return load_suite(self.folder)

    def week(self, paths=USUAL, number=20, **cells):
        self.production.week(number, paths, **{"version": "v1"} | cells)
        return self

    def drift(self, *more, week=WEEK):
        """Sets `report` to its JSON."""
        source = ("--executions", self.production.save(), "--week", week)
        printed = self.cli("drift", self.folder, *source, "--json", "drift.json", *more)
        assert printed.code != 2, printed.text
        self.report = json.loads(Path("drift.json").read_text())
        return printed

    def review(self, command, *more):
        return self.cli("review", command, self.folder, *more)

    def status(self):
        printed = self.cli("status", self.folder, "--json", "status.json")
        return printed, json.loads(Path("status.json").read_text())

    def entries(self, waiting=None):
        return entries(self.suite.store, waiting=waiting)

    def reviews(self):
        made = {entry.item.id: entry.decision for entry in self.entries(waiting=False)}
        return {
            id: (decision.agree, decision.right_path, decision.note, decision.by)
            for id, decision in made.items()
        }

    def exported(self, *more, name="sheet.csv"):
        assert self.review("export", name, *more).code == 0
        with Path(name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))


def save(rows, name="filled.csv", encoding="utf-8", **dialect):
    with Path(name).open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return name
