"""Puts the gate's reasons into words. A stored run carries both, so every report says the same."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from cleargate.errors import some
from cleargate.gate.result import DatasetResult, FixtureResult, PathShare, Score, Status, Verdict
from cleargate.gate.verdict import Decision
from cleargate.model.baseline import Count
from cleargate.model.reason import OF_FIXTURE, Reason
from cleargate.suite.fixture import PIN

_NAMED = 5  # fixtures whose reasons are among the verdict's
_VERBS = {
    "contract_violation": "broke the contract",
    "critical_failure": "failed a critical check",
    "regression": "regressed",
}


def sentence(reason: Reason) -> str:
    """A fixture's reason is a clause without its id. Any other is a whole sentence."""
    name, of = reason.subject, reason.evidence
    match reason.kind:
        case "contract_violation" | "tolerated_violation" | "error":
            among = f" ({of['count']} of {of['draws']} tries)" if of["draws"] > 1 else ""
            return f"{of['why']}{among}"
        case "critical_failure" | "regression" | "missed":
            return _of_check(of)
        case "fallen":
            return f"{_of_check(of)}. Only its score can block"
        case "judged_by_score":
            return f"{of['check']} is judged by its score"
        case "fixed":
            return f"it passes now; the baseline passed {_tries(Count(*of['baseline']))}"
        case "confidence_moved":
            return f"median confidence moved from {of['before']:g} to {of['now']:g}"
        case "confidence_out_of_bounds":
            side, bound = ("under", "minimum") if "minimum" in of else ("over", "maximum")
            known = "" if of["new"] else ", as in the baseline"
            return f"median confidence {of['now']:g} is {side} its {bound}, {of[bound]:g}{known}"
        case "suspect":
            return (
                f"{of['check']} may have fallen, but {of['draws']} tries could not show it for sure"
            )
        case "skipped":
            return f"it needs the model {' or '.join(of['models'])}"
        case "score_fell":
            tagged = f" tagged {of['tag']}" if of["tag"] else ""
            before, now = ("{:,} of {:,}".format(*of[key]) for key in ("baseline", "now"))
            return (
                f"The score {name} fell across {of['fixtures']:,} fixtures{tagged}. The baseline "
                f"passed {before} tries; this version passed {now}, and {_odds(of)}."
            )
        case "score_past_allowance":
            return (
                f"The score {name} fell from {of['before']:.3f} to {of['now']:.3f}, more than "
                f"its allowance of {of['allowance']:g}. Lost: {some(of['lost'])}."
            )
        case "score_under_floor":
            return f"The score {name} is {of['now']:.3f}, under its floor of {of['floor']:g}."
        case "grade_fell":
            return _of_grade(name, of)
        case "mix_moved":
            return (
                f"The share of the path {name} {'rose' if of['by'] > 0 else 'fell'} by "
                f"{abs(of['by']) * 100:.0f} points, fixes aside, which is more than "
                f"{of['tolerance'] * 100:.0f}; {_odds(of)}."
            )
        case "field_shifted":
            measure = "mean distance from the median" if of["shift"] == "spread out" else "mean"
            return (
                f"The field {name} {of['shift']}: its {measure} went from {of['before']:.4g} "
                f"to {of['now']:.4g}; {_odds(of)}."
            )
        case "field_out_of_bounds":
            end, side, bound = (
                ("lowest", "under", "floor") if "floor" in of else ("highest", "over", "ceiling")
            )
            return (
                f"The {end} {_field(reason)} is {of['value']:g} ({of['fixture']}), "
                f"{side} its {bound} of {of[bound]:g}."
            )
        case "field_not_a_number":
            lacking = some(of["fixtures"])
            return f"The bounds on {_field(reason)} cannot hold: it is no number for {lacking}."
        case "field_lost":
            return f"The watched field {name} is a number in no answer."
        case "contract_past_allowance":
            return (
                f"{of['count']:,} of {of['draws']:,} answers broke the contract, more than the "
                f"allowance of {of['allowance']:g}."
            )
        case "dataset_fell":
            why = f"more than its allowance of {of['allowance']:g}" if "allowance" in of else ""
            return (
                f"The score {of['check']} of the dataset {name} fell {_of_rows(of)}; "
                f"{why or _odds(of)}."
            )
        case "label_collapsed":
            return (
                f"The label {of['label']} of the dataset {name} collapsed: its recall fell "
                f"{_of_rows(of)}; {_odds(of)}."
            )
        case "dataset_under_floor":
            return (
                f"The score {of['check']} of the dataset {name} is {of['now']:.3f}, under its "
                f"floor of {of['floor']:g}."
            )
        case "rows_removed":
            return (
                f"the dataset {name} no longer has {of['rows']:,} of the baseline's rows, which "
                "could hide a fall"
            )
        case "rows_uncompared":
            return (
                f"the baseline has the check {of['check']} for {of['compared']:,} of the "
                f"{of['rows']:,} rows of the dataset {name}"
            )


def _of_rows(of: dict[str, Any]) -> str:
    return (
        f"from {of['before']:.1%} to {of['now']:.1%} over {of['rows']:,} rows, with "
        f"{of['lost']:,} lost and {of['gained']:,} gained"
    )


