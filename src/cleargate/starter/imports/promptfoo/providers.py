"""Turns one of promptfoo's providers into a model's settings."""

import re
from dataclasses import dataclass
from typing import Any

from cleargate.files.document import plain
from cleargate.starter.imports.found import NotCarried, Settings, mapping
from cleargate.starter.imports.promptfoo.references import Config, is_file
from cleargate.targets.models import PROVIDERS

_ID = re.compile(r"(\w+):(?:(chat|responses|messages|converse):)?(.+)")
_NOT_CHAT = re.compile(r"(embeddings?|image|video|realtime|assistant|moderation|live|kb|agents?):")
_NAMES = {"google": "gemini"} | {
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


@dataclass(frozen=True)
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


def read_provider(entry: Any, config: Config) -> Provider:
    """From an id, a mapping with an `id`, a mapping under its id, or a file of any of them."""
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


def model_of(provider: Provider, chosen: Settings) -> tuple[dict[str, Any], list[str]]:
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
    left = [key for key in provider.config if key not in (*known, *_CHANGE_NO_ANSWER)]
    left += provider.written.keys() - {"id", "label", "config", "delay", "transform"}
    return target, sorted(left)


def _own_model(provider: Provider) -> dict[str, Any]:
    parts = _ID.fullmatch(provider.id)
    if not parts or _NOT_CHAT.match(parts[3]) or _NAMES.get(parts[1]) not in PROVIDERS:
        return {}
    vendor, api, name = parts.groups()
    if vendor == "ollama":
        name = name.removeprefix("completion:")
    is_claude_only = vendor in ("bedrock", "vertex")
    if name.startswith("completion:") or (is_claude_only and "claude" not in name):
        return {}
    target = Settings(f"{_NAMES[vendor]}/{name}", provider.config.get("apiBaseUrl")).target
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
    """Whether a key of a test's `options` changes the request to a model."""
    others = ("tools", "tool_choice", "functions", "function_call", "passthrough", "headers")
    thinking = ("thinking", "verbosity", "top_k", "output_format", "instructions")
    return key in (*_OPENAI_PARAMS, *others, *thinking, "max_output_tokens", "generationConfig")
