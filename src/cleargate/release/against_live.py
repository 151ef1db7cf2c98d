"""Holds a candidate to the live version, where its run was held to another baseline.

Such a baseline could hide a fall from what is live. This reads stored results and grades stored
answers again, and calls nothing.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import islice

from cleargate.errors import short_list
from cleargate.gate.draws import Draws, Key
from cleargate.gate.entries import entries_of, rule_count
from cleargate.gate.kinds import lacking_cases, tests_of
from cleargate.gate.preferences import NOUN as PREFERENCE
from cleargate.gate.preferences import compared_checks
from cleargate.gate.regressions import Regressions
from cleargate.gate.result import CheckResult
from cleargate.gate.rules import FEWEST_TO_BLOCK, TESTABLE_DRAWS, Gate, cases_of
from cleargate.gate.stats import p_value_of_fall
from cleargate.gate.verdict import uncompared
from cleargate.model.answer import Answer, Draw
from cleargate.model.baseline import Acceptance, Baseline, Count
from cleargate.model.fall import Fall
from cleargate.model.release import Deployment
from cleargate.model.subject import Subject
from cleargate.release.candidate import Candidate
from cleargate.runs.driver import validate_contract
from cleargate.runs.plan import Plan
from cleargate.runs.stored_draws import KIND as DRAWS
from cleargate.runs.stored_draws import answers_by_input, draws_name
from cleargate.suite.fixture import Fixture

_MOST_RESULT_RUNS = 50  # of the live version, whose results are read
_MOST_ANSWER_RUNS = 10  # whose answers are read


def unshared_failures(candidate: Candidate) -> Iterator[str]:
    """Yields a sentence for each failure that the baseline calls known, though the live version
    does not have it, and nobody has accepted it.

    A baseline of the live version has none. For any other, the live version's runs are asked.
    """
    plan, run, live = candidate.plan, candidate.run, candidate.plan.live
    against, baseline = run.baseline, plan.baseline
    if not (live and against and baseline) or plan.is_deployed_as(live):
        return
    if live.is_of(against.prompt_version, against.fingerprints):
        return
    yield from _falls_from_live(candidate, live)
    acceptances = _acceptances_since(live, baseline)
    accepted = {failure for acceptance in acceptances for failure in acceptance.failures}
    failing = {}
    for result in run.fixtures:
        if result.dataset:
            continue
        for name, check in result.checks.items():
            is_gating = (
                name in plan.fixtures[result.id].gating and name not in plan.gate.judged_by_score
            )
            key = result.fingerprint, name
            if is_gating and check.baseline and not check.now.passing and key not in accepted:
                failing[key] = result.id, check
    if not failing:
        return
    live_results = _live_results(candidate, live)
    alpha = plan.gate.spec.false_block_rate / len(failing)
    for (fingerprint, name), (id, check) in failing.items():
        on_live = live_results.get((fingerprint, name))
        if on_live is None and check.baseline and not check.baseline.passing:
            yield f"{id} fails {name}, and no run of {live.version}, which is live, does."
        elif on_live and _worse_than(on_live, check, alpha):
            yield f"{id} fails {name}, which {live.version}, the live version, passes."


def _live_results(
    candidate: Candidate, live: Deployment
) -> dict[tuple[str | None, str], CheckResult]:
    """Returns the live version's newest results under today's checks, by fixture and check."""
    now = candidate.run.fingerprints
    results: dict[tuple[str | None, str], CheckResult] = {}
    live_runs = (
        run
        for run in candidate.ledger.runs
        if run.calls and run.fingerprints.contracts == now.contracts
        if live.is_of(run.prompt_version, run.fingerprints)
    )
    for outline in islice(live_runs, _MOST_RESULT_RUNS):
        run, then = candidate.stored_run(outline.run_id), outline.fingerprints
        if run is None:
            continue
        for result in run.fixtures:
            for name, check in result.checks.items():
                if not check.now.draws or then.checks.get(name) != now.checks.get(name):
                    continue
                key = result.fingerprint, name
                if key not in results:
                    results[key] = check
                elif run.draws == "auto" and _needs_more(results[key]):
                    results[key] = CheckResult(results[key].now + check.now)
    return results


def _needs_more(check: CheckResult) -> bool:
    """Whether it passes on too few draws to trust: two passes in three may be luck."""
    return check.now.passing and check.now.draws < TESTABLE_DRAWS


def _worse_than(live: CheckResult, check: CheckResult, alpha: float) -> bool:
    """Whether the candidate clearly fails the check, or one of its rules, where `live` does not."""
    if live.now.passing or not live.broken_rules:
        base = check.baseline or Count(0, 0)
        pairs = [(live.now, Count(check.now.passes + base.passes, check.now.draws + base.draws))]
    else:
        pairs = [
            (
                rule_count(live.broken_rules, rule, live.now.draws),
                rule_count(check.broken_rules, rule, check.now.draws),
            )
            for rule in check.broken_rules
        ]
    return any(
        p_value_of_fall(before, now) <= alpha or (before.passes == before.draws and not now.passes)
        for before, now in pairs
        if before.passing
    )


def _falls_from_live(candidate: Candidate, live: Deployment) -> Iterator[str]:
    """Yields a sentence for each fall or gap in rows, marks and scores that nobody has accepted
    since `live` shipped."""
    plan, baseline = candidate.plan, candidate.plan.baseline
    assert baseline
    acceptances = _acceptances_since(live, baseline)
    accepted = {subject for acceptance in acceptances for subject in acceptance.subjects}
    accepted_failures = {failure for acceptance in acceptances for failure in acceptance.failures}
    yield from _unproven_preferences(candidate, live, accepted)
    bare = replace(plan.gate, entries={}, later={}, removed=(), is_baseline_version=False)
    bare = replace(bare, graded_checks=frozenset(grade.name for grade in candidate.run.grades))
    cases = _cases_judged_together(bare)
    if not cases:
        return
    live_draws = _graded(plan, cases, _names_of_live_draws(candidate, live))
    entries = entries_of((plan.fixtures[id] for id in live_draws), live_draws, bare.watched)
    # The baseline's draws are deeper than a first look, so they need no further round.
    deep = baseline.drawn_in if plan.is_baselined else []
    embeddings = {id: entry.embeddings for id, entry in entries.items()}
    candidate_draws = _graded(plan, cases, [*deep, candidate.run.run_id], embeddings)
    gate = replace(
        bare, fixtures=[case for case in cases if case.id in candidate_draws], entries=entries
    )

    def is_accepted(fall: Fall) -> bool:
        if fall.tries:
            case = plan.fixtures[fall.subject.name]
            return (case.fingerprint, fall.subject.check) in accepted_failures
        return any(fall.subject.is_part_of(subject) for subject in accepted)

    draws, tests = Draws(candidate_draws), tests_of(gate)
    excused = {case.id for subject in accepted for case in cases_of(subject, gate.fixtures)}
    for test, alpha in tests:
        in_doubt = [id for id in test.wanted(draws, alpha).candidate if id not in excused]
        if in_doubt and not isinstance(test, Regressions):
            yield (
                f"{short_list(in_doubt)} may be worse than on {live.version}, which is live, and "
                "the stored answers are too few to tell."
            )
        for fall in test.falls(draws, alpha):
            # A fixture's other checks are held to the live version's stored results.
            is_of_group = not fall.tries or fall.subject.check in gate.judged_by_score
            if fall.compares and is_of_group and not is_accepted(fall):
                yield f"Against {live.version}, which is live: {fall.sentence}"
    for gap in uncompared(tests, draws):
        if gap.subject not in accepted and gap.subject.noun != PREFERENCE:
            yield f"No stored run of {live.version}, which is live, covers {gap.subject}."


def _acceptances_since(live: Deployment, baseline: Baseline) -> list[Acceptance]:
    return [acceptance for acceptance in baseline.accepted if acceptance.at > live.deployed_at]


def _unproven_preferences(
    candidate: Candidate, live: Deployment, accepted: Set[Subject]
) -> Iterator[str]:
    """Yields a sentence for each judge that was not seen to find the candidate level with `live`.

    They were asked that when its own baseline was recorded, if the live version's was in place.
    """
    plan = candidate.plan
    subjects = [check.subject for check in compared_checks(plan.gate) if check.decides]
    if not subjects:
        return
    level: set[tuple[str, str | None]] = set()
    for outline in candidate.ledger.runs:
        against, then = outline.baseline, outline.fingerprints
        if not (against and live.is_of(against.prompt_version, against.fingerprints)):
            continue
        if plan.current.behaviour_changes(then) or then.checks != plan.current.base.checks:
            continue
        run = candidate.stored_run(outline.run_id)
        if run is None or run.partial or run.uncompared:
            continue
        compared = {result.fingerprint for result in run.fixtures}
        added = [case for case in plan.gate.fixtures if case.fingerprint not in compared]
        if len(added) < FEWEST_TO_BLOCK:
            level |= {(judge.name, judge.dataset) for judge in run.preferences if not judge.blocks}
    for subject in subjects:
        if subject not in accepted and (subject.name, subject.dataset) not in level:
            yield f"The judge {subject.name} has not compared it with the live {live.version}."


def _cases_judged_together(bare: Gate) -> list[Fixture]:
    """Returns the rows, and the fixtures with marks or an allowance. Stored answers to a relative
    date are for another day, so they cannot be graded again."""
    lacking = {case.id for case in lacking_cases(bare)}
    return [
        case
        for case in bare.fixtures
        if (case.id in lacking or bare.judged_by_score.intersection(case.gating)) and not case.dated
    ]


def _names_of_live_draws(candidate: Candidate, live: Deployment) -> list[str]:
    """Returns the names of the stored draws that the live version gave, its baselines' first."""
    deep: list[str] = []
    others: list[str] = []
    for run in candidate.ledger.runs:
        is_of_live = run.calls and live.is_of(run.prompt_version, run.fingerprints)
        if is_of_live and run.kind == "baseline":
            deep.append(run.run_id)
        elif is_of_live:
            others.append(run.run_id)
        elif run.baseline and live.is_of(run.baseline.prompt_version, run.baseline.fingerprints):
            deep.append(draws_name(run.run_id, "baseline"))
    stored = set(candidate.suite.store.files(DRAWS))
    names = (name for name in (*deep, *others) if f"{name}.parquet" in stored)
    return list(islice(names, _MOST_ANSWER_RUNS))


def _graded(
    plan: Plan,
    cases: Sequence[Fixture],
    names: Sequence[str],
    embeddings: Mapping[str, Mapping[str, str]] | None = None,
) -> dict[str, Sequence[Draw]]:
    """Returns each case's draws from the first of the names whose answers can be graded today."""
    plan = replace(plan, grader=replace(plan.grader, embeddings=embeddings or {}))
    graded: dict[str, Sequence[Draw]] = {}
    for name in names:
        missing = [case for case in cases if case.id not in graded]
        answers: dict[Key, Answer] = {}
        for id, stored in answers_by_input(plan.suite.store, [name], missing).items():
            kept = list(stored.answers.values())[: plan.gate.kept_draws(plan.fixtures[id])]
            answers |= {Key(id, number): answer for number, answer in enumerate(kept)}
        drawn = validate_contract(plan, answers, Draws()).candidate
        graded |= {
            id: draws for id, draws in drawn.items() if not any(draw.error for draw in draws)
        }
    return graded
