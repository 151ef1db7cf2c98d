"""Makes a version's baseline again from its stored answers, with no calls.

A rollback needs this where the store has no copy of the file, as for older deployments.
"""

from dataclasses import replace

from cleargate.gate.draws import Draws, Key
from cleargate.gate.repeats import entries_of
from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.model.baseline import Baseline
from cleargate.model.release import Deployment
from cleargate.runs.driver import validate_contract
from cleargate.runs.options import Options
from cleargate.runs.plan import build_prompts, load_fixtures
from cleargate.runs.run import KIND, Run
from cleargate.runs.stored_draws import has_draws, stored_answers
from cleargate.suite.load import Suite


def rebuilt_baseline(
    suite: Suite, deployment: Deployment, replaced: Baseline | None
) -> Baseline | None:
    """The answers are judged by today's checks. None if the store has none that fit."""
    if (run := _source(suite, deployment)) is None:
        return None
    suite = replace(suite, today=run.today or suite.today)
    plan = build_prompts(replace(load_fixtures(suite, Options(kind="baseline")), baseline=None))
    stored = stored_answers(suite.store, run.run_id, plan.fixtures)
    answers = {Key(*numbered): answer for numbered, answer in stored.items()}
    drawn = {
        id: draws
        for id, draws in validate_contract(plan, answers, Draws()).candidate.items()
        if not any(draw.error for draw in draws)
    }
    if not drawn:
        return None
    now = plan.current.identity
    judging = {name: getattr(now, name) for name in ("contracts", "checks", "fixtures", "gate")}
    identity = replace(run.fingerprints, **judging)
    if not plan.current.behaviour_changes(run.fingerprints, run.prompt_version):
        identity = plan.current.beside(run.fingerprints)  # an older identity says less
    baseline = Baseline(
        suite=suite.name,
        prompt_version=run.prompt_version,
        recorded_at=run.started_at.replace(microsecond=0),
        run_id=run.run_id,
        fingerprints=identity,
        answered_by=run.usage.answered_by,
        versions=replaced.versions if replaced else {},
        origin=(replaced and replaced.origin) or f"{suite.name}/{run.run_id}",
        behaviour=identity.key,
        prompt_text=suite.prompt_text,
        application=run.application,
        fixtures={},
    )
    # Only the draws that all of a kind got: the extra ones were asked for because of misses.
    least: dict[bool, int] = {}
    for id, draws in drawn.items():
        is_row = bool(plan.fixtures[id].dataset)
        least[is_row] = min(least.get(is_row, len(draws)), len(draws))
    cases = [plan.fixtures[id] for id in drawn]
    first = {case.id: drawn[case.id][: least[bool(case.dataset)]] for case in cases}
    for id, entry in entries_of(cases, first, plan.gate.watched).items():
        stamp = None if entry.flawless else baseline.stamp(entry)
        baseline.fixtures[id] = replace(entry, drawn_on=stamp)
    return baseline


def _source(suite: Suite, deployment: Deployment) -> Run | None:
    """The run behind its last baseline that was in use, or else the run that it shipped on.

    Not one that was overridden: its failures would become known ones, which nobody accepted.
    """
    held_to = (run.baseline for run in Ledger(suite.store).runs if run.baseline)
    own = (one for one in held_to if deployment.is_named(one.prompt_version, one.fingerprints))
    last = next(own, None)
    for run_id in filter(None, [last.run_id if last else None, deployment.run_id]):
        run = suite.store.get(KIND, run_id, Run) if has_draws(suite.store, run_id) else None
        if run and (run.kind == "baseline" or run.verdict is Verdict.CLEAR):
            return run
    return None
