"""How sure a share is."""

from math import sqrt

Z_95 = 1.959963984540054


def wilson(share: float, size: float) -> tuple[float, float]:
    """The 95% score interval."""
    pull = Z_95**2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)
