"""Guesses what a published dataset's columns hold: its inputs, and which kind of answer."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import field
from functools import cached_property
from statistics import median
from string import ascii_uppercase
from typing import Any, Literal

from cleargate.errors import InputError, short_list
from cleargate.files.cells import key
from cleargate.files.dotted import MISSING
from cleargate.files.rows import Records, structure_in
from cleargate.model.value import value_class
from cleargate.suite.dataset_cells import chat_in, embedded_file, items_in
from cleargate.suite.fixture import label_text
from cleargate.traces.values import mapping

Kind = Literal["chat", "image", "list", "object", "plain"]

_MOST_LABELS = 300
_FIRST_ROWS = 50  # rows, to tell a column's kind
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
_OPTIONS = ("choices", "options", "endings")
_OTHER_INPUTS = (
    *("context", "contexts", "passage", "passages", "premise", "hypothesis", "input"),
    *("sentence1", "sentence2", "question1", "question2", "text_a", "text_b"),
    *_QUESTIONS,
    *_OPTIONS,
)
"""The names of what a model needs beside the main input."""
_OPTION = re.compile(r"((option|choice)_?)?[a-e]")
_INNER_KEYS = ("aliases", "text", "value")
"""The keys under which an object usually has its answers or options."""

FINAL_ANSWER = r"####\s*(.+)"
"""As GSM8K ends a worked solution."""
_SHORT = 5  # words; a longer answer has too many right wordings to be matched
_LONGEST_LABEL = 120  # characters
_CODE = re.compile(r"-?\d{1,4}")
_NUMBER = re.compile(r"-?[\d.,]+")


@value_class
class SampledColumn:
    name: str
    cells: Sequence[Any]
    """One for each row; None where it is blank."""

    @property
    def plain_name(self) -> str:
        """The name in its standard spelling, without any `.key` after it."""
        return key(self.name.partition(".")[0])

    @cached_property
    def filled(self) -> list[Any]:
        return [cell for cell in self.cells if cell is not None]

    @cached_property
    def kind(self) -> Kind:
        kinds = [_kind_of(cell) for cell in self.filled[:_FIRST_ROWS]]
        if "list" in kinds and "plain" in kinds and self.is_list_in_json:
            return "list"
        return max(sorted(set(kinds)), key=kinds.count, default="plain")

    @property
    def is_list_in_json(self) -> bool:
        return any(isinstance(cell, list) for cell in self.filled[:_FIRST_ROWS])

    @cached_property
    def texts(self) -> list[str]:
        return [text for text in map(label_text, self.filled) if text]

    @property
    def is_option(self) -> bool:
        return self.plain_name in _OPTIONS or bool(_OPTION.fullmatch(self.plain_name))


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
    if isinstance(value, list):
        return "list"
    return "plain"


def _column_of(records: Records, name: str) -> SampledColumn:
    """Returns the column; or for one of objects, the key that usually holds their answer."""
    column = SampledColumn(name, [_none_if_blank(row.get(name)) for row in records.rows])
    if column.kind == "object":
        first = mapping(structure_in(column.filled[0]))
        for inner_key in _INNER_KEYS:
            if inner_key in first:
                return _column_of(records, f"{name}.{inner_key}")
    return column


def _none_if_blank(cell: Any) -> Any:
    if cell is MISSING or (isinstance(cell, str) and not cell.strip()):
        return None
    return cell


def _are_classes(texts: Collection[str]) -> bool:
    """Returns whether the texts are a few values that repeat."""
    different = {key(text) for text in texts}
    return len(different) <= min(_MOST_LABELS, len(texts) / 2)


def _median_words(texts: Sequence[str]) -> float:
    """Returns the median length. Text with no spaces, such as Chinese, counts by its characters."""
    return median(max(len(text.split()), len(text.encode()) / 12) for text in texts or [""])


@value_class
class ChosenColumns:
    inputs: list[SampledColumn]
    """The main one first."""
    answer: SampledColumn
    unused: list[SampledColumn]


def choose_columns(records: Records, input: str | None, expect: str | None) -> ChosenColumns:
    """Returns the columns that the user named, and a guess at those that were not named.

    A guess goes by the columns' names. Failing that, the input is the column with the most text,
    and the answer is the one with the fewest values.
    """
    columns = (_column_of(records, name) for name in records.columns if key(name) != "id")
    free = [column for column in columns if column.filled]
    inputs = [_asked_for(records, name) for name in _names_in(input, records)]
    answer = _asked_for(records, expect) if expect else None
    free = _without(free, [*inputs, answer])
    if not (input and expect):
        for column in free:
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
    return ChosenColumns(inputs, answer, _without(free, [answer]))


def _require_a_name(column: SampledColumn, records: Records) -> None:
    """Refuses a table with no header, whose first row would be lost as the columns' names."""
    is_among_cells = column.texts.count(column.name) > 1 and len(set(column.texts)) > 1
    is_value = is_among_cells and column.plain_name not in (*INPUTS, *ANSWERS)
    if records.rows[0].number and (is_value or _IMAGE_FILE.fullmatch(column.name)):
        cause = f"its first row seems to be data: it has {column.name!r} for a column's name."
        fix = "Add a first line that names the columns; or use --input and --expect."
        raise InputError(cause, fix, records.path)


