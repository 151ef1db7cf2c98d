"""What a run's answers took: time, tokens and money."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil

from cleargate.answer import Answer


@dataclass(frozen=True)
class Usage:
    """None is unknown."""

    latency_median: float | None = None
    latency_p95: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """US dollars, judges included."""
    answered_by: tuple[str, ...] = ()
    """The models that the provider said it used."""
    system_fingerprints: tuple[str, ...] = ()


def usage_of(answers: Sequence[Answer]) -> Usage:
    answered = [answer for answer in answers if answer.asked and answer.error is None]
    if not answered:
        return Usage()
    times = sorted(one.latency for one in answered if one.latency is not None and not one.cached)
    paid = answered + [one for a in answered for one in a.opinions.values() if one.error is None]
    sent = [one.input_tokens for one in answered if one.input_tokens is not None]
    written = [one.output_tokens for one in answered if one.output_tokens is not None]
    return Usage(
        times[len(times) // 2] if times else None,
        times[ceil(len(times) * 0.95) - 1] if times else None,
        sum(sent) if sent else None,
        sum(written) if written else None,
        None if any(one.cost is None for one in paid) else sum(one.cost or 0.0 for one in paid),
        tuple(sorted({one.model for one in answered if one.model})),
        tuple(sorted({one.system_fingerprint for one in answered if one.system_fingerprint})),
    )
