"""Fills templates. Every value is escaped, and a page may run only its own style and script."""

import re
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from hashlib import sha256
from importlib.resources import files
from itertools import groupby
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from cleargate.model.text import UNKNOWN, decimal, interval, plural, visible
from cleargate.redaction import redact
from cleargate.reports.diff import Pieces, hunks, marked
from cleargate.reports.report import Attempt, Case, Part, Passage, Report, Side, tone_of

REPORTS = "cleargate.reports.html"


def report_html(report: Report) -> bytes:
    return _file_site().render("report.html", report=report)


class Site:
    """The templates and assets of some packages. A later package's templates win."""

    def __init__(self, *packages: str, root: str | None = None) -> None:
        """`root` stands before each path in the dashboard. A file has none, and no forms."""
        style, script = _assets(packages, ".css"), _assets(packages, ".js")
        may_reach = "'none'" if root is None else "'self'"
        self.root = root
        self.policy = (
            f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
            f"img-src data:; base-uri 'none'; form-action {may_reach}; connect-src {may_reach}"
        )
        self._templates = Environment(
            loader=ChoiceLoader([PackageLoader(package) for package in reversed(packages)]),
            autoescape=True,
            undefined=StrictUndefined,
            finalize=_as_text,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._templates.globals |= {
            "first_cases": 20,
            "most_rows": 1000,
            "address": self._address,
            "by_kind": _by_kind,
            "hunks": hunks,
            "plural": plural,
            "statuses": _statuses,
            "tag_numbers": _tag_numbers,
            "style": Markup(style),
            "script": Markup(script),
            "policy": self.policy,
            "root": root,
        }
        self._templates.filters |= {
            "tone": tone_of,
            "count": "{:,}".format,
            "decimal": decimal,
            "when": when,
            "interval": interval,
            "anchor": _anchor,
            "facing": _facing,
            "changes_from": _changes_from,
            "definitions": _definitions,
        }

    def render(self, template: str, **values: Any) -> bytes:
        """Returns the page as UTF-8, in which half a surrogate pair is a question mark."""
        for texts in (_as_shown_again, _definition):
            texts.cache_clear()  # more secrets may be known by now
        pieces = self._templates.get_template(template).generate(values)
        return b"".join(piece.encode(errors="replace") for piece in pieces)

    def _address(self, link: str | None) -> str | None:
        """Returns where a link leads from this site; None for the dashboard's, in a file."""
        if link and link.startswith("/"):
            return None if self.root is None else self.root + link
        return link


@cache
def _file_site() -> Site:
    return Site(REPORTS)


def _by_kind(parts: Sequence[Part]) -> Iterator[tuple[str, list[Part]]]:
    """Yields each run of parts of one class, with its name."""
    for name, alike in groupby(parts, key=lambda part: type(part).__name__):
        yield name, list(alike)


def _facing(case: Case) -> list[tuple[Side, Attempt | None, bool]]:
    """Returns each side with the answer that it is compared to, and whether it is the old side.
    An answer that has not changed is shown once."""
    if len(case.sides) < 2:
        return [(side, None, False) for side in case.sides]
    old, new = case.sides
    if case.is_unchanged:
        both = Side(f"{new.title} · the same answer as {old.title}", new.attempts)
        return [(both, None, False)]
    return [(old, new.attempts[0], True), (new, old.attempts[0], False)]


def _changes_from(passage: Passage, other: Attempt | None, is_old: bool, finely: bool) -> Pieces:
    """Returns its text, marked where the other version's passage of that heading differs; or
    nothing, if there is no difference to mark."""
    if other is None:
        return []
    theirs = next((part.text for part in other.passages if part.heading == passage.heading), "")
    if theirs == passage.text:
        return []
    if is_old:
        return marked(passage.text, theirs, finely=finely)[0]
    return marked(theirs, passage.text, finely=finely)[1]


def _statuses(cases: Sequence[Case]) -> Counter[tuple[str, str]]:
    return Counter((case.status, case.tone) for case in cases)


def _tag_numbers(cases: Sequence[Case]) -> dict[str, int]:
    tags = sorted({tag for case in cases for tag in case.tags})
    return {tag: number for number, tag in enumerate(tags)}


def _anchor(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower()).strip("-")


def when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def as_shown(text: str) -> str:
    """Returns users' text as a page has it: with no secret, and no control character that acts."""
    text = redact(text)
    return text if text.isprintable() else visible(text.replace("\r\n", "\n"), lines=True)


_as_shown_again = lru_cache(1024)(as_shown)
"""The cases of a page repeat most of their texts."""


def _definitions(passages: Sequence[Passage]) -> Markup:
    """Returns the items of a <dl>. A template takes several times as long over them."""
    return Markup("".join([_definition(part.heading, part.text) for part in passages]))


@lru_cache(1024)
def _definition(heading: str, text: str) -> str:
    return f"<dt>{escape(_as_shown_again(heading))}</dt><dd>{escape(as_shown(text))}</dd>"


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _as_shown_again(value)
    return UNKNOWN if value is None else value


def _assets(packages: tuple[str, ...], suffix: str) -> str:
    assets = []
    for package in packages:
        assets += sorted((files(package) / "assets").iterdir(), key=lambda file: file.name)
    return "".join(
        file.read_text(encoding="utf-8") for file in assets if file.name.endswith(suffix)
    )


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
