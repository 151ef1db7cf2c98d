"""Pause → a person fills in the form in Prefect → record the approval."""

from contextlib import suppress

from prefect import flow
from prefect.client.schemas.objects import State
from prefect.flow_runs import pause_flow_run
from prefect.input import RunInput
from prefect.states import Completed
from pydantic import Field

from cleargate.errors import InputError, Refusal
from cleargate.flows.labels import label_run
from cleargate.ledger import Ledger
from cleargate.model.signature import person
from cleargate.release.approvals import awaiting_approval, needs_sign_off
from cleargate.reports.markdown import escape
from cleargate.reports.views.approval import approval_sections, sample_of
from cleargate.runs.run import find_run
from cleargate.suite.load import load_suite
from cleargate.tasks.deployment import record_approval
from cleargate.tasks.step import load_secret_blocks, quote

HOURS = 24
_POLL_SECONDS = 1
_LISTED = 50


class Form(RunInput):
    name: str = Field(title="Your name")
    approve: bool = Field(title="Approve all of these", default=False)
    note: str = ""


@flow(name="approval", persist_result=False)
def approval(suite: str, run_id: str) -> State[None]:
    """Ask for a run's approval or sign-off. Ends as Approved, or as Declined with who declined.

    Args:
        suite: The path of the suite's file or folder.
        run_id: The id of the stored run that needs approval.
    """
    load_secret_blocks()
    loaded = load_suite(suite)
    store = loaded.store
    run = find_run(store, run_id)
    label_run("approval", run.suite, run.prompt_version)
    ledger = Ledger(store)
    waiting, signing = awaiting_approval(ledger, run), needs_sign_off(loaded, ledger)
    lines = []
    if waiting:
        lines.append(f"{run.subject} needs approval for {len(waiting):,} of its fixtures.")
    if signing:
        lines.append(f"{run.subject} needs the sign-off of someone other than who releases it.")
    for section in approval_sections(waiting[:_LISTED], sample_of(store, run) if signing else ()):
        if section.filled:
            lines += [section.title, *map(str, section.filled)]
    problem: list[str] = []
    while True:
        text = "\n\n".join(map(escape, [*problem, *lines]))
        answer = pause_flow_run(
            wait_for_input=Form.with_initial_data(description=text),
            timeout=HOURS * 3600,
            poll_interval=_POLL_SECONDS,
        )
        try:
            by = person(answer.name)
            break
        except InputError as error:
            problem = [f"{error.cause} {error.fix}"]
    if not answer.approve:
        declined = f"{by} declined" + (f": {answer.note}" if answer.note.strip() else ".")
        return Completed(name="Declined", message=declined)
    with suppress(Refusal):  # someone may have approved by command meanwhile
        record_approval(quote(loaded), quote(run), by, answer.note)
    return Completed(name="Approved", message=f"{by} approved {run.subject}.")
