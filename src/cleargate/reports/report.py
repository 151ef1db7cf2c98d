"""The one document that every result becomes. All its text is plain: each format escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import field

from cleargate.model.note import Note, NoteKind, Step
from cleargate.model.text import Figure, Tone
from cleargate.model.value import slotted_value_class, value_class
from cleargate.redaction import redact
from cleargate.reports.plot import Plot

_FIRST_REASONS = 8  # the cause is told after so many reasons, and before the rest

_BAD = (
    "BLOCKED",
    "CRITICAL",
    "FAILED",
    "GOT_THROUGH",
    "BRITTLE",
    "MARKED_LOWER",
    "CONTRACT_VIOLATION",
    "CRITICAL_FAILURE",
    "REGRESSION",
)
_GOOD = (
    "CLEAR",
    "PASS",
    "FIXED",
    "GAINED",
    "OK",
    "PASSED",
    "CAUGHT",
    "HELD",
    "STEADY",
    "DIFFERENT",
)
_PLAIN = ("MARKED", "MEASURED", "NO_CLEAR_DIFFERENCE")


def tone_of(word: str) -> Tone:
    """Returns the tone of a verdict, a status or a level of drift."""
    if word in _BAD:
        return "bad"
    if word in _GOOD:
        return "good"
    return "plain" if word in _PLAIN else "warn"


@value_class
class Link:
    label: str
    address: str
    """One that starts with a slash is a path in the dashboard, and is shown only there."""
    is_current: bool = False


@value_class
class Row:
    cells: Sequence[str]
    tone: Tone = "plain"
    details: Sequence[str] = ()
    link: str | None = None
    """Where its first cell leads, as in `Link`."""
    gauge: Figure | None = None
    """A share, which a page draws beside the cells."""


@value_class
class Table:
    header: Sequence[str]
    rows: Sequence[Row]
    most: int = 30
    """How many rows the text formats show. They count the rest."""

    def __bool__(self) -> bool:
        return bool(self.rows)


@value_class
class Diff:
    before: str
    now: str
    first_line: int = 1


@slotted_value_class
class Passage:
    """A text that may be long. As a part of a section, it is shown only in HTML."""

    heading: str
    text: str
    is_folded: bool = False


@value_class
class EmbeddedFile:
    name: str
    address: str | None = None
    """Its content as a data: address; None if the page is full, or the store has lost it."""
    is_pdf: bool = False


@slotted_value_class
class Attempt:
    """One answer, which several tries may have given."""

    passages: Sequence[Passage]
    label: str = ""
    outcome: str = ""
    """Such as "fail", or "mark 2 of 5"."""
    tone: Tone = "plain"
    remark: str = ""
    faults: Sequence[str] = ()

    @property
    def text(self) -> str:
        """The passages that are not folded, each after its heading."""
        shown = [passage for passage in self.passages if not passage.is_folded]
        return "\n".join(": ".join(filter(None, (part.heading, part.text))) for part in shown)


@slotted_value_class
class Side:
    """The answers of one version to one case, the most telling first."""

    title: str
    attempts: Sequence[Attempt]


@slotted_value_class
class Case:
    id: str
    status: str
    tone: Tone
    gist: str = ""
    score: str = ""
    """Such as "5/5 → 1/5"."""
    reasons: Sequence[str] = ()
    tags: Sequence[str] = ()
    is_notable: bool = True
    """Whether the text formats list it."""
    name: str = ""
    """The start of its input, where its id says nothing."""
    input: Sequence[Passage] = ()
    attachments: Sequence[EmbeddedFile] = ()
    facts: Sequence[Passage] = ()
    sides: Sequence[Side] = ()
    """The old answers, if they are known, and then the new."""
    is_unchanged: bool = False
    """Every old and new try gave the same answer, with the same outcome."""

    @property
    def title(self) -> list[str]:
        return [self.name or self.id, self.status, self.gist, self.score]

    @property
    def input_lines(self) -> list[str]:
        return [f"{part.heading or 'Input'}: {part.text}" for part in self.input]

    @property
    def answers(self) -> list[str]:
        """The old answer and the new, or one if they are the same. Neither holds a secret."""
        return list(dict.fromkeys(redact(side.attempts[0].text) for side in self.sides))


@value_class
class Cases:
    listed: Sequence[Case]
    evidence: int = 0
    """How many of the first cases are behind a fall. Those are shown with their answers."""
    complete: Callable[[Sequence[Case]], Sequence[Case]] = field(default=list, compare=False)
    """Returns the given cases with their inputs and answers, which are read only when needed."""

    def __bool__(self) -> bool:
        return bool(self.listed)

    def in_brief(self, whole: int, rows: int) -> tuple[Sequence[Case], Table]:
        """Returns up to `whole` cases behind a fall, and a table of the other notable cases."""
        notable = [case for case in self.listed if case.is_notable]
        whole = min(whole, self.evidence)
        if self.evidence:
            notable[: whole + rows] = self.complete(notable[: whole + rows])
        others = [Row(case.title, case.tone, case.reasons) for case in notable[whole:]]
        return notable[:whole], Table(("Case", "Status", "", "Result"), others, rows)


Part = str | Table | Cases | Diff | Passage | Plot


@value_class
class Section:
    title: str
    parts: Sequence[Part | None]
    """Those that are empty are left out, and so is a section with no others."""
    about: str = ""
    """A few words beside the title."""
    is_routine: bool = False
    """There is nothing in it to act on, so the terminal leaves it out."""
    links: Sequence[Link] = ()

    @property
    def heading(self) -> str:
        return f"{self.title}: {self.about}" if self.about else self.title

    @property
    def filled(self) -> list[Part]:
        return [part for part in self.parts if part]


@value_class
class Report:
    verdict: str
    subject: str
    tone: Tone
    qualifier: str = ""
    """What follows the verdict, such as " (5 of 50 fixtures)"."""
    topic: str = ""
    """Such as "Drift", where the verdict could be taken for a run's."""
    reasons: Sequence[str] = ()
    steps: Sequence[Step] = ()
    figures: Sequence[Figure] = ()
    """The few numbers that every format shows."""
    sections: Sequence[Section] = ()
    notes: Sequence[Note] = ()
    context: str = ""
    """A last line, such as the model and the run's id."""

    @property
    def headline(self) -> str:
        return self.verdict + self.qualifier

    @property
    def title(self) -> str:
        return f"{self.topic} {self.headline}: {self.subject}".strip()

    @property
    def lead(self) -> list[str]:
        """What every format says before the next step."""
        first, rest = self.reasons[:_FIRST_REASONS], self.reasons[_FIRST_REASONS:]
        return [*first, *self._note_texts("cause", "change"), *rest, *self._note_texts("warning")]

    @property
    def closing(self) -> list[str]:
        """The other notes, which a post leaves out."""
        return self._note_texts("obstacle", "advice", "method")

    def _note_texts(self, *kinds: NoteKind) -> list[str]:
        return [
            note.text for kind in kinds for note in self.notes if note.kind == kind and note.text
        ]
