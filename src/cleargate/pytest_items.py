"""A suite as pytest sees it: a test for each fixture and dataset, and one for the verdict."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest
from filelock import FileLock

from cleargate.errors import CleargateError, suggest
from cleargate.gate.result import FixtureResult, Status, Verdict
from cleargate.model.fingerprint import fingerprint
from cleargate.model.text import visible
from cleargate.redaction import redact
from cleargate.release.advice import run_with_advice
from cleargate.reports.words import dataset_lines
from cleargate.runs.options import Options
from cleargate.runs.plan import Plan, plan_run
from cleargate.runs.run import Run, find_run
from cleargate.suite.fixture import Fixture

LIVE = "--live-api"


class SuiteFile(pytest.File):
    plan: Plan
    selected: tuple[str, ...] = ()

    @property
    def live(self) -> bool:
        return bool(self.config.getoption(LIVE, False))

    def collect(self) -> Iterator[pytest.Item]:
        prompt = self.config.getoption("cleargate_prompt")
        model = self.config.getoption("cleargate_model")
        try:
            self.plan = plan_run(self.path, Options(prompt=prompt, model=model))
        except CleargateError as error:
            raise self.CollectError(_safe(str(error))) from None
        self.add_marker("cleargate")
        self.extra_keyword_matches.add(self.plan.suite.name)
        for fixture in self.plan.suite.fixtures:
            if not fixture.dataset:
                yield FixtureTest.from_parent(self, name=fixture.id, fixtures=[fixture])
        for dataset, rows in self.plan.gate.datasets.items():
            yield DatasetTest.from_parent(self, name=dataset.name, fixtures=rows)
        yield self.verdict

    @cached_property
    def verdict(self) -> "VerdictTest":
        return VerdictTest.from_parent(self, name="verdict" if self.live else "valid")

    def run(self) -> Run:
        """One run serves all the tests, since scores need every fixture."""
        if isinstance(self._outcome, Run):
            return self._outcome
        pytest.fail(self._outcome, pytrace=False)

    @cached_property
    def results(self) -> dict[str, FixtureResult]:
        return {result.id: result for result in self.run().fixtures}

    @cached_property
    def _outcome(self) -> Run | str:
        """The run, or the message of the error that stopped it."""
        suite = self.plan.suite
        ids = self.selected if len(self.selected) < len(suite.fixtures) else ()
        options = Options(ids=ids)
        try:
            if workers := getattr(self.config, "workerinput", None):
                return self._run_once(options, workers["testrunuid"])
            return run_with_advice(suite, options)
        except CleargateError as error:
            return _safe(str(error))
        except Exception as error:  # kept, or each test would pay for the run again
            return _safe(f"a fault in cleargate, so there is no verdict: {error!r}")

    def _run_once(self, options: Options, session: str) -> Run:
        """Under xdist, the first worker makes the run and the others read it."""
        suite = self.plan.suite
        id_file = suite.store.local / "pytest" / fingerprint([session, os.fspath(self.path)])
        id_file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(id_file.with_suffix(".lock")):
            if id_file.exists():
                return find_run(suite.store, id_file.read_text())
            run = run_with_advice(suite, options)
            id_file.write_text(run.run_id)
            return run


class _SuiteTest(pytest.Item):
    parent: SuiteFile

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"{self.parent.plan.suite.name}: {self.name}"


class _DrawnTest(_SuiteTest):
    """A test of one fixture, or of all the rows of a dataset."""

    def __init__(self, *, fixtures: list[Fixture], **keywords: Any) -> None:
        super().__init__(**keywords)
        self.ids = [fixture.id for fixture in fixtures]
        self.tags = fixtures[0].tags
        # Not markers: a tag named skip or xfail would then switch its fixtures off.
        self.extra_keyword_matches.update(self.tags)
        if not self.parent.live:
            self.add_marker(pytest.mark.skip(reason=f"not run without {LIVE}"))


class DatasetTest(_DrawnTest):
    def runtest(self) -> None:
        run = self.parent.run()
        [dataset] = [dataset for dataset in run.datasets if dataset.name == self.name]
        message = "\n".join(map(visible, [*dataset.reasons, *dataset_lines(run, dataset)]))
        if dataset.verdict is not Verdict.CLEAR:
            pytest.fail(f"{dataset.verdict}: {message}", pytrace=False)
        self.add_report_section("call", "cleargate", message)


class FixtureTest(_DrawnTest):
    def runtest(self) -> None:
        result = self.parent.results[self.ids[0]]
        message = f"{result.status}: {'; '.join(result.reasons)}"
        if result.status.blocks or result.status is Status.ERROR:
            about = {"Expected": result.expected, "Rationale": result.rationale}
            lines = [message, *(f"{name}: {value}" for name, value in about.items() if value)]
            pytest.fail("\n".join(map(visible, lines)), pytrace=False)
        if result.status is Status.SKIPPED:
            pytest.skip(visible(message))
        if 2 * result.passes <= result.draws:  # known, or within its score's allowance
            pytest.xfail(visible(message))


class VerdictTest(_SuiteTest):
    """A score, a floor or the mix of paths can block while every fixture passes."""

    def runtest(self) -> None:
        if not self.parent.live:
            return  # collecting the suite has validated it
        run = self.parent.run()
        lines = [f"{run.headline}: {run.subject}", *run.reasons, *run.notes, f"Run {run.run_id}"]
        message = "\n".join(map(visible, lines))
        if run.verdict is not Verdict.CLEAR:
            pytest.fail(message, pytrace=False)
        self.add_report_section("call", "cleargate", message)


def _safe(message: str) -> str:
    return visible(redact(message), lines=True)


def select(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Keeps the tests that have a chosen tag.

    Verdicts are set aside, so that nothing deselects one while its fixtures run.
    """
    tests = [item for item in items if isinstance(item, _DrawnTest)]
    suites = {test.parent for test in tests}
    tags = config.getoption("cleargate_tag") or ()
    fixtures = (fixture for suite in suites for fixture in suite.plan.suite.fixtures)
    known = {tag for fixture in fixtures for tag in fixture.tags}
    for tag in tags:
        if tag not in known:
            raise pytest.UsageError(f"no fixture has the tag {tag!r}. {suggest(tag, known)}")
    untagged = [test for test in tests if tags and set(tags).isdisjoint(test.tags)]
    config.hook.pytest_deselected(items=untagged)
    aside = {*untagged, *(suite.verdict for suite in suites)}
    items[:] = [item for item in items if item not in aside]


def add_verdicts(items: list[pytest.Item]) -> None:
    """Puts each suite's verdict after the last of its fixtures that is still selected."""
    chosen: dict[SuiteFile, list[_DrawnTest]] = {}
    for item in items:
        if isinstance(item, _DrawnTest):
            chosen.setdefault(item.parent, []).append(item)
    for suite, tests in chosen.items():
        suite.selected = tuple(dict.fromkeys(id for test in tests for id in test.ids))
        items.insert(items.index(tests[-1]) + 1, suite.verdict)
