"""Puts one check, written as in a suite, to one answer."""

import json
from pathlib import Path

from cleargate.model.answer import Answer
from cleargate.suite.check_spec import CheckSpec
from cleargate.suite.checks.check import for_turns
from cleargate.suite.fixture import Fixture
from cleargate.suite.grading import Grader


def answer(said="Fine.", **more):
    return Answer(said if isinstance(said, str) else json.dumps(said), **more)


def outcome(check, said="Fine.", input="A question", **more):
    return outcome_of_turns(check, [(input, answer(said, **more))])


def outcome_of_turns(check, turns):
    inputs, answers = zip(*turns, strict=True)
    checks = for_turns(
        CheckSpec.model_validate(check).build("it", Path()), len(turns), answered=True
    )
    fixture = Fixture("A", inputs[0], tuple(checks), inputs[1:])
    whole = answers[0] if len(turns) == 1 else Answer(answers[-1].text, turns=answers)
    draw = Grader().judge(fixture, 0, whole)
    assert draw.violation is None
    return draw.outcomes["it"]
