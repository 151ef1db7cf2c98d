"""A case's draws as a report shows them: each different answer once, with its outcome."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from cleargate.gate.result import Grade
from cleargate.model.answer import Answer, Draw
from cleargate.model.text import Tone, plural, seconds
from cleargate.model.trace import TracedMessage
from cleargate.redaction import redact
from cleargate.reports.report import Attempt, Passage
from cleargate.suite.checks.preference import LOSS, TIE, WIN

_LONGEST = 20_000  # characters of one input or answer
_PREFERRED = {WIN: "better", TIE: "equal", LOSS: "worse"}


def value_text(value: Any) -> str:
    """Returns text as it is and anything else as JSON. A very long one is cut, and says so."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if len(text) <= _LONGEST:
        return text
    text = redact(text)  # before the cut, which could leave half a secret
    return (
        f"{text[:_LONGEST]}\n… and {max(0, len(text) - _LONGEST):,} more characters, in the store."
    )


def are_alike(draws: Sequence[Draw]) -> bool:
    """Whether all have the same outcomes and the same answer, also where a page would cut it."""
    first, *others = [(draw.passed, draw.outcomes, _substance(draw.answer)) for draw in draws]
    return all(other == first for other in others)


def _substance(answer: Answer) -> tuple[object, ...]:
    """Returns what was said and done, without what differs each time, such as the latency."""
    turns = list(map(_substance, answer.turns))
    return answer.text, answer.interim_texts, answer.steps, answer.tool_calls, answer.sources, turns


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
