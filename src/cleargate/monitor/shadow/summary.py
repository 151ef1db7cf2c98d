"""Sums up a shadow run: its verdict, what moved and where, the scores, and the changed rows."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal

from cleargate.gate.draws import Draws
from cleargate.gate.result import Verdict
from cleargate.model.answer import Answer
from cleargate.model.text import shorten
from cleargate.monitor.drift.moves import RARE
from cleargate.monitor.drift.sample import SampledExecution
from cleargate.monitor.drift.values import label_of
from cleargate.monitor.review.masking import mask
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueuedExecution, ref_of
from cleargate.monitor.shadow.change import CONTRACT, TOOLS, Reading
from cleargate.monitor.shadow.decision import (
    DRAWS,
    DrawSet,
    Finding,
    change_of,
    failed_critical,
    findings,
    means,
)
from cleargate.monitor.shadow.evidence import Evidence
from cleargate.monitor.shadow.plan import ShadowPlan
from cleargate.monitor.shadow.report import Example, Gap, Move, Score, Segment, ShadowReport, Side
from cleargate.runs.caller import Caller
from cleargate.runs.run import usage_of
from cleargate.suite.checks.matchers import WHOLE

_EXAMPLES = 20
_MOVES = 50
_LONGEST_TEXT = 20_000
_LONGEST_ERROR = 500

Changed = dict[str, tuple[Reading, Reading]]
"""By row, an answer of the live version and one of the candidate that differs from it."""


def summarise(shadow: ShadowPlan, caller: Caller, draws: Draws, evidence: Evidence) -> ShadowReport:
    plan, first = shadow.plan, {id: sets[0] for id, sets in evidence.rows.items()}
    live = [draw.answer for of_row in draws.control.values() for draw in of_row]
    own = [draw.answer for of_row in draws.candidate.values() for draw in of_row]
    gap: Gap | None = "unanswered" if evidence.unanswered else None
    gap = "stopped" if caller.answers.stop else gap or evidence.blind
    report = ShadowReport(
        suite=plan.suite.name,
        week=shadow.week,
        verdict=Verdict.INCOMPLETE if gap else Verdict.CLEAR,
        candidate=Side(plan.version, plan.current.base.model, usage_of(own)),
        live=Side(shadow.live.target.setup.version, shadow.live.identity.model, usage_of(live)),
        live_from=shadow.live.source,
        rows=len(first),
        allowance=shadow.rules.allowance,
        gap=gap,
        errors=tuple(_errors(shadow, caller, draws)),
        unanswered=evidence.unanswered,
        left_out=shadow.left_out + evidence.unanswerable,
        notes=tuple(_notes(shadow, caller)),
        calls=sum(answer.asked for answer in (*live, *own)),
    )
    failed = (failed_critical(shadow.rules, new) for _, new in evidence.unsafe.values())
    unsafe = sorted({name for names in failed for name in names})
    found = [Finding("unsafe", name, 0.0, 0.0, blocks=True) for name in unsafe]
    # The tests allow for two looks at the rows, and not for one more wherever a run stops.
    if first and not caller.answers.stop:
        found += findings(evidence.rows, shadow.rules)
    changed = changed_rows(evidence, found)
    shown = list(changed)[:_EXAMPLES]
    update: dict[str, object] = {
        "verdict": Verdict.BLOCKED if any(finding.blocks for finding in found) else report.verdict,
        "findings": tuple(found),
        "changed_rows": len(changed),
        "examples": tuple(_example(shadow.executions[id], *changed[id]) for id in shown),
    }
    if first:
        change = change_of(list(first.values()))
        update |= {
            "changed": change.share,
            "interval": change.interval,
            "differed": change.differed,
            "wobble": change.wobble,
            "fields": evidence.fields,
            "other_fields": evidence.other_fields,
            "moves": _moves(shadow, first, evidence.path_field)[:_MOVES],
            "segments": _segments(shadow, first, evidence.path_field),
            "scores": tuple(_scores(shadow, list(first.values()), found)),
        }
    return report.model_copy(update=update)


def changed_rows(evidence: Evidence, found: Sequence[Finding]) -> Changed:
    """First the rows in which only the candidate failed what blocks, then those that changed in
    every draw. A row that differs in some draws only is as likely to be wobble."""
    blocking = [one.name for one in found if one.blocks and one.kind == "check"]
    broke: Changed = dict(evidence.unsafe)
    moved: Changed = {}
    for id, (one, *_) in evidence.rows.items():
        live, own = one.readings[:DRAWS], one.readings[DRAWS:]
        held = [name for name in blocking if all(old.passed.get(name) for old in live)]
        if failed := [new for new in own for name in held if new.passed.get(name) is False]:
            broke[id] = live[0], failed[0]
        elif one.across() == 1:
            moved[id] = live[0], own[0]
    return broke | moved


def candidate_name(report: ShadowReport) -> str:
    """Returns its version, with its model if that is not the live one's."""
    candidate, live = report.candidate, report.live
    names = [candidate.version, candidate.model if candidate.model != live.model else None]
    return " ".join(filter(None, names)) or "candidate"


