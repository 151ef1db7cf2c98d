"""A model on this machine's CPU, served by llama.cpp, that answers Chat Completions requests."""

import atexit
import http.client
import json
import os
import secrets
import socket
import threading
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from cleargate.errors import InputError
from cleargate.targets.local.tool_tags import with_calls_read, with_tools_as_text
from cleargate.targets.local.weights import gguf_path, import_extra

CHUNK = 64  # prompt tokens that are computed together
CONTEXT = 8192  # a model's own limit can ask for many gigabytes
SPINS = 3000  # how often a waiting thread checks before it sleeps: about 0.1 ms


class LlamaServer:
    """llama.cpp's server, inside this process and closed to everyone else.

    It takes one request at a time, over its loopback port. A direct call into the library cannot
    be interrupted, while hanging up a socket cancels it.
    """

    def __init__(self, weights: Path, alias: str) -> None:
        llama = llama_library()
        self._key = secrets.token_urlsafe(32)
        self._socket: socket.socket | None = None
        self._hung_up = False
        params = llama.CommonParams()
        params.model.path = str(weights)
        params.model_alias = {alias}
        params.verbosity = -1
        params.hostnames = ["127.0.0.1"]
        params.api_keys = [self._key]
        params.cors_origins = ""
        params.cors_credentials = False
        params.ui = params.endpoint_slots = False
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = thread_count()
        params.n_threads_http = 2
        params.n_gpu_layers = 0
        params.n_ctx = CONTEXT
        params.fit_params = params.warmup = False
        # One slot, fixed chunks and no saved states: no other request's numbers reach an answer.
        params.n_parallel = 1
        params.n_batch = params.n_ubatch = CHUNK
        params.cache_ram_mib = params.n_ctx_checkpoints = 0
        params.cache_idle_slots = False
        try:
            self._server = llama.Server(params)
        except RuntimeError:
            raise InputError(
                "llama.cpp cannot load this model: the file is damaged, its architecture is "
                "unknown, or memory is short.",
                "Delete the file and fetch it again, or name another model.",
                weights,
            ) from None
        self.address: str = self._server.listening_address.removeprefix("http://")
        self._wait_for_loop()

    def _wait_for_loop(self) -> None:
        """Ask the server something that only its main loop can answer.

        The library says that it is ready just before that loop starts. A stop in between is lost,
        and the library then waits for ever while it holds the GIL.
        """
        self._request("GET", "/lora-adapters", None)

    def post(self, route: str, body: dict[str, Any]) -> dict[str, Any]:
        """Returns the response's body. Every failure has llama.cpp's form: {"error": …}."""
        answer: dict[str, Any] = self._request("POST", route, json.dumps(body).encode())
        return answer

    def _request(self, method: str, route: str, body: bytes | None) -> Any:
        """Returns the response's JSON, or a failure if there is none."""
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        try:
            with closing(http.client.HTTPConnection(self.address)) as connection:
                connection.connect()
                self._socket = connection.sock
                if self._hung_up:
                    return failure(503, "The local model was closed.")
                connection.request(method, route, body, headers)
                return json.load(connection.getresponse())
        except (OSError, ValueError, http.client.HTTPException) as error:
            return failure(503, f"The local model stopped before it answered: {error}")

    def hang_up(self) -> None:
        """Cancel the request in progress and any later one. Safe from any thread."""
        self._hung_up = True
        if self._socket:
            with suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def stop(self) -> None:
        # The library has no other way to stop than to lose its last reference.
        self._server = None


