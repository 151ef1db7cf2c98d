"""The flows around a deploy, called in this process against the real server."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from cleargate import evaluate, record_baseline
from cleargate.ledger import Ledger
from cleargate.suite.load import load_suite
from tests.servers.loopback import Raw
from tests.servers.prefect_api import write
from tests.workshop import fixture, say

pytestmark = pytest.mark.prefect


@pytest.fixture
def suite(shop, model):
    folder = shop([fixture("A")])
    record_baseline(folder)
    model.requests.clear()
    return folder


@pytest.fixture
def arrive(suite, on_server):
    from cleargate.flows.on_prompt_version import on_prompt_version

    def run(name="shop", version="v2", digest=None):
        return on_prompt_version([str(suite)], name, version, digest, return_state=True)

    return run


def headers(slack):
    return [post["text"].splitlines()[0] for post in slack.posts]


def test_a_hash_that_differs_is_incomplete_with_no_call_and_one_post(arrive, model, slack):
    state = arrive(digest="0" * 64)
    assert (state.name, "hash differs" in state.message) == ("Incomplete", True)
    assert arrive(digest="0" * 64).name == "Duplicate"
    assert (headers(slack), model.requests) == (["INCOMPLETE: shop v2"], [])


def test_an_unknown_suite_is_reported_as_text(arrive, slack):
    assert arrive("<!channel>").name == "Incomplete"
    assert (headers(slack), slack.pings) == (["INCOMPLETE: unknown suite"], [])


def test_a_post_that_was_lost_is_made_up_for_with_no_new_call(arrive, model, slack):
    model.reply = say("slow")
    slack.faults = [Raw("no_service", 404)] * 2  # the short form is tried too
    assert (arrive().name, slack.posts) == ("Blocked", [])
    assert arrive().name == "Blocked"
    assert (headers(slack), len(model.requests)) == (["LIVE AND FAILING: shop v2"], 1)
    assert "It did not go through `cleargate deploy`" in slack.text


def test_a_failure_is_reported_and_neither_it_nor_an_outage_uses_up_the_event(
    arrive, model, slack, monkeypatch
):
    with monkeypatch.context() as broken:
        broken.setattr("cleargate.gate.verdict.decide", lambda *_: 1 / 0)
        assert arrive().is_failed()
    model.reply = Raw("down", 500)
    assert arrive().name == "Incomplete"
    model.reply = say()
    assert arrive().name == "Clear"
    assert headers(slack) == [
        "FAILED: on_prompt_version shop v2",
        "INCOMPLETE: shop v2",
        "CLEAR: shop v2",
    ]
    assert "ZeroDivisionError" in slack.text


@pytest.mark.parametrize("approve", [True, False])
def test_a_deploy_waits_for_the_form_in_prefect(
    suite, model, cli, on_server, prefect_url, monkeypatch, eventually, approve
):
    with (suite / "suite.yaml").open("a") as file:
        file.write(f"release: {{sign_off: {approve}}}\n")
    model.reply = say(confidence=0.7)
    evaluate(suite, "v2")
    monkeypatch.setenv("PREFECT_API_URL", prefect_url)
    monkeypatch.setattr("cleargate.flows.approval._POLL_SECONDS", 0.1)
    monkeypatch.setattr("cleargate.flows.approval.HOURS", 1 / 30)

    def fill_in(*names):
        paused = {"flow_runs": {"state": {"type": {"any_": ["PAUSED"]}}}}
        with httpx.Client(base_url=f"{prefect_url}/flow_runs", trust_env=False, timeout=60) as api:
            for name in names:
                [run] = eventually(lambda: api.post("filter", json=paused).json())
                keys = run["state"]["state_details"]["run_input_keyset"]
                page = f"{run['id']}/input/{keys['description']}"
                eventually(lambda page=page: api.get(page).is_success)
                shown = api.get(page).json()
                answer = {"name": name, "approve": approve, "note": "as meant"}
                resumed = write(api, f"{run['id']}/resume", {"run_input": answer})
                assert resumed.json()["status"] == "ACCEPT"
        return shown

    with ThreadPoolExecutor(1) as person:
        form = person.submit(fill_in, *[" "] * approve, "Your Name")
        printed = cli("deploy", suite, "--prompt", "v2", "--form", "--by", "Ada")
    assert "A, CONFIDENCE_SHIFT" in form.result()
    assert "Press Resume at http://127.0.0.1" in printed.out
    approved = [deployed.approved_by for deployed in Ledger(load_suite(suite).store).deployments]
    if approve:
        assert (printed.code, approved) == (0, [("Your Name",)])
        assert "is no name" in form.result()
        assert "Answer: " in form.result()
    else:
        assert (printed.code, approved) == (2, [])
        assert "Your Name declined: as meant" in printed.err
