"""A judge's agreement with labels."""

from cleargate.analysis.judge_trial import Judgement, JudgeTrial
from cleargate.model.figure import Figure
from cleargate.model.note import Note
from cleargate.model.step import Step
from cleargate.model.text import interval, plural
from cleargate.reports.report import Report, Row, Section, Table, tone_of

_WORDS = {True: "pass", False: "fail", None: "error"}


def judge_report(trial: JudgeTrial) -> Report:
    found, reasons, steps = trial.agreement, [], []
    if found.share is not None:
        kappa = "undefined" if found.kappa is None else f"{found.kappa:.2f}"
        share = f"{found.share:.0%} over {plural(found.judged, 'answer')}"
        reasons.append(
            f"Agreement {share} (95% interval {interval(trial.interval)}); kappa {kappa}."
        )
    if trial.errors:
        reasons.append(f"Incomplete: no usable reply for {plural(trial.errors, 'answer')}.")
    if trial.verdict == "FAILED":
        reasons.append(f"Kappa is {found.kappa:.3f}, under the minimum of {trial.min_kappa:g}.")
        steps.append(Step("Read the differences, then sharpen the rubric or try another model."))
    counts = [
        Row(("labelled pass", str(found.both_pass), str(found.false_fails))),
        Row(("labelled fail", str(found.false_passes), str(found.both_fail))),
    ]
    wrong = [answer for answer in trial.answers if answer.judgement is not answer.label]
    wrong.sort(key=lambda answer: (answer.judgement is None, answer.label))
    scripted = Note("warning", "It is scripted, so this says nothing about a real model.")
    return Report(
        trial.verdict,
        f"the judge {trial.check} on {trial.model}",
        tone_of(trial.verdict),
        reasons=reasons,
        steps=steps,
        figures=[Figure("Agreement", found.share, "share"), Figure("Kappa", found.kappa, "ratio")],
        sections=[
            Section("Answers", [Table(("", "judged pass", "judged fail"), counts)]),
            Section("Differences", [Table(("id", "label", "judge"), list(map(_row, wrong)))]),
        ],
        notes=[scripted] if trial.scripted else [],
    )


def _row(answer: Judgement) -> Row:
    cells = (answer.id, _WORDS[answer.label], _WORDS[answer.judgement])
    return Row(cells, "bad" if answer.judgement else "warn", list(filter(None, [answer.reason])))
