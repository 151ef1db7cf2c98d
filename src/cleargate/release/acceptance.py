"""What a new baseline would hide, and the record that someone accepted it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from cleargate.errors import Refusal
from cleargate.gate.result import FixtureResult, Status
from cleargate.model.baseline import Acceptance
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.signature import remark
from cleargate.model.subject import Subject
from cleargate.release.hopeless import hopeless_scores
from cleargate.runs.driver import Evaluation
from cleargate.runs.next_step import to_compare
from cleargate.runs.plan import Plan
from cleargate.runs.run import Run, runs

_LISTED = 10
_RECENT = 20  # runs


class Fell(Refusal):
    """The version did worse than the baseline, and nobody has accepted that."""

    run: Run | None = None


def acceptance_of_falls(evaluation: Evaluation, accept: str | None) -> Acceptance | None:
    """Returns the record of what fell or was not compared, if anything did or was. Refuses that
    unless someone accepts it."""
    plan, run = evaluation.plan, evaluation.run
    is_trusted = plan.is_baselined or plan.is_deployed_as(plan.live)
    lost = [
        (result, checks)
        for result in run.fixtures
        if (checks := _lost_checks(plan, result, is_trusted))
    ]
    of_groups = [fall for fall in run.falls if fall.compares and not fall.tries]
    if accept is not None:
        of_groups += _earlier_falls_from_best(plan, run)
    gaps = [
        gap
        for gap in evaluation.decision.uncompared
        if gap.needs_reason or not (is_trusted and gap.lacks_counts)
    ]
    fell = [f"{result.id}: {result.reasons[0]}" for result, _ in lost]
    fell += [fall.sentence for fall in of_groups]
    fell += [gap.sentence for gap in gaps]
    if not fell:
        return None
    if accept is None:
        raise _refusal(plan, fell, [result for result, _ in lost], gaps)
    failures = tuple((str(result.fingerprint), name) for result, checks in lost for name in checks)
    accepted_falls = [*of_groups, *(fall for fall in run.falls if fall.from_best and fall.tries)]
    subjects = (*(fall.subject for fall in accepted_falls), *(gap.subject for gap in gaps))
    about = (run.prompt_version, remark(accept), tuple(fell), run.started_at)
    return Acceptance(*about, failures, subjects, run_id=run.run_id)


def with_hopeless_scores(
    evaluation: Evaluation, acceptance: Acceptance | None, accept: str | None
) -> Acceptance | None:
    """Refuses a baseline on which a dataset could never block, unless someone accepts that."""
    plan, run = evaluation.plan, evaluation.run
    earlier = plan.baseline.accepted if plan.baseline else ()
    known = {subject for past in earlier for subject in past.subjects}
    found = hopeless_scores(evaluation)
    hopeless = {subject: text for subject, text in found if subject not in known}
    if not hopeless:
        return acceptance
    if accept is None:
        cause = f"the baseline was not written:{_listed(list(hopeless.values()))}"
        fix = 'Correct the suite or the target; or, if this is right, add --accept "the reason".'
        raise Fell(cause, fix, plan.suite.baseline_path)
    own = Acceptance(run.prompt_version, remark(accept), (), run.started_at, run_id=run.run_id)
    own = acceptance or own
    return replace(own, fell=(*own.fell, *hopeless.values()), subjects=(*own.subjects, *hopeless))


def _earlier_falls_from_best(plan: Plan, run: Run) -> list[Fall]:
    """Returns the falls from the best level that only this version's recent runs showed. They are
    small, so the baseline's own draws may miss the very fall that someone came to accept."""
    falls: dict[Subject, Fall] = {}
    for earlier in islice(runs(plan.suite.store), _RECENT):
        if earlier.baseline == run.baseline and not plan.current.changes(earlier.fingerprints):
            falls |= {fall.subject: fall for fall in earlier.falls if fall.from_best}
    shown = {fall.subject for fall in run.falls}
    return [fall for subject, fall in falls.items() if subject not in shown]


def _listed(sentences: Sequence[str]) -> str:
    """Returns the first few, each on a new line."""
    lines = list(sentences[:_LISTED])
    if len(sentences) > _LISTED:
        lines.append(f"and {len(sentences) - _LISTED:,} more")
    return "".join(f"\n  {line}" for line in lines)


def _refusal(
    plan: Plan, fell: Sequence[str], lost: Sequence[FixtureResult], gaps: Sequence[Uncompared]
) -> Fell:
    fix = 'Fix the version; or, if the change is intended, add --accept "the reason".'
    if any(result.baseline is None for result in lost):
        command = f"cleargate baseline {plan.suite.argument} --new"
        fix += f"\nIf the baselined version fails a new fixture too, record that first: {command}"
    elif any(gap.lacks_counts for gap in gaps):
        fix += f"\n{to_compare(plan, gaps)}"
    cause = "this version did worse than the baseline"
    if len(gaps) == len(fell):
        cause = "this version could not be compared with the baseline"
    cause += f", so the baseline was not replaced:{_listed(fell)}"
    return Fell(cause, fix, plan.suite.baseline_path)


def _lost_checks(plan: Plan, result: FixtureResult, is_trusted: bool) -> list[str]:
    """The checks that would become known failures, though the trusted version is not seen to fail
    them. That is the live version, or with none the baselined one."""
    if not result.status.blocks:
        return []
    # A critical failure or a violation ends the drawing before a fall can be established.
    cut_short = result.status is not Status.REGRESSION
    lost = []
    for name in plan.fixtures[result.id].gating:
        check = result.checks[name]
        if check.baseline is None:
            fell = not is_trusted and not check.now.passing
        else:
            fell = check.fell or (cut_short and check.baseline.passing and not check.now.passing)
        if fell:
            lost.append(name)
    return lost


def acceptance_of_lower_counts(evaluation: Evaluation, accept: str | None) -> Acceptance | None:
    """Returns the record of new answers that are far worse than those which they replace, if there
    are any. Refuses them unless someone accepts that."""
    plan, run = evaluation.plan, evaluation.run
    gaps = [gap for gap in evaluation.decision.uncompared if gap.needs_reason]
    if not gaps:
        return None
    sentences = tuple(gap.sentence for gap in gaps)
    if accept is None:
        cause = f"the baseline was not changed:{_listed(sentences)}"
        fix = (
            "Repeat this once the provider is well, or with the store that has the baseline's "
            'answers. If the check is meant to be stricter, add --accept "the reason".'
        )
        raise Fell(cause, fix, plan.suite.baseline_path)
    subjects = tuple(gap.subject for gap in gaps)
    about = (run.prompt_version, remark(accept), sentences, run.started_at)
    return Acceptance(*about, subjects=subjects, run_id=run.run_id)
