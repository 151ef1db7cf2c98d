"""What every page shares: the suite, its history, the templates, and a request's fields."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any
from urllib.parse import unquote, urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from cleargate.dashboard import flaky
from cleargate.dashboard.history import History, tallies
from cleargate.reports.html.site import REPORTS, Site
from cleargate.runs.run import find_run
from cleargate.suite.load import Suite

REVIEWER = "cleargate-reviewer"


class Pages:
    def __init__(self, suite: Suite) -> None:
        self.suite, self.store = suite, suite.store
        self.history = History(suite.store)
        self.site = Site(REPORTS, "cleargate.dashboard", forms=True)
        self.tallies = lru_cache(flaky.RUNS)(partial(tallies, suite.store))
        self.run = lru_cache(4)(partial(find_run, suite.store))
        self.to_approve: dict[tuple[int, ...], int] = {}
        """The last count of fixtures that await approval, by the state of the store."""


@dataclass(frozen=True)
class Visit:
    """One request. `fields` are those of its query, or of its form if it is a POST."""

    pages: Pages
    request: Request
    fields: QueryParams

    def field(self, name: str) -> str:
        return self.fields.get(name, "")

    def number(self, name: str) -> int:
        """0 for anything but a place in a list."""
        text = self.field(name)
        return int(text) if text.isdecimal() and len(text) < 10 else 0

    @property
    def reviewer(self) -> str:
        return self.field("by") or unquote(self.request.cookies.get(REVIEWER, ""))

    def page(self, template: str, status: int = 200, /, **values: Any) -> Response:
        shared = {"suite": self.pages.suite, "here": self.request.url.path, "by": self.reviewer}
        return HTMLResponse(self.pages.site.render(template, **shared, **values), status)


def go(path: str, /, **query: object) -> Response:
    """After a form, so that reloading the page does not send it again."""
    fields = urlencode({name: value for name, value in query.items() if value})
    return RedirectResponse(f"{path}?{fields}" if fields else path, 303)
