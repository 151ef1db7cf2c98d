"""How sure a share is."""

from math import sqrt

Z_95 = 1.959963984540054


def wilson(share: float, size: float, z: float = Z_95) -> tuple[float, float]:
    """The score interval, at 95% unless `z` says otherwise."""
    pull = z**2 / size
    centre = (share + pull / 2) / (1 + pull)
    half = sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)
