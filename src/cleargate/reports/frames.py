"""Stored runs as pandas DataFrames. What is unknown is missing, and never 0 or False."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import pandas as pd
import pyarrow as pa
from pydantic_core import from_json

from cleargate.gate.result import LabelResult, Status
from cleargate.runs.figures import scores_and_marks
from cleargate.runs.run import Run

_NULLABLE = {pa.bool_(): pd.BooleanDtype(), pa.int64(): pd.Int64Dtype()}
_LABEL_SCORES = ("precision", "recall", "f1")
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
    checks = [from_json(text) for text in frame.pop("checks")]
    values = [from_json(text) for text in frame.pop("values")]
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
    reasons, passes, marks = [], [], []
    for outcomes in checks:
        named = outcomes.items()
        reasons.append({name: check["reason"] for name, check in named if check.get("reason")})
        passes.append({name: check["passed"] for name, check in named})
        marks.append({name: check["mark"] for name, check in named if "mark" in check})
    frame["reasons"] = pd.Series(reasons, dtype=object)
    columns = [
        frame,
        pd.DataFrame(passes, dtype="boolean").add_prefix("check."),
        pd.DataFrame(marks, dtype="float64").add_prefix("mark."),
        pd.DataFrame(values).add_prefix("value."),
    ]
    return pd.concat(columns, axis=1)


def of_labels(run: Run) -> pd.DataFrame:
    rows = []
    for dataset in run.datasets:
        if dataset.classification:
            rows += [_label_row(dataset.name, label) for label in dataset.classification.labels]
    figures = [prefix + name for prefix in ("", "baseline_") for name in _LABEL_SCORES]
    types = {"dataset": "string", "label": "string", "rows": "int64", "collapsed": "bool"}
    types |= dict.fromkeys(figures, "float64")
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _label_row(dataset: str, label: LabelResult) -> dict[str, Any]:
    row = {
        "dataset": dataset,
        "label": label.label,
        "rows": label.rows,
        "collapsed": label.collapsed,
    }
    before = {f"baseline_{name}": getattr(label.baseline, name, None) for name in _LABEL_SCORES}
    return row | asdict(label.now) | before


def of_history(runs: Iterable[Run]) -> pd.DataFrame:
    rows = sorted(map(_run_row, runs), key=lambda row: row["run_id"])
    types = _HISTORY | {name: "float64" for row in rows for name in row if name not in _HISTORY}
    return pd.DataFrame(rows, columns=list(types)).astype(types)


def _run_row(run: Run) -> dict[str, Any]:
    drawn = [result for result in run.fixtures if result.status is not Status.SKIPPED]
    errors = sum(result.errors for result in drawn)
    rates = [result.passes / result.draws for result in drawn]
    pass_rate = sum(rates) / len(rates) if rates and not errors else None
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
        "blocking": sum(result.status.blocks for result in drawn),
        "errors": errors,
        "pass_rate": pass_rate,
        "calls": run.calls,
        "seconds": run.seconds,
        **{name: getattr(run.usage, name) for name in usage},
        **{figure.key: figure.value for figure in scores_and_marks(run)},
    }
