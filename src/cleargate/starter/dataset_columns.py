"""Which columns of a published dataset are its inputs, and which one is its answer."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any, Literal

from cleargate.errors import InputError
from cleargate.files.cells import key
from cleargate.files.dotted import MISSING
from cleargate.files.literals import structure_in
from cleargate.files.rows import Records
from cleargate.suite.dataset_cells import chat_in, embedded_file
from cleargate.suite.fixture import label_text

Kind = Literal["chat", "image", "list", "object", "plain"]

MOST_LABELS = 300
_LOOKED_AT = 50  # rows, to tell a column's kind
_IMAGE_FILE = re.compile(r"(?!https?:)[^\n]+\.(png|jpe?g|gif|webp|pdf)", re.IGNORECASE)

# Each list has the likeliest names first.
_GOLD = (
    *("label", "labels", "expected", "expected_output", "expected_answer", "ideal", "gold"),
    *("gold_label", "gold_answer", "ground_truth", "reference", "reference_answer", "references"),
    *("best_answer", "correct_answer", "answer_key", "answerkey", "answer", "answers"),
    *("golden_answers", "target"),
)
_WRITTEN = ("output", "response", "completion", "summary", "highlights", "solution", "caption")
_CLASSES = ("category", "intent", "class", "sentiment", "topic", "emotion")
_SETS = ("categories", "intents", "tags", "topics", "emotions", "genres")
ANSWERS = (*_GOLD, *_CLASSES, *_SETS, *_WRITTEN)
_QUESTIONS = ("question", "instruction", "query", "prompt", "problem")
INPUTS = ("text", "input", *_QUESTIONS, "message", "sentence", "article", "document", "dialogue")
OPTIONS = ("choices", "options", "endings")
_BESIDE = (
    *("context", "contexts", "passage", "passages", "premise", "hypothesis", "input"),
    *("sentence1", "sentence2", "question1", "question2", "text_a", "text_b"),
    *_QUESTIONS,
    *OPTIONS,
)
"""The names of what a model needs beside the main input."""
_OPTION = re.compile(r"((option|choice)_?)?[a-e]")
_INNER = ("aliases", "text", "value")
"""The keys under which an object usually has its answers or options."""


@dataclass(frozen=True)
class Column:
    name: str
    cells: Sequence[Any]
    """One for each row; None where it is blank."""

    @property
    def plain_name(self) -> str:
        """Without its spelling, or the key that is taken inside it."""
        return key(self.name.partition(".")[0])

    @cached_property
    def filled(self) -> list[Any]:
        return [cell for cell in self.cells if cell is not None]

    @cached_property
    def kind(self) -> Kind:
        kinds = [_kind_of(cell) for cell in self.filled[:_LOOKED_AT]]
        if "list" in kinds and "plain" in kinds and self.is_list_in_json:
            return "list"
        return max(sorted(set(kinds)), key=kinds.count, default="plain")

    @property
    def is_list_in_json(self) -> bool:
        return any(isinstance(cell, list) for cell in self.filled[:_LOOKED_AT])

    @cached_property
    def texts(self) -> list[str]:
        return [text for cell in self.filled if (text := label_text(cell))]

    @property
    def is_option(self) -> bool:
        return self.plain_name in OPTIONS or bool(_OPTION.fullmatch(self.plain_name))


def _kind_of(cell: Any) -> Kind:
    value = structure_in(cell)
    if value and chat_in(value):
        return "chat"
    first = value[0] if isinstance(value, list) and value else value
    path = first.get("path") if isinstance(first, dict) else first
    if embedded_file(first) or (isinstance(path, str) and _IMAGE_FILE.fullmatch(path.strip())):
        return "image"
    if isinstance(first, dict):
        return "object"
    return "list" if isinstance(value, list) else "plain"


def column_of(records: Records, name: str) -> Column:
    """Returns the column; or for one of objects, the key that usually holds their answer."""
    cells = [row.get(name) for row in records.rows]
    column = Column(name, [None if _is_blank(cell) else cell for cell in cells])
    first = structure_in(column.filled[0]) if column.kind == "object" else None
    inner = next((inner for inner in _INNER if isinstance(first, dict) and inner in first), None)
    return column_of(records, f"{name}.{inner}") if inner else column


def _is_blank(cell: Any) -> bool:
    return cell is MISSING or cell is None or (isinstance(cell, str) and not cell.strip())


def are_classes(texts: Collection[str]) -> bool:
    different = {key(text) for text in texts}
    return len(different) <= min(MOST_LABELS, len(texts) / 2)


def usual_words(texts: Sequence[str]) -> float:
    """Returns the median length. Text with no spaces, such as Chinese, counts by its characters."""
    return median(max(len(text.split()), len(text.encode()) / 12) for text in texts or [""])


@dataclass(frozen=True)
class Chosen:
    inputs: list[Column]
    """The main one first."""
    answer: Column
    unused: list[Column]


def choose_columns(records: Records, input: str | None, expect: str | None) -> Chosen:
    """Takes those that are named; else by their names; else the longest text and fewest values."""
    columns = (column_of(records, name) for name in records.columns if key(name) != "id")
    free = [column for column in columns if column.filled]
    inputs = [_asked_for(records, name) for name in _names_in(input, records)]
    answer = _asked_for(records, expect) if expect else None
    free = _without(free, [*inputs, answer])
    for column in () if input and expect else free:
        _require_a_name(column, records)
    if not answer and sorted(column.kind for column in (*inputs, *free)) == ["image", "plain"]:
        answer = next((column for column in free if column.kind == "plain"), None)
    chats = [column for column in (*inputs, *free) if column.kind == "chat"]
    answer = answer or _named_answer(free, [*inputs, *free]) or _last_reply(records, chats)
    free = _without(free, [answer])
    inputs = inputs or list(_guessed_inputs(free))
    free = _without(free, inputs)
    answer = answer or _fewest_values(free)
    if not (inputs and answer):
        fix = "It needs a column of inputs and one of answers. Name them with --input and --expect."
        raise InputError("the file has too few columns of text or numbers.", fix, records.path)
    return Chosen(inputs, answer, _without(free, [answer]))


def _require_a_name(column: Column, records: Records) -> None:
    """A table with no header would lose its first row, and name its columns by that."""
    is_value = column.texts.count(column.name) > 1 and len(set(column.texts)) > 1
    is_value = is_value and column.plain_name not in (*INPUTS, *ANSWERS)
    if records.rows[0].number and (is_value or _IMAGE_FILE.fullmatch(column.name)):
        cause = f"its first row seems to be data: it has {column.name!r} for a column's name."
        fix = "Add a first line that names the columns; or use --input and --expect."
        raise InputError(cause, fix, records.path)


def _names_in(input: str | None, records: Records) -> list[str]:
    if not input:
        return []
    is_one_column = key(input) in map(key, records.columns)
    return [input] if is_one_column else [name.strip() for name in input.split(",")]


def _asked_for(records: Records, name: str) -> Column:
    records.require(name)
    spelt = (column for column in records.columns if key(column) == key(name))
    return column_of(records, name if name in records.columns else next(spelt, name))


def _without(columns: list[Column], taken: Sequence[Column | None]) -> list[Column]:
    names = {column.name for column in taken if column}
    return [column for column in columns if column.name not in names]


def _named(columns: Sequence[Column], names: Sequence[str]) -> Iterator[Column]:
    return (column for name in names for column in columns if column.plain_name == name)


def _named_answer(free: list[Column], every: list[Column]) -> Column | None:
    """Beside a question, a category is mostly about the question, and the output answers it."""
    names: Sequence[str] = ANSWERS
    if any(_named(every, _QUESTIONS)):
        names = (*_GOLD, *_WRITTEN, *ANSWERS)
    if any(column.kind == "chat" and _ends_with_reply(column) for column in every):
        names = _GOLD
    return next((column for column in _named(free, names) if column.kind != "chat"), None)


def _ends_with_reply(column: Column) -> bool:
    chats = map(chat_in, column.filled)
    return all(chat[-1]["role"] == "assistant" for chat in chats if chat)


def _last_reply(records: Records, chats: list[Column]) -> Column | None:
    if not (chats and _ends_with_reply(chats[0])):
        return None
    last = structure_in(chats[0].filled[0])[-1]
    return column_of(records, f"{chats[0].name}.-1.{'value' if 'value' in last else 'content'}")


def _guessed_inputs(free: list[Column]) -> Iterator[Column]:
    if chat := next((column for column in free if column.kind == "chat"), None):
        yield chat
        return
    images = [column for column in free if column.kind == "image"]
    images.sort(key=lambda column: not embedded_file(column.filled[0]))
    plain = [column for column in free if column.kind == "plain"]
    main = next(_named(plain, ("text", *_QUESTIONS, *INPUTS)), None)
    beside = [column for column in _named(free, list(dict.fromkeys(_BESIDE))) if column is not main]
    if not (main or beside or images):
        main = max(plain, key=lambda column: sum(map(len, column.texts)), default=None)
    letters = [column for column in plain if column.is_option and column is not main]
    if main:
        yield main
    yield from beside
    yield from _without(letters, beside) if len(letters) > 2 else ()
    yield from images[:1]


def _fewest_values(free: list[Column]) -> Column | None:
    def variety(column: Column) -> tuple[bool, int]:
        count = len(set(map(str, column.filled)))
        return count < 2, count

    possible = (column for column in free if column.kind in ("plain", "list"))
    return min(possible, key=variety, default=None)
