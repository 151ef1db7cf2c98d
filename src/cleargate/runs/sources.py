"""The sources of answers that call nothing: a stored run, and a file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cleargate.errors import Outage
from cleargate.gate.draws import SIDES, Key
from cleargate.model.answer import Answer
from cleargate.runs.answers import Answers
from cleargate.runs.given_answers import GivenAnswers
from cleargate.runs.plan import Plan
from cleargate.runs.run import find_run
from cleargate.runs.stored_draws import draws_name, has_draws, stored_answers


def answers_of_run(plan: Plan, run_id: str) -> dict[Key, Answer]:
    """Returns a stored run's answers to today's inputs, with those of the baseline's version."""
    store = plan.suite.store
    held_to = find_run(store, run_id).baseline
    same_baseline = held_to and plan.baseline and held_to.run_id == plan.baseline.run_id
    found: dict[Key, Answer] = {}
    for side in SIDES:
        name = draws_name(run_id, side)
        if side == "candidate" or (same_baseline and has_draws(store, name)):
            stored = stored_answers(store, name, plan.fixtures)
            found |= {Key(id, number, side): answer for (id, number), answer in stored.items()}
    return found


@dataclass(frozen=True, repr=False)
class Stored:
    """Answers that were paid for earlier. One that was an error is asked again, if it can be."""

    stored: Mapping[Key, Answer]

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        for key in keys:
            if answer := self.stored.get(key):
                answers.by_key.setdefault(key, answer)
                if answer.error is None:
                    answers.reused.setdefault(key, answer)

    def close(self, answers: Answers) -> None:
        pass


@dataclass(frozen=True, repr=False)
class Given:
    """The answers in the file of `run --answers`."""

    file: GivenAnswers

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        for key in keys:
            if key.side == "candidate":
                answers.by_key[key] = self.file.answers[key.fixture][key.number]

    def close(self, answers: Answers) -> None:
        pass


class NoCalls:
    """Ends the sources of a run that may call nothing, and stops it if an answer is missing."""

    def fetch(self, keys: Sequence[Key], answers: Answers) -> None:
        if any(key.side == "candidate" and not answers.has(key) for key in keys):
            cause = "the stored run has fewer answers than the gate now needs."
            fix = "Make a new run; or judge a fixed number of tries, with --draws."
            answers.stop = Outage(cause, fix)

    def close(self, answers: Answers) -> None:
        pass
