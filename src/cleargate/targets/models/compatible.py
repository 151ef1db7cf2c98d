"""`gemini/…`, `groq/…`, `ollama/…` and `openrouter/…`, which all speak Chat Completions."""

from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from cleargate.credentials import Environment
from cleargate.errors import InputError
from cleargate.model.parts import Part, TextPart
from cleargate.suite.model_spec import Price
from cleargate.targets.models.openai import OpenAI


class _Compatible(OpenAI):
    def path(self, base: str) -> str:
        """Returns the route. A bare host, as Groq's and Ollama's SDKs take, gets the usual path."""
        return super().path(base or urlsplit(self.base_url).path)

    def part(self, part: Part) -> dict[str, Any]:
        """Returns the part without OpenAI's cache breakpoint, which these servers do not know."""
        if isinstance(part, TextPart):
            part = replace(part, cache_control=None)
        return super().part(part)


class Gemini(_Compatible):
    base_url = "https://generativelanguage.googleapis.com/v1beta/openai"
    key_name = "GEMINI_API_KEY"


class Groq(_Compatible):
    base_url = "https://api.groq.com/openai/v1"
    key_name = "GROQ_API_KEY"


class OpenRouter(_Compatible):
    base_url = "https://openrouter.ai/api/v1"
    key_name = "OPENROUTER_API_KEY"

    def part(self, part: Part) -> dict[str, Any]:
        if isinstance(part, TextPart) and part.cache_control:
            return super().part(part) | {"cache_control": part.cache_control}
        return super().part(part)


class Ollama(_Compatible):
    base_url = "http://127.0.0.1:11434/v1"
    key_name = "OLLAMA_API_KEY"
    needs_key = False
    price = Price.model_construct(input=0.0, output=0.0)  # validating it would slow every start

    def server(self, environment: Environment) -> str:
        """Returns the address in OLLAMA_HOST, where the scheme, host and port are each optional."""
        written = environment.get("OLLAMA_HOST") or ""
        has_scheme = "://" in written
        try:
            parts = urlsplit(written if has_scheme else f"http://{written}")
            port = parts.port
        except ValueError:
            raise _no_address() from None
        if parts.scheme not in ("http", "https"):
            raise _no_address()
        host = parts.netloc if parts.hostname else f"127.0.0.1{parts.netloc}"
        if port is None and not has_scheme:
            host += ":11434"
        path = parts.path.rstrip("/").removesuffix("/v1")
        return f"{parts.scheme}://{host}{path}/v1"


def _no_address() -> InputError:
    return InputError("OLLAMA_HOST is not an address.", "Write HOST:PORT, or http://HOST:PORT.")
