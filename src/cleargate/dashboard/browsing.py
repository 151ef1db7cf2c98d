"""The pages that show one stored result each, the flaky fixtures, and the status."""

from collections.abc import Iterable
from dataclasses import replace

from starlette.exceptions import HTTPException
from starlette.responses import Response

from cleargate.dashboard.briefs import Brief, readable
from cleargate.dashboard.flaky import flaky_report
from cleargate.dashboard.pages import Visit
from cleargate.dashboard.pair import pair_report
from cleargate.dashboard.results import result_report
from cleargate.ledger import Ledger
from cleargate.monitor.drift.history import report_as_of_now, reported_weeks
from cleargate.monitor.history import changed_behaviour, history
from cleargate.monitor.status import status
from cleargate.release.advice import advised_today
from cleargate.release.production import production
from cleargate.reports.report import Link
from cleargate.reports.views.drift import drift_report
from cleargate.reports.views.history import history_report
from cleargate.reports.views.release import deployment_report
from cleargate.reports.views.run import run_report
from cleargate.runs.results import RESULTS, StoredResult
from cleargate.runs.run import KIND, Run, find_run

MOST_CHOICES = 500


def one_run(visit: Visit) -> Response:
    """A run that was made for a wobble or a comparison opens as that."""
    id = visit.request.path_params["id"]
    made_for = (result for result in visit.pages.results.read([]) if id in result.run_ids)
    if result := next(made_for, None):
        return _result(visit, result.name)
    return answers(visit)


def answers(visit: Visit) -> Response:
    run = advised_today(_run(visit, visit.request.path_params["id"]), visit.pages.suite)
    beside = Link("Beside another run", f"/compare?b={run.run_id}")
    return visit.report(run_report(run, visit.pages.store), actions=[beside])


def one_result(visit: Visit) -> Response:
    return _result(visit, visit.request.path_params["id"])


def _result(visit: Visit, name: str) -> Response:
    stored = visit.pages.store.get(RESULTS, name, StoredResult)
    if stored is None:
        raise HTTPException(404, f"The store has no result {name[:80]}.")
    return visit.report(result_report(stored, name, visit.pages.suite))


def one_release(visit: Visit) -> Response:
    ledger, number = Ledger(visit.pages.store), visit.request.path_params["number"]
    numbers = [str(place) for place in range(1, len(ledger.deployments) + 1)]
    if number not in numbers:
        raise HTTPException(404, f"There is no deployment {number[:20]}.")
    *earlier, deployment = ledger.deployments[: int(number)]
    changes = changed_behaviour(earlier[-1] if earlier else None, deployment)
    said = [f"It changed {change}." for change in changes] if earlier else []
    report = deployment_report(visit.pages.suite, ledger, deployment, said)
    about = f"Deployment {number}, of {deployment.deployed_at:%F %R %Z}"
    actions = [Link("Its run", f"/runs/{deployment.run_id}")] if deployment.run_id else []
    return visit.report(replace(report, context=about), actions=actions)


def whole_history(visit: Visit) -> Response:
    suite = visit.pages.suite
    return visit.report(history_report(history(suite), suite.zone))


def two_runs(visit: Visit) -> Response:
    """By default, the newest run and the full run before it."""
    listed = visit.pages.briefs.read()
    briefs, faults = listed.briefs, list(listed.faults)

    def chosen(field: str, defaults: Iterable[Brief]) -> Run | None:
        if id := visit.field(field):
            return _run(visit, id)
        return next((run for _, run in readable(defaults, visit.pages.run, faults)), None)

    first, second = None, chosen("b", briefs)
    if second:
        others = [brief for brief in briefs if brief.run_id != second.run_id]
        others.sort(key=lambda brief: brief.run_id > second.run_id or not brief.whole)
        first = chosen("a", others)
    if first is None or second is None:
        message = "It takes two runs to compare. Each run that you make is kept."
        command = f"cleargate run {visit.pages.suite.argument}"
        return visit.page(
            "message.html", heading="Compare", message=message, command=command, faults=faults
        )
    ids = {"a": first.run_id, "b": second.run_id}
    choices = [*briefs[:MOST_CHOICES]]
    choices += (brief for brief in briefs[MOST_CHOICES:] if brief.run_id in ids.values())
    actions = [Link(f"Run {name.upper()}", f"/runs/{id}") for name, id in ids.items()]
    report = pair_report(visit.pages.store, first, second)
    return visit.report(
        report, "pair.html", actions=actions, faults=faults, choices=choices, chosen=ids
    )


def flakiest(visit: Visit) -> Response:
    listed = visit.pages.briefs.read()
    report = flaky_report(listed.briefs, visit.pages.suite.argument)
    return visit.report(report, faults=listed.faults)


def drift(visit: Visit) -> Response:
    suite, name = visit.pages.suite, visit.field("week")
    week = report_as_of_now(suite.store, name or None)
    if week is None and name:
        raise HTTPException(404, f"The store has no drift report on {name[:20]}.")
    if week is None:
        command = f"cleargate drift {suite.argument} --executions PATH"
        return visit.page(
            "message.html", heading="Drift", message="No week has been checked.", command=command
        )
    names = reported_weeks(suite.store)
    report = drift_report(week, suite, production(Ledger(suite.store)))
    if week.week != names[0]:  # what to do is for the newest week to say
        report = replace(report, steps=[])
    tabs = [Link(name, f"/drift?week={name}", name == week.week) for name in names]
    return visit.report(report, tabs=tabs)


def status_json(visit: Visit) -> Response:
    return Response(status(visit.pages.suite).model_dump_json(), media_type="application/json")


def ping(visit: Visit) -> Response:
    """A form asks this before it is sent."""
    return Response("")


def _run(visit: Visit, id: str) -> Run:
    store = visit.pages.store
    if (run := find_run(store, id) if id == "last" else store.get(KIND, id, Run)) is None:
        raise HTTPException(404, f"The store has no run {id[:80]}.")
    return run
