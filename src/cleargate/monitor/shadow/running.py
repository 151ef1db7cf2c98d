"""Takes a shadow run from its plan to its report. It stores no run, so nothing can ship by it."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Literal

from cleargate.files.dotted import WHOLE
from cleargate.gate.draws import Draws
from cleargate.gate.result import Verdict
from cleargate.model.answer import Answer
from cleargate.model.fingerprint import fingerprint
from cleargate.model.text import shorten
from cleargate.monitor.drift.report import RARE
from cleargate.monitor.drift.sample import SampledExecution
from cleargate.monitor.drift.values import label_of
from cleargate.monitor.review.masking import mask
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueuedExecution, ref_of
from cleargate.monitor.review.shadowed import enqueue_shadowed
from cleargate.monitor.shadow.change import CONTRACT, TOOLS, ComparableDraw
from cleargate.monitor.shadow.decision import (
    DRAWS,
    DrawSet,
    Worsening,
    change_of,
    failed_critical,
    findings,
    means,
)
from cleargate.monitor.shadow.evidence import ShadowEvidence, first_round, gather, second_round
from cleargate.monitor.shadow.plan import ShadowPlan
from cleargate.monitor.shadow.report import (
    Example,
    FieldMove,
    Segment,
    ShadowedVersion,
    ShadowReport,
    ShadowScore,
)
from cleargate.runs.caller import Caller, open_journal
from cleargate.runs.driver import Steps
from cleargate.runs.results import save_result
from cleargate.runs.run import usage_of

MOST_QUEUED = 50
_EXAMPLES = 20
_MOVES = 50
_LONGEST_TEXT = 20_000
_LONGEST_ERROR = 500

Changed = dict[str, tuple[ComparableDraw, ComparableDraw]]
"""By row, an answer of the live version and one of the candidate that differs from it."""


def run_shadow(
    shadow: ShadowPlan,
    *,
    queue: bool = False,
    steps: Steps | None = None,
    compare: Callable[[ShadowPlan, Draws], ShadowEvidence] = gather,
) -> ShadowReport:
    """Draws both versions and returns the report, which it also stores.

    With `queue`, changed rows go to the review queue. A flow passes steps that are tasks.
    """
    steps, store = steps or Steps(), shadow.plan.suite.store
    inputs = [[fixture.id, fixture.input] for fixture in shadow.plan.gate.fixtures]
    also = {"sample": fingerprint(inputs), "live": fingerprint(asdict(shadow.live.identity))}
    with Caller(shadow.plan, journal_of=partial(open_journal, also=also)) as caller:
        draws = steps.draw(caller, first_round(shadow), Draws())
        evidence = compare(shadow, draws)
        if wanted := second_round(shadow, evidence):
            draws = steps.draw(caller, wanted, draws)
            evidence = compare(shadow, draws)
        report = summarise(shadow, caller, draws, evidence)
        if queue and not caller.answers.stop:
            answers = for_review(shadow, report, evidence)[:MOST_QUEUED]
            version, behaviour = candidate_name(report), shadow.plan.current.identity.key
            added = enqueue_shadowed(store, shadow.week, answers, version, behaviour)
            report = report.model_copy(update={"queued": added})
        report = report.model_copy(update={"result_id": save_result(store, "shadow", report)})
        if report.gap is None:
            caller.finish()
        return report


def summarise(
    shadow: ShadowPlan, caller: Caller, draws: Draws, evidence: ShadowEvidence
) -> ShadowReport:
    plan, first = shadow.plan, {id: sets[0] for id, sets in evidence.rows.items()}
    live = [draw.answer for of_row in draws.control.values() for draw in of_row]
    candidate = [draw.answer for of_row in draws.candidate.values() for draw in of_row]
    gap = evidence.blind
    if caller.answers.stop:
        gap = "stopped"
    elif evidence.unanswered:
        gap = "unanswered"
    report = ShadowReport(
        suite=plan.suite.name,
        week=shadow.week,
        verdict=Verdict.INCOMPLETE if gap else Verdict.CLEAR,
        candidate=ShadowedVersion(plan.version, plan.current.base.model, usage_of(candidate)),
        live=ShadowedVersion(
            shadow.live.target.setup.version, shadow.live.identity.model, usage_of(live)
        ),
        live_from=shadow.live.source,
        rows=len(first),
        allowance=shadow.rules.allowance,
        gap=gap,
        errors=tuple(_errors(shadow, caller, draws)),
        unanswered=evidence.unanswered,
        left_out=shadow.left_out + evidence.unanswerable,
        notes=tuple(_notes(shadow, caller)),
        calls=sum(answer.asked for answer in (*live, *candidate)),
    )
    failed = (failed_critical(shadow.rules, new) for _, new in evidence.unsafe.values())
    unsafe = sorted({name for names in failed for name in names})
    worsenings = [Worsening("unsafe", name, 0.0, 0.0, blocks=True) for name in unsafe]
    # The tests allow for two looks at the rows, and not for one more wherever a run stops.
    if first and not caller.answers.stop:
        worsenings += findings(evidence.rows, shadow.rules)
    changed = changed_rows(evidence, worsenings)
    shown = list(changed)[:_EXAMPLES]
    update: dict[str, object] = {
        "findings": tuple(worsenings),
        "changed_rows": len(changed),
        "examples": tuple(_example(shadow.executions[id], *changed[id]) for id in shown),
    }
    if any(finding.blocks for finding in worsenings):
        update["verdict"] = Verdict.BLOCKED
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
            "scores": tuple(_scores(shadow, list(first.values()), worsenings)),
        }
    return report.model_copy(update=update)


def changed_rows(evidence: ShadowEvidence, worsenings: Sequence[Worsening]) -> Changed:
    """Returns the rows in which only the candidate failed what blocks, then other changed rows.

    Those changed in every draw: a row that differs in some only is as likely to be wobble.
    """
    blocking = [
        finding.name for finding in worsenings if finding.blocks and finding.kind == "check"
    ]
    broke: Changed = dict(evidence.unsafe)
    moved: Changed = {}
    for id, (first, *_) in evidence.rows.items():
        live, candidate = first.readings[:DRAWS], first.readings[DRAWS:]
        held = [name for name in blocking if all(old.passed.get(name) for old in live)]
        failed = [new for new in candidate for name in held if new.passed.get(name) is False]
        if failed:
            broke[id] = live[0], failed[0]
        elif first.across() == 1:
            moved[id] = live[0], candidate[0]
    return broke | moved


def candidate_name(report: ShadowReport) -> str:
    """Returns its version, with its model if that is not the live one's."""
    names = [report.candidate.version]
    if report.candidate.model != report.live.model:
        names.append(report.candidate.model)
    return " ".join(name for name in names if name) or "candidate"


