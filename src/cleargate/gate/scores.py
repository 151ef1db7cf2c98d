"""Has a check's score fallen across the fixtures, or across those of one tag?"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, partial

from cleargate.gate.draws import Draws, Round
from cleargate.gate.exact import Stratum
from cleargate.gate.kind import Test, odds
from cleargate.gate.trials import Trial, round_for, trial
from cleargate.model.answer import Draw
from cleargate.model.baseline import Count
from cleargate.model.fall import Fall
from cleargate.model.subject import Subject
from cleargate.suite.fixture import Fixture


class SuiteScores(Test):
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
        for fixture in self.gate.promises:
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
        return [self._fall(subject, found) for subject, found in trials if found.significant]

    def _trials(self, draws: Draws, alpha: float) -> dict[Subject, Trial]:
        return {
            subject: trial(self.gate, draws, members, partial(self._misses, subject.name), alpha)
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

    def _fall(self, subject: Subject, found: Trial) -> Fall:
        base_misses, base_draws, misses, draws = map(sum, zip(*found.strata.values(), strict=True))
        before = Count(base_draws - base_misses, base_draws)
        now = Count(draws - misses, draws)
        tagged = f" tagged {subject.tag}" if subject.tag else ""
        earlier = "At their best, they" if self.gate.at_best else "The baseline"
        text = (
            f"The score {subject.name} fell across {len(found.strata):,} fixtures{tagged}. "
            f"{earlier} passed {before.passes:,} of {before.draws:,} tries; this version passed "
            f"{now.passes:,} of {now.draws:,}, and {odds(found.p_value)}."
        )
        counts = {"baseline": before.pair, "now": now.pair}
        return Fall(
            "score_fell",
            subject,
            "test",
            text,
            before=float(before.rate),
            now=float(now.rate),
            share=sum(found.rises.values()) / len(self.gate.promises),
            cases=found.cases,
            p_value=found.p_value,
            details={**counts, "tag": subject.tag, "fixtures": len(found.strata)},
        )


class TagScores(SuiteScores):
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
