"""Takes each variation of a suite through the gate, as a run would be taken.

The variations are planned first, so that their calls can be counted.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cleargate.analysis.drill.instructions import instructions_of
from cleargate.analysis.drill.result import (
    Blocker,
    Drill,
    DrillOutcome,
    DrillVerdict,
    Tried,
    VariationKind,
)
from cleargate.analysis.drill.rewording import REWORDINGS, ask_paraphraser, paraphrase_of
from cleargate.errors import InputError, short_list, suggest
from cleargate.model.value import value_class
from cleargate.redaction import redact
from cleargate.runs.answers import Spending
from cleargate.runs.caller import Caller
from cleargate.runs.driver import drive
from cleargate.runs.estimate import estimate
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, build_prompts, plan_run
from cleargate.runs.run import Run
from cleargate.suite.attachments import Attachment
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import load_suite
from cleargate.targets.models import check_model

_OUTCOMES: dict[VariationKind, dict[str, DrillOutcome]] = {
    "break": {"BLOCKED": "CAUGHT", "CLEAR": "GOT_THROUGH"},
    "instruction": {"BLOCKED": "CAUGHT", "CLEAR": "UNGUARDED"},
    "rephrasing": {"BLOCKED": "BRITTLE", "CLEAR": "HELD"},
}
_Path = tuple[str | int, ...]


@value_class
class Variation:
    kind: VariationKind
    name: str
    plan: Plan | None
    """None if it changes no fixture."""
    where: str = ""
    inputs: Mapping[str, Any] = field(default_factory=dict)
    """By fixture, the texts that were rephrased."""


def listed_breaks(unchanged: Plan) -> Iterator[Variation]:
    suite, flags = unchanged.suite, dict(unchanged.suite.changed)
    for name, listed in suite.spec.drill.breaks.items():
        with suite.at("drill", "breaks", name):
            broken = load_suite(suite.path, **(flags | listed.changes))
            plan = build_prompts(replace(unchanged.selection, suite=broken, made_up=True))
        yield Variation("break", name, plan)


def removed_instructions(unchanged: Plan) -> Iterator[Variation]:
    prompts = {prompt.path: prompt for prompt in unchanged.target.setup.prompts}
    for path, prompt in prompts.items():
        for instruction in instructions_of(prompt):
            suite = replace(unchanged.suite, edits={path: prompt.edited(instruction.without)})
            plan = build_prompts(replace(unchanged.selection, suite=suite, made_up=True))
            yield Variation("instruction", instruction.text, plan, instruction.where)


def texts_of(plan: Plan) -> list[str]:
    """Returns every text that would be reworded, once."""
    named = plan.suite.spec.drill.rephrase
    known: set[str] = set()
    for fixture in plan.suite.fixtures:
        for path, _ in _strings(list(fixture.inputs)):
            known.update(_names(path))
    for name in named:
        if name not in known:
            with plan.suite.at("drill", "rephrase"):
                raise InputError(f"no input has text in {name!r}.", suggest(name, known))
    texts = [text for fixture in plan.gate.fixtures for _, text in _free_texts(plan, fixture)]
    if not texts:
        fix = "Name the input fields to change in drill.rephrase."
        raise InputError("no input has a text of several words to rephrase.", fix, plan.suite.path)
    return list(dict.fromkeys(texts))


def rephrased(unchanged: Plan, name: str, reword: Callable[[str], str]) -> Variation:
    fixtures, inputs = [], {}
    for fixture in unchanged.gate.fixtures:
        turns, changed = list(fixture.inputs), []
        for path, text in _free_texts(unchanged, fixture):
            new = reword(text)
            if new == text:
                continue
            edited = _with_text(turns, path, new)
            if _is_allowed(unchanged, edited, path):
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
    """Yields the texts to reword: whole turns, and the named fields or else those with a space."""
    if fixture.rejected:
        return
    named = set(plan.suite.spec.drill.rephrase)
    for path, text in _strings(list(fixture.inputs)):
        is_whole_turn = len(path) == 1
        is_chosen = bool(named & _names(path)) if named else " " in text.strip()
        if text.strip() and (is_whole_turn or is_chosen):
            yield path, text


def _strings(value: Any, path: _Path = ()) -> Iterator[tuple[_Path, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict | list) and not isinstance(value, Attachment):
        members = value.items() if isinstance(value, dict) else enumerate(value)
        for key, member in members:
            yield from _strings(member, (*path, key))


def _names(path: _Path) -> set[str]:
    """Returns the dotted names of a text's field and of those around it."""
    keys = [key for key in path if isinstance(key, str)]
    return {".".join(keys[: depth + 1]) for depth in range(len(keys))}


