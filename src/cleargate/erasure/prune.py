"""Drops old answers and inputs. Decisions, counts and whatever a command still needs are kept."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain

from cleargate.erasure.forget import CACHES, drop_indexes
from cleargate.errors import InputError
from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger, kinds
from cleargate.ledger.snapshot import RunOutline
from cleargate.model.record import time_of
from cleargate.model.release import Deployment, Erasure, person, remark
from cleargate.model.value import value_class
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.sample import SAMPLES
from cleargate.monitor.review import queue
from cleargate.monitor.review.decisions import decisions
from cleargate.monitor.review.listing import promoted
from cleargate.release.actor import actor
from cleargate.release.candidate import DAYS
from cleargate.runs.baseline_file import read_baseline
from cleargate.runs.copies import KIND as COPIES
from cleargate.runs.results import RESULTS, result_times
from cleargate.runs.run import Run
from cleargate.runs.stored_draws import ATTACHMENTS, draws_table
from cleargate.runs.stored_draws import KIND as DRAWS
from cleargate.store import Store
from cleargate.suite.load import Suite

_LONGEST = 36_500  # days
_QUOTING: dict[str, object] = {"excerpt": "", "reasons": ["the details were pruned"]}
"""The fields of a case's result that quote its input or its answers, with their blanks."""


@value_class
class Pruned:
    erasure: Erasure
    runs: int
    """How many runs had their answers dropped."""
    in_use: int
    """How many old runs kept their answers."""


def prune(suite: Suite, days: int, by: str | None, reason: str, *, dry_run: bool = False) -> Pruned:
    if not 0 <= days <= _LONGEST:
        raise InputError(f"--older-than is {days}.", f"Give a number of days up to {_LONGEST:,}.")
    store, now = suite.store, datetime.now(UTC)
    ledger, before = Ledger(store), now - timedelta(days=days)
    by = actor(suite) if by is None else person(by)
    run_ids = {file: _run_id_of(file) for file in store.files(DRAWS) if "-" in file}
    old = {id for id in run_ids.values() if _started_at(ledger, id) < before}
    in_use = old & _runs_in_use(suite, ledger, now)
    dropped = old - in_use
    removed = [(DRAWS, file) for file, id in run_ids.items() if id in dropped]
    kept_draws = [file for file, id in run_ids.items() if id not in dropped]
    removed += ((ATTACHMENTS, file) for file in _unused_attachments(store, kept_draws))
    kept_runs = set(run_ids.values()) - dropped
    removed += ((COPIES, f"{name}.json") for name in _unused_copies(suite, ledger, kept_runs))

    def is_old(week: str) -> bool:
        return weeks.start(weeks.shift(week, 1), suite.zone) <= before

    removed += ((SAMPLES, file) for file in store.files(SAMPLES) if is_old(file.partition(".")[0]))
    results = (name for name, time in result_times(store).items() if time < before)
    removed += ((RESULTS, f"{name}.json") for name in results)
    old_batches = [batch for batch in queue.batches(store) if is_old(batch.week)]
    refs = _unneeded_executions(ledger, old_batches)
    rewritten = [*_runs_without_quotes(store, dropped), *_copies_without(store, refs)]
    why = remark(reason) or f"older than {days:,} days"
    files = len(removed) + len(rewritten)
    erasure = Erasure(
        kind="prune", at=now, by=by, reason=why, files=files, refs=tuple(sorted(refs))
    )
    if not dry_run:
        # First, so that no page asks for the review of an execution that has just been emptied.
        store.put(kinds.ERASURES, store.next_id(kinds.ERASURES), erasure)
        for kind, file, data in rewritten:
            store.overwrite(kind, file, data)
        for kind, file in removed:
            store.remove(kind, file)
        drop_indexes(store)
        _prune_this_machine(store, before)
    return Pruned(erasure, len(dropped), len(in_use))


def _run_id_of(file: str) -> str:
    """Returns the id that starts the name of a file of draws: a time, a dash and 4 hex digits."""
    return file[: file.index("-") + 5]


def _started_at(ledger: Ledger, run_id: str) -> datetime:
    run = ledger.outlines.get(run_id)
    return run.started_at if run else time_of(run_id)


def _deployments_in_use(ledger: Ledger) -> list[Deployment]:
    """Returns the live deployment, and the one that a rollback would restore."""
    return [deployment for deployment in (ledger.live, *ledger.ways_back[:1]) if deployment]