def _of_check(of: dict[str, Any]) -> str:
    check, why, now = of["check"], of["why"], Count(*of["now"])
    named = why if why and (check in why or check in ("answer", PIN)) else f"{check}: {why}"
    if of["baseline"] is None:
        return f"{named}. This version passed {_tries(now)}; there is no baseline for it"
    rule = " that rule in" if of["rule"] else ""
    said = f"{named}. The baseline passed{rule} {_tries(Count(*of['baseline']))}; "
    said += f"this version passed {now}"
    if (control := Count(*of.get("control", (0, 0)))).draws:
        how = "still passes" if of["cause"] == "CHANGE" else "also fails: it passed"
        said += f". Today the baseline's version {how} {control}"
    return said


def _tries(count: Count) -> str:
    return f"{count} {'try' if count.draws == 1 else 'tries'}"


def _of_grade(name: str, of: dict[str, Any]) -> str:
    several = of["fixtures"] > 1
    members = f"rows of {of['dataset']}" if "dataset" in of else "fixtures"
    where = f"across {of['fixtures']:,} {members}" if several else f"on {of['worst'][0]}"
    limit = "the {:.3g} that one fixture may lose" if of["alone"] else "its tolerance of {:.3g}"
    return (
        f"The mean mark of {name} fell from {of['before']:.4g} to {of['now']:.4g} {where}, "
        f"by more than {limit.format(of['tolerance'])}; {_odds(of)}."
    ) + (f" It fell most on {some(of['worst'])}." if several else "")


def _field(reason: Reason) -> str:
    tag = reason.evidence["tag"]
    return f"{reason.subject} over the tag {tag}" if tag else reason.subject


def _odds(evidence: dict[str, Any]) -> str:
    chance = evidence["chance"]
    if chance < 1e-6:
        return "chance alone does that less than once in a million runs"
    return f"chance alone does that once in {float(f'{1 / chance:.2g}'):,.0f} runs"


def full_sentence(reason: Reason) -> str:
    """One that blocks, with its fixture's id."""
    if reason.kind not in OF_FIXTURE:
        return sentence(reason)
    is_new = reason.kind == "regression" and reason.evidence["baseline"] is None
    return f"{reason.subject} {'fails' if is_new else _VERBS[reason.kind]}: {sentence(reason)}."


def counted(status: Status, count: int) -> str:
    """Such as "2 regressions"."""
    if status in ("SKIPPED", "FIXED", "FALLEN", "UNSTABLE", "PASS", "LOST", "GAINED", "MISSED"):
        return f"{count:,} {'passed' if status == 'PASS' else status.lower()}"
    return f"{count:,} {status.lower().replace('_', ' ')}{'' if count == 1 else 's'}"


def summary_of(decision: Decision) -> str:
    """Such as "8 passed, 2 regressions of 10"."""
    each = ", ".join(counted(status, count) for status, count in decision.counts.items())
    return f"{each} of {len(decision.fixtures):,}"


def verdict_sentences(decision: Decision) -> Iterator[str]:
    blocking = [result for result in decision.fixtures if result.status.blocks]
    for result in blocking[:_NAMED]:
        yield full_sentence(_said_once(result.structured_reasons)[0])
    if (more := len(blocking) - _NAMED) > 0:
        yield f"{more:,} more {'fixture blocks' if more == 1 else 'fixtures block'}."
    yield from (sentence(one) for one in decision.reasons if one.kind not in OF_FIXTURE)
    if fallen := [one.id for one in decision.fixtures if one.status is Status.FALLEN]:
        yield f"These fixtures fell, but only their score can block: {some(fallen, 10)}."
    if Status.ERROR in decision.counts:
        yield f"Not every fixture was judged: {summary_of(decision)}."
    elif not decision.reasons:
        yield f"Nothing blocks: {summary_of(decision)}."


def _said_once(reasons: Sequence[Reason]) -> list[Reason]:
    """A wrong path also leaves the pin, which is not worth a sentence of its own."""
    others = [one.evidence.get("now") for one in reasons if one.evidence.get("check") != PIN]
    return [
        one
        for one in reasons
        if one.evidence.get("check") != PIN or one.evidence.get("now", ()) not in others
    ]


def worded(decision: Decision) -> Decision:
    """With the sentences of its fixtures, scores and paths filled in."""
    said = {
        (one.kind, one.subject, one.evidence.get("tag")): sentence(one)
        for one in decision.reasons
        if one.kind not in OF_FIXTURE
    }

    def fixture(one: FixtureResult) -> FixtureResult:
        reasons = dict.fromkeys(map(sentence, _said_once(one.structured_reasons)))
        return replace(one, reasons=tuple(reasons)) if reasons else one

    def score(one: Score) -> Score:
        fell, past, under = (
            said.get((kind, one.name, one.tag))
            for kind in ("score_fell", "score_past_allowance", "score_under_floor")
        )
        return replace(one, fell=fell or past, under_floor=under)

    def path(one: PathShare) -> PathShare:
        return replace(one, fell=said.get(("mix_moved", one.path, None)))

    def dataset(one: DatasetResult) -> DatasetResult:
        rows = {row.id for row in decision.fixtures if row.dataset == one.name}
        own = [
            full_sentence(reason)
            for reason in decision.reasons
            if reason.evidence.get("dataset") == one.name
            or (reason.kind in OF_FIXTURE and reason.subject in rows)
        ]
        unblocked = Verdict.INCOMPLETE if one.errors else Verdict.CLEAR
        verdict = Verdict.BLOCKED if own else unblocked
        return replace(one, verdict=verdict, reasons=tuple(own[-_NAMED * 4 :]))

    return replace(
        decision,
        datasets=tuple(map(dataset, decision.datasets)),
        fixtures=tuple(map(fixture, decision.fixtures)),
        scores=tuple(map(score, decision.scores)),
        paths=tuple(map(path, decision.paths)),
    )
