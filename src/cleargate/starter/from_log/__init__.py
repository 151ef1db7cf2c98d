"""`cleargate init --log`: a suite that is made from production's log."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from cleargate.errors import InputError
from cleargate.monitor.drift import weeks
from cleargate.starter import target_lines, write_suite_files
from cleargate.starter.from_log.columns import find_columns
from cleargate.starter.from_log.executions import draw_executions
from cleargate.starter.from_log.notes import notes_on
from cleargate.starter.from_log.proposal import propose
from cleargate.starter.from_log.texts import Draft, suite_texts


@dataclass(frozen=True)
class LogStarter:
    written: list[Path]
    notes: list[str]
    week: str
    """One that `drift` and `shadow` will find in the log."""


def write_log_starter(
    folder: Path,
    model: str | None,
    base_url: str | None,
    log: Path,
    input: str | None,
    output: str | None,
) -> LogStarter:
    """Returns what it wrote. `input` and `output` are the columns that the user named, if any."""
    if folder.resolve().is_relative_to(log.resolve()):
        cause = "it is inside the log, so drift would read the suite's files as executions."
        raise InputError(cause, "Name a folder outside the log.", folder)
    target = target_lines(model, base_url, structured=False)  # refuses bad flags before the read
    columns = find_columns(log, input, output)
    drawn = draw_executions(log, columns, folder)
    proposal = propose(drawn.executions)
    draft = Draft(folder, log, columns, drawn, proposal, target if model else None)
    written = write_suite_files(folder, suite_texts(draft))
    return LogStarter(written, notes_on(draft, model), _week_to_check(drawn.weeks))


def _week_to_check(logged: list[str]) -> str:
    """Returns the latest of these weeks that is over, or else the first."""
    last_complete = weeks.last_complete(datetime.now(UTC), ZoneInfo("UTC"))
    return max((week for week in logged if week <= last_complete), default=logged[0])
