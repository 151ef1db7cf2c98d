import multiprocessing
import socket
import ssl
import sys

import pytest

from cleargate.errors import InputError, Outage
from cleargate.targets.http import client, connection
from cleargate.targets.http.over_httpx import HttpxTransport
from cleargate.targets.http.over_pyqwest import PyqwestTransport
from cleargate.targets.http.tls import tls_context
from cleargate.targets.models.protocol import Chat
from tests.servers.loopback import LoopbackServer, Raw, Reset, Torn
from tests.servers.model import ModelServer
from tests.servers.tls import self_signed

CHAT = Chat([{"role": "user", "content": "hello"}])
pytestmark = pytest.mark.usefixtures("offline", "transport")


@pytest.fixture
def tls_server(tmp_path):
    tls_context.cache_clear()
    with ModelServer(tls=self_signed(tmp_path / "own.pem")) as server:
        yield server
    tls_context.cache_clear()


@pytest.fixture
def only_chosen(transport, monkeypatch):
    """The other library cannot take over."""
    monkeypatch.delattr(HttpxTransport if transport == "pyqwest" else PyqwestTransport, "post")


def test_connections_are_reused(server, ask_many):
    ask_many(40, concurrency=4)
    assert server.connections <= 4


def test_every_answer_goes_to_its_own_question(server, ask_many):
    server.reply = lambda request: request.text
    assert [answer.text for answer in ask_many(60, concurrency=12)] == list(map(str, range(60)))


def test_a_refused_connection_is_an_outage_without_retries(server, ask, monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", "never used")
    server.stop()
    with pytest.raises(Outage, match=r"connection refused\.\nStart the server"):
        ask()


def test_a_server_that_restarts_mid_run_is_waited_for(server, using, monkeypatch):
    waits = []

    def restart_at_the_second_wait(low, high):
        waits.append(high)
        if len(waits) == 2:
            waits.append(ModelServer("back", port=server.port).__enter__())
        return high

    async def work(model):
        await model.ask(CHAT, 0)
        server.stop()
        assert (await model.ask(CHAT, 1)).answer.text == "back"
        waits[2].stop()
        await model.ask(CHAT, 2)

    monkeypatch.setattr(client, "uniform", restart_at_the_second_wait)
    with pytest.raises(Outage, match="connection refused"):
        using(work)


def test_an_unknown_host_is_an_outage(ask):
    with pytest.raises(Outage, match="the host name is unknown"):
        ask(base_url="http://model.invalid/v1", headers={"api-key": "none"})


def test_a_connection_that_never_opens_is_an_outage(ask, monkeypatch):
    monkeypatch.setattr(connection, "CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as deaf, pytest.raises(Outage, match="timed out"):
        ask(base_url=f"https://127.0.0.1:{deaf.getsockname()[1]}/v1")


def test_an_untrusted_certificate_is_an_outage_with_its_fix(tls_server, ask):
    with pytest.raises(Outage, match=r"(?s)not trusted.*SSL_CERT_FILE"):
        ask(base_url=tls_server.url)


def test_a_private_authority_can_be_trusted(tls_server, ask, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
    assert ask(base_url=tls_server.url).text == "ok"


def test_without_a_setting_the_trust_store_of_the_system_decides(
    tls_server, ask, monkeypatch, tmp_path
):
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(Outage, match="not trusted"):
        ask(base_url=tls_server.url)
    if sys.platform == "linux":  # elsewhere, the store is no file that a test can stand in for
        paths = ssl.get_default_verify_paths()._replace(cafile=str(tmp_path / "own.pem"))
        monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
        tls_context.cache_clear()
        assert ask(base_url=tls_server.url).text == "ok"


def test_the_chosen_library_speaks_tls(tls_server, ask, only_chosen, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
    assert ask(base_url=tls_server.url).text == "ok"


def test_a_named_certificate_file_replaces_all_other_trust(tls_server, ask, monkeypatch, tmp_path):
    self_signed(tmp_path / "other.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "other.pem"))
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    with pytest.raises(Outage, match="not trusted"):
        ask(base_url=tls_server.url)


def test_a_certificate_file_that_is_missing_is_named(tls_server, ask, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "missing.pem")
    with pytest.raises(InputError, match="SSL_CERT_FILE"):
        ask(base_url=tls_server.url)


def test_a_long_response_header_is_read(server, ask):
    choice = {"message": {"content": "read"}, "finish_reason": "stop"}
    server.reply = Raw({"choices": [choice]}, 200, {"set-cookie": "a=" + "b" * 20_000})
    assert ask().text == "read"


class EchoesQuery(LoopbackServer):
    def handle(self, incoming):
        choice = {"message": {"content": incoming.query}, "finish_reason": "stop"}
        return Raw({"choices": [choice]})


def test_a_signed_query_is_sent_as_it_was_written(ask):
    with EchoesQuery() as server:
        assert ask(base_url=f"{server.origin}/v1?a=%2f%7E+b&c=d/e").text == "a=%2f%7E+b&c=d/e"


def test_https_to_a_plain_server_is_an_outage_with_its_fix(server, ask):
    with pytest.raises(Outage, match="write http://"):
        ask(base_url=server.url.replace("http:", "https:"))


def test_a_proxy_serves_other_hosts_but_never_loopback(server, ask, monkeypatch):
    remote = {"base_url": "http://model.invalid/v1", "headers": {"api-key": "none"}}
    with ModelServer("proxied") as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.origin)
        assert ask().text == "ok"
        assert ask(**remote).text == "proxied"
        assert proxy.requests[0].path == "http://model.invalid/v1/chat/completions"
        monkeypatch.setenv("NO_PROXY", "other.invalid,.model.invalid")
        with pytest.raises(Outage, match="the host name is unknown"):
            ask(**remote)


def test_a_query_that_pyqwest_would_spell_otherwise_is_sent_as_it_was_written(ask):
    with EchoesQuery() as server:
        assert ask(base_url=f"{server.origin}/v1?name=o'hara").text == "name=o'hara"


def test_a_response_header_outside_ascii_is_read(server, ask):
    choice = {"message": {"content": "read"}, "finish_reason": "stop"}
    server.reply = Raw({"choices": [choice]}, 200, {"x-region": "Zürich"})
    assert ask().text == "read"


@pytest.mark.parametrize("fault", [Reset(), Torn()])
def test_a_broken_connection_does_not_quote_the_address(server, ask, fault):
    server.reply = fault
    error = ask(base_url=f"{server.url}?customer=acme").error
    assert error.startswith("the connection broke: ")
    assert "acme" not in error


def test_a_proxy_that_is_switched_off_gets_nothing(server, ask, only_chosen, monkeypatch):
    with ModelServer("proxied") as proxy:
        for name in ("HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.origin)
            monkeypatch.setenv(name.lower(), "")
        assert ask().text == "ok"


@pytest.mark.parametrize(
    "headers",
    [{f"x-{number}": "1" for number in range(120)}, {"x-folded": "one\r\n two"}],
    ids=["many", "folded"],
)
def test_headers_that_only_httpx_can_read_lose_no_answer(server, ask, headers):
    choice = {"message": {"content": "read"}, "finish_reason": "stop"}
    server.reply = Raw({"choices": [choice]}, 200, headers)
    assert ask().text == "read"


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_can_call_after_its_parent_has(server, ask):
    assert ask().text == "ok"
    child = multiprocessing.get_context("fork").Process(target=ask, kwargs={"timeout": 5})
    child.start()
    child.join()
    assert len(server.requests) == 2
