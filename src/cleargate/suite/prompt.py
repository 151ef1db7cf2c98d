"""A version's prompt file, and the messages that it makes of an input."""

import re
import secrets
from collections import UserList
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from jinja2 import TemplateSyntaxError, UndefinedError

from cleargate import limits
from cleargate.errors import InputError, place, some
from cleargate.files.document import parse_yaml
from cleargate.files.dotted import field_of
from cleargate.model.baseline import joined
from cleargate.model.parts import TextPart
from cleargate.suite.attachments import Attachment, attachments_in, with_attachments_as
from cleargate.suite.model_spec import Data
from cleargate.suite.section import Section, Text
from cleargate.suite.template import (
    ESCAPED,
    WHOLE,
    Syntax,
    Template,
    compile_template,
    noticed,
    syntax_advice,
    variables_of,
)

Message = dict[str, Any]
_LISTS = (".yaml", ".yml", ".json")
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+) *\n(?:#[^\n]*\n|\n)*[\w-]+ *[:=].*?\n\1 *(?:\n+|\Z)", re.DOTALL
)
_ONE_NAME = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")
_MARK = f"file-{secrets.token_hex(8)}-"
"""Holds an attachment's place while a text is filled. No input can know it."""
_MARKED = re.compile(_MARK + r"([0-9a-f]{64})")


class MessageSpec(Section):
    role: Literal["system", "developer", "user", "assistant"]
    content: Text
    cache_control: Data | None = None
    """Such as {type: ephemeral}: the provider may cache the prompt up to this message's end."""


class SlotSpec(Section):
    messages: Text
    """The input that holds a list of messages, which are sent here."""


@dataclass(frozen=True)
class Form:
    """How the application uses the file: the keys of these names in a suite's target."""

    template: Syntax = "jinja"
    user: str | None = None
    front_matter: str | None = None


@dataclass(frozen=True)
class _Item:
    """A message to fill, or the place of an input's own messages."""

    spec: MessageSpec | SlotSpec
    template: Template


