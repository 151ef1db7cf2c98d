"""The rules in `gate.scores`: how far a score may fall, and how low it may be.

Each holds over the fixtures, and over each dataset's rows. An error counts as a pass, so that an
outage gives no verdict and not a block.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from cleargate.errors import some
from cleargate.gate.datasets import new_rows, removed_rows, second_row_draws
from cleargate.gate.draws import Draws, Round
from cleargate.gate.kind import Test, worst_first
from cleargate.gate.paired import Change, Pair, chance_by_draws, mean_rate
from cleargate.gate.repeats import counted_draws
from cleargate.gate.rules import Gate
from cleargate.model.baseline import Count, exact
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.suite.fixture import Fixture

_BEYOND_NOISE = 0.25  # of the false-block rate, for a fall from the best level


class _Score(NamedTuple):
    """One check, over the fixtures or over one dataset's rows."""

    check: str
    dataset: str | None
    cases: Sequence[Fixture]
    limit: float
    """Its allowance, or its floor."""

    @property
    def subject(self) -> Subject:
        return Subject("score", self.dataset or self.check, self.check, dataset=self.dataset)

    def counts(self, gate: Gate, draws: Draws) -> dict[str, Count]:
        """Returns each case's passes."""
        counts = {}
        for case in self.cases:
            own = counted_draws(gate, case, draws.candidate[case.id])
            counts[case.id] = Count.of([draw.holds(self.check) is not False for draw in own])
        return counts


def _scores(gate: Gate, limits: Mapping[str, float | None]) -> Iterator[_Score]:
    for check, limit in limits.items():
        for members in gate.scopes.values() if limit is not None else ():
            cases = [case for case in members if check in case.check_names]
            if cases and limit is not None:
                yield _Score(check, cases[0].dataset_name, cases, limit)


