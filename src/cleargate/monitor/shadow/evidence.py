"""A shadow run's draws, read and put side by side, row by row."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from cleargate.gate.draws import Draws, Round
from cleargate.monitor.drift.values import label_of
from cleargate.monitor.shadow.change import (
    CONTRACT,
    TOOLS,
    Comparer,
    Reading,
    field_names,
    is_steady,
    is_under,
)
from cleargate.monitor.shadow.decision import DRAWS, DrawSet, Rows, failed_critical, second_look
from cleargate.monitor.shadow.plan import ShadowPlan
from cleargate.monitor.shadow.report import Gap

_MOST_UNANSWERABLE = 0.1  # past this share of the rows, the fault is the server's


@dataclass(frozen=True, repr=False)
class Evidence:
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
    unsafe: Mapping[str, tuple[Reading, Reading]]
    """Rows that the live version could not answer, and on which the candidate failed a critical
    check. That needs no comparison. Each has the live version's draw, and the failing one."""


def first_round(shadow: ShadowPlan) -> Round:
    numbers = dict.fromkeys(shadow.executions, range(DRAWS))
    return Round(numbers, numbers)


def second_round(shadow: ShadowPlan, evidence: Evidence) -> Round:
    """More draws of both versions on the rows that leave a doubt. Empty if the verdict is due."""
    if evidence.unanswered or not evidence.rows:
        return Round()
    further = second_look(evidence.rows, shadow.rules)
    numbers = {id: range(DRAWS, DRAWS * (1 + sets)) for id, sets in further.items()}
    return Round(numbers, numbers)


def gather(shadow: ShadowPlan, draws: Draws) -> Evidence:
    readings: dict[str, list[tuple[Reading, ...]]] = {}
    unsafe = {}
    unanswerable = unanswered = 0
    with shadow.plan.current.project.running(checks=True):
        for id, fixture in shadow.plan.fixtures.items():
            live, own = draws.control[id], draws.candidate[id]
            if all(one.error is not None and one.answer.asked for one in live):
                unanswerable += 1
                answered = (shadow.reader.read(fixture, draw) for draw in own if not draw.error)
                if failing := [read for read in answered if failed_critical(shadow.rules, read)]:
                    unsafe[id] = Reading(draw=live[0]), failing[0]
                continue
            unanswered += any(one.error is not None for one in (*live, *own))
            for start in range(0, len(own), DRAWS):
                four = (*live[start : start + DRAWS], *own[start : start + DRAWS])
                if any(one.error is not None for one in four):
                    break
                read = tuple(shadow.reader.read(fixture, one) for one in four)
                readings.setdefault(id, []).append(read)
        if unanswerable > _MOST_UNANSWERABLE * len(shadow.executions):
            unanswerable, unanswered = 0, unanswered + unanswerable
        first = [sets[0] for sets in readings.values()]
        path_field = _path_field(shadow, [four[:DRAWS] for four in first])
        comparer, blind = _comparer(shadow, first, path_field)
        rows = {id: [DrawSet(one, comparer) for one in sets] for id, sets in readings.items()}
        for one in (one for sets in rows.values() for one in sets):
            one.differs  # noqa: B018 - it may run a user's check, which belongs in this block
    names = [name for name in field_names([four[:DRAWS] for four in first]) if name != TOOLS]
    others = tuple(name for name in names if name not in comparer.fields)
    called = any(one.fields.get(TOOLS) for four in first for one in four)
    compared = tuple(name for name in comparer.fields if name != TOOLS or called)
    return Evidence(rows, unanswerable, unanswered, compared, others, path_field, blind, unsafe)


def _path_field(shadow: ShadowPlan, live: list[tuple[Reading, ...]]) -> str | None:
    """Routing's; or else the field that is named like `drift.path`, or holds the logged paths."""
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
    shadow: ShadowPlan, first: list[tuple[Reading, ...]], path_field: str | None
) -> tuple[Comparer, Gap | None]:
    """With why it is blind, if it is. Where nothing else can be compared, the exact wording is."""
    live, chosen = [four[:DRAWS] for four in first], shadow.plan.suite.spec.shadow.fields
    comparer = shadow.reader.comparer(shadow.plan.gate.fixtures, chosen, live)
    if path_field and not chosen:  # however long or unsteady its values are
        comparer = replace(comparer, fields=tuple(dict.fromkeys((path_field, *comparer.fields))))
    if first and not any(one.passed[CONTRACT] for four in first for one in four):
        return comparer, "contract_never_kept"
    readings = [one for two in live for one in two]
    if not any(one.passed[CONTRACT] for one in readings):  # so there is nothing to keep
        return comparer, None
    if any(not any(is_under(name, one) for name in comparer.fields) for one in chosen):
        return comparer, "nothing_to_compare"
    has_checks = any(one.passed.keys() - {CONTRACT} or one.matched for one in readings)
    if has_checks or any(one.fields.get(name) for one in readings for name in comparer.fields):
        return comparer, None
    steady = tuple(name for name in field_names(live) if is_steady(name, live))
    return replace(comparer, fields=steady), "nothing_to_compare" if set(steady) <= {
        TOOLS
    } else None
