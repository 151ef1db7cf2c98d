"""The best level: what a version is held to beside the baseline, so that small falls cannot add up.

Each baseline carries every case's results from when its check was at its best. They are replaced
only by results that are shown to be higher, so luck does not raise them, or by an accepted fall.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from statistics import fmean

from cleargate.gate.draws import Draws
from cleargate.gate.entries import CheckMeasure, entry_of, measures_in
from cleargate.gate.grades import exceeds, graded_checks
from cleargate.gate.kind import Test
from cleargate.gate.rules import Gate, cases_of
from cleargate.gate.stats import Samples, p_value_by_cases, p_value_of_lower_values
from cleargate.model.baseline import BaselineEntry, Count, Level
from cleargate.model.fall import Fall, Uncompared
from cleargate.model.subject import Subject
from cleargate.model.value import value_class
from cleargate.suite.checks.similar import compares_with_baseline
from cleargate.suite.fixture import Fixture

_ALPHA_BY_DRAWS = 0.005  # the p-value of a rise that is no luck
_ALPHA_BY_ROWS = 0.025  # and of one that is more than a dataset's moves both ways


def gate_at_best(gate: Gate) -> Gate | None:
    """Returns the gate that holds a run to the best level. None if that is the baseline itself."""
    if gate.at_best or not any(entry.best for entry in gate.entries.values()):
        return None
    entries = dict(gate.entries)
    for id, entry in gate.entries.items():
        if entry.best:
            checks = entry.checks | entry.best.checks
            marks = entry.marks | entry.best.marks
            entries[id] = replace(entry, checks=checks, marks=marks, broken_rules={})
    return replace(gate, entries=entries, at_best=True, controlled=False, later={}, removed=())


@value_class
class _Group:
    """Cases whose level rises together. Taking the best of each would make a level that no version
    ever had."""

    measure: CheckMeasure
    cases: Sequence[Fixture]
    plain_rise: float = inf
    """With a fixed number of draws, a rise of more than this is taken at its word, as a fall is."""

    def subject(self, gate: Gate) -> Subject:
        """Returns it as the gate's tests name it."""
        first, check = self.cases[0], self.measure.check
        if self.measure.of_marks:
            return Subject("mark", check, check, dataset=first.dataset_name)
        if first.dataset or check in gate.judged_by_score:
            return Subject("score", first.dataset_name or check, check, dataset=first.dataset_name)
        return Subject("fixture", first.id, check, first.id)

    def is_higher(self, gate: Gate, samples: Sequence[Samples]) -> bool:
        """Whether the samples show a real rise."""
        if not samples:
            return False
        swapped = [case.swapped for case in samples]  # the tests look for a fall
        rise = fmean(case.fall for case in swapped)
        if rise <= 0:
            return False
        if gate.draws != "auto" and exceeds(rise, self.plain_rise):
            return True
        if self.cases[0].dataset and p_value_by_cases(swapped) > _ALPHA_BY_ROWS:
            return False
        return p_value_of_lower_values(swapped) <= _ALPHA_BY_DRAWS


def _pass_groups(gate: Gate) -> Iterator[_Group]:
    for dataset, members in gate.scopes.items():
        for name in dict.fromkeys(name for case in members for name in case.check_names):
            cases = [case for case in members if name in case.check_names]
            gating = [case for case in cases if name in case.gating]
            rule = gate.spec.scores.get(name)
            if rule and rule.allowance is not None:
                plain_rise = inf if dataset else rule.allowance
                yield _Group(CheckMeasure(name), cases, plain_rise)
            elif dataset and gating:
                yield _Group(CheckMeasure(name), gating)
            elif not dataset:
                yield from (_Group(CheckMeasure(name), [fixture], 0.5) for fixture in gating)


def _mark_groups(gate: Gate) -> Iterator[_Group]:
    for graded in graded_checks(gate):
        if not (graded.grading.gating and graded.before):
            continue
        checks = (check for check in graded.cases[0].checks if check.name == graded.name)
        if any(map(compares_with_baseline, checks)):
            continue  # nearness to the baseline's own answers has no level that outlasts it
        collapse = graded.grading.collapse_at(graded.mean_before)
        plain_rise = inf if graded.dataset else collapse
        yield _Group(CheckMeasure(graded.name, of_marks=True), graded.cases, plain_rise)


