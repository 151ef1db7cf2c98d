"""Finds one culprit after another, and has the gate confirm each, until no fall is left."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from math import ceil

from cleargate.analysis.blame.bench import Bench, Skipped
from cleargate.analysis.blame.edit import Edit
from cleargate.analysis.blame.search import (
    MOST_PARTS,
    Explanation,
    ExplanationKind,
    Mixture,
    Search,
)
from cleargate.analysis.blame.symptoms import Symptom, symptom_of
from cleargate.gate.draws import Drawn
from cleargate.gate.result import Status
from cleargate.gate.rules import Gate, cases_of
from cleargate.gate.stats import Stratum, p_value_of_more_hits
from cleargate.gate.verdict import Decision
from cleargate.model.baseline import Count
from cleargate.model.fall import Fall
from cleargate.model.value import value_class

MOST_TRIES = 200
"""The most tries that one search takes."""
MOST_SEARCHES = 8
_SURE = 0.998
_SURE_ENOUGH = 0.95  # where no mixture can tell more
_MOST_CONFIRMATIONS = 3
_CONFIRMING_DRAWS = 8
_AT_ONCE = 4
_STEADY_WEIGHT = 3  # tries that one counts for, where it would only be repeated
_MANY_CASES = 8
_PARTLY_BETTER = 0.001  # the p-value that shows a gain, where the fall has not ended
_MOST_GLUED = 20  # parts that are matched with one that they need in order to parse


@value_class
class Accusation:
    """Parts that were shown to break some cases, with those cases' passes either way."""

    parts: Mixture
    kind: ExplanationKind
    cases: tuple[str, ...]
    with_parts: Count
    without: Count
    only_moved: bool
    """All that fell is the share of a path, so the cases may well pass."""


@dataclass
class InquiryResult:
    """What is known so far. It grows as the inquiry goes on, so that a stop loses nothing."""

    accusations: list[Accusation] = field(default_factory=list)
    unexplained: list[tuple[Fall, ExplanationKind | None]] = field(default_factory=list)
    """With `always` if the old version fails too, or `never` if the fall did not come again."""
    open: list[Fall] = field(default_factory=list)
    """The falls that are still to be searched."""


@value_class
class _Confirmation:
    """How the candidate did at the gate without some parts."""

    removed: Mixture
    kind: ExplanationKind
    drawn: Drawn
    decision: Decision


