"""The name and the words with which a person signs a review, approval, override or release."""

from cleargate.errors import InputError

_LONGEST_NAME = 100


def person(name: str) -> str:
    name = name.strip()
    if not any(map(str.isalnum, name)) or not name.isprintable() or len(name) > _LONGEST_NAME:
        fix = f"Give the name of the person who decides, in at most {_LONGEST_NAME} characters."
        raise InputError(f"{name[:40]!r} is no name.", fix)
    return name


def remark(written: str) -> str:
    """A terminal in another encoding hands over bytes that JSON cannot hold."""
    return "\n".join(written.strip().splitlines()).encode(errors="replace").decode()


def is_same_person(name: str, other: str) -> bool:
    """Whether two names differ only in letter case, spaces and punctuation."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold()))

    return letters(name) == letters(other)
