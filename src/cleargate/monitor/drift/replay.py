"""The baselined fixtures, with the baselined prompt, on today's model.

The prompt and the inputs are held fixed, so what falls is the model's doing, whatever else
shipped in the week.
"""

from collections.abc import Sequence
from dataclasses import replace

from cleargate.errors import CleargateError, Refusal, some
from cleargate.gate.result import FixtureResult, Status
from cleargate.model.baseline import Count
from cleargate.model.identity import in_words
from cleargate.model.reason import SUITE_FALLS
from cleargate.model.text import plural, shorten
from cleargate.monitor.drift.history import reports_before
from cleargate.monitor.drift.moves import Level
from cleargate.monitor.drift.report import DriftCause, DriftReport
from cleargate.redaction import redact
from cleargate.runs.baseline_file import read_baseline
from cleargate.runs.caller import Caller
from cleargate.runs.driver import drive
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run
from cleargate.runs.run import Run
from cleargate.runs.sentences import sentence
from cleargate.suite.load import Suite

_NAMED = 3


def replay(suite: Suite, report: DriftReport) -> DriftReport:
    """The report with what the replay showed. One that cannot be made is said, and never raises."""
    report = _replayed(suite, report)
    if not _has_replay(report):
        return report
    earlier = reports_before(suite.store, report.week, synthetic=report.made_up)
    return report.following(next(filter(_has_replay, earlier), None), "replay")


def _has_replay(report: DriftReport) -> bool:
    return any(one.kind == "replay" for one in report.findings)


def _replayed(suite: Suite, report: DriftReport) -> DriftReport:
    try:
        if (baseline := read_baseline(suite)) is None:
            message = "The suite has no baseline, so nothing was replayed on today's model."
            return report.with_replay(message, Level.OK)
        plan = _plan(suite, baseline.prompt_version)
        evaluation = drive(Caller(plan))
    except CleargateError as error:
        return _unfinished(report, f"{error.cause} {error.fix}")
    run, stop = evaluation.run, evaluation.stop
    fell = [result for result in run.fixtures if _fell(result)]
    suite_falls = [sentence(one) for one in run.structured_reasons if one.kind in SUITE_FALLS]
    if fell or suite_falls:
        report = _alarm(report, plan, run, fell, suite_falls)
    if erred := [result for result in run.fixtures if result.errors]:
        why = f"{stop.cause} {stop.fix}" if stop else "; ".join(erred[0].reasons[:1])
        count = f"{len(erred):,} of {plural(len(plan.fixtures), 'fixture')}"
        return _unfinished(report, f"{count} got no answer: {why}")
    if fell or suite_falls:
        return report
    held = f"{_subject(run)} held on today's model ({plural(len(plan.fixtures), 'fixture')})."
    return report.with_replay(" ".join([held, *_changes(plan, run)]), Level.OK)


def _plan(suite: Suite, version: str | None) -> Plan:
    plan = plan_run(suite.path, Options(prompt=version, kind="replay"))
    changes = plan.current.behaviour_changes(plan.baseline.fingerprints) if plan.baseline else []
    fix = "Record the baseline again."
    # The suite's model and parameters are production's today, and the report names their change.
    if changes := [
        one for one in changes if one.partition(".")[0] not in ("model", "params", "settings")
    ]:
        raise Refusal(f"{in_words(changes)} changed since the baseline.", fix)
    known = [one for one in plan.gate.fixtures if one.id in plan.gate.entries]
    if not known:
        raise Refusal("none of today's fixtures is in the baseline.", fix)
    partial = len(known) < len(plan.gate.fixtures)
    return replace(plan, gate=replace(plan.gate, fixtures=known, partial=partial))


def _fell(result: FixtureResult) -> bool:
    """What failed in the baseline too is no news, though it would block a release."""
    if any(check.fell and check.baseline for check in result.checks.values()):
        return True
    # A critical failure or a violation ends the drawing before a fall can be established.
    if result.status is Status.CRITICAL_FAILURE:
        checks = result.checks.values()
        return any(_perfect(one.baseline) and not _perfect(one.now) for one in checks)
    return result.status is Status.CONTRACT_VIOLATION and _perfect(result.baseline)


def _perfect(count: Count | None) -> bool:
    return count is not None and count.passes == count.draws


def _alarm(
    report: DriftReport, plan: Plan, run: Run, fell: Sequence[FixtureResult], others: Sequence[str]
) -> DriftReport:
    spec, total = plan.suite.spec.drift, len(plan.fixtures)
    moves = [one for one in report.new_alarms if one.kind in ("shift", "slow_drift")]
    moves = [one for one in moves if one.cause != DriftCause.INPUT_MIX]
    grave = (
        (spec is not None and len(fell) / total > spec.critical)
        or any(result.status is Status.CRITICAL_FAILURE for result in fell)
        # It is as grave as the moves that it may explain, and so it gives the report's cause.
        or any(one.level == Level.CRITICAL for one in moves)
    )
    evidence = [shorten(f"{one.id}: {one.reasons[0]}.", 300) for one in fell[:_NAMED]]
    if rest := fell[_NAMED:]:
        evidence.append(f"Also: {some(one.id for one in rest)}.")
    evidence += [*others[:_NAMED], *_changes(plan, run)]
    if any(one.cause == DriftCause.PROMPT for one in moves):
        evidence.append("A new version also came, but the replay did not use it. Both may count.")
    count = f": {len(fell):,} of {plural(total, 'fixture')}" if fell else ""
    message = f"{_subject(run)} fell on today's model{count}."
    level = Level.CRITICAL if grave else Level.WARNING
    return report.with_replay(message, level, evidence, len(fell) / total)


def _subject(run: Run) -> str:
    version = f" ({run.prompt_version})" if run.prompt_version else ""
    return f"The replay of the baseline{version}"


def _changes(plan: Plan, run: Run) -> list[str]:
    """What differs from the baseline, short of a fall."""
    lines = []
    if baseline := plan.baseline:
        before, now = baseline.fingerprints, plan.current.base
        if before.model != now.model:
            lines.append(f"The suite's model changed: {before.model} → {now.model}.")
        elif baseline.answered_by and set(run.usage.answered_by) - set(baseline.answered_by):
            names = f"{some(baseline.answered_by)} → {some(run.usage.answered_by)}"
            lines.append(f"The provider now answers with another model: {names}.")
        if before.params != now.params:
            lines.append("The suite's parameters changed since the baseline.")
    if doubtful := [result.id for result in run.fixtures if result.needs_approval]:
        lines.append(f"Suspect, or moved in confidence: {some(doubtful)}.")
    return lines + ["A scripted model answered."] * plan.target.setup.scripted


def _unfinished(report: DriftReport, why: str) -> DriftReport:
    return report.without_replay(shorten(" ".join(redact(why).split()), 500))
