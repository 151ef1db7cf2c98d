"""Fills in a test's variables, which promptfoo does for assertions' values and other variables."""

import re
from typing import Any

from cleargate.starter.imports.found import NotCarried
from cleargate.suite.template import JINJA, noticed

_PLACE = re.compile(r"\{\{(.+?)\}\}")
_OPEN_QUOTE = re.compile(r"""(?:[^'"`]|(['"`])(?:\\.|(?!\1)[^\\])*+\1)*+(['"`]?)""")


def filled(value: Any, variables: dict[str, Any]) -> Any:
    """Returns a text with the variables in their places, or any other value unchanged."""
    if not isinstance(value, str) or not re.search(r"\{[{%]", value):
        return value
    unlike: list[Any] = []  # lists, objects and the like, which JavaScript writes in another way
    token = noticed.set(unlike)
    try:
        text = JINJA.from_string(value).render(variables)
    except Exception as error:  # a template can raise whatever its expressions raise
        raise NotCarried(f"its template cannot be filled ({error})") from None
    finally:
        noticed.reset(token)
    if unlike:
        raise NotCarried("its template writes a value that is neither text nor a number")
    return text


def filled_variable(value: Any, variables: dict[str, Any]) -> Any:
    """A variable's text may name other variables. Any other braces in it are only text."""
    if isinstance(value, str) and {"env", *variables} & set(re.findall(r"\{\{\s*(\w+)", value)):
        return filled(value, variables)
    return value


def filled_code(code: str, variables: dict[str, Any]) -> str:
    """As `filled`, but a variable between quotes stays text, whatever quotes it holds itself."""

    def escaping(place: re.Match[str]) -> str:
        line = _PLACE.sub("", code[: place.start()].rpartition("\n")[2])
        opened = _OPEN_QUOTE.match(line)
        if not opened or not opened[2]:
            return place[0]
        return f"{{{{ _between_quotes(({place[1].strip('-')}), {opened[2]!r}) }}}}"

    return str(filled(_PLACE.sub(escaping, code), variables | {"_between_quotes": _between_quotes}))


def _between_quotes(value: Any, quote: str) -> Any:
    """Returns a text that cannot end its string. Escapes that it has already are kept."""
    if not isinstance(value, str):
        return value
    escapes = {"\n": r"\n", "\r": r"\r", "\\": r"\\", quote: "\\" + quote}
    if quote == "`":
        escapes["$"] = r"\$"
    return re.sub(r"\\.|[\s\S]", lambda found: escapes.get(found[0], found[0]), value)
