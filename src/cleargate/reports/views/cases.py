"""A run's cases, those behind a fall first, with their stored inputs and old and new answers."""

import json
from base64 import b64encode
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from cleargate import limits
from cleargate.errors import CleargateError
from cleargate.gate.result import FixtureResult, Grade, Status, Verdict
from cleargate.model.answer import Answer, Draw
from cleargate.model.text import Tone, decimal, moved, plural, seconds, shorten
from cleargate.model.trace import TracedMessage
from cleargate.redaction import redact
from cleargate.reports import words
from cleargate.reports.report import Attempt, Case, Cases, EmbeddedFile, Passage, Side, tone_of
from cleargate.runs.figures import check_name, marked_lower
from cleargate.runs.later_runs import first_later_run
from cleargate.runs.run import Run
from cleargate.runs.stored_draws import ATTACHMENTS, draws_name, load_draws
from cleargate.store import Store
from cleargate.suite.attachments import KEY, PDF, media_type_of
from cleargate.suite.checks.preference import LOSS, TIE, WIN

_FEW = 10  # so few fixtures are all worth listing
_CALM = (Status.UNSTABLE, Status.SKIPPED, Status.PASS)
_BY_URGENCY = [*(status for status in Status if status not in _CALM), *_CALM]
_URGENCY = {status: rank for rank, status in enumerate(_BY_URGENCY)}
_LONGEST = 20_000  # characters of one input or answer
_PREFERRED = {WIN: "better", TIE: "equal", LOSS: "worse"}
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
            is_unchanged = _are_alike([*old_draws, *new_draws])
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


def _are_alike(draws: Sequence[Draw]) -> bool:
    """Whether all have the same outcomes and the same answer, also where a page would cut it."""
    first, *others = [(draw.passed, draw.outcomes, _substance(draw.answer)) for draw in draws]
    return all(other == first for other in others)


def _substance(answer: Answer) -> tuple[object, ...]:
    """Returns what was said and done, without what differs each time, such as the latency."""
    turns = list(map(_substance, answer.turns))
    return answer.text, answer.interim_texts, answer.steps, answer.tool_calls, answer.sources, turns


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


