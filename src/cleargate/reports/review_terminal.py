"""The review queue, a promotion and the accuracy that reviews show, for the terminal."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from cleargate.errors import place
from cleargate.monitor.review.decisions import ReviewDecision
from cleargate.monitor.review.holds import Hold
from cleargate.monitor.review.listing import Counts, QueueEntry
from cleargate.monitor.review.queue import QueuedExecution
from cleargate.redaction import redact
from cleargate.reports import words
from cleargate.reports.tables import Row, Table, Tone
from cleargate.reports.terminal import Terminal

if TYPE_CHECKING:
    from cleargate.monitor.review.accuracy import Accuracy
    from cleargate.monitor.review.drafting import Draft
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
    if not hold.active:
        return f"The hold of {hold.week} has ended: its flagged executions are reviewed."
    if not hold.flagged:
        return f"The hold of {hold.week} flagged no new execution: it lasts until it is released."
    left = f"{hold.waiting:,} of {words.plural(len(hold.flagged), 'flagged execution')}"
    return f"The hold of {hold.week} waits for the review of {left}."


def print_queue(
    suite: str,
    entries: Sequence[QueueEntry],
    counts: Counts,
    holds: Sequence[Hold],
    more: bool,
    *,
    free_text: bool = False,
) -> None:
    """`suite` is its name on the command line."""
    out = Terminal()
    out.line(f"Review queue: {queue_line(counts)}.", "bold")
    for hold in holds:
        out.line(hold_line(hold), "red")
    if entries:
        header = ["Ref", "Id", "Why", "Version", *([] if free_text else ["Path", "Confidence"])]
        header += ["Review"] * any(one.decision for one in entries)
        footer = ["There are more: --limit N lists further ones."] * more
        out.table(Table("Executions", header, [_row(one, header) for one in entries], footer))
        out.line()
    if not counts.queued:
        out.line(f"A week's sample is queued by: cleargate drift {suite} --executions PATH")
    if counts.waiting and free_text:
        out.line(f"Good: cleargate review agree {suite} ID --by NAME")
        out.line(f"Bad:  cleargate review disagree {suite} ID --note WHY --by NAME")
    elif counts.waiting:
        out.line(f"Agree:    cleargate review agree {suite} ID --by NAME")
        out.line(f"Disagree: cleargate review disagree {suite} ID --path RIGHT --by NAME")
    if counts.waiting:
        out.line(f"Or fill in a sheet: cleargate review export {suite} reviews.csv")
    if counts.to_promote:
        out.line(f"Make fixtures of the disagreements: cleargate review promote {suite}")


def _row(entry: QueueEntry, header: Sequence[str]) -> Row:
    item = entry.item
    cells = {"Ref": item.ref, "Id": item.id, "Why": entry.why, "Version": item.version}
    cells = {name: words.shorten(one, 30) for name, one in (cells | {"Path": item.path}).items()}
    cells |= {"Confidence": _confidence(entry), "Review": said(entry.decision)}
    details = [gist(text) for text in (main_input(item), item.output and f"→ {item.output}")]
    tone: Tone = "warn" if entry.flagged and not entry.decision else "plain"
    return Row([cells[name] for name in header], tone, list(filter(None, details)))


def main_input(item: QueuedExecution) -> str:
    return max(item.inputs.values(), key=len, default="")


def gist(text: str) -> str:
    """The start of a text, on one line. Secrets go first, as the cut could leave half of one."""
    return words.shorten(" ".join(redact(text).split()), 110)


def _confidence(entry: QueueEntry) -> str:
    return words.UNKNOWN if entry.item.confidence is None else f"{entry.item.confidence:g}"


def said(decision: ReviewDecision | None) -> str:
    if decision is None:
        return ""
    if not decision.right_path:
        return "good" if decision.agree else "bad"
    return "agree" if decision.agree else f"disagree → {decision.right_path}"


def replaced_line(old: ReviewDecision) -> str:
    note = f" Their note: {gist(old.note)}" if old.note else ""
    return f"This replaced the review of {old.ref} by {old.by} ({said(old)}).{note}"


def expects(draft: "Draft") -> str:
    """What the fixture asks of an answer."""
    for value in draft.expect.values():
        if isinstance(value, dict) and "pattern" in value:
            return f"expects {draft.right_path}, however it is spelled"
        return f"expects {value['one_of'][0] if isinstance(value, dict) else value}"
    return "checks what the answer says"


def print_entry(entry: QueueEntry) -> None:
    out, item, made = Terminal(), entry.item, entry.decision
    out.line(f"{item.ref}  {item.id}", "bold")
    facts = {"Queued as": entry.why, "Time": f"{item.time:%F %R %Z}", "Version": item.version}
    facts |= {
        "Path": item.path,
        "Confidence": "" if item.confidence is None else _confidence(entry),
    }
    facts |= {name: one for name, one in item.segments.items() if name not in item.inputs}
    if made:
        facts |= {"Review": f"{said(made)}, by {made.by} on {made.at:%F}", "Note": made.note}
        facts |= {"Must say": made.must_say, "Must not say": made.must_not_say}
    for label, value in facts.items():
        if value:
            out.line(f"{label}: {value}", indent=2)
    for name, text in item.inputs.items():
        _text(out, f"input.{name}", text)
    if item.output:
        _text(out, "answer", item.output)


def _text(out: Terminal, label: str, text: str) -> None:
    """Whole, however long."""
    first, *rest = text.splitlines() or [""]
    out.line(f"{label}: {first}", indent=2)
    for line in rest:
        out.line(line, indent=4)


def print_promotion(promotion: "Promotion", *, written: bool) -> None:
    out = Terminal()
    for draft in promotion.drafts:
        out.line(f"{draft.fixture['id']} {expects(draft)}", "bold")
        for name, text in draft.free_text.items():
            if text:
                _text(out, name + " (masked)" * (name in draft.masked), text)
        if draft.quotes_answer:
            out.line(QUOTES_ANSWER, "yellow", indent=2)
        out.line()
    for ref, why in promotion.skipped.items():
        out.line(f"Left out {ref}: {why}", "yellow")
    if not promotion.drafts:
        out.line("No disagreement " + ("could be promoted." if promotion.skipped else "waits."))
        return
    count, file = words.plural(len(promotion.drafts), "fixture"), place(promotion.file)
    if not written:
        out.line(f"Without --dry-run, this adds {count} to {file}.")
    else:
        out.line(f"Added {count} to {file}{'' if promotion.listed else ', now in the suite'}.")
    out.line("Read the text above before you commit it: masking cannot find every name.", "bold")
    if written:
        out.line(f"Then add them to the baseline: {promotion.command}")


def print_accuracy(found: "Accuracy") -> None:
    out, overall = Terminal(), found.overall
    if overall:
        share = f"{words.percent(overall.value)} (95% interval {words.interval(overall.interval)})"
        did = "gave a good answer" if found.free_text else "took the right path"
        out.line(f"Production {did} in {share}.", "bold")
        out.line(f"From {words.plural(overall.reviews, 'review')} of the random share.", indent=2)
    else:
        out.line("There is no estimate of accuracy yet.", "bold")
        out.line("It needs reviews of the random share, beyond the flagged ones.", indent=2)
    if found.unreviewed:
        out.line(f"Still to review in the random share: {found.unreviewed:,}.", indent=2)
    if found.synthetic:
        out.line("These executions are SYNTHETIC.", "cyan", indent=2)
    for name, shares in (("Version", found.by_version), ("Week", found.by_week)):
        rows = [
            Row((label, f"{one.reviews:,}", words.percent(one.value), words.interval(one.interval)))
            for one in shares
            for label in [one.label or "(blank)"]
        ]
        if len(rows) > 1:
            header = (name, "Reviews", "Accuracy", "95% interval")
            out.table(Table(f"By {name.lower()}", header, rows))
    if calibration := found.calibration:
        rows = [
            Row(
                (band.label, f"{band.fixtures:,}", *shown, band.reading),
                "warn" if band.off else "plain",
            )
            for band in calibration.bands
            if band.answers
            for shown in [(words.percent(band.accuracy), words.interval(band.interval))]
        ]
        columns = ("Confidence", "Reviews", "Accuracy", "95% interval", "")
        title = "Calibration, of executions that did not fall back"
        out.table(Table(title, columns, rows, calibration.lines))
