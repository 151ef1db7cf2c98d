"""Fills templates. Every value is escaped, and a page may run only its own style and script."""

from base64 import b64encode
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from cleargate.model.text import visible
from cleargate.redaction import redact
from cleargate.reports import words
from cleargate.reports.tables import tone_of

REPORTS = "cleargate.reports.html"


class Site:
    """The templates and assets of some packages. A later package's templates win."""

    def __init__(self, *packages: str, forms: bool = False) -> None:
        style, script = _assets(packages, ".css"), _assets(packages, ".js")
        self.policy = (
            f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; "
            "img-src data:; base-uri 'none'; form-action " + ("'self'" if forms else "'none'")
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
            "words": words,
            "style": Markup(style),
            "script": Markup(script),
            "policy": self.policy,
        }
        self._templates.filters |= {
            "tone": tone_of,
            "count": "{:,}".format,
            "decimal": decimal,
            "when": when,
        }

    def render(self, template: str, **values: Any) -> str:
        page = self._templates.get_template(template).render(values)
        return page.encode(errors="replace").decode()  # half a surrogate pair has no UTF-8


@cache
def reports() -> Site:
    return Site(REPORTS)


def decimal(value: float | None) -> str:
    """A third place where it has one, or 0.649 would seem to meet a threshold of 0.65."""
    return words.UNKNOWN if value is None else f"{value:.3f}".removesuffix("0")


def when(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def as_shown(text: str) -> str:
    """Users' text as a page has it: with no secret, and no control character that acts."""
    text = redact(text)
    return text if text.isprintable() else visible(text.replace("\r\n", "\n"), lines=True)


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return as_shown(value)
    return words.UNKNOWN if value is None else value


def _assets(packages: tuple[str, ...], suffix: str) -> str:
    found = [
        file
        for package in packages
        for file in sorted((files(package) / "assets").iterdir(), key=lambda file: file.name)
        if file.name.endswith(suffix)
    ]
    return "".join(file.read_text(encoding="utf-8") for file in found)


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
