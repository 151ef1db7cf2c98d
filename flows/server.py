"""A Prefect server in a child process that ends when its parent does, even after `kill -9`."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx

from cleargate.errors import Outage

NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
# Without these, a server that stops soon after a flow loses the flow's task runs.
_QUICK_RECORDING = {
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_READ_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
}
TEMPORARY = {"PREFECT_UI_ENABLED": "0", "PREFECT__SERVER_EPHEMERAL": "1"}
_START_SECONDS = 180
_STOP_SECONDS = 5


@contextmanager
def prefect_server(
    settings: Mapping[str, str], host: str = "127.0.0.1", port: int = 0
) -> Iterator[str]:
    """Yields the API's address once it answers. Port 0 is any free one."""
    try:
        with socket.create_server((host, port)) as probe:
            port = probe.getsockname()[1]
    except OSError as error:
        cause = f"Prefect's server cannot listen on {host}:{port}: {error.strerror}."
        raise Outage(cause, "Stop what is using that port, or choose another.") from None
    reachable_host = "127.0.0.1" if host == "0.0.0.0" else host
    url = f"http://{reachable_host}:{port}/api"
    environment = {**_QUICK_RECORDING, **os.environ, **NO_TELEMETRY, **settings}
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, host, str(port)],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,  # Ctrl-C is for the parent, which still has states to report
        ) as child,
    ):
        try:
            if not _starts_answering(url, child):
                log.seek(0)
                last = log.read().decode(errors="replace").strip().splitlines()[-3:]
                cause = f"Prefect's server did not start: {' '.join(last) or 'no message'}"
                raise Outage(cause, "Set PREFECT_HOME to an empty folder, and try again.")
            yield url
        finally:
            assert child.stdin
            child.stdin.close()


def _starts_answering(url: str, child: subprocess.Popen[bytes]) -> bool:
    deadline = time.monotonic() + _START_SECONDS
    with httpx.Client(trust_env=False, verify=False) as client:  # plain HTTP: skip the CA bundle
        while child.poll() is None and time.monotonic() < deadline:
            try:
                if client.get(f"{url}/health").status_code < 500:
                    return True
            except httpx.TransportError:
                pass
            time.sleep(0.1)
    return False


def _serve(host: str, port: int) -> None:
    import uvicorn

    factory = "prefect.server.api.server:create_app"
    server = uvicorn.Server(uvicorn.Config(factory, host, port, factory=True, log_level="error"))

    def follow_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        server.should_exit = True
        time.sleep(_STOP_SECONDS)
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    server.run()
    os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
