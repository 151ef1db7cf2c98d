"""The executions that wait for a person.

Each time a week adds to the queue it writes two records, however many executions there are: their
copies, and then a small index. Counting the queue reads the indexes alone.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import field, fields
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal

from cleargate.errors import InputError
from cleargate.ledger import Ledger
from cleargate.model.fingerprint import sha256
from cleargate.model.record import IF_SET, Record
from cleargate.model.value import slotted_value_class
from cleargate.redaction import redact_json
from cleargate.store import Store

if TYPE_CHECKING:
    from cleargate.monitor.drift.sample import Sample, SampledExecution

BATCHES = "review-queue"
COPIES = "review-copies"


@slotted_value_class
class QueuedExecution:
    """One execution, as it was when it was queued."""

    ref: str
    """Names it among all weeks. It is safe in a file name, an address and a spreadsheet."""
    id: str
    week: str
    why: Literal["near_threshold", "random", "flagged", "shadow"]
    """With `shadow`, the answer is a candidate's to a logged input, and not production's."""
    time: datetime
    version: str
    path: str
    confidence: float | None
    segments: dict[str, str]
    inputs: dict[str, str] = field(repr=False)
    personal: dict[str, str] = field(repr=False)
    """Only for masking. No list, sheet or page shows it."""
    output: str = field(default="", repr=False)
    """The logged answer, not masked. It is blank if the suite has no `drift.output`."""
    violation: Annotated[str, IF_SET] = ""
    """From a shadow run: how the candidate's answer broke the contract."""
    live_path: Annotated[str, IF_SET] = ""
    live_output: Annotated[str, IF_SET] = field(default="", repr=False)
    """From a shadow run: what the live version answered."""

    @property
    def name(self) -> str:
        """What lists and pages call it: its id, or its ref if the id is personal."""
        for value in self.personal.values():
            # A shadow run adds "@" and its version to the id.
            if value and (self.id == value or self.id.startswith(f"{value}@")):
                return self.ref
        return self.id


class Copies(Record):
    """The executions that one batch added to the queue."""

    items: tuple[QueuedExecution, ...]


class QueueBatch(Record):
    """The index of one addition to the queue."""

    week: str
    synthetic: bool
    refs: tuple[str, ...]
    """What it added to the queue."""
    copies: str
    rows: int
    random: tuple[str, ...]
    """The week's whole random share, drawn from `rows` executions. The last batch's counts."""
    shadow: Annotated[bool, IF_SET] = False
    """A shadow run added it, so it says nothing of production."""
    behaviour: Annotated[str, IF_SET] = ""
    """The key of the shadowed candidate's identity."""
    replaces: Annotated[tuple[str, ...], IF_SET] = ()
    """The answers that it gave before an edit, which no longer need a review."""


def ref_of(week: str, id: str) -> str:
    """Returns an execution's name in the queue: its week and a hash of its id."""
    return f"{week}-{sha256(id)[:12]}"


def week_of_ref(ref: str) -> str:
    return ref.rpartition("-")[0]


def batches(store: Store) -> list[QueueBatch]:
    return store.all(BATCHES, QueueBatch)


def queued(store: Store) -> set[str]:
    """Returns the refs of all executions that were queued, and have not been replaced."""
    indexes = batches(store)
    replaced = {ref for batch in indexes for ref in batch.replaces}
    return {ref for batch in indexes for ref in batch.refs} - replaced


def pruned(store: Store) -> set[str]:
    """Returns the refs of the executions whose inputs and answers have been dropped."""
    return {ref for erasure in Ledger(store).erasures for ref in erasure.refs}