def with_best_levels(
    gate: Gate, new: Mapping[str, BaselineEntry], accepted: Iterable[Subject]
) -> dict[str, BaselineEntry]:
    """Returns the entries of the next baseline, each with the best level that it inherits."""
    lowered = {
        (case.id, subject.check)
        for subject in accepted
        for case in cases_of(subject, gate.fixtures)
    }
    entries = dict(new)
    for group in (*_pass_groups(gate), *_mark_groups(gate)):
        measure = group.measure
        samples = {}
        for case in group.cases:
            old, entry = gate.entries.get(case.id), new.get(case.id)
            is_lowered = (case.id, measure.check) in lowered or (case.id, None) in lowered
            if old and entry and not is_lowered and measure.read(old) and measure.read(entry):
                samples[case.id] = Samples(measure.read_best(old), measure.read(entry))
        if _is_all_or_nothing(gate, group) or group.is_higher(gate, list(samples.values())):
            continue
        for id, (best, now) in samples.items():
            if _differ(best, now):
                entries[id] = replace(entries[id], best=measure.written(entries[id].best, best))
    return entries


def _is_all_or_nothing(gate: Gate, group: _Group) -> bool:
    """With a fixed number of draws a fixture passes or fails, and so cannot decline by steps."""
    by_itself = not (group.cases[0].dataset or group.measure.check in gate.judged_by_score)
    return gate.draws != "auto" and by_itself and not group.measure.of_marks


def _differ(best: Sequence[float], now: Sequence[float]) -> bool:
    """Whether two levels differ. One value that came every time is one level, for any draws."""
    return tuple(best) != tuple(now) and len({*best, *now}) > 1


def lowered_levels(
    gate: Gate, earlier: Mapping[str, BaselineEntry], fresh: Mapping[str, BaselineEntry]
) -> list[Subject]:
    """Returns what is lower in the fresh entries than in the earlier ones, beyond chance."""
    subjects = []
    for group in (*_pass_groups(gate), *_mark_groups(replace(gate, entries=fresh))):
        ids = (case.id for case in group.cases)
        samples = _samples_of(group.measure, ids, earlier, fresh)
        if group.is_higher(gate, [case.swapped for case in samples.values()]):
            subjects.append(group.subject(gate))
    return subjects


def _samples_of(
    measure: CheckMeasure,
    ids: Iterable[str],
    earlier: Mapping[str, BaselineEntry],
    now: Mapping[str, BaselineEntry],
) -> dict[str, Samples]:
    """Returns the numbers of the cases that have them in both entries."""
    in_both = (id for id in ids if id in earlier and id in now)
    samples = {id: Samples(measure.read(earlier[id]), measure.read(now[id])) for id in in_both}
    return {id: case for id, case in samples.items() if case.before and case.now}


def keeping_best(
    entries: Mapping[str, BaselineEntry], earlier: Mapping[str, BaselineEntry]
) -> dict[str, BaselineEntry]:
    """Returns entries that were graded anew, with the best levels of those that they replace.

    If the edit really lowered a check's results, the old best is on another scale. It is then left
    out for the cases that were lowered.
    """
    kept = dict(entries)
    with_best = [earlier[id].best for id in entries if id in earlier]
    for measure in {measure for best in with_best for measure in measures_in(best)}:
        samples = _samples_of(measure, entries, earlier, entries)
        is_stricter = (
            bool(samples) and p_value_of_lower_values([*samples.values()]) <= _ALPHA_BY_DRAWS
        )
        for id, case in samples.items():
            old_best = measure.read(earlier[id].best)
            is_relabelled = earlier[id].fingerprint != entries[id].fingerprint
            if old_best and not (case.fall > 0 and (is_stricter or is_relabelled)):
                kept[id] = replace(kept[id], best=measure.written(kept[id].best, old_best))
    return kept


