"""Stored inputs and answers, as a report shows them."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from cleargate.errors import CleargateError
from cleargate.gate.result import Grade
from cleargate.model.answer import Answer, Draw
from cleargate.model.figure import Tone
from cleargate.model.text import plural, seconds, shorten
from cleargate.model.trace import TracedMessage
from cleargate.redaction import redact
from cleargate.reports.report import Attempt, Passage
from cleargate.runs.stored_draws import load_draws
from cleargate.store import Store
from cleargate.suite.checks.preference import LOSS, TIE, WIN

LONGEST = 20_000
_PREFERRED = {WIN: "better", TIE: "equal", LOSS: "worse"}


class Answers:
    """Some cases of a stored run. Draws that are lost cost a report details, never its verdict."""

    def __init__(self, store: Store, name: str, ids: Collection[str] | None = None) -> None:
        self.drawn: dict[str, list[Draw]] = {}
        self.inputs: dict[str, Any] = {}
        self.fault: str | None = None
        try:
            self.drawn, self.inputs = load_draws(store, name, ids)
        except CleargateError as error:
            self.fault = error.cause


def written(value: Any) -> str:
    """Returns text as it is and anything else as JSON. A very long one is cut, and says so."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    if len(text) <= LONGEST:
        return text
    text = redact(text)  # before the cut, which could leave half a secret
    return f"{text[:LONGEST]}\n… and {max(0, len(text) - LONGEST):,} more characters, in the store."


def gist(text: str, most: int = 110) -> str:
    """Returns the start of a text, on one line."""
    return shorten(" ".join(redact(text).split()), most)


def input_passages(input: Any) -> list[Passage]:
    if isinstance(input, dict):
        return [Passage(str(name), written(value)) for name, value in input.items()]
    return [Passage("", written(input))]


def attempts(draws: Sequence[Draw], grades: Mapping[str, Grade], *, is_old: bool) -> list[Attempt]:
    """Returns each different answer once: of an old version the commonest, else the worst first."""
    groups: dict[tuple[object, ...], list[Draw]] = {}
    for draw in draws:
        passages = (*_passages(draw.answer), *_judges(draw.answer))
        groups.setdefault((passages, draw.passed, _faults(draw), _marks(draw)), []).append(draw)
    ordered = sorted(groups.values(), key=len, reverse=True)
    if is_old:
        label = f"{len(ordered[0])} of {plural(len(draws), 'answer')}"
        return [_attempt(ordered[0], label, grades, is_old)]
    ordered.sort(key=lambda alike: (alike[0].passed is not False, _marks(alike[0])))
    return [_attempt(alike, _numbers(alike), grades, is_old) for alike in ordered]


def _attempt(
    alike: Sequence[Draw], label: str, grades: Mapping[str, Grade], is_old: bool
) -> Attempt:
    draw = alike[0]
    times = [tried.answer.latency for tried in alike if tried.answer.latency is not None]
    remarks = [" to ".join(dict.fromkeys(map(seconds, (min(times), max(times)) if times else ())))]
    if draw.answer.cached:
        remarks = ["cached"]
    if draw.stated_path and draw.path != draw.stated_path:
        remarks.insert(0, f"routed to {draw.path}")
    outcome, tone = _outcome(draw, grades, is_old)
    passages = [*_passages(draw.answer), *_judges(draw.answer)]
    if tone in ("bad", "warn"):
        passages += _trace(draw.answer)
    faults = _faults(draw)
    if tone == "bad" and not faults:  # it passed with a lower mark
        marked = (found for found in draw.outcomes.values() if found.mark is not None)
        faults = tuple(written(found.reason) for found in marked if found.reason)
    return Attempt(passages, label, outcome, tone, " · ".join(remarks), faults)


