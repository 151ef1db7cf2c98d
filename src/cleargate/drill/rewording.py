"""Changes to a text that should mean nothing. Numbers, addresses and codes stay as they are."""

import re
from collections.abc import Callable
from random import Random

_WORD = re.compile(r"(?<!\S)[\"'(]?([^\W\d_]+(?:['’-][^\W\d_]+)*)(?=[.,;:!?\"')]*(?:\s|$))")
_WORDS_A_TYPO = 8


def other_case(text: str) -> str:
    """Lower case; or, for a text that is so already, capitals at the start of words."""
    lower = _WORD.sub(lambda word: word[0].lower(), text)
    return lower if lower != text else _WORD.sub(lambda word: word[0].capitalize(), text)


def other_spacing(text: str) -> str:
    return " " + re.sub(r"(?<=\S) (?=\S)", "  ", text) + " \n"


def with_typos(text: str) -> str:
    """Swaps two inner letters of a few longer words, the same ones each time. Names are spared."""
    random = Random(text)
    swaps = [
        places
        for word in _WORD.finditer(text)
        if len(word[1]) >= 5 and word[1].islower() and word[1].isalpha()
        if (
            places := [
                n for n in range(word.start(1) + 1, word.end(1) - 2) if text[n] != text[n + 1]
            ]
        )
    ]
    letters = list(text)
    for places in random.sample(swaps, min(len(swaps), 1 + len(text.split()) // _WORDS_A_TYPO)):
        at = random.choice(places)
        letters[at], letters[at + 1] = letters[at + 1], letters[at]
    return "".join(letters)


REWORDINGS: dict[str, Callable[[str], str]] = {
    "case": other_case,
    "spacing": other_spacing,
    "typos": with_typos,
}
