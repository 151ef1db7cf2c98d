"""A run's page: the verdict, the fixtures, the prompt's diff, scores, calibration and usage."""

from collections import Counter
from typing import Any

from cleargate.gate.calibration import Calibration
from cleargate.redaction import redact
from cleargate.reports import words
from cleargate.reports.html import plot
from cleargate.reports.html.answers import Answers, shown, written
from cleargate.reports.html.attachments import Files
from cleargate.reports.html.baseline import as_baseline
from cleargate.reports.html.diff import DiffLine, hunks
from cleargate.reports.html.plot import Key, Line, Mark, Plot, Rule
from cleargate.reports.html.site import decimal, reports
from cleargate.reports.tables import Row, Table, dataset_tables, suite_tables
from cleargate.runs.run import Run
from cleargate.store import Store

PAGE = 100
"""Fixtures shown with no script, and added by "Show more". The rest wait in a cheap template."""


def run_html(run: Run, store: Store) -> str:
    return reports().render("run.html", **run_values(run, store))


def run_values(run: Run, store: Store) -> dict[str, Any]:
    run = as_baseline(run) if run.kind == "baseline" else run
    now = Answers(store, run.run_id)
    before = Answers(store, run.baseline.run_id if run.baseline else None)
    fixtures, files = list(shown(run, now, before)), Files(store)
    tables = {table.title: table for table in suite_tables(run)}
    tags = sorted({tag for result in run.fixtures for tag in result.tags})
    drawn_here = ("Scores", "Calibration")
    return {
        "run": run,
        "fixtures": fixtures,
        "files": {one.result.id: list(files.of(one.input)) for one in fixtures},
        "page": PAGE,
        "lost": now.fault,
        "baseline_lost": bool(before.fault),
        "statuses": Counter(one.result.status for one in fixtures),
        "tags": {tag: place for place, tag in enumerate(tags)},
        "scores": words.telling_scores(run),
        "tables": [table for title, table in tables.items() if title not in drawn_here],
        "datasets": [dataset_tables(run, one) for one in run.datasets],
        "spread": _spread(run),
        "bands": tables.get("Calibration"),
        "reliability": run.calibration and reliability(run.calibration),
        "diff": prompt_diff(run.baseline.prompt_text if run.baseline else None, run.prompt_text),
        "written": written,
    }


def prompt_diff(before: str | None, now: str | None) -> list[list[DiffLine]] | None:
    """None if either text is not at hand."""
    # Redacted first, because marking words cuts a secret into pieces.
    return None if before is None or now is None else hunks(redact(before), redact(now))


def _spread(run: Run) -> Table:
    rows = [
        Row(
            [
                one.field,
                f"{one.fixtures:,}",
                *(f"{value:,g}" for value in (one.lowest, *one.quartiles, one.highest)),
            ]
        )
        for one in run.distributions
        if one.tag is None
    ]
    header = ["Field", "Fixtures", "Lowest", "25%", "Median", "75%", "Highest"]
    return Table("Numeric fields", header, rows)


def reliability(calibration: Calibration) -> Plot | None:
    marks = [
        Mark(
            band.confidence,
            band.accuracy,
            f"{band.label}: {words.percent(band.accuracy)} right "
            f"({words.interval(band.interval)}), {band.reading}",
            look="s0 hollow" if band.reading == "too few to tell" else "s0",
            interval=band.interval,
        )
        for band in calibration.bands
        if band.confidence is not None and band.accuracy is not None
    ]
    if not marks:
        return None
    return Plot(
        "Reliability diagram: accuracy against stated confidence. The table has its numbers.",
        plot.confidences("Stated confidence"),
        plot.shares(title="Accuracy"),
        marks,
        lines=[Line([(0, 0), (1, 1)], "guide")],
        rules=[Rule(calibration.threshold, f"threshold {decimal(calibration.threshold)}")],
        keys=[
            Key("band, with its 95% interval", "circle"),
            Key("too few to tell", "circle", "s0 hollow"),
            Key("perfectly calibrated", "dash", "guide"),
        ],
    )
