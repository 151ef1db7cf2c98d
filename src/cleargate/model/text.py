"""Small pieces of text that every layer needs for its messages."""

import re
from collections.abc import Sequence

UNKNOWN = "–"


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float | None) -> str:
    """Never 100% or 0% for what is not."""
    if share is None:
        return UNKNOWN
    return ">99%" if 0.995 <= share < 1 else "<1%" if 0 < share <= 0.005 else f"{share:.0%}"


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.1f} s"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "unknown"
    return f"${cost:.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def decimal(value: float | None) -> str:
    """Returns a third place where it has one, or 0.649 would seem to meet a threshold of 0.65."""
    return UNKNOWN if value is None else f"{value:.3f}".removesuffix("0")


def interval(bounds: tuple[float, float] | None) -> str:
    """Returns an interval of shares, such as "70–80%"."""
    return f"{bounds[0] * 100:.0f}–{bounds[1] * 100:.0f}%" if bounds else UNKNOWN


_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def visible(text: str, *, lines: bool = False) -> str:
    """Users' and models' text with its control characters spelt out, so that they do nothing."""

    def spelt(match: re.Match[str]) -> str:
        if match[0] in "\n\t":
            return match[0] if lines else " "
        return match[0].encode("unicode_escape").decode()

    return _CONTROLS.sub(spelt, text)


def shared_start(old: Sequence[str], new: Sequence[str]) -> int:
    """Returns how many words both begin with."""
    differing = (
        place for place, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]
    )
    return next(differing, min(len(old), len(new)))
