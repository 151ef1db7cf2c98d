"""A version's prompt file, and the messages that it makes of an input."""

import re
import secrets
from collections import UserList
from collections.abc import Iterator, Mapping
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from jinja2 import TemplateSyntaxError, UndefinedError

from cleargate import limits
from cleargate.errors import InputError, place, short_list
from cleargate.files.document import Document, Location, parse_yaml
from cleargate.files.dotted import field_of
from cleargate.model.baseline import joined
from cleargate.model.parts import TextPart
from cleargate.model.value import value_class
from cleargate.suite.attachments import Attachment, attachments_in, with_attachments_as
from cleargate.suite.model_spec import Data
from cleargate.suite.section import Settings, Text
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
_ROLES = ("system", "developer", "user", "assistant", "tool")
_LISTS = (".yaml", ".yml", ".json")
_FRONT_MATTER = re.compile(
    r"(---|\+\+\+) *\n(?:#[^\n]*\n|\n)*[\w-]+ *[:=].*?\n\1 *(?:\n+|\Z)", re.DOTALL
)
_ONE_NAME = re.compile(r"\{\{\s*([\w.]+)\s*\}\}")
_MARK = f"file-{secrets.token_hex(8)}-"
"""Holds an attachment's place while a text is filled. No input can know it."""
_MARKED = re.compile(_MARK + r"([0-9a-f]{64})")


class MessageSpec(Settings):
    role: Literal["system", "developer", "user", "assistant"]
    content: Text
    cache_control: Data | None = None
    """Such as {type: ephemeral}: the provider may cache the prompt up to this message's end."""


class SlotSpec(Settings):
    messages: Text
    """The input that holds a list of messages, which are sent here."""


@value_class
class PromptForm:
    """How the application uses the file: the keys of these names in a suite's target."""

    template: Syntax = "jinja"
    user: str | None = None
    front_matter: str | None = None


@value_class
class _PromptItem:
    """A message to fill, or the place of an input's own messages."""

    spec: MessageSpec | SlotSpec
    template: Template


@value_class
class Prompt:
    version: str
    path: Path
    text: str
    included: Mapping[str, str] = field(default_factory=dict)
    """The texts of the files that it includes, by the names that it gives them."""
    form: PromptForm = field(default_factory=PromptForm)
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
        if self.form.front_matter == "skip" and (skipped := _FRONT_MATTER.match(self.text)):
            return self.text[skipped.end() :]
        return self.text

    @cached_property
    def names(self) -> frozenset[str]:
        """The variables that it reads."""
        return frozenset().union(*(item.template.names for item in self.items))

    def edited(self, text: str) -> "Prompt":
        return replace(self, text=text)

    def render(self, input: Any, steps: dict[str, Any] | None = None) -> list[Message]:
        """Returns the messages for an input. One with a file has a list of parts. `steps` holds a
        chain's earlier outputs."""
        return self._messages(input, steps, self.items, caching=False)

    def to_send(self, input: Any, steps: dict[str, Any] | None = None) -> list[Message]:
        """As `render`, with the marks for a provider's cache."""
        return self._messages(input, steps, self.items, caching=True)

    def follow_up(self, input: Any) -> list[Message]:
        """Returns a conversation's later turn: the last message again, with that turn's input."""
        return self._messages(input, None, self.items[-1:], caching=False)

    def _messages(
        self, input: Any, steps: dict[str, Any] | None, items: list[_PromptItem], *, caching: bool
    ) -> list[Message]:
        files = {file.sha256: file for file in attachments_in(input)}
        if files:
            input = _with_marks(input)
        variables = variables_of(input) | (steps or {})
        messages = []
        for item in items:
            messages += self._filled(item, variables, caching)
        if not files:
            return messages
        # A chain's step gets only the files that it names, as another step may be their reader.
        return _with_files(messages, files, all_of_them=steps is None)

    def _filled(self, item: _PromptItem, variables: dict[str, Any], caching: bool) -> list[Message]:
        spec = item.spec
        if isinstance(spec, SlotSpec):
            value = field_of(variables, spec.messages)
            if value != [] and not are_messages(value):
                cause = f"{place(self.path)} needs a list of messages in {spec.messages}."
                raise InputError(cause, "Write each one as {role: user, content: …}.")
            return list(map(_own_message, value))
        is_users = self.form.user and item is self.items[-1]
        if is_users and (named := _ONE_NAME.fullmatch(spec.content)):
            value = field_of(variables, named[1])
            if are_messages(value):
                return list(map(_own_message, value))
        text = self._fill(item.template, variables)
        if caching and spec.cache_control:
            return [{"role": spec.role, "content": [TextPart(text, spec.cache_control)]}]
        return [{"role": spec.role, "content": text}]

    @cached_property
    def written(self) -> list[MessageSpec | SlotSpec]:
        """The file's own messages."""
        if not self.body.strip():
            raise InputError("the prompt is empty.", "Write it.", self.path)
        if not self.is_list:
            return [MessageSpec(role="system" if self.form.user else "user", content=self.body)]
        document = parse_yaml(self.text, self.path)
        at, listed = _listed_messages(document)
        if not isinstance(listed, list) or not listed:
            fix = "Write a list of {role: user, content: …}, or give the file the suffix .md."
            raise InputError("this is not a list of messages.", fix, self.path)
        specs: list[MessageSpec | SlotSpec] = []
        for number, message in enumerate(listed):
            is_slot = isinstance(message, dict) and "messages" in message
            kind = SlotSpec if is_slot else MessageSpec
            specs.append(kind.read(message, document, [*at, number]))
        return specs

    @cached_property
    def items(self) -> list[_PromptItem]:
        items = []
        for number, spec in enumerate(self.written):
            if isinstance(spec, SlotSpec):
                items.append(_slot(spec))
            else:
                items.append(_PromptItem(spec, self._compile(spec, number)))
        if user := self.form.user:
            try:
                template = compile_template(user, "jinja", {})
            except TemplateSyntaxError as error:
                cause = f"template error in target.user: {error.message}"
                raise InputError(cause, syntax_advice(user)) from None
            items.append(_PromptItem(MessageSpec(role="user", content=user), template))
        return items

    def _compile(self, message: MessageSpec, number: int) -> Template:
        try:
            return compile_template(message.content, self.form.template, self.included)
        except TemplateSyntaxError as error:
            skipped = self.text.count("\n") - self.body.count("\n")
            where, line = place(self.path, error.lineno + skipped), ""
            if self.is_list:
                document = parse_yaml(self.text, self.path)
                at, _ = _listed_messages(document)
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
                size += len(part)
                if size > limits.PROMPT_BYTES:
                    raise OverflowError(f"the text is over {limits.PROMPT_BYTES // limits.MB} MB")
        except UndefinedError as error:
            fix = "Add it to the input."
            if self.form.template == "jinja":
                fix = "Add it to the input, or give it a default: {{ name | default('') }}."
            if keys := [str(name) for name in variables if name != WHOLE]:
                fix += f" The input has: {short_list(keys, 10)}."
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
        """Yields what it sends, in the inputs rendered so far, that its author may not mean."""
        name = place(self.path)
        if not (self.is_list or self.form.front_matter) and _FRONT_MATTER.match(self.text):
            yield (
                f"{name} starts with front matter, which is sent as text. Say what production "
                "does: set target.front_matter to skip or to send."
            )
        value = parse_yaml(self.text, self.path).value if self.is_list else None
        if isinstance(value, dict) and (others := [key for key in value if key != "messages"]):
            keys = short_list(others)
            yield f"Only the messages of {name} are sent. These keys are not used: {keys}."
        yield from (f"{name} {warning}" for warning in self._noticed)