def load(store: Store, refs: Collection[str]) -> dict[str, QueuedExecution]:
    """Returns these executions, by ref. Only the weeks that hold one are read."""
    wanted = set(refs)
    executions: dict[str, QueuedExecution] = {}
    for batch in batches(store):
        if not wanted.isdisjoint(batch.refs):
            data = store.get_bytes(COPIES, f"{batch.copies}.json")
            if data is None:
                cause = f"the store has lost the executions that were queued for {batch.week}."
                raise InputError(cause, f"Restore {COPIES}/{batch.copies}.json from a backup.")
            # Older copies were stored as they came.
            text = redact_json(data.decode(errors="replace"), keep=("ref",))
            copies = store.parsed(text.encode(), COPIES, batch.copies, Copies)
            executions |= {item.ref: item for item in copies.items if item.ref in wanted}
    return executions


def find(store: Store, names: Iterable[str]) -> list[str]:
    """Returns the ref for each name, which is a ref or an execution's id."""
    known = queued(store)
    weeks = sorted({week_of_ref(ref) for ref in known})
    return [resolve_ref(name, known, weeks) for name in names]


def resolve_ref(name: str, known: Collection[str], weeks: Sequence[str]) -> str:
    """Returns the one known ref that a ref or an execution's id names."""
    name = name.strip()
    as_ref = name[:9].upper() + name[9:].lower()
    if as_ref in known:
        return as_ref
    refs = [ref_of(week, name) for week in weeks if ref_of(week, name) in known]
    if not refs:
        cause = f"the queue has no execution {name[:80]!r}."
        raise InputError(cause, "Give an id or a ref as `cleargate review` lists it.")
    if len(refs) > 1:
        cause = f"{name[:80]!r} was queued in {len(refs)} weeks."
        raise InputError(cause, f"Name one by its ref: {', '.join(refs)}.")
    return refs[0]


def enqueue(store: Store, sample: "Sample", *, flagged: bool, synthetic: bool) -> set[str]:
    """Queues what is not yet queued, and returns the refs of all that the week has queued.

    Late rows shift a sample a little. They add what the random share needs to stay random, and
    otherwise only top the week up to the sample's size.
    """
    picks = {ref_of(sample.week, pick.id): pick for pick in sample}
    random = tuple(ref for ref, pick in picks.items() if pick.why == "random")
    rows = round(len(random) / sample.probability) if random else 0
    while True:
        earlier = [
            batch for batch in batches(store) if batch.week == sample.week and not batch.shadow
        ]
        alike = [batch for batch in earlier if batch.synthetic == synthetic]
        have = {ref for batch in alike for ref in batch.refs}
        new = _refs_to_add(picks, have, flagged=flagged)
        if not new:
            return have
        items = tuple(_copy_of(ref, picks[ref]) for ref in new)
        data = as_stored(items)
        name = f"{sample.week}.{sha256(data)[:16]}"
        store.put_bytes(COPIES, f"{name}.json", data.encode())
        batch = QueueBatch(
            week=sample.week,
            synthetic=synthetic,
            refs=tuple(new),
            copies=name,
            rows=rows,
            random=random,
        )
        # Of two runs at once, one takes this name. The other looks again, and finds nothing new.
        if store.put(BATCHES, f"{sample.week}.{len(earlier) + 1:04}", batch):
            return have | set(new)


def _refs_to_add(
    picks: Mapping[str, "SampledExecution"], have: Collection[str], *, flagged: bool
) -> list[str]:
    """Returns the picks that must be queued, then as many near the threshold as have room."""
    needed, near = [], []
    for ref, pick in picks.items():
        if ref in have:
            continue
        if pick.why == "random" or (flagged and pick.flagged):
            needed.append(ref)
        elif pick.why == "near_threshold":
            near.append(ref)
    room = max(0, len(picks) - len(have) - len(needed))
    return needed + near[:room]


def as_stored(items: tuple[QueuedExecution, ...]) -> str:
    """Returns the copies as redacted JSON, as a log can hold a key that an answer gave away."""
    return redact_json(Copies.model_construct(items=items).model_dump_json(), keep=("ref",))


def _copy_of(ref: str, pick: "SampledExecution") -> QueuedExecution:
    shared = (column.name for column in fields(QueuedExecution) if hasattr(pick, column.name))
    return QueuedExecution(ref, **{name: getattr(pick, name) for name in shared})
