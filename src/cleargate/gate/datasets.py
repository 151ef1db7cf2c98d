"""Judges a dataset's rows together: has a score fallen, or a label collapsed?

A fall must pass two tests. The test by draws asks whether anything changed at all. It is exact, and
it spends the suite's false-block budget. The test by rows asks whether the fall is more than the
moves both ways that any real edit makes.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from cleargate.gate.labels import classification
from cleargate.gate.paired import (
    Pair,
    chance_among_others,
    chance_by_draws,
    chance_by_rows,
    change_interval,
    detectable_fall,
    mean_rate,
)
from cleargate.gate.result import DatasetResult, DatasetScore, FixtureResult, Status
from cleargate.gate.rules import ROW_DRAWS, Drawn, Gate
from cleargate.gate.stats import wilson
from cleargate.gate.status import fixture_result
from cleargate.model.answer import Draw
from cleargate.model.baseline import BaselineEntry, Count
from cleargate.model.reason import Reason, ReasonKind
from cleargate.model.text import shorten
from cleargate.redaction import redact
from cleargate.suite.fixture import Dataset, Fixture

_BY_ROWS = 2.5  # times the false-block rate: by default, the lower end of a 95% interval
_COLLAPSE = 0.5  # a label has collapsed if it keeps no more than this share of its recall
_COLLAPSE_IN_DOUBT = 0.65
_DOUBT = 0.2  # a first look with a higher p-value than this settles the matter
_SPENT = 0.25  # of a score's share of the budget: a real fall passes the test by draws with ease
_FEWEST_MOVES = 6  # fewer changed rows can never be significant
_ROUNDING = 1e-9


@dataclass(frozen=True)
class _Evidence:
    """One dataset's rows, beside the baseline's counts."""

    gate: Gate
    dataset: Dataset
    rows: Sequence[Fixture]
    drawn: Drawn
    removed: Sequence[BaselineEntry] = ()
    """Rows that only the baseline has. They count as failing every draw."""

    @cached_property
    def counts(self) -> dict[str, dict[str, Count]]:
        """By check, then by row. Errors are left out."""
        counts: dict[str, dict[str, Count]] = defaultdict(dict)
        for row in self.rows:
            for name in dict.fromkeys(check.name for check in row.checks):
                counts[name][row.id] = Count.of([draw.holds(name) for draw in self.drawn[row.id]])
        return dict(counts)

    @cached_property
    def gating(self) -> list[str]:
        names = [name for row in self.rows for name in row.gating]
        if not self.rows:
            names = [name for entry in self.removed for name in entry.checks]
        return list(dict.fromkeys(names))

    def pairs(self, name: str) -> list[Pair]:
        return [pair for each in self.by_label(name).values() for pair in each]

    def by_label(self, name: str) -> dict[str | None, list[Pair]]:
        pairs = defaultdict(list)
        for row in self.rows:
            before, now = self.gate.base(row, name), self.counts.get(name, {}).get(row.id)
            if before and now and now.draws:
                pairs[row.label].append(Pair(before, now))
        for entry in self.removed:
            if before := entry.checks.get(name):
                pairs[entry.label].append(Pair(before, Count(0, before.draws)))
        return pairs

    @cached_property
    def level(self) -> float:
        """Of the test by rows. The scores that could reach it share it."""
        moved = [sum(pair.change != 0 for pair in self.pairs(name)) for name in self.gating]
        scores = sum(rows >= _FEWEST_MOVES for rows in moved)
        return min(_DOUBT, _BY_ROWS * self.gate.spec.false_block_rate / (scores or 1))

    def reasons(self, *, doubts: bool = False) -> Iterator[Reason]:
        """What blocks; with `doubts`, also what more draws could turn into a block."""
        for name in dict.fromkeys([*self.gating, *self.gate.spec.scores]):
            yield from self._fall(name, doubts)
            yield from self._under_floor(name)
        if self.dataset.label_check:
            yield from self._collapses(self.dataset.label_check, doubts)

    def _fall(self, name: str, doubts: bool) -> Iterator[Reason]:
        if not (pairs := self.pairs(name)):
            return
        about, rule = _change(name, pairs), self.gate.spec.scores.get(name)
        if rule and rule.allowance is not None:
            fall = -sum(pair.change for pair in pairs) / len(pairs)
            if fall > rule.allowance / (2 if doubts else 1) + _ROUNDING:
                yield self._reason("dataset_fell", about | {"allowance": rule.allowance})
        elif name in self.gating:
            chance = chance_by_rows(pairs)
            if chance > (_DOUBT if doubts else self.level):
                return
            if doubts or chance_by_draws(pairs) <= _SPENT * self.gate.alpha("datasets"):
                yield self._reason("dataset_fell", about | {"chance": chance})

    def _under_floor(self, name: str) -> Iterator[Reason]:
        rule = self.gate.spec.scores.get(name)
        if rule is None or rule.floor is None or self.gate.partial or name not in self.counts:
            return
        # Errors count as passes, so that an outage gives no verdict and not a block.
        at_best = [
            Count.of([draw.holds(name) is not False for draw in self.drawn[id]])
            for id in self.counts[name]
        ]
        if (now := mean_rate(at_best)) < rule.floor - _ROUNDING:
            about = {"check": name, "now": now, "floor": rule.floor}
            yield self._reason("dataset_under_floor", about)

    def _collapses(self, name: str, doubts: bool) -> Iterator[Reason]:
        """A label's rows are too few for the test by rows, so they are held to the other rows."""
        labels = self.by_label(name)
        every = [pair for pairs in labels.values() for pair in pairs]
        kept = _COLLAPSE_IN_DOUBT if doubts else _COLLAPSE
        level = _DOUBT if doubts else min(_DOUBT, self.gate.spec.false_block_rate)
        for label, pairs in labels.items():
            before, now = (mean_rate(each) for each in zip(*pairs, strict=True))
            if label is None or not before or now > kept * before + _ROUNDING:
                continue
            chance = chance_among_others(pairs, every) * len(labels)
            if chance > level:
                continue
            if doubts or chance_by_draws(pairs) * len(labels) <= self.gate.alpha("labels"):
                about = _change(name, pairs) | {"label": label, "chance": chance}
                yield self._reason("label_collapsed", about)

    def _reason(self, kind: ReasonKind, evidence: dict[str, object]) -> Reason:
        return Reason(kind, self.dataset.name, evidence | {"dataset": self.dataset.name})


