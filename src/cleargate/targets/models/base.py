"""What every model does around a call: the cache, the cost, and what counts as a flaw."""

import hashlib
import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.model.answer import Answer
from cleargate.model.parts import text_of
from cleargate.model.trace import ToolCall
from cleargate.model.value import value_class
from cleargate.redaction import has_hidden_part, seal_json, unseal_json
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.http import NoAnswer, Response, Retry, clean
from cleargate.targets.http.response import excerpt
from cleargate.targets.models.dialect import Completion, Dialect
from cleargate.targets.models.faults import explain, holds_error
from cleargate.targets.models.prices import Tariff
from cleargate.targets.models.protocol import Chat, Message, Reply, ToolResult

Received = tuple[Completion, Any]
"""An answer, and the response to cache for it, if any."""

_CACHE_FORMAT = 1
_COMPACT_JSON = json.JSONEncoder(separators=(",", ":"))
_AT_LEAST_A_TOKEN = re.compile(r"[A-Za-z]{1,12}|[^\W_]{1,4}")
_SMALLEST_CONTEXT = 250  # tokens; a smaller count is a server's placeholder, and no cut
_PROMPT_CUT = (
    "The server counted far fewer tokens than the prompt holds, so it has probably cut the prompt. "
    "Give the model a larger context (num_ctx in Ollama), or send less."
)


class ChatModel(ABC):
    def __init__(
        self, spec: ModelSpec, dialect: Dialect, tariff: Tariff, cache: Path | None
    ) -> None:
        self._timeout = spec.timeout
        self._dialect = dialect
        self._tariff = tariff
        self._cache = cache

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    async def _call(self, body: bytes, timeout: float) -> tuple[Received, float]:
        """Returns the answer and its latency. Raises NoAnswer or Outage."""

    @abstractmethod
    def _identity(self) -> str:
        """Returns who answers, for the cache."""

    async def ask(self, chat: Chat, number: int) -> Reply:
        body = _COMPACT_JSON.encode(self._dialect.body(chat)).encode()
        entry = stored = None
        if self._cache:
            entry = CacheEntry.of(self._cache, self._identity(), body, number)
            stored = entry.read()
        if stored:
            data, latency = stored
            completion = with_prefill(self._dialect, chat, self._dialect.read(clean(data)))
            return reply_of(chat, completion, latency, 0.0, cached=True)
        try:
            (completion, data), latency = await self._call(body, chat.timeout or self._timeout)
        except NoAnswer as fault:
            return Reply(Answer(error=str(fault), model_calls=1))
        if entry and data is not None:
            entry.write(data, latency)
        cost = self._tariff.cost(completion.tokens, completion.pricing)
        return reply_of(chat, with_prefill(self._dialect, chat, completion), latency, cost)

    def results(self, results: Sequence[ToolResult]) -> list[Message]:
        return self._dialect.results(results)

    def _read(self, response: Response, server: object) -> Received:
        """Raises Retry, NoAnswer or Outage."""
        if response.is_success and response.oversized:
            flaw = f"the answer is over the limit of {limits.ANSWER_BYTES // limits.MB} MB"
            return Completion(None, flaw), None
        data = response.json()
        if response.is_success and not holds_error(data):
            try:
                return self._dialect.read(data), data
            except ValueError as error:
                if data is None:
                    why, shown = "it is not JSON", response.excerpt()
                else:
                    why, shown = str(error), excerpt(json.dumps(data))
                raise Retry(f"the response is no answer, as {why}: {shown or 'empty'}") from None
        return explain(response, data, self._dialect, str(server)), None


def with_prefill(dialect: Dialect, chat: Chat, completion: Completion) -> Completion:
    """Returns the whole answer. A last message in the assistant's name starts it for the model."""
    if completion.text and chat.messages and chat.messages[-1].get("role") == "assistant":
        prefill = text_of(chat.messages[-1].get("content"))
        if dialect.continues(prefill, completion.text):
            return replace(completion, text=prefill + completion.text)
    return completion


def reply_of(
    chat: Chat,
    completion: Completion,
    latency: float | None,
    cost: float | None,
    *,
    cached: bool = False,
) -> Reply:
    tool_calls: tuple[ToolCall, ...] = ()
    if completion.requests and not chat.tools:  # of tools in `params`, which no agent runs
        tool_calls = tuple(ToolCall(call.name, call.arguments) for call in completion.requests)
    warnings = (_PROMPT_CUT,) if _was_cut(chat, completion.tokens.input) else ()
    answer = Answer(
        text=completion.text,
        flaw=_flaw(chat, completion),
        cached=cached,
        model_calls=0 if cached else 1,
        latency=latency,
        input_tokens=completion.tokens.input,
        output_tokens=completion.tokens.output,
        cost=cost,
        model=completion.model,
        system_fingerprint=completion.system_fingerprint,
        response_id=completion.id,
        warnings=warnings,
        interim_texts=completion.interim_texts,
        tool_calls=tool_calls,
    )
    # Tool calls that were cut off or refused must not be run.
    requests = () if completion.flaw else completion.requests
    return Reply(answer, completion.message, requests)


def _flaw(chat: Chat, completion: Completion) -> str | None:
    """Returns the provider's flaw, or else that of an answer with no text."""
    calls_an_agents_tool = completion.requests and chat.tools
    if completion.flaw or calls_an_agents_tool:
        return completion.flaw
    if completion.requests and not completion.text:
        return "the model called a tool, and gave no text"
    if completion.text is None:
        return "the answer is empty: its content is null"
    if not completion.text.strip():
        return "the answer is empty"
    return completion.flaw


def _was_cut(chat: Chat, counted: int | None) -> bool:
    """Returns whether the server counted fewer tokens in the messages than any tokenizer would."""
    if counted is None or counted < _SMALLEST_CONTEXT:
        return False
    texts = [text_of(message.get("content")) for message in chat.messages]
    # Most prompts have about four characters to a token, and are spared the count.
    if sum(map(len, texts)) < 5 * counted:
        return False
    return sum(len(_AT_LEAST_A_TOKEN.findall(text)) for text in texts) > 1.2 * counted


@value_class
class CacheEntry:
    """An answer that was paid for once, by its whole request and the draw's number.

    Its file starts with the hash of its name and the rest, so any damage is a miss.
    """

    path: Path

    @classmethod
    def of(cls, folder: Path, address: str, body: bytes, number: int) -> "CacheEntry":
        key = hashlib.sha256(
            json.dumps([_CACHE_FORMAT, address, number]).encode() + body
        ).hexdigest()
        return cls(folder / key[:2] / key[2:])

    def read(self) -> tuple[Any, float] | None:
        """Returns the provider's response, and how long it took then."""
        try:
            checksum, _, content = self.path.read_bytes().partition(b"\n")
        except OSError:
            return None
        if checksum != self._checksum(content):
            return None
        text = unseal_json(content.decode())
        if has_hidden_part(text):
            return None
        data, latency = json.loads(text)
        return data, latency

    def write(self, data: Any, latency: float) -> None:
        """Never raises: a full disk must not cost the answer. The checksum spares an fsync."""
        content = seal_json(json.dumps([data, latency])).encode()
        draft = self.path.with_name(f".writing-{secrets.token_hex(8)}")
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(self._checksum(content) + b"\n" + content)
            draft.replace(self.path)
        except OSError:
            with suppress(OSError):
                draft.unlink()

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self.path.name.encode() + content).hexdigest().encode()
