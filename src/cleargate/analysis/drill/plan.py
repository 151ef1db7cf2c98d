"""What a drill will run, and how many calls that takes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cleargate.analysis.drill.instructions import instructions_of
from cleargate.analysis.drill.result import Kind
from cleargate.analysis.drill.rewording import REWORDINGS
from cleargate.errors import InputError, suggest
from cleargate.runs.estimate import estimate
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, build_prompts, plan_run
from cleargate.suite.attachments import Attachment
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import load_suite
from cleargate.targets.models import check_model


@dataclass(frozen=True)
class Variation:
    kind: Kind
    name: str
    plan: Plan | None
    """None if it changes no fixture."""
    where: str = ""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """By fixture, the texts that were rephrased."""


def listed_breaks(unchanged: Plan) -> Iterator[Variation]:
    suite, flags = unchanged.suite, dict(unchanged.suite.changed)
    for name, one in suite.spec.drill.breaks.items():
        with suite.at("drill", "breaks", name):
            broken = load_suite(suite.path, **(flags | one.changes))
            plan = build_prompts(replace(unchanged.selection, suite=broken, made_up=True))
        yield Variation("break", name, plan)


def removed_instructions(unchanged: Plan) -> Iterator[Variation]:
    prompts = {prompt.path: prompt for prompt in unchanged.target.setup.prompts}
    for path, prompt in prompts.items():
        for one in instructions_of(prompt):
            suite = replace(unchanged.suite, edits={path: prompt.edited(one.without)})
            plan = build_prompts(replace(unchanged.selection, suite=suite, made_up=True))
            yield Variation("instruction", one.text, plan, one.where)


Reword = Callable[[str], str]
_Path = tuple[str | int, ...]


def texts_of(plan: Plan) -> list[str]:
    """Every text that would be reworded, once."""
    named = plan.suite.spec.drill.rephrase
    every = [path for one in plan.suite.fixtures for path, _ in _strings(list(one.inputs))]
    known = {name for path in every for name in _names(path)}
    for name in named:
        if name not in known:
            with plan.suite.at("drill", "rephrase"):
                raise InputError(f"no input has text in {name!r}.", suggest(name, known))
    texts = [text for fixture in plan.gate.fixtures for _, text in _free_texts(plan, fixture)]
    if not texts:
        fix = "Name the input fields to change in drill.rephrase."
        raise InputError("no input has a text of several words to rephrase.", fix, plan.suite.path)
    return list(dict.fromkeys(texts))


def rephrased(unchanged: Plan, name: str, reword: Reword) -> Variation:
    fixtures, inputs = [], {}
    for fixture in unchanged.gate.fixtures:
        turns, changed = list(fixture.inputs), []
        for path, text in _free_texts(unchanged, fixture):
            new = reword(text)
            if new != text and _allowed(unchanged, edited := _with(turns, path, new), path):
                turns = edited
                changed.append(new)
        if changed:
            fixtures.append(replace(fixture, input=turns[0], follow_ups=tuple(turns[1:])))
            inputs[fixture.id] = changed
    if not fixtures:
        return Variation("rephrasing", name, None)
    plan = build_prompts(replace(unchanged.selection, fixtures=fixtures, made_up=True))
    return Variation("rephrasing", name, plan, inputs=inputs)


def _free_texts(plan: Plan, fixture: Fixture) -> Iterator[tuple[_Path, str]]:
    named = set(plan.suite.spec.drill.rephrase)
    for path, text in _strings([] if fixture.rejected else list(fixture.inputs)):
        whole_turn = len(path) == 1
        if text.strip() and (
            whole_turn or (named & _names(path) if named else " " in text.strip())
        ):
            yield path, text


def _strings(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list) and not isinstance(value, Attachment):
        for key, one in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _strings(one, (*path, key))


def _names(path: _Path) -> set[str]:
    """The dotted names of a text's field and of those around it."""
    keys = [key for key in path if isinstance(key, str)]
    return {".".join(keys[: depth + 1]) for depth in range(len(keys))}


def _with(value: Any, path: _Path, text: str) -> Any:
    if not path:
        return text
    copied = value.copy()
    copied[path[0]] = _with(value[path[0]], path[1:], text)
    return copied


def _allowed(plan: Plan, turns: list[Any], path: _Path) -> bool:
    """A change that the input contract forbids, as to one of a fixed set of values, is harmful."""
    contract = plan.suite.input_contract
    return not (contract and path[0] == 0 and contract.breach(turns[0]))


@dataclass(frozen=True)
class DrillPlan:
    unchanged: Plan
    """It runs first: a block means nothing if the unchanged version is blocked too."""
    variations: list[Variation]
    to_paraphrase: list[str]

    @property
    def calls(self) -> tuple[int, int]:
        """The least and the most. Paraphrases are not made yet, and count as a whole run."""
        plans = [self.unchanged] * (2 if self.to_paraphrase else 1)
        each = [estimate(plan) for plan in plans + [v.plan for v in self.variations if v.plan]]
        asked = len(self.to_paraphrase)
        return asked + sum(e.least_calls for e in each), asked + sum(e.most_calls for e in each)


def plan_drill(suite: str | Path, options: Options, *, listed_only: bool = False) -> DrillPlan:
    unchanged = _unchanged(suite, options)
    variations = list(listed_breaks(unchanged))
    if not listed_only:
        variations += removed_instructions(unchanged)
    if not variations:
        cause = "the suite lists no breaks" + ", and has no instruction to remove" * (
            not listed_only
        )
        fix = "List one, such as drill: {breaks: {NAME: {prompt: VERSION}}}; a break may also "
        fix += "change model, params or settings."
        raise InputError(f"{cause}.", fix, unchanged.suite.path)
    return DrillPlan(unchanged, variations, [])


def plan_rephrasing(suite: str | Path, options: Options) -> DrillPlan:
    unchanged = _unchanged(suite, options)
    texts = texts_of(unchanged)
    if paraphraser := unchanged.suite.spec.drill.paraphraser:
        with unchanged.suite.at("drill", "paraphraser"):
            check_model(paraphraser)
    variations = [rephrased(unchanged, name, reword) for name, reword in REWORDINGS.items()]
    return DrillPlan(unchanged, variations, texts if paraphraser else [])


def _unchanged(suite: str | Path, options: Options) -> Plan:
    return plan_run(suite, replace(options, kind="drill"))
