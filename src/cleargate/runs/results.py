"""The results of commands that decide nothing, which the store keeps for the dashboard."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from pydantic_core import from_json

from cleargate.errors import CleargateError
from cleargate.model.record import Record, time_of
from cleargate.redaction import redact_json
from cleargate.store import Store

RESULTS = "results"

ResultKind = Literal["wobble", "compare", "drill", "shadow", "judge"]


class StoredResult(Record):
    kind: ResultKind
    run_ids: tuple[str, ...]
    """The stored runs that hold its answers."""
    result: dict[str, Any]
    """As `--json` writes it."""


def save_result(
    store: Store, kind: ResultKind, result: Record, run_ids: Iterable[str] = ()
) -> str | None:
    """Returns its name, or None if the store is down: that must not hide a paid-for result."""
    fields = from_json(redact_json(result.model_dump_json()))
    stored = StoredResult(kind=kind, run_ids=tuple(run_ids), result=fields)
    with suppress(CleargateError):
        name = store.next_id(RESULTS)
        store.put(RESULTS, name, stored)
        return name
    return None


def result_times(store: Store) -> dict[str, datetime]:
    """Returns when each was stored, by its name, oldest first. A stray file is left out."""
    times = {}
    for name in store.names(RESULTS):
        with suppress(ValueError):
            times[name] = time_of(name)
    return times