def for_review(
    shadow: ShadowPlan, report: ShadowReport, evidence: Evidence
) -> list[QueuedExecution]:
    """Returns the candidate's answers, under ids that no execution of production has."""
    version = candidate_name(report)
    is_label = Paths(shadow.plan.suite).name and WHOLE in evidence.fields
    field = evidence.path_field or (WHOLE if is_label else "")
    items = []
    for row, (old, new) in changed_rows(evidence, report.findings).items():
        execution = shadow.executions[row]
        id = f"{execution.id}@{version}"
        item = QueuedExecution(
            ref=ref_of(shadow.week, id),
            id=id,
            week=shadow.week,
            why="shadow",
            time=execution.time,
            version=version,
            path=_path(new, field),
            confidence=new.draw.confidence if new.draw else None,
            segments=execution.segments,
            inputs=execution.inputs,
            personal=execution.personal,
            output=_text(new),
            violation=(new.draw and new.draw.violation) or "",
            live_path=_path(old, field),
            live_output=_text(old),
        )
        items.append(item)
    return items


def _path(reading: Reading, field: str) -> str:
    return _shown(reading.fields[field]) if field in reading.fields else ""


def _shown(values: Sequence[object] | None) -> str:
    texts = [one if isinstance(one, str) else json.dumps(one) for one in values or ()]
    return ", ".join(texts) if texts else "(none)"


def _text(reading: Reading) -> str:
    answer = reading.draw.answer if reading.draw else Answer()
    if answer.error:
        return f"(no answer: {answer.error})"
    return answer.text or answer.flaw or ", ".join(call.name for call in answer.tool_calls)


def _moves(
    shadow: ShadowPlan, sets: Mapping[str, DrawSet], path_field: str | None
) -> tuple[Move, ...]:
    suite, moves = shadow.plan.suite, Counter[Move]()
    routing = suite.spec.routing
    paths = [path for fixture in suite.cases_if_any for path in fixture.paths]
    paths += [routing.fallback] if routing else []

    def is_listed(name: str, values: Sequence[object]) -> bool:
        known = [*shadow.reader.choices(name), *paths]
        if name == path_field:
            known += [one for one in values if shadow.logged_paths[label_of(str(one))] >= RARE]
        return name == TOOLS or (bool(values) and all(value in known for value in values))

    for id, one in sets.items():
        if not all(reading.passed[CONTRACT] for reading in one.readings):
            continue
        for name in one.comparer.fields:
            a, b, c, d = (reading.fields.get(name) for reading in one.readings)
            if a == b != c == d:
                texts = mask([name, _shown(a), _shown(c)], shadow.executions[id].personal)
                field, old, new = (shorten(text, 80) for text in texts)
                moves[Move(field, old, new, 0, is_listed(name, [*(a or ()), *(c or ())]))] += 1
    return tuple(replace(move, rows=rows) for move, rows in moves.most_common())


