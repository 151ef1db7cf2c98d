"""A message, laid out within Slack's limits. All text is given plain, and stays plain."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from cleargate.redaction import redact

Block = dict[str, Any]

# Characters after escaping. One block over a limit loses the whole message.
HEADER = 150
LINES = 2500  # the lead, and the details; Slack allows 3,000 a section
LINE = 800
FIELDS = 10
FIELD = 240
TITLE = 120
ITEM = 500
ITEMS = 25  # a block each, of Slack's 50
WHOLE = 11_000  # Slack refuses about 13,000
_BLOCK = 80  # allowed for the JSON around each text

_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKUP = re.compile(r"[*~`]|(?<![^\W_])_|_(?![^\W_])|:[\w+-]+:|://|^&gt;", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Item:
    title: str
    """Shown in bold, such as a fixture's id and status."""
    text: str = ""


@dataclass(frozen=True, slots=True)
class Step:
    """Something for the reader to do."""

    text: str
    command: str = ""
    """Shown as code on a line of its own, to be pasted."""


@dataclass(frozen=True, slots=True)
class Link:
    label: str
    url: str


@dataclass(frozen=True, slots=True)
class File:
    name: str
    content: bytes

    @classmethod
    def html(cls, about: str, page: str) -> "File":
        return cls(re.sub(r"[^\w.]+", "-", about)[:100].strip("-.") + ".html", page.encode())


@dataclass(frozen=True, slots=True)
class Message:
    """With a bot token, `items`, `details` and `file` go in the thread."""

    header: str
    lead: Sequence[str] = ()
    """The reasons and totals, a line each."""
    fields: Sequence[tuple[str, str]] = ()
    """Labels and short values, in two columns."""
    items: Sequence[Item | str] = ()
    """Give them all, the gravest first. Those that do not fit are counted."""
    details: Sequence[str] = ()
    file: File | None = None
    """A webhook cannot carry it."""
    state: str = ""
    """The state of production. It follows the header, with the steps and links after it."""
    steps: Sequence[Step] = ()
    links: Sequence[Link] = ()
    mentions: Sequence[str] = ()
    """Slack ids from the suite's settings. Nothing else in a message can notify anyone."""

    def whole(self) -> list[Block]:
        summary = self.summary()
        return summary + self.thread(WHOLE - _weight(summary))

    def summary(self) -> list[Block]:
        blocks = [{"type": "header", "text": _plain(fit(self.header, HEADER) or "cleargate")}]
        blocks += self._opening() + _lines(self.lead)
        fields = [_titled(label, value, FIELD) for label, value in self.fields[:FIELDS]]
        return [*blocks, {"type": "section", "fields": fields}] if fields else blocks

    def _opening(self) -> list[Block]:
        """The state, the steps and the links. With no steps they share one line."""
        state, pings = fit(self.state, LINE), self._pings()
        links = " · ".join(filter(None, map(_link, self.links)))
        if _MARKUP.search(state):
            parts = [_marked(pings), _plain(state), *map(_step, self.steps), _marked(links)]
        elif self.steps:
            parts = [_marked(f"{pings} {state}"), *map(_step, self.steps), _marked(links)]
        else:
            parts = [_marked(f"{pings} {state} {links}")]
        return [_section(part) for part in parts if part["text"]]

    def _pings(self) -> str:
        forms = {"U": "<@{}>", "W": "<@{}>", "S": "<!subteam^{}>"}
        return " ".join(forms.get(one[0], "<!{}>").format(one) for one in self.mentions)

    def thread(self, room: int = WHOLE) -> list[Block]:
        spilled = [f"{label}: {value}" for label, value in self.fields[FIELDS:]]
        details = _lines([*spilled, *self.details])
        room -= _weight(details) + 2 * _BLOCK
        blocks = []
        for one in self.items[:ITEMS]:
            item = one if isinstance(one, Item) else Item("", one)
            block = _section(_titled(item.title, item.text, ITEM))
            room -= _weight([block])
            if room < 0:
                break
            blocks.append(block)
        if left := len(self.items) - len(blocks):
            blocks.append(_section(_plain(f"… and {left:,} more")))
        return blocks + details

    def short(self) -> str:
        """For notifications, and for a second try when the blocks are refused."""
        steps = [line for step in self.steps for line in (step.text, step.command)]
        lines = [_joined([self.state, *steps], 1500), _joined(self.lead, 1000), self._pings()]
        return "\n".join(filter(None, [fit(self.header, HEADER) or "cleargate", *lines]))


def fit(text: str, most: int) -> str:
    """Escaped, and no longer than `most` then. A cut never splits an escape."""
    text = _UNPRINTABLE.sub("\ufffd", redact(text).replace("\r\n", "\n").strip()[: most + 1])
    if _length(escaped := text.translate(_ESCAPES)) <= most:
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
    """In UTF-16 units, the stricter way to count an emoji."""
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


def _lines(lines: Sequence[str]) -> list[Block]:
    text = _joined(lines, LINES)
    return [_section(_plain(text))] if text else []


def _titled(title: str, text: str, most: int) -> Block:
    title = fit(" ".join(title.split()), TITLE)
    text = fit(text, most - _length(title))
    # Slack's markup has no escape, so text that it would restyle goes without the bold title.
    if title and not _MARKUP.search(f"{title}\n{text}"):
        return _marked(f"*{title}*\n{text}")
    return _plain(f"{title}\n{text}".strip() or "–")


def _step(step: Step) -> Block:
    text, command = fit(step.text, ITEM), fit(step.command, LINE)
    if command and "`" not in command and not _MARKUP.search(text):
        return _marked(f"{text}\n```{command}```")
    return _plain(f"{text}\n{command}".strip())


def _link(link: Link) -> str:
    """Empty for what is no web address. A password in it is left out."""
    url = quote(re.sub(r"//[^/]*@", "//", link.url), safe="%/:?=&#[]")
    if not url.startswith(("https://", "http://")) or len(url) > ITEM or redact(url) != url:
        return ""
    return f"<{url.translate(_ESCAPES)}|{fit(link.label, TITLE)}>"


def _marked(text: str) -> Block:
    return {"type": "mrkdwn", "text": text.strip(), "verbatim": True}


def _plain(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def _section(text: Block) -> Block:
    return {"type": "section", "text": text}


def _weight(blocks: list[Block]) -> int:
    texts = (text for block in blocks for text in block.get("fields") or [block["text"]])
    return sum(_length(text["text"]) + _BLOCK for text in texts)
