"""Fills a text from an input: with Jinja, or in the way that an application's own code does."""

import json
import re
import string
from collections.abc import Callable, Iterable, Iterator, Mapping, MappingView
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Literal

from jinja2 import (
    DictLoader,
    StrictUndefined,
    TemplateSyntaxError,
    Undefined,
    UndefinedError,
    meta,
    nodes,
)
from jinja2.filters import do_tojson
from jinja2.sandbox import ImmutableSandboxedEnvironment, SandboxedFormatter
from jinja2.utils import pass_eval_context

from cleargate.model.value import value_class

Syntax = Literal["jinja", "format", "replace", "dollar", "none"]
WHOLE = "input"
"""The variable that holds the whole input."""

noticed: ContextVar[list[Any] | None] = ContextVar("noticed", default=None)
"""Collects the values that a template writes in Python's spelling, and `ESCAPED`."""
ESCAPED = object()
"""`tojson` escaped a character for HTML."""


class _Method(StrictUndefined):
    """What `order.items` gives when the order has no such key: undefined, unless it is called."""

    __slots__ = ("_method",)
    _method: Any


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # An input's own `items` or `values` key must win over the method of that name.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return _unless_method(super().getattr(obj, attribute), obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        return _unless_method(super().getitem(obj, argument), obj, argument)

    def call(self, context: Any, obj: Any, /, *args: Any, **kwargs: Any) -> Any:
        function = obj._method if isinstance(obj, _Method) else obj
        return super().call(context, function, *args, **kwargs)


def _unless_method(value: Any, owner: Any, name: Any) -> Any:
    is_data = isinstance(owner, dict | list | str | int | float)
    if not (is_data and callable(value)) or isinstance(value, Undefined):
        return value
    method = _Method(obj=owner, name=name)
    method._method = value
    return method


@pass_eval_context
def _written(context: object, value: Any) -> Any:
    """Sees each value that Jinja writes out."""
    if isinstance(value, str | Undefined):
        return value
    if isinstance(value, Iterator):
        raise TypeError("a filter's items are written without | join or | list")
    if callable(value):  # such as `range`, where the input lacks that key
        name = next((key for key, known in JINJA.globals.items() if known is value), "a name")
        raise UndefinedError(f"{name!r} is undefined")
    if isinstance(value, dict | list | tuple | bool | MappingView | None):
        _notice(value)
    return value


def _notice(value: Any) -> None:
    if (seen := noticed.get()) is not None:
        seen.append(value)


def no_json(value: Any) -> Any:
    if isinstance(value, Undefined):
        str(value)  # raises the error that names it
    raise TypeError(f"a {type(value).__name__} is not a JSON value")


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent, default=no_json)


@pass_eval_context
def _tojson(context: Any, value: Any, indent: int | None = None) -> str:
    text = do_tojson(context, value, indent)
    if text != _json(value, indent):
        _notice(ESCAPED)
    return text


JINJA = _Sandbox(undefined=StrictUndefined, keep_trailing_newline=True, finalize=_written)
JINJA.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "default": no_json}
JINJA.filters |= {"json": _json, "tojson": _tojson}


@value_class
class Template:
    names: frozenset[str]
    """The variables that it reads. `input.text` counts as `text`."""
    generate: Callable[[dict[str, Any]], Iterable[str]]
    """Raises UndefinedError for a value that is not there."""


def variables_of(input: Any) -> dict[str, Any]:
    """Returns a template's variables: the input's keys, and `input` for the whole of it."""
    return {WHOLE: input, **input} if isinstance(input, dict) else {WHOLE: input}


def compile_template(source: str, syntax: Syntax, included: Mapping[str, str]) -> Template:
    """Raises TemplateSyntaxError."""
    if syntax == "jinja":
        return _jinja(source, tuple(included.items()))
    if syntax == "format":
        return _format(source)
    if syntax == "dollar":
        return _dollar(source)
    if syntax == "replace":
        return _replace(source)
    return Template(frozenset(), lambda variables: [source])


@lru_cache(maxsize=64)
def _jinja(source: str, included: tuple[tuple[str, str], ...]) -> Template:
    """Compiling is slow, and one command loads the same prompt several times."""
    texts = dict(included)
    environment = JINJA.overlay(loader=DictLoader(texts)) if texts else JINJA
    names = frozenset().union(*map(names_in, (source, *texts.values())))
    template = environment.from_string(source)
    template.globals = dict(template.globals)  # each rendering copies them, slowly from a ChainMap
    return Template(names, template.generate)


