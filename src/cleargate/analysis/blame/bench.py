"""Asks mixtures of the two versions, by the same means as a run. It stores nothing."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from cleargate.analysis.blame.edit import Edit
from cleargate.analysis.blame.search import Mixture
from cleargate.errors import CleargateError, Outage
from cleargate.gate.draws import Drawn, Draws, Key, Round
from cleargate.gate.rules import Gate
from cleargate.gate.verdict import Decision, compare, run_rounds
from cleargate.model.answer import Answer
from cleargate.runs.answers import Answers, Spending, listener
from cleargate.runs.driver import validate_contract
from cleargate.runs.live import LiveSource
from cleargate.runs.plan import Plan
from cleargate.targets.prompted import PromptedModel
from cleargate.targets.protocol import Target

_MOST_FAILED_IN_A_ROW = 12  # mixtures; by then the fault is likely the provider's
_PROGRESS_STEP = 25


class Skipped(Exception):
    """A mixture does not render, import or answer. That says nothing about the fall."""


class _MixtureTarget:
    """Answers as the mixture that is being asked.

    Mixtures that differ only in their prompt share one open model.
    """

    def __init__(self) -> None:
        self.target: Target[Any] | None = None
        self.requests: Mapping[str, Any] = {}
        self.settings: object = None
        self._opened: Target[Any] | None = None
        self._opened_with: object = None
        self._opening = asyncio.Lock()

    async def open(self) -> None:
        """Each mixture is opened with its first answer."""

    async def _open_latest(self) -> Target[Any]:
        can_share = isinstance(self._opened, PromptedModel) and self._opened_with == self.settings
        if self.target and self.target is not self._opened and not can_share:
            await self.aclose()
            self._opened, self._opened_with = self.target, self.settings
            await self.target.open(None)
        assert self._opened
        return self._opened

    async def answer(self, key: Key) -> Answer:
        try:
            async with self._opening:
                target = await self._open_latest()
            return await target.answer(self.requests[key.fixture], key.number)
        except CleargateError as error:  # such as a new parameter that the old model refuses
            self._opened_with = None
            return Answer(error=error.cause.removesuffix("."))

    async def aclose(self) -> None:
        opened, self._opened = self._opened, None
        if opened:
            await opened.aclose()


class Bench:
    """Gets the tries of any mixture, and keeps track of the mixtures that cannot run."""

    def __init__(self, plan: Plan, edit: Edit, spending: Spending) -> None:
        self._plan = plan
        self._edit = edit
        self._spending = spending
        self._current = _MixtureTarget()
        self._mixture: Mixture | None = None
        self._live = LiveSource(plan.suite, plan.grader, plan.fixtures, self._current)
        self._show_progress = listener.get()
        self._failed_in_a_row = 0
        self.skipped: set[Mixture] = set()
        self.is_steady = plan.gate.draws == 1
        """The suite takes one try at its word, so no mixture is asked a case twice."""
        self._known: dict[tuple[Mixture, str], Answer] = {}

    def close(self) -> None:
        self._live.close(Answers())

    def can_run(self, mixture: Mixture) -> bool:
        """Returns False only for a mixture that does not parse, or has failed to run."""
        if mixture not in self.skipped and not self._edit.is_well_formed(mixture):
            self.skipped.add(mixture)
        return mixture not in self.skipped

    def has_answered(self, mixture: Mixture, ids: list[str]) -> bool:
        return all((mixture, id) in self._known for id in ids)

    def ask(self, mixture: Mixture, ids: list[str]) -> Drawn:
        """Returns a try for each time that a case is named. Raises Skipped or Outage."""
        wanted = Round({id: range(ids.count(id)) for id in ids})
        return self._draw(mixture, wanted, Draws()).candidate

    def put_to_gate(self, mixture: Mixture, gate: Gate) -> tuple[Drawn, Decision]:
        """Returns the mixture's tries and the gate's decision. Raises Skipped or Outage."""
        draw = partial(self._draw, mixture)
        draws, decision = run_rounds(gate, draw, partial(compare, causes=False))
        return draws.candidate, decision

    def _draw(self, mixture: Mixture, wanted: Round, draws: Draws) -> Draws:
        keys = list(wanted)
        asked = [key for key in keys if key.fixture in self._plan.requests]
        answers = Answers(self._spending, show_progress=self._on_progress)
        known = (key for key in asked if (mixture, key.fixture) in self._known)
        answers.by_key |= {key: self._known[mixture, key.fixture] for key in known}
        try:
            self._switch_to(mixture, {key.fixture for key in asked})
        except CleargateError as error:
            raise self._skip(mixture, error.cause) from None
        self._live.fetch(asked, answers)
        if answers.stop:
            raise answers.stop
        errors = [answer.error for answer in answers.by_key.values() if answer.error]
        if errors and len(errors) == len(asked):
            raise self._skip(mixture, errors[0])
        self._failed_in_a_row = 0
        if self.is_steady:
            for key in filter(answers.has, asked):
                self._known[mixture, key.fixture] = answers.by_key[key]
        unasked = dict.fromkeys(keys, Answer(asked=False))
        return validate_contract(self._plan, unasked | answers.by_key, draws)

    def _switch_to(self, mixture: Mixture, ids: set[str]) -> None:
        current = self._current
        if mixture != self._mixture or current.target is None:
            self._mixture, current.target = None, None
            current.target = self._edit.target(mixture)
            current.settings = self._edit.undone_settings(mixture)
            self._mixture = mixture
        current.requests = {id: current.target.prepare(self._plan.fixtures[id]) for id in ids}

    def _skip(self, mixture: Mixture, why: str) -> Exception:
        """Marks the mixture as skipped, and returns the exception to raise."""
        self.skipped.add(mixture)
        self._failed_in_a_row += 1
        if self._failed_in_a_row >= _MOST_FAILED_IN_A_ROW:
            cause = f"{self._failed_in_a_row} mixtures in a row gave no answer: {why}"
            return Outage(cause, "Check the target.")
        return Skipped(why)

    def _on_progress(self, done: int, wanted: int) -> None:
        """The number of calls is not known beforehand, so the bar's end moves on in steps."""
        calls = self._spending.calls
        self._show_progress(calls, (calls // _PROGRESS_STEP + 1) * _PROGRESS_STEP)
