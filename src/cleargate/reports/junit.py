"""JUnit XML: a case for the verdict, then one for each dataset and fixture."""

from collections.abc import Sequence
from xml.etree import ElementTree as xml

from cleargate.gate.result import DatasetResult, FixtureResult, Status, Verdict
from cleargate.model.text import visible
from cleargate.reports import words
from cleargate.runs.run import Run

_OUTCOMES: dict[str, str] = {
    Verdict.BLOCKED: "failure",
    Verdict.INCOMPLETE: "error",
    **{status: "failure" for status in Status if status.blocks},
    Status.ERROR: "error",
    Status.KNOWN_FAILURE: "skipped",
    Status.SKIPPED: "skipped",
}
_MOST_IDS = 200
_LONGEST = 2000  # of one line: readers refuse very large files, and --json has the whole text


def run_junit(run: Run) -> bytes:
    """The verdict is a case of its own, because a score can block while every fixture passes."""
    cases = [
        _case(f"{run.suite}.gate", "verdict", run.verdict, run.reasons, [run.headline, *run.notes]),
        *(_dataset_case(run, dataset) for dataset in run.datasets),
        *(
            _case(f"{run.suite}.fixtures", one.id, one.status, one.reasons, _about(one))
            for one in run.fixtures
            if words.stands_alone(one)
        ),
    ]
    totals = {"tests": str(len(cases)), "time": f"{run.seconds:.3f}"}
    for name, outcome in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        totals[name] = str(sum(case.find(outcome) is not None for case in cases))
    root = xml.Element("testsuites", totals, name="cleargate")
    started = f"{run.started_at:%Y-%m-%dT%H:%M:%S}"
    suite = xml.SubElement(root, "testsuite", totals, name=_text(run.subject), timestamp=started)
    properties = xml.SubElement(suite, "properties")
    for name, value in (
        ("verdict", run.headline),
        ("run_id", run.run_id),
        ("prompt_version", run.prompt_version),
        ("model", run.fingerprints.model),
    ):
        if value:
            xml.SubElement(properties, "property", name=name, value=_text(value))
    for grade in run.grades:
        name = _text(f"mark.{grade.title}")
        xml.SubElement(properties, "property", name=name, value=f"{grade.mean:g}")
    suite.extend(cases)
    xml.indent(root)
    return bytes(xml.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _dataset_case(run: Run, dataset: DatasetResult) -> xml.Element:
    """A row is no test by itself, so only those that block or have no answer get a case."""
    about = words.dataset_lines(dataset)
    about += [f"Lost: {id}" for id in dataset.lost[:_MOST_IDS]]
    about += [f"Gained: {id}" for id in dataset.gained[:_MOST_IDS]]
    verdict = dataset.verdict
    return _case(f"{run.suite}.datasets", dataset.name, verdict, dataset.reasons, about)


def _case(
    group: str, name: str, status: str, reasons: Sequence[str], about: Sequence[str]
) -> xml.Element:
    case = xml.Element("testcase", classname=_text(group), name=_text(name), time="0")
    details = "\n".join(map(_text, [*reasons, *about]))
    if outcome := _OUTCOMES.get(status):
        message = _text(": ".join([status, *reasons[:1]]))
        kind = {} if outcome == "skipped" else {"type": str(status)}
        xml.SubElement(case, outcome, kind, message=message).text = details
    elif status != Status.PASS:
        xml.SubElement(case, "system-out").text = details
    return case


def _about(result: FixtureResult) -> list[str]:
    facts = {
        "Status": result.status,
        "Expected": result.expected,
        "Path": result.path and words.path_taken(result),
        "Passes": result.draws and words.passes(result),
        "Rationale": result.rationale,
    }
    return [f"{name}: {value}" for name, value in facts.items() if value]


def _text(text: str) -> str:
    """Without what XML 1.0 forbids, or the mark by which Jenkins and GitLab attach a file."""
    text = visible(words.shorten(text, _LONGEST)).encode(errors="backslashreplace").decode()
    return text.replace("[[ATTACHMENT", "[ [ATTACHMENT")
