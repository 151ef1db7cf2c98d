"""Do more draws break the contract than `contract_allowance` allows?"""

from collections.abc import Sequence
from math import comb

from cleargate.gate.rules import Drawn, Gate
from cleargate.model.answer import Draw
from cleargate.model.baseline import exact

_ENOUGH = 4  # violations that the allowance must cover, before a share says much
_SHARE = 0.1  # of the false-block rate


def count_violations(gate: Gate, drawn: Drawn, each: int | None = None) -> tuple[int, int]:
    """The violations and the draws: all of them, or the first few of each fixture."""
    draws: Sequence[Draw] = [draw for one in gate.fixtures for draw in drawn[one.id][:each]]
    return sum(draw.violation is not None for draw in draws), len(draws)


def past_allowance(gate: Gate, violations: int, draws: int) -> bool:
    return violations > exact(gate.spec.contract_allowance) * draws


def draws_to_tell(gate: Gate, drawn: Drawn) -> int:
    """The draws that each fixture needs before the share of violations is judged; 0 if no more.

    One violation in 30 draws is over an allowance of 0.02, even if the true share is far under it.
    """
    allowance = gate.spec.contract_allowance
    if not allowance:
        return 0
    first, so_far = count_violations(gate, drawn, gate.looks[0]), count_violations(gate, drawn)
    if not (past_allowance(gate, *first) or past_allowance(gate, *so_far)):
        return 0
    if allowance * first[1] >= _ENOUGH:
        return 0
    if _chance_of_so_many(*first, allowance) <= gate.spec.false_block_rate * _SHARE:
        return 0
    enough = (look for look in gate.looks if allowance * look * len(gate.fixtures) >= _ENOUGH)
    return next(enough, gate.looks[-1])


def _chance_of_so_many(violations: int, draws: int, share: float) -> float:
    """The binomial tail. Fewer than `_ENOUGH` are expected, so its first terms are all of it."""
    fewer = range(min(violations, 10 * _ENOUGH))
    return 1 - sum(comb(draws, k) * share**k * (1 - share) ** (draws - k) for k in fewer)