class LocalModel:
    """`name` is what follows `local/`; a path in it is relative to `folder`."""

    def __init__(self, name: str, folder: Path) -> None:
        self.name = name
        self.folder = folder
        self._lock = threading.Lock()
        self._server: LlamaServer | None = None
        self._closed = threading.Event()
        self._last_prompt: list[int] = []

    def load(self) -> None:
        """Download, convert and start the model, unless it runs already. Reopens a closed one."""
        with self._lock:
            self._closed.clear()
            self._start()

    def _start(self) -> None:
        if self._server is None and not self._closed.is_set():
            # What can be refused at once is refused before a long download.
            llama_library()
            thread_count()
            self._server = LlamaServer(gguf_path(self.name, self.folder, self._closed), self.name)
            self._last_prompt = []
            atexit.register(self.close)

    def complete(self, body: dict[str, Any]) -> dict[str, Any]:
        """Returns the response, or {"error": {"code": status, "message": …}}. Calls take turns."""
        if body.get("stream"):
            return failure(400, "A local model does not stream; remove the stream parameter.")
        with self._lock:
            self._start()
            server = self._server
            if self._closed.is_set() or server is None:
                return failure(503, "The local model was closed.")
            if body.get("seed") is None:
                body = body | {"seed": secrets.randbelow(2**31)}
            uses_tags = bool(body.get("tools")) and not _shows_tools(server, body)
            if uses_tags:
                body = with_tools_as_text(body)
            answer = self._complete_with_cache(server, body)
            return with_calls_read(answer) if uses_tags else answer

    def _complete_with_cache(self, server: LlamaServer, body: dict[str, Any]) -> dict[str, Any]:
        """Returns the response, reusing only as much of the last prompt as cannot change it."""
        prompt = _tokens(server, body)
        last, self._last_prompt = self._last_prompt, []
        keep = reusable_tokens(last, prompt)
        if keep:
            # The server reuses all that two prompts share. This one shares just `keep` tokens
            # with both the last and the next, and so cuts the cache back to there.
            other_token = min({0, 1, 2} - {*last[keep : keep + 1], prompt[keep]})
            server.post("/completion", {"prompt": [*prompt[:keep], other_token], "n_predict": 0})
        answer = server.post("/v1/chat/completions", body | {"cache_prompt": keep > 0})
        if "error" not in answer and answer["timings"]["cache_n"] not in (0, keep):
            answer = server.post("/v1/chat/completions", body | {"cache_prompt": False})
        if "error" not in answer:
            self._last_prompt = prompt
        return answer

    def close(self) -> None:
        """Cancel a download and all running and waiting requests, and free the memory."""
        self._closed.set()
        if server := self._server:
            server.hang_up()
        with self._lock:
            if self._server:
                self._server.stop()
            self._server = None
            atexit.unregister(self.close)


def reusable_tokens(last: list[int], prompt: list[int]) -> int:
    """Returns how many of the last prompt's tokens can be reused without changing the answer.

    A token's numbers depend, in their last bits, on the tokens that are computed with it. Whole
    chunks from the start are computed exactly as they would be afresh; nothing else is.
    """
    # The final token is always computed, because the answer starts from it.
    pairs = list(zip(last, prompt[:-1], strict=False))
    shared = next((index for index, (old, new) in enumerate(pairs) if old != new), len(pairs))
    return shared // CHUNK * CHUNK


def _shows_tools(server: LlamaServer, body: dict[str, Any]) -> bool:
    """Returns whether the model's chat template puts a request's tools into the prompt."""
    bare = {"messages": [{"role": "user", "content": "Hello."}]}
    without = server.post("/apply-template", bare).get("prompt")
    offered = server.post("/apply-template", bare | {"tools": body["tools"]})
    return bool(offered.get("prompt", without) != without)


def _tokens(server: LlamaServer, body: dict[str, Any]) -> list[int]:
    """Returns the prompt's tokens; none for a bad request, which gets its error later."""
    text = server.post("/apply-template", body).get("prompt", "")
    tokenized = server.post("/tokenize", {"content": text, "add_special": True})
    tokens: list[int] = tokenized.get("tokens", [])
    return tokens


def llama_library() -> Any:
    """Returns llama.cpp, with threads that soon sleep while they wait for each other.

    They meet hundreds of times for each token. By default a waiting thread spins 100 times as long,
    which on a busy machine keeps the core from the very thread that it waits for.
    """
    if os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        return import_extra("xllamacpp")
    os.environ["GOMP_SPINCOUNT"] = str(SPINS)  # OpenMP reads it once, when it is loaded
    try:
        return import_extra("xllamacpp")
    finally:
        os.environ.pop("GOMP_SPINCOUNT", None)  # the user's own subprocesses must not inherit it


def failure(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}


def thread_count() -> int:
    if text := os.environ.get("CLEARGATE_LOCAL_THREADS", "").strip():
        if not (text.isdecimal() and len(text) < 4 and 1 <= int(text) <= 512):
            cause = f"{text!r} is not a whole number from 1 to 512."
            raise InputError(cause, "Set it to one, or unset it.", "CLEARGATE_LOCAL_THREADS")
        return int(text)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # A container sees all its host's cores, and threads beyond its quota only wait for each other.
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores or 1, quota // period)
    return cores or 1