class Allowances(Test):
    def wanted(self, draws: Draws, alpha: float) -> Round:
        """A dataset gets its second look if it has used up half of its allowance."""
        wanted: dict[str, range] = {}
        for score in self._scores() if self.gate.draws == "auto" else ():
            pairs = self._pairs(score, draws) if score.dataset else {}
            if pairs and Change.of(pairs).fall > exact(score.limit) / 2:
                wanted |= second_row_draws(score.cases, draws.candidate)
        return Round(wanted)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        gate, scores = self.gate, self._scores()
        # An allowance needs no test. But noise alone must not name a cause, or block at the best
        # level, which is a second chance to block.
        noise_level = 1.0
        if gate.draws == "auto" and gate.explaining:
            noise_level = alpha
        elif gate.draws == "auto" and gate.at_best and scores:
            noise_level = gate.spec.false_block_rate * _BEYOND_NOISE / len(scores)
        falls = []
        for score in scores:
            pairs = self._pairs(score, draws)
            if not _is_past(score, pairs):
                continue
            p_value = chance_by_draws(pairs.values())
            if p_value <= noise_level:
                falls.append(self._fall(score, Change.of(pairs), p_value))
        return falls

    def lacking(self) -> Iterable[Fixture]:
        return (case for score in self._scores() for case in self._unknown(score))

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        """Cases that one side lacks matter if the worst that they could hide would block."""
        gate = self.gate
        removed = defaultdict(list)
        for entry in gate.removed:
            removed[entry.dataset].append(entry)
        gaps = []
        for score in self._scores():
            pairs = self._pairs(score, draws)
            if _is_past(score, pairs):
                continue
            counts = score.counts(gate, draws)
            unknown = [] if gate.is_baseline_version else self._unknown(score)
            new = {case.id: Pair(Count(1, 1), counts[case.id]) for case in unknown}
            if new and _is_past(score, pairs | new):
                gaps.append(self._gap(score, unknown))
            gone = {
                entry.fingerprint: Pair(before, Count(0, 1))
                for entry in removed[score.dataset]
                if (before := entry.checks.get(score.check))
            }
            if gone and _is_past(score, pairs | gone):
                gaps.append(removed_rows(str(score.dataset), len(removed[score.dataset])))
        return gaps

    def _scores(self) -> list[_Score]:
        gate = self.gate
        allowances = {name: rule.allowance for name, rule in gate.spec.scores.items()}
        scores = _scores(gate, allowances)
        return [score._replace(limit=gate.leeway(score.limit)) for score in scores]

    def _unknown(self, score: _Score) -> list[Fixture]:
        """Returns the cases with no count. A fixture's gating check needs none: it must pass."""
        return [
            case
            for case in score.cases
            if self.gate.base(case, score.check) is None
            and (case.dataset or score.check not in case.gating)
        ]

    def _pairs(self, score: _Score, draws: Draws) -> dict[str, Pair]:
        counts = score.counts(self.gate, draws)
        bases = {case.id: self.gate.base(case, score.check) for case in score.cases}
        return {id: Pair(base, counts[id]) for id, base in bases.items() if base}

    def _gap(self, score: _Score, unknown: Sequence[Fixture]) -> Uncompared:
        if score.dataset:
            return new_rows(self.gate, score.cases, score.check)
        ids = [case.id for case in unknown]
        text = f"the baseline has no counts of {score.check} for {some(ids)}"
        return Uncompared("score_uncompared", score.subject, text, details={"cases": ids})

    def _fall(self, score: _Score, change: Change, p_value: float) -> Fall:
        before, now, at_best = float(change.before), float(change.now), self.gate.at_best
        too_far = f"more than its allowance of {score.limit:g}"
        details: dict[str, object] = {"allowance": score.limit}
        if score.dataset:
            moved = change.in_words(at_best=at_best)
            text = (
                f"The score {score.check} of the dataset {score.dataset} fell {moved}; {too_far}."
            )
            details |= change.tally
        else:
            start = "its best level of " if at_best else ""
            text = (
                f"The score {score.check} fell from {start}{before:.3f} to {now:.3f}, {too_far}. "
                f"Lost: {some(change.cases)}."
            )
            details["lost"] = list(change.cases)
        return Fall(
            "dataset_fell" if score.dataset else "score_past_allowance",
            score.subject,
            "allowance",
            text,
            before=before,
            now=now,
            share=float(change.fall),
            cases=change.cases,
            p_value=p_value,
            details=details,
        )


def _is_past(score: _Score, pairs: Mapping[str, Pair]) -> bool:
    return bool(pairs) and Change.of(pairs).fall > exact(score.limit)


class Floors(Test):
    has_best_level = False

    def wanted(self, draws: Draws, alpha: float) -> Round:
        """A dataset that is under its floor gets its second look."""
        wanted: dict[str, range] = {}
        for score in self._under_floor(draws) if self.gate.draws == "auto" else ():
            if score.dataset:
                wanted |= second_row_draws(score.cases, draws.candidate)
        return Round(wanted)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        return [self._fall(score, draws) for score in self._under_floor(draws)]

    def _under_floor(self, draws: Draws) -> Iterator[_Score]:
        gate = self.gate
        floors = {name: rule.floor for name, rule in gate.spec.scores.items()}
        for score in _scores(gate, floors):
            is_whole = not gate.partial and (score.dataset or not gate.skipped)
            if is_whole and mean_rate(score.counts(gate, draws).values()) < exact(score.limit):
                yield score

    def _fall(self, score: _Score, draws: Draws) -> Fall:
        counts = score.counts(self.gate, draws)
        now = float(mean_rate(counts.values()))
        where = f" of the dataset {score.dataset}" if score.dataset else ""
        return Fall(
            "dataset_under_floor" if score.dataset else "score_under_floor",
            score.subject,
            "floor",
            f"The score {score.check}{where} is {now:.3f}, under its floor of {score.limit:g}.",
            now=now,
            share=score.limit - now,
            cases=worst_first({id: float(1 - count.rate) for id, count in counts.items()}),
            details={"floor": score.limit},
        )
