"""The results of several suites, as one summary with the worst exit code."""

from collections.abc import Mapping, Sequence

from cleargate.gate.result import Verdict
from cleargate.model.record import Record
from cleargate.model.text import plural, shorten
from cleargate.model.value import value_class
from cleargate.monitor.status import SuiteStatus
from cleargate.reports.report import Report, Row, Section, Table, tone_of
from cleargate.reports.views.status import states_of, status_tone
from cleargate.runs.run import Run

_WORST_FIRST = (1, 2, 3, 0)
"""A block or a hold is known to be bad. A suite that gave no answer may only be."""


@value_class
class Unread:
    """A suite that gave no result."""

    path: str
    error: str
    exit_code: int

    @property
    def row(self) -> Row:
        return Row((self.path, "", "ERROR", ""), "bad", self.error.splitlines())


def _worst_code(codes: Sequence[int], errors: Sequence[Unread]) -> int:
    return min([*codes, *(error.exit_code for error in errors)], key=_WORST_FIRST.index)


class Runs(Record):
    verdict: Verdict
    exit_code: int
    suites: tuple[Run, ...]
    errors: tuple[Unread, ...]

    @classmethod
    def of(cls, runs: Sequence[Run], errors: Sequence[Unread]) -> "Runs":
        code = _worst_code([run.verdict.exit_code for run in runs], errors)
        verdict = Verdict.of(blocks=code == 1, is_complete=code == 0)
        return cls(verdict=verdict, exit_code=code, suites=tuple(runs), errors=tuple(errors))

    @property
    def worst_first(self) -> list[Run]:
        return sorted(self.suites, key=lambda run: _WORST_FIRST.index(run.verdict.exit_code))

    def report(self, links: Mapping[str, str]) -> Report:
        """`links` has the address of each suite's own page."""
        rows = [error.row for error in self.errors]
        for run in self.worst_first:
            details = []
            if run.headline != Verdict.CLEAR:
                details = [shorten(run.reasons[0], 300), str(run.next_step or "")]
            cells = (run.suite, run.prompt_version or "", run.headline, run.summary)
            rows.append(Row(cells, tone_of(run.verdict), details, links.get(run.suite)))
        clear = sum(run.verdict is Verdict.CLEAR for run in self.suites)
        subject = f"{clear:,} of {plural(len(rows), 'suite')} CLEAR"
        table = Table(("Suite", "Version", "Verdict", "Cases"), rows, most=len(rows))
        return Report(
            self.verdict, subject, tone_of(self.verdict), sections=[Section("Suites", [table])]
        )


class Statuses(Record):
    hold: bool
    """Whether any suite has one, or could not be read."""
    exit_code: int
    suites: tuple[SuiteStatus, ...]
    errors: tuple[Unread, ...]

    @classmethod
    def of(
        cls, statuses: Sequence[SuiteStatus], errors: Sequence[Unread], strict: bool
    ) -> "Statuses":
        codes = [status.strict_exit_code if strict else status.exit_code for status in statuses]
        code = _worst_code(codes, errors)
        hold = bool(errors) or any(status.hold for status in statuses)
        return cls(hold=hold, exit_code=code, suites=tuple(statuses), errors=tuple(errors))

    def report(self, links: Mapping[str, str]) -> Report:
        rows = [error.row for error in self.errors]
        for status in self.suites:
            live = status.live.version if status.live else "none"
            last = status.last_run.verdict if status.last_run else "none"
            cells = (status.suite, live, ", ".join(states_of(status)), last)
            rows.append(Row(cells, status_tone(status), link=links.get(status.suite)))
        ok_count = sum(not status.strict_exit_code for status in self.suites)
        verdict = "OK" if ok_count == len(rows) else "WARNING"
        subject = f"{ok_count:,} of {plural(len(rows), 'suite')} OK"
        table = Table(("Suite", "Live", "State", "Last run"), rows, most=len(rows))
        return Report(verdict, subject, tone_of(verdict), sections=[Section("Suites", [table])])
