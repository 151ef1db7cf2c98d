"""Ready rubrics, and the values of a case in a rubric."""

import json
import re
from collections.abc import Mapping
from typing import Any

from cleargate.files.dotted import MISSING, field_of

AGREES = "agrees_with_reference"
READY = {
    AGREES: (
        "The answer states the same facts as the reference, as far as the input asks for them. "
        "Wording, order and length do not matter, and nor does a further detail that fits the "
        "reference. It fails if it contradicts the reference, leaves out its main point, or gives "
        "no answer. Go by the reference even where you believe otherwise. If there are several "
        "references, agreeing with one is enough."
    ),
    "supported_by_passages": (
        "Every statement of fact in the answer is stated in, or plainly follows from, the sources, "
        "the tools' results or the passages in the input. It fails if it adds a fact, number or "
        "name that they do not hold, even a true one, or if it contradicts them. An answer that "
        "only says that they do not tell passes."
    ),
    "answers_the_question": (
        "The answer deals with what the input asks, in all its parts, so that the person need not "
        "ask again. It fails if it answers another question, only repeats the question, evades "
        "it, or refuses. Whether its facts are right does not matter here."
    ),
}

_VALUE = re.compile(r"(\\?)\{\{\s*([^\W\d][\w.-]*)\s*\}\}")


def names_in_rubric(rubric: str) -> list[str]:
    """Returns the dotted name in each `{{ name }}`. One after a backslash is plain text."""
    return [name for escape, name in _VALUE.findall(rubric) if not escape]


def plain_rubric(text: str) -> str:
    """Returns the rubric that a judge gets as this very text."""
    return _VALUE.sub(lambda match: "\\" + match[0], text)


def filled_rubric(rubric: str, values: Mapping[str, Any]) -> str:
    """Returns the text for one case. Raises KeyError, with the name, if it lacks a value."""

    def fill(match: re.Match[str]) -> str:
        if match[1]:
            return match[0][1:]
        if (value := field_of(values, match[2])) is MISSING:
            raise KeyError(match[2])
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return _VALUE.sub(fill, READY.get(rubric.strip(), rubric))
