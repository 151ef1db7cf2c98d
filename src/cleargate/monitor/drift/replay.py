"""The baselined fixtures, with the baselined prompt, on today's model.

The prompt and the inputs are held fixed, so what falls is the model's doing, whatever else
shipped in the week.
"""

from collections.abc import Sequence
from dataclasses import replace

from cleargate.credentials import redact
from cleargate.errors import CleargateError, Refusal, some
from cleargate.gate.result import FixtureResult, Status
from cleargate.model.baseline import Count
from cleargate.model.text import plural, shorten
from cleargate.monitor.drift.report import DriftCause, DriftReport, Level
from cleargate.runs.baseline_file import read_baseline
from cleargate.runs.caller import Caller
from cleargate.runs.options import Options
from cleargate.runs.pipeline import draw_rounds
from cleargate.runs.plan import Plan, build_prompts, load_fixtures
from cleargate.runs.run import Run
from cleargate.runs.steps import build_report
from cleargate.suite.load import Suite

_NAMED = 3


def replay(suite: Suite, report: DriftReport) -> DriftReport:
    """The report with what the replay showed. One that cannot be made is said, and never raises."""
    try:
        if (baseline := read_baseline(suite)) is None:
            message = "The suite has no baseline, so nothing was replayed on today's model."
            return report.with_replay(message, Level.OK)
        plan = _plan(suite, baseline.prompt_version)
        with Caller(plan) as caller:
            drawn, decision = draw_rounds(caller)
            run = build_report(caller, drawn, decision)
    except CleargateError as error:
        return _unfinished(report, f"{error.cause} {error.fix}")
    fell = [result for result in run.fixtures if _fell(result)]
    if fell or decision.suite_falls:
        report = _alarm(report, plan, run, fell, decision.suite_falls)
    if erred := [result for result in run.fixtures if result.errors]:
        stop = caller.stop
        why = f"{stop.cause} {stop.fix}" if stop else "; ".join(erred[0].reasons[:1])
        count = f"{len(erred):,} of {plural(len(plan.fixtures), 'fixture')}"
        return _unfinished(report, f"{count} got no answer: {why}")
    if fell or decision.suite_falls:
        return report
    held = f"{_subject(run)} held on today's model ({plural(len(plan.fixtures), 'fixture')})."
    return report.with_replay(" ".join([held, *_changes(plan, run)]), Level.OK)


def _plan(suite: Suite, version: str | None) -> Plan:
    plan = build_prompts(load_fixtures(suite.path, Options(prompt=version, kind="replay")))
    baseline, now = plan.selection.baseline, plan.fingerprints
    changed = set(baseline.fingerprints.differences(now)) if baseline else set()
    fix = "Record the baseline again."
    # A server's address differs from machine to machine; a function's code is its behaviour.
    if "prompt" in changed or ("target" in changed and not now.model):
        raise Refusal("the target's own code or files are no longer those baselined.", fix)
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
    moves = [one for one in report.alarms if one.kind in ("shift", "slow_drift")]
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
    return report.with_replay(message, Level.CRITICAL if grave else Level.WARNING, evidence)


def _subject(run: Run) -> str:
    version = f" ({run.prompt_version})" if run.prompt_version else ""
    return f"The replay of the baseline{version}"


def _changes(plan: Plan, run: Run) -> list[str]:
    """What differs from the baseline, short of a fall."""
    lines = []
    if baseline := plan.selection.baseline:
        before, now = baseline.fingerprints, plan.fingerprints
        if before.model != now.model:
            lines.append(f"The suite's model changed: {before.model} → {now.model}.")
        elif baseline.answered_by and set(run.usage.answered_by) - set(baseline.answered_by):
            names = f"{some(baseline.answered_by)} → {some(run.usage.answered_by)}"
            lines.append(f"The provider now answers with another model: {names}.")
        if before.params != now.params:
            lines.append("The suite's parameters changed since the baseline.")
    if doubtful := [result.id for result in run.fixtures if result.needs_approval]:
        lines.append(f"Suspect, or moved in confidence: {some(doubtful)}.")
    return lines + ["A scripted model answered."] * plan.target.identity.scripted


def _unfinished(report: DriftReport, why: str) -> DriftReport:
    return report.without_replay(shorten(" ".join(redact(why).split()), 500))
