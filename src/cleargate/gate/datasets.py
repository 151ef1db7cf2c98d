"""Judges a dataset's rows together: has a score fallen, or a label collapsed?

A fall must pass two tests. The test by draws asks whether anything changed at all. It is exact, and
it spends the suite's false-block budget. The test by rows asks whether the fall is more than the
moves both ways that any real edit makes.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from cleargate.gate.draws import Drawn, Draws, Round, up_to
from cleargate.gate.kind import Test, odds, second_looks
from cleargate.gate.paired import (
    Pair,
    PairedChange,
    losses,
    p_value_among_others,
    p_value_by_draws,
    p_value_by_rows,
)
from cleargate.gate.rules import ROW_DRAWS, Gate
from cleargate.model.baseline import BaselineEntry, Count
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.model.value import value_class
from cleargate.suite.fixture import Dataset, Fixture

_ROWS_ALPHA_FACTOR = 2.5  # times the false-block rate: by default, one end of a 95% interval
_COLLAPSE = 0.5  # a label has collapsed if it keeps no more than this share of its recall
_COLLAPSE_IN_DOUBT = 0.65
_DOUBT = 0.2  # a first look with a higher p-value than this settles the matter
_DRAWS_ALPHA_SHARE = 0.25  # of a score's alpha: a real fall passes the test by draws with ease
_FEWEST_MOVES = 6  # fewer changed rows can never be significant


@value_class
class DatasetRows:
    """One dataset's rows, beside the baseline's counts."""

    gate: Gate
    dataset: Dataset
    rows: Sequence[Fixture]
    drawn: Drawn
    removed: Sequence[BaselineEntry] = ()
    """Rows that only the baseline has, taken to fail every draw now."""
    assuming_passes: bool = False
    """A row that the baseline lacks is taken to have passed every draw."""

    @cached_property
    def counts(self) -> dict[str, dict[str, Count]]:
        """By check, then by row. Errors are left out."""
        counts: dict[str, dict[str, Count]] = defaultdict(dict)
        for row in self.rows:
            for name in row.scored:
                counts[name][row.id] = Count.of([draw.holds(name) for draw in self.drawn[row.id]])
        return dict(counts)

    @cached_property
    def gating(self) -> list[str]:
        names = [name for row in self.rows for name in row.gating]
        if not self.rows:
            names = [name for entry in self.removed for name in entry.checks]
        return list(dict.fromkeys(names))

    def pairs(self, name: str) -> dict[str, Pair]:
        """Returns each compared row's counts of a check."""
        return {id: pair for pairs in self.by_label(name).values() for id, pair in pairs.items()}

    def by_label(self, name: str) -> dict[str | None, dict[str, Pair]]:
        """Returns each compared row's counts of a check, by the label that the row expects."""
        pairs: dict[str | None, dict[str, Pair]] = defaultdict(dict)
        counts = self.counts.get(name, {})
        for row in self.rows:
            before, now = self.gate.base(row, name), counts.get(row.id)
            if before is None and self.assuming_passes:
                before = Count(self.gate.kept_draws(row), self.gate.kept_draws(row))
            if before and now and now.draws:
                pairs[row.label][row.id] = Pair(before, now)
        for entry in self.removed:
            if before := entry.checks.get(name):
                pairs[entry.label][entry.fingerprint] = Pair(before, Count(0, before.draws))
        return pairs

    def by_each_label(self, check: str) -> dict[str | None, dict[str, Pair]]:
        """Returns how often each row was given each of its labels."""
        if not self.dataset.is_multi_label:
            return self.by_label(check)
        pairs: dict[str | None, dict[str, Pair]] = defaultdict(dict)
        for row in self.rows:
            entry = self.gate.entries.get(row.id)
            before = Counter(entry.labels if entry else {})
            if not before and self.assuming_passes:
                before[str(row.label)] = self.gate.kept_draws(row)
            now = Counter(draw.label for draw in self.drawn[row.id] if draw.label)
            if not (before and now):
                continue
            for label in row.labels:
                pairs[label][row.id] = Pair(self._given(label, before), self._given(label, now))
        for entry in self.removed:
            if not entry.labels:
                continue
            for label in self.dataset.labels_in(entry.label):
                given = self._given(label, Counter(entry.labels))
                pairs[label][entry.fingerprint] = Pair(given, Count(0, given.draws))
        return pairs

    def _given(self, label: str, answers: Counter[str]) -> Count:
        return Count.of(label in self.dataset.labels_in(answer) for answer in answers.elements())

    @cached_property
    def alpha_by_rows(self) -> float:
        """The significance level of the test by rows. The scores that could reach it share it."""
        scores = 1
        if len(self.gating) > 1:
            scores = sum(self._moved_rows(name) >= _FEWEST_MOVES for name in self.gating)
        return min(_DOUBT, _ROWS_ALPHA_FACTOR * self.gate.spec.false_block_rate / (scores or 1))

    def _moved_rows(self, check: str) -> int:
        return sum(pair.change != 0 for pair in self.pairs(check).values())


