"""A stand-in for OpenAI's Chat Completions and Responses, and Anthropic's Messages, on loopback.

    with ModelServer(lambda request: {"path": "decline"}) as server:
        ...  # base_url is server.url, for openai/… and for anthropic/…

`reply` is one of these, or a function from a `Request` to one:

    "text", {"as": "JSON"}, None      the answer's content
    Say(…), calls(("tool", {…}))      an answer with a finish reason, a refusal or tool calls
    Fault(429, retry_after=1)         an error in the provider's form; also Fault(500), QUOTA
    Reset(), Stall(), Torn(), GARBAGE, ERROR_IN_200, Raw(body, status, headers)
    in_turn(a, b, c)                  a, then b, then c for good
"""

import itertools
import json
import threading
import time
from dataclasses import dataclass, field
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from cleargate.targets.http import Response
from cleargate.targets.http.connection import Connections
from tests.servers import model_rules
from tests.servers.loopback import Incoming, LoopbackServer, Raw, Reset, Stall, Torn
from tests.servers.model_streams import streamed

__all__ = [
    "ERROR_IN_200",
    "GARBAGE",
    "QUOTA",
    "Fault",
    "ModelServer",
    "Raw",
    "Request",
    "Reset",
    "Say",
    "Stall",
    "Torn",
    "calls",
    "in_turn",
]


@dataclass
class Request:
    provider: str
    """openai, responses or anthropic."""
    path: str
    query: str
    headers: dict
    body: dict
    time: float = field(default_factory=time.monotonic)

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def text(self):
        """The last user message that holds text."""
        for message in reversed(self.messages):
            content, role = message.get("content"), message.get("role")
            if role == "user" and isinstance(content, str):
                return content
            if role == "user" and (texts := [p["text"] for p in content if "text" in p]):
                return "".join(texts)
        return ""


@dataclass
class Say:
    content: Any = None
    finish: str | None = None
    """In OpenAI's words, which are translated for the other APIs."""
    refusal: str | None = None
    tools: tuple = ()
    """(name, arguments) pairs. Arguments that are text are sent as they are."""
    input_tokens: int = 10
    output_tokens: int = 5
    model: str | None = None
    system_fingerprint: str = "fp_loopback"


@dataclass
class Fault:
    status: int = 500
    message: str = "The server had an error."
    code: str | None = None
    param: str | None = None
    retry_after: Any = None
    headers: dict = field(default_factory=dict)


GARBAGE = Raw(b"<html>\xff\xfe Bad gateway")
ERROR_IN_200 = Raw({"error": {"code": 502, "message": "The upstream provider failed."}})
QUOTA = Fault(429, "You exceeded your current quota.", "insufficient_quota")


def calls(*tools):
    return Say(tools=tools)


def in_turn(*replies):
    turns = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda request: next(turns)