def _runs_in_use(suite: Suite, ledger: Ledger, now: datetime) -> set[str]:
    """Returns the runs whose answers a later command may grade again or show for a sign-off."""
    deployments = _deployments_in_use(ledger)
    baselines = [read_baseline(suite), *map(ledger.baseline_of, deployments)]
    ids = {id for baseline in baselines if baseline for id in baseline.drawn_in}
    ids |= {deployment.run_id for deployment in deployments if deployment.run_id}
    for deployment in deployments:
        for run in ledger.runs:
            if deployment.is_of(run.prompt_version, run.fingerprints) and run.kind == "baseline":
                ids.add(run.run_id)
                break
    # The oldest runs are their own blocks.
    oldest = (run for run in ledger.runs if not run.fingerprints.behaviour)
    blocked = {run.run_id for run in oldest if run.verdict is Verdict.BLOCKED}
    ids |= blocked.union(suite.store.names(kinds.BLOCKS)) - ledger.closed_blocks
    shipped = {deployment.run_id for deployment in ledger.deployments}
    newest: dict[tuple[str | None, str], RunOutline] = {}
    for run in ledger.runs:
        if run.is_full and now - run.started_at <= timedelta(days=DAYS):
            newest.setdefault((run.prompt_version, run.fingerprints.key), run)
    return ids | ({run.run_id for run in newest.values()} - shipped)


def _unused_attachments(store: Store, kept_draws: list[str]) -> set[str]:
    unused = set(store.files(ATTACHMENTS))
    for file in kept_draws:
        if not unused:
            break
        inputs = draws_table(store, file.removesuffix(".parquet"))["input"].to_pylist()
        unused -= set(re.findall(r"[0-9a-f]{64}", " ".join(filter(None, inputs))))
    return unused


def _unused_copies(suite: Suite, ledger: Ledger, kept_runs: set[str]) -> set[str]:
    """Returns the copies of files that belong to no baseline in use, and to no kept run."""
    unused = set(suite.store.names(COPIES))
    if not unused:
        return unused
    deployments = _deployments_in_use(ledger)
    baselines = [read_baseline(suite), *map(ledger.baseline_of, deployments)]
    runs = (suite.store.get(kinds.RUNS, id, Run) for id in kept_runs)
    for record in chain(baselines, runs):
        if record and record.application:
            unused -= set(record.fingerprints.files.values())
            unused -= set(record.application.other_files.values())
    return unused


def _unneeded_executions(ledger: Ledger, batches: list[queue.QueueBatch]) -> set[str]:
    """Returns the refs that no hold waits for, and that are not about to become fixtures."""
    store = ledger.store
    needed = {ref for hold in ledger.active_holds for ref in hold.flagged}
    disagreed = {ref for ref, decision in decisions(store).items() if not decision.agree}
    needed |= disagreed - promoted(store)
    return {ref for batch in batches for ref in batch.refs} - needed - queue.pruned(store)


def _copies_without(store: Store, refs: set[str]) -> Iterator[tuple[str, str, bytes]]:
    for batch in queue.batches(store):
        if refs.isdisjoint(batch.refs):
            continue
        copies = store.get(queue.COPIES, batch.copies, queue.Copies)
        if copies is None:
            continue
        items = tuple(_emptied(item) if item.ref in refs else item for item in copies.items)
        yield queue.COPIES, f"{batch.copies}.json", queue.as_stored(items).encode()


def _emptied(execution: queue.QueuedExecution) -> queue.QueuedExecution:
    emptied = replace(execution, id=execution.name, inputs={}, personal={})
    return replace(emptied, output="", violation="", live_output="")


def _runs_without_quotes(store: Store, run_ids: set[str]) -> Iterator[tuple[str, str, bytes]]:
    for id in sorted(run_ids):
        with suppress(ValueError):  # a damaged run is reported by the commands that need it
            run = json.loads(store.get_bytes(kinds.RUNS, f"{id}.json") or b"")
            for result in run["fixtures"]:
                result.update({key: blank for key, blank in _QUOTING.items() if result.get(key)})
            yield kinds.RUNS, f"{id}.json", json.dumps(run).encode()


def _prune_this_machine(store: Store, before: datetime) -> None:
    for name in (*CACHES, "journals"):
        for path in (store.local / name).rglob("*"):
            with suppress(OSError):
                if path.is_file() and path.stat().st_mtime < before.timestamp():
                    path.unlink()
