"""The kinds of named check that a suite can write."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from cleargate.model.fingerprint import fingerprint
from cleargate.suite.checks.budget import LimitsCheck
from cleargate.suite.checks.check import CheckFunction
from cleargate.suite.checks.judge import Judge, JudgeCheck
from cleargate.suite.checks.matchers import Matcher, fields_test
from cleargate.suite.checks.own_code import PythonCheck
from cleargate.suite.checks.retrieval import RetrievalCheck
from cleargate.suite.checks.similar import Similar, SimilarCheck
from cleargate.suite.checks.text import TextCheck
from cleargate.suite.checks.tools import ToolsCheck


@dataclass(frozen=True)
class Kind:
    argument: Any
    """The type of the value that is written after the kind's key."""
    build: Callable[[Any, Path], CheckFunction]
    """Makes the test from that value and the suite's folder."""
    about: str
    """Its description in the suite's JSON Schema."""


KINDS = {
    "fields": Kind(
        Annotated[dict[str, Matcher], Field(min_length=1)],
        lambda value, _: fields_test(value),
        "Matchers, as in `expect`.",
    ),
    "text": Kind(TextCheck, TextCheck.build, "What the answer says."),
    "tools": Kind(ToolsCheck, ToolsCheck.build, "Which tools were called, and how."),
    "retrieval": Kind(RetrievalCheck, RetrievalCheck.build, "Which passages were found and cited."),
    "limits": Kind(LimitsCheck, LimitsCheck.build, "The most seconds and dollars for an answer."),
    "python": Kind(PythonCheck, PythonCheck.build, "file.py:function, a check of your own."),
    "judge": Kind(
        JudgeCheck, JudgeCheck.build, "A model with a rubric. By default it only reports."
    ),
    "similar": Kind(
        SimilarCheck, SimilarCheck.build, "Nearness in meaning to a text, or to `baseline`."
    ),
}


def build_test(key: str, value: Any, folder: Path) -> CheckFunction:
    """Returns the test that a check writes under this key. A plugin's rules are their own test."""
    test = KINDS[key].build(value, folder) if key in KINDS else value
    if isinstance(test, Judge | Similar) and (release := test.spec.plugin_release):
        # Stored replies are found by the fingerprint, and another version's must not be.
        return replace(test, fingerprint=fingerprint([test.fingerprint, release]))
    return test