@dataclass(frozen=True)
class Prompt:
    version: str
    path: Path
    text: str
    included: Mapping[str, str] = field(default_factory=dict)
    """The texts of the files that it includes, by the names that it gives them."""
    form: Form = field(default_factory=Form)
    _noticed: dict[str, None] = field(default_factory=dict, init=False, compare=False)

    @property
    def whole(self) -> str:
        """All of the version's text."""
        return joined(self.text, self.included)

    @property
    def is_list(self) -> bool:
        return self.path.suffix.lower() in _LISTS

    @property
    def body(self) -> str:
        """The text of a file that is one message."""
        skipped = self.form.front_matter == "skip" and _FRONT_MATTER.match(self.text)
        return self.text[skipped.end() :] if skipped else self.text

    @cached_property
    def names(self) -> frozenset[str]:
        """The variables that it reads."""
        return frozenset().union(*(item.template.names for item in self.items))

    def edited(self, text: str) -> "Prompt":
        return replace(self, text=text)

    def render(self, input: Any, steps: dict[str, Any] | None = None) -> list[Message]:
        """`steps` holds a chain's earlier outputs. A message with a file has a list of parts."""
        return self._messages(input, steps, self.items, caching=False)

    def to_send(self, input: Any, steps: dict[str, Any] | None = None) -> list[Message]:
        """As `render`, with the marks for a provider's cache."""
        return self._messages(input, steps, self.items, caching=True)

    def follow_up(self, input: Any) -> list[Message]:
        """A later turn of a conversation: the last message again, filled with that turn's input."""
        return self._messages(input, None, self.items[-1:], caching=False)

    def _messages(
        self, input: Any, steps: dict[str, Any] | None, items: list[_Item], *, caching: bool
    ) -> list[Message]:
        files = {one.sha256: one for one in attachments_in(input)}
        marked = with_attachments_as(input, lambda one: _MARK + one.sha256) if files else input
        if files and isinstance(marked, dict):
            marked = {
                name: _Files(one) if _are_files(input[name]) else one
                for name, one in marked.items()
            }
        variables = variables_of(marked) | (steps or {})
        messages = [one for item in items for one in self._filled(item, variables, caching)]
        # A chain's step gets only the files that it names, as another step may be their reader.
        return _with_files(messages, files, all_of_them=steps is None) if files else messages

    def _filled(self, item: _Item, variables: dict[str, Any], caching: bool) -> list[Message]:
        spec = item.spec
        if isinstance(spec, SlotSpec):
            value = field_of(variables, spec.messages)
            if value != [] and not are_messages(value):
                cause = f"{place(self.path)} needs a list of messages in {spec.messages}."
                raise InputError(cause, "Write each one as {role: user, content: …}.")
            return list(map(_own_message, value))
        named = self.form.user and item is self.items[-1] and _ONE_NAME.fullmatch(spec.content)
        if named and are_messages(value := field_of(variables, named[1])):
            return list(map(_own_message, value))
        text = self._fill(item.template, variables)
        cached = caching and spec.cache_control
        return [{"role": spec.role, "content": [TextPart(text, cached)] if cached else text}]

    @cached_property
    def written(self) -> list[MessageSpec | SlotSpec]:
        """The file's own messages."""
        if not self.body.strip():
            raise InputError("the prompt is empty.", "Write it.", self.path)
        if not self.is_list:
            return [MessageSpec(role="system" if self.form.user else "user", content=self.body)]
        document = parse_yaml(self.text, self.path)
        at = ["messages"] if isinstance(document.value, dict) else []
        listed = document.value.get("messages") if at else document.value
        if not isinstance(listed, list) or not listed:
            fix = "Write a list of {role: user, content: …}, or give the file the suffix .md."
            raise InputError("this is not a list of messages.", fix, self.path)
        return [
            SlotSpec.read(one, document, [*at, n])
            if isinstance(one, dict) and "messages" in one
            else MessageSpec.read(one, document, [*at, n])
            for n, one in enumerate(listed)
        ]

    @cached_property
    def items(self) -> list[_Item]:
        items = [
            _slot(one.messages) if isinstance(one, SlotSpec) else _Item(one, self._compile(one, n))
            for n, one in enumerate(self.written)
        ]
        if user := self.form.user:
            try:
                template = compile_template(user, "jinja", {})
            except TemplateSyntaxError as error:
                cause = f"template error in target.user: {error.message}"
                raise InputError(cause, syntax_advice(user)) from None
            items.append(_Item(MessageSpec(role="user", content=user), template))
        return items

    def _compile(self, message: MessageSpec, number: int) -> Template:
        try:
            return compile_template(message.content, self.form.template, self.included)
        except TemplateSyntaxError as error:
            skipped = self.text.count("\n") - self.body.count("\n")
            where, line = place(self.path, error.lineno + skipped), ""
            if self.is_list:
                document = parse_yaml(self.text, self.path)
                at = ["messages"] if isinstance(document.value, dict) else []
                where = document.where([*at, number, "content"])
                line = f" on line {error.lineno} of this message"
            fix = syntax_advice(message.content, self.form.template)
            raise InputError(f"template error{line}: {error.message}", fix, where) from None

    def _fill(self, template: Template, variables: dict[str, Any]) -> str:
        parts, size = [], 0
        seen: list[Any] = []
        token = noticed.set(seen)
        try:
            for part in template.generate(variables):
                parts.append(part)
                if (size := size + len(part)) > limits.PROMPT_BYTES:
                    raise OverflowError(f"the text is over {limits.PROMPT_BYTES // limits.MB} MB")
        except UndefinedError as error:
            default = ", or give it a default: {{ name | default('') }}"
            fix = f"Add it to the input{default if self.form.template == 'jinja' else ''}."
            cause = f"{place(self.path)} needs a value that the input lacks: {error.message}."
            raise InputError(cause, fix) from None
        except Exception as error:  # a template can raise whatever its expressions raise
            cause = f"{place(self.path)} cannot be rendered: {error}."
            raise InputError(cause, "Fix the template or the input.") from None
        finally:
            noticed.reset(token)
        for value in seen:
            names = (name for name in sorted(template.names) if variables.get(name, ...) is value)
            self._noticed[_spelling_warning(value, next(names, None))] = None
        return "".join(parts)

    def warnings(self) -> Iterator[str]:
        """What it sends, in the inputs rendered so far, that its author may not have meant."""
        name = place(self.path)
        if not (self.is_list or self.form.front_matter) and _FRONT_MATTER.match(self.text):
            yield (
                f"{name} starts with front matter, which is sent as text. Say what production "
                "does: set target.front_matter to skip or to send."
            )
        value = parse_yaml(self.text, self.path).value if self.is_list else None
        if isinstance(value, dict) and (others := [key for key in value if key != "messages"]):
            yield f"Only the messages of {name} are sent. These keys are not used: {some(others)}."
        yield from (f"{name} {warning}" for warning in self._noticed)