def rows_of(gate: Gate, drawn: Drawn) -> list[DatasetRows]:
    return [DatasetRows(gate, dataset, rows, drawn) for dataset, rows in gate.datasets.items()]


class RowsTest(Test):
    """What the tests of a dataset's passes share: their second look, and their worst cases."""

    def falls_in(
        self, rows: DatasetRows, alpha: float, *, in_doubt: bool = False
    ) -> Iterator[Fall]:
        """Yields what blocks; with `in_doubt`, also what more draws could turn into a block."""
        raise NotImplementedError

    def wanted(self, draws: Draws, alpha: float) -> Round:
        if self.gate.draws != "auto":
            return Round()
        wanted: dict[str, range] = {}
        for rows in rows_of(self.gate, draws.candidate):
            short = second_row_draws(rows.rows, draws.candidate)
            if short and any(self.falls_in(rows, alpha, in_doubt=True)):
                wanted |= short
        return Round(wanted)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        datasets = rows_of(self.gate, draws.candidate)
        return [fall for rows in datasets for fall in self.falls_in(rows, alpha)]

    def lacking(self) -> Iterable[Fixture]:
        rows = (row for rows in self.gate.datasets.values() for row in rows)
        return (row for row in rows if not all(self.gate.base(row, name) for name in row.gating))

    def most_draws(self) -> Mapping[str, int]:
        return second_looks(self.gate, (row for row in self.gate.fixtures if row.dataset))

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        """Rows that one side lacks matter if the worst that they could hide would block."""
        gate = self.gate
        removed = defaultdict(list)
        for entry in gate.removed:
            removed[str(entry.dataset)].append(entry)
        datasets = {rows.dataset.name: rows for rows in rows_of(gate, draws.candidate)}
        gaps = []
        for name, entries in removed.items():
            rows = datasets.get(name) or DatasetRows(gate, Dataset(name), (), draws.candidate)
            if self._hidden(rows, replace(rows, removed=entries), alpha):
                gaps.append(removed_rows(name, len(entries)))
        if gate.is_baseline_version:
            return gaps
        with_new_rows = {row.dataset_name for row in self.lacking()}
        for name, rows in datasets.items():
            if name in with_new_rows:
                hidden = self._hidden(rows, replace(rows, assuming_passes=True), alpha)
                gaps += (new_rows(gate, rows.rows, str(subject.check)) for subject in hidden)
        return gaps

    def _hidden(self, rows: DatasetRows, at_worst: DatasetRows, alpha: float) -> list[Subject]:
        """Returns what would fall in the worst case, and does not as the rows are."""
        shown = {fall.subject for fall in self.falls_in(rows, alpha)}
        possible = (fall.subject for fall in self.falls_in(at_worst, alpha))
        return [subject for subject in possible if subject not in shown]


def second_row_draws(rows: Iterable[Fixture], drawn: Drawn) -> dict[str, range]:
    """Returns the draws that the rows lack for their second look. One with an error gets none."""
    answered = (row for row in rows if not any(draw.error for draw in drawn[row.id]))
    return up_to(drawn, {row.id: ROW_DRAWS for row in answered})


def removed_rows(dataset: str, rows: int) -> Uncompared:
    text = (
        f"the dataset {dataset} no longer has {rows:,} of the baseline's rows, which could hide "
        "a fall"
    )
    subject = Subject("dataset", dataset, dataset=dataset)
    return Uncompared("rows_removed", subject, text, details={"rows": rows})


def new_rows(gate: Gate, rows: Sequence[Fixture], check: str) -> Uncompared:
    """Returns the gap of a dataset for which the baseline lacks counts of a check."""
    dataset = str(rows[0].dataset_name)
    checked = [row for row in rows if check in row.check_names]
    compared = sum(gate.base(row, check) is not None for row in checked)
    text = (
        f"the baseline has the check {check} for {compared:,} of the {len(checked):,} rows of "
        f"the dataset {dataset}"
    )
    details = {"check": check, "rows": len(checked), "compared": compared}
    subject = Subject("score", dataset, check, dataset=dataset)
    return Uncompared("rows_uncompared", subject, text, details=details)


