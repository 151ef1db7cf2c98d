"""What the logged answers and numbers of a week add up to, by the suite's contract and checks."""

import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cleargate.errors import some
from cleargate.files.traces import answer_text
from cleargate.model.answer import Answer, Outcome
from cleargate.model.trace import ToolCall
from cleargate.monitor.drift.counting import Scores
from cleargate.monitor.drift.judging import Judging, Logged
from cleargate.monitor.drift.report import DriftFinding
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.values import numbers_of
from cleargate.runs.judges import Paid
from cleargate.suite.dates import dated
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from cleargate.suite.load import Suite
from cleargate.traces.values import number


class Scorer:
    """Scores the weeks of one source. Making it loads the suite's checks, and calls nothing."""

    def __init__(self, settings: DriftSettings, suite: Suite, week: str | None) -> None:
        """Judges are paid to read `week` and its reference. With None, they read nothing."""
        self._settings, self._suite = settings, suite
        self._checks = [one for one in settings.scores if one.kind in ("check", "match", "mark")]
        specs = {one.of: suite.spec.checks[one.of] for one in self._checks}
        if suite.spec.relative_dates:
            written = {n: s.model_dump(exclude_unset=True, by_alias=True) for n, s in specs.items()}
            specs = {n: s.model_validate(dated(written[n], suite.today)) for n, s in specs.items()}
        built = [check for name, one in specs.items() for check in one.build(name, suite.folder)]
        paid = {check.name for check in built if isinstance(check.test, Paid)}
        self._free = tuple(check for check in built if check.name not in paid)
        self._grader = Grader(
            suite.output_contract if settings.spec.output else None,
            suite.spec.routing,
            lenient=suite.spec.target.parse == "lenient",
            extract=suite.spec.target.extract,
            is_extracted=True,
        )
        judged = tuple(check for check in built if check.name in paid)
        self._judging = Judging(settings, suite, self._grader, judged, week)
        self._broke: dict[str, set[str]] = {}

    def score(self, week: str, texts: pa.Table) -> Scores:
        """The scores of these executions, which come in random order."""
        spec = self._settings.spec
        values = {("number", name): _clipped(numbers_of(texts[name])) for name in spec.measures}
        values |= {("missing", name): np.isnan(one) * 1.0 for (_, name), one in values.items()}
        if spec.output:
            values |= self._answers(week, texts, spec.output)
        return {one: values[one.kind, one.of] for one in self._settings.scores}

    def notes(self, week: str, scores: Scores, rows: int) -> list[DriftFinding]:
        """What a reader must know of how the week under test was scored."""
        lines = []
        scored = len(next(iter(scores.values())))
        if scored < rows:
            lines.append(f"Answers and measures come from {scored:,} executions, chosen at random.")
        if left_out := self._settings.unscored:
            lines.append(f"Not scored, as they need more than the answer: {some(left_out)}.")
        if broke := self._broke.get(week):
            lines.append(f"These checks broke on some answers, which are left out: {some(broke)}.")
        for measure, values in scores.items():
            failed = int(np.nansum(values)) if measure.kind in ("check", "contract") else 0
            if failed and measure.critical:
                lines.append(
                    f"The critical check {measure.of} failed on {failed:,} of the answers."
                )
        notes = [DriftFinding(kind="scoring", message=line) for line in lines]
        return notes + self._judging.notes(rows)

    def _answer(self, cells: dict[str, str], column: str) -> Answer:
        if not self._settings.spec.format:
            # LiteLLM logs a call that failed with an empty object for its response.
            has_failed = column == "response" and cells[column] == "{}"
            return Answer("" if has_failed else answer_text(cells[column]))
        return Answer(
            cells[column],
            error=cells["error"] or None,
            latency=number(cells["latency"]),
            cost=number(cells["cost"]),
            tool_calls=tuple(ToolCall(**call) for call in json.loads(cells["tool_calls"])),
        )

    def _answers(
        self, week: str, texts: pa.Table, column: str
    ) -> dict[tuple[str, str], NDArray[np.float64]]:
        spec = self._settings.spec
        names = [("missing", column), ("contract", ""), ("error", "")]
        names += ((check.kind, check.of) for check in self._checks)
        values = {name: np.full(len(texts), np.nan) for name in names}
        outcomes: list[dict[str, Outcome]] = [{} for _ in range(len(texts))]
        to_judge: dict[int, Logged] = {}
        with self._suite.project.running():
            for row, cells in enumerate(texts.to_pylist()):
                answer = self._answer(cells, column)
                values["error", ""][row] = answer.error is not None
                if answer.error is not None:
                    continue
                is_blank = _is_blank(answer)
                values["missing", column][row] = is_blank
                if is_blank:
                    continue
                fixture = Fixture(cells[spec.id], self._settings.input_in(cells), self._free)
                draw = self._grader.judge(fixture, 0, answer)
                values["contract", ""][row] = draw.violation is not None
                # A broken contract is one cause, so it does not also count against each check.
                if draw.violation is None:
                    outcomes[row] = dict(draw.outcomes)
                    if len(to_judge) < spec.judged:
                        to_judge[row] = Logged(replace(fixture, checks=()), answer)
        judged = self._judging.verdicts(week, list(to_judge.values()))
        for row, verdicts in zip(to_judge, judged, strict=True):
            outcomes[row] |= verdicts
        for check in self._checks:
            for row, outcome in enumerate(one.get(check.of) for one in outcomes):
                if outcome is None:
                    continue
                if outcome.passed is None:
                    self._broke.setdefault(week, set()).add(check.of)
                elif check.kind == "mark":
                    values["mark", check.of][row] = np.nan if outcome.mark is None else outcome.mark
                else:
                    values[check.kind, check.of][row] = outcome.passed == (check.kind == "match")
        return values


def _is_blank(answer: Answer) -> bool:
    """Tracing that records no messages still names the tools, but has none of their arguments."""
    has_text = bool((answer.text or "").strip())
    has_tool_call = any(call.arguments is not None for call in answer.tool_calls)
    return not (has_text or has_tool_call)


def _clipped(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """The top and bottom 1% are pulled in, so that one timeout does not move a week's mean."""
    numbers = np.where(np.abs(numbers) < 1e100, numbers, np.nan)
    known = np.sort(numbers[np.isfinite(numbers)])
    ends = len(known) // 100
    return numbers.clip(known[ends], known[-1 - ends]) if ends else numbers