def _listed_messages(document: Document) -> tuple[Location, Any]:
    """Returns where a YAML prompt has its list of messages, and what stands there."""
    if isinstance(document.value, dict):
        return ["messages"], document.value.get("messages")
    return [], document.value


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
    what = kinds.get(type(value), "a list")
    if name:
        what += f" in {name}"
    return (
        f"sends {what} in Python's spelling. "
        f"Write {{{{ {name or 'name'} | json }}}} for JSON, or | string to keep this."
    )


class _Files(UserList[str]):
    """A list of files, which a template may write all at once."""

    def __str__(self) -> str:
        return "".join(self)


def _with_marks(input: Any) -> Any:
    """Returns the input with a mark in place of each attachment."""
    marked = with_attachments_as(input, lambda file: _MARK + file.sha256)
    if isinstance(marked, dict):
        for name, value in input.items():
            is_filled_list = isinstance(value, list) and value
            if is_filled_list and all(isinstance(member, Attachment) for member in value):
                marked[name] = _Files(marked[name])
    return marked


def _slot(spec: SlotSpec) -> _PromptItem:
    root = spec.messages.removeprefix(f"{WHOLE}.").partition(".")[0]
    return _PromptItem(spec, Template(frozenset([root]), lambda variables: ()))


def are_messages(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(_is_message, value))


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict) or value.get("role") not in _ROLES:
        return False
    return isinstance(value.get("content"), str | list) or "tool_calls" in value


def _own_message(message: Message) -> Message:
    """Returns an input's own message, to send. Text among its parts is put in the form that suits
    every provider, and any other part is sent as written."""

    def converted(part: Any) -> Any:
        if isinstance(part, dict) and part.keys() == {"type", "text"} and part["type"] == "text":
            part = part["text"]
        return TextPart(part) if isinstance(part, str) else part

    message = dict(message)
    if isinstance(message.get("content"), list):
        message["content"] = list(map(converted, message["content"]))
    return message


def _with_files(
    messages: list[Message], files: dict[str, Attachment], *, all_of_them: bool
) -> list[Message]:
    """Puts each file where the template wrote it. With `all_of_them`, the others end the user's
    last message."""
    for message in messages:
        parts = list(_parts(message.get("content"), files))
        if any(isinstance(part, Attachment) for part in parts):
            if message["role"] != "user":
                cause = f"a file is in the {message['role']} message, where no provider takes it."
                raise InputError(cause, "Put it in the user's message.")
            message["content"] = parts
    placed = {file.sha256 for file in attachments_in(messages)}
    rest = [file for digest, file in files.items() if digest not in placed]
    if all_of_them and rest:
        from_user = [message for message in messages if message["role"] == "user"]
        if from_user:
            from_user[-1]["content"] = [*_parts(from_user[-1]["content"], files), *rest]
        else:
            messages.append({"role": "user", "content": rest})
    return messages


def _parts(content: Any, files: dict[str, Attachment]) -> Iterator[Any]:
    """Yields the parts of a message's content, with each mark turned into its file."""
    if not isinstance(content, list):
        content = [content]
    for part in content:
        if isinstance(part, str):
            part = TextPart(part)
        if not isinstance(part, TextPart):
            yield part
            continue
        pieces = _MARKED.split(part.text)
        for number, piece in enumerate(pieces):
            if number % 2:
                yield files[piece]
            elif piece.strip():  # Anthropic refuses a blank part
                is_last = number == len(pieces) - 1
                yield TextPart(piece, part.cache_control if is_last else None)
