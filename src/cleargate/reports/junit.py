"""JUnit XML: a case for the verdict, then one for each dataset and fixture."""

from collections.abc import Sequence
from xml.etree import ElementTree as xml

from cleargate.gate.result import DatasetResult, FixtureResult, Status, Verdict
from cleargate.model.text import shorten, visible
from cleargate.reports import words
from cleargate.runs.figures import headline_figures, scores_and_marks
from cleargate.runs.run import Run

_OUTCOMES: dict[str, str] = {
    Verdict.BLOCKED: "failure",
    Verdict.INCOMPLETE: "error",
    **{status: "failure" for status in Status if status.blocks},
    Status.ERROR: "error",
    Status.KNOWN_FAILURE: "skipped",
    Status.SKIPPED: "skipped",
}
_COUNTS = ("tests", "failures", "errors", "skipped")
_MOST_IDS = 200
_LONGEST = 2000  # of one line: readers refuse very large files, and --json has the whole text


def run_junit(runs: Sequence[Run], errors: Sequence[tuple[str, str]] = ()) -> bytes:
    """Returns a test suite for each run, and for each suite that could not run, with why."""
    suites = [*map(_run_suite, runs), *(_error_suite(name, error) for name, error in errors)]
    totals = {name: str(sum(int(suite.attrib[name]) for suite in suites)) for name in _COUNTS}
    seconds = f"{sum(run.seconds for run in runs):.3f}"
    root = xml.Element("testsuites", totals, time=seconds, name="cleargate")
    root.extend(suites)
    xml.indent(root)
    return bytes(xml.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _suite_of(name: str, cases: Sequence[xml.Element], seconds: float) -> xml.Element:
    totals = {"tests": str(len(cases)), "time": f"{seconds:.3f}"}
    for count, outcome in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        totals[count] = str(sum(case.find(outcome) is not None for case in cases))
    suite = xml.Element("testsuite", totals, name=_text(name))
    suite.extend(cases)
    return suite


def _error_suite(name: str, error: str) -> xml.Element:
    case = _case(f"{name}.gate", "verdict", Verdict.INCOMPLETE, error.splitlines(), [])
    return _suite_of(name, [case], 0)


def _run_suite(run: Run) -> xml.Element:
    """The verdict is a case of its own, because a score can block while every fixture passes."""
    figures = headline_figures(run)
    about = [run.headline, *words.obstacles(run), *map(str, figures), str(run.next_step or "")]
    cases = [
        _case(f"{run.suite}.gate", "verdict", run.verdict, run.reasons, [*about, *run.notes]),
        *(_dataset_case(run, dataset) for dataset in run.datasets),
        *(_fixture_case(run, result) for result in run.fixtures if words.stands_alone(result)),
    ]
    suite = _suite_of(run.subject, cases, run.seconds)
    suite.set("timestamp", f"{run.started_at:%Y-%m-%dT%H:%M:%S}")
    suite.insert(0, _properties(run))
    return suite


def _properties(run: Run) -> xml.Element:
    facts = [
        ("verdict", run.headline),
        ("run_id", run.run_id),
        ("prompt_version", run.prompt_version),
        ("model", run.fingerprints.model),
    ]
    for figure in scores_and_marks(run):
        if figure.value is not None:
            facts.append((figure.key, f"{figure.value:g}"))
    properties = xml.Element("properties")
    for name, value in facts:
        if value:
            xml.SubElement(properties, "property", name=_text(name), value=_text(value))
    return properties


def _dataset_case(run: Run, dataset: DatasetResult) -> xml.Element:
    """A row is no test by itself, so only those that block or have no answer get a case."""
    about = words.dataset_lines(run, dataset)
    about += [f"Lost: {id}" for id in dataset.lost[:_MOST_IDS]]
    about += [f"Gained: {id}" for id in dataset.gained[:_MOST_IDS]]
    return _case(f"{run.suite}.datasets", dataset.name, dataset.verdict, dataset.reasons, about)


def _fixture_case(run: Run, result: FixtureResult) -> xml.Element:
    facts = {
        "Status": result.status,
        "Expected": result.expected,
        "Path": words.path_taken(result) if result.path else None,
        "Passes": words.passes(result) if result.draws else None,
        "Rationale": result.rationale,
    }
    about = [f"{name}: {value}" for name, value in facts.items() if value]
    return _case(f"{run.suite}.fixtures", result.id, result.status, result.reasons, about)


def _case(
    group: str, name: str, status: str, reasons: Sequence[str], about: Sequence[str]
) -> xml.Element:
    case = xml.Element("testcase", classname=_text(group), name=_text(name), time="0")
    details = "\n".join(map(_text, filter(None, [*reasons, *about])))
    if outcome := _OUTCOMES.get(status):
        message = _text(": ".join([status, *reasons[:1]]))
        kind = {} if outcome == "skipped" else {"type": str(status)}
        xml.SubElement(case, outcome, kind, message=message).text = details
    elif status != Status.PASS:
        xml.SubElement(case, "system-out").text = details
    return case


def _text(text: str) -> str:
    """Removes what XML 1.0 forbids, and the mark by which Jenkins and GitLab attach a file."""
    text = visible(shorten(text, _LONGEST)).encode(errors="backslashreplace").decode()
    return text.replace("[[ATTACHMENT", "[ [ATTACHMENT")
