"""The baselined fixtures, with the baselined prompt, on today's model.

The prompt and the inputs are held fixed, so what falls is the model's doing, whatever else
shipped in the week.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cleargate.errors import CleargateError, Refusal, short_list
from cleargate.ledger import Ledger
from cleargate.model.fall import Fall
from cleargate.model.identity import in_words
from cleargate.model.text import plural, shorten
from cleargate.monitor.drift.history import reports_before
from cleargate.monitor.drift.report import AlarmLevel, DriftCause, DriftFinding, DriftReport
from cleargate.redaction import redact
from cleargate.runs.baseline_file import read_baseline
from cleargate.runs.caller import Caller
from cleargate.runs.checkout import needing_files_of
from cleargate.runs.driver import drive
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run
from cleargate.runs.run import Run
from cleargate.suite.load import Suite
from cleargate.suite.spec import DriftSpec

_NAMED = 3


def replay(suite: Suite, report: DriftReport) -> DriftReport:
    """Returns the report with what the replay showed."""
    findings = replay_findings(suite, report.new_alarms)
    report = report.with_findings(findings)
    if not _has_replay(report):
        return report
    earlier = reports_before(suite.store, report.week, synthetic=report.made_up)
    return report.following(next(filter(_has_replay, earlier), None), "replay")


def _has_replay(report: DriftReport) -> bool:
    return any(finding.kind == "replay" for finding in report.findings)


def replay_findings(suite: Suite, alarms: Sequence[DriftFinding] = ()) -> list[DriftFinding]:
    """Runs the replay. Returns its result, a note of why it was not whole, or both; it never
    raises. `alarms` are the week's other new ones."""
    try:
        baseline = Ledger(suite.store).live_baseline or read_baseline(suite)
        if baseline is None:
            message = "The suite has no baseline, so nothing was replayed on today's model."
            return [DriftFinding(kind="replay", message=message)]
        plan = _plan(suite, baseline.prompt_version)
        evaluation = drive(Caller(plan))
    except CleargateError as error:
        return [_unfinished(f"{error.cause} {error.fix}")]
    run, stop = evaluation.run, evaluation.stop
    # What failed in the baseline too is no news, though it would block a release.
    falls = [fall for fall in run.falls if fall.is_worse]
    findings = []
    if falls:
        findings.append(_alarm(alarms, plan, run, falls))
    if erred := [result for result in run.fixtures if result.errors]:
        why = next(iter(erred[0].reasons), "")
        if stop:
            why = f"{stop.cause} {stop.fix}"
        count = f"{len(erred):,} of {plural(len(plan.fixtures), 'fixture')}"
        return [*findings, _unfinished(f"{count} got no answer: {why}")]
    if gaps := evaluation.decision.uncompared:
        return [*findings, _unfinished(f"{gaps[0].sentence} Record the baseline again.")]
    if findings:
        return findings
    held = f"{_subject(run)} held on today's model ({plural(len(plan.fixtures), 'fixture')})."
    return [DriftFinding(kind="replay", message=" ".join([held, *_changes(plan, run)]))]


def _plan(suite: Suite, version: str | None) -> Plan:
    with needing_files_of(version):
        plan = plan_run(suite.path, Options(prompt=version, kind="replay", as_deployed=True))
    changes = plan.current.behaviour_changes(plan.baseline.fingerprints) if plan.baseline else []
    fix = "Record the baseline again."
    # The suite's model and parameters are production's today, and the report names their change.
    changes = [
        name for name in changes if name.partition(".")[0] not in ("model", "params", "settings")
    ]
    if changes:
        raise Refusal(f"{in_words(changes)} changed since the baseline.", fix)
    known = [fixture for fixture in plan.gate.fixtures if fixture.id in plan.gate.entries]
    if not known:
        raise Refusal("none of today's fixtures is in the baseline.", fix)
    partial = len(known) < len(plan.gate.fixtures)
    return replace(plan, gate=replace(plan.gate, fixtures=known, partial=partial))