def _outcome(draw: Draw, grades: Mapping[str, Grade], is_old: bool) -> tuple[str, Tone]:
    """Returns the words and the tone of its badge. A mark is no pass, so it is never green."""
    if draw.passed is None:
        return "error", "warn"
    words: list[str] = [] if draw.passed else ["fail"]
    is_bad = not draw.passed
    compared = {name for name, _ in _marks(draw)} - grades.keys()
    for name, mark in _marks(draw):
        grade = grades.get(name)
        if name in compared:
            if not is_old:
                words.append(f"{name}: {_PREFERRED.get(mark, 'mixed')}")
                is_bad = is_bad or mark < TIE
            continue
        top = f" of {grade.scale[1]:g}" if grade and grade.scale else ""
        words.append(f"{name}: mark {mark:.4g}{top}")
        own = grade.fixtures.get(draw.fixture) if grade and grade.blocks else None
        if own and own.baseline is not None and mark < own.baseline and not is_old:
            is_bad = True
    if not words:
        return "pass", "good"
    return ", ".join(words), "bad" if is_bad else "plain"


def _marks(draw: Draw) -> tuple[tuple[str, float], ...]:
    outcomes = draw.outcomes.items()
    return tuple((name, outcome.mark) for name, outcome in outcomes if outcome.mark is not None)


def _faults(draw: Draw) -> tuple[str, ...]:
    if fault := draw.error or draw.violation:
        return (written(fault),)
    missed = {name: outcome.reason for name, outcome in draw.outcomes.items() if not outcome.passed}
    return tuple(
        written(why if why.startswith(name) else f"{name}: {why}") for name, why in missed.items()
    )


def _numbers(draws: Sequence[Draw]) -> str:
    """Returns such as "Tries 1–3, 5"."""
    spans: list[list[int]] = []
    for number in (draw.number + 1 for draw in draws):
        if spans and spans[-1][-1] == number - 1:
            spans[-1][1:] = [number]
        else:
            spans.append([number])
    listed = ", ".join("–".join(map(str, span)) for span in spans)
    return f"{'Tries' if len(draws) > 1 else 'Try'} {listed}"


def _passages(answer: Answer) -> Iterator[Passage]:
    for number, turn in enumerate(answer.turns, 1):
        for passage in _passages(turn):
            heading = ", ".join(filter(None, (f"Turn {number}", passage.heading.lower())))
            yield Passage(heading, passage.text, passage.is_folded)
    if answer.turns:
        return
    for name, text in answer.steps.items():
        yield Passage(f"Step {name}", written(text))
    for text in answer.interim_texts:
        yield Passage("Said before the answer", written(text))
    for number, call in enumerate(answer.tool_calls, 1):
        arguments = "" if call.arguments is None else written(call.arguments)
        result = "" if call.result is None else f"\n→ {written(call.result)}"
        failed = ", which failed" if call.failed else ""
        yield Passage(f"Tool call {number}{failed}", f"{call.name}({arguments}){result}")
    if answer.sources:
        sources = "\n\n".join(map(written, answer.sources))
        yield Passage(plural(len(answer.sources), "source"), sources, is_folded=True)
    if answer.text is not None:
        yield Passage("Answer" if answer.steps or answer.tool_calls else "", written(answer.text))
    elif not answer.asked:
        yield Passage("", "(the target was not called)")


def _trace(answer: Answer) -> Iterator[Passage]:
    """Yields each of an application's calls to a model, with what was sent and what came back."""
    for number, call in enumerate(answer.trace, 1):
        facts = [call.model, "an embedding" if call.is_embedding else None]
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
    uses = (f"{use.name}({written(use.arguments or {})})" for use in message.tool_uses)
    return "\n".join(filter(None, [f"[{message.role}]", written(message.text), *uses]))


def _judges(answer: Answer) -> Iterator[Passage]:
    for name, reply in answer.judge_replies.items():
        if reply.text and not name.startswith("similar-"):
            yield Passage("A judge's reply", written(reply.text), is_folded=True)