def for_review(
    shadow: ShadowPlan, report: ShadowReport, evidence: ShadowEvidence
) -> list[QueuedExecution]:
    """Returns the candidate's answers, under ids that no execution of production has."""
    version = candidate_name(report)
    is_label = Paths(shadow.plan.suite).name and WHOLE in evidence.fields
    field = evidence.path_field or ""
    if is_label and not field:
        field = WHOLE
    answers = []
    for row, (old, new) in changed_rows(evidence, report.findings).items():
        execution = shadow.executions[row]
        id = f"{execution.id}@{version}"
        confidence, violation = None, None
        if new.draw:
            confidence, violation = new.draw.confidence, new.draw.violation
        answer = QueuedExecution(
            ref=ref_of(shadow.week, id),
            id=id,
            week=shadow.week,
            why="shadow",
            time=execution.time,
            version=version,
            path=_path(new, field),
            confidence=confidence,
            segments=execution.segments,
            inputs=execution.inputs,
            personal=execution.personal,
            output=_text(new),
            violation=violation or "",
            live_path=_path(old, field),
            live_output=_text(old),
        )
        answers.append(answer)
    return answers


def _path(reading: ComparableDraw, field: str) -> str:
    return _shown(reading.fields[field]) if field in reading.fields else ""


def _shown(values: Sequence[object] | None) -> str:
    if not values:
        return "(none)"
    return ", ".join(value if isinstance(value, str) else json.dumps(value) for value in values)