def raised_by_later_runs(
    gate: Gate, runs: Sequence[Mapping[str, Level]]
) -> dict[str, BaselineEntry]:
    """Returns the entries that the baseline's version has since been shown to beat, as after an
    incident, with its later results. The luckiest run is left out, so it takes two."""
    if len(runs) < 2:
        return {}
    groups = [*_pass_groups(gate), *_mark_groups(gate)]
    for group in list(groups):  # a fixture's marks can also recover alone
        if group.measure.of_marks and len(group.cases) > 1:
            fixtures = (case for case in group.cases if not case.dataset)
            groups += (replace(group, cases=[fixture]) for fixture in fixtures)
    raised: dict[str, BaselineEntry] = {}
    for group in groups:
        samples = _later_samples(gate, group, runs)
        if len(group.cases) == 1 and not _is_recovery(group, samples):
            continue
        if not group.is_higher(gate, list(samples.values())):
            continue
        for case in group.cases:
            if case.id in samples:
                entry = raised.get(case.id, gate.entries[case.id])
                raised[case.id] = _raised(case, entry, group.measure, samples[case.id].now)
    return raised


def _later_samples(
    gate: Gate, group: _Group, runs: Sequence[Mapping[str, Level]]
) -> dict[str, Samples]:
    """Returns each case's numbers in the baseline, and in all the runs but the luckiest."""
    measure = group.measure
    entries = {case.id: gate.entries[case.id] for case in group.cases if case.id in gate.entries}
    before = {id: measure.read(entry) for id, entry in entries.items()}
    by_run = []
    for run in runs:
        now = {id: measure.read(run[id]) for id in before if before[id] and id in run}
        if samples := {id: Samples(before[id], values) for id, values in now.items() if values}:
            by_run.append(samples)
    by_run.sort(key=lambda samples: sum(case.fall for case in samples.values()))
    pooled: dict[str, list[float]] = {}
    for samples in by_run[1:]:
        for id, case in samples.items():
            pooled.setdefault(id, []).extend(case.now)
    return {id: Samples(before[id], values) for id, values in pooled.items()}


def _is_recovery(group: _Group, samples: Mapping[str, Samples]) -> bool:
    """Whether one fixture went from failing to passing, or its marks rose from a collapse."""
    if group.measure.of_marks:
        return any(exceeds(-case.fall, group.plain_rise) for case in samples.values())
    return any(fmean(before) <= 0.5 < fmean(now) for before, now in samples.values())


def _raised(
    case: Fixture, entry: BaselineEntry, measure: CheckMeasure, values: Sequence[float]
) -> BaselineEntry:
    """Returns the entry with these numbers. Its own count becomes its worst gating check's."""
    entry = measure.written(entry, values)
    if measure.of_marks:
        return entry
    counts = [entry.checks[name] for name in case.gating if name in entry.checks]
    worst: Count = min(counts, key=lambda count: count.rate, default=entry.count)
    rules = {name: broken for name, broken in entry.broken_rules.items() if name != measure.check}
    violations = min(entry.violations, worst.draws - worst.passes)
    return replace(
        entry, passes=worst.passes, draws=worst.draws, broken_rules=rules, violations=violations
    )


class EditedChecks(Test):
    """After an edit of a check, is the baseline's version still as good as its baseline says?

    Its stored answers would show what the edit changed. New answers cannot tell a stricter check
    from a provider's bad hour, and a level that was taken in one would let any fall through.
    """

    has_best_level = False

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        return ()

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        gate = self.gate
        drawn = draws.candidate if gate.is_baseline_version else draws.baseline
        today = {}
        for case in gate.fixtures:
            if case.id not in gate.superseded:
                continue
            case_draws = drawn.get(case.id, ())
            if case_draws and not any(draw.error for draw in case_draws):
                today[case.id] = entry_of(case, case_draws)
        if not today:
            return []
        gaps = []
        for subject in lowered_levels(gate, gate.superseded, today):
            if subject.noun == "fixture" and not gate.is_baseline_version:
                continue  # it has no count, so the candidate must pass it
            text = (
                f"the baseline's version does far worse on {subject} than it did. The edited check "
                "may be stricter, or the provider may be having trouble"
            )
            gaps.append(Uncompared("level_unconfirmed", subject, text, needs_reason=True))
        return gaps