def _names_in(input: str | None, records: Records) -> list[str]:
    if not input:
        return []
    if key(input) in map(key, records.columns):  # a column's name may hold a comma
        return [input]
    return [name.strip() for name in input.split(",")]


def _asked_for(records: Records, name: str) -> SampledColumn:
    records.require(name)
    if name in records.columns:
        return _column_of(records, name)
    spellings = (column for column in records.columns if key(column) == key(name))
    return _column_of(records, next(spellings, name))


def _without(
    columns: list[SampledColumn], taken: Sequence[SampledColumn | None]
) -> list[SampledColumn]:
    names = {column.name for column in taken if column}
    return [column for column in columns if column.name not in names]


def _named(columns: Sequence[SampledColumn], names: Sequence[str]) -> Iterator[SampledColumn]:
    return (column for name in names for column in columns if column.plain_name == name)


def _named_answer(free: list[SampledColumn], every: list[SampledColumn]) -> SampledColumn | None:
    """Returns the free column whose name is likeliest to be an answer's."""
    names: Sequence[str] = ANSWERS
    if any(_named(every, _QUESTIONS)):
        # A category is then mostly about the question, and the output answers it.
        names = (*_GOLD, *_WRITTEN, *ANSWERS)
    if any(column.kind == "chat" and _ends_with_reply(column) for column in every):
        names = _GOLD
    return next((column for column in _named(free, names) if column.kind != "chat"), None)


def _ends_with_reply(column: SampledColumn) -> bool:
    chats = map(chat_in, column.filled)
    return all(chat[-1]["role"] == "assistant" for chat in chats if chat)


def _last_reply(records: Records, chats: list[SampledColumn]) -> SampledColumn | None:
    if not (chats and _ends_with_reply(chats[0])):
        return None
    last = structure_in(chats[0].filled[0])[-1]
    text_key = "value" if "value" in last else "content"
    return _column_of(records, f"{chats[0].name}.-1.{text_key}")


def _guessed_inputs(free: list[SampledColumn]) -> Iterator[SampledColumn]:
    if chat := next((column for column in free if column.kind == "chat"), None):
        yield chat
        return
    images = [column for column in free if column.kind == "image"]
    images.sort(key=lambda column: not embedded_file(column.filled[0]))
    plain = [column for column in free if column.kind == "plain"]
    main = next(_named(plain, ("text", *_QUESTIONS, *INPUTS)), None)
    other_names = list(dict.fromkeys(_OTHER_INPUTS))
    beside = [column for column in _named(free, other_names) if column is not main]
    if not (main or beside or images):
        main = max(plain, key=lambda column: sum(map(len, column.texts)), default=None)
    options = [column for column in plain if column.is_option and column is not main]
    if main:
        yield main
    yield from beside
    if len(options) > 2:
        yield from _without(options, beside)
    yield from images[:1]


def _fewest_values(free: list[SampledColumn]) -> SampledColumn | None:
    def variety(column: SampledColumn) -> tuple[bool, int]:
        count = len(set(map(str, column.filled)))
        return count < 2, count  # a column with one value comes last

    possible = (column for column in free if column.kind in ("plain", "list"))
    return min(possible, key=variety, default=None)


@value_class
class Shape:
    kind: Literal["class", "set", "choice", "worked", "short", "text"]
    column: str
    keys: dict[str, Any] = field(default_factory=dict)
    """For the column under `expect`."""
    labels: Sequence[str] = ()
    doubt: str = ""
    """What the file does not tell."""


def shape_of(chosen: ChosenColumns) -> Shape:
    answer = chosen.answer
    if answer.kind in ("object", "chat", "image"):
        inside = structure_in(answer.filled[0])
        example = next(iter(inside)) if isinstance(inside, dict) else "0.KEY"
        cause = f"cleargate cannot tell which part of the column {answer.name} is the answer."
        raise InputError(cause, f"Name it, as in --expect {answer.name}.{example}.")
    if answer.kind == "list":
        return _of_lists(answer)
    if choice := _as_choice(chosen):
        return choice
    texts = answer.texts
    if all(re.search(FINAL_ANSWER, text) for text in texts):
        return Shape("worked", answer.name, {"pattern": FINAL_ANSWER, "loose": True})
    if separator := _separator_in(texts):
        items = [str(item) for text in texts for item in items_in(text, separator)]
        keys = {"as": "set", "separator": separator} | _loose_if_respelled(items)
        return Shape("set", answer.name, keys, _labels(items))
    is_quantity = all(map(_NUMBER.fullmatch, texts)) and answer.plain_name.startswith("answer")
    are_names = _median_words(texts) <= 2 * _SHORT and max(map(len, texts)) <= _LONGEST_LABEL
    if _are_classes(texts) and are_names and not is_quantity:
        return _of_classes(answer, chosen.unused)
    if _median_words(texts) <= _SHORT:
        return Shape("short", answer.name, {"loose": True})
    return Shape("text", answer.name)


