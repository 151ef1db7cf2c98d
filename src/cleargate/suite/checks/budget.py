"""`limits`: the most time and money that one answer may take."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.rules import Fault, Rules
from cleargate.suite.section import Number

_SLACK = 1e-12  # a sum of prices is a float, and may miss its decimal by a hair


class LimitsCheck(Rules):
    latency: Annotated[Number, Field(gt=0)] | None = None
    """Seconds, without waits in queues or between retries."""
    cost: Annotated[Number, Field(ge=0)] | None = None
    """US dollars, without judges."""

    def faults(self, context: CheckContext) -> Iterator[Fault]:
        latency, cost = context.answer.latency, context.answer.cost
        if self.latency is not None:
            if latency is None:
                yield Fault("latency", "the answer's latency is unknown", undecided=True)
            elif latency > self.latency:
                reason = f"the answer took {latency:.3g} s, over the limit of {self.latency:g} s"
                yield Fault("latency", reason)
        if self.cost is not None:
            if cost is not None and cost > self.cost + _SLACK:
                reason = f"the answer cost ${cost:.3g}, over the limit of ${self.cost:g}"
                yield Fault("cost", reason)
            elif context.answer.cached:
                reason = "a cached answer does not show what a fresh one costs"
                yield Fault("cost", reason, undecided=True)
            elif cost is None:
                reason = (
                    "the answer's cost is unknown; for a model, set target.price, "
                    "and have a stream count its tokens with include_usage"
                )
                yield Fault("cost", reason, undecided=True)
