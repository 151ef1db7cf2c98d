"""Finds one culprit after another, and has the gate confirm each, until no fall is left."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from math import ceil

from cleargate.analysis.blame.bench import Bench, Skipped
from cleargate.analysis.blame.edit import Edit
from cleargate.analysis.blame.search import MOST_PARTS, Explanation, Kind, Mixture, Search
from cleargate.analysis.blame.symptoms import Symptom, symptom_of
from cleargate.gate.draws import Drawn
from cleargate.gate.exact import Stratum, p_value_of_more_hits
from cleargate.gate.result import Status
from cleargate.gate.rules import Gate, cases_of
from cleargate.gate.verdict import Decision
from cleargate.model.baseline import Count
from cleargate.model.fall import Fall

MOST_TRIES = 200
"""Of one search."""
MOST_SEARCHES = 8
_SURE = 0.998
_SURE_ENOUGH = 0.95  # where no mixture can tell more
_MOST_CONFIRMATIONS = 3
_CONFIRMING_DRAWS = 8
_AT_ONCE = 4
_STEADY_WEIGHT = 3  # tries that one counts for, where it would only be repeated
_MANY_CASES = 8
_PARTLY_BETTER = 0.001
_MOST_GLUED = 20


@dataclass(frozen=True)
class Finding:
    parts: Mixture
    kind: Kind
    cases: tuple[str, ...]
    with_parts: Count
    without: Count


@dataclass
class Outcome:
    """It grows as the inquiry goes on, so that a stop loses nothing."""

    findings: list[Finding] = field(default_factory=list)
    unexplained: list[tuple[Fall, Kind | None]] = field(default_factory=list)
    """With `always` if the old version fails too, or `never` if the fall did not come again."""
    open: list[Fall] = field(default_factory=list)
    """The falls that are still to be searched."""


@dataclass(frozen=True)
class _Confirmation:
    removed: Mixture
    kind: Kind
    drawn: Drawn
    decision: Decision


class Inquiry:
    def __init__(self, edit: Edit, bench: Bench, gate: Gate, outcome: Outcome) -> None:
        self._edit = edit
        self._bench = bench
        self._gate = gate
        self._outcome = outcome
        self._base = edit.whole
        """The candidate, less the culprits so far."""
        self._partial: list[tuple[Fall, Finding]] = []
        """Parts that explain some of a fall. They are accused only once all of it has ended."""

    def run(self, drawn: Drawn) -> None:
        """Raises Outage."""
        outcome = self._outcome
        for _ in range(MOST_SEARCHES):
            if not (outcome.open and self._base):
                break
            symptoms = [symptom_of(fall, self._gate, drawn) for fall in outcome.open]
            symptoms.sort(key=lambda symptom: (not symptom.fall.tries, symptom.now.rate))
            found = self._explain(symptoms[0], drawn)
            if isinstance(found, _Confirmation):
                self._accuse(found, symptoms)
                drawn = {**drawn, **found.drawn}
            else:
                outcome.open.remove(symptoms[0].fall)
                outcome.unexplained.append((symptoms[0].fall, found))

    def _explain(self, symptom: Symptom, drawn: Drawn) -> _Confirmation | Kind | None:
        """A fall of many cases is searched on them all, as any one may have moved by chance. In a
        fall of a few, each case may have its own culprit, so the worst goes first."""
        units = self._units(self._base)
        if len(symptom.tests) > 1:
            fall = replace(symptom.fall, cases=tuple(symptom.asked[:1]))
            worst = symptom_of(fall, self._gate, drawn)
            if len(symptom.tests) >= _MANY_CASES and (found := self._search(symptom, units)):
                return found
            if isinstance(found := self._search(worst, units), _Confirmation):
                return found
            if len(symptom.tests) >= _MANY_CASES:
                return self._by_elimination(symptom)
        return self._search(symptom, units) or self._by_elimination(symptom)

    def _units(self, parts: Mixture) -> list[Mixture]:
        """Returns the parts in groups that go in or out together: those that do not parse without
        each other, such as an `if` and its end; and neighbours, if there are very many."""
        base, is_well_formed = self._base, self._edit.is_well_formed
        if len(parts) > MOST_PARTS:
            ordered, size = sorted(parts), ceil(len(parts) / MOST_PARTS)
            return [frozenset(ordered[at : at + size]) for at in range(0, len(parts), size)]
        needed = [part for part in sorted(parts) if not is_well_formed(base - {part})]
        units = [frozenset([part]) for part in sorted(parts) if part not in needed[:_MOST_GLUED]]
        waiting = needed[:_MOST_GLUED]
        while waiting:
            first = waiting.pop(0)
            mates = [part for part in waiting if is_well_formed(base - {first, part})][:1]
            waiting = [part for part in waiting if part not in mates]
            units.append(frozenset([first, *mates]))
        return units

    def _search(self, symptom: Symptom, units: list[Mixture]) -> _Confirmation | Kind | None:
        """Returns a culprit's confirmation; or else why there is none, if that is known."""
        search = Search(len(units), symptom.before, symptom.now)
        probes = self._probes(symptom, search, units)
        for _ in range(_MOST_CONFIRMATIONS):
            explanation = next(probes, None)
            if explanation is None or not explanation.parts:
                return explanation.kind if explanation else None
            removed = frozenset().union(*(units[place] for place in explanation.parts))
            if len(finer := self._units(removed)) > len(explanation.parts):
                return self._search(symptom, finer) if finer != units else None
            try:
                found = self._confirm_half(symptom, search, units, explanation)
                if found := found or self._confirm(symptom, search, units, explanation):
                    return found
            except Skipped:
                return None
            if search.likeliest[0] == explanation:
                search.rule_out(explanation)
        return None

    def _by_elimination(self, symptom: Symptom) -> _Confirmation | None:
        """Where no part or pair explains it, undoes them all, and makes again each that it can."""
        units = self._units(self._base)
        tries = 1 if self._bench.is_steady else _CONFIRMING_DRAWS
        ids = symptom.asked if len(symptom.asked) > 1 else symptom.asked * tries

        def passes_without(removed: Mixture) -> bool:
            with suppress(Skipped):
                return symptom.is_back(self._bench.ask(self._base - removed, ids))
            return False

        removed = self._base
        if len(units) <= 2 or not passes_without(removed):
            return None
        for unit in units:
            if passes_without(removed - unit):
                removed -= unit
        if not removed:
            return None
        with suppress(Skipped):
            drawn, decision = self._bench.put_to_gate(self._base - removed, self._retest())
            if _has_ended(symptom.fall, decision) and symptom.is_back(drawn):
                return _Confirmation(removed, "either", drawn, decision)
        return None

    def _confirm_half(
        self, symptom: Symptom, search: Search, units: list[Mixture], explanation: Explanation
    ) -> _Confirmation | None:
        """Over many cases, two parts that each break their own look like a pair. Returns the first
        part's confirmation if that is so; the next search then finds the other."""
        if len(explanation.parts) < 2 or len(symptom.tests) < 2:
            return None
        found = self._confirm(symptom, search, units, Explanation("alone", explanation.parts[:1]))
        is_pair = (
            found and explanation.kind == "together" and _has_ended(symptom.fall, found.decision)
        )
        return None if is_pair else found

    def _confirm(
        self, symptom: Symptom, search: Search, units: list[Mixture], explanation: Explanation
    ) -> _Confirmation | None:
        """Puts the candidate to the gate without those parts. Returns None if that is no better."""
        removed = frozenset().union(*(units[place] for place in explanation.parts))
        drawn, decision = self._bench.put_to_gate(self._base - removed, self._retest())
        passes = symptom.passes(drawn, symptom.asked)
        search.observe(frozenset(range(len(units))) - set(explanation.parts), passes)
        has_ended = _has_ended(symptom.fall, decision)
        if symptom.fall.tries:
            is_confirmed = has_ended and passes.draws > 0 and passes.rate >= search.midway
        else:
            is_back = len(symptom.tests) == 1 and symptom.is_back(drawn)
            is_confirmed = has_ended or is_back or _is_better(symptom.passes(drawn), symptom.now)
        return _Confirmation(removed, explanation.kind, drawn, decision) if is_confirmed else None

    def _probes(
        self, symptom: Symptom, search: Search, units: list[Mixture]
    ) -> Iterator[Explanation]:
        """Asks mixtures, and yields the likeliest explanation whenever it is sure of one."""
        fixed = self._base.difference(*units)

        def parts_in(mixture: Mixture) -> Mixture:
            return fixed.union(*(units[place] for place in mixture))

        def is_worth_asking(mixture: Mixture) -> bool:
            parts = parts_in(mixture)
            return bench.can_run(parts) and not bench.has_answered(parts, ids)

        bench, cases = self._bench, cycle(symptom.asked)
        at_once = min(_AT_ONCE, len(symptom.asked))
        if self._edit.needs_copy and at_once == 1 and not bench.is_steady:
            at_once = _AT_ONCE  # an application's mixture takes seconds to import
        most_tries = (
            min(MOST_TRIES, 2 * len(units) * at_once + 4) if bench.is_steady else MOST_TRIES
        )
        weight = _STEADY_WEIGHT if bench.is_steady and len(symptom.tests) == 1 else 1
        for _ in range(most_tries // at_once):
            explanation, chance = search.likeliest
            if chance >= _SURE:
                yield explanation
            ids = list(islice(cases, at_once))
            if (mixture := search.next_mixture(is_worth_asking)) is None:
                break
            with suppress(Skipped):
                passes = symptom.passes(bench.ask(parts_in(mixture), ids))
                search.observe(mixture, Count(weight * passes.passes, weight * passes.draws))
        explanation, chance = search.likeliest
        if chance >= _SURE_ENOUGH:
            yield explanation

    def _retest(self) -> Gate:
        """Returns the run's own gate, on the cases of the falls that are open."""
        gate = self._gate
        groups = (cases_of(fall.subject, gate.fixtures) for fall in self._outcome.open)
        ids = {case.id for cases in groups for case in cases}
        ids.update(id for fall in self._outcome.open for id in fall.cases)
        cases = [case for case in gate.fixtures if case.id in ids]
        least = _CONFIRMING_DRAWS if len(cases) <= _MANY_CASES else gate.least
        gate = replace(gate, fixtures=cases, least=max(least, gate.least))
        return replace(gate, controlled=False, must_compare=False, skipped=(), removed=())

    def _accuse(self, found: _Confirmation, symptoms: Sequence[Symptom]) -> None:
        """The first of the symptoms is the one that was searched."""
        outcome, decision = self._outcome, found.decision
        ended = [symptom for symptom in symptoms if _has_recovered(symptom, found)]
        if _has_ended(symptoms[0].fall, decision) and symptoms[0] not in ended:
            ended.insert(0, symptoms[0])
        self._base -= found.removed
        finding = _finding(found, ended or symptoms[:1])
        subjects = {symptom.fall.subject for symptom in ended}
        outcome.findings += [past for fall, past in self._partial if fall.subject in subjects]
        self._partial = [pair for pair in self._partial if pair[0].subject not in subjects]
        if ended:
            outcome.findings.append(finding)
        else:
            self._partial.append((symptoms[0].fall, finding))
        left = (symptom.fall for symptom in symptoms if symptom not in ended)
        outcome.open = [_as_it_is_now(fall, decision) or fall for fall in left]


def _as_it_is_now(fall: Fall, decision: Decision) -> Fall | None:
    """Returns the same fall in another decision, if that has it."""
    same = (now for now in decision.falls if fall.subject.is_part_of(now.subject))
    return next(same, None)


def _has_ended(fall: Fall, decision: Decision) -> bool:
    results = [result for result in decision.fixtures if result.id in fall.cases]
    if any(result.status is Status.ERROR for result in results):
        return False
    if fall.tries:  # it must not fail in another way instead, as by breaking the contract
        return not any(result.status.blocks or result.suspect for result in results)
    return _as_it_is_now(fall, decision) is None


def _has_recovered(symptom: Symptom, found: _Confirmation) -> bool:
    """The gate lets a doubtful fixture pass, so it must also do better than it did."""
    is_back = symptom.is_back(found.drawn) or not symptom.fall.tries
    return is_back and _has_ended(symptom.fall, found.decision)


def _is_better(passes: Count, before: Count) -> bool:
    return p_value_of_more_hits([Stratum(*before.pair, *passes.pair)]) <= _PARTLY_BETTER


def _finding(found: _Confirmation, symptoms: Sequence[Symptom]) -> Finding:
    cases: dict[str, None] = {}
    with_parts, without = Count(0, 0), Count(0, 0)
    for symptom in symptoms:
        if cases.keys() >= symptom.tests.keys():
            continue
        back = (id for id in symptom.tests if symptom.passes(found.drawn, [id]).passing)
        cases |= dict.fromkeys(symptom.tests if symptom.fall.tries else back)
        with_parts += symptom.now
        without += symptom.passes(found.drawn)
    return Finding(found.removed, found.kind, tuple(cases), with_parts, without)