def _change(name: str, pairs: Sequence[Pair]) -> dict[str, object]:
    return {
        "check": name,
        "rows": len(pairs),
        "before": mean_rate([pair.before for pair in pairs]),
        "now": mean_rate([pair.now for pair in pairs]),
        "lost": sum(pair.lost for pair in pairs),
        "gained": sum(pair.gained for pair in pairs),
    }


def _each_dataset(gate: Gate, drawn: Drawn) -> Iterator[_Evidence]:
    return (_Evidence(gate, dataset, rows, drawn) for dataset, rows in gate.datasets.items())


def rows_to_draw(gate: Gate, drawn: Drawn) -> dict[str, range]:
    """After the first look, the remaining draws of every row of a dataset that is in doubt."""
    wanted: dict[str, range] = {}
    for evidence in _each_dataset(gate, drawn):
        short = {
            row.id: range(len(drawn[row.id]), ROW_DRAWS)
            for row in evidence.rows
            if len(drawn[row.id]) < ROW_DRAWS and not any(draw.error for draw in drawn[row.id])
        }
        if short and any(evidence.reasons(doubts=True)):
            wanted |= short
    return wanted


def row_result(
    gate: Gate, row: Fixture, draws: Sequence[Draw], violations_block: bool
) -> FixtureResult:
    """The contract and the critical checks hold for every answer. No other miss of a row blocks."""
    assert row.dataset
    result = fixture_result(gate, row, draws, violations_block)
    status, reasons = result.status, result.structured_reasons
    if status not in (Status.CONTRACT_VIOLATION, Status.CRITICAL_FAILURE):
        status = _row_status(result)
        reasons = tuple(
            Reason("missed", row.id, one.evidence)
            for one in reasons
            if one.kind in ("regression", "missed")
        )
        if errors := [draw.error for draw in draws if draw.error is not None]:
            about = {"why": errors[0], "count": len(errors), "draws": len(draws)}
            reasons = (Reason("error", row.id, about),)
    return replace(
        result,
        status=status,
        structured_reasons=reasons,
        checks={name: replace(one, fell=False) for name, one in result.checks.items()},
        suspect=False,
        needs_approval=False,
        dataset=row.dataset.name,
        label=row.label,
        excerpt=_excerpt(row.input) if status in (Status.LOST, Status.GAINED) else "",
    )


