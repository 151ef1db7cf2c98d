"""What a run says about its datasets beside their scores: what it did not, or could not, see."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import ceil

from cleargate.errors import some
from cleargate.gate.result import Sensitivity
from cleargate.gate.rules import FEWEST_TO_BLOCK, Gate
from cleargate.gate.verdict import Decision
from cleargate.model.text import plural
from cleargate.runs.plan import Plan


def dataset_notes(plan: Plan) -> Iterator[str]:
    for dataset in plan.gate.datasets:
        if dataset.notes:
            yield f"In the dataset {dataset.name}, {'; '.join(dataset.notes)}."


def fixtures_and_rows(plan: Plan, ids: Sequence[str]) -> Iterator[tuple[str, str]]:
    """The ids in words: ("fixtures", "A, B"), then ("rows", "4 of the dataset bank")."""
    entries = plan.baseline.fixtures if plan.baseline else {}
    dataset_of = {id: entry.dataset for id, entry in entries.items()}
    dataset_of |= {one.id: one.dataset.name if one.dataset else None for one in plan.suite.fixtures}
    if fixtures := [id for id in ids if not dataset_of.get(id)]:
        yield "fixtures", some(fixtures)
    if rows := Counter(name for id in ids if (name := dataset_of.get(id))):
        yield "rows", ", ".join(f"{count:,} of the dataset {name}" for name, count in rows.items())


def with_datasets(found: Sensitivity, gate: Gate, decision: Decision) -> Sensitivity:
    """What the run could have missed in its fixtures, if it has any, and in each dataset."""
    said = [found.text] if gate.promises else []
    marked = {(grade.dataset, grade.name) for grade in decision.grades if grade.pass_mark is None}
    for dataset in decision.datasets:
        compared = [score for score in dataset.scores if score.gating and score.change is not None]
        tested = (score for score in compared if (dataset.name, score.name) not in marked)
        falls = [score.detectable_fall for score in tested if score.name not in gate.allowed]
        is_judged = any(found.dataset == dataset.name for found in decision.preferences)
        if not (compared or is_judged):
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


def too_small_to_clear(plan: Plan, decision: Decision) -> Iterator[str]:
    """Yields each dataset that lost half its score, and has too few rows for any test to say so."""
    for dataset in decision.datasets if plan.selection.kind == "run" else ():
        for score in dataset.scores:
            is_halved = score.change and score.baseline and -2 * score.change >= score.baseline
            if score.gating and is_halved and score.compared < FEWEST_TO_BLOCK:
                yield (
                    f"The dataset {dataset.name} lost half or more of its score {score.name}, but "
                    f"has too few rows to block: {score.compared}. Add rows, or make them fixtures."
                )
