"""The review queue, a promotion and the accuracy that reviews show."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from cleargate.errors import place
from cleargate.ledger.holds import Hold
from cleargate.model.note import Note, Step
from cleargate.model.text import UNKNOWN, Figure, Tone, interval, percent, plural, shorten
from cleargate.monitor.review.decisions import ReviewDecision
from cleargate.monitor.review.drafting import FixtureDraft, fixture_id
from cleargate.monitor.review.listing import Counts, QueueEntry
from cleargate.monitor.review.paths import Paths
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.reports.report import Report, Row, Section, Table
from cleargate.reports.views.cases import gist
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
    line = f"{counts.waiting:,} waiting"
    if counts.flagged:
        line += f" ({counts.flagged:,} flagged)"
    line += f", {counts.agreed:,} agreed, {counts.disagreed:,} disagreed"
    if counts.to_promote:
        line += f" ({counts.to_promote:,} to promote)"
    return line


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
    header = ["Ref", "Id", "Why", "Version"]
    if has_paths:
        header += ["Path", "Confidence"]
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
        good, bad, why = "Good:", "Bad:", "--note WHY"
        if has_paths:
            good, bad, why = "Agree:", "Disagree:", "--path RIGHT"
        yield Step(good, f"cleargate review agree {suite} ID --by NAME")
        yield Step(bad, f"cleargate review disagree {suite} ID {why} --by NAME")
        yield Step("Or fill in a sheet:", f"cleargate review export {suite} reviews.csv")
    if counts.to_promote:
        yield Step("Make fixtures of the disagreements:", f"cleargate review promote {suite}")


def _row(entry: QueueEntry, header: Sequence[str]) -> Row:
    execution = entry.item
    cells = {
        "Ref": shorten(execution.ref, 30),
        "Id": shorten(execution.name, 30),
        "Why": shorten(entry.why, 30),
        "Version": shorten(execution.version, 30),
        "Path": shorten(execution.path, 30),
        "Confidence": UNKNOWN if execution.confidence is None else f"{execution.confidence:g}",
        "Review": said(entry.decision),
    }
    details = []
    if input := main_input(execution):
        details.append(gist(input))
    if execution.output:
        details.append(gist(f"→ {execution.output}"))
    tone: Tone = "warn" if entry.flagged and not entry.decision else "plain"
    return Row([cells[name] for name in header], tone, details)


def main_input(execution: QueuedExecution) -> str:
    return max(execution.inputs.values(), key=len, default="")


def said(decision: ReviewDecision | None) -> str:
    """Returns the review in a word or two, such as "good" or "disagree → slow"."""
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


def expects(draft: FixtureDraft) -> str:
    """Returns what the fixture asks of an answer."""
    if not draft.expect:
        return "checks what the answer says"
    expected = next(iter(draft.expect.values()))
    if not isinstance(expected, dict):
        return f"expects {expected}"
    if "pattern" in expected:
        return f"expects {draft.right_path}, however it is spelled"
    return f"expects {expected['one_of'][0]}"


def entry_report(entry: QueueEntry) -> Report:
    execution, review = entry.item, entry.decision
    facts = {
        "Queued as": entry.why,
        "Time": f"{execution.time:%F %R %Z}",
        "Version": execution.version,
        "Path": execution.path,
        "Broke the contract": execution.violation,
        "Live path": execution.live_path,
        "Confidence": "" if execution.confidence is None else f"{execution.confidence:g}",
    }
    facts |= {
        name: text for name, text in execution.segments.items() if name not in execution.inputs
    }
    if review:
        facts["Review"] = f"{said(review)}, by {review.by} on {review.at:%F}"
        facts |= {
            "Note": review.note,
            "Must say": review.must_say,
            "Must not say": review.must_not_say,
        }
    facts |= {f"input.{name}": text for name, text in execution.inputs.items()}
    facts |= {"live version's answer": execution.live_output, "answer": execution.output}
    lines = [line for name, text in facts.items() for line in _labelled(name, text)]
    return Report(execution.ref, execution.name, "plain", sections=[Section("Execution", lines)])


def _labelled(label: str, text: str) -> list[str]:
    """Returns the lines of a text, whole, with its label before the first."""
    if not text:
        return []
    first, *rest = text.splitlines()
    return [f"{label}: {first}", *(f"  {line}" for line in rest)]


def promotion_report(promotion: "Promotion", *, is_written: bool) -> Report:
    sections = []
    for draft in promotion.drafts:
        lines = []
        for name, text in draft.free_text.items():
            label = f"{name} (masked)" if name in draft.masked else name
            lines += _labelled(label, text)
        if draft.quotes_answer:
            lines.append(QUOTES_ANSWER)
        sections.append(Section(f"{draft.fixture['id']} {expects(draft)}", lines))
    reasons = [f"Left out {ref}: {why}" for ref, why in promotion.skipped.items()]
    file = place(promotion.file)
    if not promotion.drafts:
        why = "No disagreement could be promoted." if reasons else "No disagreement waits."
        return Report("NOTHING PROMOTED", file, "warn", reasons=[*reasons, why])
    count = plural(len(promotion.drafts), "fixture")
    steps = [Step("Read the text below before you commit it: masking cannot find every name.")]
    if not is_written:
        reasons.insert(0, f"Without --dry-run, this adds {count} to {file}.")
        return Report("DRAFT", file, "plain", reasons=reasons, steps=steps, sections=sections)
    newly_listed = "" if promotion.listed else ", now in the suite"
    reasons.insert(0, f"Added {count} to {file}{newly_listed}.")
    steps.append(Step("Then add them to the baseline:", promotion.command))
    return Report("PROMOTED", file, "good", reasons=reasons, steps=steps, sections=sections)


def accuracy_report(accuracy: "Accuracy") -> Report:
    reasons = ["There is no estimate of accuracy yet."]
    reasons.append("It needs reviews of the random share, beyond the flagged ones.")
    figures = []
    if overall := accuracy.overall:
        share = f"{percent(overall.value)} (95% interval {interval(overall.interval)})"
        did = "gave a good answer" if accuracy.free_text else "took the right path"
        reasons = [f"Production {did} in {share}."]
        reasons.append(f"From {plural(overall.reviews, 'review')} of the random share.")
        figures = [Figure("Accuracy", overall.value, "share", interval=overall.interval)]
    if accuracy.unreviewed:
        reasons.append(f"Still to review in the random share: {accuracy.unreviewed:,}.")
    sections = []
    for name, groups in (("Version", accuracy.by_version), ("Week", accuracy.by_week)):
        rows = []
        for group in groups:
            label, reviews = group.label or "(blank)", f"{group.reviews:,}"
            rows.append(Row((label, reviews, percent(group.value), interval(group.interval))))
        if len(rows) > 1:
            table = Table((name, "Reviews", "Accuracy", "95% interval"), rows, most=len(rows))
            sections.append(Section(f"By {name.lower()}", [table]))
    if accuracy.calibration:
        section = calibration_section(accuracy.calibration, "Reviews", is_routine=False)
        sections.append(replace(section, about="of executions that did not fall back"))
    notes = [Note("warning", "These executions are SYNTHETIC.")] if accuracy.synthetic else []
    return Report(
        "ACCURACY",
        accuracy.suite,
        "plain",
        reasons=reasons,
        figures=figures,
        sections=sections,
        notes=notes,
    )
