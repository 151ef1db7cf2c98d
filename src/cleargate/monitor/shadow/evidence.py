"""A shadow run's draws, read and put side by side, row by row."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from cleargate.gate.draws import Draws, Round
from cleargate.monitor.drift.values import label_of
from cleargate.monitor.shadow.change import (
    CONTRACT,
    TOOLS,
    ComparableDraw,
    Comparer,
    field_names,
    is_steady,
    is_under,
)
from cleargate.monitor.shadow.decision import DRAWS, DrawSet, Rows, failed_critical, second_look
from cleargate.monitor.shadow.plan import ShadowPlan
from cleargate.monitor.shadow.report import Gap

_MOST_UNANSWERABLE = 0.1  # past this share of the rows, the fault is the server's


@dataclass(frozen=True, repr=False)
class ShadowEvidence:
    rows: Rows
    """Those whose first four draws were all answered."""
    unanswerable: int
    """Rows on which the live version failed both times, so that there is nothing to hold to."""
    unanswered: int
    """Other rows with a missing answer."""
    fields: tuple[str, ...]
    other_fields: tuple[str, ...]
    path_field: str | None
    """The field in which an answer gives its path."""
    blind: Gap | None
    """Why no change could be seen, if none could."""
    unsafe: Mapping[str, tuple[ComparableDraw, ComparableDraw]]
    """Rows that the live version could not answer, and on which the candidate failed a critical
    check. That needs no comparison. Each has the live version's draw, and the failing one."""


def first_round(shadow: ShadowPlan) -> Round:
    numbers = dict.fromkeys(shadow.executions, range(DRAWS))
    return Round(numbers, numbers)


def second_round(shadow: ShadowPlan, evidence: ShadowEvidence) -> Round:
    """Returns further draws of the rows that leave a doubt, or none if the verdict is due."""
    if evidence.unanswered or not evidence.rows:
        return Round()
    further = second_look(evidence.rows, shadow.rules)
    numbers = {id: range(DRAWS, DRAWS * (1 + sets)) for id, sets in further.items()}
    return Round(numbers, numbers)


def gather(shadow: ShadowPlan, draws: Draws) -> ShadowEvidence:
    readings: dict[str, list[tuple[ComparableDraw, ...]]] = {}
    unsafe = {}
    unanswerable = unanswered = 0
    with shadow.plan.current.project.running(checks=True):
        for id, fixture in shadow.plan.fixtures.items():
            live, candidate = draws.control[id], draws.candidate[id]
            if all(draw.error is not None and draw.answer.asked for draw in live):
                unanswerable += 1
                answered = [
                    shadow.reader.read(fixture, draw) for draw in candidate if not draw.error
                ]
                failing = [read for read in answered if failed_critical(shadow.rules, read)]
                if failing:
                    unsafe[id] = ComparableDraw(draw=live[0]), failing[0]
                continue
            if any(draw.error is not None for draw in (*live, *candidate)):
                unanswered += 1
            for start in range(0, len(candidate), DRAWS):
                four = (*live[start : start + DRAWS], *candidate[start : start + DRAWS])
                if any(draw.error is not None for draw in four):
                    break
                read = tuple(shadow.reader.read(fixture, draw) for draw in four)
                readings.setdefault(id, []).append(read)
        if unanswerable > _MOST_UNANSWERABLE * len(shadow.executions):
            unanswered += unanswerable
            unanswerable = 0
        first = [sets[0] for sets in readings.values()]
        first_live = [four[:DRAWS] for four in first]
        path_field = _path_field(shadow, first_live)
        comparer, blind = _comparer(shadow, first, path_field)
        rows = {id: [DrawSet(four, comparer) for four in sets] for id, sets in readings.items()}
        for sets in rows.values():
            for draw_set in sets:
                draw_set.differs  # noqa: B018 - it may run a user's check, so it belongs in here
    names = [name for name in field_names(first_live) if name != TOOLS]
    others = tuple(name for name in names if name not in comparer.fields)
    calls_tools = any(reading.fields.get(TOOLS) for four in first for reading in four)
    compared = tuple(name for name in comparer.fields if name != TOOLS or calls_tools)
    return ShadowEvidence(
        rows, unanswerable, unanswered, compared, others, path_field, blind, unsafe
    )


def _path_field(shadow: ShadowPlan, live: list[tuple[ComparableDraw, ...]]) -> str | None:
    """Returns routing's field, or else one named like `drift.path` or holding logged paths."""
    spec = shadow.plan.suite.spec
    if spec.routing:
        return spec.routing.path
    if not (spec.drift and spec.drift.path):
        return None
    names = {label_of(name): name for name in field_names(live)}
    for column in map(label_of, (spec.drift.path, spec.drift.path.rpartition(".")[2])):
        if column in names:
            return names[column]
    logged = shadow.logged_paths
    hits = Counter(
        name
        for two in live
        for name, values in two[0].fields.items()
        if any(label_of(str(value)) in logged for value in values)
    )
    return next((name for name, rows in hits.most_common(1) if 2 * rows > len(live)), None)


def _comparer(
    shadow: ShadowPlan, first: list[tuple[ComparableDraw, ...]], path_field: str | None
) -> tuple[Comparer, Gap | None]:
    """Returns the comparer, and why it can see no change if it cannot.

    Where nothing else can be compared, the exact wording is.
    """
    live, chosen = [four[:DRAWS] for four in first], shadow.plan.suite.spec.shadow.fields
    comparer = shadow.reader.comparer(shadow.plan.gate.fixtures, chosen, live)
    if path_field and not chosen:  # however long or unsteady its values are
        comparer = replace(comparer, fields=tuple(dict.fromkeys((path_field, *comparer.fields))))
    if first and not any(reading.passed[CONTRACT] for four in first for reading in four):
        return comparer, "contract_never_kept"
    readings = [reading for two in live for reading in two]
    if not any(reading.passed[CONTRACT] for reading in readings):  # so there is nothing to keep
        return comparer, None
    if any(not any(is_under(name, root) for name in comparer.fields) for root in chosen):
        return comparer, "nothing_to_compare"
    has_checks = any(reading.passed.keys() - {CONTRACT} or reading.matched for reading in readings)
    has_fields = any(reading.fields.get(name) for reading in readings for name in comparer.fields)
    if has_checks or has_fields:
        return comparer, None
    steady = tuple(name for name in field_names(live) if is_steady(name, live))
    comparer = replace(comparer, fields=steady)
    if set(steady) <= {TOOLS}:
        return comparer, "nothing_to_compare"
    return comparer, None
