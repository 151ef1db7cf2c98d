"""Keeps text from outside from acting on whatever shows it."""

import re

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def visible(text: str, *, lines: bool = False) -> str:
    """Users' and models' text with its control characters spelt out, so that they do nothing."""

    def spelt(match: re.Match[str]) -> str:
        if match[0] in "\n\t":
            return match[0] if lines else " "
        return match[0].encode("unicode_escape").decode()

    return _CONTROLS.sub(spelt, text)
