"""Turns a promptfoo config's provider and prompts into the suite's target.

Each prompt becomes a version. One that is Python becomes a step of a chain.
"""

import json
import re
from typing import Any

from cleargate.errors import InputError, place
from cleargate.files.document import plain
from cleargate.model.value import value_class
from cleargate.starter import template
from cleargate.starter.imports.imported_suite import (
    ImportedSuite,
    ImportSettings,
    NotCarried,
    listed,
)
from cleargate.starter.imports.promptfoo.code_files import CodeFiles
from cleargate.starter.imports.promptfoo.config import FILE, Config, file_name, is_file
from cleargate.targets.models import PROVIDERS
from cleargate.traces.values import mapping

_ID = re.compile(r"(\w+):(?:(chat|responses|messages|converse):)?(.+)")
_NOT_CHAT = re.compile(r"(embeddings?|image|video|realtime|assistant|moderation|live|kb|agents?):")
_VENDORS = {"google": "gemini"} | {
    name: name
    for name in ("openai", "anthropic", "ollama", "groq", "openrouter", "bedrock", "vertex")
}
_LIKE_OPENAI = ("openai", "groq", "openrouter")
_ZERO_BY_DEFAULT = (*_LIKE_OPENAI, "anthropic", "bedrock")
_O_SERIES = re.compile(r"/(ft:)?o[134]")
_GPT_5 = re.compile(r"/(ft:)?gpt-5")
_NO_SAMPLING = re.compile(r"claude-(opus-4-[78]|(opus|sonnet|fable|mythos)-5)(?!\d)")
_PARAMS = ("temperature", "top_p", "max_tokens")
_OPENAI_PARAMS = (
    *_PARAMS,
    *("max_completion_tokens", "seed", "stop", "presence_penalty", "frequency_penalty"),
    *("response_format", "reasoning_effort", "reasoning"),
)
_CHANGE_NO_ANSWER = ("apiBaseUrl", "apiKey", "apiKeyEnvar", "omitDefaults", "showThinking")

_SUPPORT = "promptfoo_prompts.py"
_PATH = re.compile(r"[\w./-]+\.(txt|md|j2|json|ya?ml|py|[cm]?[jt]s)(:[\w.]+)?")
_PYTHON = re.compile(r"file://.+\.py(:[\w.]+)?")


@value_class
class Provider:
    id: str
    written: dict[str, Any]

    @property
    def config(self) -> dict[str, Any]:
        """Empty for a provider that is an application, whose keys mean nothing to a model."""
        if re.match(r"(https?|wss?|websocket|file|python|exec|golang|ruby)(:|$)", self.id):
            return {}
        return mapping(self.written.get("config"))

    @property
    def parses_answer(self) -> bool:
        return mapping(self.config.get("response_format")).get("type") == "json_schema"


def add_target(config: Config, settings: ImportSettings, suite: ImportedSuite) -> Provider:
    """Returns the first provider, whose model or whose stand-in becomes the target."""
    entries = listed(config.value.get("providers") or config.value.get("targets"))
    provider = read_provider(entries[0], config) if entries else Provider("", {})
    suite.target, keys_left_out = model_of(provider, settings)
    for key in keys_left_out:
        suite.leave_out(place(config.path), f"the provider's {key}", "set it in suite.yaml")
    if entries and settings.model:
        suite.note(f"{settings.model} answers in place of the provider {provider.id[:80]}.")
    elif entries and not suite.target:
        suite.note(f"The provider {provider.id[:80]} has no equal here.")
    if len(entries) > 1:
        suite.note("It takes the first provider. `cleargate compare` tries others.")
    return provider


def read_provider(entry: Any, config: Config) -> Provider:
    """Reads an id, a mapping with an `id`, a mapping under its id, or a file of any of them."""
    if not is_file(entry) or entry.endswith((".yaml", ".yml", ".json")):
        try:
            entry = config.load(entry)
        except NotCarried:
            return Provider(str(entry), {})
    if isinstance(entry, list) and entry:
        entry = entry[0]
    if not isinstance(entry, dict):
        return Provider(str(entry or ""), {})
    if "id" not in entry and len(entry) == 1:
        [(id, written)] = entry.items()
        entry = {**mapping(written), "id": id}
    written = plain(entry)
    options = mapping(written.get("config"))
    if is_file(options.get("response_format")):
        try:
            options["response_format"] = plain(config.load(options["response_format"]))
        except NotCarried as why:
            written[f"response_format ({why})"] = options.pop("response_format")
    return Provider(str(written.get("id")), written)


def model_of(provider: Provider, chosen: ImportSettings) -> tuple[dict[str, Any], list[str]]:
    """Returns the settings of its model or of the chosen one, and the keys that were left out."""
    target = chosen.target or _own_model(provider)
    if not target:
        return {}, []
    vendor = target["model"].partition("/")[0]
    known: tuple[str, ...] = _PARAMS
    if "api" in target:
        known = (*_PARAMS, "reasoning", "max_output_tokens")
    elif vendor in _LIKE_OPENAI:
        known = _OPENAI_PARAMS
    params = target.pop("params", {})
    if vendor in _ZERO_BY_DEFAULT and not provider.config.get("omitDefaults"):
        params["temperature"] = 0
    params |= {key: provider.config[key] for key in known if key in provider.config}
    for key in _never_sent(target["model"], target.get("api")):
        params.pop(key, None)
    if "api" in target and "max_tokens" in params:
        params["max_output_tokens"] = params.pop("max_tokens")
    if params:
        target["params"] = params
    left_out = [key for key in provider.config if key not in (*known, *_CHANGE_NO_ANSWER)]
    left_out += provider.written.keys() - {"id", "label", "config", "delay", "transform"}
    return target, sorted(left_out)