def _with_text(value: Any, path: _Path, text: str) -> Any:
    if not path:
        return text
    copied = value.copy()
    copied[path[0]] = _with_text(value[path[0]], path[1:], text)
    return copied


def _is_allowed(plan: Plan, turns: list[Any], path: _Path) -> bool:
    """Whether the input contract allows the change. One to a fixed set of values is harmful."""
    contract = plan.suite.input_contract
    return not (contract and path[0] == 0 and contract.breach(turns[0]))


@value_class
class DrillPlan:
    unchanged: Plan
    """It runs first: a block means nothing if the unchanged version is blocked too."""
    variations: list[Variation]
    to_paraphrase: list[str]

    @property
    def calls(self) -> tuple[int, int]:
        """The fewest and the most calls. Paraphrases are not made yet, and count as a whole run."""
        plans = [self.unchanged]
        if self.to_paraphrase:
            plans.append(self.unchanged)
        plans += [variation.plan for variation in self.variations if variation.plan]
        least = most = len(self.to_paraphrase)
        for run in map(estimate, plans):
            least += run.least_calls
            most += run.most_calls
        return least, most


def plan_drill(suite: str | Path, options: Options, *, listed_only: bool = False) -> DrillPlan:
    unchanged = _unchanged(suite, options)
    variations = list(listed_breaks(unchanged))
    if not listed_only:
        variations += removed_instructions(unchanged)
    if not variations:
        cause = "the suite lists no breaks"
        if not listed_only:
            cause += ", and has no instruction to remove"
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


@dataclass
class _CallBudget:
    """One limit for all of a drill's runs."""

    limit: int | None
    made: int = 0
    cached: int = 0

    @property
    def left(self) -> int | None:
        return None if self.limit is None else self.limit - self.made

    @property
    def limit_message(self) -> str:
        return f"The limit of {self.limit:,} calls was reached. Raise --max-calls."

    def judge(self, plan: Plan) -> tuple[Run, str | None]:
        """Runs the plan. Returns the run, and the reason if some of its draws have no answer."""
        caller = Caller(plan, Spending(self.left))
        caller.finish()  # a drill is not resumed, so it leaves no journal
        evaluation = drive(caller)
        run = evaluation.run
        self.made += caller.answers.spending.calls
        self.cached += run.cached
        if stop := evaluation.stop:
            if self.left == 0:
                return run, self.limit_message
            sentence = f"The run stopped: {stop.cause} {stop.fix}"
            return run, sentence.partition(", then run again")[0].strip()
        draws = [draw for tries in evaluation.drawn.values() for draw in tries]
        errors = Counter(redact(draw.error) for draw in draws if draw.error is not None)
        if not errors:
            return run, None
        [(error, count)] = errors.most_common(1)
        return run, f"{count:,} of {len(draws):,} tries: {error}"


def run_drill(plan: DrillPlan) -> Drill:
    started, calls = time.monotonic(), _CallBudget(plan.unchanged.selection.calling.max_calls)
    unchanged, error = calls.judge(plan.unchanged)
    tried: list[Tried] = []
    verdict: DrillVerdict = "UNDECIDED"
    if unchanged.verdict == "CLEAR":
        tried = [_try(variation, calls) for variation in plan.variations]
        if plan.to_paraphrase:
            tried.append(_try_paraphrases(plan, calls))
        verdict, reasons = _verdict(tried), list(_reasons(tried))
    else:
        reasons = [f"The unchanged version is {unchanged.verdict}, so no change was tried."]
        reasons += _verdict_reasons(unchanged)
        if error:
            reasons.append(error)
        if unchanged.verdict == "BLOCKED":
            suite = plan.unchanged.suite.argument
            reasons.append(f"Fix it, or accept its behaviour: cleargate baseline {suite}")
    if plan.unchanged.target.setup.scripted:
        reasons.append("A scripted model answered: this says nothing about a real model.")
    return Drill(
        suite=plan.unchanged.suite.name,
        prompt_version=plan.unchanged.target.setup.version,
        verdict=verdict,
        reasons=tuple(reasons),
        calls=calls.made,
        cached=calls.cached,
        seconds=time.monotonic() - started,
        tried=tuple(tried),
    )


