"""`judge.against: baseline`: does the judge prefer the old answers on more cases than the new?

If nothing changed, a case is as likely to lose as to win, whatever the judge's habits. So the test
is the paired permutation test, with the case as the unit.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from math import ceil, log2
from statistics import fmean

from cleargate.gate.draws import Drawn, Draws
from cleargate.gate.kind import Test, odds, worst_first
from cleargate.gate.result import Preference
from cleargate.gate.rules import Gate
from cleargate.gate.stats import p_value_by_signs
from cleargate.model.answer import Draw
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.model.value import value_class
from cleargate.suite.checks.preference import PAIRS, TIE
from cleargate.suite.fixture import Fixture

NOUN = "preference"  # of the subject of such a check
_STEPS = 24  # a case's mean mark moves by a whole number of these parts, in up to three turns


@value_class
class Compared:
    """One such check, on the fixtures or on a dataset's rows."""

    gate: Gate
    name: str
    cases: Sequence[Fixture]
    decides: bool
    """It gates, and is not only reported."""

    @property
    def subject(self) -> Subject:
        return Subject(NOUN, self.name, self.name, dataset=self.cases[0].dataset_name)

    def moves(self, drawn: Drawn) -> dict[str, int]:
        """Returns how far each case won, or under 0 lost. One with no old answer is left out."""
        moves = {}
        for case in self.cases:
            marks = self._marks(drawn[case.id][:PAIRS])
            if not marks:
                continue
            before = TIE  # old answers are level with themselves
            if self.gate.explaining:  # only control draws give an entry marks
                before = fmean(self.gate.base_marks(case, self.name) or [TIE])
            moves[case.id] = round(_STEPS * (fmean(marks) - before))
        return moves

    def _marks(self, draws: Sequence[Draw]) -> list[float]:
        """A try that broke the contract is that test's business, and counts as a tie here."""
        marks = []
        for draw in draws:
            outcome = draw.outcomes.get(self.name)
            if outcome and outcome.passed is False:
                marks.append(TIE)
            elif outcome and outcome.mark is not None:
                marks.append(outcome.mark)
        return marks


def compared_checks(gate: Gate) -> list[Compared]:
    groups: dict[tuple[str, bool, str | None], dict[str, Fixture]] = defaultdict(dict)
    for case in gate.fixtures:
        for check in case.checks:
            if check.compares:
                groups[check.name, check.compares == "gates", case.dataset_name][case.id] = case
    return [
        Compared(gate, name, list(cases.values()), decides)
        for (name, decides, _), cases in groups.items()
    ]


class Preferences(Test):
    weight = 48
    """Its evidence is one sign for each case, so it has little power to spare."""
    has_best_level = False

    @cached_property
    def _deciding(self) -> list[Compared]:
        return [compared for compared in compared_checks(self.gate) if compared.decides]

    @property
    def size(self) -> int:
        return len(self._deciding)

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        falls = []
        for compared in self._deciding:
            moves = compared.moves(draws.candidate)
            p_value = _p_value(moves)
            if p_value <= alpha:
                falls.append(_fall(compared, moves, p_value))
        return falls

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        """Cases with no old answer matter if they are most, or if losing them would block."""
        if self.gate.is_baseline_version or not self.gate.entries:
            return []  # it is its own reference
        gaps = []
        for compared in self._deciding:
            moves = compared.moves(draws.candidate)
            unknown = [case.id for case in compared.cases if case.id not in moves]
            if not unknown or _p_value(moves) <= alpha:
                continue
            at_worst = moves | dict.fromkeys(unknown, -_STEPS // 2)
            if len(unknown) > len(moves) or _p_value(at_worst) <= alpha:
                text = (
                    f"the judge {compared.name} has no old answer for {len(unknown):,} of "
                    f"{len(compared.cases):,} cases, as the baseline's answers are not at hand, "
                    "or do not fit today's contract"
                )
                gaps.append(
                    Uncompared("no_old_answers", compared.subject, text, lacks_counts=False)
                )
        return gaps

    def too_small(self, alpha: float) -> Iterator[str]:
        """Yields a sentence for each check that could not block even if every case lost."""
        least = ceil(-log2(alpha)) if alpha else 0  # n losses of n have a p-value of 2**-n
        for compared in self._deciding:
            if len(compared.cases) < least:
                yield (
                    f"The judge {compared.name} compares only {len(compared.cases):,} cases, so it "
                    f"cannot block. It needs at least {least}, and some tens to find a mild fall."
                )


def preferences(gate: Gate, drawn: Drawn, falls: Sequence[Fall]) -> Iterator[Preference]:
    """Yields each check's tally, if it compared any case."""
    for compared in compared_checks(gate):
        if moves := compared.moves(drawn):
            blocks = any(fall.subject == compared.subject for fall in falls)
            dataset = compared.subject.dataset
            lost = tuple(id for id, move in moves.items() if move < 0)
            yield Preference(compared.name, dataset, *_tally(moves), compared.decides, blocks, lost)


def _tally(moves: Mapping[str, int]) -> tuple[int, int, int]:
    """Returns the cases that won, lost and were equal."""
    wins = sum(move > 0 for move in moves.values())
    losses = sum(move < 0 for move in moves.values())
    return wins, losses, len(moves) - wins - losses


def _p_value(moves: Mapping[str, int]) -> float:
    return p_value_by_signs(moves.values()) if sum(moves.values()) < 0 else 1.0


def _fall(compared: Compared, moves: Mapping[str, int], p_value: float) -> Fall:
    wins, losses, ties = _tally(moves)
    dataset = compared.subject.dataset
    members = f"rows of {dataset}" if dataset else "fixtures"
    text = (
        f"The judge {compared.name} preferred the old answer on {losses:,} of {len(moves):,} "
        f"{members}, and the new one on {wins:,}; {odds(p_value)}."
    )
    return Fall(
        "preference_lost",
        compared.subject,
        "test",
        text,
        before=TIE,
        now=TIE + fmean(moves.values()) / _STEPS,
        share=max(0, losses - wins) / len(moves),
        cases=worst_first({id: -move for id, move in moves.items()}),
        p_value=p_value,
        details={"wins": wins, "losses": losses, "ties": ties},
    )
