"""What happened to a suite's production, and what was live at any time."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import field, replace
from datetime import UTC, date, datetime, time
from typing import Literal

from cleargate.errors import InputError, short_list
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import RUNS
from cleargate.model.baseline import Acceptance
from cleargate.model.identity import Identity, in_words
from cleargate.model.record import Record
from cleargate.model.release import Deployment
from cleargate.model.text import plural
from cleargate.model.value import value_class
from cleargate.monitor.drift.history import ACKNOWLEDGEMENTS
from cleargate.monitor.drift.summary import Acknowledgement
from cleargate.monitor.drift.weeks import week_of
from cleargate.monitor.review.accuracy import Share, accuracy
from cleargate.runs.baseline_file import readable_baseline
from cleargate.runs.figures import telling_figures
from cleargate.runs.run import Run
from cleargate.suite.load import Suite

Kind = Literal[
    "approval",
    "withdrawal",
    "acceptance",
    "expectation",
    "override",
    "release",
    "rollback",
    "hold",
    "hold_ended",
    "acknowledgement",
    "forget",
    "prune",
]


@value_class
class Event:
    at: datetime
    kind: Kind
    version: str | None = None
    by: str | None = None
    reason: str | None = None
    run_id: str | None = None
    changes: tuple[str, ...] = ()
    """What it changed, as clauses."""
    deployment: int | None = None
    """The number of the deployment that it belongs to."""


@value_class
class LiveThen:
    version: str
    deployment: int
    deployed_at: datetime
    by: str | None
    reason: str | None
    run_id: str | None
    model: str | None
    commit: str | None
    """None if the release had changes that were not committed."""
    approved_by: tuple[str, ...]
    override_authorized_by: str | None


@value_class
class ScoreChange:
    """A score or mean mark, in the runs of the period's first and last live versions."""

    name: str
    is_mark: bool
    start: float | None
    end: float | None


@value_class
class Totals:
    events: dict[str, int] = field(default_factory=dict)
    scores: tuple[ScoreChange, ...] = ()
    accuracy: Share | None = None
    """By the reviews of the weeks that the period touches."""
    runs: int = 0
    calls: int = 0
    cost: float | None = None
    """In US dollars, of the runs whose cost is known."""
    runs_without_cost: int = 0


class History(Record):
    suite: str
    since: datetime | None
    at: datetime
    live: LiveThen | None
    events: tuple[Event, ...]
    """Oldest first."""
    totals: Totals


def read_time(written: str, suite: Suite, flag: str, time_of_day: time) -> datetime:
    """Returns the moment that a flag names. A date gets `time_of_day`, in the suite's zone."""
    text = written.strip().upper().replace("/", "-").removesuffix(" UTC")
    try:
        if len(text) <= len("2026-W50-1"):
            moment = datetime.combine(date.fromisoformat(text), time_of_day)
        else:
            moment = datetime.fromisoformat(text)
        if moment.tzinfo is None:
            zone = UTC if written.strip().upper().endswith(" UTC") else suite.zone
            moment = moment.replace(tzinfo=zone)
        return moment.astimezone(UTC)
    except (ValueError, OverflowError):
        fix = "Put the year first, as in 2026-12-01 or 2026-12-01T14:30."
        raise InputError(f"{flag} is {written[:40]!r}, which is no date.", fix) from None


def history(suite: Suite, since: datetime | None = None, at: datetime | None = None) -> History:
    """Returns the events of a period, its totals, and what was live at its end."""
    if since and at and since > at:
        raise InputError("--since is later than --at.", "Swap them.")
    ledger = Ledger(suite.store)

    def is_within(moment: datetime) -> bool:
        return (since is None or since <= moment) and (at is None or moment <= at)

    events = events_of(suite, ledger, is_within)
    last = ledger.live_at(at) if at else ledger.live
    first = ledger.live_at(since) if since else None
    if last and not first:
        first = ledger.deployments[0]
    runs = [run for run in ledger.runs if is_within(run.started_at)]
    costs = [run.usage.cost for run in runs if run.usage.cost is not None]
    totals = Totals(
        events=dict(Counter(event.kind for event in events)),
        scores=tuple(_score_changes(_run_of(ledger, first), _run_of(ledger, last))),
        accuracy=accuracy(suite, None, _week_of(since, suite), _week_of(at, suite)).overall,
        runs=len(runs),
        calls=sum(run.calls for run in runs),
        cost=sum(costs) if costs else None,
        runs_without_cost=sum(run.usage.cost is None and run.calls > 0 for run in runs),
    )
    return History(
        suite=suite.name,
        since=since,
        at=at or datetime.now(UTC),
        live=_live_then(ledger, last),
        events=tuple(events),
        totals=totals,
    )


