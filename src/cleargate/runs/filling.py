"""Fills in what the baseline lacks, so that a run is compared although its checks or rows changed.

The baseline's stored answers are graded again, and its version is asked for those that the store
does not have. The result serves one run: only `cleargate baseline` writes the file.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from cleargate.application.code import code_file
from cleargate.gate.best import keeping_best
from cleargate.gate.draws import Drawn, Key, Round
from cleargate.gate.entries import entries_of, extended_entry
from cleargate.gate.kinds import lacking_cases
from cleargate.gate.rules import Gate
from cleargate.model.answer import Answer, Draw
from cleargate.model.baseline import BaselineEntry, Count
from cleargate.runs.baseline_file import earlier_entries, without_checks
from cleargate.runs.plan import Plan, embeddings_of
from cleargate.runs.stored_draws import StoredAnswers, answers_by_input, failures_in
from cleargate.suite.checks.preference import PAIRS
from cleargate.suite.fixture import Fixture


@dataclass(frozen=True, repr=False)
class Filling:
    """The draws that stand in for what the baseline lacks."""

    wanted: Round = field(default_factory=Round)
    stored: Mapping[Key, Answer] = field(default_factory=dict)
    """The wanted answers that the store has, and that so need no call to the target."""
    failures: Mapping[str, Set[tuple[str, str]]] = field(default_factory=dict)
    """By case, the checks that those answers failed at the time, with the reasons."""
    stale: frozenset[str] = frozenset()
    """Python checks whose counts are replaced if they can be, as a file that they load changed."""
    superseded: Mapping[str, BaselineEntry] = field(default_factory=dict)
    """As in `Gate`."""
    only_compared: frozenset[str] = frozenset()
    """The cases whose draws give no counts, and are only there for a judge to compare with."""

    @property
    def is_needed(self) -> bool:
        return bool(self.wanted or self.stale or self.superseded)

    @property
    def calls(self) -> int:
        return sum(key not in self.stored for key in self.wanted)


def plan_filling(plan: Plan) -> Filling:
    """Returns the draws for the counts that the baseline lacks, and for judges that compare."""
    filling = _for_counts(plan)
    has_old_version = plan.fills_baseline or plan.selection.kind == "drill"
    cases = [
        case
        for case in plan.gate.fixtures
        if any(check.compares for check in case.checks) and case.id not in filling.wanted.baseline
    ]
    if not (plan.baseline and has_old_version and cases):
        return filling
    in_store = answers_by_input(plan.suite.store, plan.baseline.drawn_in, cases)
    wanted, stored = {}, dict(filling.stored)
    for case in cases:
        pairs = min(PAIRS, plan.gate.first_look(case))
        if case.id in in_store:
            answers = _first_answers(case, in_store[case.id], pairs)
            wanted[case.id] = range(len(answers))
            stored |= answers
        elif plan.control:
            wanted[case.id] = range(pairs)
    everything = Round(baseline={**filling.wanted.baseline, **wanted})
    return replace(filling, wanted=everything, stored=stored, only_compared=frozenset(wanted))


def _first_answers(case: Fixture, stored: StoredAnswers, most: int) -> dict[Key, Answer]:
    answers = list(stored.answers.values())[:most]
    return {Key(case.id, number, "baseline"): answer for number, answer in enumerate(answers)}


def _for_counts(plan: Plan) -> Filling:
    gate, baseline = plan.gate, plan.baseline
    if not (baseline and plan.fills_baseline):
        return Filling()
    stale = stale_checks(plan)
    lacking = {case.id for case in lacking_cases(gate)}
    lacking |= gate.claimed_failures - gate.entries.keys()
    cases = [
        case
        for case in gate.fixtures
        if case.id in lacking or (case.id in gate.entries and stale.intersection(case.check_names))
    ]
    if not cases:
        return Filling(stale=stale)
    in_store = answers_by_input(plan.suite.store, baseline.drawn_in, cases)
    # As many draws as a baseline keeps, whatever this run was told to make.
    usual = replace(gate, draws=plan.suite.spec.gate.draws)
    wanted = {}
    stored: dict[Key, Answer] = {}
    for case in cases:
        if case.id in in_store:
            answers = _first_answers(case, in_store[case.id], usual.kept_draws(case))
            wanted[case.id] = range(len(answers))
            stored |= answers
        elif plan.control or case.rejected:
            wanted[case.id] = range(usual.kept_draws(case))
    failures = {id: of_case.failures for id, of_case in in_store.items()}
    # A branch that records the same failures confirms that it is no passing incident.
    confirmed = in_store.keys() | gate.claimed_failures
    lost = superseded(plan, (case for case in cases if case.id not in confirmed))
    return Filling(Round(baseline=wanted), stored, failures, stale, lost)


def stale_checks(plan: Plan) -> frozenset[str]:
    """Returns the Python checks, if a file that they load has changed since the baseline.

    A check's own file is part of the check. The files that it loads are known only together.
    """
    assert plan.baseline
    suite, base = plan.suite, plan.selection.base
    extension = base.extension if base else None
    then = (extension or plan.baseline).fingerprints
    if not then.check_files:
        return frozenset()
    now = plan.current.beside(then).check_files
    functions = (check.kinds.get("python") for check in suite.spec.checks.values())
    paths = (code_file(check.function, suite.folder) for check in functions if check)
    own_files = set(map(suite.project.files.name_of, paths))
    changed = {name for name, old in then.check_files.items() if now.get(name, old) != old}
    if changed <= own_files:
        return frozenset()
    checks = (check for case in plan.gate.fixtures for check in case.checks)
    return frozenset(check.name for check in checks if check.kind == "python")


def filled(plan: Plan, filling: Filling, drawn: Drawn) -> Plan:
    """Returns the plan with these draws of the baseline's version among its entries."""
    gate = plan.gate
    answered = {id: draws for id, draws in drawn.items() if not any(draw.error for draw in draws)}
    old_answers = {
        id: [draw.answer for draw in draws[:PAIRS]]
        for id, draws in answered.items()
        if any(check.compares for check in plan.fixtures[id].checks)
    }
    answered = {id: draws for id, draws in answered.items() if id not in filling.only_compared}
    cases = [plan.fixtures[id] for id in answered]
    earlier = earlier_entries(plan.baseline, cases, plan.current.base)
    graded = entries_of(cases, answered, gate.watched)
    entries = {}
    unrecorded = set()
    for id, new in graded.items():
        case, kept = plan.fixtures[id], gate.entries.get(id)
        is_claimed = id in gate.claimed_failures
        if case.dataset is None and not is_claimed:
            known = filling.failures.get(id, set())
            must_pass = set(_must_pass(gate, case, answered[id], known))
            new = without_checks(new, must_pass, marks=False)
        if kept:
            kept = without_checks(kept, filling.stale & new.checks.keys())
            entry = extended_entry(kept, new)
        else:
            entry = replace(new, pin=None)
        if case.dataset:
            entry = replace(entry, passes=new.passes, draws=new.draws, violations=new.violations)
        elif kept is None and not is_claimed:
            unrecorded.add(id)
        entries[id] = entry
    entries = _without_stale(gate, filling.stale) | keeping_best(entries, earlier)
    gate = replace(
        gate, entries=entries, unrecorded=frozenset(unrecorded), superseded=filling.superseded
    )
    grader = replace(plan.grader, embeddings=embeddings_of(gate), old_answers=old_answers)
    return replace(plan, gate=gate, grader=grader)


