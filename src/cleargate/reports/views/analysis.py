"""The reports of the analyses: blame, wobble, drill, a comparison and a judge's trial."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

from cleargate.analysis.comparison import FEWEST, Comparison, Difference, Showing, Variant
from cleargate.analysis.drill.result import Drill, Tried
from cleargate.analysis.drill.running import DrillPlan
from cleargate.analysis.judge_trial import Judgement, JudgeTrial
from cleargate.analysis.wobble_rates import CRITICAL, FalseBlocks, Flip, Wobble
from cleargate.errors import short_list
from cleargate.model.fall import culprit_sentences
from cleargate.model.note import Note, Step
from cleargate.model.text import (
    Figure,
    Tone,
    dollars,
    interval,
    percent,
    plural,
    seconds,
    shorten,
    spelled,
)
from cleargate.reports.report import Link, Report, Row, Section, Table, tone_of
from cleargate.reports.views.run_sections import culprit_sections
from cleargate.reports.words import fraction

if TYPE_CHECKING:
    from cleargate.analysis.blame.find import Blame

_MOST_BLOCKERS = 30
_VARIATION_NOUNS = {
    "break": "listed break",
    "instruction": "instruction",
    "rephrasing": "rephrasing",
}
_VARIATION_TABLES = (
    ("break", "Listed breaks", "Break"),
    ("instruction", "Instructions, each removed in turn", "Instruction"),
    ("rephrasing", "Rephrased inputs", "Change"),
)
_UNGUARDED = (
    "No fixture needs an unguarded instruction: add one that does, or find that the model can "
    "do without it."
)
_JUDGED_AS = {True: "pass", False: "fail", None: "error"}


def blame_report(blame: "Blame") -> Report:
    context = [f"From run {blame.run_id}" if blame.run_id else "From a run that is not stored"]
    if blame.parts:
        context.append(f"{plural(blame.parts, 'part')} of the edit")
    context.append(plural(blame.calls, "call"))
    if blame.cost:
        context.append(f"cost {dollars(blame.cost)}")
    tone: Tone = "warn"
    verdict, notes = "NO CULPRIT", []
    if blame.culprits:
        verdict, tone = "FOUND", "plain"
        text = "Only the cases that fell were asked, so nothing can ship on this."
        notes.append(Note("method", text))
    if blame.skipped:
        text = f"Mixtures that were skipped, as they did not parse or answer: {blame.skipped:,}."
        notes.append(Note("method", text))
    return Report(
        verdict,
        " ".join(filter(None, [blame.suite, blame.prompt_version])),
        tone,
        topic="Blame",
        reasons=[*culprit_sentences(blame.culprits), *blame.unexplained],
        steps=[blame.next_step] if blame.next_step else [],
        sections=list(culprit_sections(blame.culprits)),
        notes=notes,
        context=" · ".join(context),
    )


def wobble_report(wobble: Wobble) -> Report:
    blocks, link = wobble.false_blocks, f"/runs/{wobble.run_id}/answers"
    verdict = "WOBBLES" if wobble.flips else "STEADY"
    tone = "bad" if blocks.rate > wobble.budget else tone_of(verdict)
    flipped = f"{len(wobble.flips):,} of {plural(wobble.fixtures, 'fixture')}"
    reasons = [
        f"{flipped} both passed and failed in {wobble.draws} tries.",
        f"With draws: {blocks.draws}, the gate blocks this unchanged version in "
        f"{_block_rate(blocks)}; the suite allows {wobble.budget * 100:g}%.",
    ]
    params = (f"{name} {shorten(json.dumps(value), 40)}" for name, value in wobble.params.items())
    calls = plural(wobble.calls, "call") if wobble.calls else "stored answers"
    again = Note("advice", f"To use these answers again: --from {wobble.run_id}")
    flips = Table(["Fixture", "Passes", "Baseline", "Answers"], list(map(_flip_row, wobble.flips)))
    return Report(
        verdict,
        " ".join(filter(None, (wobble.suite, wobble.prompt_version))),
        tone,
        topic="Wobble",
        reasons=reasons,
        steps=list(map(Step, _wobble_advice(wobble))),
        figures=[
            Figure("Flip", len(wobble.flips), total=wobble.fixtures, link=link),
            Figure("False blocks", blocks.rate, "fine share", interval=blocks.interval),
        ],
        sections=[
            Section("Fixtures that flip", [flips]),
            _false_blocks(wobble),
            _score_ranges(wobble),
        ],
        notes=[*(Note("warning", text) for text in wobble.notes), *_wobble_method(wobble), again],
        context=" · ".join(filter(None, (wobble.model, *params, calls))),
    )


def _block_rate(blocks: FalseBlocks) -> str:
    return f"{blocks.rate:.1%} of runs (95% interval {interval(blocks.interval)})"


def _flip_row(flip: Flip) -> Row:
    has_paths = len(flip.paths) > 1
    if has_paths:
        answers = ", ".join(f"{path} {count}" for path, count in flip.paths.items())
    else:
        answers = ", ".join(f"{name} {fraction(count)}" for name, count in flip.checks.items())
    if flip.violations:
        answers = "; ".join(filter(None, (answers, f"{flip.violations} broke the contract")))
    cells = [flip.id, fraction(flip.count), fraction(flip.baseline), shorten(answers, 70)]
    is_explained = has_paths and not flip.violations
    details = [flip.reason] if flip.reason and not is_explained else []
    return Row(cells, "warn", details)


def _false_blocks(wobble: Wobble) -> Section:
    blocks = wobble.false_blocks
    rows = [
        Row([f"{cause.rate:.1%}", cause.rule, short_list(cause.fixtures)])
        for cause in blocks.causes
    ]
    about = f"in {blocks.simulated:,} baselines and runs resampled from these answers"
    return Section("False blocks", [Table(["Runs", "Blocked by", "Fixtures"], rows)], about)


def _wobble_method(wobble: Wobble) -> Iterator[Note]:
    worth = f"The tries amount to {wobble.false_blocks.worth:.1f} independent runs"
    yield Note("method", f"{worth}, which sets the interval's width. More --draws narrow it.")
    if wobble.false_blocks.draws == "auto":
        yield Note(
            "method",
            f"The statistical tests are built to stay within {wobble.budget * 100:g}%. Anything "
            "more comes from hard rules, where one rare miss can block.",
        )


def _score_ranges(wobble: Wobble) -> Section:
    rows = []
    for score in wobble.scores:
        cells = [score.name, f"{score.fixtures:,}", percent(score.mean), interval(score.range)]
        rows.append(Row([*cells, f"{score.allowance:g}", f"{score.floor:g}"]))
    header = ["Check", "Fixtures", "Mean", "95% of runs", "Allowance that fits", "Floor that fits"]
    warning = None
    if any(score.allowance for score in wobble.scores):
        warning = (
            "An allowance in gate.scores replaces that check's tests, so a smaller fall passes."
        )
    about = f"at {plural(wobble.run_draws, 'draw')} a fixture"
    return Section("Scores", [Table(header, rows), warning], about)


def _wobble_advice(wobble: Wobble) -> Iterator[str]:
    blocks = wobble.false_blocks
    auto = wobble.under_auto
    if auto and auto.rate < blocks.rate:
        yield (
            f"With gate.draws: auto, it would block {_block_rate(auto)}, for about "
            f"{auto.calls:,.0f} calls a run in place of {blocks.calls:,.0f}."
        )
    if wobble.contract_allowance is not None:
        yield (
            "Some answers break the contract. If production copes with that, "
            f"gate.contract_allowance: {wobble.contract_allowance:g} would fit."
        )
    for cause in blocks.causes:
        if cause.rule == CRITICAL:
            yield f"No allowance covers a critical failure: fix {short_list(cause.fixtures)}."


def drill_plan_line(plan: DrillPlan) -> str:
    """Returns what the drill will take."""
    counts = Counter(variation.kind for variation in plan.variations if variation.plan)
    if plan.to_paraphrase:
        counts["rephrasing"] += 1
    runs = [
        "the unchanged version",
        *(plural(count, _VARIATION_NOUNS[kind]) for kind, count in counts.items()),
    ]
    least, most = plan.calls
    more = f" if every try passes, and at most {most:,}" if most > least else ""
    return f"Calls: {least:,}{more}, for {', '.join(runs)}."


def drill_report(drill: Drill) -> Report:
    sections = []
    for kind, title, column in _VARIATION_TABLES:
        rows = [_variation_row(tried) for tried in drill.tried if tried.kind == kind]
        table = Table(["Outcome", column, "Blocked by"], rows, most=len(rows))
        sections.append(Section(title, [table]))
    tone, steps = tone_of(drill.verdict), []
    if any(tried.outcome == "UNGUARDED" for tried in drill.tried):
        steps.append(Step(_UNGUARDED))
        if drill.verdict == "PASSED":
            tone = "warn"
    outcomes = Counter(tried.outcome.replace("_", " ").capitalize() for tried in drill.tried)
    cached = f", and {drill.cached:,} answers from the cache" if drill.cached else ""
    return Report(
        drill.verdict,
        " ".join(filter(None, ("drill of", drill.suite, drill.prompt_version))),
        tone,
        reasons=drill.reasons,
        steps=steps,
        figures=[Figure(outcome, count) for outcome, count in outcomes.items()],
        sections=sections,
        context=f"{plural(drill.calls, 'call')} in {seconds(drill.seconds)}{cached}",
    )


def _variation_row(tried: Tried) -> Row:
    name, details = shorten(tried.name, 64), list(tried.reasons)
    if tried.outcome == "UNGUARDED":
        details.insert(0, tried.where)
        if name != tried.name:  # it was cut
            details[0] += f": {tried.name}"
    if tried.kind == "rephrasing":
        if tried.fixtures:
            name += f" ({plural(tried.fixtures, 'fixture')})"
        for blocker in tried.blockers[:_MOST_BLOCKERS]:
            texts = ", ".join(json.dumps(text, ensure_ascii=False) for text in blocker.input)
            details += [f"{blocker.id}: {blocker.reason}", f"  with {texts}"]
    blockers = short_list((blocker.id for blocker in tried.blockers), 3)
    return Row([tried.outcome, name, blockers], tone_of(tried.outcome), details)


def comparison_report(comparison: Comparison) -> Report:
    size = f"{plural(comparison.fixtures, 'fixture')}, {plural(comparison.draws, 'draw')} each"
    return Report(
        comparison.conclusion.replace("_", " "),
        comparison.suite,
        tone_of(comparison.conclusion),
        reasons=list(_comparison_reasons(comparison)),
        figures=list(map(_pass_rate, comparison.variants)),
        sections=[_variant_scores(comparison), _disagreements(comparison)],
        notes=[Note("warning", text) for text in comparison.notes],
        context=f"{size} · {plural(comparison.calls, 'call')}",
    )


def _pass_rate(variant: Variant) -> Figure:
    link = f"/runs/{variant.run_id}/answers"
    rate = next((rate for rate in variant.scores if rate.check is None), None)
    if rate is None:
        return Figure(variant.name, "no result", link=link)
    if variant.marks and rate.value == 1:  # every marked answer passes
        name, mean = next(iter(variant.marks.items()))
        return Figure(f"{variant.name}, mean mark of {name}", mean, "mark", link=link)
    return Figure(variant.name, rate.value, "share", interval=rate.interval, link=link)


def _comparison_reasons(comparison: Comparison) -> Iterator[str]:
    for variant in comparison.variants:
        if variant.problem:
            yield f"{variant.name} has no result. {shorten(variant.problem, 600)}"
    told = set()  # several checks can show the very same difference
    for gap in comparison.differences:
        figures = (gap.ahead, gap.behind, gap.by, gap.better_on, gap.worse_on)
        if (gap.check is None or gap.clear) and figures not in told:
            told.add(figures)
            yield _difference_sentence(gap)


def _difference_sentence(gap: Difference) -> str:
    differing = gap.better_on + gap.worse_on
    on = f"on {gap.check}" if gap.check else "overall"
    p_value = "p < 0.001" if gap.p_value < 0.001 else f"p = {gap.p_value:.2g}"
    sides = f"better on {plural(gap.better_on, 'fixture')}, worse on {gap.worse_on:,}"
    if gap.clear:
        size = f"{gap.by:.3g} in its mean mark" if gap.of_marks else f"{gap.by * 100:.3g} points"
        return f"{gap.ahead} beats {gap.behind} {on} by {size}: {sides} ({p_value})."
    start = f"No clear difference {on} between {gap.ahead} and {gap.behind}"
    if not differing:
        return f"{start}: they pass the same fixtures, equally often."
    if differing < FEWEST:
        return f"{start}: {gap.ahead} is {sides}; it takes {FEWEST} that differ to tell."
    return f"{start}: {gap.ahead} is {sides}, as chance could make it ({p_value})."


def _variant_scores(comparison: Comparison) -> Section:
    variants, rows = comparison.variants, []

    def add(label: str, cell: Callable[[Variant], str], tone: Tone = "plain") -> None:
        cells = ("no result" if variant.errors else cell(variant) for variant in variants)
        rows.append(Row([label, *cells], tone))

    rates = next((variant.scores for variant in variants if variant.scores), ())
    for rate in rates:
        label = "Pass rate" if rate.check is None else f"  {rate.check}"
        if rate.fixtures < comparison.fixtures:
            label += f" ({plural(rate.fixtures, 'fixture')})"
        add(label, partial(_rate_cell, rate.check))
    for name in dict.fromkeys(name for variant in variants for name in variant.marks):
        add(f"Mean mark of {name}", partial(_mark_cell, name))
    if any(variant.violations for variant in variants):
        add("Contract violations", lambda variant: f"{variant.violations:,}", "warn")
    if any(variant.critical_failures for variant in variants):
        add("Critical failures", lambda variant: f"{variant.critical_failures:,}", "warn")
    if rates:
        add("Latency, median", lambda variant: seconds(variant.latency_median))
        add("Latency, p95", lambda variant: seconds(variant.latency_p95))
        add("Cost of 1,000 calls", lambda variant: dollars(variant.cost_per_1000_calls))
    table = Table(["", *(variant.name for variant in variants)], rows, most=len(rows))
    return Section("Scores", [table], "with 95% intervals")


def _rate_cell(check: str | None, variant: Variant) -> str:
    rate = next((rate for rate in variant.scores if rate.check == check), None)
    if rate is None or rate.value is None:
        return "the check broke"
    return f"{percent(rate.value)} ({interval(rate.interval)})"


def _mark_cell(name: str, variant: Variant) -> str:
    return spelled(variant.marks.get(name), "mark")


def _disagreements(comparison: Comparison) -> Section:
    def cell(shown: Showing) -> str:
        return f"{shown.passes}/{comparison.draws} {shorten(shown.path or '', 30)}".rstrip()

    rows = []
    for case in comparison.disagreements:
        name, worst = min(case.variants.items(), key=lambda named: named[1].passes)
        details = [f"{name}: {worst.reason}"] if worst.reason else []
        cells = [case.id, shorten(case.expected, 36), *map(cell, case.variants.values())]
        rows.append(Row(cells, details=details))
    answered = [variant for variant in comparison.variants if not variant.errors]
    table = Table(["Fixture", "Expected", *(variant.name for variant in answered)], rows)
    links = [
        Link(f"{first.name} beside {second.name}", f"/compare?a={first.run_id}&b={second.run_id}")
        for first, second in pairwise(answered)
    ]
    title = f"They differ on {len(rows):,} of {plural(comparison.fixtures, 'fixture')}"
    return Section(title, [table], links=links)


def judge_report(trial: JudgeTrial) -> Report:
    agreement, reasons, steps = trial.agreement, [], []
    if agreement.share is not None:
        kappa = "undefined" if agreement.kappa is None else f"{agreement.kappa:.2f}"
        share = f"{agreement.share:.0%} over {plural(agreement.judged, 'answer')}"
        reasons.append(
            f"Agreement {share} (95% interval {interval(trial.interval)}); kappa {kappa}."
        )
    if trial.errors:
        reasons.append(f"Incomplete: no usable reply for {plural(trial.errors, 'answer')}.")
    if trial.verdict == "FAILED":
        reasons.append(f"Kappa is {agreement.kappa:.3f}, under the minimum of {trial.min_kappa:g}.")
        steps.append(Step("Read the differences, then sharpen the rubric or try another model."))
    counts = [
        Row(("labelled pass", str(agreement.both_pass), str(agreement.false_fails))),
        Row(("labelled fail", str(agreement.false_passes), str(agreement.both_fail))),
    ]
    wrong = [answer for answer in trial.answers if answer.judgement is not answer.label]
    wrong.sort(key=lambda answer: (answer.judgement is None, answer.label))
    notes = []
    if trial.scripted:
        notes.append(Note("warning", "It is scripted, so this says nothing about a real model."))
    differences = [_judgement_row(answer) for answer in wrong]
    return Report(
        trial.verdict,
        f"the judge {trial.check} on {trial.model}",
        tone_of(trial.verdict),
        reasons=reasons,
        steps=steps,
        figures=[
            Figure("Agreement", agreement.share, "share"),
            Figure("Kappa", agreement.kappa, "ratio"),
        ],
        sections=[
            Section("Answers", [Table(("", "judged pass", "judged fail"), counts)]),
            Section("Differences", [Table(("id", "label", "judge"), differences)]),
        ],
        notes=notes,
    )


def _judgement_row(answer: Judgement) -> Row:
    cells = (answer.id, _JUDGED_AS[answer.label], _JUDGED_AS[answer.judgement])
    details = [answer.reason] if answer.reason else []
    return Row(cells, "bad" if answer.judgement else "warn", details)
