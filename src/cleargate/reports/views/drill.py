"""A drill's report."""

import json
from collections import Counter

from cleargate.analysis.drill.plan import DrillPlan
from cleargate.analysis.drill.result import Drill, Tried
from cleargate.errors import some
from cleargate.model.figure import Figure
from cleargate.model.step import Step
from cleargate.model.text import plural, seconds, shorten
from cleargate.reports.report import Report, Row, Section, Table, tone_of

_MOST_BLOCKERS = 30
_NOUNS = {"break": "listed break", "instruction": "instruction", "rephrasing": "rephrasing"}
_TABLES = (
    ("break", "Listed breaks", "Break"),
    ("instruction", "Instructions, each removed in turn", "Instruction"),
    ("rephrasing", "Rephrased inputs", "Change"),
)
_UNGUARDED = (
    "No fixture needs an unguarded instruction: add one that does, or find that the model can "
    "do without it."
)


def announcement(plan: DrillPlan) -> str:
    """Returns what the drill will take."""
    counts = Counter(variation.kind for variation in plan.variations if variation.plan)
    if plan.to_paraphrase:
        counts["rephrasing"] += 1
    runs = [
        "the unchanged version",
        *(plural(count, _NOUNS[kind]) for kind, count in counts.items()),
    ]
    least, most = plan.calls
    more = f" if every try passes, and at most {most:,}" if most > least else ""
    return f"Calls: {least:,}{more}, for {', '.join(runs)}."


def drill_report(drill: Drill) -> Report:
    sections = []
    for kind, title, column in _TABLES:
        own = [tried for tried in drill.tried if tried.kind == kind]
        table = Table(["Outcome", column, "Blocked by"], list(map(_row, own)), most=len(own))
        sections.append(Section(title, [table]))
    is_unguarded = any(tried.outcome == "UNGUARDED" for tried in drill.tried)
    outcomes = Counter(tried.outcome.replace("_", " ").capitalize() for tried in drill.tried)
    cached = f", and {drill.cached:,} answers from the cache" if drill.cached else ""
    return Report(
        drill.verdict,
        " ".join(filter(None, ("drill of", drill.suite, drill.prompt_version))),
        "warn" if is_unguarded and drill.verdict == "PASSED" else tone_of(drill.verdict),
        reasons=drill.reasons,
        steps=[Step(_UNGUARDED)] if is_unguarded else [],
        figures=[Figure(outcome, count) for outcome, count in outcomes.items()],
        sections=sections,
        context=f"{plural(drill.calls, 'call')} in {seconds(drill.seconds)}{cached}",
    )


def _row(tried: Tried) -> Row:
    name, details = shorten(tried.name, 64), list(tried.reasons)
    if tried.outcome == "UNGUARDED":
        details.insert(0, tried.where if name == tried.name else f"{tried.where}: {tried.name}")
    if tried.kind == "rephrasing":
        if tried.fixtures:
            name += f" ({plural(tried.fixtures, 'fixture')})"
        for blocker in tried.blockers[:_MOST_BLOCKERS]:
            texts = ", ".join(json.dumps(text, ensure_ascii=False) for text in blocker.input)
            details += [f"{blocker.id}: {blocker.reason}", f"  with {texts}"]
    blockers = some((blocker.id for blocker in tried.blockers), 3)
    return Row([tried.outcome, name, blockers], tone_of(tried.outcome), details)
