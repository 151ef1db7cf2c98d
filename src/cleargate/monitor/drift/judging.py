"""Has judges read a sample of logged answers. Their verdicts are stored, so each is paid once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cleargate.errors import CleargateError, some
from cleargate.gate.draws import Key
from cleargate.model.answer import Answer, Outcome
from cleargate.model.fingerprint import fingerprint
from cleargate.model.record import Record
from cleargate.model.text import plural, shorten
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.report import DriftFinding
from cleargate.monitor.drift.settings import DriftSettings
from cleargate.redaction import redact
from cleargate.runs.answers import Answers
from cleargate.runs.live import ask_once
from cleargate.suite.checks.check import Check
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader
from cleargate.suite.load import Suite

VERDICTS = "drift-verdicts"


@dataclass(frozen=True)
class Logged:
    """A logged answer, with a fixture that holds its input."""

    fixture: Fixture
    answer: Answer


class Verdicts(Record):
    """Whether each answer passed, and any mark, by a hash of the check and the execution."""

    results: dict[str, tuple[bool, float | None]]


class Judging:
    def __init__(
        self,
        settings: DriftSettings,
        suite: Suite,
        grader: Grader,
        checks: Sequence[Check],
        week: str | None,
    ) -> None:
        self._settings, self._suite, self._grader = settings, suite, grader
        self._checks = {c.name: tuple(one for one in checks if one.name == c.name) for c in checks}
        self._keys = {one.of: one.key for one in settings.scores if one.kind in ("check", "match")}
        backs = range(weeks.REFERENCE_WEEKS + 1) if week else ()
        self._paid_weeks = {weeks.shift(week or "", -back) for back in backs}
        self._fault = ""

    def verdicts(self, week: str, logged: Sequence[Logged]) -> list[dict[str, Outcome]]:
        """For each answer, the outcome of each judged check that gave one."""
        if not self._checks:
            return [{} for _ in logged]
        store = self._settings.store
        names = [name for name in store.names(VERDICTS) if name.startswith(f"{week}.")]
        stored = (store.get(VERDICTS, name, Verdicts) for name in names)
        known = {key: result for one in stored if one for key, result in one.results.items()}
        keys = [{name: self._key(name, one) for name in self._checks} for one in logged]
        wanted = {
            key: Logged(replace(one.fixture, checks=self._checks[name]), one.answer)
            for one, by_name in zip(logged, keys, strict=True)
            for name, key in by_name.items()
            if key not in known
        }
        if wanted and week in self._paid_weeks:
            fresh: dict[str, tuple[bool, float | None]] = {}
            try:
                self._ask(wanted, fresh)
            finally:
                if fresh:
                    store.put(
                        VERDICTS, f"{week}.{fingerprint(fresh)[:16]}", Verdicts(results=fresh)
                    )
            known |= fresh
        outcomes = {key: Outcome(passed, mark=mark) for key, (passed, mark) in known.items()}
        return [{name: outcomes[key] for name, key in one.items() if key in known} for one in keys]

    def notes(self, rows: int) -> list[DriftFinding]:
        if not self._checks or not self._paid_weeks:
            return []
        most = plural(min(rows, self._settings.spec.judged), "answer")
        message = f"Judged on a random sample of up to {most} a week: {some(self._checks)}."
        notes = [DriftFinding(kind="scoring", message=message)]
        if self._fault:
            why = shorten(" ".join(redact(self._fault).split()), 300)
            message = f"A judge failed, so a fall in its check may go unseen: {why}"
            notes.append(DriftFinding(kind="no_judge", message=message))
        return notes

    def _key(self, name: str, one: Logged) -> str:
        about = [self._keys[name], one.fixture.id, one.fixture.input, one.answer.text]
        return fingerprint(about)[:16]

    def _ask(
        self, wanted: dict[str, Logged], verdicts: dict[str, tuple[bool, float | None]]
    ) -> None:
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
            self._paid_weeks &= {max(self._paid_weeks)}
        elif len(verdicts) < len(wanted):
            self._fault = self._fault or "some of its replies were of no use."
