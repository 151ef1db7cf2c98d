"""Replaces one text in stored values, and leaves all that a record needs in order to be read."""

import json
import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import Any
from urllib.parse import quote

from pydantic import TypeAdapter

from cleargate.analysis.comparison import Comparison
from cleargate.analysis.drill.result import Drill
from cleargate.analysis.judge_trial import JudgeTrial
from cleargate.analysis.wobble_rates import Wobble
from cleargate.ledger.holds import HoldRecord, HoldRelease
from cleargate.model.answer import Answer, Outcome
from cleargate.model.baseline import Baseline
from cleargate.model.fall import stored_words
from cleargate.model.release import Approval, Block, Deployment, Erasure, EventRecord, Withdrawal
from cleargate.monitor.drift.history import DailyReplay
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.drift.scoring import Verdicts
from cleargate.monitor.drift.summary import WeekSummary
from cleargate.monitor.review.decisions import DecisionRecord
from cleargate.monitor.review.queue import Copies, QueueBatch
from cleargate.monitor.shadow.report import ShadowReport
from cleargate.redaction import ERASED
from cleargate.runs.copies import Copy
from cleargate.runs.later_runs import LaterCounts
from cleargate.runs.results import StoredResult
from cleargate.runs.run import Run
from cleargate.store.claims import ClaimMark

_STORED = (
    *(Answer, Approval, Baseline, Block, Copies, Copy, DailyReplay, DecisionRecord, Deployment),
    *(DriftReport, Erasure, EventRecord, LaterCounts, HoldRecord, HoldRelease, ClaimMark, Outcome),
    *(QueueBatch, Run, Verdicts, WeekSummary, Withdrawal),
    *(StoredResult, Comparison, Drill, JudgeTrial, ShadowReport, Wobble),
)
_MADE_HERE = re.compile(
    r"(?=\d*[a-f])([0-9a-f]{12}|[0-9a-f]{16}|[0-9a-f]{64})"  # a hash, and no phone or card number
    r"|(.*/)?\d{8}T\d{12}-[0-9a-f]{4}\S*"  # a run's id
    r"|\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+)"  # a time
    r"|\d{4}-W\d\d\S*"  # a week, or a ref
    r"|[A-Za-z0-9+/=]{200,}"  # an embedding
)
_NUMBER = re.compile(r"-?[\d.]+(e[+-]?\d+)?")


class Eraser:
    """Finds a text in any letter case, and as JSON, YAML or an address would spell it."""

    def __init__(self, text: str) -> None:
        self._text = text
        forms = dict.fromkeys(unicodedata.normalize(name, text) for name in ("NFC", "NFD"))
        self._pattern = re.compile("|".join(map(_pattern_of, forms)), re.IGNORECASE)

    def finds(self, text: str) -> bool:
        return self._pattern.search(text) is not None

    def from_text(self, text: str) -> str:
        if not self.finds(text) or text in _vocabulary():
            return text
        if _MADE_HERE.fullmatch(text) and not self._pattern.fullmatch(text):
            return text
        return self._pattern.sub(ERASED, text)

    def from_json(self, text: str, *, numbers: bool = False) -> str:
        """Returns the JSON without the text, or the same object if nothing was erased.

        `numbers` erases a number that equals the text too, and is for users' own values.
        """
        value = json.loads(text)
        erased = self._from_value(value, numbers)
        return text if erased == value else json.dumps(erased)

    def _from_value(self, value: Any, numbers: bool) -> Any:
        if isinstance(value, str):
            return self.from_text(value)
        if isinstance(value, list):
            return [self._from_value(inner, numbers) for inner in value]
        if not isinstance(value, dict):
            is_the_text = numbers and str(value) == self._text
            return ERASED if is_the_text else value
        erased = {}
        for key, inner in value.items():
            is_ours = key in _vocabulary() and not isinstance(inner, (dict, list))
            new_key = key if _NUMBER.fullmatch(key) else self.from_text(key)
            erased[new_key] = self._from_value(inner, numbers and not is_ours)
        return erased


def _pattern_of(text: str) -> str:
    words = ("".join(map(_any_spelling, word)) for word in text.split())
    return r"(?:\s|\\[nrt]|%20|\+)+".join(words)


def _any_spelling(character: str) -> str:
    """Returns a pattern for the character in either case, as it is or escaped."""
    if character.isascii() and character.isalnum():
        return character
    spellings = set()
    for cased in (character, character.lower(), character.upper()):
        spellings |= {cased, json.dumps(cased)[1:-1], quote(cased, errors="replace")}
        spellings.add(cased.encode("ascii", "backslashreplace").decode())  # as YAML has it
    longest_first = sorted(spellings, key=len, reverse=True)
    return f"(?:{'|'.join(map(re.escape, longest_first))})"


@cache
def _vocabulary() -> frozenset[str]:
    """Returns the names of the records' fields, and their fixed values. None says who anyone is."""
    schemas = (TypeAdapter(kind).json_schema() for kind in _STORED)
    return frozenset(word for schema in schemas for word in _words_in(schema)) | stored_words()


def _words_in(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        fixed = [*schema.get("enum", ()), schema.get("const")]
        yield from (word for word in fixed if isinstance(word, str))
        yield from _words_in(list(schema.values()))
    elif isinstance(schema, list):
        for part in schema:
            yield from _words_in(part)
