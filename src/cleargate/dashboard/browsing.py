"""The pages that only read: history, a run, two runs, flaky fixtures, drift, and the status."""

from collections import Counter

from starlette.exceptions import HTTPException
from starlette.responses import Response

from cleargate.dashboard import flaky, trends
from cleargate.dashboard.pages import Visit
from cleargate.dashboard.pair import pair_values
from cleargate.errors import InputError
from cleargate.monitor.drift.history import latest_report, reported_weeks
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
    try:
        standing = status(visit.pages.suite)
    except InputError as error:
        standing, faults = None, list(dict.fromkeys([str(error), *faults]))
    return visit.page(
        "overview.html",
        standing=standing,
        hold_line=hold_line,
        faults=faults,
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
    briefs = visit.pages.history.read().briefs
    ids = [one.run_id for one in briefs]
    if len(ids) < 2:
        empty = {"heading": "Compare", "message": "The store needs two runs to compare."}
        return visit.page("message.html", **empty)
    b = _run(visit, visit.field("b") or ids[0])
    older = [one.run_id for one in briefs if one.run_id < b.run_id and one.whole]
    a = _run(visit, visit.field("a") or next(id for id in (*older, *ids) if id != b.run_id))
    chosen = (a.run_id, b.run_id)
    choices = [one for n, one in enumerate(briefs) if n < MOST_CHOICES or one.run_id in chosen]
    return visit.page("pair.html", choices=choices, **pair_values(visit.pages.store, a, b))


def flakiest(visit: Visit) -> Response:
    briefs = flaky.evidence(visit.pages.history.read().briefs)
    found = flaky.flakiest([(one, visit.pages.tallies(one.run_id)) for one in briefs])
    return visit.page("flaky.html", found=found, runs=len(briefs), most=MOST_FLAKY)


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