def _excerpt(input: object) -> str:
    """Redacted before it is cut, which could leave half a secret."""
    text = " | ".join(map(str, input.values())) if isinstance(input, dict) else str(input)
    return shorten(" ".join(redact(text).split()), 120)


def _row_status(result: FixtureResult) -> Status:
    if result.errors:
        return Status.ERROR
    now = Count(result.passes, result.draws)
    if result.baseline and Pair(result.baseline, now).lost:
        return Status.LOST
    if result.baseline and Pair(result.baseline, now).gained:
        return Status.GAINED
    if now.passes == now.draws:
        return Status.PASS
    return Status.MISSED if 2 * now.passes < now.draws else Status.UNSTABLE


def judge_datasets(
    gate: Gate, drawn: Drawn, results: Sequence[FixtureResult]
) -> tuple[list[DatasetResult], list[Reason]]:
    """Each dataset's figures, and the reasons with which any of them blocks."""
    statuses = {result.id: result.status for result in results}
    datasets, reasons = [], []
    for evidence in _each_dataset(gate, drawn):
        found = list(evidence.reasons())
        datasets.append(_result(evidence, found, statuses))
        reasons += found
    return datasets, reasons


def _result(
    evidence: _Evidence, reasons: Sequence[Reason], statuses: Mapping[str, Status]
) -> DatasetResult:
    dataset, rows = evidence.dataset, evidence.rows
    collapsed = [one.evidence["label"] for one in reasons if one.kind == "label_collapsed"]
    fell = {one.evidence["check"] for one in reasons if one.kind != "label_collapsed"}
    return DatasetResult(
        dataset.name,
        len(rows),
        tuple(_score(evidence, name, name in fell) for name in evidence.counts),
        lost=tuple(row.id for row in rows if statuses[row.id] is Status.LOST),
        gained=tuple(row.id for row in rows if statuses[row.id] is Status.GAINED),
        errors=sum(statuses[row.id] is Status.ERROR for row in rows),
        classification=classification(
            evidence.gate, evidence.drawn, rows, dataset.label_field, collapsed
        )
        if dataset.label_field
        else None,
    )


def _score(evidence: _Evidence, name: str, blocks: bool) -> DatasetScore:
    counts, pairs = evidence.counts[name].values(), evidence.pairs(name)
    answered = [count for count in counts if count.draws]
    gating = name in evidence.gating or name in evidence.gate.spec.scores
    if 10 * len(answered) < 9 * len(counts):  # one pass beside nine errors is not 100%
        return DatasetScore(name, len(answered), len(pairs), gating, blocks)
    value = mean_rate(answered)
    return DatasetScore(
        name,
        len(answered),
        len(pairs),
        gating,
        blocks,
        value,
        wilson(value, len(answered)),
        mean_rate([pair.before for pair in pairs]) if pairs else None,
        sum(pair.change for pair in pairs) / len(pairs) if pairs else None,
        change_interval(pairs),
        detectable_fall(pairs, evidence.level) if name in evidence.gating else None,
    )


def gaps(gate: Gate, drawn: Drawn, removed: Sequence[BaselineEntry]) -> Iterator[Reason]:
    """Where the comparison with the baseline is too thin to ship on. None of these blocks.

    `removed` are the baseline's rows that the suite no longer has. Nobody knows how this version
    does on them, so they are a gap if losing them all would block.
    """
    gone: dict[str, list[BaselineEntry]] = defaultdict(list)
    for entry in removed:
        gone[str(entry.dataset)].append(entry)
    present = {one.dataset.name: one for one in _each_dataset(gate, drawn)}
    for name, entries in gone.items():
        evidence = present.get(name) or _Evidence(gate, Dataset(name), (), drawn)
        if _falls(replace(evidence, removed=entries)) - _falls(evidence):
            yield Reason("rows_removed", name, {"rows": len(entries)})
    for name, evidence in present.items():
        for check in evidence.gating:
            rows = [row for row in evidence.rows if check in row.gating]
            known = sum(gate.base(row, check) is not None for row in rows)
            misses = any(one.passes < one.draws for one in evidence.counts[check].values())
            if misses and 2 * known < len(rows):
                about = {"check": check, "rows": len(rows), "compared": known}
                yield Reason("rows_uncompared", name, about)
                break


def _falls(evidence: _Evidence) -> set[tuple[str, str | None]]:
    return {(one.evidence["check"], one.evidence.get("label")) for one in evidence.reasons()}
