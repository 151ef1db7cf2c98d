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
from cleargate.model.release import person
from cleargate.release.approvals import awaiting_approval, needs_sign_off
from cleargate.reports.markdown import escape
from cleargate.reports.views.release import approval_sample, approval_sections
from cleargate.runs.run import Run, find_run
from cleargate.suite.load import Suite, load_suite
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
    run = find_run(loaded.store, run_id)
    label_run("approval", run.suite, run.prompt_version)
    lines = _description(loaded, run)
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
        ending = f": {answer.note}" if answer.note.strip() else "."
        return Completed(name="Declined", message=f"{by} declined{ending}")
    with suppress(Refusal):  # someone may have approved by command meanwhile
        record_approval(quote(loaded), quote(run), by, answer.note)
    return Completed(name="Approved", message=f"{by} approved {run.subject}.")


def _description(suite: Suite, run: Run) -> list[str]:
    """Returns the paragraphs that tell the reader of the form what is to be approved."""
    ledger = Ledger(suite.store)
    waiting, signing = awaiting_approval(ledger, run), needs_sign_off(suite, ledger)
    lines = []
    if waiting:
        lines.append(f"{run.subject} needs approval for {len(waiting):,} of its fixtures.")
    if signing:
        lines.append(f"{run.subject} needs the sign-off of someone other than who releases it.")
    sample = approval_sample(suite.store, run) if signing else ()
    for section in approval_sections(waiting[:_LISTED], sample):
        if section.filled:
            lines += [section.title, *map(str, section.filled)]
    return lines