def events_of(
    suite: Suite, ledger: Ledger, is_within: Callable[[datetime], bool] = lambda moment: True
) -> list[Event]:
    """Returns the events of a period, oldest first."""
    events = [
        *_deployment_events(ledger, is_within),
        *_approval_events(ledger),
        *_acceptance_events(suite, ledger),
        *_hold_events(ledger),
        *_acknowledgement_events(suite, ledger),
        *_erasure_events(ledger),
    ]
    return sorted((event for event in events if is_within(event.at)), key=lambda event: event.at)


def _week_of(moment: datetime | None, suite: Suite) -> str | None:
    if moment is None:
        return None
    return week_of(moment.astimezone(suite.zone).date())


def _run_of(ledger: Ledger, deployment: Deployment | None) -> Run | None:
    if deployment is None or deployment.run_id is None:
        return None
    return ledger.store.get(RUNS, deployment.run_id, Run)


def _signature(deployment: Deployment) -> tuple[str | None, str | None]:
    """Returns who made it, and why. Older records name only rollbacks and overrides."""
    if deployment.rollback:
        return deployment.rollback.by, deployment.rollback.reason
    by = deployment.by or deployment.override_authorized_by
    return by, deployment.reason or deployment.override_reason


def _live_then(ledger: Ledger, deployment: Deployment | None) -> LiveThen | None:
    if deployment is None:
        return None
    return LiveThen(
        deployment.version,
        ledger.number_of(deployment),
        deployment.deployed_at,
        *_signature(deployment),
        run_id=deployment.run_id,
        model=deployment.fingerprints.model if deployment.fingerprints else None,
        commit=deployment.commit if deployment.was_committed else None,
        approved_by=deployment.approved_by,
        override_authorized_by=deployment.override_authorized_by,
    )


def _deployment_events(ledger: Ledger, is_within: Callable[[datetime], bool]) -> Iterator[Event]:
    earlier = None
    for number, deployment in enumerate(ledger.deployments, 1):
        if is_within(deployment.deployed_at):
            yield from _events_of_deployment(ledger, deployment, number, earlier)
        earlier = deployment


def _events_of_deployment(
    ledger: Ledger, deployment: Deployment, number: int, earlier: Deployment | None
) -> Iterator[Event]:
    event = Event(
        deployment.deployed_at,
        "rollback" if deployment.rollback else "release",
        deployment.version,
        *_signature(deployment),
        run_id=deployment.run_id,
        deployment=number,
    )
    if earlier:
        tests = tuple(_changed_tests(ledger, earlier, deployment))
        if tests and not deployment.rollback:
            yield replace(event, kind="expectation", changes=tests)
    if by := deployment.override_authorized_by:
        blocks = (ledger.block(run_id) for run_id in deployment.overridden_runs)
        failures = tuple(dict.fromkeys(block.failures[0].text for block in blocks if block))
        reason = deployment.override_reason
        yield replace(event, kind="override", by=by, reason=reason, changes=failures)
    yield replace(event, changes=tuple(changed_behaviour(earlier, deployment)))


def changed_behaviour(earlier: Deployment | None, deployment: Deployment) -> Iterator[str]:
    """Yields a clause for each thing in which a deployment differs from the one before it."""
    then = earlier.fingerprints if earlier else None
    now = deployment.fingerprints
    if earlier and earlier.version != deployment.version:
        yield f"the version: {earlier.version} → {deployment.version}"
    if now and now.model and not then:
        yield f"the model: {now.model}"
    if not (then and now):
        return
    if then.model != now.model:
        yield f"the model: {then.model} → {now.model}"
    for name in sorted({*then.params, *now.params}):
        if then.params.get(name) != now.params.get(name):
            yield f"{name}: {_shown(then, name)} → {_shown(now, name)}"
    covered_above = ("prompt", "version", "model", "params", "settings")
    changes = [*now.behaviour_changes(then), *now.location_changes(then)]
    if others := [name for name in changes if name.partition(".")[0] not in covered_above]:
        yield in_words(others, 10)


def _shown(identity: Identity, parameter: str) -> str:
    if parameter not in identity.params:
        return "unset"
    return json.dumps(identity.params[parameter])[:80]


def _changed_tests(ledger: Ledger, earlier: Deployment, deployment: Deployment) -> Iterator[str]:
    then, now = earlier.fingerprints, deployment.fingerprints
    if not (then and now):
        return
    changes = now.judging_changes(then)
    if "fixtures" in changes:
        before, after = _run_of(ledger, earlier), _run_of(ledger, deployment)
        if before and after:
            yield from _changed_cases(before, after)
        else:
            yield "the fixtures"
    names = sorted({*then.checks, *now.checks})
    if checks := [name for name in names if then.checks.get(name) != now.checks.get(name)]:
        yield f"the checks {short_list(checks, 10)}"
    if others := [name for name in changes if name not in ("fixtures", "checks")]:
        yield in_words(others, 10)