def names_in(source: str) -> set[str]:
    """Returns the variables that a Jinja text reads."""
    tree = JINJA.parse(source)
    used = [node.name for node in tree.find_all(nodes.Name) if node.ctx == "load"]
    names = meta.find_undeclared_variables(tree) | (set(used) & JINJA.globals.keys())
    keys: list[object] = [
        node.attr for node in tree.find_all(nodes.Getattr) if _is_input(node.node)
    ]
    for node in tree.find_all(nodes.Getitem):
        if _is_input(node.node):
            keys.append(getattr(node.arg, "value", None))
    if sum(map(_is_key, keys)) == used.count(WHOLE):  # the input is never used as a whole
        names = (names - {WHOLE}) | set(map(str, keys))
    return names


def _is_input(node: nodes.Node) -> bool:
    return getattr(node, "name", None) == WHOLE


def _is_key(name: object) -> bool:
    """Whether `input.NAME` is one of the input's keys, and not a method such as `items`."""
    return isinstance(name, str) and not hasattr({}, name) and not hasattr("", name)


def _format(source: str) -> Template:
    """Python's `str.format`. `{}` and `{0}` are the whole input."""
    try:
        fields = [field for _, field, _, _ in string.Formatter().parse(source) if field is not None]
    except ValueError as error:
        raise TemplateSyntaxError(str(error), 1) from None
    names = {field: re.split(r"[.\[]", field)[0] for field in fields}
    for field, name in names.items():
        if name not in ("", "0") and not re.fullmatch(r"[\w -]+", name):
            line = source.count("\n", 0, source.find("{" + field)) + 1
            raise TemplateSyntaxError(f"{{{field.strip()[:30]}…}} is not a field", line)

    def generate(variables: dict[str, Any]) -> list[str]:
        try:
            return [SandboxedFormatter(JINJA).vformat(source, [variables[WHOLE]], variables)]
        except KeyError as error:
            raise UndefinedError(f"{error} is undefined") from None

    read = frozenset(WHOLE if name in ("", "0") else name for name in names.values())
    return Template(read, generate)


def _dollar(source: str) -> Template:
    """Python's `string.Template`. A `$` that starts no name stays as it is."""
    template = string.Template(source)
    names = frozenset(template.get_identifiers())

    def generate(variables: dict[str, Any]) -> list[str]:
        if missing := sorted(names - variables.keys()):
            raise UndefinedError(f"{missing[0]!r} is undefined")
        return [template.safe_substitute(variables)]

    return Template(names, generate)


def _replace(source: str) -> Template:
    """`text.replace("{name}", value)` for each of the input's keys. Other braces stay."""
    field = re.compile(r"\{([\w -]+)\}")

    def generate(variables: dict[str, Any]) -> list[str]:
        return [field.sub(lambda match: str(variables.get(match[1], match[0])), source)]

    return Template(frozenset(field.findall(source)), generate)


def syntax_advice(source: str, syntax: Syntax = "jinja") -> str:
    """Returns the fix for a template that does not compile. It may be for another engine."""
    if syntax == "format":
        return "Double each literal brace, as str.format needs; or set target.template: replace."
    if foreign := re.search(r"\{\{[^{}]*?(\$[\w(][^{}]*?)\s*\}\}", source):
        field = re.search(r"""json(?:\.|\[['"])([\w.]+)""", foreign[1])
        name = field[1] if field else "name"
        return (
            f"{foreign[1][:60]} is an expression of n8n or a similar tool, and only that tool can "
            f"fill it. Write {{{{ {name} }}}}, and give each fixture that "
            "input; or test the workflow itself, with target.http."
        )
    if re.search(r"\{\{(?:[#/>^]|\{\s*\w+\s*\}\}\}|-?\s*\.\w)", source):
        return (
            "This looks like Handlebars, Mustache or Go. Write it in Jinja, with {{ name }}, "
            "{% if name %} and {% for item in items %}; or test the function that fills it."
        )
    if re.search(r"(?<!\{)\{\w+\}(?!\})", source):
        return "If your code fills it with str.format, set target.template: format."
    return "Fix the template. Put literal {{, {% or {# between {% raw %} and {% endraw %}."


def placeholder_advice(source: str, name: str) -> str | None:
    """Returns the fix, if the text has a place for this input that was not filled."""
    word = re.escape(name)
    for pattern, syntax in (
        (rf"\{{\{{\s*{word}\s*\}}\}}", "jinja"),
        (rf"\$\{{{word}\}}|\${word}\b", "dollar"),
        (rf"\{{{word}(?:[.\[!:][^{{}}\n]*)?\}}", "format"),
        (rf"\{{\s*{word}\s*\}}|%\({word}\)s|\[+{word}\]+|<+{word}>+|([%_@])\1?{word}\1\1?", None),
    ):
        flags = re.NOFLAG if syntax else re.IGNORECASE
        if placeholder := re.search(pattern, source, flags):
            fixes = []
            if syntax:
                fixes.append(f"set target.template: {syntax}")
            if syntax != "jinja":
                fixes.append(f"write {{{{ {name} }}}}")
            return f"{placeholder[0]} is sent as it is. To fill it, {', or '.join(fixes)}."
    return None
