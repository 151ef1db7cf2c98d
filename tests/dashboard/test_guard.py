import signal
import subprocess
import sys

import httpx
import pytest

from cleargate.dashboard.app import ROUTES, listen
from cleargate.dashboard.guard import Guard
from tests.workshop import fixture

TOKEN = "a-long-enough-token"


def test_only_its_own_host_and_origin_are_answered(view, queued):
    client = view(queued.folder)
    form = {"ref": queued.entries()[0].item.ref, "agree": "yes", "by": "Your Name"}
    for origin in ("http://other.example", "null", "http://127.0.0.1:1", ""):
        assert client.post("/review", data=form, headers={"Origin": origin}).status_code == 403
        assert client.get("/status", headers={"Origin": origin}).status_code == 403
    del client.headers["Origin"]
    assert client.post("/review", data=form).status_code == 403
    assert queued.reviews() == {}
    for host in ("other.example", "localhost.other.example", "x@localhost", "[", "192.0.2.1"):
        assert client.get("/status", headers={"Host": host}).status_code == 403
    for host in ("localhost:8765", "LOCALHOST", "[::1]:80", "127.0.0.1"):
        assert client.get("/status", headers={"Host": host}).status_code == 200


def test_with_a_token_every_route_needs_it(view, shop):
    client = view(shop([fixture("A")]), Guard.of("127.0.0.1", ["gate.example"], TOKEN))
    for route in ROUTES:
        response = client.request(min(route.methods), route.path)
        assert (response.status_code, "shop" in response.text) == (401, False)
        assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
    assert client.get("/status", headers={"Authorization": f"Bearer {TOKEN}x"}).status_code == 401
    assert "That is not the token" in client.post("/", data={"token": "pässword"}).text
    signed_in = client.post("/flaky", data={"token": TOKEN})
    assert (signed_in.headers["location"], TOKEN in str(signed_in.headers)) == ("/flaky", False)
    assert client.get("/status").status_code == 200

    client.cookies.clear()
    del client.headers["Origin"]
    client.headers["Authorization"] = f"Bearer {TOKEN}"
    hosts = ("gate.example:443", "192.0.2.1", "other.example")
    assert [client.get("/status", headers={"Host": h}).status_code for h in hosts] == [
        200,
        200,
        403,
    ]


@pytest.mark.parametrize(
    ("arguments", "token", "message"),
    [
        (["--host", "0.0.0.0"], "", "Set CLEARGATE_VIEW_TOKEN"),
        (["--host", ""], "", "Set CLEARGATE_VIEW_TOKEN"),
        (["--allow-host", "gate.example"], "", "Set CLEARGATE_VIEW_TOKEN"),
        (["--allow-host", "https://gate.example"], TOKEN, "takes a host's name"),
        ([], "short", "at least 16 characters"),
        ([], "", "is in use"),
    ],
)
def test_it_refuses_to_start(cli, shop, monkeypatch, arguments, token, message):
    monkeypatch.setenv("CLEARGATE_VIEW_TOKEN", token)
    with listen("127.0.0.1", 0) as taken:
        printed = cli("view", shop([fixture("A")]), "--port", taken.getsockname()[1], *arguments)
    assert (printed.code, message in printed.err) == (2, True)


def test_the_command_serves_on_loopback_until_it_is_stopped(shop, monkeypatch):
    monkeypatch.delenv("CLEARGATE_VIEW_TOKEN", raising=False)
    command = [sys.executable, "-m", "cleargate", "view", shop([fixture("A")]), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            assert httpx.get(f"{url}/status", timeout=60, trust_env=False).json()["hold"] is False
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
