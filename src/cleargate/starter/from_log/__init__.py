"""`cleargate init --log`: makes a suite from production's log, and tells the user what it made."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from cleargate.errors import InputError, short_list
from cleargate.files.dotted import WHOLE
from cleargate.model.text import percent, plural
from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.starter import StarterOptions, target_lines, write_suite_files
from cleargate.starter.from_log.columns import find_columns
from cleargate.starter.from_log.executions import draw_executions
from cleargate.starter.from_log.proposal import propose
from cleargate.starter.from_log.texts import UNVERIFIED, SuiteDraft, suite_texts


@value_class
class LogStarter:
    written: list[Path]
    notes: list[str]
    week: str
    """One that `drift` and `shadow` will find in the log."""


def write_log_starter(log: Path, options: StarterOptions) -> LogStarter:
    folder = options.folder
    if folder.resolve().is_relative_to(log.resolve()):
        cause = "it is inside the log, so drift would read the suite's files as executions."
        raise InputError(cause, "Name a folder outside the log.", folder)
    target = target_lines(options, structured=False)  # refuses bad flags before the read
    model_lines = target if options.model else None
    columns = find_columns(log, options.input, options.expect)
    sample = draw_executions(log, columns, folder)
    draft = SuiteDraft(folder, log, columns, sample, propose(sample.executions), model_lines)
    written = write_suite_files(folder, suite_texts(draft))
    return LogStarter(written, _notes_on(draft, options.model), _week_to_check(sample.weeks))


def _week_to_check(logged: list[str]) -> str:
    """Returns the latest of these weeks that is over, or else the first."""
    last_complete = weeks.last_complete(datetime.now(UTC), ZoneInfo("UTC"))
    return max((week for week in logged if week <= last_complete), default=logged[0])


def _notes_on(draft: SuiteDraft, model: str | None) -> list[str]:
    """Returns the sentences, a few to a line. `model` is the one that the user named."""
    lines = [
        _about_sample(draft),
        _about_columns(draft),
        _about_checks(draft),
        _about_target(draft, model),
    ]
    return [*(" ".join(sentences) for sentences in lines), UNVERIFIED]


def _about_sample(draft: SuiteDraft) -> Iterator[str]:
    sample = draft.sample
    source = plural(sample.in_log, "execution")
    if sample.count < sample.in_log:
        source = f"a random {sample.count:,} of {source}"
    yield f"It chose {plural(len(draft.proposal.cases), 'fixture')} from {source}."
    if sample.left_out:
        counts = [plural(count, noun) for noun, count in sorted(sample.left_out.items())]
        yield f"Left out: {short_list(counts)}."
    if sample.unreadable:
        yield f"{plural(sample.unreadable, 'row')} could not be read: `cleargate drift` says why."


def _about_columns(draft: SuiteDraft) -> Iterator[str]:
    columns = draft.columns
    if columns.format:
        yield f"The log holds traces, in the format {columns.format}."
    else:
        yield (
            f"The input is the column {columns.input}, the answer is {columns.output}, "
            f"the time is {columns.time}, and the id is {columns.id}."
        )
    if columns.personal:
        yield f"Masked as personal: {short_list(columns.personal)}."
    if draft.log.resolve().is_relative_to(draft.folder.resolve()):
        yield "The log lies in this folder and is not masked, so keep it out of git."


def _about_checks(draft: SuiteDraft) -> Iterator[str]:
    proposal = draft.proposal
    checked = []
    if proposal.contract:
        checked.append("a contract for the JSON")
    for name in (*proposal.classes, *proposal.quoted):
        if name == WHOLE:
            checked.append("the answer")
        else:
            checked.append(f"the field {name}")
    if not (proposal.classes or proposal.quoted or proposal.has_prose):
        checked.append("the logged values")
    if proposal.has_tools:
        checked.append("which tools are called")
    if proposal.has_prose:
        checked.append("that no answer is empty, a refusal or a traceback")
    yield f"It checks {'; '.join(checked)}."
    if proposal.outliers:
        share = percent(proposal.outliers)
        yield f"{share} of the logged answers break the contract, so the gate allows for some."
    if proposal.has_prose:
        yield "Nothing checks what the prose says."


def _about_target(draft: SuiteDraft, model: str | None) -> Iterator[str]:
    prompt, logged_model = draft.sample.prompt, draft.sample.model
    if not model:
        yield "app.py is a stand-in that repeats the logged answers: call your application there."
    if prompt:
        yield "prompts/v1.md is the system prompt of the log's latest week."
        if prompt.share < 1:
            yield f"It was sent in {percent(prompt.share)} of that week's executions."
        if prompt.is_masked:
            yield "Parts of it are masked: put back those that are not personal."
    elif model:
        yield "The log has no system prompt, so put your own in prompts/v1.md."
    if logged_model:
        yield f"The log's model is {logged_model}."
    if model and logged_model and not _is_same_model(model, logged_model):
        yield f"The suite's is {model}, which may answer otherwise."
    if model and draft.proposal.has_tools:
        yield "tools.json has only the logged names and arguments: put in your own definitions."


def _is_same_model(named: str, logged: str) -> bool:
    return named.rpartition("/")[2] == logged.rpartition("/")[2]
