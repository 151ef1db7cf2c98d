"""The culprits of an edit, in the report of a run or of `blame`."""

from collections.abc import Iterator, Sequence

from cleargate.model.culprit import Culprit
from cleargate.reports.report import Diff, Section


def culprit_sections(culprits: Sequence[Culprit]) -> Iterator[Section]:
    for culprit in culprits:
        it = "them" if culprit.only_with else "it"
        passes = f"Passed {culprit.passes_with} with {it}, and {culprit.passes_without} without."
        diff = Diff(culprit.before, culprit.after, culprit.line)
        yield Section(culprit.place, [diff, passes])