def _changed_cases(before: Run, after: Run) -> Iterator[str]:
    old = {result.id: result for result in before.fixtures}
    new = {result.id: result for result in after.fixtures}
    for id in sorted(old.keys() & new.keys()):
        if old[id].expected != new[id].expected and not new[id].dataset:
            yield f"{id} expects {new[id].expected}, not {old[id].expected}"
    changed = [new[id] for id in new if id in old and old[id].fingerprint != new[id].fingerprint]
    # A fixture that expects something else has its own clause, above.
    edited = [
        result for result in changed if result.dataset or old[result.id].expected == result.expected
    ]
    added = [result for id, result in new.items() if id not in old]
    removed = [result for id, result in old.items() if id not in new]
    for verb, results in (("edited", edited), ("added", added), ("removed", removed)):
        if ids := [result.id for result in results if not result.dataset]:
            yield f"{verb} {short_list(ids, 10)}"
        rows_by_dataset = Counter(result.dataset for result in results if result.dataset)
        for dataset, rows in rows_by_dataset.items():
            yield f"{verb} {plural(rows, 'row')} of {dataset}"


def _approval_events(ledger: Ledger) -> Iterator[Event]:
    for name, approval in ledger.named_approvals().items():
        run = ledger.outlines.get(approval.run_id)
        covered = []
        if approval.fixtures:
            covered.append(f"approved {short_list(approval.fixtures, 10)}")
        if approval.signs_off:
            covered.append("signed off the release")
        approved = Event(
            approval.approved_at,
            "approval",
            version=run.prompt_version if run else None,
            by=approval.approved_by,
            reason=approval.note or None,
            run_id=approval.run_id,
            changes=tuple(covered),
        )
        yield approved
        if withdrawal := ledger.withdrawal(name):
            yield replace(
                approved,
                at=withdrawal.at,
                kind="withdrawal",
                by=withdrawal.by,
                reason=withdrawal.reason or None,
                changes=(f"withdrew the approval of {approval.approved_by}",),
            )


def _acceptance_events(suite: Suite, ledger: Ledger) -> Iterator[Event]:
    for accepted in _acceptances(suite, ledger):
        yield Event(
            accepted.at,
            "acceptance",
            accepted.version,
            accepted.by,
            accepted.reason,
            accepted.run_id,
            changes=accepted.fell,
        )


def _hold_events(ledger: Ledger) -> Iterator[Event]:
    for hold in ledger.holds:
        week = (f"the week {hold.week}",)
        yield Event(hold.at, "hold", _version_at(ledger, hold.at), reason=hold.reason, changes=week)
        if not hold.ended_at:
            continue
        if hold.release:
            by, reason = hold.release.by, hold.release.reason
        elif hold.confirmed:
            by, reason = None, "the version was replaced"
        else:
            by, reason = None, "its executions were reviewed"
        version = _version_at(ledger, hold.ended_at)
        yield Event(hold.ended_at, "hold_ended", version, by, reason, changes=week)


def _acknowledgement_events(suite: Suite, ledger: Ledger) -> Iterator[Event]:
    for record in suite.store.all(ACKNOWLEDGEMENTS, Acknowledgement):
        week = (f"the drift of {record.week}",)
        version = _version_at(ledger, record.at)
        yield Event(record.at, "acknowledgement", version, record.by, record.reason, changes=week)


def _erasure_events(ledger: Ledger) -> Iterator[Event]:
    for erasure in ledger.erasures:
        files = (f"{plural(erasure.files, 'file')} of the store",)
        yield Event(erasure.at, erasure.kind, by=erasure.by, reason=erasure.reason, changes=files)


def _version_at(ledger: Ledger, moment: datetime) -> str | None:
    live = ledger.live_at(moment)
    return live.version if live else None


def _acceptances(suite: Suite, ledger: Ledger) -> list[Acceptance]:
    """Returns each acceptance once. The store's copy wins, as an erasure may have changed it."""
    in_file = readable_baseline(suite)
    baselines = list(ledger.kept_baselines())
    if in_file:
        baselines.append(in_file)
    by_time: dict[datetime, Acceptance] = {}
    for baseline in baselines:
        for accepted in baseline.accepted:
            by_time.setdefault(accepted.at, accepted)
    return list(by_time.values())


def _score_changes(first: Run | None, last: Run | None) -> Iterator[ScoreChange]:
    start, end = _figures(first), _figures(last)
    for key in dict.fromkeys([*end, *start]):
        yield ScoreChange(*key, start.get(key), end.get(key))


def _figures(run: Run | None) -> dict[tuple[str, bool], float | None]:
    """Returns a run's scores and mean marks, by their name and whether they are marks."""
    if run is None:
        return {}
    figures = {}
    for figure in telling_figures(run):
        kind, _, name = figure.key.partition(".")
        if kind in ("score", "mark") and not isinstance(figure.value, str):
            figures[name, kind == "mark"] = figure.value
    return figures
