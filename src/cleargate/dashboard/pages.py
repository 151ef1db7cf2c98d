"""What every page shares: the suite, its stored results, the templates, and a request's fields."""

from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any
from urllib.parse import unquote, urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from cleargate.dashboard.briefs import Briefs, Results
from cleargate.ledger import Ledger, kinds
from cleargate.model.value import value_class
from cleargate.monitor.drift.history import ACKNOWLEDGEMENTS
from cleargate.monitor.history import Event, events_of
from cleargate.reports.html.site import REPORTS, Site
from cleargate.reports.report import Link, Report
from cleargate.runs.run import find_run
from cleargate.suite.load import Suite

REVIEWER = "cleargate-reviewer"
_EVENTFUL = (
    *(kinds.APPROVALS, kinds.BASELINES, kinds.DEPLOYMENTS, kinds.ERASURES, kinds.HOLDS),
    *(kinds.HOLD_RELEASES, kinds.REVIEWS, kinds.WITHDRAWALS, kinds.RUNS, ACKNOWLEDGEMENTS),
)


@cache
def site_at(root: str) -> Site:
    return Site(REPORTS, "cleargate.dashboard", root=root)


class Pages:
    def __init__(self, suite: Suite, root: str = "") -> None:
        self.root = root
        """The start of its paths, where the dashboard serves several suites."""
        self.suite, self.store = suite, suite.store
        self.briefs, self.results = Briefs(suite.store), Results(suite)
        self.site = site_at(root)
        self.run = lru_cache(4)(partial(find_run, suite.store))
        self.to_approve: dict[tuple[int, ...], int] = {}
        """The last count of fixtures that await approval, by the state of the store."""
        self._events = lru_cache(1)(lambda state: events_of(suite, Ledger(suite.store)))

    def events(self) -> list[Event]:
        """Returns the history's events. They are worked out again only after a new record."""
        file = self.suite.baseline_path
        edited_at = file.stat().st_mtime_ns if file.exists() else 0
        return self._events((edited_at, *(len(self.store.names(kind)) for kind in _EVENTFUL)))


@value_class
class Visit:
    """One request. `fields` are those of its query, or of its form if it is a POST."""

    pages: Pages
    request: Request
    fields: QueryParams

    @property
    def path(self) -> str:
        """The request's path within its suite's pages."""
        path: str = self.request.scope["path"]
        return path.removeprefix(unquote(self.pages.root)) or "/"

    def redirect(self, path: str, /, **query: object) -> Response:
        return redirect(self.pages.root + path, **query)

    def field(self, name: str) -> str:
        return self.fields.get(name, "")

    def number(self, name: str) -> int:
        """Returns the field as a place in a list, or 0 if it is anything else."""
        text = self.field(name)
        return int(text) if text.isdecimal() and len(text) < 10 else 0

    @property
    def reviewer(self) -> str:
        return self.field("by") or unquote(self.request.cookies.get(REVIEWER, ""))

    def page(self, template: str, status: int = 200, /, **values: Any) -> Response:
        shared = {"suite": self.pages.suite, "here": self.path, "by": self.reviewer}
        return HTMLResponse(self.pages.site.render(template, **shared, **values), status)

    def report(
        self,
        report: Report,
        template: str = "page.html",
        *,
        tabs: Sequence[Link] = (),
        actions: Sequence[Link] = (),
        faults: Sequence[str] = (),
        **values: Any,
    ) -> Response:
        """Returns a page that shows the report. `faults` are the records that cannot be read."""
        faults = list(dict.fromkeys(faults))
        return self.page(
            template, report=report, tabs=tabs, actions=actions, faults=faults, **values
        )


def redirect(path: str, /, **query: object) -> Response:
    """Returns the redirect that follows a form, so that reloading does not send it again."""
    fields = urlencode({name: value for name, value in query.items() if value})
    if fields:
        path += f"?{fields}"
    return RedirectResponse(path, 303)
