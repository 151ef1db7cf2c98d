"""What a run says about its datasets beside their scores: what it did not, or could not, see."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

from cleargate.errors import some
from cleargate.gate.datasets import gaps
from cleargate.gate.result import DatasetResult, Sensitivity
from cleargate.gate.rules import Drawn, Gate
from cleargate.model.reason import Reason
from cleargate.model.text import plural
from cleargate.runs.plan import Plan
from cleargate.runs.sentences import sentence


def dataset_gaps(plan: Plan, drawn: Drawn) -> tuple[Reason, ...]:
    """Where rows were added, removed or resampled, so far that a fall could go unseen."""
    if plan.selection.kind not in ("run", "baseline"):
        return ()
    entries = plan.baseline.fixtures.values() if plan.baseline and not plan.gate.partial else ()
    kept = {fixture.fingerprint for fixture in plan.suite.fixtures}
    removed = [entry for entry in entries if entry.dataset and entry.fingerprint not in kept]
    return tuple(gaps(plan.gate, drawn, removed))


def dataset_notes(plan: Plan, found: Sequence[Reason]) -> Iterator[str]:
    for dataset in plan.gate.datasets:
        if dataset.notes:
            yield f"In the dataset {dataset.name}, {'; '.join(dataset.notes)}."
    if found and plan.baseline and plan.selection.kind == "run":
        yield (
            f"This run cannot ship: {'; '.join(map(sentence, found))}. Bring the baseline up to "
            f"date, then run again: cleargate baseline {plan.suite.argument} --new"
        )


def fixtures_and_rows(plan: Plan, ids: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The ids in words: ("fixtures", "A, B"), then ("rows", "4 of the dataset bank")."""
    entries = plan.baseline.fixtures if plan.baseline else {}
    dataset_of = {id: entry.dataset for id, entry in entries.items()}
    dataset_of |= {one.id: one.dataset.name if one.dataset else None for one in plan.suite.fixtures}
    if fixtures := [id for id in ids if not dataset_of.get(id)]:
        yield "fixtures", some(fixtures)
    if rows := Counter(name for id in ids if (name := dataset_of.get(id))):
        yield "rows", ", ".join(f"{count:,} of the dataset {name}" for name, count in rows.items())


def saw_whole_dataset(plan: Plan, reason: Reason) -> bool:
    """Whether the run drew every row that this reason is about."""
    label = reason.evidence.get("label")
    return all(
        row.id in plan.fixtures
        for row in plan.suite.fixtures
        if row.dataset and row.dataset.name == reason.subject and label in (None, row.label)
    )


def with_datasets(found: Sensitivity, gate: Gate, datasets: Sequence[DatasetResult]) -> Sensitivity:
    """What the run could have missed in its fixtures, if it has any, and in each dataset."""
    said = [found.text] if gate.promises else []
    for dataset in datasets:
        compared = [score for score in dataset.scores if score.gating and score.change is not None]
        falls = [score.detectable_fall for score in compared if score.name not in gate.allowed]
        if not compared:
            said.append(f"The dataset {dataset.name} was not compared, so no fall could show.")
        elif None in falls:
            said.append(f"The dataset {dataset.name} has too few passing rows to show most falls.")
        elif falls:
            points = plural(ceil(max(filter(None, falls)) * 100), "point")
            said.append(
                f"In the dataset {dataset.name}, a fall of about {points} is caught nine times in "
                "ten. A smaller one can be missed."
            )
    text = " ".join(said)
    return replace(found, text=text) if gate.promises else Sensitivity(None, None, text)
