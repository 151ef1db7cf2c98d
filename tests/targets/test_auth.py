"""A suite's own httpx.Auth. The one that the manual shows is the one that runs here."""

import re

import pytest

from tests.servers.loopback import LoopbackServer, Raw
from tests.workshop import ROOT, fixture, say

[MANUAL] = re.findall(
    r"```python\n(# auth.py\n.*?)```", (ROOT / "docs/models.md").read_text(), re.S
)
TOKEN = "granted-for-an-hour"
AUTH = {"auth": "auth.py:Entra"}


class Tokens(LoopbackServer):
    granted = 0

    def handle(self, incoming):
        if b"client_secret=open-sesame" not in incoming.content:
            return Raw({"error": "invalid_client"}, 401)
        self.granted += 1
        return Raw({"access_token": TOKEN, "expires_in": 3600})


@pytest.fixture(autouse=True)
def tokens(monkeypatch, model):
    model.key = TOKEN
    with Tokens() as server:
        monkeypatch.setenv("ENTRA_URL", f"{server.origin}/token")
        monkeypatch.setenv("AZURE_CLIENT_ID", "gate")
        monkeypatch.setenv("AZURE_CLIENT_SECRET", "open-sesame")
        yield server


@pytest.fixture
def signed(shop):
    def suite(code=MANUAL, **target):
        folder = shop([fixture("A"), fixture("B")], target=AUTH | {"concurrency": 1} | target)
        (folder / "auth.py").write_text(code)
        return folder

    return suite


def test_a_model_gets_its_token_once_and_no_key(signed, model, tokens, cli, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-key-for-another-server")
    assert cli("run", signed(base_url=f"{model.url}?api-version=1")).code == 0
    assert [request.headers["authorization"] for request in model.requests] == [
        f"Bearer {TOKEN}"
    ] * 2
    assert (tokens.granted, "api-key" in model.requests[0].headers) == (1, False)


def test_an_endpoint_and_its_judge_each_use_it(write, webhook, model, cli):
    model.reply = {"reason": "fine", "pass": True}
    judge = {"model": "openai/m", "base_url": model.url, "api": "responses", "rubric": "Polite."}
    target = {"http": {"url": webhook.url, "read_only": True} | AUTH, "concurrency": 32}
    fixtures = [{"input": "hi", "checks": {"polite": {"judge": judge | AUTH}}}]
    assert cli("run", write(target, {"auth.py": MANUAL}, fixtures)).code == 0
    sent = [request.headers["authorization"] for request in (*webhook.requests, *model.requests)]
    assert sent == [f"Bearer {TOKEN}"] * 2


def test_a_token_that_the_server_repeats_is_hidden(signed, model, cli):
    model.key = "another"
    printed = cli("run", signed())
    assert (printed.code, "[secret]" in printed.text, TOKEN in printed.text) == (3, True, False)


@pytest.mark.parametrize("name", ["AZURE_CLIENT_SECRET", "ENTRA_URL"])
def test_an_auth_that_fails_stops_the_run(signed, model, cli, monkeypatch, closed_port, name):
    monkeypatch.setenv(name, f"http://127.0.0.1:{closed_port}/wrong")
    printed = cli("run", signed())
    assert (printed.code, "auth raised" in printed.text, model.requests) == (3, True, [])


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("Entra = 'a token'", "not an httpx.Auth"),
        ("def Entra(tenant): ...", "no arguments"),
        ("import httpx\nclass Entra(httpx.Auth):\n def sync_auth_flow(s, r): yield r", "auth_flow"),
    ],
)
def test_what_is_no_usable_auth_is_refused_before_any_call(signed, model, cli, code, words):
    printed = cli("validate", signed(code))
    assert (printed.code, words in printed.err, model.requests) == (2, True, [])


def test_an_edit_to_the_auth_needs_a_new_run(signed, model, cli):
    model.reply = say()
    suite = signed()
    assert (cli("baseline", suite).code, cli("run", suite, "--prompt", "v2").code) == (0, 0)
    assert cli("deploy", suite, "--prompt", "v2", "--dry-run").code == 0
    (suite / "auth.py").write_text(MANUAL.replace("Authorization", "X-Route"))
    printed = cli("deploy", suite, "--prompt", "v2", "--dry-run")
    assert (printed.code, "auth.py" in printed.text) == (2, True)