class DatasetScores(RowsTest):
    weight = 1

    @property
    def size(self) -> int:
        datasets = self.gate.datasets.values()
        return sum(len({name for row in rows for name in row.gating}) for rows in datasets)

    def falls_in(
        self, rows: DatasetRows, alpha: float, *, in_doubt: bool = False
    ) -> Iterator[Fall]:
        # With a fixed number of draws there is no second look, and the budget is all needed.
        alpha_by_draws = alpha * _DRAWS_ALPHA_SHARE if self.gate.draws == "auto" else alpha
        for name in rows.gating:
            pairs = rows.pairs(name)
            if name in self.gate.judged_by_score or not pairs:
                continue
            p_value = p_value_by_rows(pairs.values())
            alpha_by_rows = _DOUBT if in_doubt else rows.alpha_by_rows
            if p_value > alpha_by_rows:
                continue
            if in_doubt or p_value_by_draws(pairs.values()) <= alpha_by_draws:
                yield self._fall(rows.dataset.name, name, PairedChange.of(pairs), p_value)

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        """A score with misses also needs half of its rows compared, however few they are."""
        gaps = list(super().uncompared(draws, alpha))
        gate = self.gate
        if gate.is_baseline_version:
            return gaps
        for rows in rows_of(gate, draws.candidate):
            for name in rows.gating:
                checked = [row for row in rows.rows if name in row.gating]
                known = sum(gate.base(row, name) is not None for row in checked)
                misses = any(count.passes < count.draws for count in rows.counts[name].values())
                if misses and 2 * known < len(checked):
                    gaps.append(new_rows(gate, rows.rows, name))
        return gaps

    def _fall(self, dataset: str, check: str, change: PairedChange, p_value: float) -> Fall:
        moved = change.in_words(at_best=self.gate.at_best)
        return Fall(
            "dataset_fell",
            Subject("score", dataset, check, dataset=dataset),
            "test",
            f"The score {check} of the dataset {dataset} fell {moved}; {odds(p_value)}.",
            before=float(change.before),
            now=float(change.now),
            share=float(change.fall),
            cases=change.cases,
            p_value=p_value,
            details=change.tally,
        )


class LabelCollapses(RowsTest):
    """A label's rows are too few for the test by rows, so they are held to the other rows."""

    weight = 1

    @property
    def size(self) -> int:
        return sum(dataset.label_field is not None for dataset in self.gate.datasets)

    def falls_in(
        self, rows: DatasetRows, alpha: float, *, in_doubt: bool = False
    ) -> Iterator[Fall]:
        check = rows.dataset.label_check
        if check is None:
            return
        labels = rows.by_each_label(check)
        all_losses = losses(pair for pairs in labels.values() for pair in pairs.values())
        if in_doubt:
            most_kept, alpha_among_others = _COLLAPSE_IN_DOUBT, _DOUBT
        else:
            most_kept, alpha_among_others = _COLLAPSE, min(_DOUBT, self.gate.spec.false_block_rate)
        for label, pairs in labels.items():
            label_losses = losses(pairs.values())
            if label is None or not label_losses.passes:
                continue
            change = PairedChange.of(pairs)
            if change.now > most_kept * change.before:
                continue
            p_value = p_value_among_others(label_losses, all_losses) * len(labels)  # Bonferroni
            if p_value > alpha_among_others:
                continue
            if in_doubt or self._is_beyond_noise(change, alpha / len(labels)):
                yield self._fall(rows, check, label, change, p_value)

    def _is_beyond_noise(self, change: PairedChange, alpha: float) -> bool:
        p_value = p_value_by_draws(change.pairs.values())
        if p_value <= alpha:
            return True
        if self.gate.draws == "auto":
            return False
        # A few fixed draws of a few rows can never reach that level. They are meant for a steady
        # target, so six lost rows, or the loss of every draw, are taken at their word.
        lost_all = change.fall == 1
        return lost_all or p_value <= _ROWS_ALPHA_FACTOR * self.gate.spec.false_block_rate

    def _fall(
        self, rows: DatasetRows, check: str, label: str, change: PairedChange, p_value: float
    ) -> Fall:
        dataset = rows.dataset.name
        text = (
            f"The label {label} of the dataset {dataset} collapsed: its recall fell "
            f"{change.in_words(at_best=self.gate.at_best)}; {odds(p_value)}."
        )
        return Fall(
            "label_collapsed",
            Subject("label", dataset, check, dataset=dataset, label=label),
            "test",
            text,
            before=float(change.before),
            now=float(change.now),
            share=float(change.fall) * len(change.pairs) / len(rows.rows),
            cases=change.cases,
            p_value=p_value,
            details=change.tally,
        )
