import asyncio
import os
import socket

import pytest

from cleargate.credentials import NAMES, Environment
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.http import client, connection
from cleargate.targets.http.address import is_loopback
from cleargate.targets.http.over_pyqwest import PyqwestTransport, Unsent
from cleargate.targets.models import open_model
from cleargate.targets.models.protocol import Chat
from tests.servers.model import ModelServer


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(client, "FIRST_WAIT", 0.0005)
    for name in NAMES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def offline(monkeypatch):
    """No host name resolves, and no proxy is set."""
    real = socket.getaddrinfo
    real_post = PyqwestTransport.post

    def resolve(host, *rest, **named):
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(host, *rest, **named)

    async def post(transport, body, headers):  # pyqwest's resolver is not Python's
        if not is_loopback(transport._address.url):
            raise Unsent
        return await real_post(transport, body, headers)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setattr(PyqwestTransport, "post", post)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture(params=["pyqwest", "httpx"])
def transport(request, monkeypatch):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    if request.param == "httpx":
        monkeypatch.setattr(connection, "is_plain", lambda address: False)
    return request.param


@pytest.fixture(params=["openai", "anthropic", "responses"])
def provider(request):
    """Settings for `ask`."""
    if request.param == "responses":
        return {"model": "openai/small", "api": "responses", "params": {"max_output_tokens": 50}}
    return {"model": f"{request.param}/small", "params": {"max_tokens": 50}}


@pytest.fixture
def using(server, tmp_path):
    """Run `work(model)` on an open model, which is the stand-in unless the settings say not."""

    def using(work, *, concurrency=4, cache=None, **settings):
        spec = ModelSpec(**{"model": "openai/small", "base_url": server.url} | settings)
        environment = Environment(tmp_path)
        model = open_model(spec, environment, tmp_path, concurrency=concurrency, cache=cache)

        async def run():
            try:
                await model.open()
                return await work(model)
            finally:
                await model.aclose()

        return asyncio.run(run())

    return using


@pytest.fixture
def ask(using):
    def ask(chat="hello", number=0, **settings):
        if isinstance(chat, str):
            chat = Chat([{"role": "user", "content": chat}])
        return using(lambda model: model.ask(chat, number), **settings).answer

    return ask


@pytest.fixture
def ask_many(using):
    """Ask "0", "1", … through as many workers as the concurrency, as a run does."""

    def ask_many(count, concurrency=4, **settings):
        numbers, answers = iter(range(count)), {}

        async def worker(model):
            for number in numbers:
                chat = Chat([{"role": "user", "content": str(number)}])
                answers[number] = (await model.ask(chat, 0)).answer

        async def work(model):
            workers = (worker(model) for _ in range(concurrency))
            for fault in await asyncio.gather(*workers, return_exceptions=True):
                if fault:
                    raise fault

        using(work, concurrency=concurrency, **settings)
        return [answers[number] for number in range(count)]

    return ask_many
