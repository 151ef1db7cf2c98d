"""The dashboard on a socket."""

import errno
import socket
from collections.abc import Sequence

import uvicorn

from cleargate.dashboard.app import dashboard
from cleargate.dashboard.guard import Guard
from cleargate.errors import InputError
from cleargate.suite.load import Suite


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            fix = "Name another with --port; 0 takes any free one."
            raise InputError(f"port {port} is in use.", fix) from None
        fix = "Give --host an address of this machine, and --port one that you may use."
        raise InputError(f"nothing can listen on {host}, port {port}: {error}.", fix) from None


def address(listener: socket.socket) -> str:
    """At which a browser on this machine finds it."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server(suites: Sequence[Suite], guard: Guard) -> uvicorn.Server:
    config = uvicorn.Config(
        dashboard(suites, guard),
        interface="asgi3",
        loop="asyncio",
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    return uvicorn.Server(config)
