"""Takes a shadow run from its plan to its report. It stores no run, so nothing can ship by it."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial

from cleargate.gate.draws import Draws
from cleargate.model.fingerprint import fingerprint
from cleargate.monitor.review.shadowed import Shadowed, enqueue_shadowed
from cleargate.monitor.shadow.evidence import Evidence, first_round, gather, second_round
from cleargate.monitor.shadow.plan import ShadowPlan
from cleargate.monitor.shadow.report import ShadowReport
from cleargate.monitor.shadow.summary import candidate_name, for_review, summarise
from cleargate.runs.caller import Caller
from cleargate.runs.driver import Steps
from cleargate.runs.results import save_result
from cleargate.runs.resuming import open_journal

MOST_QUEUED = 50


def run_shadow(
    shadow: ShadowPlan,
    *,
    queue: bool = False,
    steps: Steps | None = None,
    compare: Callable[[ShadowPlan, Draws], Evidence] = gather,
) -> ShadowReport:
    """With `queue`, changed rows go to the review queue. A flow passes steps that are tasks."""
    steps, store = steps or Steps(), shadow.plan.suite.store
    inputs = [[fixture.id, fixture.input] for fixture in shadow.plan.gate.fixtures]
    also = {"sample": fingerprint(inputs), "live": fingerprint(asdict(shadow.live.identity))}
    with Caller(shadow.plan, journal_of=partial(open_journal, also=also)) as caller:
        draws = steps.draw(caller, first_round(shadow), Draws())
        evidence = compare(shadow, draws)
        if wanted := second_round(shadow, evidence):
            draws = steps.draw(caller, wanted, draws)
            evidence = compare(shadow, draws)
        report = summarise(shadow, caller, draws, evidence)
        if queue and not caller.answers.stop:
            items = for_review(shadow, report, evidence)[:MOST_QUEUED]
            added = enqueue_shadowed(store, shadow.week, _candidate(shadow, report), items)
            report = report.model_copy(update={"queued": added})
        report = report.model_copy(update={"result_id": save_result(store, "shadow", report)})
        if report.gap is None:
            caller.finish()
        return report


def _candidate(shadow: ShadowPlan, report: ShadowReport) -> Shadowed:
    return Shadowed(candidate_name(report), shadow.plan.current.identity.key)