def _labels(values: Sequence[Any]) -> list[str]:
    """Returns each class once, in its commonest spelling."""
    counts = Counter(text for text in map(label_text, values) if text)
    rarest_first = sorted(counts, key=lambda label: (-counts[label], label), reverse=True)
    return sorted({key(label): label for label in rarest_first}.values())


def _loose_if_respelled(labels: Sequence[str]) -> dict[str, Any]:
    if len(set(labels)) > len(_labels(labels)):
        return {"loose": True}
    return {}


def _code_doubt(column: SampledColumn, labels: Sequence[str]) -> str:
    if not all(map(_CODE.fullmatch, labels)):
        return ""
    return (
        f"The file does not say what the codes in {column.name} stand for. Explain them in the "
        "prompt, or give that column `names` in suite.yaml."
    )


def _of_classes(answer: SampledColumn, others: Sequence[SampledColumn]) -> Shape:
    labels = _labels(answer.texts)
    names = next((other for other in others if _names_the_codes(other, answer)), None)
    if names and all(map(_CODE.fullmatch, labels)):
        return Shape("class", names.name, labels=_labels(names.texts))
    keys = _loose_if_respelled(answer.texts)
    return Shape("class", answer.name, keys, labels, _code_doubt(answer, labels))


def _names_the_codes(other: SampledColumn, codes: SampledColumn) -> bool:
    """Returns whether the other column has one name for each code, as `label_text` for `label`."""
    if other.kind != "plain" or all(map(_NUMBER.fullmatch, other.texts)):
        return False
    both = zip(map(label_text, codes.cells), map(label_text, other.cells), strict=True)
    pairs = {(code, name) for code, name in both if code or name}
    return len(pairs) == len(set(codes.texts)) == len(set(other.texts))


def _of_lists(answer: SampledColumn) -> Shape:
    items = [item for cell in answer.filled for item in items_in(cell, None)]
    texts = [text for text in map(label_text, items) if text]
    is_of_answers = re.search("answer|ideal|alias|reference|accept", key(answer.name))
    if _are_classes(texts) and not is_of_answers:
        labels = _labels(texts)
        doubt = _code_doubt(answer, labels)
        return Shape("set", answer.name, {"as": "set"} | _loose_if_respelled(texts), labels, doubt)
    if _median_words(texts) > _SHORT:
        return Shape("text", answer.name)
    keys = {"as": "one_of", "loose": True}
    if is_of_answers:
        return Shape("short", answer.name, keys)
    doubt = f"Any one item of {answer.name} passes. If all must be given, write `as: set` there."
    return Shape("short", answer.name, keys, doubt=doubt)


def _separator_in(texts: Sequence[str]) -> str | None:
    """Returns the mark between several labels in one cell, if the parts recur in other cells."""
    different = set(texts)
    for separator in (";", "|", ","):
        joined = [text for text in different if separator in text]
        uses = Counter(item for text in different for item in items_in(text, separator))
        parts = {item for text in joined for item in items_in(text, separator)}
        shared = [part for part in parts if uses[part] > 1]
        items = [str(item) for text in texts for item in items_in(text, separator)]
        is_numbers = separator == "," and all(map(_NUMBER.fullmatch, joined))
        if len(joined) > 1 and 2 * len(shared) > len(parts) and not is_numbers:
            are_labels = _are_classes(items) and _median_words(items) <= _SHORT
            return separator if are_labels else None
    return None


def _as_choice(chosen: ChosenColumns) -> Shape | None:
    """Returns the shape of an answer that is the letter or the number of one of the options."""
    answer = chosen.answer
    options = [column for column in chosen.inputs if column.is_option]
    if not options:
        return None
    count = len(options)
    if options[0].kind == "list":
        count = max(len(structure_in(cell)) for cell in options[0].filled)
    letters = list(ascii_uppercase[:count])
    marks = {text.upper() for text in answer.texts}
    if marks <= set(letters):
        return Shape("choice", answer.name, {"loose": True}, letters)
    for first in (0, 1):
        names = {str(number): letter for number, letter in enumerate(letters, first)}
        if not marks.isdisjoint(letters):  # some rows number their options, and some letter them
            names |= {letter: letter for letter in letters}
        if not marks <= names.keys() or (first == 0 and "0" not in marks):
            continue
        doubt = ""
        if first == 1 and str(count) not in marks:
            doubt = f"It takes 1 in {answer.name} for the first option. If 0 is, correct `names`."
        return Shape("choice", answer.name, {"names": names, "loose": True}, letters, doubt)
    return None


def about_unused(chosen: ChosenColumns, shape: Shape) -> str:
    """Returns a sentence on the columns that are left out, if one of them may matter."""
    unused = [column for column in chosen.unused if column.name != shape.column]
    if not unused:
        return ""
    sentence = f"It leaves out {short_list([column.name for column in unused], 8)}."
    answers = [column.name for column in unused if column.plain_name in ANSWERS]
    example = answers[0] if answers else "COLUMN"
    again = f"start again in a new folder, with --input A,B or --expect {example}"
    return f"{sentence} If that is wrong, {again}."
