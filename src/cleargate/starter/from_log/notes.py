"""What a user is told about a suite that was made from a log."""

from collections.abc import Iterator

from cleargate.errors import some
from cleargate.model.text import percent, plural
from cleargate.starter.from_log.texts import UNVERIFIED, Draft
from cleargate.suite.checks.matchers import WHOLE


def notes_on(draft: Draft, model: str | None) -> list[str]:
    """Returns the sentences, a few to a line. `model` is the one that the user named."""
    lines = [_sample(draft), _columns(draft), _checks(draft), _target(draft, model)]
    return [*(" ".join(sentences) for sentences in lines), UNVERIFIED]


def _sample(draft: Draft) -> Iterator[str]:
    drawn = draft.drawn
    source = plural(drawn.in_log, "execution")
    if drawn.count < drawn.in_log:
        source = f"a random {drawn.count:,} of {source}"
    yield f"It chose {plural(len(draft.proposal.cases), 'fixture')} from {source}."
    if drawn.left_out:
        counts = [plural(count, noun) for noun, count in sorted(drawn.left_out.items())]
        yield f"Left out: {some(counts)}."
    if drawn.unreadable:
        yield f"{plural(drawn.unreadable, 'row')} could not be read: `cleargate drift` says why."


def _columns(draft: Draft) -> Iterator[str]:
    columns = draft.columns
    if columns.format:
        yield f"The log holds traces, in the format {columns.format}."
    else:
        yield (
            f"The input is the column {columns.input}, the answer is {columns.output}, "
            f"the time is {columns.time}, and the id is {columns.id}."
        )
    if columns.personal:
        yield f"Masked as personal: {some(columns.personal)}."
    if draft.log.resolve().is_relative_to(draft.folder.resolve()):
        yield "The log lies in this folder and is not masked, so keep it out of git."


def _checks(draft: Draft) -> Iterator[str]:
    proposal = draft.proposal
    checked = []
    if proposal.contract:
        checked.append("a contract for the JSON")
    for name in (*proposal.classes, *proposal.quoted):
        checked.append("the answer" if name == WHOLE else f"the field {name}")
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


def _target(draft: Draft, model: str | None) -> Iterator[str]:
    prompt, logged_model = draft.drawn.prompt, draft.drawn.model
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
