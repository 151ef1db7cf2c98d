"""Scores a week's logged answers and numbers, by the suite's contract, checks and judges."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cleargate.errors import CleargateError, short_list
from cleargate.files.traces import answer_text
from cleargate.gate.draws import Key
from cleargate.model.answer import Answer, Outcome
from cleargate.model.fingerprint import fingerprint
from cleargate.model.record import Record
from cleargate.model.text import plural, shorten
from cleargate.model.trace import ToolCall
from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.counting import Scores
from cleargate.monitor.drift.report import DriftFinding
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.monitor.drift.values import numbers_of
from cleargate.redaction import redact
from cleargate.runs.answers import Answers
from cleargate.runs.judges import PaidTest
from cleargate.runs.live import ask_once
from cleargate.suite.checks.check import Check
from cleargate.suite.dates import dated
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from cleargate.suite.load import Suite
from cleargate.traces.values import number

VERDICTS = "drift-verdicts"

_Results = dict[str, tuple[bool, float | None]]


@value_class
class LoggedAnswer:
    """A logged answer, with a fixture that holds its input."""

    fixture: Fixture
    answer: Answer


class Verdicts(Record):
    """Whether each answer passed, and any mark, by a hash of the check and the execution."""

    results: _Results


class Scorer:
    """Scores the weeks of one source. Making it loads the suite's checks, and calls nothing."""

    def __init__(self, settings: DriftSettings, suite: Suite, week: str | None) -> None:
        """Judges are paid to read `week` and its reference. With None, they read nothing."""
        self._settings, self._suite = settings, suite
        self._checks = [
            measure for measure in settings.scores if measure.kind in ("check", "match", "mark")
        ]
        built = _build_checks(suite, dict.fromkeys(measure.of for measure in self._checks))
        paid = {check.name for check in built if isinstance(check.test, PaidTest)}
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
        """Returns the scores of these executions, which come in random order."""
        spec = self._settings.spec
        values = {}
        for name in spec.measures:
            numbers = _clipped(numbers_of(texts[name]))
            values["number", name] = numbers
            values["missing", name] = np.isnan(numbers).astype(np.float64)
        if spec.output:
            values |= self._score_answers(week, texts, spec.output)
        return {measure: values[measure.kind, measure.of] for measure in self._settings.scores}

    def notes(self, week: str, scores: Scores, rows: int) -> list[DriftFinding]:
        """Returns what a reader must know of how the week under test was scored."""
        lines = []
        scored = len(next(iter(scores.values())))
        if scored < rows:
            lines.append(f"Answers and measures come from {scored:,} executions, chosen at random.")
        if left_out := self._settings.unscored:
            lines.append(f"Not scored, as they need more than the answer: {short_list(left_out)}.")
        if broke := self._broke.get(week):
            lines.append(
                f"These checks broke on some answers, which are left out: {short_list(broke)}."
            )
        for measure, values in scores.items():
            if not (measure.critical and measure.kind in ("check", "contract")):
                continue
            if failed := int(np.nansum(values)):
                lines.append(
                    f"The critical check {measure.of} failed on {failed:,} of the answers."
                )
        notes = [DriftFinding(kind="scoring", message=line) for line in lines]
        return notes + self._judging.notes(rows)

    def _answer(self, cells: dict[str, str], column: str) -> Answer:
        if not self._settings.spec.format:
            # LiteLLM logs a call that failed with an empty object for its response.
            if column == "response" and cells[column] == "{}":
                return Answer("")
            return Answer(answer_text(cells[column]))
        return Answer(
            cells[column],
            error=cells["error"] or None,
            latency=number(cells["latency"]),
            cost=number(cells["cost"]),
            tool_calls=tuple(ToolCall(**call) for call in json.loads(cells["tool_calls"])),
        )

    def _score_answers(
        self, week: str, texts: pa.Table, column: str
    ) -> dict[tuple[str, str], NDArray[np.float64]]:
        """Returns a value for each row, by a measure's `kind` and `of`."""
        spec = self._settings.spec
        names = [("missing", column), ("contract", ""), ("error", "")]
        names += ((check.kind, check.of) for check in self._checks)
        values = {name: np.full(len(texts), np.nan) for name in names}
        outcomes: list[dict[str, Outcome]] = [{} for _ in range(len(texts))]
        to_judge: dict[int, LoggedAnswer] = {}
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
                        to_judge[row] = LoggedAnswer(replace(fixture, checks=()), answer)
        judged = self._judging.verdicts(week, list(to_judge.values()))
        for row, verdicts in zip(to_judge, judged, strict=True):
            outcomes[row] |= verdicts
        for check in self._checks:
            for row, by_check in enumerate(outcomes):
                outcome = by_check.get(check.of)
                if outcome is None:
                    continue
                if outcome.passed is None:
                    self._broke.setdefault(week, set()).add(check.of)
                elif check.kind == "mark":
                    values["mark", check.of][row] = np.nan if outcome.mark is None else outcome.mark
                elif check.kind == "match":
                    values["match", check.of][row] = outcome.passed
                else:
                    values["check", check.of][row] = not outcome.passed
        return values


