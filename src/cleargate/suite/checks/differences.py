"""Compares an expected JSON value with an answer's, and says where the two differ."""

import json
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from pydantic import BaseModel

from cleargate.files.cells import WrittenNumber
from cleargate.files.dotted import MISSING
from cleargate.model.text import shorten
from cleargate.model.value import value_class
from cleargate.redaction import redact

_FIELD_NAME = re.compile(r"[^\W\d][\w-]{0,39}")
_QUOTES_AND_EMPHASIS = "\"'\u201c\u201d\u2018\u2019*` "
_SHOWN = 80
_MOST_PAIRS = 10_000  # of wrong items that are compared to find which was meant for which


class ComparedPart(NamedTuple):
    """A leaf of the expected value, or the rule that an object or a list holds nothing more."""

    label: str
    """Depends on the expected value alone, as baselines store it: `.lines[3].price`."""
    path: tuple[str, ...]
    """Where it is in the answer."""
    difference: str | None
    """None if it matches."""
    leaf: bool = True


@value_class
class Equality:
    """What counts as equal. By default, JSON's own idea: 8.0 is 8, but true is not 1."""

    tolerance: Fraction = Fraction(0)
    relative: bool = False
    """The tolerance is a share of the expected number."""
    partial: bool = False
    """An object may hold more keys than are expected."""
    any_order: bool = False
    loose: bool = False
    """Texts are compared by `_loose_form`."""

    def same(self, expected: Any, value: Any) -> bool:
        """Whether the value is the expected one. An unquoted 1.10 is also that text."""
        if isinstance(expected, list):
            if not isinstance(value, list) or len(value) != len(expected):
                return False
            if all(map(self.same, expected, value)):
                return True
            return self.any_order and len(self._pairs(expected, value)) == len(expected)
        if isinstance(expected, dict):
            if not isinstance(value, dict) or (len(value) != len(expected) and not self.partial):
                return False
            return all(self.same(item, value.get(key, MISSING)) for key, item in expected.items())
        if self.loose and isinstance(value, str) and not isinstance(expected, bool | None):
            return _loose_form(str(expected)) == _loose_form(value)
        if isinstance(expected, WrittenNumber) and isinstance(value, str):
            return expected.text == value
        if self.tolerance and is_number(expected) and is_number(value):
            # As decimals: in binary, 5.40 is a little more than 0.01 away from 5.39.
            wanted, given = Fraction(str(expected)), Fraction(str(value))
            allowed = self.tolerance * abs(wanted) if self.relative else self.tolerance
            return abs(given - wanted) <= allowed
        return bool(expected == value) and isinstance(expected, bool) == isinstance(value, bool)

    def parts(
        self, expected: Any, value: Any, label: str = "", path: tuple[str, ...] = ()
    ) -> Iterator[ComparedPart]:
        """Yields every part of the expected value, matching or not, in an order that it decides."""
        if not isinstance(expected, dict | list):
            difference = None if self.same(expected, value) else _contrast(expected, value)
            yield ComparedPart(label, path, difference)
            return
        is_same_kind = isinstance(value, type(expected))
        contents: Any = value if is_same_kind else type(expected)()
        if isinstance(expected, dict):
            kind, parts = "an object", self._object_parts(expected, contents, label, path)
        else:
            kind, parts = "a list", self._list_parts(expected, contents, label, path)
        wrong_kind = "is missing" if value is MISSING else f"is {show(value)}, not {kind}"
        for part in parts:
            yield part if is_same_kind else part._replace(path=path, difference=wrong_kind)

    def _object_parts(
        self, expected: dict[str, Any], fields: dict[str, Any], label: str, path: tuple[str, ...]
    ) -> Iterator[ComparedPart]:
        for index, key in enumerate(sorted(expected, key=str)):
            # A key such as an address or an id is data, which no label may quote.
            step = f".{key}" if _FIELD_NAME.fullmatch(str(key)) else f"[key {index}]"
            inner = fields.get(key, MISSING)
            yield from self.parts(expected[key], inner, label + step, (*path, redact(str(key))))
        extra = [] if self.partial else [key for key in fields if key not in expected]
        yield ComparedPart(f"{label} (no other keys)", path, _surplus(extra), leaf=False)

    def _list_parts(
        self, expected: list[Any], items: list[Any], label: str, path: tuple[str, ...]
    ) -> Iterator[ComparedPart]:
        if self.any_order:
            partners = self._partners(expected, items)
        else:
            partners = {index: index for index in range(min(len(expected), len(items)))}
        for index, wanted in enumerate(expected):
            at = partners.get(index)
            if at is None:
                item, step = MISSING, str(index)
            else:
                item, step = items[at], str(at)
            for part in self.parts(wanted, item, f"{label}[{index}]", (*path, step)):
                if at is None and self.any_order:
                    yield part._replace(path=path, difference=f"lacks {show(wanted)}")
                else:
                    yield part
        taken = set(partners.values())
        extra = [item for at, item in enumerate(items) if at not in taken]
        yield ComparedPart(f"{label} (no more items)", path, _surplus(extra), leaf=False)

    def distance(self, expected: Any, value: Any) -> int:
        """Returns the number of parts that differ, less the number of values that match."""
        distance = 0
        for part in self.parts(expected, value):
            if part.difference:
                distance += 1
            elif part.leaf:
                distance -= 1
        return distance

    def _partners(self, expected: list[Any], items: list[Any]) -> dict[int, int]:
        """Pairs each expected item with the answer's that matches, or else the nearest left."""
        partners = self._pairs(expected, items)
        left = [index for index in range(len(expected)) if index not in partners]
        free = set(range(len(items))) - set(partners.values())
        if len(left) * len(free) > _MOST_PAIRS:
            return partners | dict(zip(left, sorted(free), strict=False))
        nearest = ((self.distance(expected[i], items[at]), i, at) for i in left for at in free)
        for _, index, at in sorted(nearest):
            if index not in partners and at in free:
                partners[index] = at
                free.remove(at)
        return partners

    def _pairs(self, expected: list[Any], items: list[Any]) -> dict[int, int]:
        """Returns a maximum bipartite matching of expected items to the answer's, by index.

        With a tolerance one item may match several, so taking the first match is not enough.
        """
        partner: dict[int, int] = {}
        owner: dict[int, int] = {}
        for start in range(len(expected)):
            reached_from: dict[int, int] = {}
            waiting, end = deque([start]), None
            while waiting and end is None:
                index = waiting.popleft()
                for at in sorted(range(len(items)), key=owner.__contains__):  # free ones first
                    if at not in reached_from and self.same(expected[index], items[at]):
                        reached_from[at] = index
                        if at not in owner:
                            end = at
                            break
                        waiting.append(owner[at])
            while end is not None:
                index = reached_from[end]
                owner[end] = index
                partner[index], end = end, partner.get(index)
        return partner


