"""`retrieval`: which passages were found, and what the answer did with them."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field

from cleargate.errors import some
from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.matchers import show
from cleargate.suite.checks.phrases import one_line
from cleargate.suite.checks.question import CannotTell, ProseQuestion
from cleargate.suite.section import Text, Texts, Whole

Ids = Annotated[Texts, Field(min_length=1)]
_TAG = re.compile(r"\[([^\[\]\n]{1,200})\]|\(sources?:([^()\n]{1,200})\)", re.IGNORECASE)
_LABEL = re.compile(r"\A\s*(?:sources?\s*:|\^)", re.IGNORECASE)


class RetrievalCheck(ProseQuestion):
    OPTIONS: ClassVar[dict[str, str]] = {"within": "found"}

    found: Ids | None = None
    """Each of these passages was retrieved."""
    within: Annotated[Whole, Field(ge=1)] | None = None
    """Only this many from the top count as found."""
    first: Ids | None = None
    """One of these was ranked first."""
    cited: Ids | None = None
    """Each of these was retrieved, and the answer names it in a tag: [id] or [source: id]."""
    refusal: Text | None = None
    """The whole answer is exactly this."""

    def faults(self, seen: CheckContext) -> Iterator[str]:
        if self.refusal and one_line(said := self.prose(seen)) != one_line(self.refusal):
            yield f"the answer is {show(said)}, not the refusal"
        ids = [id_of(source) for source in seen.answer.sources]
        if None in ids and (self.found or self.first or self.cited):
            raise CannotTell("a retrieved passage has no id")
        top = ids[: self.within]
        for id in self.found or ():
            if id not in top:
                yield f"{id} was not found; search gave {some(map(str, top)) or 'nothing'}"
        if self.first and not (ids and ids[0] in self.first):
            yield f"{ids[0] if ids else 'nothing'} was ranked first, not {' or '.join(self.first)}"
        for id in self.cited or ():
            if id not in (named := self._citations(seen)):
                yield f"the answer cites {some(named) or 'nothing'}, not {id}"
            elif id not in ids:
                yield f"the answer cites {id}, which was not retrieved"

    def _citations(self, seen: CheckContext) -> list[str]:
        """A field of its own may hold bare ids."""
        text = self.prose(seen)
        tagged = [id for tag in _TAG.finditer(text) for id in _named(tag)]
        bare = [line for line in text.splitlines() if self.field and len(line.split()) == 1]
        return list(dict.fromkeys(tagged or bare))


def id_of(source: Any) -> str | None:
    id = source.get("id") if isinstance(source, dict) else source
    return str(id) if isinstance(id, str | int) else None


def without_citations(text: str, sources: Sequence[Any]) -> str:
    """Without the tags that name these passages, by id or by rank."""
    known = {*map(id_of, sources), *map(str, range(1, len(sources) + 1))}
    return _TAG.sub(lambda tag: " " if known.issuperset(_named(tag)) else tag[0], text)


def _named(tag: re.Match[str]) -> list[str]:
    return [_LABEL.sub("", part).strip() for part in re.split("[,;]", tag[1] or tag[2])]
