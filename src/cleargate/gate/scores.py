"""Has a check's score fallen too far?

`SuiteScores` and `TagScores` test it across the fixtures. `Allowances` and `Floors` apply the rules
in `gate.scores`, over the fixtures and over each dataset's rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from cleargate.errors import short_list
from cleargate.gate.datasets import new_rows, removed_rows, second_row_draws
from cleargate.gate.draws import Draws, Round
from cleargate.gate.entries import counted_draws
from cleargate.gate.kind import Test, Trial, odds, round_for, run_trial, worst_first
from cleargate.gate.paired import Pair, PairedChange, mean_rate, p_value_by_draws
from cleargate.gate.rules import Gate
from cleargate.gate.stats import Stratum
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count, exact
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.suite.fixture import Fixture

_BEYOND_NOISE = 0.25  # of the false-block rate, for a fall from the best level


class SuiteScores(Test):
    """Tests each check's score across the fixtures."""

    weight = 4

    @cached_property
    def groups(self) -> dict[Subject, list[Fixture]]:
        """The scores that are tested. A group of one is already tested as a fixture."""
        return {
            Subject("score", name, name): members
            for name, members in self._by_check().items()
            if len(members) > 1
        }

    def _by_check(self) -> dict[str, list[Fixture]]:
        members = defaultdict(list)
        for fixture in self.gate.standalone_fixtures:
            for name in self.gate.tested[fixture.id]:
                members[name].append(fixture)
        return members

    @property
    def size(self) -> int:
        return len(self.groups)

    def wanted(self, draws: Draws, alpha: float) -> Round:
        return round_for(self._trials(draws, alpha).values(), draws)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        trials = self._trials(draws, alpha).items()
        return [self._fall(subject, trial) for subject, trial in trials if trial.significant]

    def _trials(self, draws: Draws, alpha: float) -> dict[Subject, Trial]:
        return {
            subject: run_trial(
                self.gate, draws, members, partial(self._misses, subject.name), alpha
            )
            for subject, members in self.groups.items()
        }

    def _misses(self, name: str, fixture: Fixture, draws: Sequence[Draw]) -> Stratum | None:
        base = self.gate.tested[fixture.id][name]
        passes = sum(draw.holds(name) is True for draw in draws)
        # A fixed failure must not offset a fall elsewhere. Leaving it out by its total passes, and
        # not by the baseline's alone, keeps the test exact.
        if base.passes + passes <= min(len(draws), base.draws // 2):
            return None
        return Stratum(base.draws - base.passes, base.draws, len(draws) - passes, len(draws))

    def _fall(self, subject: Subject, trial: Trial) -> Fall:
        base_misses, base_draws, misses, draws = map(sum, zip(*trial.strata.values(), strict=True))
        before = Count(base_draws - base_misses, base_draws)
        now = Count(draws - misses, draws)
        tagged = f" tagged {subject.tag}" if subject.tag else ""
        earlier = "At their best, they" if self.gate.at_best else "The baseline"
        text = (
            f"The score {subject.name} fell across {len(trial.strata):,} fixtures{tagged}. "
            f"{earlier} passed {before.passes:,} of {before.draws:,} tries; this version passed "
            f"{now.passes:,} of {now.draws:,}, and {odds(trial.p_value)}."
        )
        counts = {"baseline": before.pair, "now": now.pair}
        return Fall(
            "score_fell",
            subject,
            "test",
            text,
            before=float(before.rate),
            now=float(now.rate),
            share=sum(trial.rises.values()) / len(self.gate.standalone_fixtures),
            cases=trial.cases,
            p_value=trial.p_value,
            details={**counts, "tag": subject.tag, "fixtures": len(trial.strata)},
        )


class TagScores(SuiteScores):
    """Tests each check's score across the fixtures of each tag."""

    weight = 2

    @cached_property
    def groups(self) -> dict[Subject, list[Fixture]]:
        """A tag that all of a check's fixtures have is already tested as the suite's score."""
        groups = {}
        for name, members in self._by_check().items():
            by_tag = defaultdict(list)
            for fixture in members:
                for tag in fixture.tags:
                    by_tag[tag].append(fixture)
            for tag, tagged in sorted(by_tag.items()):
                if 1 < len(tagged) < len(members):
                    groups[Subject("score", name, name, tag=tag)] = tagged
        return groups


class _LimitedScore(NamedTuple):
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
        """Returns each case's passes. An error counts as one, so an outage does not block."""
        counts = {}
        for case in self.cases:
            counted = counted_draws(gate, case, draws.candidate[case.id])
            counts[case.id] = Count.of([draw.holds(self.check) is not False for draw in counted])
        return counts


def _limited_scores(gate: Gate, limits: Mapping[str, float | None]) -> Iterator[_LimitedScore]:
    for check, limit in limits.items():
        if limit is None:
            continue
        for members in gate.scopes.values():
            if cases := [case for case in members if check in case.check_names]:
                yield _LimitedScore(check, cases[0].dataset_name, cases, limit)


class Allowances(Test):
    """A score may fall by no more than its allowance in `gate.scores`."""

    def wanted(self, draws: Draws, alpha: float) -> Round:
        """A dataset gets its second look if it has used up half of its allowance."""
        if self.gate.draws != "auto":
            return Round()
        wanted: dict[str, range] = {}
        for score in self._scores():
            if not score.dataset:
                continue
            pairs = self._pairs(score, draws)
            if pairs and PairedChange.of(pairs).fall > exact(score.limit) / 2:
                wanted |= second_row_draws(score.cases, draws.candidate)
        return Round(wanted)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        gate, scores = self.gate, self._scores()
        # An allowance needs no test. But noise alone must not name a cause, or block at the best
        # level, which is a second chance to block.
        most_p_value = 1.0
        if gate.draws == "auto" and gate.explaining:
            most_p_value = alpha
        elif gate.draws == "auto" and gate.at_best and scores:
            most_p_value = gate.spec.false_block_rate * _BEYOND_NOISE / len(scores)
        falls = []
        for score in scores:
            pairs = self._pairs(score, draws)
            if not _is_past_allowance(score, pairs):
                continue
            p_value = p_value_by_draws(pairs.values())
            if p_value <= most_p_value:
                falls.append(self._fall(score, PairedChange.of(pairs), p_value))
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
            if _is_past_allowance(score, pairs):
                continue
            counts = score.counts(gate, draws)
            unknown = [] if gate.is_baseline_version else self._unknown(score)
            new = {case.id: Pair(Count(1, 1), counts[case.id]) for case in unknown}
            if new and _is_past_allowance(score, pairs | new):
                gaps.append(self._gap(score, unknown))
            gone = {
                entry.fingerprint: Pair(entry.checks[score.check], Count(0, 1))
                for entry in removed[score.dataset]
                if score.check in entry.checks
            }
            if gone and _is_past_allowance(score, pairs | gone):
                gaps.append(removed_rows(str(score.dataset), len(removed[score.dataset])))
        return gaps

    def _scores(self) -> list[_LimitedScore]:
        gate = self.gate
        allowances = {name: rule.allowance for name, rule in gate.spec.scores.items()}
        scores = _limited_scores(gate, allowances)
        return [score._replace(limit=gate.leeway(score.limit)) for score in scores]

    def _unknown(self, score: _LimitedScore) -> list[Fixture]:
        """Returns the cases with no count. A fixture's gating check needs none: it must pass."""
        return [
            case
            for case in score.cases
            if self.gate.base(case, score.check) is None
            and (case.dataset or score.check not in case.gating)
        ]

    def _pairs(self, score: _LimitedScore, draws: Draws) -> dict[str, Pair]:
        counts = score.counts(self.gate, draws)
        bases = {case.id: self.gate.base(case, score.check) for case in score.cases}
        return {id: Pair(base, counts[id]) for id, base in bases.items() if base}

    def _gap(self, score: _LimitedScore, unknown: Sequence[Fixture]) -> Uncompared:
        if score.dataset:
            return new_rows(self.gate, score.cases, score.check)
        ids = [case.id for case in unknown]
        text = f"the baseline has no counts of {score.check} for {short_list(ids)}"
        return Uncompared("score_uncompared", score.subject, text, details={"cases": ids})

    def _fall(self, score: _LimitedScore, change: PairedChange, p_value: float) -> Fall:
        before, now, at_best = float(change.before), float(change.now), self.gate.at_best
        too_far = f"more than its allowance of {score.limit:g}"
        details: dict[str, object] = {"allowance": score.limit}
        if score.dataset:
            kind = "dataset_fell"
            moved = change.in_words(at_best=at_best)
            text = (
                f"The score {score.check} of the dataset {score.dataset} fell {moved}; {too_far}."
            )
            details |= change.tally
        else:
            kind = "score_past_allowance"
            start = "its best level of " if at_best else ""
            text = (
                f"The score {score.check} fell from {start}{before:.3f} to {now:.3f}, {too_far}. "
                f"Lost: {short_list(change.cases)}."
            )
            details["lost"] = list(change.cases)
        return Fall(
            kind,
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


def _is_past_allowance(score: _LimitedScore, pairs: Mapping[str, Pair]) -> bool:
    return bool(pairs) and PairedChange.of(pairs).fall > exact(score.limit)


class Floors(Test):
    """A score may not be under its floor in `gate.scores`, whatever the baseline says."""

    has_best_level = False

    def wanted(self, draws: Draws, alpha: float) -> Round:
        """A dataset that is under its floor gets its second look."""
        if self.gate.draws != "auto":
            return Round()
        wanted: dict[str, range] = {}
        for score in self._under_floor(draws):
            if score.dataset:
                wanted |= second_row_draws(score.cases, draws.candidate)
        return Round(wanted)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        return [self._fall(score, draws) for score in self._under_floor(draws)]

    def _under_floor(self, draws: Draws) -> Iterator[_LimitedScore]:
        gate = self.gate
        floors = {name: rule.floor for name, rule in gate.spec.scores.items()}
        for score in _limited_scores(gate, floors):
            is_whole = not gate.partial and (score.dataset or not gate.skipped)
            if is_whole and mean_rate(score.counts(gate, draws).values()) < exact(score.limit):
                yield score

    def _fall(self, score: _LimitedScore, draws: Draws) -> Fall:
        counts = score.counts(self.gate, draws)
        now = float(mean_rate(counts.values()))
        kind, where = "score_under_floor", ""
        if score.dataset:
            kind, where = "dataset_under_floor", f" of the dataset {score.dataset}"
        return Fall(
            kind,
            score.subject,
            "floor",
            f"The score {score.check}{where} is {now:.3f}, under its floor of {score.limit:g}.",
            now=now,
            share=score.limit - now,
            cases=worst_first({id: float(1 - count.rate) for id, count in counts.items()}),
            details={"floor": score.limit},
        )