EXACT = Equality()
same = EXACT.same


def is_number(value: Any) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool)


def _contrast(expected: Any, value: Any) -> str:
    """Returns a reason like `is 53.9, not 5.39`, in which the two never look the same."""
    if value is MISSING:
        return "is missing"
    if not (isinstance(expected, str) and isinstance(value, str)):
        return f"is {show(value)}, not {show(expected)}"
    texts = [redact(value), redact(expected)]
    mismatches = (at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b)
    shared = next(mismatches, min(map(len, texts)))
    if shared > _SHOWN // 2 and max(map(len, texts)) > _SHOWN - 2:
        texts = ["…" + text[shared - _SHOWN // 4 :] for text in texts]
    given, wanted = texts
    if _as_printed(given) == _as_printed(wanted):  # only JSON's escapes tell them apart
        given, wanted = (shorten(json.dumps(text), 2 * _SHOWN) for text in texts)
        return f"is {given}, not {wanted}"
    return f"is {show(given)}, not {show(wanted)}"


def _as_printed(text: str) -> str:
    return unicodedata.normalize("NFKC", "".join(filter(str.isprintable, text)))


def show(value: Any, most: int = _SHOWN) -> str:
    """Returns a value, short enough for a reason. Text is quoted unless it is one plain word."""
    if isinstance(value, WrittenNumber):
        return value.text
    if isinstance(value, BaseModel):
        return f"({value})"
    is_word = isinstance(value, str) and value.isidentifier()
    if not is_word or value in ("true", "false", "null"):
        value = json.dumps(value, ensure_ascii=False, default=str)
    # Secrets go first, as the cut could leave half of one, which nothing would find later.
    return shorten(redact(value), most)


def _surplus(extra: list[Any]) -> str | None:
    return f"also has {show(extra)}" if extra else None


def _loose_form(text: str) -> str:
    """Returns a text as `loose` compares it. Signs with a meaning, as in -5 or C++, stay."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())
    words = re.sub(r"(?<=[^\W\d])-(?=[^\W\d])", " ", words)
    words = re.sub(r"(?<=\d),(?=\d{3}\b)", "", words)
    inner = words.strip(_QUOTES_AND_EMPHASIS).rstrip(".!?,;: ").strip(_QUOTES_AND_EMPHASIS)
    return re.sub(r"\A(the|an?) (?=\S)", "", inner) or words