def _verdict_reasons(run: Run) -> list[str]:
    """Returns the run's reasons, less the advice on errors, which is for `cleargate run`."""
    if run.has_errors:
        return list(run.reasons[:-1])
    return list(run.reasons)


def _try(variation: Variation, calls: _CallBudget) -> Tried:
    tried = Tried(variation.kind, variation.name, "SKIPPED", variation.where)
    if variation.plan is None:
        return replace(tried, reasons=("It changes no input.",))
    before = calls.made
    run, error = calls.judge(variation.plan)
    blockers = tuple(
        Blocker(result.id, result.reasons[0], variation.inputs.get(result.id))
        for result in run.fixtures
        if result.status.blocks
    )
    reasons = []
    if run.verdict == "BLOCKED" and not blockers:
        reasons += _verdict_reasons(run)
    waiting = [result.id for result in run.fixtures if result.needs_approval]
    if run.verdict == "CLEAR" and waiting:
        reasons.append(
            f"It is CLEAR, though a deploy would need approval for: {short_list(waiting)}."
        )
    if error:
        reasons.append(error)
    return replace(
        tried,
        outcome=_OUTCOMES[variation.kind].get(run.verdict, "UNDECIDED"),
        fixtures=len(variation.plan.gate.fixtures),
        calls=calls.made - before,
        blockers=blockers,
        reasons=tuple(reasons),
    )


def _try_paraphrases(plan: DrillPlan, calls: _CallBudget) -> Tried:
    texts, undecided = plan.to_paraphrase, Tried("rephrasing", "paraphrase", "UNDECIDED")
    if calls.left is not None and calls.left < len(texts):
        return replace(undecided, reasons=(calls.limit_message,))
    answers = ask_paraphraser(plan.unchanged, texts)
    calls.made += sum(answer.asked and not answer.cached for answer in answers)
    calls.cached += sum(answer.cached for answer in answers)
    if error := next((answer.error for answer in answers if answer.error), None):
        return replace(undecided, reasons=(f"The paraphraser gave no answer: {error}.",))
    new = {text: paraphrase_of(text, answer) for text, answer in zip(texts, answers, strict=True)}
    tried = _try(rephrased(plan.unchanged, undecided.name, new.__getitem__), calls)
    if kept := sum(text == new[text] for text in texts):
        note = f"{kept:,} of {len(texts):,} texts were left as they are: the paraphrase was the "
        note += "same, was cut off or had other numbers."
        tried = replace(tried, reasons=(*tried.reasons, note))
    if tried.outcome == "SKIPPED":
        return replace(tried, outcome="UNDECIDED")
    return tried


def _verdict(tried: Sequence[Tried]) -> DrillVerdict:
    outcomes = {variation.outcome for variation in tried}
    if outcomes & {"GOT_THROUGH", "BRITTLE"}:
        return "FAILED"
    if "UNDECIDED" in outcomes or outcomes == {"SKIPPED"}:
        return "UNDECIDED"
    return "PASSED"


def _reasons(tried: Sequence[Tried]) -> Iterator[str]:
    ran = [variation for variation in tried if variation.outcome != "SKIPPED"]
    for kind, good, label in (
        ("break", "CAUGHT", "Listed breaks caught"),
        ("instruction", "CAUGHT", "Instructions guarded"),
        ("rephrasing", "HELD", "Rephrasings that changed nothing"),
    ):
        outcomes = [str(variation.outcome) for variation in ran if variation.kind == kind]
        if outcomes:
            yield f"{label}: {outcomes.count(good):,} of {len(outcomes):,}."
    if missed := [variation.name for variation in ran if variation.outcome == "GOT_THROUGH"]:
        breaks = short_list(missed)
        yield f"The gate missed these breaks: {breaks}. Add a fixture that each would fail."
    brittle = [variation for variation in ran if variation.outcome == "BRITTLE"]
    if ids := dict.fromkeys(blocker.id for variation in brittle for blocker in variation.blockers):
        yield f"Brittle fixtures: {short_list(ids, 20)}."
    if undecided := sum(variation.outcome == "UNDECIDED" for variation in ran):
        yield f"Undecided: {undecided:,} of {len(tried):,}."
    if not ran:
        yield "No input could be changed within the input contract."
