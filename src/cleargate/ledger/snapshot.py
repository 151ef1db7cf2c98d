"""The one reader of what went to production, and of what stands in the way of that."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Generic, TypeVar

from cleargate.errors import CleargateError
from cleargate.gate.result import Verdict
from cleargate.ledger import kinds
from cleargate.ledger.holds import Hold, HoldRecord, HoldRelease, ReviewOutline, Reviews, hold_of
from cleargate.limits import MB
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity
from cleargate.model.record import Record, new_id
from cleargate.model.release import Approval, Block, Deployment, Erasure, EventRecord, Withdrawal
from cleargate.model.value import value_class
from cleargate.store import Store

CLOCK_SKEW = timedelta(hours=1)
INDEXES = "indexes"
_MOST_RECORDS = 16  # that are read singly before a new index is worth its writing
_MOST_BYTES = MB
_MOST_CALLS = 2000  # of a new run that the next command should not have to read whole

R = TypeVar("R", bound=Record)


@value_class
class BaselineOutline:
    """The baseline that a run was compared with."""

    prompt_version: str | None
    run_id: str
    fingerprints: Identity
    digest: str | None = None


@value_class
class UsageOutline:
    cost: float | None = None


class RunOutline(Record):
    """The part of a stored run by which it is found. It has the fields of a `Run` of these names,
    and is read from the same file."""

    run_id: str
    kind: str
    prompt_version: str | None
    verdict: Verdict
    cannot_ship: tuple[str, ...]
    calls: int
    started_at: datetime
    usage: UsageOutline
    fingerprints: Identity
    baseline: BaselineOutline | None

    @property
    def is_full(self) -> bool:
        """Whether it has a verdict on the whole suite, from fresh answers."""
        return not self.cannot_ship and self.verdict is not Verdict.INCOMPLETE


class Ledger:
    """Each kind of record is listed once, when it is first needed, and never again. Records do not
    change, so whatever is worked out from one ledger gives the same answer every time."""

    def __init__(self, store: Store, new_run: RunOutline | None = None) -> None:
        """`new_run` has just been stored by this process, and need not be read back."""
        self.store = store
        self._known_runs = {new_run.run_id: new_run} if new_run else {}
        self._listed: dict[str, list[str]] = {}

    def _names(self, kind: str) -> list[str]:
        if kind not in self._listed:
            self._listed[kind] = self.store.names(kind)
        return self._listed[kind]

    def _read(self, kind: str, model: type[R]) -> dict[str, R]:
        return _read_all(self.store, kind, model, self._names(kind))

    @cached_property
    def named_deployments(self) -> Mapping[str, Deployment]:
        return self._read(kinds.DEPLOYMENTS, Deployment)

    @cached_property
    def deployments(self) -> list[Deployment]:
        """Oldest first. People know each by its number in this list, from 1."""
        return list(self.named_deployments.values())

    @property
    def live(self) -> Deployment | None:
        return self.deployments[-1] if self.deployments else None

    def name_of(self, deployment: Deployment) -> str:
        return list(self.named_deployments)[self.number_of(deployment) - 1]

    def number_of(self, deployment: Deployment) -> int:
        return self.deployments.index(deployment) + 1

    def live_at(self, time: datetime) -> Deployment | None:
        return next((past for past in reversed(self.deployments) if past.deployed_at <= time), None)

    def was_deployed(self, version: str | None, identity: Identity) -> bool:
        return any(past.is_of(version, identity) for past in self.deployments)

    def live_between(self, start: datetime, end: datetime) -> list[Deployment]:
        """Returns the deployments that were live at any time in the period."""
        begun = [past for past in self.deployments if start < past.deployed_at <= end]
        first = self.live_at(start)
        return [first, *begun] if first else begun

    @cached_property
    def ways_back(self) -> list[Deployment]:
        """The deployments that one rollback after another would go to, nearest first. It omits
        those that a rollback has left or passed over."""
        path: list[Deployment] = []
        for deployment in self.deployments:
            dropped = [deployment]
            if deployment.rollback:
                places = [place for place, past in enumerate(path) if past.is_same_as(deployment)]
                start = max(places, default=-1)
                dropped = path[start:]
            path = [past for past in path if not any(map(past.is_same_as, dropped))]
            path.append(deployment)
        return list(reversed(path[:-1]))

    @cached_property
    def events(self) -> list[EventRecord]:
        """Oldest first."""
        return list(self._read(kinds.EVENTS, EventRecord).values())

    @cached_property
    def last_event(self) -> EventRecord | None:
        """The newest event that a flow has received since the last deployment."""
        since = (event for event in self.events if event.deployment == len(self.deployments))
        arrived = [event for event in since if event.stage == "arrived"]
        return arrived[-1] if arrived else None

    @property
    def announced(self) -> str | None:
        """The version that `last_event` calls live, if it is not the one that was deployed."""
        event, live = self.last_event, self.live
        if event is None or (live and live.version == event.version):
            return None
        return event.version

    @cached_property
    def outlines(self) -> Mapping[str, RunOutline]:
        names = self._names(kinds.RUNS)
        known = self._known_runs
        is_large = any(run.calls >= _MOST_CALLS for run in known.values())
        return _read_all(self.store, kinds.RUNS, RunOutline, names, known, must_index=is_large)

    @cached_property
    def runs(self) -> list[RunOutline]:
        """Newest first. Ids follow the order of writing, but the oldest followed their machine's
        clock, so those that are dated in the future come last."""
        future = datetime.now(UTC) + CLOCK_SKEW

        def is_misdated(run: RunOutline) -> bool:
            return not run.fingerprints.behaviour and run.started_at > future

        newest_first = list(self.outlines.values())[::-1]
        return sorted(newest_first, key=is_misdated)

    def block(self, run_id: str) -> Block | None:
        return self.store.get(kinds.BLOCKS, run_id, Block)

    def blocks(self, may_matter: Callable[[RunOutline], bool]) -> Iterator[Block]:
        """Yields the blocks of the runs that may matter, or that are lost, newest first."""
        for name in reversed(self._names(kinds.BLOCKS)):
            run = self.outlines.get(name)
            if run is not None and not may_matter(run):
                continue
            if block := self.block(name):
                yield block

    @cached_property
    def closed_blocks(self) -> frozenset[str]:
        """The runs whose blocks a deployment has overridden, or recorded as ended."""
        overridden = (id for past in self.deployments for id in past.overridden_runs)
        ended = (block.run_id for past in self.deployments for block in past.ended_blocks)
        return frozenset([*overridden, *ended])

    def approvals(self, run_id: str) -> list[Approval]:
        """Returns the run's approvals that were not withdrawn, oldest first."""
        named = self.named_approvals(run_id)
        return [approval for name, approval in named.items() if not self.withdrawal(name)]

    def named_approvals(self, run_id: str | None = None) -> dict[str, Approval]:
        """Returns every approval of one run, or of all runs, by its name in the store."""
        start = f"{run_id}." if run_id else ""
        names = (name for name in self._names(kinds.APPROVALS) if name.startswith(start))
        approvals = {name: self.store.get(kinds.APPROVALS, name, Approval) for name in names}
        return {name: approval for name, approval in approvals.items() if approval}

    def withdrawal(self, approval_name: str) -> Withdrawal | None:
        if approval_name not in self._names(kinds.WITHDRAWALS):
            return None
        return self.store.get(kinds.WITHDRAWALS, approval_name, Withdrawal)

    @cached_property
    def holds(self) -> list[Hold]:
        """Every hold that was ever set, oldest week first."""
        if not self.placed_holds:
            return []
        holds = []
        released = set(self._names(kinds.HOLD_RELEASES))
        for name, placed in self.placed_holds.items():
            release = None
            if name in released:
                release = self.store.get(kinds.HOLD_RELEASES, name, HoldRelease)
            holds.append(hold_of(name, placed, release, self._reviews, self.deployments))
        return holds

    @cached_property
    def placed_holds(self) -> Mapping[str, HoldRecord]:
        return self._read(kinds.HOLDS, HoldRecord)

    @property
    def active_holds(self) -> list[Hold]:
        return [hold for hold in self.holds if hold.active]

    @cached_property
    def _reviews(self) -> dict[str, ReviewOutline]:
        """The latest review of each execution, by ref."""
        records = self._read(kinds.REVIEWS, Reviews)
        return {review.ref: review for record in records.values() for review in record.decisions}

    @cached_property
    def erasures(self) -> list[Erasure]:
        return list(self._read(kinds.ERASURES, Erasure).values())

    def kept_baselines(self) -> Iterator[Baseline]:
        """Yields the copies of baseline files, newest first. Each is read when it is reached."""
        for name in reversed(self._names(kinds.BASELINES)):
            if baseline := self.store.get(kinds.BASELINES, name, Baseline):
                yield baseline

    def baseline_name(self, deployment: Deployment) -> str | None:
        """Returns the name of the copy of a deployment's own baseline, if it has had one. The name
        ends with the start of its digest."""
        start = f"{self.name_of(deployment)}."
        names = [name for name in self._names(kinds.LIVE_BASELINES) if name.startswith(start)]
        return names[-1].removeprefix(start) if names else None

    def baseline_of(self, deployment: Deployment) -> Baseline | None:
        name = self.baseline_name(deployment)
        return self.store.get(kinds.BASELINES, name, Baseline) if name else None

    @cached_property
    def live_baseline(self) -> Baseline | None:
        return self.baseline_of(self.live) if self.live else None

    def is_live_baseline(self, baseline: Baseline) -> bool:
        name = self.baseline_name(self.live) if self.live else None
        return name is not None and baseline.digest().startswith(name.rpartition(".")[2])


