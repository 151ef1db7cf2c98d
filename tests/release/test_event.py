import hashlib
import json

import pytest

from cleargate import evaluate
from tests.servers.loopback import LoopbackServer, Raw


class Api(LoopbackServer):
    """Answers as it is told to. The real server is in tests/flows."""

    def __init__(self):
        super().__init__()
        self.status, self.automations, self.sent = 204, [], []
        self.tokens = None
        """By client, once CSRF protection is on."""

    def handle(self, incoming):
        if incoming.path == "/api/csrf-token":
            return Raw({"token": self.tokens.setdefault(incoming.query, "t0ken")})
        if self.tokens is not None:
            client = f"client={incoming.headers.get('prefect-csrf-client')}"
            if incoming.headers.get("prefect-csrf-token", "") != self.tokens.get(client):
                return Raw({"detail": "Missing CSRF token."}, 403)
        if incoming.path == "/api/automations/filter":
            return Raw(json.dumps(self.automations))
        assert incoming.path == "/api/events"
        self.sent.append(incoming)
        return Raw("", self.status)


@pytest.fixture
def api(suite, monkeypatch):
    evaluate(suite, "v2")
    with Api() as server:
        monkeypatch.setenv("PREFECT_API_URL", f"{server.origin}/api")
        yield server


def test_the_event_names_the_suite_the_version_and_the_files_hash(suite, api, cli, monkeypatch):
    monkeypatch.setenv("PREFECT_API_AUTH_STRING", "admin:open sesame")
    printed = cli("deploy", suite, "--prompt", "v2")
    [request] = api.sent
    [event] = json.loads(request.content)
    digest = hashlib.sha256((suite / "prompts/v2.md").read_bytes()).hexdigest()
    assert event["event"] == "cleargate.prompt-version.deployed"
    assert event["payload"] == {"suite": "shop", "version": "v2", "prompt_sha256": digest}
    assert request.headers["authorization"] == "Basic YWRtaW46b3BlbiBzZXNhbWU="
    assert (printed.code, "was delivered" in printed.out) == (0, True)
    assert "nothing there listens for it" in printed.out


@pytest.mark.parametrize(
    ("status", "fix"), [(200, "names the API"), (401, "AUTH_STRING"), (503, "recovered")]
)
def test_an_unconfirmed_event_is_exit_3_and_a_repeat_sends_it(
    suite, api, cli, shipped, status, fix
):
    api.status = status
    printed = cli("deploy", suite, "--prompt", "v2")
    assert (printed.code, fix in printed.err, "Switch production" in printed.out) == (3, True, True)
    api.status = 204
    assert cli("deploy", suite, "--prompt", "v2").code == 0
    assert (len(api.sent), len(shipped())) == (2, 1)


@pytest.mark.parametrize("url", ["http://me:hunter22@127.0.0.1:{}/api", "127.0.0.1:{}"])
def test_a_server_that_is_down_is_exit_3(suite, cli, monkeypatch, closed_port, url):
    evaluate(suite, "v2")
    monkeypatch.setenv("PREFECT_API_URL", url.format(closed_port))
    printed = cli("deploy", suite, "--prompt", "v2")
    assert (printed.code, "was not delivered" in printed.err) == (3, True)
    assert "hunter22" not in printed.text


def test_the_event_passes_csrf_protection_and_bears_custom_headers(suite, api, cli, monkeypatch):
    api.tokens = {}
    monkeypatch.setenv("PREFECT_CLIENT_CUSTOM_HEADERS", '{"CF-Access-Client-Id": "gate"}')
    printed = cli("deploy", suite, "--prompt", "v2")
    [request] = api.sent
    assert (printed.code, request.headers["cf-access-client-id"]) == (0, "gate")
    assert "nothing there listens for it" in printed.out


def test_custom_headers_that_cannot_be_read_are_named(suite, api, cli, monkeypatch):
    monkeypatch.setenv("PREFECT_CLIENT_CUSTOM_HEADERS", "X-Team: gate")
    printed = cli("deploy", suite, "--prompt", "v2")
    assert (printed.code, api.sent) == (3, [])
    assert "PREFECT_CLIENT_CUSTOM_HEADERS is not a JSON object" in printed.err


def test_a_refusal_and_a_dry_run_send_nothing(suite, api, cli):
    assert cli("deploy", suite, "--prompt", "v1").code == 2
    assert cli("deploy", suite, "--prompt", "v2", "--dry-run").code == 0
    assert api.sent == []
