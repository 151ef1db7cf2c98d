"""The queue and a hold in words, the same in the terminal and the dashboard."""

from cleargate.reports import words
from cleargate.review.holds import Hold
from cleargate.review.listing import Counts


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