def _own_model(provider: Provider) -> dict[str, Any]:
    """Returns the keys of the provider's own model. Empty if cleargate cannot call that."""
    parts = _ID.fullmatch(provider.id)
    if not parts:
        return {}
    vendor, api, name = parts.groups()
    if _NOT_CHAT.match(name) or _VENDORS.get(vendor) not in PROVIDERS:
        return {}
    if vendor == "ollama":
        name = name.removeprefix("completion:")
    is_claude_only = vendor in ("bedrock", "vertex")
    if name.startswith("completion:") or (is_claude_only and "claude" not in name):
        return {}
    target = ImportSettings(f"{_VENDORS[vendor]}/{name}", provider.config.get("apiBaseUrl")).target
    if vendor == "openai" and api == "responses":
        target["api"] = "responses"
    return target


def _never_sent(model: str, api: str | None) -> list[str]:
    """Returns the parameters that promptfoo keeps from this model, which may refuse them."""
    keys = []
    if _O_SERIES.search(model) or _GPT_5.search(model):
        keys += ["temperature", "max_tokens"]
    elif "gpt-oss" not in model:
        keys += ["reasoning_effort", "max_completion_tokens"]
    if not _O_SERIES.search(model) and api != "responses":
        keys.append("reasoning")
    if _NO_SAMPLING.search(model):
        keys += ["temperature", "top_p"]
    return keys


def is_request_option(key: str) -> bool:
    """Returns whether a key of a test's `options` changes the request to a model."""
    others = ("tools", "tool_choice", "functions", "function_call", "passthrough", "headers")
    thinking = ("thinking", "verbosity", "top_k", "output_format", "instructions")
    return key in (*_OPENAI_PARAMS, *others, *thinking, "max_output_tokens", "generationConfig")


def add_prompts(config: Config, provider: Provider, suite: ImportedSuite) -> None:
    code = CodeFiles(config.path, "prompt_code")
    steps: dict[str, str] = {}
    for written in _written_prompts(config, suite):
        if is_file(written):
            file_name(written, config.path)  # raises if it cannot name a file
        try:
            if _PYTHON.fullmatch(str(written)):
                step = f"messages_v{len(suite.prompts) + 1}"
                steps[step] = code.add(written)
                _add_version(f"- messages: {step}\n", "yaml", suite)
            else:
                _add_texts(written, config, suite)
        except (NotCarried, InputError) as why:
            suite.leave_out(place(config.path), f"the prompt {written}", str(why).splitlines()[0])
    if not suite.prompts:
        suite.send_inputs()
    _make_variables_optional(suite)
    if steps:
        _add_chain(steps, code, provider, suite)


def _written_prompts(config: Config, suite: ImportedSuite) -> list[Any]:
    """Returns each prompt's text, messages or `file://`."""
    entries = config.value.get("prompts")
    if isinstance(entries, dict) and not {"raw", "id"} & entries.keys():  # labels, by path
        entries = list(entries)
    prompts = []
    for entry in listed(entries):
        if mapping(entry).get("config"):
            suite.leave_out(place(config.path), "a prompt's config", "set it in suite.yaml")
        written = entry
        if isinstance(entry, dict):
            written = entry.get("raw") or entry.get("id")
        if _PATH.fullmatch(str(written)):
            written = f"{FILE}{written}"
        prompts.append(written)
    return prompts


def _add_texts(written: Any, config: Config, suite: ImportedSuite) -> None:
    prompt = config.load(written)
    if not isinstance(prompt, str):
        _add_version(json.dumps(plain(prompt), indent=2), "yaml", suite)
        return
    texts = [prompt]
    if is_file(written) and written.endswith(".txt"):
        texts = re.split(r"\s*\n---\n\s*", prompt)
    for text in texts:
        is_chat = re.match(r'\s*(\[\s*\{\s*"role"|- role:)', text)
        suffix = "yaml" if is_chat else "md"
        _add_version(text, suffix, suite)


def _add_version(text: str, suffix: str, suite: ImportedSuite) -> None:
    suite.prompts[f"v{len(suite.prompts) + 1}.{suffix}"] = text


def _make_variables_optional(suite: ImportedSuite) -> None:
    """Gives a default to each variable that some test lacks.

    promptfoo writes nothing for such a variable, where a prompt here refuses it.
    """
    inputs = [fixture["input"] for fixture in suite.fixtures]
    for name in dict.fromkeys(name for input in inputs for name in input):
        if all(name in input for input in inputs):
            continue
        use = re.compile(rf"(\{{\{{-?|\{{%-?\s*if)\s*{re.escape(name)}(?=\s*-?[%}}]\}})")
        for file, text in suite.prompts.items():
            if use.search(text):
                suite.prompts[file] = use.sub(r"\g<0> | default", text)
                suite.note(f"Some tests lack the variable {name}, so it is empty in their prompts.")


def _add_chain(
    steps: dict[str, str], code: CodeFiles, provider: Provider, suite: ImportedSuite
) -> None:
    home, copies = code.copies()
    named = {"id": provider.id, "label": str(provider.written.get("label", ""))}
    head, _, rest = template(f"{_SUPPORT}.txt").partition("PROVIDER = {}")
    support = head.replace('HOME = "."', f"HOME = {home!r}") + f"PROVIDER = {named!r}{rest}"
    for step, reference in steps.items():
        file, _, function = reference.removeprefix(FILE).partition(":")
        support += f"\n\ndef {step}(input):\n    return messages(input, {file!r}, {function!r})\n"
    suite.files |= {_SUPPORT: support, **copies}
    if suite.target:
        chain = [{"name": step, "python": f"{_SUPPORT}:{step}"} for step in steps]
        suite.target["chain"] = [*chain, {"name": "answer", "prompts": "prompts"}]
