"""Takes each variation through the gate, as a run would be taken."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from cleargate.analysis.drill.plan import DrillPlan, Variation, rephrased
from cleargate.analysis.drill.result import Blocker, Drill, Kind, Outcome, Tried, Verdict
from cleargate.analysis.drill.rewording import ask_paraphraser, usable
from cleargate.errors import some
from cleargate.redaction import redact
from cleargate.runs.caller import Caller
from cleargate.runs.driver import drive
from cleargate.runs.plan import Plan
from cleargate.runs.run import Run
from cleargate.runs.spending import Spending

_OUTCOMES: dict[Kind, dict[str, Outcome]] = {
    "break": {"BLOCKED": "CAUGHT", "CLEAR": "GOT_THROUGH"},
    "instruction": {"BLOCKED": "CAUGHT", "CLEAR": "UNGUARDED"},
    "rephrasing": {"BLOCKED": "BRITTLE", "CLEAR": "HELD"},
}


@dataclass
class _Calls:
    """One limit for all of a drill's runs."""

    limit: int | None
    made: int = 0
    cached: int = 0

    @property
    def left(self) -> int | None:
        return None if self.limit is None else self.limit - self.made

    @property
    def used_up(self) -> str:
        return f"The limit of {self.limit:,} calls was reached. Raise --max-calls."

    def judge(self, plan: Plan) -> tuple[Run, str | None]:
        """The verdict, and why some draws have no answer."""
        caller = Caller(plan, Spending(self.left))
        caller.finish()  # a drill is not resumed, so it leaves no journal
        evaluation = drive(caller)
        run, draws = evaluation.run, [draw for each in evaluation.drawn.values() for draw in each]
        self.made += caller.answers.spending.calls
        self.cached += run.cached
        if stop := evaluation.stop:
            said = f"The run stopped: {stop.cause} {stop.fix}".partition(", then run again")[0]
            return run, self.used_up if self.left == 0 else said.strip()
        errors = Counter(
            redact(draw.error) for draw in draws if draw.error is not None
        ).most_common(1)
        return run, next((f"{n:,} of {len(draws):,} tries: {why}" for why, n in errors), None)


def run_drill(plan: DrillPlan) -> Drill:
    started, calls = time.monotonic(), _Calls(plan.unchanged.selection.calling.max_calls)
    unchanged, error = calls.judge(plan.unchanged)
    tried: list[Tried] = []
    verdict: Verdict = "UNDECIDED"
    if unchanged.verdict == "CLEAR":
        tried = [_try(variation, calls) for variation in plan.variations]
        tried += [_try_paraphrases(plan, calls)] if plan.to_paraphrase else []
        verdict, reasons = _verdict(tried), list(_reasons(tried))
    else:
        reasons = [f"The unchanged version is {unchanged.verdict}, so no change was tried."]
        reasons += [*_of_verdict(unchanged), *filter(None, [error])]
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


def _of_verdict(run: Run) -> list[str]:
    """Without the last reason of a run with errors, whose advice is for `cleargate run`."""
    return list(run.reasons[:-1] if run.has_errors else run.reasons)


def _try(variation: Variation, calls: _Calls) -> Tried:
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
    reasons = _of_verdict(run) if run.verdict == "BLOCKED" and not blockers else []
    waiting = [result.id for result in run.fixtures if result.needs_approval]
    if run.verdict == "CLEAR" and waiting:
        reasons.append(f"It is CLEAR, though a deploy would need approval for: {some(waiting)}.")
    return replace(
        tried,
        outcome=_OUTCOMES[variation.kind].get(run.verdict, "UNDECIDED"),
        fixtures=len(variation.plan.gate.fixtures),
        calls=calls.made - before,
        blockers=blockers,
        reasons=(*reasons, *filter(None, [error])),
    )


def _try_paraphrases(plan: DrillPlan, calls: _Calls) -> Tried:
    texts, undecided = plan.to_paraphrase, Tried("rephrasing", "paraphrase", "UNDECIDED")
    if calls.left is not None and calls.left < len(texts):
        return replace(undecided, reasons=(calls.used_up,))
    answers = ask_paraphraser(plan.unchanged, texts)
    calls.made += sum(answer.asked and not answer.cached for answer in answers)
    calls.cached += sum(answer.cached for answer in answers)
    if error := next((answer.error for answer in answers if answer.error), None):
        return replace(undecided, reasons=(f"The paraphraser gave no answer: {error}.",))
    new = {text: usable(text, answer) for text, answer in zip(texts, answers, strict=True)}
    tried = _try(rephrased(plan.unchanged, undecided.name, new.__getitem__), calls)
    if kept := sum(text == new[text] for text in texts):
        note = f"{kept:,} of {len(texts):,} texts were left as they are: the paraphrase was the "
        note += "same, was cut off or had other numbers."
        tried = replace(tried, reasons=(*tried.reasons, note))
    return replace(tried, outcome="UNDECIDED") if tried.outcome == "SKIPPED" else tried


def _verdict(tried: Sequence[Tried]) -> Verdict:
    outcomes = {one.outcome for one in tried}
    if outcomes & {"GOT_THROUGH", "BRITTLE"}:
        return "FAILED"
    return "UNDECIDED" if "UNDECIDED" in outcomes or outcomes == {"SKIPPED"} else "PASSED"


def _reasons(tried: Sequence[Tried]) -> Iterator[str]:
    for kind, good, label in (
        ("break", "CAUGHT", "Listed breaks caught"),
        ("instruction", "CAUGHT", "Instructions guarded"),
        ("rephrasing", "HELD", "Rephrasings that changed nothing"),
    ):
        if each := [
            str(one.outcome) for one in tried if one.kind == kind and one.outcome != "SKIPPED"
        ]:
            yield f"{label}: {each.count(good):,} of {len(each):,}."
    if through := [one.name for one in tried if one.outcome == "GOT_THROUGH"]:
        yield f"The gate missed these breaks: {some(through)}. Add a fixture that each would fail."
    if brittle := {b.id: b for one in tried if one.outcome == "BRITTLE" for b in one.blockers}:
        yield f"Brittle fixtures: {some(brittle, 20)}."
    if undecided := sum(one.outcome == "UNDECIDED" for one in tried):
        yield f"Undecided: {undecided:,} of {len(tried):,}."
    if all(one.outcome == "SKIPPED" for one in tried):
        yield "No input could be changed within the input contract."
