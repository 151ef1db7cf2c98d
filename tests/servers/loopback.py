"""An HTTP/1.1 server on a loopback port, with keep-alive, and the ways in which servers fail."""

import json
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Raw:
    """A response exactly as given. A body that is neither text nor bytes is sent as JSON."""

    body: Any = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Reset:
    """Drop the connection without a response."""


@dataclass
class Stall:
    """Never finish the response. With `drip`, keep sending a byte now and then."""

    drip: bool = False


@dataclass
class Torn:
    """Hang up halfway through the body."""


@dataclass
class Incoming:
    method: str
    path: str
    query: str
    headers: dict
    """Names are in lower case."""
    content: bytes


class LoopbackServer:
    """Subclasses give `handle`, which runs in the connection's own thread, and so may sleep."""

    def __init__(self, port=0, tls=None):
        self._listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        self.port = self._listener.getsockname()[1]
        self.origin = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.connections = 0
        self._tls = tls
        self._open = set()
        self._crashes = []
        self._stopped = threading.Event()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)

    def handle(self, incoming):
        raise NotImplementedError

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self.stop()
        if self._crashes:  # a mistake in a test must not pass for a server's fault
            raise self._crashes[0]

    def stop(self):
        """From now on, connections are refused."""
        if self._stopped.is_set():
            return
        self._stopped.set()
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", self.port)).close()  # wakes the acceptor
        self._acceptor.join()
        self._listener.close()
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            connection, _ = self._listener.accept()
            if self._stopped.is_set():
                connection.close()
                return
            self.connections += 1
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(
                    connection, server_side=True, do_handshake_on_connect=False
                )
            self._open.add(connection)
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection):
        with suppress(OSError), connection, connection.makefile("rb") as reader:
            while (incoming := _read(reader, connection)) and not self._stopped.is_set():
                try:
                    response = self.handle(incoming)
                except Exception as error:
                    self._crashes.append(error)
                    response = Raw(repr(error), 500)
                if not self._send(connection, response):
                    break
        self._open.discard(connection)

    def _send(self, connection, response):
        """Whether the connection stays open."""
        unfinished = b'HTTP/1.1 200 OK\r\ncontent-length: 1000000\r\n\r\n{"id": '
        match response:
            case Reset():
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            case Torn():
                connection.sendall(unfinished)
            case Stall(drip=False):
                connection.recv(1)  # until either side hangs up
            case Stall():
                connection.sendall(unfinished)
                while not self._stopped.wait(0.01):
                    connection.sendall(b" ")
            case Raw(body, status, headers):
                kind = "text/plain" if isinstance(body, str | bytes) else "application/json"
                body = body if isinstance(body, str | bytes) else json.dumps(body)
                body = body.encode() if isinstance(body, str) else body
                headers = {"content-type": kind, "content-length": len(body)} | headers
                lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
                connection.sendall(f"HTTP/1.1 {status} -\r\n{lines}\r\n".encode() + body)
                return True
        return False


def _read(reader, connection):
    if reader.peek(1)[:1] == b"\x16":  # a TLS greeting on a plain port
        connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        return None
    start = reader.readline().decode("latin-1").split()
    if len(start) != 3:
        return None
    headers = {}
    while line := reader.readline().decode("latin-1").strip():
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    if headers.get("expect") == "100-continue":
        connection.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
    path, _, query = start[1].partition("?")
    if headers.get("transfer-encoding") == "chunked":
        return Incoming(start[0], path, query, headers, b"".join(_chunks(reader)))
    length = int(headers.get("content-length", 0))
    content = reader.read(length)
    return Incoming(start[0], path, query, headers, content) if len(content) == length else None


def _chunks(reader):
    while size := int(reader.readline().strip() or b"0", 16):
        yield reader.read(size)
        reader.readline()
    reader.readline()
