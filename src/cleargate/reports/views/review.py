"""The review queue, a promotion and the accuracy that reviews show."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cleargate.errors import place
from cleargate.ledger.holds import Hold
from cleargate.model.figure import Figure
from cleargate.model.note import Note
from cleargate.model.step import Step
from cleargate.model.text import UNKNOWN, interval, percent, plural, shorten
from cleargate.monitor.review.decisions import ReviewDecision
from cleargate.monitor.review.drafting import Draft, fixture_id
from cleargate.monitor.review.listing import Counts, QueueEntry
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.reports.report import Report, Row, Section, Table
from cleargate.reports.views.answers import gist
from cleargate.reports.views.run_sections import calibration_section
from cleargate.suite.load import Suite

if TYPE_CHECKING:
    from cleargate.monitor.review.accuracy import Accuracy
    from cleargate.monitor.review.promotion import Promotion

QUOTES_ANSWER = (
    "This only catches the same bad answer again. To catch others like it, shorten what it must "
    "not say, or give words that a good answer must say."
)


def queue_line(counts: Counts) -> str:
    if not counts.queued:
        return "nothing has been queued"
    flagged = f" ({counts.flagged:,} flagged)" if counts.flagged else ""
    line = f"{counts.waiting:,} waiting{flagged}, {counts.agreed:,} agreed"
    promote = f" ({counts.to_promote:,} to promote)" if counts.to_promote else ""
    return f"{line}, {counts.disagreed:,} disagreed{promote}"


def hold_line(hold: Hold) -> str:
    if hold.release:
        return f"{hold.release.by} released the hold of {hold.week}: {hold.release.reason}"
    if hold.confirmed and hold.active:
        return (
            f"The hold of {hold.week} stays, as most of its flagged executions were wrong. "
            "A fix, a rollback or a person can end it."
        )
    if hold.confirmed:
        return f"The hold of {hold.week} has ended: the version that was wrong is replaced."
    if not hold.active:
        return f"The hold of {hold.week} has ended: its flagged executions are reviewed."
    if not hold.flagged:
        return f"The hold of {hold.week} flagged no new execution: it lasts until it is released."
    left = f"{hold.waiting:,} of {plural(len(hold.flagged), 'flagged execution')}"
    return f"The hold of {hold.week} waits for the review of {left}."


def queue_report(
    suite: Suite, entries: Sequence[QueueEntry], counts: Counts, holds: Sequence[Hold], more: bool
) -> Report:
    has_paths = Paths(suite).name is not None
    header = ["Ref", "Id", "Why", "Version", *(["Path", "Confidence"] if has_paths else [])]
    if any(entry.decision for entry in entries):
        header.append("Review")
    table = Table(header, [_row(entry, header) for entry in entries], most=len(entries))
    footer = "There are more: --limit N lists further ones." if more else None
    return Report(
        "REVIEW",
        suite.name,
        "bad" if holds else "plain",
        reasons=[f"Review queue: {queue_line(counts)}.", *map(hold_line, holds)],
        steps=list(_queue_steps(suite.argument, counts, has_paths)),
        sections=[Section("Executions", [table, footer])],
    )


def _queue_steps(suite: str, counts: Counts, has_paths: bool) -> Iterator[Step]:
    if not counts.queued:
        yield Step("A week's sample is queued by:", f"cleargate drift {suite} --executions PATH")
    if counts.waiting:
        good, bad = ("Agree:", "Disagree:") if has_paths else ("Good:", "Bad:")
        why = "--path RIGHT" if has_paths else "--note WHY"
        yield Step(good, f"cleargate review agree {suite} ID --by NAME")
        yield Step(bad, f"cleargate review disagree {suite} ID {why} --by NAME")
        yield Step("Or fill in a sheet:", f"cleargate review export {suite} reviews.csv")
    if counts.to_promote:
        yield Step("Make fixtures of the disagreements:", f"cleargate review promote {suite}")


def _row(entry: QueueEntry, header: Sequence[str]) -> Row:
    item = entry.item
    texts = {"Ref": item.ref, "Id": item.name, "Why": entry.why, "Version": item.version}
    cells = {name: shorten(text, 30) for name, text in (texts | {"Path": item.path}).items()}
    cells["Confidence"] = UNKNOWN if item.confidence is None else f"{item.confidence:g}"
    cells["Review"] = said(entry.decision)
    details = [
        gist(text) for text in (main_input(item), item.output and f"→ {item.output}") if text
    ]
    is_urgent = entry.flagged and not entry.decision
    return Row([cells[name] for name in header], "warn" if is_urgent else "plain", details)


def main_input(item: QueuedExecution) -> str:
    return max(item.inputs.values(), key=len, default="")


def said(decision: ReviewDecision | None) -> str:
    if decision is None:
        return ""
    if not decision.right_path:
        return "good" if decision.agree else "bad"
    return "agree" if decision.agree else f"disagree → {decision.right_path}"


def replaced_line(old: ReviewDecision) -> str:
    note = f" Their note: {gist(old.note)}" if old.note else ""
    return f"This replaced the review of {old.ref} by {old.by} ({said(old)}).{note}"


def promoted_line(ref: str) -> str:
    """Returns the warning for changing a review that has been promoted."""
    return (
        f"The review of {ref} was promoted. Changing it does not change its fixture, "
        f"{fixture_id(ref)}: edit or remove that too."
    )


def expects(draft: Draft) -> str:
    """What the fixture asks of an answer."""
    for value in draft.expect.values():
        if isinstance(value, dict) and "pattern" in value:
            return f"expects {draft.right_path}, however it is spelled"
        return f"expects {value['one_of'][0] if isinstance(value, dict) else value}"
    return "checks what the answer says"


def entry_report(entry: QueueEntry) -> Report:
    item, made = entry.item, entry.decision
    facts = {"Queued as": entry.why, "Time": f"{item.time:%F %R %Z}", "Version": item.version}
    facts |= {"Path": item.path, "Broke the contract": item.violation, "Live path": item.live_path}
    facts["Confidence"] = "" if item.confidence is None else f"{item.confidence:g}"
    facts |= {name: value for name, value in item.segments.items() if name not in item.inputs}
    if made:
        facts |= {"Review": f"{said(made)}, by {made.by} on {made.at:%F}", "Note": made.note}
        facts |= {"Must say": made.must_say, "Must not say": made.must_not_say}
    texts = {f"input.{name}": text for name, text in item.inputs.items()}
    texts |= {"live version's answer": item.live_output, "answer": item.output}
    lines = [line for name, text in (facts | texts).items() for line in _labelled(name, text)]
    return Report(item.ref, item.name, "plain", sections=[Section("Execution", lines)])


def _labelled(label: str, text: str) -> list[str]:
    """Returns the lines of a text, whole, with its label before the first."""
    first, *rest = text.splitlines() or [""]
    return [f"{label}: {first}", *(f"  {line}" for line in rest)] if text else []


def promotion_report(promotion: "Promotion", *, is_written: bool) -> Report:
    sections = []
    for draft in promotion.drafts:
        lines = []
        for name, text in draft.free_text.items():
            lines += _labelled(f"{name} (masked)" if name in draft.masked else name, text)
        if draft.quotes_answer:
            lines.append(QUOTES_ANSWER)
        sections.append(Section(f"{draft.fixture['id']} {expects(draft)}", lines))
    reasons = [f"Left out {ref}: {why}" for ref, why in promotion.skipped.items()]
    file = place(promotion.file)
    if not promotion.drafts:
        reasons.append("No disagreement " + ("could be promoted." if reasons else "waits."))
        return Report("NOTHING PROMOTED", file, "warn", reasons=reasons)
    count = plural(len(promotion.drafts), "fixture")
    steps = [Step("Read the text below before you commit it: masking cannot find every name.")]
    if not is_written:
        reasons.insert(0, f"Without --dry-run, this adds {count} to {file}.")
        return Report("DRAFT", file, "plain", reasons=reasons, steps=steps, sections=sections)
    reasons.insert(0, f"Added {count} to {file}{'' if promotion.listed else ', now in the suite'}.")
    steps.append(Step("Then add them to the baseline:", promotion.command))
    return Report("PROMOTED", file, "good", reasons=reasons, steps=steps, sections=sections)


def accuracy_report(found: "Accuracy") -> Report:
    reasons = ["There is no estimate of accuracy yet."]
    reasons.append("It needs reviews of the random share, beyond the flagged ones.")
    figures = []
    if overall := found.overall:
        share = f"{percent(overall.value)} (95% interval {interval(overall.interval)})"
        did = "gave a good answer" if found.free_text else "took the right path"
        reasons = [f"Production {did} in {share}."]
        reasons.append(f"From {plural(overall.reviews, 'review')} of the random share.")
        figures = [Figure("Accuracy", overall.value, "share", interval=overall.interval)]
    if found.unreviewed:
        reasons.append(f"Still to review in the random share: {found.unreviewed:,}.")
    sections = []
    for name, shares in (("Version", found.by_version), ("Week", found.by_week)):
        rows = [
            Row(
                (
                    own.label or "(blank)",
                    f"{own.reviews:,}",
                    percent(own.value),
                    interval(own.interval),
                )
            )
            for own in shares
        ]
        if len(rows) > 1:
            table = Table((name, "Reviews", "Accuracy", "95% interval"), rows, most=len(rows))
            sections.append(Section(f"By {name.lower()}", [table]))
    if found.calibration:
        section = calibration_section(found.calibration, "Reviews", is_routine=False)
        sections.append(replace(section, about="of executions that did not fall back"))
    notes = [Note("warning", "These executions are SYNTHETIC.")] if found.synthetic else []
    return Report(
        "ACCURACY",
        found.suite,
        "plain",
        reasons=reasons,
        figures=figures,
        sections=sections,
        notes=notes,
    )
