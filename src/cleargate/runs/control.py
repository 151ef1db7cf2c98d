"""Makes an older version ready to answer again: the baseline's, or the one that is live."""

import asyncio
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from cleargate.errors import InputError, Refusal
from cleargate.gate.draws import Key
from cleargate.gate.rules import DEEP_BASELINE_DRAWS, SHALLOW_BASELINE_DRAWS
from cleargate.model.answer import Answer
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity, in_words
from cleargate.runs.copies import OldFiles
from cleargate.runs.identity import behaviour_of
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.kinds import make_target
from cleargate.targets.protocol import Target


@dataclass(frozen=True, repr=False)
class Control:
    """The baseline's version, ready to answer."""

    target: Target[Any]
    fixtures: dict[str, Fixture]
    _requests: dict[str, Any] = field(default_factory=dict)

    async def open(self) -> None:
        await self.target.open(None)

    async def answer(self, key: Key) -> Answer:
        if key.fixture not in self._requests:  # this may have to wait for a worker
            request = await asyncio.to_thread(self.target.prepare, self.fixtures[key.fixture])
            self._requests[key.fixture] = request
        return await self.target.answer(self._requests[key.fixture], key.number)

    async def aclose(self) -> None:
        await self.target.aclose()


def baseline_draws(suite: Suite) -> int:
    """Returns how many draws a baseline keeps. An endpoint needs more, as its old version cannot be
    run again beside the new one."""
    return DEEP_BASELINE_DRAWS if suite.spec.target.http else SHALLOW_BASELINE_DRAWS


def control_of(
    suite: Suite, baseline: Baseline, old: OldFiles, fixtures: dict[str, Fixture]
) -> Control:
    """Returns exactly the version that was baselined, or raises Refusal with the reason."""
    if suite.spec.target.http:
        raise Refusal("an endpoint's old code is out of reach.")
    return Control(old_target(suite, baseline.prompt_version, old), fixtures)


def old_target(
    suite: Suite, version: str | None, old: OldFiles, *, anywhere: bool = False
) -> Target[Any]:
    """Returns that version's target: in today's files if they will do, and else in a copy.

    With `anywhere`, today's address will do. Raises Refusal if it cannot be run.
    """
    then = old.then
    edited = [f"file.{name}" for name in old.changed]
    fault = Refusal(f"{in_words(edited)} changed since." if edited else "")
    if then.files.keys().isdisjoint(old.changed):
        try:
            earlier = as_it_was(version, then, suite)
            target = make_target(earlier)
            now = behaviour_of(earlier, target.setup, then)
            changes = now.behaviour_changes(then)
            if not anywhere:
                changes += now.location_changes(then)
            if not changes:
                return target
            fault = Refusal(f"{in_words(changes)} changed since.")
        except InputError as error:  # such as a prompt file that was deleted
            fault = Refusal(error.cause, error.fix, error.where)
    if not (then.behaviour and then.files and old.changed) or suite.spec.target.http:
        raise fault
    from cleargate.runs.restoring import RestoredTarget, require_restorable

    require_restorable(suite, old)
    return RestoredTarget(suite, old, partial(as_it_was, version, then))


def as_it_was(version: str | None, then: Identity, suite: Suite) -> Suite:
    """Returns the suite with that version, and the model, parameters and settings that it had."""
    target = suite.spec.target
    old: dict[str, Any] = {"prompt": version, "params": {}, "settings": {}}
    if target.model and then.model and then.model != target.model:
        old |= {"model": then.model, "price": None}
    for name, value in then.params.items():
        if target.python or target.http:
            group = "settings"
        elif name.startswith("settings."):
            group, name = "settings", name.removeprefix("settings.")
        else:
            group = "params"
        if "[secret" in str(value):  # a record hides credentials, so they come from today's suite
            value = getattr(target, group).get(name)
        old[group][name] = value
    if target.model and not then.behaviour:  # the oldest records lack an agent's settings
        del old["settings"]
    spec = suite.spec.model_copy(update={"target": target.model_copy(update=old)})
    return replace(suite, spec=spec)