def _build_checks(suite: Suite, names: Iterable[str]) -> list[Check]:
    checks: list[Check] = []
    for name in names:
        spec = suite.spec.checks[name]
        if suite.spec.relative_dates:
            written = spec.model_dump(exclude_unset=True, by_alias=True)
            spec = spec.model_validate(dated(written, suite.today))
        checks += spec.build(name, suite.folder)
    return checks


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


class Judging:
    """Has judges read logged answers. Their verdicts are stored, so each is paid for once."""

    def __init__(
        self,
        settings: DriftSettings,
        suite: Suite,
        grader: Grader,
        checks: Sequence[Check],
        week: str | None,
    ) -> None:
        self._settings, self._suite, self._grader = settings, suite, grader
        self._checks: dict[str, list[Check]] = {}
        for check in checks:
            self._checks.setdefault(check.name, []).append(check)
        self._keys = {
            measure.of: measure.key
            for measure in settings.scores
            if measure.kind in ("check", "match")
        }
        self._paid_weeks: set[str] = set()
        if week:
            self._paid_weeks = {
                weeks.shift(week, -back) for back in range(weeks.REFERENCE_WEEKS + 1)
            }
        self._fault = ""

    def verdicts(self, week: str, answers: Sequence[LoggedAnswer]) -> list[dict[str, Outcome]]:
        """Returns, for each answer, the outcome of each judged check that gave one."""
        if not self._checks:
            return [{} for _ in answers]
        known = self._stored(week)
        keys = [{name: self._key(name, logged) for name in self._checks} for logged in answers]
        wanted = {}
        for logged, by_check in zip(answers, keys, strict=True):
            for name, key in by_check.items():
                if key not in known:
                    fixture = replace(logged.fixture, checks=tuple(self._checks[name]))
                    wanted[key] = LoggedAnswer(fixture, logged.answer)
        if wanted and week in self._paid_weeks:
            known |= self._ask_and_store(week, wanted)
        outcomes = {key: Outcome(passed, mark=mark) for key, (passed, mark) in known.items()}
        return [
            {name: outcomes[key] for name, key in by_check.items() if key in known}
            for by_check in keys
        ]

    def notes(self, rows: int) -> list[DriftFinding]:
        if not self._checks or not self._paid_weeks:
            return []
        most = plural(min(rows, self._settings.spec.judged), "answer")
        message = f"Judged on a random sample of up to {most} a week: {short_list(self._checks)}."
        notes = [DriftFinding(kind="scoring", message=message)]
        if self._fault:
            why = shorten(" ".join(redact(self._fault).split()), 300)
            message = f"A judge failed, so a fall in its check may go unseen: {why}"
            notes.append(DriftFinding(kind="no_judge", message=message))
        return notes

    def _stored(self, week: str) -> _Results:
        store = self._settings.store
        results: _Results = {}
        for name in store.names(VERDICTS):
            if not name.startswith(f"{week}."):
                continue
            if stored := store.get(VERDICTS, name, Verdicts):
                results |= stored.results
        return results

    def _ask_and_store(self, week: str, wanted: dict[str, LoggedAnswer]) -> _Results:
        fresh: _Results = {}
        try:
            self._ask(wanted, fresh)
        finally:
            if fresh:
                name = f"{week}.{fingerprint(fresh)[:16]}"
                self._settings.store.put(VERDICTS, name, Verdicts(results=fresh))
        return fresh

    def _key(self, name: str, logged: LoggedAnswer) -> str:
        about = [self._keys[name], logged.fixture.id, logged.fixture.input, logged.answer.text]
        return fingerprint(about)[:16]

    def _ask(self, wanted: dict[str, LoggedAnswer], verdicts: _Results) -> None:
        """Adds the verdicts that came, even if the judging is interrupted."""
        fixtures = []
        answers = Answers()
        for key, logged in wanted.items():
            checks = tuple(replace(check, gating=True) for check in logged.fixture.checks)
            fixtures.append(replace(logged.fixture, id=key, checks=checks))
            answers.by_key[Key(key, 0)] = logged.answer
        fault = ""
        try:
            ask_once(self._suite, fixtures, answers, grader=self._grader)
        except CleargateError as error:
            fault = error.cause
        finally:
            for fixture in fixtures:
                draw = self._grader.judge(fixture, 0, answers.by_key[Key(fixture.id, 0)])
                outcome = draw.outcomes.get(fixture.checks[0].name)
                if outcome and outcome.passed is not None:
                    verdicts[fixture.id] = outcome.passed, outcome.mark
        if answers.stop:  # a server's own words may quote the answer, and this note goes to Slack
            fault = "it is down. `cleargate run` shows why."
        if fault:
            self._fault = fault
            self._paid_weeks = {max(self._paid_weeks)}  # only the week under test is still tried
        elif len(verdicts) < len(wanted):
            self._fault = self._fault or "some of its replies were of no use."
