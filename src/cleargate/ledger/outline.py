"""The part of a stored run by which it is found."""

from dataclasses import dataclass
from datetime import datetime

from cleargate.gate.result import Verdict
from cleargate.model.identity import Identity
from cleargate.model.record import Record


@dataclass(frozen=True)
class HeldTo:
    """The baseline that a run was compared with."""

    prompt_version: str | None
    run_id: str
    fingerprints: Identity
    digest: str | None = None


@dataclass(frozen=True)
class Spent:
    cost: float | None = None


class RunOutline(Record):
    """It has the fields of a `Run` of these names, and is read from the same file."""

    run_id: str
    kind: str
    prompt_version: str | None
    verdict: Verdict
    cannot_ship: tuple[str, ...]
    calls: int
    started_at: datetime
    usage: Spent
    fingerprints: Identity
    baseline: HeldTo | None

    @property
    def is_full(self) -> bool:
        """Whether it has a verdict on the whole suite, from fresh answers."""
        return not self.cannot_ship and self.verdict is not Verdict.INCOMPLETE