def value_text(value: Any) -> str:
    """Returns text as it is and anything else as JSON. A very long one is cut, and says so."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if len(text) <= _LONGEST:
        return text
    text = redact(text)  # before the cut, which could leave half a secret
    return (
        f"{text[:_LONGEST]}\n… and {max(0, len(text) - _LONGEST):,} more characters, in the store."
    )


def gist(text: str, most: int = 110) -> str:
    """Returns the start of a text, on one line."""
    return shorten(" ".join(redact(text).split()), most)


def input_passages(input: Any) -> list[Passage]:
    if isinstance(input, dict):
        return [Passage(str(name), value_text(value)) for name, value in input.items()]
    return [Passage("", value_text(input))]


class _DrawContent(NamedTuple):
    """What a report shows of a draw. Draws with the same content are shown once."""

    passages: tuple[Passage, ...]
    passed: bool | None
    faults: tuple[str, ...]
    marks: tuple[tuple[str, float], ...]


def attempts(draws: Sequence[Draw], grades: Mapping[str, Grade], *, is_old: bool) -> list[Attempt]:
    """Returns each different answer once, the worst first. Of an old version it returns only the
    commonest."""
    ordered = _grouped(draws)
    if is_old:
        content, alike = ordered[0]
        label = f"{len(alike)} of {plural(len(draws), 'answer')}"
        return [_attempt(content, alike, label, grades, is_old)]
    ordered.sort(key=lambda group: (group[0].passed is not False, group[0].marks))
    return [
        _attempt(content, alike, _try_numbers(alike), grades, is_old) for content, alike in ordered
    ]


def _grouped(draws: Sequence[Draw]) -> list[tuple[_DrawContent, Sequence[Draw]]]:
    """Returns each content with the draws that have it, the commonest first."""
    if len(draws) == 1:
        return [(_content(draws[0]), draws)]
    groups: dict[_DrawContent, list[Draw]] = {}
    for draw in draws:
        groups.setdefault(_content(draw), []).append(draw)
    return sorted(groups.items(), key=lambda group: len(group[1]), reverse=True)


def _content(draw: Draw) -> _DrawContent:
    passages = list(_passages(draw.answer))
    if draw.answer.judge_replies:
        passages += _judge_replies(draw.answer)
    marks = [
        (name, outcome.mark) for name, outcome in draw.outcomes.items() if outcome.mark is not None
    ]
    return _DrawContent(tuple(passages), draw.passed, _faults(draw), tuple(marks))


def _attempt(
    content: _DrawContent,
    alike: Sequence[Draw],
    label: str,
    grades: Mapping[str, Grade],
    is_old: bool,
) -> Attempt:
    draw = alike[0]
    remark = "cached" if draw.answer.cached else _latency_range(alike)
    if draw.stated_path and draw.path != draw.stated_path:
        remark = " · ".join(filter(None, [f"routed to {draw.path}", remark]))
    outcome, tone = _outcome(content, draw.fixture, grades, is_old)
    passages, faults = list(content.passages), content.faults
    if tone in ("bad", "warn"):
        passages += _trace(draw.answer)
    if tone == "bad" and not faults:  # it passed with a lower mark
        marked = (check for check in draw.outcomes.values() if check.mark is not None)
        faults = tuple(value_text(check.reason) for check in marked if check.reason)
    return Attempt(passages, label, outcome, tone, remark, faults)


def _latency_range(draws: Sequence[Draw]) -> str:
    times = [draw.answer.latency for draw in draws if draw.answer.latency is not None]
    if not times:
        return ""
    if len(times) == 1:
        return seconds(times[0])
    fastest, slowest = seconds(min(times)), seconds(max(times))
    return fastest if fastest == slowest else f"{fastest} to {slowest}"


def _outcome(
    content: _DrawContent, fixture: str, grades: Mapping[str, Grade], is_old: bool
) -> tuple[str, Tone]:
    """Returns the words and the tone of its badge. A mark is no pass, so it is never green."""
    if content.passed is None:
        return "error", "warn"
    is_bad = not content.passed
    labels = ["fail"] if is_bad else []
    for name, mark in content.marks:
        grade = grades.get(name)
        if grade is None:  # a judge's preference between this answer and the old one
            if not is_old:
                labels.append(f"{name}: {_PREFERRED.get(mark, 'mixed')}")
                is_bad = is_bad or mark < TIE
            continue
        top = f" of {grade.scale[1]:g}" if grade.scale else ""
        labels.append(f"{name}: mark {mark:.4g}{top}")
        means = grade.fixtures.get(fixture)
        if grade.blocks and not is_old and means and means.baseline is not None:
            is_bad = is_bad or mark < means.baseline
    if not labels:
        return "pass", "good"
    tone: Tone = "bad" if is_bad else "plain"
    return ", ".join(labels), tone


def _faults(draw: Draw) -> tuple[str, ...]:
    if fault := draw.error or draw.violation:
        return (value_text(fault),)
    faults = []
    for name, outcome in draw.outcomes.items():
        if not outcome.passed:
            why = outcome.reason if outcome.reason.startswith(name) else f"{name}: {outcome.reason}"
            faults.append(value_text(why))
    return tuple(faults)


def _try_numbers(draws: Sequence[Draw]) -> str:
    """Returns such as "Tries 1–3, 5"."""
    if len(draws) == 1:
        return f"Try {draws[0].number + 1}"
    spans: list[tuple[int, int]] = []
    for draw in draws:
        first = last = draw.number + 1
        if spans and spans[-1][1] == last - 1:
            first, _ = spans.pop()
        spans.append((first, last))
    listed = [str(first) if first == last else f"{first}–{last}" for first, last in spans]
    return f"Tries {', '.join(listed)}"


def _passages(answer: Answer) -> Iterator[Passage]:
    for number, turn in enumerate(answer.turns, 1):
        for passage in _passages(turn):
            heading = ", ".join(filter(None, (f"Turn {number}", passage.heading.lower())))
            yield Passage(heading, passage.text, passage.is_folded)
    if answer.turns:
        return
    for name, text in answer.steps.items():
        yield Passage(f"Step {name}", value_text(text))
    for text in answer.interim_texts:
        yield Passage("Said before the answer", value_text(text))
    for number, call in enumerate(answer.tool_calls, 1):
        arguments = "" if call.arguments is None else value_text(call.arguments)
        result = "" if call.result is None else f"\n→ {value_text(call.result)}"
        failed = ", which failed" if call.failed else ""
        yield Passage(f"Tool call {number}{failed}", f"{call.name}({arguments}){result}")
    if answer.sources:
        sources = "\n\n".join(map(value_text, answer.sources))
        yield Passage(plural(len(answer.sources), "source"), sources, is_folded=True)
    if answer.text is not None:
        heading = "Answer" if answer.steps or answer.tool_calls else ""
        yield Passage(heading, value_text(answer.text))
    elif not answer.asked:
        yield Passage("", "(the target was not called)")


def _trace(answer: Answer) -> Iterator[Passage]:
    """Yields each of an application's calls to a model, with what was sent and what came back."""
    for number, call in enumerate(answer.trace, 1):
        facts = [call.model]
        if call.is_embedding:
            facts.append("an embedding")
        if call.tokens.input is not None:
            facts.append(f"{call.tokens.input:,} tokens in, {call.tokens.output or 0:,} out")
        if call.cost:
            facts.append(f"${call.cost:.3g}")
        if call.latency is not None:
            facts.append(seconds(call.latency))
        parts = [_message(message) for message in call.messages]
        if call.repeated:
            parts.insert(0, f"({plural(call.repeated, 'message')} as above)")
        if call.reply:
            parts.append(f"→ {_message(call.reply)}")
        if call.error:
            parts.append(f"→ {call.error}")
        heading = f"Model call {number}: {' · '.join(filter(None, facts))}"
        yield Passage(heading, "\n\n".join(parts), is_folded=True)


def _message(message: TracedMessage) -> str:
    uses = (f"{use.name}({value_text(use.arguments or {})})" for use in message.tool_uses)
    return "\n".join(filter(None, [f"[{message.role}]", value_text(message.text), *uses]))


def _judge_replies(answer: Answer) -> Iterator[Passage]:
    for name, reply in answer.judge_replies.items():
        if reply.text and not name.startswith("similar-"):
            yield Passage("A judge's reply", value_text(reply.text), is_folded=True)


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
