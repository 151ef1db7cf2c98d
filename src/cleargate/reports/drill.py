"""A drill on a terminal."""

import json
from collections import Counter

from cleargate.analysis.drill.plan import DrillPlan
from cleargate.analysis.drill.result import Drill, Tried
from cleargate.errors import some
from cleargate.reports import words
from cleargate.reports.tables import MOST_ROWS, Row, Table, Tone
from cleargate.reports.terminal import Terminal

_TONES: dict[str, Tone] = {
    **dict.fromkeys(("FAILED", "GOT_THROUGH", "BRITTLE"), "bad"),
    **dict.fromkeys(("PASSED", "CAUGHT", "HELD"), "good"),
}
_NOUNS = {"break": "listed break", "instruction": "instruction", "rephrasing": "rephrasing"}
_UNGUARDED = (
    "No fixture needs an unguarded instruction: add one that does, or find that the model can "
    "do without it."
)


def announcement(plan: DrillPlan) -> str:
    counts = Counter(one.kind for one in plan.variations if one.plan)
    counts.update(["rephrasing"] if plan.to_paraphrase else [])
    runs = ["the unchanged version", *(words.plural(n, _NOUNS[k]) for k, n in counts.items())]
    least, most = plan.calls
    more = f" if every try passes, and at most {most:,}" * (most > least)
    return f"Calls: {least:,}{more}, for {', '.join(runs)}."


def print_drill(drill: Drill) -> None:
    out = Terminal()
    subject = " ".join(filter(None, ("drill of", drill.suite, drill.prompt_version)))
    out.banner(drill.verdict, _TONES.get(drill.verdict, "warn"), subject)
    for reason in drill.reasons:
        out.line(words.shorten(reason, 700), indent=2)
    for kind, title, column in (
        ("break", "Listed breaks", "Break"),
        ("instruction", "Instructions, each removed in turn", "Instruction"),
        ("rephrasing", "Rephrased inputs", "Change"),
    ):
        if tried := [one for one in drill.tried if one.kind == kind]:
            footer = [_UNGUARDED] * any(one.outcome == "UNGUARDED" for one in tried)
            header = ["Outcome", column, "Blocked by"]
            out.table(Table(title, header, [_row(one) for one in tried], footer))
    out.line()
    cached = f", and {drill.cached:,} answers from the cache" * bool(drill.cached)
    out.line(
        f"{words.plural(drill.calls, 'call')} in {words.seconds(drill.seconds)}{cached}", "dim"
    )


def _row(tried: Tried) -> Row:
    name, details = words.shorten(tried.name, 64), list(tried.reasons)
    if tried.outcome == "UNGUARDED":
        details.insert(0, tried.where + (f": {tried.name}" if name != tried.name else ""))
    if tried.kind == "rephrasing":
        name += f" ({words.plural(tried.fixtures, 'fixture')})" * bool(tried.fixtures)
        for one in tried.blockers[:MOST_ROWS]:
            texts = ", ".join(json.dumps(text, ensure_ascii=False) for text in one.input)
            details += [f"{one.id}: {one.reason}", f"  with {texts}"]
    blockers = some((one.id for one in tried.blockers), 3)
    return Row([tried.outcome, name, blockers], _TONES.get(tried.outcome, "warn"), details)
