"""A version's prompt file, and the messages that it makes of an input."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from jinja2 import StrictUndefined, Template, TemplateSyntaxError, UndefinedError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from cleargate import limits
from cleargate.errors import InputError, place, suggest
from cleargate.files.document import Document, parse_yaml, plain
from cleargate.files.text import read_text
from cleargate.model.parts import TextPart
from cleargate.suite.model_spec import Data
from cleargate.suite.section import Section, Text

SUFFIXES = (".md", ".txt", ".yaml", ".yml")


class _Sandbox(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        # An input's own `items` or `values` key must win over the method of that name.
        if isinstance(obj, dict) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)


JINJA = _Sandbox(undefined=StrictUndefined, keep_trailing_newline=True)
JINJA.policies["json.dumps_kwargs"] = {"ensure_ascii": False}


class _MessageSpec(Section):
    role: Literal["system", "developer", "user", "assistant"]
    content: Text
    cache_control: Data | None = None
    """Such as {type: ephemeral}: the provider may cache the prompt up to this message's end."""


@dataclass(frozen=True)
class Prompt:
    version: str
    path: Path
    text: str

    def edited(self, text: str) -> "Prompt":
        return replace(self, text=text)

    def render(self, input: Any, steps: dict[str, Any] | None = None) -> list[dict[str, str]]:
        """`steps` holds a chain's earlier outputs."""
        variables = variables_of(input) | (steps or {})
        return [
            {"role": role, "content": self._fill(template, variables)}
            for role, template in self.templates
        ]

    def to_send(self, input: Any, steps: dict[str, Any] | None = None) -> list[dict[str, Any]]:
        """As `render`, but a message that needs more than text has a list of parts."""
        messages: list[dict[str, Any]] = list(self.render(input, steps))
        for number, cache_control in self._cache_controls.items():
            messages[number]["content"] = [TextPart(messages[number]["content"], cache_control)]
        return messages

    @cached_property
    def _cache_controls(self) -> dict[int, dict[str, Any]]:
        """By the message's place."""
        if self.path.suffix in (".md", ".txt"):
            return {}
        written = enumerate(plain(parse_yaml(self.text, self.path).value))
        return {n: one["cache_control"] for n, one in written if one.get("cache_control")}

    def follow_up(self, input: Any) -> dict[str, str]:
        """A later turn of a conversation: the last message again, filled with that turn's input."""
        role, template = self.templates[-1]
        return {"role": role, "content": self._fill(template, variables_of(input))}

    @cached_property
    def templates(self) -> list[tuple[str, Template]]:
        if not self.text.strip():
            raise InputError("the prompt is empty.", "Write it.", self.path)
        if self.path.suffix in (".md", ".txt"):
            return [("user", self._compile(self.text, None))]
        document = parse_yaml(self.text, self.path)
        if not isinstance(document.value, list) or not document.value:
            fix = "Write a list of {role: user, content: …}, or name the file <version>.md."
            raise InputError("this is no list of messages.", fix, self.path)
        messages = [_MessageSpec.read(one, document, [n]) for n, one in enumerate(document.value)]
        return [(m.role, self._compile(m.content, (document, n))) for n, m in enumerate(messages)]

    def _compile(self, source: str, message: tuple[Document, int] | None) -> Template:
        try:
            return JINJA.from_string(source)
        except TemplateSyntaxError as error:
            where, line = place(self.path, error.lineno), ""
            if message:
                where = message[0].where([message[1], "content"])
                line = f" on line {error.lineno} of this message"
            fix = "Fix the template. Put literal {{, {% or {# between {% raw %} and {% endraw %}."
            raise InputError(f"template error{line}: {error.message}", fix, where) from None

    def _fill(self, template: Template, variables: dict[str, Any]) -> str:
        parts, size = [], 0
        try:
            for part in template.generate(variables):
                parts.append(part)
                if (size := size + len(part)) > limits.PROMPT_BYTES:
                    raise OverflowError(f"the text is over {limits.PROMPT_BYTES // limits.MB} MB")
        except UndefinedError as error:
            fix = "Add it to the input, or give it a default: {{ name | default('') }}."
            cause = f"{place(self.path)} needs a value that the input lacks: {error.message}."
            raise InputError(cause, fix) from None
        except Exception as error:  # a template can raise whatever its expressions raise
            cause = f"{place(self.path)} cannot be rendered: {error}."
            raise InputError(cause, "Fix the template or the input.") from None
        return "".join(parts)


def variables_of(input: Any) -> dict[str, Any]:
    """The input's keys are a template's variables, and `input` is the whole of it."""
    return {"input": input, **input} if isinstance(input, dict) else {"input": input}


def versions(folder: Path) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[!.]*")):
        if path.suffix in SUFFIXES and path.is_file():
            found.setdefault(path.stem, []).append(path)
    return found


def load_prompt(folder: Path, version: str | None) -> Prompt:
    """The version is looked up among the folder's files, so it can never name a path."""
    known = versions(folder)
    if not known:
        cause = f"there is no prompt in {place(folder)}."
        raise InputError(cause, "Add <version>.md there, or set target.prompts to their folder.")
    if version is None:
        fix = f"Set target.prompt, or pass --prompt. {suggest('', known)}"
        raise InputError("no prompt version is named.", fix)
    if version not in known:
        cause = f"there is no prompt version {version!r} in {place(folder)}."
        raise InputError(cause, suggest(version, known))
    path, *others = known[version]
    if others:
        raise InputError(f"{others[0].name} has the same version.", "Keep one of them.", path)
    prompt = Prompt(version, path, read_text(path))
    prompt.templates  # noqa: B018 - a broken template is reported when it is loaded
    return prompt
