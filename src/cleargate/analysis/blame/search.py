"""Which mixture of old and new to ask next, and what the answers so far point to.

It keeps a posterior over explanations and over the two pass rates, and asks the mixture whose
answer tells most. It makes no call itself.
"""

from collections.abc import Callable, Collection, Sequence
from itertools import combinations, product
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cleargate.model.baseline import Count
from cleargate.model.value import value_class

Mixture = frozenset[int]
"""The parts that are as in the candidate. The others are as in the baseline's version."""
ExplanationKind = Literal["alone", "together", "either", "always", "never"]

MOST_PARTS = 32
_PRIORS: dict[ExplanationKind, float] = {
    "alone": 0.8,
    "together": 0.12,
    "either": 0.06,
    "always": 0.01,
    "never": 0.01,
}
_PAIR_KINDS: tuple[ExplanationKind, ...] = ("together", "either")
_SOUND_RATES = (0.995, 0.96, 0.88, 0.75, 0.6)
_RARE_SOUND_RATES = (0.45, 0.3, 0.18)
_BROKEN_RATES = (0.01, 0.12, 0.25, 0.38, 0.5, 0.62, 0.75, 0.85)
_LEAST_GAP = 0.13
_MOST_PRIOR_DRAWS = 10  # the cases were picked because they fell, so their counts overstate it
_RANDOM_MIXTURES = 48
_LEAST_INFORMATION = 1e-4  # nats


@value_class
class Explanation:
    kind: ExplanationKind
    """A part breaks it alone; two do only together, or either does; it fails with the old
    version too; or it does not fail at all now."""
    parts: tuple[int, ...] = ()


class Search:
    def __init__(self, parts: int, before: Count, now: Count, can_be_rare: bool) -> None:
        """`before` and `now` are the passes of the baseline and of the candidate's run. With
        `can_be_rare`, even a sound mixture may fail most of its tries."""
        self._parts = parts
        pairs = list(combinations(range(parts), 2))
        self.explanations = [
            *(Explanation("alone", (part,)) for part in range(parts)),
            *(Explanation(kind, pair) for kind in _PAIR_KINDS for pair in pairs),
            Explanation("always"),
            Explanation("never"),
        ]
        kinds = np.array([explanation.kind for explanation in self.explanations])
        self._is_kind = {kind: kinds == kind for kind in _PRIORS}
        named = [explanation.parts or (0,) for explanation in self.explanations]
        self._first = np.array([parts[0] for parts in named])
        self._last = np.array([parts[-1] for parts in named])
        sound_rates = _SOUND_RATES + _RARE_SOUND_RATES if can_be_rare else _SOUND_RATES
        rates = [pair for pair in product(sound_rates, _BROKEN_RATES) if _is_fall(*pair)]
        self._sound, self._broken = np.array(rates).T
        priors = sum(
            _PRIORS[kind] * is_kind / max(1, is_kind.sum())
            for kind, is_kind in self._is_kind.items()
        )
        of_sound = _log_likelihood(_capped(before), self._sound)
        of_broken = _log_likelihood(_capped(now), self._broken)
        self._log_weights = np.log(priors)[:, None] + (of_sound + of_broken)
        """A row for each explanation, and a column for each pair of pass rates."""
        self._random = np.random.default_rng(0)

    def _breaks(self, mixtures: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Returns, for each mixture, the explanations by which it fails."""
        first, last = mixtures[:, self._first], mixtures[:, self._last]
        by_parts = np.where(self._is_kind["either"], first | last, first & last)
        breaks: NDArray[np.bool_] = (by_parts | self._is_kind["always"]) & ~self._is_kind["never"]
        return breaks

    def _flags(self, mixture: Collection[int]) -> NDArray[np.bool_]:
        return np.array([part in mixture for part in range(self._parts)])

    def observe(self, mixture: Mixture, passes: Count) -> None:
        [breaks] = self._breaks(self._flags(mixture)[None])
        of_broken = _log_likelihood(passes.pair, self._broken)
        of_sound = _log_likelihood(passes.pair, self._sound)
        self._log_weights += np.where(breaks[:, None], of_broken, of_sound)

    def rule_out(self, explanation: Explanation) -> None:
        self._log_weights[self.explanations.index(explanation)] -= 50

    @property
    def _posterior(self) -> NDArray[np.float64]:
        weights = np.exp(self._log_weights - self._log_weights.max())
        posterior: NDArray[np.float64] = weights / weights.sum()
        return posterior

    @property
    def likeliest(self) -> tuple[Explanation, float]:
        """The likeliest explanation, and its probability."""
        probabilities = self._posterior.sum(axis=1)
        return self.explanations[probabilities.argmax()], float(probabilities.max())

    @property
    def midway(self) -> float:
        """The pass rate halfway between a sound mixture's and a broken one's."""
        return float(self._posterior.sum(axis=0) @ (self._sound + self._broken) / 2)

    def next_mixture(self, can_run: Callable[[Mixture], bool]) -> Mixture | None:
        """Returns the mixture that would tell most, or None if none that can run tells anything."""
        posterior = self._posterior
        mixtures = self._mixtures_to_weigh(posterior.sum(axis=1))
        breaks = self._breaks(mixtures)
        passing = breaks @ (posterior @ self._broken) + ~breaks @ (posterior @ self._sound)
        # What it tells of the rates is of no use, so only the part about the explanations counts.
        probabilities = np.maximum(posterior.sum(axis=1), 1e-300)
        if_broken = probabilities * _entropy(posterior @ self._broken / probabilities)
        if_sound = probabilities * _entropy(posterior @ self._sound / probabilities)
        information = _entropy(passing) - breaks @ if_broken - ~breaks @ if_sound
        for place in np.argsort(-information, kind="stable"):
            if information[place] < _LEAST_INFORMATION:
                break
            mixture = frozenset(np.flatnonzero(mixtures[place]).tolist())
            if can_run(mixture):
                return mixture
        return None

    def _mixtures_to_weigh(self, probabilities: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Returns random mixtures, and those that isolate the parts most in question."""
        shares = self._random.uniform(0.2, 0.9, (_RANDOM_MIXTURES, 1))
        random = self._random.random((_RANDOM_MIXTURES, self._parts)) < shares
        leading = [self.explanations[place].parts for place in np.argsort(-probabilities)[:3]]
        groups = [(), *leading, *((part,) for parts in leading for part in parts)]
        alone = np.array([self._flags(group) for group in groups])
        with_leader = random[:16] | alone[1]
        return np.concatenate([random, alone, ~alone, with_leader, random[:16] & ~alone[1]])


def _is_fall(sound: float, broken: float) -> bool:
    return sound - broken >= _LEAST_GAP


def _capped(count: Count) -> tuple[float, float]:
    """Returns the passes and the draws, scaled down to the most that a prior may count for."""
    weight = min(1.0, _MOST_PRIOR_DRAWS / max(1, count.draws))
    return count.passes * weight, count.draws * weight


def _log_likelihood(count: Sequence[float], rates: NDArray[np.float64]) -> NDArray[np.float64]:
    passes, draws = count
    return passes * np.log(rates) + (draws - passes) * np.log1p(-rates)


def _entropy(probabilities: NDArray[np.float64]) -> NDArray[np.float64]:
    probabilities = np.clip(probabilities, 1e-9, 1 - 1e-9)
    return -probabilities * np.log(probabilities) - (1 - probabilities) * np.log1p(-probabilities)
