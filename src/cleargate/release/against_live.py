"""Holds a candidate's rows, marks and scores to the live version, where its run was held to the
candidate's own baseline. It grades stored answers again, and calls nothing."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from cleargate.errors import some
from cleargate.gate.draws import Draws, Key
from cleargate.gate.kinds import lacking_cases, tests_of
from cleargate.gate.preferences import NOUN as PREFERENCE
from cleargate.gate.preferences import compared_checks
from cleargate.gate.regressions import Regressions
from cleargate.gate.repeats import entries_of
from cleargate.gate.rules import FEWEST_TO_BLOCK, Gate, cases_of
from cleargate.gate.verdict import uncompared
from cleargate.model.answer import Answer, Draw
from cleargate.model.fall import Fall
from cleargate.model.release import Deployment
from cleargate.release.candidate import Candidate
from cleargate.runs.driver import validate_contract
from cleargate.runs.plan import Plan
from cleargate.runs.stored_draws import KIND as DRAWS
from cleargate.runs.stored_draws import answers_by_input, draws_name
from cleargate.suite.fixture import Fixture

_MOST_RUNS = 10  # whose answers are read


def falls_from_live(candidate: Candidate, live: Deployment) -> Iterator[str]:
    """Yields a sentence for each fall or gap that nobody has accepted since `live` shipped."""
    plan, baseline = candidate.plan, candidate.plan.baseline
    assert baseline
    yield from _lost_to_live(candidate, live)
    bare = replace(plan.gate, entries={}, later={}, removed=(), is_baseline_version=False)
    bare = replace(bare, graded_checks=frozenset(grade.name for grade in candidate.run.grades))
    if not (cases := _cases_judged_together(bare)):
        return
    of_live = _graded(plan, cases, _draws_of(candidate, live))
    entries = entries_of((plan.fixtures[id] for id in of_live), of_live, bare.watched)
    # The baseline's draws are deeper than a first look, so they need no further round.
    deep = baseline.drawn_in if plan.is_baselined else []
    embeddings = {id: entry.embeddings for id, entry in entries.items()}
    own = _graded(plan, cases, [*deep, candidate.run.run_id], embeddings)
    gate = replace(bare, fixtures=[case for case in cases if case.id in own], entries=entries)
    since = [past for past in baseline.accepted if past.at > live.deployed_at]
    accepted = {subject for acceptance in since for subject in acceptance.subjects}
    accepted_failures = {failure for acceptance in since for failure in acceptance.failures}

    def is_accepted(fall: Fall) -> bool:
        if fall.tries:
            case = plan.fixtures[fall.subject.name]
            return (case.fingerprint, fall.subject.check) in accepted_failures
        return any(fall.subject.is_part_of(subject) for subject in accepted)

    draws, tests = Draws(own), tests_of(gate)
    excused = {case.id for subject in accepted for case in cases_of(subject, gate.fixtures)}
    for test, alpha in tests:
        in_doubt = [id for id in test.wanted(draws, alpha).candidate if id not in excused]
        if in_doubt and not isinstance(test, Regressions):
            yield (
                f"{some(in_doubt)} may be worse than on {live.version}, which is live, and the "
                "stored answers are too few to tell."
            )
        for fall in test.falls(draws, alpha):
            # A fixture's other checks are held to the live version's stored results.
            is_of_group = not fall.tries or fall.subject.check in gate.allowed
            if fall.compares and is_of_group and not is_accepted(fall):
                yield f"Against {live.version}, which is live: {fall.sentence}"
    for gap in uncompared(tests, draws):
        if gap.subject not in accepted and gap.subject.noun != PREFERENCE:
            yield f"No stored run of {live.version}, which is live, covers {gap.subject}."


def _lost_to_live(candidate: Candidate, live: Deployment) -> Iterator[str]:
    """Yields the judges that were not seen to hold the candidate level with the live answers.

    They were asked that when its own baseline was recorded, if the live version's was in place.
    """
    baseline = candidate.plan.baseline
    assert baseline
    since = (past for past in baseline.accepted if past.at > live.deployed_at)
    accepted = {subject for acceptance in since for subject in acceptance.subjects}
    subjects = [each.subject for each in compared_checks(candidate.plan.gate) if each.decides]
    held: set[tuple[str, str | None]] = set()
    for outline in candidate.ledger.runs if subjects else ():
        against = outline.baseline
        if not (against and live.is_of(against.prompt_version, against.fingerprints)):
            continue
        current, then = candidate.plan.current, outline.fingerprints
        if current.behaviour_changes(then) or then.checks != current.base.checks:
            continue
        run = candidate.stored_run(outline.run_id)
        if run and not (run.partial or run.uncompared):
            compared = {result.fingerprint for result in run.fixtures}
            added = [
                case for case in candidate.plan.gate.fixtures if case.fingerprint not in compared
            ]
            if len(added) < FEWEST_TO_BLOCK:
                held |= {(each.name, each.dataset) for each in run.preferences if not each.blocks}
    for subject in subjects:
        if subject not in accepted and (subject.name, subject.dataset) not in held:
            yield f"The judge {subject.name} has not compared it with the live {live.version}."


def _cases_judged_together(bare: Gate) -> list[Fixture]:
    """Returns the rows, and the fixtures with marks or an allowance. Stored answers to a relative
    date are for another day, so they cannot be graded again."""
    lacking = {case.id for case in lacking_cases(bare)}
    return [
        case
        for case in bare.fixtures
        if (case.id in lacking or bare.allowed.intersection(case.gating)) and not case.dated
    ]


def _draws_of(candidate: Candidate, live: Deployment) -> list[str]:
    """Returns the names of the stored draws that the live version gave, its baselines' first."""
    deep: list[str] = []
    others: list[str] = []
    for run in candidate.ledger.runs:
        if run.calls and live.is_of(run.prompt_version, run.fingerprints):
            (deep if run.kind == "baseline" else others).append(run.run_id)
        elif run.baseline and live.is_of(run.baseline.prompt_version, run.baseline.fingerprints):
            deep.append(draws_name(run.run_id, "baseline"))
    stored = set(candidate.suite.store.files(DRAWS))
    names = (name for name in (*deep, *others) if f"{name}.parquet" in stored)
    return list(islice(names, _MOST_RUNS))


def _graded(
    plan: Plan,
    cases: Sequence[Fixture],
    names: Sequence[str],
    embeddings: Mapping[str, Mapping[str, str]] | None = None,
) -> dict[str, Sequence[Draw]]:
    """Returns each case's draws from the first of the names whose answers can be graded today."""
    plan = replace(plan, grader=replace(plan.grader, embeddings=embeddings or {}))
    found: dict[str, Sequence[Draw]] = {}
    for name in names:
        missing = [case for case in cases if case.id not in found]
        answers: dict[Key, Answer] = {}
        for id, stored in answers_by_input(plan.suite.store, [name], missing).items():
            kept = list(stored.answers.values())[: plan.gate.kept_draws(plan.fixtures[id])]
            answers |= {Key(id, number): answer for number, answer in enumerate(kept)}
        drawn = validate_contract(plan, answers, Draws()).candidate
        found |= {id: own for id, own in drawn.items() if not any(draw.error for draw in own)}
    return found
