"""What kind of answer a dataset's column holds, and so how to check it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from string import ascii_uppercase
from typing import Any, Literal

from cleargate.errors import InputError, some
from cleargate.files.cells import key
from cleargate.files.literals import structure_in
from cleargate.starter.dataset_columns import ANSWERS, Chosen, Column, are_classes, usual_words
from cleargate.suite.dataset_cells import items_in
from cleargate.suite.fixture import label_text

FINAL_ANSWER = r"####\s*(.+)"
"""As GSM8K ends a worked solution."""
_SHORT = 5  # words; a longer answer has too many right wordings to be matched
_LONGEST_LABEL = 120  # characters
_CODE = re.compile(r"-?\d{1,4}")
_NUMBER = re.compile(r"-?[\d.,]+")


@dataclass(frozen=True)
class Shape:
    kind: Literal["class", "set", "choice", "worked", "short", "text"]
    column: str
    keys: dict[str, Any] = field(default_factory=dict)
    """For the column under `expect`."""
    labels: Sequence[str] = ()
    doubt: str = ""
    """What the file does not tell."""


def shape_of(chosen: Chosen) -> Shape:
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
    are_names = usual_words(texts) <= 2 * _SHORT and max(map(len, texts)) <= _LONGEST_LABEL
    if are_classes(texts) and are_names and not is_quantity:
        return _of_classes(answer, chosen.unused)
    if usual_words(texts) <= _SHORT:
        return Shape("short", answer.name, {"loose": True})
    return Shape("text", answer.name)


def _labels(values: Sequence[Any]) -> list[str]:
    """Returns each class once, in its commonest spelling."""
    counts = Counter(filter(None, map(label_text, values)))
    rarest_first = sorted(counts, key=lambda label: (-counts[label], label), reverse=True)
    return sorted({key(label): label for label in rarest_first}.values())


def _loose_if_respelled(labels: Sequence[str]) -> dict[str, Any]:
    return {"loose": True} if len(set(labels)) > len(_labels(labels)) else {}


def _code_doubt(column: Column, labels: Sequence[str]) -> str:
    if not all(map(_CODE.fullmatch, labels)):
        return ""
    return (
        f"The file does not say what the codes in {column.name} stand for. Explain them in the "
        "prompt, or give that column `names` in suite.yaml."
    )


def _of_classes(answer: Column, others: Sequence[Column]) -> Shape:
    labels = _labels(answer.texts)
    names = next((other for other in others if _names_the_codes(other, answer)), None)
    if names and all(map(_CODE.fullmatch, labels)):
        return Shape("class", names.name, labels=_labels(names.texts))
    keys = _loose_if_respelled(answer.texts)
    return Shape("class", answer.name, keys, labels, _code_doubt(answer, labels))


def _names_the_codes(other: Column, codes: Column) -> bool:
    if other.kind != "plain" or all(map(_NUMBER.fullmatch, other.texts)):
        return False
    both = zip(map(label_text, codes.cells), map(label_text, other.cells), strict=True)
    pairs = {(code, name) for code, name in both if code or name}
    return len(pairs) == len(set(codes.texts)) == len(set(other.texts))


def _of_lists(answer: Column) -> Shape:
    lists = [items_in(cell, None) for cell in answer.filled]
    texts = [text for items in lists for item in items if (text := label_text(item))]
    is_of_answers = re.search("answer|ideal|alias|reference|accept", key(answer.name))
    if are_classes(texts) and not is_of_answers:
        labels = _labels(texts)
        doubt = _code_doubt(answer, labels)
        return Shape("set", answer.name, {"as": "set"} | _loose_if_respelled(texts), labels, doubt)
    if usual_words(texts) > _SHORT:
        return Shape("text", answer.name)
    doubt = f"Any one item of {answer.name} passes. If all must be given, write `as: set` there."
    keys = {"as": "one_of", "loose": True}
    return Shape("short", answer.name, keys, doubt="" if is_of_answers else doubt)


def _separator_in(texts: Sequence[str]) -> str | None:
    """Returns what parts several labels in one cell: the parts come in several combinations."""
    different = set(texts)
    for separator in (";", "|", ","):
        joined = [text for text in different if separator in text]
        uses = Counter(item for text in different for item in items_in(text, separator))
        parts = {item for text in joined for item in items_in(text, separator)}
        shared = [part for part in parts if uses[part] > 1]
        items = [str(item) for text in texts for item in items_in(text, separator)]
        is_numbers = separator == "," and all(map(_NUMBER.fullmatch, joined))
        if len(joined) > 1 and 2 * len(shared) > len(parts) and not is_numbers:
            return separator if are_classes(items) and usual_words(items) <= _SHORT else None
    return None


def _as_choice(chosen: Chosen) -> Shape | None:
    """Returns the shape of an answer that is the letter or the number of one of the options."""
    answer, options = chosen.answer, [column for column in chosen.inputs if column.is_option]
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
        if marks <= names.keys() and (first or "0" in marks):
            doubt = f"It takes 1 in {answer.name} for the first option. If 0 is, correct `names`."
            is_sure = not first or str(count) in marks
            keys = {"names": names, "loose": True}
            return Shape("choice", answer.name, keys, letters, "" if is_sure else doubt)
    return None


def about_unused(chosen: Chosen, shape: Shape) -> str:
    """Returns a sentence on the columns that are left out, if one of them may matter."""
    unused = [column for column in chosen.unused if column.name != shape.column]
    if not unused:
        return ""
    sentence = f"It leaves out {some([column.name for column in unused], 8)}."
    answers = [column.name for column in unused if column.plain_name in ANSWERS]
    flag = f"--expect {answers[0]}" if answers else "--expect COLUMN"
    return f"{sentence} If that is wrong, start again with --input A,B or {flag}."
