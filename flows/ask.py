"""Runs the approval flow for the command line, and says where its form is."""

import os
from collections.abc import Callable
from typing import Any

from cleargate.errors import InputError, Outage, Refusal
from cleargate.flows.launch import connected
from cleargate.runs.run import Run
from cleargate.suite.load import Suite


def ask_approval(suite: Suite, run: Run, say: Callable[[str], None]) -> None:
    """Returns once the run is approved."""
    if not os.environ.get("PREFECT_API_URL"):
        mend = "Export PREFECT_API_URL, or approve by command: cleargate approve."
        raise InputError("a form needs a Prefect server, and none is set.", mend)
    with connected():
        from prefect.exceptions import FlowPauseTimeout
        from prefect.settings import get_current_settings

        from cleargate.flows.approval import HOURS, approval

        def point_to_form(flow: Any, flow_run: Any, state: Any) -> None:
            page = f"{get_current_settings().ui_url}/runs/flow-run/{flow_run.id}"
            say(f"Waiting up to {HOURS} hours for approval. Press Resume at {page}")

        asking = approval.with_options(on_running=[point_to_form])
        try:
            state = asking(str(suite.path), run.run_id, return_state=True)
            state.result()
        except FlowPauseTimeout:
            raise Outage("nobody filled in the form in time.", "Ask again.") from None
    if state.name != "Approved":
        raise Refusal(f"{run.subject} was not approved. {state.message}")