class Inquiry:
    def __init__(self, edit: Edit, bench: Bench, gate: Gate, outcome: InquiryResult) -> None:
        self._edit = edit
        self._bench = bench
        self._gate = gate
        self._outcome = outcome
        self._base = edit.whole
        """The candidate, less the culprits so far."""
        self._partial: list[tuple[Fall, Accusation]] = []
        """Parts that explain some of a fall. They are accused only once all of it has ended."""

    def run(self, drawn: Drawn) -> None:
        """Searches the open falls, which these draws showed, and fills in the result.

        Raises Outage.
        """
        outcome = self._outcome
        for _ in range(MOST_SEARCHES):
            if not (outcome.open and self._base):
                break
            symptoms = [symptom_of(fall, self._gate, drawn) for fall in outcome.open]
            symptoms.sort(key=lambda symptom: (not symptom.fall.tries, symptom.now.rate))
            result = self._explain(symptoms[0], drawn)
            if isinstance(result, _Confirmation):
                self._accuse(result, symptoms)
                drawn = {**drawn, **result.drawn}
            else:
                outcome.open.remove(symptoms[0].fall)
                outcome.unexplained.append((symptoms[0].fall, result))

    def _explain(self, symptom: Symptom, drawn: Drawn) -> _Confirmation | ExplanationKind | None:
        """Returns a culprit's confirmation; or else why there is none, if that is known.

        A fall of many cases is searched on them all, as any one may have moved by chance. In a
        fall of a few, each case may have its own culprit, so the worst goes first.
        """
        units = self._units(self._base)
        has_many_cases = len(symptom.tests) >= _MANY_CASES
        if len(symptom.tests) > 1:
            fall = replace(symptom.fall, cases=tuple(symptom.asked[:1]))
            worst = symptom_of(fall, self._gate, drawn)
            if has_many_cases and (of_all := self._search(symptom, units)):
                return of_all
            of_worst = self._search(worst, units)
            if isinstance(of_worst, _Confirmation):
                return of_worst
        if has_many_cases:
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
        waiting = needed[:_MOST_GLUED]
        units = [frozenset([part]) for part in sorted(parts) if part not in waiting]
        while waiting:
            first = waiting.pop(0)
            mates = [part for part in waiting if is_well_formed(base - {first, part})][:1]
            waiting = [part for part in waiting if part not in mates]
            units.append(frozenset([first, *mates]))
        return units

    def _search(
        self, symptom: Symptom, units: list[Mixture]
    ) -> _Confirmation | ExplanationKind | None:
        """Returns a culprit's confirmation; or else why there is none, if that is known."""
        search = Search(len(units), symptom.before, symptom.now, symptom.can_be_rare)
        probes = self._probes(symptom, search, units)
        for _ in range(_MOST_CONFIRMATIONS):
            explanation = next(probes, None)
            if explanation is None:
                return None
            if not explanation.parts:
                return explanation.kind
            finer = self._units(_parts_of(units, explanation.parts))
            if len(finer) > len(explanation.parts):
                return self._search(symptom, finer) if finer != units else None
            try:
                if half := self._confirm_half(symptom, search, units, explanation):
                    return half
                if whole := self._confirm(symptom, search, units, explanation):
                    return whole
            except Skipped:
                return None
            if search.likeliest[0] == explanation:
                search.rule_out(explanation)
        return None

    def _by_elimination(self, symptom: Symptom) -> _Confirmation | None:
        """Where no part or pair explains it, undoes them all, and makes again each that it can."""
        units = self._units(self._base)
        ids = symptom.asked
        if len(ids) == 1 and not self._bench.is_steady:
            ids = ids * _CONFIRMING_DRAWS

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
        """Returns the confirmation of a pair's first part, if that breaks cases by itself.

        Over many cases, two parts that each break their own look like a pair. The next search then
        finds the other.
        """
        if len(explanation.parts) < 2 or len(symptom.tests) < 2:
            return None
        first = self._confirm(symptom, search, units, Explanation("alone", explanation.parts[:1]))
        if first and explanation.kind == "together" and _has_ended(symptom.fall, first.decision):
            return None  # it is a true pair
        return first

    def _confirm(
        self, symptom: Symptom, search: Search, units: list[Mixture], explanation: Explanation
    ) -> _Confirmation | None:
        """Puts the candidate to the gate without those parts. Returns None if that is no better."""
        removed = _parts_of(units, explanation.parts)
        drawn, decision = self._bench.put_to_gate(self._base - removed, self._retest())
        passes = symptom.passes(drawn, symptom.asked)
        search.observe(frozenset(range(len(units))) - set(explanation.parts), passes)
        has_ended = _has_ended(symptom.fall, decision)
        if symptom.fall.tries:
            is_confirmed = has_ended and passes.draws > 0 and passes.rate >= search.midway
        else:
            is_back = len(symptom.tests) == 1 and symptom.is_back(drawn)
            is_confirmed = has_ended or is_back or _is_better(symptom.passes(drawn), symptom.now)
        if not is_confirmed:
            return None
        return _Confirmation(removed, explanation.kind, drawn, decision)

    def _probes(
        self, symptom: Symptom, search: Search, units: list[Mixture]
    ) -> Iterator[Explanation]:
        """Asks mixtures, and yields the likeliest explanation whenever it is sure of one."""
        fixed = self._base.difference(*units)

        def is_worth_asking(mixture: Mixture) -> bool:
            parts = fixed | _parts_of(units, mixture)
            return bench.can_run(parts) and not bench.has_answered(parts, ids)

        bench, cases = self._bench, cycle(symptom.asked)
        at_once = min(_AT_ONCE, len(symptom.asked))
        if self._edit.needs_copy and at_once == 1 and not bench.is_steady:
            at_once = _AT_ONCE  # an application's mixture takes seconds to import
        most_tries, weight = MOST_TRIES, 1
        if bench.is_steady:
            most_tries = min(MOST_TRIES, 2 * len(units) * at_once + 4)
            if len(symptom.tests) == 1:
                weight = _STEADY_WEIGHT
        for _ in range(most_tries // at_once):
            explanation, probability = search.likeliest
            if probability >= _SURE:
                yield explanation
            ids = list(islice(cases, at_once))
            mixture = search.next_mixture(is_worth_asking)
            if mixture is None:
                break
            with suppress(Skipped):
                passes = symptom.passes(bench.ask(fixed | _parts_of(units, mixture), ids))
                search.observe(mixture, Count(weight * passes.passes, weight * passes.draws))
        explanation, probability = search.likeliest
        if probability >= _SURE_ENOUGH:
            yield explanation

    def _retest(self) -> Gate:
        """Returns the run's own gate, on the cases of the falls that are open."""
        gate = self._gate
        ids: set[str] = set()
        for fall in self._outcome.open:
            ids.update(case.id for case in cases_of(fall.subject, gate.fixtures))
            ids.update(fall.cases)
        cases = [case for case in gate.fixtures if case.id in ids]
        least = gate.least
        if len(cases) <= _MANY_CASES:
            least = max(least, _CONFIRMING_DRAWS)
        gate = replace(gate, fixtures=cases, least=least)
        return replace(gate, controlled=False, must_compare=False, skipped=(), removed=())

    def _accuse(self, confirmation: _Confirmation, symptoms: Sequence[Symptom]) -> None:
        """Takes the confirmed parts out, and closes the falls that ended without them.

        The first of the symptoms is the one that was searched.
        """
        outcome, decision = self._outcome, confirmation.decision
        ended = [symptom for symptom in symptoms if _has_recovered(symptom, confirmation)]
        if _has_ended(symptoms[0].fall, decision) and symptoms[0] not in ended:
            ended.insert(0, symptoms[0])
        self._base -= confirmation.removed
        accusation = _accusation(confirmation, ended or symptoms[:1])
        subjects = {symptom.fall.subject for symptom in ended}
        outcome.accusations += [past for fall, past in self._partial if fall.subject in subjects]
        self._partial = [
            (fall, past) for fall, past in self._partial if fall.subject not in subjects
        ]
        if ended:
            outcome.accusations.append(accusation)
        else:
            self._partial.append((symptoms[0].fall, accusation))
        left = (symptom.fall for symptom in symptoms if symptom not in ended)
        outcome.open = [_as_it_is_now(fall, decision) or fall for fall in left]


def _parts_of(units: list[Mixture], places: Iterable[int]) -> Mixture:
    return frozenset().union(*(units[place] for place in places))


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


def _has_recovered(symptom: Symptom, confirmation: _Confirmation) -> bool:
    """Whether the fall has ended. A fixture must also do better, as the gate lets a doubt pass."""
    is_back = symptom.is_back(confirmation.drawn) or not symptom.fall.tries
    return is_back and _has_ended(symptom.fall, confirmation.decision)


def _is_better(passes: Count, before: Count) -> bool:
    return p_value_of_more_hits([Stratum(*before.pair, *passes.pair)]) <= _PARTLY_BETTER


def _accusation(confirmation: _Confirmation, symptoms: Sequence[Symptom]) -> Accusation:
    cases: dict[str, None] = {}
    with_parts, without = Count(0, 0), Count(0, 0)
    for symptom in symptoms:
        if cases.keys() >= symptom.tests.keys():
            continue
        for id in symptom.tests:
            if symptom.fall.tries or symptom.is_case_back(confirmation.drawn, id):
                cases[id] = None
        with_parts += symptom.now
        without += symptom.passes(confirmation.drawn)
    only_moved = all(symptom.fall.subject.noun == "path" for symptom in symptoms)
    return Accusation(
        confirmation.removed, confirmation.kind, tuple(cases), with_parts, without, only_moved
    )
