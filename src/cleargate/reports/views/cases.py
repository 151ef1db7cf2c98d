"""A run's fixtures and rows: first those behind a fall, with their old and new answers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from cleargate.gate.result import FixtureResult, Grade, Status, Verdict
from cleargate.model.answer import Draw
from cleargate.model.figure import moved
from cleargate.model.text import decimal
from cleargate.reports import words
from cleargate.reports.report import Case, Cases, Passage, Side, tone_of
from cleargate.reports.views.answers import Answers, attempts, gist, input_passages, written
from cleargate.reports.views.attachments import Files
from cleargate.runs.figures import check_name
from cleargate.runs.later_runs import first_later_run
from cleargate.runs.run import Run
from cleargate.runs.sentences import marked_lower
from cleargate.runs.stored_draws import draws_name
from cleargate.store import Store

_FEW = 10  # so few fixtures are all worth listing
_CALM = (Status.UNSTABLE, Status.SKIPPED, Status.PASS)
_BY_URGENCY = [*(status for status in Status if status not in _CALM), *_CALM]
_URGENCY = {status: rank for rank, status in enumerate(_BY_URGENCY)}


def run_cases(run: Run, store: Store | None) -> Cases:
    """Returns the cases. With no store, they have no inputs or answers."""
    results = {result.id: result for result in run.fixtures}
    lower = marked_lower(run)
    fallen = dict.fromkeys(id for id in _behind_falls(run, lower) if id in results)
    others = (result for result in run.fixtures if result.id not in fallen)
    ids = [*fallen, *(result.id for result in sorted(others, key=lambda r: _URGENCY[r.status]))]
    listed = [_listed(run, results[id], id in lower, id in fallen) for id in ids]
    if store is None:
        return Cases(listed, len(fallen))
    return Cases(listed, len(fallen), lambda cases: _completed(run, store, results, cases))


def _behind_falls(run: Run, lower: set[str]) -> Iterator[str]:
    for fall in run.falls:
        yield from [fall.subject.name] if fall.tries else fall.cases
    # The falls of older runs name no cases.
    yield from sorted(lower)
    for dataset in run.datasets:
        if dataset.verdict is Verdict.BLOCKED:
            yield from dataset.lost


def _grades_of(run: Run, id: str) -> dict[str, Grade]:
    return {grade.name: grade for grade in run.grades if id in grade.fixtures}


def _listed(run: Run, result: FixtureResult, is_lower: bool, is_fallen: bool) -> Case:
    status, score = str(result.status), words.passes(result)
    grades = sorted(_grades_of(run, result.id).values(), key=lambda grade: not grade.blocks)
    if grades and result.status is Status.PASS:
        own = grades[0].fixtures[result.id]
        score = f"mark {moved(own.baseline, own.mean, 'mark')}"
        if is_lower:
            status = "MARKED_LOWER"
        elif any(grade.pass_mark is None for grade in grades):
            status = "MARKED"
    elif is_lower:
        status, score = "MARKED_LOWER", "the old answer is better"
    summary = words.path_taken(result) if run.paths else gist(result.expected, 50)
    if any(grade.name == summary for grade in grades):  # it expects nothing but a mark
        summary = ""
    if result.status is Status.CONFIDENCE_SHIFT:
        summary += f", confidence {_confidence(result)}"
    reasons = list(result.reasons)
    has_failed = result.passes + result.errors < result.draws
    if result.rationale and (has_failed or is_fallen):
        reasons.append(f"Rationale: {result.rationale}")
    is_short_list = len(run.fixtures) <= _FEW and not run.structured_reasons
    stands_out = result.status is not Status.PASS or is_short_list
    is_notable = is_fallen or (words.stands_alone(result) and stands_out)
    return Case(
        result.id, status, tone_of(status), summary, score, reasons, result.tags, is_notable
    )


def _confidence(result: FixtureResult) -> str:
    return moved(decimal(result.baseline_confidence), decimal(result.confidence))


def _completed(
    run: Run, store: Store, results: Mapping[str, FixtureResult], cases: Sequence[Case]
) -> list[Case]:
    now, files = Answers(store, run.run_id, {case.id for case in cases}), Files(store)
    before = _old_answers(run, store, now.inputs)
    completed = []
    for case in cases:
        result, grades = results[case.id], _grades_of(run, case.id)
        facts = list(_facts(result, grades))
        if result.rationale and len(case.reasons) == len(result.reasons):
            facts.append(Passage("Rationale", written(result.rationale)))
        if case.id not in now.drawn:
            lost = [Passage("Answers", f"Not in the store: {now.fault}")] if now.fault else []
            completed.append(replace(case, name=result.excerpt, facts=[*facts, *lost]))
            continue
        sides = []
        if old := before.get(case.id):
            title, draws = old
            sides.append(Side(title, attempts(draws, grades, is_old=True)))
        elif result.baseline:
            facts.append(Passage("Old answer", "The store does not have it."))
        own = attempts(now.drawn[case.id], grades, is_old=False)
        sides.append(Side(f"Now {run.prompt_version or ''}".strip(), own))
        input = input_passages(now.inputs[case.id])
        name = gist(" | ".join(part.text for part in input), 80) if result.dataset else ""
        case = replace(case, reasons=case.reasons or own[0].faults)
        attachments = list(files.of(now.inputs[case.id]))
        completed.append(
            replace(case, name=name, input=input, attachments=attachments, facts=facts, sides=sides)
        )
    return completed


def _old_answers(
    run: Run, store: Store, inputs: Mapping[str, Any]
) -> dict[str, tuple[str, list[Draw]]]:
    """Returns a title and the draws of the baseline's version, for each case that has the same
    input. Where the store lacks the baseline's own, as in CI or a new clone, control draws stand
    in, or an earlier run of that version."""
    if run.baseline is None:
        return {}
    title = f"Baseline {run.baseline.prompt_version or ''}".strip()
    recordings = [*reversed(run.baseline.added_runs), run.baseline.run_id]
    sources = dict.fromkeys([draws_name(run.run_id, "baseline"), *recordings], title)
    sources[draws_name(run.run_id, "control")] = f"{title}, asked again"
    later_run = first_later_run(store, run.baseline.run_id)
    if later_run and later_run < run.run_id:
        sources[later_run] = f"{title}, asked again"
    found: dict[str, tuple[str, list[Draw]]] = {}
    for name, title in sources.items():
        if missing := inputs.keys() - found.keys():
            old = Answers(store, name, missing)
            for id, draws in old.drawn.items():
                answered = [draw for draw in draws if draw.error is None]
                if answered and old.inputs[id] == inputs[id]:
                    found[id] = title, answered
    return found


def _facts(result: FixtureResult, grades: Mapping[str, Grade]) -> Iterator[Passage]:
    if result.dataset:
        yield Passage("Row", result.id)
    if result.expected and result.expected not in grades:
        yield Passage("Expected", written(result.expected))
    if result.confidence is not None:
        is_waiting = result.needs_approval and not result.suspect
        waits = ", which needs approval" if is_waiting else ""
        yield Passage("Confidence", _confidence(result) + waits)
    for name, check in result.checks.items():
        text = moved(words.fraction(check.baseline), words.fraction(check.now))
        if grade := grades.get(name):
            own = grade.fixtures[result.id]
            text = f"mean mark {moved(own.baseline, own.mean, 'mark')}"
        yield Passage(check_name(name), f"{text}, fell" if check.fell else text)
    if result.tags:
        yield Passage("Tags", ", ".join(result.tags))
