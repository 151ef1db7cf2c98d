"""llama.cpp's server, inside this process and closed to everyone else."""

import http.client
import json
import os
import secrets
import socket
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from cleargate.errors import InputError
from cleargate.targets.local.extra import library

CHUNK = 64  # prompt tokens that are computed together
CONTEXT = 8192  # a model's own limit can ask for many gigabytes
SPINS = 3000  # how often a waiting thread checks before it sleeps: about 0.1 ms


class Server:
    """Takes one request at a time, over its loopback port.

    A direct call into the library cannot be interrupted, while hanging up a socket cancels it.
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
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads()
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

    def post(self, route: str, body: dict[str, Any]) -> dict[str, Any]:
        """The response's body. Every failure has the form of llama.cpp's own: {"error": …}."""
        headers = {"Authorization": f"Bearer {self._key}", "Content-Type": "application/json"}
        try:
            with closing(http.client.HTTPConnection(self.address)) as connection:
                connection.connect()
                self._socket = connection.sock
                if self._hung_up:
                    return failure(503, "The local model was closed.")
                connection.request("POST", route, json.dumps(body).encode(), headers)
                answer: dict[str, Any] = json.load(connection.getresponse())
                return answer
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


def llama_library() -> Any:
    """llama.cpp, with threads that soon sleep while they wait for each other.

    They meet hundreds of times for each token. By default a waiting thread spins 100 times as long,
    which on a busy machine keeps the core from the very thread that it waits for.
    """
    if os.environ.keys() & {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"}:
        return library("xllamacpp")
    os.environ["GOMP_SPINCOUNT"] = str(SPINS)  # OpenMP reads it once, when it is loaded
    try:
        return library("xllamacpp")
    finally:
        os.environ.pop("GOMP_SPINCOUNT", None)  # the user's own subprocesses must not inherit it


def failure(code: int, message: str) -> dict[str, Any]:
    return {"error": {"code": code, "message": message}}


def threads() -> int:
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