def _without_stale(gate: Gate, stale: Set[str]) -> dict[str, BaselineEntry]:
    """Returns the entries without the levels that may be on another scale today. A fixture's own
    passes stay: they mean the same whatever the check asks."""
    entries = {}
    for id, entry in gate.entries.items():
        levels = entry.checks.keys() if entry.dataset else entry.marks.keys() | gate.judged_by_score
        entries[id] = without_checks(entry, stale & set(levels))
    return entries


def superseded(plan: Plan, cases: Iterable[Fixture]) -> dict[str, BaselineEntry]:
    """Returns what the baseline has of these cases, for the checks whose counts no longer apply."""
    earlier = earlier_entries(plan.baseline, list(cases), plan.current.base)
    stale = stale_checks(plan)
    entries = {}
    for id, entry in earlier.items():
        usable = plan.gate.entries.get(id)
        if usable and usable.fingerprint == entry.fingerprint:
            entries[id] = without_checks(entry, usable.checks.keys() - stale)
    return entries


def _must_pass(
    gate: Gate, fixture: Fixture, draws: Sequence[Draw], known: Set[tuple[str, str]]
) -> Iterator[str]:
    """Yields the checks that get no count. A fixture is a promise, so only a person can record
    that it fails. A known failure stays known only while it fails for the reasons that it did."""
    failures = {failure for draw in draws for failure in failures_in(draw.outcomes)}
    in_a_new_way = {name for name, _ in failures - set(known)}
    for name in fixture.gating:
        fails = not Count.of(draw.holds(name) for draw in draws).passing
        if fixture.id not in gate.entries or (
            fails and name in in_a_new_way - gate.judged_by_score
        ):
            yield name
