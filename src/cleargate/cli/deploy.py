"""`cleargate deploy`."""

from typing import Annotated

from typer import Option

from cleargate.cli import options as flags


def deploy(
    suite: flags.Suite,
    prompt: flags.Prompt = None,
    override_by: Annotated[
        str | None, Option(metavar="NAME", help="Who ships it although it is BLOCKED.")
    ] = None,
    reason: Annotated[str | None, Option(metavar="TEXT", help="Why, for an override.")] = None,
    form: Annotated[
        bool, Option("--form", help="If it needs approval, wait for a form in Prefect.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say whether it may ship; record and send nothing.")
    ] = False,
) -> int:
    """Record that a version ships, if a full CLEAR run allows it, and send the event.

    Example: cleargate deploy my-suite --prompt v2
    """
    from cleargate.deploy import shipping
    from cleargate.deploy.approvals import awaiting_approval
    from cleargate.deploy.candidate import load_candidate
    from cleargate.deploy.event import event_of, send
    from cleargate.deploy.records import live
    from cleargate.reports.terminal import Terminal

    out, override = Terminal(), shipping.read_override(override_by, reason)
    candidate = load_candidate(suite, prompt)
    evidence = shipping.evidence_for(candidate)
    shipping.require_unblocked(candidate, evidence, override)
    if form and not dry_run and awaiting_approval(candidate.suite.store, evidence.run):
        from cleargate.flows.ask import ask_approval

        ask_approval(candidate.suite, evidence.run, out.line)
        candidate = load_candidate(suite, prompt)  # the files and the store may have moved on
        evidence = shipping.evidence_for(candidate)
    deployment, run = shipping.decide(candidate, evidence, override), evidence.run
    word, before = "MAY SHIP", live(candidate.suite.store)
    if not dry_run:
        word = "DEPLOYED" if shipping.record(candidate, deployment) else "ALREADY LIVE"
    out.banner(word, "warn" if evidence.blocks else "good", candidate.subject)
    out.line(f"Run {run.run_id} is {run.verdict}: {run.summary}.")
    if before and before.version != deployment.version:  # a forgotten --prompt is a rollback
        out.line(f"It {'would replace' if dry_run else 'replaces'} {before.version}.")
    if deployment.approved_by:
        out.line(f"Approved by {', '.join(deployment.approved_by)}.")
    if by := deployment.override_authorized_by:
        out.line(f"BLOCKED, and overridden by {by}: {deployment.override_reason}", "yellow")
    elif override:
        out.line("Nothing blocks it, so no override is recorded.")
    for line in shipping.cautions(candidate, evidence):
        out.line(line, "yellow")
    if dry_run:
        return 0
    try:
        out.line(send(event_of(candidate.suite.name, deployment), candidate.suite.environment))
    finally:
        out.line()
        out.line("Left to do", "bold")
        for number, line in enumerate(shipping.left_to_do(candidate), 1):
            out.line(f"{number}. {line}", indent=2)
    return 0
