import pytest

import cleargate
from cleargate.errors import InputError, Refusal
from cleargate.targets.sandbox import is_staging
from tests.servers.loopback import Raw
from tests.servers.webhook import Webhook

STAGING = "https://staging.test/hooks"


@pytest.mark.parametrize(
    "address",
    [STAGING, f"{STAGING}/", f"{STAGING}/a?b=1", "https://STAGING.test:443/hooks/a"],
)
def test_an_entry_covers_the_paths_under_it(address):
    assert is_staging(address, [STAGING])


@pytest.mark.parametrize(
    "address",
    [
        "https://staging.test.live.test/hooks",
        "https://live.staging.test/hooks",
        "https://staging.test@live.test/hooks",
        "https://live.test\\@staging.test/hooks",
        "https://live.test/?https://staging.test/hooks",
        "https://staging.test:8443/hooks",
        "http://staging.test/hooks",
        "https://staging.test/",
        f"{STAGING}-live",
        f"{STAGING}/../live",
        f"{STAGING}/%2e%2e/live",
        f"{STAGING}/%252e%252e%252flive",
        f"{STAGING}/..;/live",
        f"{STAGING}/.\t./live",
        "stdio:python server.py",
    ],
)
def test_a_lookalike_is_not_staging(address):
    assert not is_staging(address, [STAGING])


@pytest.mark.parametrize(
    ("query", "covered"),
    [("env=test&a=1", True), ("", False), ("env=live", False), ("env=test&env=live", False)],
)
def test_an_entrys_query_must_be_kept(query, covered):
    assert is_staging(f"{STAGING}?{query}", [f"{STAGING}?env=test"]) is covered


@pytest.mark.parametrize("command", ["validate", "run", "baseline"])
def test_an_endpoint_off_staging_is_never_called(write, webhook, cli, command):
    printed = cli(command, write({"http": webhook.url, "staging": f"{webhook.origin}/stag"}))
    assert printed.code == 2
    assert "is not listed as staging" in " ".join(printed.text.split())
    assert not webhook.connections


def test_a_read_only_endpoint_needs_no_listing_and_the_marker_stays_on(write, webhook, draw):
    draw(
        write({"http": {"url": webhook.url, "read_only": True, "headers": {"X-Cleargate-Test": 0}}})
    )
    assert webhook.requests[0].headers["x-cleargate-test"] == "1"


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_a_redirect_is_never_followed(write, webhook, status):
    with Webhook() as live:
        webhook.reply = Raw("", status, {"location": live.url})
        run = cleargate.evaluate(write({"http": webhook.url, "staging": webhook.url}))
        assert (run.verdict, live.connections) == ("INCOMPLETE", 0)
    assert "redirects are never followed" in run.reasons[-1]


@pytest.mark.parametrize("version", ["..", "../live"])
def test_a_version_cannot_lead_off_staging(write, webhook, version):
    target = {"http": webhook.url + "/{{ version }}/go", "staging": webhook.url}
    with pytest.raises(Refusal, match="not listed as staging"):
        cleargate.evaluate(write(target), prompt=version)
    assert not webhook.connections


def test_a_host_header_cannot_lead_off_staging(write, webhook):
    http = {"url": webhook.url, "headers": {"Host": "live.test"}}
    with pytest.raises(Refusal, match="a Host header"):
        cleargate.evaluate(write({"http": http, "staging": webhook.url}))
    assert not webhook.connections


def test_an_address_cannot_vouch_for_itself(write, webhook, monkeypatch):
    monkeypatch.setenv("APP_URL", webhook.url)
    with pytest.raises(Refusal, match="any address would pass"):
        cleargate.evaluate(write({"http": "${APP_URL}", "staging": ["${APP_URL}"]}))
    assert not webhook.connections
    folder = write({"http": "${APP_URL}", "staging": webhook.origin})
    assert cleargate.evaluate(folder).verdict == "CLEAR"


@pytest.mark.parametrize(
    ("entry", "said"), [("staging.test", "must start with"), ("https://*.test", "wildcard")]
)
def test_an_entry_must_be_an_address(write, webhook, entry, said):
    with pytest.raises(InputError, match=said):
        cleargate.evaluate(write({"http": webhook.url, "staging": entry}))
