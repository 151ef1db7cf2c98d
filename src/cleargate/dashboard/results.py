"""The stored results of wobble, compare, drill, shadow and judge, each as its own report."""

import json
from dataclasses import dataclass

from cleargate.analysis.compare.result import Comparison
from cleargate.analysis.drill.result import Drill
from cleargate.analysis.judge_trial import JudgeTrial
from cleargate.analysis.wobble.result import Wobble
from cleargate.errors import InputError
from cleargate.monitor.shadow.report import ShadowReport
from cleargate.reports.report import Report
from cleargate.reports.views.comparison import comparison_report
from cleargate.reports.views.drill import drill_report
from cleargate.reports.views.judge import judge_report
from cleargate.reports.views.shadow import shadow_report
from cleargate.reports.views.wobble import wobble_report
from cleargate.runs.results import RESULTS, StoredResult, result_times
from cleargate.suite.load import Suite


def result_report(stored: StoredResult, name: str, suite: Suite) -> Report:
    fields, where = json.dumps(stored.result), f"{suite.store.blobs}: the result {name}"
    match stored.kind:
        case "wobble":
            return wobble_report(Wobble.parse(fields, where))
        case "compare":
            return comparison_report(Comparison.parse(fields, where))
        case "drill":
            return drill_report(Drill.parse(fields, where))
        case "shadow":
            return shadow_report(ShadowReport.parse(fields, where), suite.argument)
        case "judge":
            return judge_report(JudgeTrial.parse(fields, where))


@dataclass(frozen=True)
class ListedResult:
    name: str
    kind: str
    run_ids: tuple[str, ...]
    report: Report
    """Only its headline and figures, which quote no answer."""


class Results:
    """Each is read once."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._known: dict[str, ListedResult] = {}

    def read(self, faults: list[str]) -> list[ListedResult]:
        """Returns them newest first. One that is damaged adds to `faults` instead."""
        names = list(result_times(self._suite.store))[::-1]
        for name in set(names) - self._known.keys():
            try:
                if stored := self._suite.store.get(RESULTS, name, StoredResult):
                    whole = result_report(stored, name, self._suite)
                    short = Report(whole.verdict, whole.subject, whole.tone, figures=whole.figures)
                    self._known[name] = ListedResult(name, stored.kind, stored.run_ids, short)
            except InputError as error:
                faults.append(str(error))
        return [self._known[name] for name in names if name in self._known]
