"""Stored runs as pandas DataFrames. What is unknown is missing, and never 0 or False."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic_core import from_json

from cleargate.gate.result import Status
from cleargate.runs.figures import scores_and_marks
from cleargate.runs.run import Run

_NULLABLE = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}
_OF_LABEL = ("precision", "recall", "f1")
_HISTORY = {
    "run_id": "string",
    "started_at": "datetime64[us, UTC]",
    "kind": "string",
    "prompt_version": "string",
    "model": "string",
    "verdict": "string",
    "full": "bool",
    "fixtures": "int64",
    "blocking": "int64",
    "errors": "int64",
    "pass_rate": "float64",
    "calls": "int64",
    "seconds": "float64",
    "latency_median": "float64",
    "latency_p95": "float64",
    "input_tokens": "Int64",
    "output_tokens": "Int64",
    "cost": "float64",
}


def of_draws(run: Run, table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(types_mapper=_NULLABLE.get)
    checks, values = (
        [from_json(text) for text in frame.pop(name)] for name in ("checks", "values")
    )
    frame = frame.drop(columns="sealed", errors="ignore")
    first = frame.drop_duplicates("fixture")
    inputs = dict(zip(first["fixture"], map(from_json, first["input"]), strict=True))
    frame["input"] = pd.Series([inputs[id] for id in frame["fixture"]], dtype=object)
    frame["details"] = pd.Series([from_json(text) for text in frame["details"]], dtype=object)
    results = {result.id: result for result in run.fixtures}
    frame.insert(2, "status", [str(results[id].status) for id in frame["fixture"]])
    frame["tags"] = pd.Series([list(results[id].tags) for id in frame["fixture"]], dtype=object)
    if run.datasets:
        frame["dataset"] = [results[id].dataset for id in frame["fixture"]]
        frame["expected_label"] = [results[id].label for id in frame["fixture"]]
    else:
        frame = frame.drop(columns="label", errors="ignore")
    frame["reasons"] = pd.Series(
        [
            {name: one["reason"] for name, one in each.items() if one.get("reason")}
            for each in checks
        ],
        dtype=object,
    )
    passed = [{name: one["passed"] for name, one in each.items()} for each in checks]
    outcomes = pd.DataFrame(passed, dtype="boolean").add_prefix("check.")
    marked = [{name: one["mark"] for name, one in each.items() if "mark" in one} for each in checks]
    marks = pd.DataFrame(marked, dtype="float64").add_prefix("mark.")
    return pd.concat([frame, outcomes, marks, pd.DataFrame(values).add_prefix("value.")], axis=1)


def of_labels(run: Run) -> pd.DataFrame:
    rows = [
        {"dataset": dataset.name, "label": one.label, "rows": one.rows, "collapsed": one.collapsed}
        | asdict(one.now)
        | {f"baseline_{name}": getattr(one.baseline, name, None) for name in _OF_LABEL}
        for dataset in run.datasets
        for one in (dataset.classification.labels if dataset.classification else ())
    ]
    figures = [prefix + name for prefix in ("", "baseline_") for name in _OF_LABEL]
    types = {"dataset": "string", "label": "string", "rows": "int64", "collapsed": "bool"}
    types |= dict.fromkeys(figures, "float64")
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def of_history(runs: Iterable[Run]) -> pd.DataFrame:
    rows = sorted(map(_row, runs), key=lambda row: row["run_id"])
    types = _HISTORY | {name: "float64" for row in rows for name in row if name not in _HISTORY}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _row(run: Run) -> dict[str, Any]:
    drawn = [one for one in run.fixtures if one.status is not Status.SKIPPED]
    errors = sum(one.errors for one in drawn)
    rates = [one.passes / one.draws for one in drawn]
    usage = ("latency_median", "latency_p95", "input_tokens", "output_tokens", "cost")
    return {
        "run_id": run.run_id,
        "started_at": run.started_at,
        "kind": run.kind,
        "prompt_version": run.prompt_version,
        "model": run.fingerprints.model,
        "verdict": str(run.verdict),
        "full": not run.cannot_ship,
        "fixtures": len(drawn),
        "blocking": sum(one.status.blocks for one in drawn),
        "errors": errors,
        "pass_rate": sum(rates) / len(rates) if rates and not errors else None,
        "calls": run.calls,
        "seconds": run.seconds,
        **{name: getattr(run.usage, name) for name in usage},
        **{figure.key: figure.value for figure in scores_and_marks(run)},
    }
