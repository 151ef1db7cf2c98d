"""A report as a message, within Slack's limits. All text is given plain, and stays plain."""

import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from cleargate.model.note import Step
from cleargate.model.value import value_class
from cleargate.redaction import redact
from cleargate.reports.report import Case, Cases, Link, Report

Block = dict[str, Any]

# Characters after escaping. One block over a limit loses the whole message.
HEADER = 150
LINES = 2500  # Slack allows 3,000 a section
LINE = 800
STEPS = 4

_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[*~`]|(?<![^\W_])_|_(?![^\W_])|:[\w+-]+:|://|^&gt;", re.MULTILINE)


@value_class
class File:
    name: str
    content: bytes

    @classmethod
    def html(cls, about: str, page: bytes) -> "File":
        return cls(re.sub(r"[^\w.]+", "-", about)[:100].strip("-.") + ".html", page)


@value_class
class Message:
    header: str
    lead: Sequence[str] = ()
    """What broke and why, a line each. Those that do not fit are counted."""
    figures: str = ""
    steps: Sequence[Step] = ()
    state: str = ""
    """The state of production, which follows the header."""
    links: Sequence[Link] = ()
    mentions: Sequence[str] = ()
    """Slack ids from the suite's settings. Nothing else in a message can notify anyone."""
    details: Sequence[str] = ()
    file: File | None = None
    """Only a bot sends these two, in the thread."""

    @classmethod
    def of(cls, report: Report) -> "Message":
        """Returns the report's message, which has no case's input."""
        details: list[str] = []
        for section in report.sections:
            for part in section.parts:
                if isinstance(part, Cases):
                    details += map(_case_line, part.listed[: part.evidence])
        figures = " · ".join(map(str, report.figures))
        return cls(report.title, report.lead, figures, report.steps, details=details)

    def blocks(self) -> list[Block]:
        body = [fit(self.state, LINE), _joined(self.lead, LINES), fit(self.figures, LINE)]
        links = " · ".join(filter(None, map(_link, self.links)))
        parts = [
            _mrkdwn(self._pings()),
            *(_plain(text) for text in body),
            *map(_step, self.steps[:STEPS]),
            _mrkdwn(links),
        ]
        header = {"type": "header", "text": _plain(fit(self.header, HEADER) or "cleargate")}
        return [header, *(_section(part) for part in parts if part["text"])]

    def thread(self) -> list[Block]:
        text = _joined(self.details, LINES)
        return [_section(_plain(text))] if text else []

    def _pings(self) -> str:
        forms = {"U": "<@{}>", "W": "<@{}>", "S": "<!subteam^{}>"}
        return " ".join(forms.get(id[0], "<!{}>").format(id) for id in self.mentions)

    def short(self) -> str:
        """Returns it as one text, for notifications and for when the blocks are refused."""
        steps = [line for step in self.steps for line in (step.text, step.command)]
        lines = [_joined([self.state, *self.lead], 1000), _joined(steps, 1500), self._pings()]
        return "\n".join(filter(None, [fit(self.header, HEADER) or "cleargate", *lines]))


def _case_line(case: Case) -> str:
    return f"{case.id} · {case.status}: {' '.join(case.reasons) or case.score}"


def fit(text: str, most: int) -> str:
    """Returns the text escaped, in at most `most` characters. A cut never splits an escape."""
    text = _UNPRINTABLE.sub("\ufffd", redact(text).replace("\r\n", "\n").strip()[: most + 1])
    escaped = text.translate(_ESCAPES)
    if _length(escaped) <= most:
        return escaped
    pieces = []
    for letter in text:
        piece = letter.translate(_ESCAPES)
        most -= _length(piece)
        if most < 1:
            break
        pieces.append(piece)
    return "".join(pieces) + "…"


def _length(text: str) -> int:
    """Counts UTF-16 units, which is the stricter way to count an emoji."""
    return len(text.encode("utf-16-le")) // 2


def _joined(lines: Sequence[str], room: int) -> str:
    lines = [line for line in lines if line.strip()]
    kept: list[str] = []
    for line in lines:
        fitted = fit(line, LINE)
        room -= _length(fitted) + 1
        if room < 0:
            kept.append(f"… and {len(lines) - len(kept):,} more")
            break
        kept.append(fitted)
    return "\n".join(kept)


def _step(step: Step) -> Block:
    text, command = fit(step.text, LINE), fit(step.command, LINE)
    if command and "`" not in command and not _MARKUP.search(text):
        return _mrkdwn(f"{text}\n```{command}```")
    return _plain(f"{text}\n{command}".strip())


def _link(link: Link) -> str:
    """Returns its markup, without any password; or nothing, if it is no web address."""
    url = quote(re.sub(r"//[^/]*@", "//", link.address), safe="%/:?=&#[]")
    if not url.startswith(("https://", "http://")) or len(url) > LINE or redact(url) != url:
        return ""
    return f"<{url.translate(_ESCAPES)}|{fit(link.label, HEADER)}>"


def _mrkdwn(text: str) -> Block:
    return {"type": "mrkdwn", "text": text.strip(), "verbatim": True}


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def _section(text: Block) -> Block:
    return {"type": "section", "text": text}
