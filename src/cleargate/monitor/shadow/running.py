"""Takes a shadow run from its plan to its report. It stores no run, so nothing can ship by it."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from cleargate.gate.rules import Drawn
from cleargate.model.fingerprint import fingerprint
from cleargate.monitor.review.queue import enqueue_shadowed
from cleargate.monitor.shadow.evidence import Evidence, first_round, gather, second_round
from cleargate.monitor.shadow.plan import ShadowPlan
from cleargate.monitor.shadow.report import ShadowReport
from cleargate.monitor.shadow.summary import for_review, summarise
from cleargate.runs.caller import Caller
from cleargate.runs.driver import Steps
from cleargate.runs.journal import Key

MOST_QUEUED = 50


class ShadowCaller(Caller):
    """The live version's answers are the control draws, and this run cannot do without them."""

    def __init__(self, shadow: ShadowPlan) -> None:
        super().__init__(shadow.plan)
        self._shadow = shadow

    def _about(self) -> dict[str, Any]:
        inputs = [[fixture.id, fixture.input] for fixture in self.plan.gate.fixtures]
        live = fingerprint(asdict(self._shadow.live.identity))
        return super()._about() | {"sample": fingerprint(inputs), "live": live}

    async def _ask_target(self, key: Key) -> None:
        if self.control_stop:
            raise self.control_stop
        await super()._ask_target(key)


def run_shadow(
    shadow: ShadowPlan,
    *,
    queue: bool = False,
    steps: Steps | None = None,
    compare: Callable[[ShadowPlan, Drawn], Evidence] = gather,
) -> ShadowReport:
    """With `queue`, changed rows go to the review queue. A flow passes steps that are tasks."""
    steps = steps or Steps()
    with ShadowCaller(shadow) as caller:
        drawn = steps.draw(caller, first_round(shadow), {})
        evidence = compare(shadow, drawn)
        if wanted := second_round(shadow, evidence):
            drawn = steps.draw(caller, wanted, drawn)
            evidence = compare(shadow, drawn)
        report = summarise(shadow, caller, drawn, evidence)
        if queue and not caller.stop:
            items = for_review(shadow, report, evidence)
            added = enqueue_shadowed(shadow.plan.suite.store, items[:MOST_QUEUED])
            report = report.model_copy(update={"queued": added})
        if report.gap is None:
            caller.finish()
        return report
