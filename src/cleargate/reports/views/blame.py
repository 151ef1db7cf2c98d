"""The report of `cleargate blame`."""

from cleargate.analysis.blame.find import Blame
from cleargate.model.culprit import culprit_sentences
from cleargate.model.note import Note
from cleargate.model.text import dollars, plural
from cleargate.reports.report import Report
from cleargate.reports.views.culprits import culprit_sections


def blame_report(blame: Blame) -> Report:
    context = [
        f"From run {blame.run_id}" if blame.run_id else "From a run that is not stored",
        f"{plural(blame.parts, 'part')} of the edit" if blame.parts else "",
        plural(blame.calls, "call"),
        f"cost {dollars(blame.cost)}" if blame.cost else "",
    ]
    notes = []
    if blame.culprits:
        text = "Only the cases that fell were asked, so nothing can ship on this."
        notes.append(Note("method", text))
    if blame.skipped:
        text = f"Mixtures that were skipped, as they did not parse or answer: {blame.skipped:,}."
        notes.append(Note("method", text))
    return Report(
        "FOUND" if blame.culprits else "NO CULPRIT",
        " ".join(filter(None, [blame.suite, blame.prompt_version])),
        "plain" if blame.culprits else "warn",
        topic="Blame",
        reasons=[*culprit_sentences(blame.culprits), *blame.unexplained],
        steps=[blame.next_step] if blame.next_step else [],
        sections=list(culprit_sections(blame.culprits)),
        notes=notes,
        context=" · ".join(filter(None, context)),
    )
