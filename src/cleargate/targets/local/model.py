"""A model on this machine's CPU that answers OpenAI chat-completions requests."""

import atexit
import secrets
import threading
from pathlib import Path
from typing import Any

from cleargate.targets.local.server import CHUNK, Server, failure, llama_library, threads
from cleargate.targets.local.tool_tags import with_calls_read, with_tools_as_text
from cleargate.targets.local.weights import gguf_path


class LocalModel:
    """`name` is what follows `local/`; a path in it is relative to `folder`."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder
        self._turn = threading.Lock()
        self._server: Server | None = None
        self._closed = threading.Event()
        self._last_prompt: list[int] = []

    def load(self) -> None:
        """Download, convert and start the model, unless it runs already. Reopens a closed one."""
        with self._turn:
            self._closed.clear()
            self._start()

    def _start(self) -> None:
        if self._server is None and not self._closed.is_set():
            # What can be refused at once is refused before a long download.
            llama_library()
            threads()
            self._server = Server(gguf_path(self.name, self.folder, self._closed), self.name)
            self._last_prompt = []
            atexit.register(self.close)

    def complete(self, body: dict[str, Any]) -> dict[str, Any]:
        """The response body, or {"error": {"code": status, "message": …}}. Callers take turns."""
        if body.get("stream"):
            return failure(400, "A local model does not stream; remove the stream parameter.")
        with self._turn:
            self._start()
            if self._closed.is_set() or (server := self._server) is None:
                return failure(503, "The local model was closed.")
            if body.get("seed") is None:
                body = body | {"seed": secrets.randbelow(2**31)}
            tagged = bool(body.get("tools")) and not _shows_tools(server, body)
            if tagged:
                body = with_tools_as_text(body)
            prompt = _tokens(server, body)
            last, self._last_prompt = self._last_prompt, []
            keep = reusable(last, prompt)
            if keep:
                # The server reuses all that two prompts share. This one shares just `keep` tokens
                # with both the last and the next, and so cuts the cache back to there.
                odd = min({0, 1, 2} - {*last[keep : keep + 1], prompt[keep]})
                server.post("/completion", {"prompt": [*prompt[:keep], odd], "n_predict": 0})
            answer = server.post("/v1/chat/completions", body | {"cache_prompt": keep > 0})
            if "error" not in answer and answer["timings"]["cache_n"] not in (0, keep):
                answer = server.post("/v1/chat/completions", body | {"cache_prompt": False})
            if "error" not in answer:
                self._last_prompt = prompt
            return with_calls_read(answer) if tagged else answer

    def close(self) -> None:
        """Cancel a download and all running and waiting requests, and free the memory."""
        self._closed.set()
        if server := self._server:
            server.hang_up()
        with self._turn:
            if self._server:
                self._server.stop()
            self._server = None
            atexit.unregister(self.close)


def reusable(last: list[int], prompt: list[int]) -> int:
    """How many of the last prompt's tokens can be reused without changing the answer.

    A token's numbers depend, in their last bits, on the tokens that are computed with it. Whole
    chunks from the start are computed exactly as they would be afresh; nothing else is.
    """
    # The final token is always computed, because the answer starts from it.
    pairs = list(zip(last, prompt[:-1], strict=False))
    shared = next((index for index, (old, new) in enumerate(pairs) if old != new), len(pairs))
    return shared // CHUNK * CHUNK


def _shows_tools(server: Server, body: dict[str, Any]) -> bool:
    """Whether the model's chat template puts a request's tools into the prompt."""
    bare = {"messages": [{"role": "user", "content": "Hello."}]}
    without = server.post("/apply-template", bare).get("prompt")
    offered = server.post("/apply-template", bare | {"tools": body["tools"]})
    return bool(offered.get("prompt", without) != without)


def _tokens(server: Server, body: dict[str, Any]) -> list[int]:
    """The prompt as the model sees it; empty for a bad request, which gets its error later."""
    text = server.post("/apply-template", body).get("prompt", "")
    tokens: list[int] = server.post("/tokenize", {"content": text, "add_special": True}).get(
        "tokens", []
    )
    return tokens
