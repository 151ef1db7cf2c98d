"""The result of a shadow run, as `--json` writes it."""

from typing import Literal

from cleargate.gate.result import Verdict
from cleargate.model.record import Record
from cleargate.model.value import value_class
from cleargate.monitor.shadow.decision import Worsening
from cleargate.runs.run import Usage

Source = Literal["named", "event", "deployment", "baseline", "suite"]
"""How a version is known to be the live one."""
Gap = Literal["stopped", "unanswered", "nothing_to_compare", "contract_never_kept"]


@value_class
class ShadowedVersion:
    """One of the two versions."""

    version: str | None
    model: str | None
    usage: Usage


@value_class
class FieldMove:
    """Rows in which both live draws gave a field one value, and both of the candidate's another."""

    field: str
    live: str
    candidate: str
    rows: int
    listed: bool
    """Both values are named by the suite, or are common paths in the log, so not personal."""


@value_class
class Segment:
    column: str
    value: str
    rows: int
    changed: float
    interval: tuple[float, float]
    moves: tuple[FieldMove, ...]


@value_class
class ShadowScore:
    name: str
    kind: Literal["passed", "matched", "marks"]
    """The share of draws that passed a check or matched a tagged one, or their mean mark."""
    live: float
    candidate: float
    blocks: bool
    unwanted: bool = False
    """It is a tagged check that `shadow.unwanted` names, so to pass is not to match it."""


@value_class
class Example:
    """A changed row. Its texts are masked as a new fixture's are."""

    id: str
    input: str
    live: str
    candidate: str
    broke: tuple[str, ...]
    """The checks that this answer of the candidate failed, and that of the live version passed."""


class ShadowReport(Record):
    suite: str
    week: str
    verdict: Verdict
    candidate: ShadowedVersion
    live: ShadowedVersion
    live_from: Source
    rows: int
    """The rows that both versions answered, and that were compared."""
    changed: float | None = None
    """The share of answers that changed, beyond the model's own wobble. None with no rows."""
    interval: tuple[float, float] | None = None
    """95%."""
    differed: float | None = None
    """How often the candidate's answer differs from the live version's, wobble included."""
    wobble: float | None = None
    """How often two answers of the live version differ."""
    allowance: float
    findings: tuple[Worsening, ...] = ()
    gap: Gap | None = None
    """What keeps the run from being CLEAR, short of a block."""
    errors: tuple[str, ...] = ()
    """Why answers are missing. They may quote an input."""
    unanswered: int = 0
    """Rows that lack an answer which `--resume` would ask for."""
    left_out: int = 0
    """Sampled executions that the live version cannot take, or cannot answer."""
    changed_rows: int = 0
    """Rows that changed in every draw, or in which only the candidate failed what blocks."""
    fields: tuple[str, ...] = ()
    """The fields that were compared."""
    other_fields: tuple[str, ...] = ()
    """The fields that were not, such as prose."""
    moves: tuple[FieldMove, ...] = ()
    segments: tuple[Segment, ...] = ()
    scores: tuple[ShadowScore, ...] = ()
    examples: tuple[Example, ...] = ()
    notes: tuple[str, ...] = ()
    calls: int
    queued: int | None = None
    """With `--queue`, how many changed rows were added to the review queue."""
    result_id: str | None = None
    """Under which the dashboard has it."""
