"""When to stop asking: a limit that the caller set, or a target that answers nothing."""

from dataclasses import dataclass

from cleargate.errors import Outage
from cleargate.model.answer import Answer

ERRORS_IN_A_ROW = 40
_UNSEEN_TRIES = 20
"""An application that shows no model call in so many tries probably makes them out of sight."""


@dataclass
class Spending:
    """Of this attempt alone: answers from a journal or the cache cost nothing now."""

    max_calls: int | None = None
    max_cost: float | None = None
    calls: int = 0
    cost: float = 0.0
    _unpriced: str = ""
    """Why some cost is unknown."""
    _seen: int = 0
    _unseen: int = 0
    _errors: int = 0
    _last_error: str = ""

    def reserve(self, *, call: bool = True) -> Outage | None:
        """Count a call that is about to be made, or say why it must not be. A judge's is none."""
        again = "then run again with --resume."
        if call and self.max_calls is not None and self.calls >= self.max_calls:
            cause = f"the limit of {self.max_calls:,} calls was reached."
            return Outage(cause, f"Raise --max-calls, {again}")
        if self.max_cost is not None and self._unpriced:
            cause = f"{self._unpriced}, so the limit on cost cannot be kept."
            return Outage(cause, f"Use --max-calls in place of --max-cost, {again}")
        if self.max_cost is not None and self.cost >= self.max_cost:
            cause = f"the limit of ${self.max_cost:g} was reached."
            return Outage(cause, f"Raise --max-cost, {again}")
        if self._errors >= ERRORS_IN_A_ROW:
            cause = f"{self._errors} calls in a row brought no answer: {self._last_error}"
            return Outage(cause, f"Fix the target, {again}")
        self.calls += call
        return None

    def pay(self, answer: Answer) -> None:
        calls = (*answer.trace, *answer.stray_calls)
        self.cost += (answer.cost or 0) + sum(call.cost or 0 for call in answer.stray_calls)
        if unpriced := next((call for call in calls if call.cost is None), None):
            self._unpriced = f"a call of {unpriced.model} came without token counts"
            self._unpriced += " (a stream needs include_usage)"
            if unpriced.tokens.input is not None:
                self._unpriced = f"the price of {unpriced.model} is unknown (see target.price)"
        self._seen += len(calls)
        if answer.error is not None:
            return
        if answer.cost is None and answer.model_calls is None:
            self._unseen += 1
            if self._unseen >= _UNSEEN_TRIES and not self._seen:
                self._unpriced = f"no model call was seen in {self._unseen} tries"
        elif answer.cost is None:
            self._unpriced = self._unpriced or "an answer came without token counts"

    def record(self, answer: Answer) -> None:
        self.calls -= answer.cached
        self.pay(answer)
        self._errors = 0 if answer.error is None else self._errors + 1
        self._last_error = answer.error or ""
