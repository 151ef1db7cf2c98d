"""`retrieval`: which passages were found, and what the answer did with them."""

import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import Field

from cleargate.errors import short_list
from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.differences import show
from cleargate.suite.checks.reading import one_line
from cleargate.suite.checks.rules import Fault, ProseRules, attempt
from cleargate.suite.section import Text, Texts, Whole

Ids = Annotated[Texts, Field(min_length=1)]
_TAG = re.compile(r"\[([^\[\]\n]{1,200})\]|\(sources?:([^()\n]{1,200})\)", re.IGNORECASE)
_TAG_PREFIX = re.compile(r"\A\s*(?:sources?\s*:|\^)", re.IGNORECASE)


class RetrievalCheck(ProseRules):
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

    def faults(self, context: CheckContext) -> Iterator[Fault]:
        if self.refusal:
            yield from attempt("refusal", self._why_no_refusal, context, self.refusal)
        ids = [id_of(source) for source in context.answer.sources]
        if None in ids and (self.found or self.first or self.cited):
            yield Fault("found", "a retrieved passage has no id", undecided=True)
            return
        top = ids[: self.within]
        for index, id in enumerate(self.found or ()):
            if id not in top:
                retrieved = short_list(map(str, top)) or "nothing"
                yield Fault(f"found[{index}]", f"{id} was not found; search gave {retrieved}")
        if self.first and not (ids and ids[0] in self.first):
            best = ids[0] if ids else "nothing"
            yield Fault("first", f"{best} was ranked first, not {' or '.join(self.first)}")
        for index, id in enumerate(self.cited or ()):
            yield from attempt(f"cited[{index}]", self._why_not_cited, context, id, ids)

    def _why_no_refusal(self, context: CheckContext, refusal: str) -> str | None:
        text = self.prose(context)
        if one_line(text) == one_line(refusal):
            return None
        return f"the answer is {show(text)}, not the refusal"

    def _why_not_cited(self, context: CheckContext, id: str, ids: list[str | None]) -> str | None:
        cited = self._citations(context)
        if id not in cited:
            return f"the answer cites {short_list(cited) or 'nothing'}, not {id}"
        return None if id in ids else f"the answer cites {id}, which was not retrieved"

    def _citations(self, context: CheckContext) -> list[str]:
        """Returns the ids that the answer cites: in tags, or bare in a `field` with no tag."""
        text = self.prose(context)
        ids = [id for tag in _TAG.finditer(text) for id in _ids_in(tag)]
        if self.field and not ids:
            ids = [line for line in text.splitlines() if len(line.split()) == 1]
        return list(dict.fromkeys(ids))


def id_of(source: Any) -> str | None:
    """Returns the id of a retrieved passage, or None if it has none."""
    id = source.get("id") if isinstance(source, dict) else source
    return str(id) if isinstance(id, str | int) else None


def without_citations(text: str, sources: Sequence[Any]) -> str:
    """Returns the text without the tags that name these passages, by id or by rank."""
    known = {*map(id_of, sources), *map(str, range(1, len(sources) + 1))}
    return _TAG.sub(lambda tag: " " if known.issuperset(_ids_in(tag)) else tag[0], text)


def _ids_in(tag: re.Match[str]) -> list[str]:
    return [_TAG_PREFIX.sub("", part).strip() for part in re.split("[,;]", tag[1] or tag[2])]
