"""Compares an expected JSON value with an answer's, and says where the two differ."""

import json
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from pydantic import BaseModel

from cleargate.files.cells import Written
from cleargate.files.dotted import MISSING as MISSING
from cleargate.model.text import shorten
from cleargate.redaction import redact

_FIELD_NAME = re.compile(r"[^\W\d][\w-]{0,39}")
_AROUND = "\"'\u201c\u201d\u2018\u2019*` "
_SHOWN = 80
_MOST_PAIRS = 10_000  # of wrong items that are compared to find which was meant for which


class Part(NamedTuple):
    """A leaf of the expected value, or the rule that an object or a list holds nothing more."""

    label: str
    """Depends on the expected value alone, as baselines store it: `.lines[3].price`."""
    path: tuple[str, ...]
    """Where it is in the answer."""
    difference: str | None
    """None if it matches."""
    leaf: bool = True


@dataclass(frozen=True, slots=True)
class Comparison:
    """What counts as equal. By default, JSON's own idea: 8.0 is 8, but true is not 1."""

    tolerance: Fraction = Fraction(0)
    relative: bool = False
    """The tolerance is a share of the expected number."""
    partial: bool = False
    """An object may hold more keys than are expected."""
    any_order: bool = False
    loose: bool = False
    """Texts are compared by `_bare`."""

    def same(self, expected: Any, value: Any) -> bool:
        """Whether the value is the expected one. An unquoted 1.10 is also that text."""
        if isinstance(expected, list):
            if not isinstance(value, list) or len(value) != len(expected):
                return False
            if all(map(self.same, expected, value)):
                return True
            return self.any_order and len(self._pairs(expected, value)) == len(expected)
        if isinstance(expected, dict):
            alike = isinstance(value, dict) and (self.partial or len(value) == len(expected))
            return alike and all(self.same(v, value.get(k, MISSING)) for k, v in expected.items())
        if self.loose and isinstance(value, str) and not isinstance(expected, bool | None):
            return _bare(str(expected)) == _bare(value)
        if isinstance(expected, Written) and isinstance(value, str):
            return expected.text == value
        if self.tolerance and is_number(expected) and is_number(value):
            # As decimals: in binary, 5.40 is a little more than 0.01 away from 5.39.
            wanted, found = Fraction(str(expected)), Fraction(str(value))
            return abs(found - wanted) <= self.tolerance * (abs(wanted) if self.relative else 1)
        return bool(expected == value) and isinstance(expected, bool) == isinstance(value, bool)

    def parts(
        self, expected: Any, value: Any, label: str = "", path: tuple[str, ...] = ()
    ) -> Iterator[Part]:
        """Every part of the expected value, matching or not, in an order that it alone decides."""
        if not isinstance(expected, dict | list):
            matches = self.same(expected, value)
            yield Part(label, path, None if matches else contrast(expected, value))
            return
        of_kind = isinstance(value, type(expected))
        kind = "an object" if isinstance(expected, dict) else "a list"
        wrong = "is missing" if value is MISSING else f"is {show(value)}, not {kind}"
        if isinstance(expected, dict):
            parts = self._object_parts(expected, value if of_kind else {}, label, path)
        else:
            parts = self._list_parts(expected, value if of_kind else [], label, path)
        for part in parts:
            yield part if of_kind else part._replace(path=path, difference=wrong)

    def _object_parts(
        self, expected: dict[str, Any], fields: dict[str, Any], label: str, path: tuple[str, ...]
    ) -> Iterator[Part]:
        for index, key in enumerate(sorted(expected, key=str)):
            # A key such as an address or an id is data, which no label may quote.
            step = f".{key}" if _FIELD_NAME.fullmatch(str(key)) else f"[key {index}]"
            inner = fields.get(key, MISSING)
            yield from self.parts(expected[key], inner, label + step, (*path, redact(str(key))))
        extra = [] if self.partial else [key for key in fields if key not in expected]
        yield Part(f"{label} (no other keys)", path, _surplus(extra), leaf=False)

    def _list_parts(
        self, expected: list[Any], items: list[Any], label: str, path: tuple[str, ...]
    ) -> Iterator[Part]:
        if self.any_order:
            partners = self._partners(expected, items)
        else:
            partners = {index: index for index in range(min(len(expected), len(items)))}
        for index, wanted in enumerate(expected):
            at = partners.get(index)
            item = MISSING if at is None else items[at]
            inner = (*path, str(index if at is None else at))
            for part in self.parts(wanted, item, f"{label}[{index}]", inner):
                if at is None and self.any_order:
                    yield part._replace(path=path, difference=f"lacks {show(wanted)}")
                else:
                    yield part
        taken = set(partners.values())
        extra = [item for at, item in enumerate(items) if at not in taken]
        yield Part(f"{label} (no more items)", path, _surplus(extra), leaf=False)

    def distance(self, expected: Any, value: Any) -> int:
        """The parts that differ, less the values that match."""
        return sum(1 if part.difference else -part.leaf for part in self.parts(expected, value))

    def _partners(self, expected: list[Any], items: list[Any]) -> dict[int, int]:
        """For each expected item, the answer's that matches it, or else the nearest one left."""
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
        """As many pairs of matching items as there can be, by index: a maximum bipartite matching.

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


EXACT = Comparison()
same = EXACT.same


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def contrast(expected: Any, value: Any) -> str:
    """`is 53.9, not 5.39`, written so that the two never look the same."""
    if value is MISSING:
        return "is missing"
    if not (isinstance(expected, str) and isinstance(value, str)):
        return f"is {show(value)}, not {show(expected)}"
    texts = [redact(value), redact(expected)]
    unlike = (at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b)
    shared = next(unlike, min(map(len, texts)))
    if shared > _SHOWN // 2 and max(map(len, texts)) > _SHOWN - 2:
        texts = ["…" + text[shared - _SHOWN // 4 :] for text in texts]
    forms = {unicodedata.normalize("NFKC", "".join(filter(str.isprintable, t))) for t in texts}
    if len(forms) == 1:
        return "is {}, not {}".format(*(shorten(json.dumps(text), 2 * _SHOWN) for text in texts))
    return "is {}, not {}".format(*map(show, texts))


def show(value: Any, most: int = _SHOWN) -> str:
    """A value, short enough for a reason. Text is quoted unless it is one plain word."""
    if isinstance(value, Written):
        return value.text
    if isinstance(value, BaseModel):
        return f"({value})"
    word = isinstance(value, str) and value.isidentifier()
    bare = word and value not in ("true", "false", "null")
    # Secrets go first, as the cut could leave half of one, which nothing would find later.
    return shorten(
        redact(value if bare else json.dumps(value, ensure_ascii=False, default=str)), most
    )


def _surplus(extra: list[Any]) -> str | None:
    return f"also has {show(extra)}" if extra else None


def _bare(text: str) -> str:
    """Returns a text as `loose` compares it. Signs with a meaning, as in -5 or C++, stay."""
    words = " ".join(unicodedata.normalize("NFKC", text).casefold().replace("_", " ").split())
    words = re.sub(r"(?<=[^\W\d])-(?=[^\W\d])", " ", words)
    words = re.sub(r"(?<=\d),(?=\d{3}\b)", "", words)
    inner = words.strip(_AROUND).rstrip(".!?,;: ").strip(_AROUND)
    return re.sub(r"\A(the|an?) (?=\S)", "", inner) or words