class ModelServer(LoopbackServer):
    """With `key`, requests must bear it. Malformed requests get 400, and go in `refused`."""

    def __init__(self, reply="ok", *, key=None, port=0, tls=None):
        super().__init__(port, tls)
        self.reply = reply
        self.key = key
        self.url = f"{self.origin}/v1"
        self.requests = []
        self.refused = []
        self.running = 0
        self.most_at_once = 0
        self._lock = threading.Lock()
        self._ids = itertools.count(1)

    def start_over(self, reply):
        """Answer with this from now on, and number the responses from 1 again."""
        self.reply, self._ids = reply, itertools.count(1)

    def without_sockets(self):
        """Returns a context in which this process's requests are handed straight to `handle`.

        For tests of the gate's rules, which draw thousands of answers, and would spend half their
        time on HTTP. Each reply must come at once, and be whole.
        """
        send = Connections.post

        async def hand_over(connections, body, further_headers):
            address = connections._address
            url = urlsplit(address.url)
            if url.port != self.port:
                return await send(connections, body, further_headers)
            headers = address.headers | further_headers
            reply = self.handle(Incoming("POST", url.path, "", headers, body))
            return Response(reply.status, dict(reply.headers), json.dumps(reply.body).encode())

        return patch.object(Connections, "post", hand_over)

    def handle(self, incoming):
        provider = "anthropic" if incoming.path.endswith("/v1/messages") else "openai"
        provider = "responses" if incoming.path.endswith("/responses") else provider
        known = provider != "openai" or incoming.path.endswith("/chat/completions")
        if incoming.method != "POST" or not known:
            return _error(provider, Fault(404, f"Unknown route {incoming.path}"))
        try:
            body = json.loads(incoming.content)
            model_rules.check(provider, incoming.headers, body)
        except ValueError as error:
            self.refused.append(str(error))
            return _error(provider, Fault(400, str(error), param=getattr(error, "param", None)))
        request = Request(provider, incoming.path, incoming.query, incoming.headers, body)
        self.requests.append(request)
        names = ("authorization", "api-key", "x-api-key")
        given = [request.headers.get(name, "").removeprefix("Bearer ") for name in names]
        if self.key and self.key not in given:
            message = f"Incorrect API key provided: {''.join(given)}"
            return _error(provider, Fault(401, message, "invalid_api_key"))
        reply = self._decide(request)
        if isinstance(reply, Fault):
            return _error(provider, reply)
        if isinstance(reply, Raw | Reset | Stall | Torn):
            return reply
        say = reply if isinstance(reply, Say) else Say(reply)
        text = say.content if isinstance(say.content, str | None) else json.dumps(say.content)
        write = {"openai": _openai, "responses": _responses, "anthropic": _anthropic}[provider]
        response = write(say, text, say.model or body["model"], next(self._ids))
        return streamed(provider, response, body) if body.get("stream") else Raw(response)

    def _decide(self, request):
        with self._lock:
            self.running += 1
            self.most_at_once = max(self.most_at_once, self.running)
        try:
            reply = self.reply
            while callable(reply):
                reply = reply(request)
            return reply
        finally:
            with self._lock:
                self.running -= 1


def _openai(say, text, model, number):
    message = {"role": "assistant", "content": text, "refusal": say.refusal}
    for index, (name, given) in enumerate(say.tools):
        arguments = given if isinstance(given, str | None) else json.dumps(given)
        function = {"name": name, "arguments": arguments}
        call = {"id": f"call_{number}_{index}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    finish = say.finish or ("tool_calls" if say.tools else "stop")
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": model,
        "system_fingerprint": say.system_fingerprint,
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": say.input_tokens,
            "completion_tokens": say.output_tokens,
            "total_tokens": say.input_tokens + say.output_tokens,
        },
    }


def _responses(say, text, model, number):
    """As a reasoning model answers: with a reasoning item first, which must come back."""
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "x"}]
    parts = [] if text is None else [{"type": "output_text", "text": text, "annotations": []}]
    parts += [{"type": "refusal", "refusal": say.refusal}] if say.refusal else []
    reason = {"length": "max_output_tokens", "stop": None}.get(say.finish, say.finish)
    status = "incomplete" if reason else "completed"
    if parts:
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": parts}
        phase = "commentary" if say.tools else "final_answer"
        output.append(message | {"status": status, "phase": phase})
    for index, (name, given) in enumerate(say.tools):
        call = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}", "name": name}
        arguments = given if isinstance(given, str | None) else json.dumps(given)
        output.append({"type": "function_call", **call, "arguments": arguments})
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": time.time(),
        "model": model,
        "status": status,
        "error": None,
        "incomplete_details": reason and {"reason": reason},
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": say.input_tokens,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": say.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": say.input_tokens + say.output_tokens,
        },
    }


def _anthropic(say, text, model, number):
    content = [] if text is None else [{"type": "text", "text": text}]
    content += [
        {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": given}
        for index, (name, given) in enumerate(say.tools)
    ]
    usual = "refusal" if say.refusal else "tool_use" if say.tools else "end_turn"
    words = {None: usual, "stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": words.get(say.finish, say.finish),
        "stop_sequence": None,
        "usage": {"input_tokens": say.input_tokens, "output_tokens": say.output_tokens},
    }


_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _error(provider, fault):
    status = 402 if provider == "anthropic" and fault == QUOTA else fault.status
    error = {"type": _TYPES.get(status, "api_error"), "message": fault.message}
    waits = {} if fault.retry_after is None else {"retry-after": fault.retry_after}
    if provider == "anthropic":
        error |= {"details": {"error_code": fault.code}} if fault.code and status == 429 else {}
        return Raw({"type": "error", "error": error}, status, waits | fault.headers)
    error |= {"param": fault.param, "code": fault.code}
    return Raw({"error": error}, status, waits | fault.headers)
