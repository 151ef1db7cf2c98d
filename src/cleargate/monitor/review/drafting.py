"""A disagreement as a fixture: typed as the input contract wants, and with no personal data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cleargate.errors import InputError
from cleargate.files.cells import key, parse_number
from cleargate.files.document import plain
from cleargate.monitor.review.decisions import ReviewDecision, path_field
from cleargate.monitor.review.masking import mask, stand_in
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.suite.flat import typed_cell
from cleargate.suite.load import Suite

TAG = "regression"


@dataclass(frozen=True)
class Draft:
    ref: str
    fixture: dict[str, Any]
    """As it will be written."""
    free_text: dict[str, str]
    """What people wrote, after masking, by where it stands. Someone must read it first."""
    masked: tuple[str, ...]
    """Where something was masked."""


def fixture_id(ref: str) -> str:
    return f"R-{ref}"


def draft(suite: Suite, item: QueuedExecution, decision: ReviewDecision) -> Draft:
    if not item.inputs:
        cause = "it was queued with no inputs."
        raise InputError(cause, "Name their columns in drift.inputs, for the weeks to come.")
    personal = _personal(suite, item)
    hidden = {key(column) for column in personal}
    columns = suite.spec.drift.inputs if suite.spec.drift else {}
    input, masked = {}, []
    for name, cell in item.inputs.items():
        value = _typed(suite, name, cell)
        if value is None:
            continue
        if key(column := columns.get(name, name)) in hidden and cell.strip():
            input[name] = _in_place_of(suite, name, value, stand_in(column, cell))
        else:
            input[name] = mask(value, personal)
        if input[name] != value:
            masked.append(name)
    note = mask(decision.note, personal)
    if note != decision.note:
        masked.append("rationale")
    version = f" under {item.version}" if item.version else ""
    seen = f"In {item.week} production chose {item.path or 'no path'}{version}"
    rationale = f"{seen}, and a review by {mask(decision.by, {})} disagreed. {note}".strip()
    fixture = {
        "id": fixture_id(item.ref),
        "input": input,
        "expect": {path_field(suite): decision.right_path},
        "tags": [TAG],
        "rationale": rationale,
    }
    texts = {name: str(one) for name, one in input.items() if isinstance(one, str | list | dict)}
    texts = {name: text for name, text in texts.items() if text} | {"rationale": rationale}
    return Draft(item.ref, fixture, texts, tuple(masked))


def _personal(suite: Suite, item: QueuedExecution) -> Mapping[str, str]:
    """The execution's personal values, with columns that were named personal after queueing."""
    spec = suite.spec.drift
    if spec is None:
        return item.personal
    copied = {key(spec.inputs.get(name, name)): cell for name, cell in item.inputs.items()}
    copied[key(spec.id)] = item.id
    return {column: copied.get(key(column), "") for column in spec.personal} | item.personal


def _typed(suite: Suite, name: str, cell: str) -> Any:
    """The cell as the contract types it, or else the other fixtures. None leaves a blank out."""
    contract = suite.input_contract
    types = contract.types(name) if contract else set()
    if not types:
        inputs = (one.input for one in suite.fixtures if isinstance(one.input, dict))
        if isinstance(next((one[name] for one in inputs if name in one), None), str):
            return cell
    if not cell.strip():
        return cell if not types or "string" in types else None
    value = plain(typed_cell(cell, contract, name, parse_number))
    choices = contract.field(name).get("enum", ()) if contract else ()
    if isinstance(value, str) and value not in choices:  # an export's label for a value
        return next((one for one in choices if key(str(one)) == key(value)), value)
    return value


def _in_place_of(suite: Suite, name: str, value: Any, text: str) -> Any:
    """A value of the same type that says nothing of the person."""
    schema = suite.input_contract.field(name) if suite.input_contract else {}
    if schema.get("enum"):
        return schema["enum"][0]
    if isinstance(value, str):
        return text
    return type(value)(schema["minimum"]) if "minimum" in schema else type(value)()
