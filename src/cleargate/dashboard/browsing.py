"""The pages that only read: history, a run, two runs, flaky fixtures, drift, and the status."""

from collections import Counter
from collections.abc import Iterable

from starlette.exceptions import HTTPException
from starlette.responses import Response

from cleargate.dashboard import flaky, trends
from cleargate.dashboard.awaiting import awaiting
from cleargate.dashboard.history import Brief, readable
from cleargate.dashboard.pages import Visit
from cleargate.dashboard.pair import pair_values
from cleargate.errors import InputError
from cleargate.monitor.drift.history import latest_report, reported_weeks
from cleargate.monitor.review.holds import holds
from cleargate.monitor.status import status
from cleargate.reports.html.drift import drift_values
from cleargate.reports.html.run import run_values
from cleargate.reports.review_terminal import hold_line
from cleargate.runs.run import KIND, Run, find_run
from cleargate.store.deployments import deployments

PAGE = 25
MOST_FLAKY = 100
MOST_CHOICES = 500


def overview(visit: Visit) -> Response:
    listed, kind = visit.pages.history.read(), visit.field("kind")
    # Drills and comparisons try what was never meant to ship, and would swamp the trends.
    kinds = (kind,) if kind else ("run", "baseline")
    briefs = [one for one in listed.briefs if kind == "all" or one.kind in kinds]
    start, faults = visit.number("from"), list(listed.faults)
    standing, known = None, []
    try:
        known = holds(visit.pages.store)  # first, so that a damaged run cannot hide a hold
        standing = status(visit.pages.suite)
    except InputError as error:
        faults.insert(0, str(error))
    unapproved = [one for one in awaiting(visit.pages, faults) if not one.obstacle]
    return visit.page(
        "overview.html",
        standing=standing,
        hold_line=hold_line,
        holds=known,
        unapproved=unapproved,
        faults=list(dict.fromkeys(faults)),
        kind=kind,
        kinds=Counter(one.kind for one in listed.briefs),
        trends=trends.trends(briefs),
        keys=trends.KEYS,
        charted=min(len(briefs), trends.RUNS),
        briefs=briefs,
        start=start,
        page=PAGE,
    )


def one_run(visit: Visit) -> Response:
    run = _run(visit, visit.request.path_params["id"])
    return visit.page("run.html", **run_values(run, visit.pages.store))


def two_runs(visit: Visit) -> Response:
    """By default, the newest run and the full run before it."""
    listed = visit.pages.history.read()
    briefs, faults = listed.briefs, list(listed.faults)

    def chosen(field: str, defaults: Iterable[Brief]) -> Run | None:
        if id := visit.field(field):
            return _run(visit, id)
        return next((run for _, run in readable(defaults, visit.pages.run, faults)), None)

    b = chosen("b", briefs)
    others = [one for one in briefs if b and one.run_id != b.run_id]
    a = b and chosen("a", sorted(others, key=lambda one: one.run_id > b.run_id or not one.whole))
    if a is None or b is None:
        message = "It takes two runs to compare. Each run that you make is kept."
        command = f"cleargate run {visit.pages.suite.argument}"
        return visit.page(
            "message.html", heading="Compare", message=message, command=command, faults=faults
        )
    ids = (a.run_id, b.run_id)
    choices = [one for n, one in enumerate(briefs) if n < MOST_CHOICES or one.run_id in ids]
    values = pair_values(visit.pages.store, a, b)
    return visit.page("pair.html", choices=choices, faults=faults, **values)


def flakiest(visit: Visit) -> Response:
    listed = visit.pages.history.read()
    faults = list(listed.faults)
    runs = list(readable(flaky.evidence(listed.briefs), visit.pages.tallies, faults))
    found = flaky.flakiest(runs)
    return visit.page("flaky.html", found=found, runs=len(runs), most=MOST_FLAKY, faults=faults)


def drift(visit: Visit) -> Response:
    store, week = visit.pages.store, visit.field("week")
    if (report := latest_report(store, week or None)) is None:
        if week:
            raise HTTPException(404, f"The store has no drift report on {week[:20]}.")
        command = f"cleargate drift {visit.pages.suite.argument} --executions PATH"
        return visit.page(
            "message.html", heading="Drift", message="No week has been checked.", command=command
        )
    weeks = reported_weeks(store)
    return visit.page("week.html", weeks=weeks, **drift_values(report, deployments(store)))


def status_json(visit: Visit) -> Response:
    return Response(status(visit.pages.suite).model_dump_json(), media_type="application/json")


def _run(visit: Visit, id: str) -> Run:
    store = visit.pages.store
    if (run := find_run(store, id) if id == "last" else store.get(KIND, id, Run)) is None:
        raise HTTPException(404, f"The store has no run {id[:80]}.")
    return run