class _Index(Record, Generic[R]):
    records: dict[str, R]


def _read_all(
    store: Store,
    kind: str,
    model: type[R],
    names: Sequence[str],
    known: Mapping[str, R] = {},
    *,
    must_index: bool = False,
) -> dict[str, R]:
    """Returns the records of these names, in their order. `known` ones are not read.

    A record never changes, so the store keeps a copy of all that have been read in one file, and
    many take about as long as a few. That index is only a cache: any command may write a newer one,
    and it is safe to delete.
    """
    indexes = [name for name in store.names(INDEXES) if name.startswith(f"{kind}.")]
    records = {**_indexed(store, indexes, model), **known}
    unread = [name for name in names if name not in records]
    size = 0
    for name in unread:
        if data := store.get_bytes(kind, f"{name}.json"):
            records[name] = store.parsed(data, kind, name, model)
            size += len(data)
    records = {name: records[name] for name in names if name in records}
    if must_index or len(unread) >= _MOST_RECORDS or size >= _MOST_BYTES:
        with suppress(CleargateError):  # a store that may only be read is merely slower
            index = _index_of(model).model_construct(records=records)
            store.put(INDEXES, f"{kind}.{new_id()}", index)
            for name in indexes:
                store.discard(INDEXES, name)
    return records


def _index_of(model: type[R]) -> type[_Index[R]]:
    return _Index[model]  # type: ignore[valid-type]


def _indexed(store: Store, indexes: Sequence[str], model: type[R]) -> Mapping[str, R]:
    """Returns the records in the newest index; none if that is damaged, or was just replaced."""
    if not indexes:
        return {}
    with suppress(CleargateError):
        if index := store.get(INDEXES, indexes[-1], _index_of(model)):
            return index.records
    return {}