def _spelling_warning(value: Any, name: str | None) -> str:
    if value is ESCAPED:
        return (
            "uses tojson, which writes ' as \\u0027 and < as \\u003c. For plain JSON, use | json."
        )
    if are_messages(value):
        return (
            f"sends {name or 'a list of messages'} as one text, in Python's spelling. To send "
            f"messages as messages, add `- messages: {name or 'NAME'}` to a YAML prompt."
        )
    kinds = {dict: "an object", bool: "true or false", type(None): "a null"}
    return (
        f"sends {kinds.get(type(value), 'a list')}{f' in {name}' if name else ''} in Python's "
        f"spelling. Write {{{{ {name or 'name'} | json }}}} for JSON, or | string to keep this."
    )


class _Files(UserList[str]):
    """A list of files, which a template may write all at once."""

    def __str__(self) -> str:
        return "".join(self)


def _are_files(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, Attachment) for v in value)


def _slot(name: str) -> _Item:
    root = name.removeprefix(f"{WHOLE}.").partition(".")[0]
    return _Item(SlotSpec(messages=name), Template(frozenset([root]), lambda variables: ()))


def are_messages(value: Any) -> bool:
    roles = ("system", "developer", "user", "assistant", "tool")
    return bool(value and isinstance(value, list)) and all(
        isinstance(one, dict)
        and one.get("role") in roles
        and (isinstance(one.get("content"), str | list) or "tool_calls" in one)
        for one in value
    )


def _own_message(message: Message) -> Message:
    """Text among a message's parts suits every provider. Any other part is sent as written."""

    def part(one: Any) -> Any:
        if isinstance(one, dict) and one.keys() == {"type", "text"} and one["type"] == "text":
            one = one["text"]
        return TextPart(one) if isinstance(one, str) else one

    content = message.get("content")
    return message | ({"content": list(map(part, content))} if isinstance(content, list) else {})


def _with_files(
    messages: list[Message], files: dict[str, Attachment], *, all_of_them: bool
) -> list[Message]:
    """Each file goes where the template wrote it. The others may end the user's last message."""
    for message in messages:
        parts = list(_parts(message.get("content"), files))
        if any(isinstance(one, Attachment) for one in parts):
            if message["role"] != "user":
                cause = f"a file is in the {message['role']} message, where no provider takes it."
                raise InputError(cause, "Put it in the user's message.")
            message["content"] = parts
    placed = {one.sha256 for one in attachments_in(messages)}
    if all_of_them and (rest := [one for digest, one in files.items() if digest not in placed]):
        if not (users := [one for one in messages if one["role"] == "user"]):
            messages.append({"role": "user", "content": rest})
        else:
            users[-1]["content"] = [*_parts(users[-1]["content"], files), *rest]
    return messages


def _parts(content: Any, files: dict[str, Attachment]) -> Iterator[Any]:
    for one in content if isinstance(content, list) else [content]:
        part = TextPart(one) if isinstance(one, str) else one
        if not isinstance(part, TextPart):
            yield part
            continue
        pieces = _MARKED.split(part.text)
        for number, piece in enumerate(pieces):
            if number % 2:
                yield files[piece]
            elif piece.strip():  # Anthropic refuses a blank part
                yield TextPart(piece, part.cache_control if number == len(pieces) - 1 else None)