def _text(reading: ComparableDraw) -> str:
    answer = reading.draw.answer if reading.draw else Answer()
    if answer.error:
        return f"(no answer: {answer.error})"
    return answer.text or answer.flaw or ", ".join(call.name for call in answer.tool_calls)


def _moves(
    shadow: ShadowPlan, sets: Mapping[str, DrawSet], path_field: str | None
) -> tuple[FieldMove, ...]:
    suite, moves = shadow.plan.suite, Counter[FieldMove]()
    routing = suite.spec.routing
    paths = [path for fixture in suite.cases_if_any for path in fixture.paths]
    if routing:
        paths.append(routing.fallback)

    def is_listed(name: str, values: Sequence[object]) -> bool:
        known = [*shadow.reader.choices(name), *paths]
        if name == path_field:
            logged = shadow.logged_paths
            known += [value for value in values if logged[label_of(str(value))] >= RARE]
        return name == TOOLS or (bool(values) and all(value in known for value in values))

    for id, draw_set in sets.items():
        if not all(reading.passed[CONTRACT] for reading in draw_set.readings):
            continue
        for name in draw_set.comparer.fields:
            old, old_again, new, new_again = (
                reading.fields.get(name) for reading in draw_set.readings
            )
            if old == old_again and new == new_again and old != new:
                texts = mask([name, _shown(old), _shown(new)], shadow.executions[id].personal)
                field, live, candidate = (shorten(text, 80) for text in texts)
                listed = is_listed(name, [*(old or ()), *(new or ())])
                moves[FieldMove(field, live, candidate, 0, listed)] += 1
    return tuple(replace(move, rows=rows) for move, rows in moves.most_common())


def _segments(
    shadow: ShadowPlan, sets: Mapping[str, DrawSet], path_field: str | None
) -> tuple[Segment, ...]:
    """Returns the change in each segment. Those that changed most surely come first."""
    groups: dict[tuple[str, str], dict[str, DrawSet]] = defaultdict(dict)
    for id, draw_set in sets.items():
        for segment in shadow.executions[id].segments.items():
            groups[segment][id] = draw_set
    segments = []
    for (column, value), group in groups.items():
        change = change_of(list(group.values()))
        moves = _moves(shadow, group, path_field)[:3]
        segments.append(Segment(column, value, len(group), change.share, change.interval, moves))
    segments.sort(key=lambda segment: (-segment.interval[0], -segment.changed, -segment.rows))
    return tuple(segments)


def _scores(
    shadow: ShadowPlan, sets: Sequence[DrawSet], worsenings: Sequence[Worsening]
) -> Iterator[ShadowScore]:
    blocking = {(finding.kind, finding.name) for finding in worsenings if finding.blocks}
    readings = [reading for draw_set in sets for reading in draw_set.readings]
    kinds: dict[Literal["passed", "matched", "marks"], str] = {
        "passed": "check",
        "matched": "",
        "marks": "mark",
    }
    for kind, tested_as in kinds.items():
        names = (name for reading in readings for name in getattr(reading, kind))
        for name in dict.fromkeys(names):
            live, now = means(sets, kind, name)
            if live is not None and now is not None:
                blocks = (tested_as, name) in blocking
                yield ShadowScore(name, kind, live, now, blocks, name in shadow.reader.unwanted)


def _example(execution: SampledExecution, old: ComparableDraw, new: ComparableDraw) -> Example:
    longest_first = sorted(execution.inputs.items(), key=lambda named: -len(named[1]))
    if len(longest_first) == 1:
        [(_, input)] = longest_first
    else:
        input = "; ".join(f"{name}: {cell}" for name, cell in longest_first)
    texts = mask([input, _text(old), _text(new)], execution.personal)
    input, live, candidate = (shorten(text, _LONGEST_TEXT) for text in texts)
    broke = [name for name, held in old.passed.items() if held and new.passed.get(name) is False]
    if CONTRACT in broke:
        broke = [CONTRACT]
    is_personal = execution.id in execution.personal.values()
    id = ref_of(execution.week, execution.id) if is_personal else execution.id
    return Example(id, input, live, candidate, tuple(broke))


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
