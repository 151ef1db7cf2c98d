"""A judge's agreement with labels, on a terminal."""

from cleargate.analysis.judge_trial import Judgement, JudgeTrial
from cleargate.model.text import plural
from cleargate.reports.tables import MOST_ROWS, Row, Table
from cleargate.reports.terminal import Terminal


def print_trial(trial: JudgeTrial) -> None:
    out, found = Terminal(), trial.agreement
    out.line(f"The judge {trial.check} on {trial.model}", "bold")
    if trial.scripted:
        out.line("It is scripted, so this says nothing about a real model.")
    if found.share is not None and trial.interval:
        low, high = trial.interval
        kappa = "undefined" if found.kappa is None else f"{found.kappa:.2f}"
        out.line(
            f"Agreement {found.share:.0%} over {plural(found.judged, 'answer')} "
            f"(95% interval {low:.0%}–{high:.0%}); kappa {kappa}."
        )
        rows = [
            Row(("labelled pass", str(found.both_pass), str(found.false_fails))),
            Row(("labelled fail", str(found.false_passes), str(found.both_fail))),
        ]
        out.table(Table("Answers", ("", "judged pass", "judged fail"), rows))
    if wrong := [one for one in trial.answers if one.judgement is not one.label]:
        wrong.sort(key=lambda one: (one.judgement is None, one.label))
        more = [f"{len(wrong) - MOST_ROWS:,} more are in --json."] * (len(wrong) > MOST_ROWS)
        rows = [_row(one) for one in wrong[:MOST_ROWS]]
        out.table(Table("Differences", ("id", "label", "judge"), rows, more))
    if trial.errors:
        out.line()
        out.line(f"Incomplete: no usable reply for {plural(trial.errors, 'answer')}.", "yellow")


def _row(one: Judgement) -> Row:
    words = {True: "pass", False: "fail", None: "error"}
    cells = (one.id, words[one.label], words[one.judgement])
    return Row(cells, "bad" if one.judgement else "warn", [one.reason] if one.reason else ())
