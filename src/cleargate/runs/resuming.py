"""Finds the journal that a run may go on with, or starts one."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

from cleargate.model.identity import Identity
from cleargate.runs.journal import Journal
from cleargate.runs.plan import Plan


def open_journal(plan: Plan, also: Mapping[str, str] | None = None) -> Journal:
    """Returns an unfinished run's journal under `--resume`, and otherwise a new one.

    `also` names what else must be the same for a run to be resumed.
    """
    selection = plan.selection
    about: dict[str, Any] = {
        "version": plan.version,
        "selection": [sorted(selection.tags), sorted(selection.ids)],
        "draws": [plan.gate.draws, plan.gate.looks[0]],
    }
    if plan.today:
        about["today"] = plan.today.isoformat()
    about |= also or {}

    def changes_since(earlier: dict[str, Any]) -> list[str]:
        names = (field.name for field in fields(Identity))
        then = Identity(**{name: earlier[name] for name in names if name in earlier})
        changed = [name for name, value in about.items() if earlier.get(name) != value]
        return changed + plan.current.changes(then)

    folder = plan.suite.store.local / "journals"
    if selection.calling.resume and (
        found := Journal.resume(folder, selection.kind, changes_since)
    ):
        return found
    return Journal.start(folder, {"kind": selection.kind, **about, **asdict(plan.current.identity)})