def _alarm(
    alarms: Sequence[DriftFinding], plan: Plan, run: Run, falls: Sequence[Fall]
) -> DriftFinding:
    spec = plan.suite.spec.drift
    critical = spec.critical if spec else DriftSpec.model_fields["critical"].default
    # Of a case's falls, only the first counts.
    by_case = {fall.subject.name: fall for fall in reversed(falls) if fall.tries}
    of_cases = list(reversed(by_case.values()))
    of_groups = [fall for fall in falls if not fall.tries]
    share = _fallen_share(of_cases, of_groups)
    moves = [alarm for alarm in alarms if alarm.kind in ("shift", "slow_drift")]
    moves = [alarm for alarm in moves if alarm.cause != DriftCause.INPUT_MIX]
    grave = (
        share > critical
        or any(fall.basis == "critical" for fall in falls)
        # It is as grave as the moves that it may explain, and so it gives the report's cause.
        or any(alarm.level == AlarmLevel.CRITICAL for alarm in moves)
    )
    level = AlarmLevel.CRITICAL if grave else AlarmLevel.WARNING
    evidence = [shorten(f"{fall.subject}: {fall.text}.", 300) for fall in of_cases[:_NAMED]]
    if rest := of_cases[_NAMED:]:
        evidence.append(f"Also: {short_list(fall.subject.name for fall in rest)}.")
    evidence += [*(fall.sentence for fall in of_groups[:_NAMED]), *_changes(plan, run)]
    if any(alarm.cause == DriftCause.PROMPT for alarm in moves):
        evidence.append("A new version also came, but the replay did not use it. Both may count.")
    what = short_list((str(fall.subject) for fall in of_groups), _NAMED)
    if of_cases:
        what = f"{len(of_cases):,} of {plural(len(plan.fixtures), 'fixture')}"
    message = f"{_subject(run)} fell on today's model: {what}."
    return DriftFinding(
        kind="replay",
        message=message,
        level=level,
        cause=DriftCause.MODEL,
        evidence=tuple(evidence),
        size=share,
    )


def _fallen_share(of_cases: Sequence[Fall], of_groups: Sequence[Fall]) -> float:
    """Returns the largest share that fell of the fixtures, of a dataset or of a scale.

    Falls add up where they are of different parts of one thing, such as its fixtures or labels.
    """
    shares: dict[object, float] = defaultdict(float)
    for fall in of_cases:
        shares[fall.subject.dataset] += fall.share
    for fall in of_groups:
        shares[replace(fall.subject, fixture=None, label=None)] += fall.share
    return round(max(shares.values()), 9)


def _subject(run: Run) -> str:
    version = f" ({run.prompt_version})" if run.prompt_version else ""
    return f"The replay of the baseline{version}"


def _changes(plan: Plan, run: Run) -> list[str]:
    """Returns a line for each thing that differs from the baseline, short of a fall."""
    lines = []
    if baseline := plan.baseline:
        before, now = baseline.fingerprints, plan.current.base
        if before.model != now.model:
            lines.append(f"The suite's model changed: {before.model} → {now.model}.")
        elif baseline.answered_by and set(run.usage.answered_by) - set(baseline.answered_by):
            names = f"{short_list(baseline.answered_by)} → {short_list(run.usage.answered_by)}"
            lines.append(f"The provider now answers with another model: {names}.")
        if before.params != now.params:
            lines.append("The suite's parameters changed since the baseline.")
    if doubtful := [result.id for result in run.fixtures if result.needs_approval]:
        lines.append(f"Suspect, or moved in confidence: {short_list(doubtful)}.")
    if plan.target.setup.scripted:
        lines.append("A scripted model answered.")
    return lines


def _unfinished(why: str) -> DriftFinding:
    """Returns a note that the replay failed, which is no alarm."""
    why = shorten(" ".join(redact(why).split()), 500)
    message = f"The replay of the baseline failed, so a change of model may go unseen: {why}"
    return DriftFinding(kind="no_replay", message=message)
