"""`limits`: what one answer may take."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.question import CannotTell, Question
from cleargate.suite.section import Number

_SLACK = 1e-12  # a sum of prices is a float, and may miss its decimal by a hair


class LimitsCheck(Question):
    latency: Annotated[Number, Field(gt=0)] | None = None
    """Seconds, without waits in queues or between retries."""
    cost: Annotated[Number, Field(ge=0)] | None = None
    """US dollars, without judges."""

    def faults(self, seen: CheckContext) -> Iterator[str]:
        latency, cost = seen.answer.latency, seen.answer.cost
        if self.latency is not None and latency is not None and latency > self.latency:
            yield f"the answer took {latency:.3g} s, over the limit of {self.latency:g} s"
        if self.cost is not None and cost is not None and cost > self.cost + _SLACK:
            yield f"the answer cost ${cost:.3g}, over the limit of ${self.cost:g}"
        if self.latency is not None and latency is None:
            raise CannotTell("the answer's latency is unknown")
        if self.cost is not None and seen.answer.cached:
            raise CannotTell("a cached answer does not show what a fresh one costs")
        if self.cost is not None and cost is None:
            raise CannotTell("the answer's cost is unknown; for a model, set target.price")
