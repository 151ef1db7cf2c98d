import socket
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from cleargate.errors import Outage
from cleargate.targets.http import client, wire
from cleargate.targets.models.protocol import Chat
from tests.servers.model import ModelServer

CHAT = Chat([{"role": "user", "content": "hello"}])
pytestmark = pytest.mark.usefixtures("offline", "transport")


@pytest.fixture
def tls_server(tmp_path):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.now(UTC), timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (tmp_path / "own.pem").write_bytes(certificate.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "own.pem")
    wire.trusting_context.cache_clear()
    with ModelServer(tls=context) as server:
        yield server
    wire.trusting_context.cache_clear()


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
    monkeypatch.setattr(wire, "CONNECT_SECONDS", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as deaf, pytest.raises(Outage, match="timed out"):
        ask(base_url=f"https://127.0.0.1:{deaf.getsockname()[1]}/v1")


def test_an_untrusted_certificate_is_an_outage_with_its_fix(tls_server, ask):
    with pytest.raises(Outage, match=r"(?s)not trusted.*SSL_CERT_FILE"):
        ask(base_url=tls_server.url)


def test_a_private_authority_can_be_trusted(tls_server, ask, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "own.pem"))
    assert ask(base_url=tls_server.url).text == "ok"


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
