"""Is one variant better than another? Fixtures are the sample, each compared with itself."""

from collections import Counter
from collections.abc import Sequence

ALPHA = 0.05
"""The most that any difference in one comparison is called clear, when there is none."""
FEWEST = 6
"""Five fixtures all fall to one side by chance once in 16, which is over ALPHA."""


def chance_of_gap(gaps: Sequence[int]) -> float:
    """The exact two-sided p-value of the sum of these gaps in passes, one for each fixture.

    If two variants are alike, each gap was as likely to have the other sign. With one draw, this is
    McNemar's exact test. More draws sharpen each gap, but never count as more fixtures.
    """
    import numpy as np

    sizes = Counter(abs(gap) for gap in gaps if gap)
    total = sum(size * count for size, count in sizes.items())
    smaller = (total - abs(sum(gaps))) // 2
    # One side's sum takes each size with a chance of a half; the transform convolves them all.
    angles = -2j * np.pi * np.arange((total + 1) // 2 + 1) / (total + 1)
    spectrum = np.ones(len(angles), complex)
    for size, count in sizes.items():
        spectrum *= ((1 + np.exp(angles * size)) / 2) ** count
    chances = np.fft.irfft(spectrum, total + 1)
    return float(np.clip(2 * chances[: smaller + 1].sum(), 0, 1))


def adjusted_chances(tests: Sequence[Sequence[int]]) -> list[float]:
    """Each test's p-value, allowing for the others by Holm's method.

    A test on too few fixtures can never be clear, whatever their signs, so it costs the others
    nothing; nor does one that repeats another.
    """
    chances = {gaps: chance_of_gap(gaps) for gaps in set(map(tuple, tests))}
    able = sorted(
        (gaps for gaps in chances if sum(map(bool, gaps)) >= FEWEST), key=chances.__getitem__
    )
    highest = 0.0
    for rank, gaps in enumerate(able):
        highest = chances[gaps] = max(highest, min(1.0, (len(able) - rank) * chances[gaps]))
    return [chances[tuple(gaps)] for gaps in tests]
