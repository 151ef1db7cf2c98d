"""A run's cases, those behind a fall first, with their stored inputs and old and new answers."""

from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cleargate import limits
from cleargate.errors import CleargateError
from cleargate.gate.result import FixtureResult, Grade, Status, Verdict
from cleargate.model.answer import Draw
from cleargate.model.text import decimal, moved, shorten
from cleargate.redaction import redact
from cleargate.reports import words
from cleargate.reports.report import Case, Cases, EmbeddedFile, Passage, Side, tone_of
from cleargate.reports.views.attempts import are_alike, attempts, value_text
from cleargate.runs.figures import check_name, marked_lower
from cleargate.runs.later_runs import first_later_run
from cleargate.runs.run import Run
from cleargate.runs.stored_draws import ATTACHMENTS, draws_name, load_draws
from cleargate.store import Store
from cleargate.suite.attachments import KEY, PDF, media_type_of

_FEW = 10  # so few fixtures are all worth listing
_CALM = (Status.UNSTABLE, Status.SKIPPED, Status.PASS)
_BY_URGENCY = [*(status for status in Status if status not in _CALM), *_CALM]
_URGENCY = {status: rank for rank, status in enumerate(_BY_URGENCY)}
PAGE_BYTES = 25 * limits.MB
"""The most that one page holds. The fixtures that need attention come first."""


def run_cases(run: Run, store: Store | None) -> Cases:
    """Returns the cases. With no store, they have no inputs or answers."""
    results = {result.id: result for result in run.fixtures}
    lower = marked_lower(run)
    fallen = dict.fromkeys(id for id in _behind_falls(run, lower) if id in results)
    others = [result for result in run.fixtures if result.id not in fallen]
    others.sort(key=lambda result: _URGENCY[result.status])
    ids = [*fallen, *(result.id for result in others)]
    listed = [_listed(run, results[id], id in lower, id in fallen) for id in ids]
    if store is None:
        return Cases(listed, len(fallen))
    return Cases(listed, len(fallen), lambda cases: _completed(run, store, results, cases))


def _behind_falls(run: Run, lower: set[str]) -> Iterator[str]:
    for fall in run.falls:
        if fall.tries:
            yield fall.subject.name
        else:
            yield from fall.cases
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
        means = grades[0].fixtures[result.id]
        score = f"mark {moved(means.baseline, means.mean, 'mark')}"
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
    now, files = StoredCases(store, run.run_id, {case.id for case in cases}), _PageFiles(store)
    before = _old_answers(run, store, now.inputs)
    now_title = f"Now {run.prompt_version or ''}".strip()
    completed = []
    for case in cases:
        result, grades = results[case.id], _grades_of(run, case.id)
        facts = list(_facts(result, grades))
        is_rationale_a_reason = len(case.reasons) != len(result.reasons)
        if result.rationale and not is_rationale_a_reason:
            facts.append(Passage("Rationale", value_text(result.rationale)))
        if case.id not in now.drawn:
            if now.fault:
                facts.append(Passage("Answers", f"Not in the store: {now.fault}"))
            completed.append(replace(case, name=result.excerpt, facts=facts))
            continue
        new_draws = now.drawn[case.id]
        new_attempts = attempts(new_draws, grades, is_old=False)
        sides, is_unchanged = [], False
        if case.id in before:
            title, old_draws = before[case.id]
            is_unchanged = are_alike([*old_draws, *new_draws])
            old = new_attempts if is_unchanged else attempts(old_draws, grades, is_old=True)
            sides.append(Side(title, old))
        elif result.baseline:
            facts.append(Passage("Old answer", "The store does not have it."))
        sides.append(Side(now_title, new_attempts))
        input = input_passages(now.inputs[case.id])
        name = gist(" | ".join(part.text for part in input), 80) if result.dataset else ""
        whole = replace(
            case,
            reasons=case.reasons or new_attempts[0].faults,
            name=name,
            input=input,
            attachments=list(files.of(now.inputs[case.id])),
            facts=facts,
            sides=sides,
            is_unchanged=is_unchanged,
        )
        completed.append(whole)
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
    answers: dict[str, tuple[str, list[Draw]]] = {}
    for name, title in sources.items():
        if missing := inputs.keys() - answers.keys():
            old = StoredCases(store, name, missing)
            for id, draws in old.drawn.items():
                answered = [draw for draw in draws if draw.error is None]
                if answered and old.inputs[id] == inputs[id]:
                    answers[id] = title, answered
    return answers


def _facts(result: FixtureResult, grades: Mapping[str, Grade]) -> Iterator[Passage]:
    if result.dataset:
        yield Passage("Row", result.id)
    if result.expected and result.expected not in grades:
        yield Passage("Expected", value_text(result.expected))
    if result.confidence is not None:
        text = _confidence(result)
        if result.needs_approval and not result.suspect:
            text += ", which needs approval"
        yield Passage("Confidence", text)
    for name, check in result.checks.items():
        text = moved(words.fraction(check.baseline), words.fraction(check.now))
        if grade := grades.get(name):
            means = grade.fixtures[result.id]
            text = f"mean mark {moved(means.baseline, means.mean, 'mark')}"
        if check.fell:
            text += ", fell"
        yield Passage(check_name(name), text)
    if result.tags:
        yield Passage("Tags", ", ".join(result.tags))


class StoredCases:
    """The draws and inputs of a stored run. If they are lost, a report only has fewer details."""

    def __init__(self, store: Store, name: str, ids: Collection[str] | None = None) -> None:
        self.drawn: dict[str, list[Draw]] = {}
        self.inputs: dict[str, Any] = {}
        self.fault: str | None = None
        try:
            self.drawn, self.inputs = load_draws(store, name, ids)
        except CleargateError as error:
            self.fault = error.cause


def gist(text: str, most: int = 110) -> str:
    """Returns the start of a text, on one line."""
    return shorten(" ".join(redact(text).split()), most)


def input_passages(input: Any) -> list[Passage]:
    if isinstance(input, dict):
        return [Passage(str(name), value_text(value)) for name, value in input.items()]
    return [Passage("", value_text(input))]


class _PageFiles:
    """Embeds attachments in one page, until the page is full."""

    def __init__(self, store: Store) -> None:
        self._store, self._room = store, PAGE_BYTES

    def of(self, input: Any) -> Iterator[EmbeddedFile]:
        if isinstance(input, dict) and input.keys() == {KEY, "sha256"}:
            yield self._file(str(input[KEY]), str(input["sha256"]))
        elif isinstance(input, dict):
            for value in input.values():
                yield from self.of(value)
        elif isinstance(input, list):
            for value in input:
                yield from self.of(value)

    def _file(self, name: str, digest: str) -> EmbeddedFile:
        data = b""
        if self._room > 0:
            with suppress(CleargateError):
                data = self._store.get_bytes(ATTACHMENTS, digest) or b""
        self._room -= len(data)
        media_type = media_type_of(data)
        if self._room < 0 or not media_type:
            return EmbeddedFile(name)
        address = f"data:{media_type};base64,{b64encode(data).decode()}"
        return EmbeddedFile(name, address, media_type == PDF)
