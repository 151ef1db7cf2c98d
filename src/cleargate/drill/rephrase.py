"""The suite's fixtures with their free text reworded, held to the entries that they have."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from cleargate.drill.variations import Variation
from cleargate.errors import InputError, suggest
from cleargate.runs.plan import Plan, build_prompts
from cleargate.suite.fixture import Fixture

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
        mend = "Name the input fields to change in drill.rephrase."
        raise InputError("no input has a text of several words to rephrase.", mend, plan.suite.path)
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
    plan = build_prompts(replace(unchanged.selection, fixtures=fixtures))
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
    elif isinstance(value, dict | list):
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
