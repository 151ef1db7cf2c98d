"""What a new baseline would hide, and the record that someone accepted it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

from cleargate.errors import Refusal
from cleargate.files.cells import key
from cleargate.files.dotted import WHOLE, field_of
from cleargate.gate.result import FixtureResult, Status
from cleargate.gate.rules import FEWEST_TO_BLOCK
from cleargate.model.answer import Draw
from cleargate.model.baseline import Acceptance, Count
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.release import remark
from cleargate.model.subject import Subject
from cleargate.runs.driver import Evaluation
from cleargate.runs.next_step import to_compare
from cleargate.runs.plan import Plan
from cleargate.runs.run import Run, runs
from cleargate.suite.checks.parse import as_value
from cleargate.suite.fixture import Fixture

_LISTED = 10
_RECENT = 20  # runs
_FEWEST_ROWS = 5
_HOPELESS_SHARE = 0.05
_LONG_ANSWER = 8  # words
_LOOKED_AT = 200  # rows


class Fell(Refusal):
    """The version did worse than the baseline, and nobody has accepted that."""

    run: Run | None = None


def acceptance_of_falls(evaluation: Evaluation, accept: str | None) -> Acceptance | None:
    """Returns the record of what fell or was not compared, if anything did or was. Refuses that
    unless someone accepts it."""
    plan, run = evaluation.plan, evaluation.run
    is_trusted = plan.is_baselined or plan.is_deployed_as(plan.live)
    lost, failures = [], []
    for result in run.fixtures:
        if checks := _lost_checks(plan, result, is_trusted):
            lost.append(result)
            failures += [(str(result.fingerprint), name) for name in checks]
    group_falls = [fall for fall in run.falls if fall.compares and not fall.tries]
    if accept is not None:
        group_falls += _earlier_falls_from_best(plan, run)
    gaps = [
        gap
        for gap in evaluation.decision.uncompared
        if gap.needs_reason or not (is_trusted and gap.lacks_counts)
    ]
    fell = [f"{result.id}: {result.reasons[0]}" for result in lost]
    fell += [fall.sentence for fall in group_falls]
    fell += [gap.sentence for gap in gaps]
    if not fell:
        return None
    if accept is None:
        raise _refusal(plan, fell, lost, gaps)
    subjects = [fall.subject for fall in group_falls]
    subjects += [fall.subject for fall in run.falls if fall.from_best and fall.tries]
    subjects += [gap.subject for gap in gaps]
    return replace(_acceptance(run, accept, fell, subjects), failures=tuple(failures))


def _acceptance(
    run: Run, reason: str, fell: Iterable[str], subjects: Iterable[Subject]
) -> Acceptance:
    return Acceptance(
        version=run.prompt_version,
        reason=remark(reason),
        fell=tuple(fell),
        at=run.started_at,
        subjects=tuple(subjects),
        run_id=run.run_id,
    )


def with_hopeless_scores(
    evaluation: Evaluation, acceptance: Acceptance | None, accept: str | None
) -> Acceptance | None:
    """Refuses a baseline on which a dataset could never block, unless someone accepts that."""
    plan, run = evaluation.plan, evaluation.run
    earlier = plan.baseline.accepted if plan.baseline else ()
    known = {subject for past in earlier for subject in past.subjects}
    scores = _hopeless_scores(evaluation)
    hopeless = {subject: text for subject, text in scores if subject not in known}
    if not hopeless:
        return acceptance
    if accept is None:
        cause = f"the baseline was not written:{_listed(list(hopeless.values()))}"
        fix = 'Correct the suite or the target; or, if this is right, add --accept "the reason".'
        raise Fell(cause, fix, plan.suite.baseline_path)
    if acceptance is None:
        return _acceptance(run, accept, hopeless.values(), hopeless.keys())
    fell = (*acceptance.fell, *hopeless.values())
    return replace(acceptance, fell=fell, subjects=(*acceptance.subjects, *hopeless.keys()))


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
    """Returns the checks that would become known failures, though the trusted version is not seen
    to fail them. That is the live version, or with none the baselined one."""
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
    return _acceptance(run, accept, sentences, [gap.subject for gap in gaps])


def _hopeless_scores(evaluation: Evaluation) -> Iterator[tuple[Subject, str]]:
    """Yields each dataset's check that nearly no row passes, with a sentence on its likely cause.
    No later version could fall from such a score."""
    for dataset, rows in evaluation.plan.gate.datasets.items():
        for name in dict.fromkeys(name for row in rows for name in row.gating):
            checked = [row for row in rows if name in row.gating]
            passing = sum(_is_passing(name, evaluation.drawn[row.id]) for row in checked)
            is_few = passing < FEWEST_TO_BLOCK and passing <= _HOPELESS_SHARE * len(checked)
            if is_few and len(checked) >= _FEWEST_ROWS:
                tries = [(row, evaluation.drawn[row.id][0]) for row in checked[:_LOOKED_AT]]
                text = (
                    f"Only {passing:,} of the {len(checked):,} rows of the dataset {dataset.name} "
                    f"pass {name}, so no later version could fall. {_likely_cause(name, tries)}"
                )
                yield Subject("score", dataset.name, name, dataset=dataset.name), text


def _is_passing(check: str, draws: Sequence[Draw]) -> bool:
    return Count.of(draw.holds(check) for draw in draws).passing


def _likely_cause(check: str, tries: Sequence[tuple[Fixture, Draw]]) -> str:
    misses = [(row, draw) for row, draw in tries if draw.holds(check) is False]
    if not misses:
        return ""
    cause, count = Counter(_cause_of_miss(check, row, draw) for row, draw in misses).most_common(1)[
        0
    ]
    _, first_miss = misses[0]
    example = f"For example: {first_miss.outcomes[check].reason.removesuffix('.')}."
    return f"{example} {cause}" if cause and 2 * count >= len(misses) else example


def _cause_of_miss(check: str, row: Fixture, draw: Draw) -> str:
    if draw.violation:
        return "The answers break the contract: correct it, or set target.parse or target.extract."
    field = WHOLE if check == "answer" else check
    choices = row.choices.get(field, ())
    if not choices:
        return ""
    answered = field_of(as_value(draw.answer.text), field)
    said, wanted = key(str(answered)), [key(str(choice)) for choice in choices]
    if isinstance(as_value(choices[0]), list) and not isinstance(answered, list):
        return "The column holds lists: write {column: NAME, as: one_of}, or as: set."
    if said in wanted:
        return "They differ only in spelling: write {column: NAME, loose: true}."
    if len(str(choices[0]).split()) >= _LONG_ANSWER:
        return "A long answer never matches exactly: name its column as `reference`, for a judge."
    if wanted[0].isdecimal() and not any(map(str.isdecimal, said)):
        return "The column holds codes, and the answers words: write {column: NAME, names: […]}."
    if any(f"_{choice}_" in f"_{said.replace('.', '_')}_" for choice in wanted):
        return "The answers say more than is expected: take it out with target.extract."
    return ""
