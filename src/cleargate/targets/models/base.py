"""What every model does around a call: the cache, the cost, and what counts as a flaw."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cleargate import limits
from cleargate.model.answer import Answer
from cleargate.model.parts import text_of
from cleargate.model.trace import ToolCall
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.http import NoAnswer, Response, Retry, clean
from cleargate.targets.http.response import excerpt
from cleargate.targets.models.cache import CacheEntry
from cleargate.targets.models.dialect import Completion, Dialect
from cleargate.targets.models.faults import explain, holds_error
from cleargate.targets.models.prices import Tariff
from cleargate.targets.models.protocol import Chat, Message, Reply, ToolResult

Received = tuple[Completion, Any]
"""An answer, and the response to cache for it, if any."""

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
        """The answer and its latency. Raises NoAnswer or Outage."""

    @abstractmethod
    def _identity(self) -> str:
        """Who answers, for the cache."""

    async def ask(self, chat: Chat, number: int) -> Reply:
        body = json.dumps(self._dialect.body(chat), separators=(",", ":")).encode()
        entry = CacheEntry.of(self._cache, self._identity(), body, number) if self._cache else None
        if entry and (kept := entry.read()):
            completion = with_prefill(self._dialect, chat, self._dialect.read(clean(kept[0])))
            return reply_of(chat, completion, kept[1], 0.0, cached=True)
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
        good = 200 <= response.status < 300
        if good and response.oversized:
            flaw = f"the answer is over the limit of {limits.ANSWER_BYTES // limits.MB} MB"
            return Completion(None, flaw), None
        try:
            data = response.json()
        except ValueError:
            data = None
        if good and not holds_error(data):
            try:
                return self._dialect.read(data), data
            except ValueError as error:
                why = "it is not JSON" if data is None else error
                shown = response.excerpt() if data is None else excerpt(json.dumps(data))
                raise Retry(f"the response is no answer, as {why}: {shown or 'empty'}") from None
        return explain(response, data, self._dialect, str(server)), None


def with_prefill(dialect: Dialect, chat: Chat, said: Completion) -> Completion:
    """Returns the whole answer. A last message in the assistant's name starts it for the model."""
    if said.text and chat.messages and chat.messages[-1].get("role") == "assistant":
        prefill = text_of(chat.messages[-1].get("content"))
        if dialect.continues(prefill, said.text):
            return replace(said, text=prefill + said.text)
    return said


def reply_of(
    chat: Chat, said: Completion, latency: float | None, cost: float | None, *, cached: bool = False
) -> Reply:
    flaw = said.flaw
    if not flaw and not (said.requests and chat.tools):
        if said.requests and not said.text:
            flaw = "the model called a tool, and gave no text"
        elif said.text is None:
            flaw = "the answer is empty: its content is null"
        elif not said.text.strip():
            flaw = "the answer is empty"
    unrun = () if chat.tools else said.requests  # of tools in `params`, which no agent runs
    answer = Answer(
        text=said.text,
        flaw=flaw,
        cached=cached,
        model_calls=0 if cached else 1,
        latency=latency,
        input_tokens=said.tokens.input,
        output_tokens=said.tokens.output,
        cost=cost,
        model=said.model,
        system_fingerprint=said.system_fingerprint,
        response_id=said.id,
        warnings=(_PROMPT_CUT,) if _was_cut(chat, said.tokens.input) else (),
        interim_texts=said.interim_texts,
        tool_calls=tuple(ToolCall(one.name, one.arguments) for one in unrun) if unrun else (),
    )
    # Tool calls that were cut off or refused must not be run.
    return Reply(answer, said.message, () if said.flaw else said.requests)


def _was_cut(chat: Chat, counted: int | None) -> bool:
    """Whether the server counted fewer tokens than any tokenizer would make of the messages."""
    if counted is None or counted < _SMALLEST_CONTEXT:
        return False
    texts = [text_of(message.get("content")) for message in chat.messages]
    # Most prompts have about four characters to a token, and are spared the count.
    if sum(map(len, texts)) < 5 * counted:
        return False
    return sum(len(_AT_LEAST_A_TOKEN.findall(text)) for text in texts) > 1.2 * counted