def _segments(
    shadow: ShadowPlan, sets: Mapping[str, DrawSet], path_field: str | None
) -> tuple[Segment, ...]:
    """Those that changed most surely come first."""
    groups: dict[tuple[str, str], dict[str, DrawSet]] = defaultdict(dict)
    for id, one in sets.items():
        for segment in shadow.executions[id].segments.items():
            groups[segment][id] = one
    found = []
    for (column, value), own in groups.items():
        change = change_of(list(own.values()))
        moves = _moves(shadow, own, path_field)[:3]
        found.append(Segment(column, value, len(own), change.share, change.interval, moves))
    return tuple(sorted(found, key=lambda one: (-one.interval[0], -one.changed, -one.rows)))


def _scores(
    shadow: ShadowPlan, sets: Sequence[DrawSet], found: Sequence[Finding]
) -> Iterator[Score]:
    blocking = {(one.kind, one.name) for one in found if one.blocks}
    kinds: dict[Literal["passed", "matched", "marks"], str] = {
        "passed": "check",
        "matched": "",
        "marks": "mark",
    }
    for kind, tested_as in kinds.items():
        names = (name for one in sets for each in one.readings for name in getattr(each, kind))
        for name in dict.fromkeys(names):
            live, now = means(sets, kind, name)
            if live is not None and now is not None:
                yield Score(
                    name,
                    kind,
                    live,
                    now,
                    (tested_as, name) in blocking,
                    name in shadow.reader.unwanted,
                )


def _example(execution: SampledExecution, old: Reading, new: Reading) -> Example:
    inputs = dict(sorted(execution.inputs.items(), key=lambda named: -len(named[1])))
    input = "; ".join(f"{name}: {one}" if len(inputs) > 1 else one for name, one in inputs.items())
    texts = mask([input, _text(old), _text(new)], execution.personal)
    input, live, candidate = (shorten(text, _LONGEST_TEXT) for text in texts)
    broke = [name for name, held in old.passed.items() if held and new.passed.get(name) is False]
    is_personal = execution.id in execution.personal.values()
    id = ref_of(execution.week, execution.id) if is_personal else execution.id
    return Example(id, input, live, candidate, (CONTRACT,) if CONTRACT in broke else tuple(broke))


def _errors(shadow: ShadowPlan, caller: Caller, draws: Draws) -> Iterator[str]:
    """Yields the commonest errors of each version, masked, as one may quote its input."""
    if stop := caller.answers.stop:
        yield f"{stop.cause} {stop.fix}".strip()
        return
    for name, drawn in (("candidate", draws.candidate), ("live version", draws.control)):
        errors = Counter(
            mask(draw.error, shadow.executions[id].personal)
            for id, of_row in drawn.items()
            for draw in of_row
            if draw.error is not None
        )
        for error, _ in errors.most_common(2):
            yield shorten(f"the {name}: {error}", _LONGEST_ERROR)


def _notes(shadow: ShadowPlan, caller: Caller) -> Iterator[str]:
    live, plan = shadow.live, shadow.plan
    version = live.target.setup.version
    if live.source in ("baseline", "suite"):
        yield f"No version is deployed, so the {live.source}'s version is used as the live one."
    if live.is_candidate:
        yield "The candidate is the live version, so this run shows only random variation."
    if live.moved:
        yield "The server's address has changed since, and the live version ran at the new one."
    if version and shadow.logged_version not in ("", version):
        yield f"Most of these executions were logged under another version than {version}."
    if plan.gate.seeded:
        yield "The model is sent a seed. That hides random variation, which may count as change."
    if plan.target.setup.scripted:
        yield "A scripted model answered."
    if caller.resumed:
        yield f"Resumed with {caller.resumed:,} answers from an unfinished run."
