"""What an application says of itself, and the branches that only it has."""

import pytest

from cleargate import evaluate, record_baseline
from cleargate.errors import InputError
from tests.servers.model import in_turn
from tests.workshop import CONTRACT, ROUTING, say, statuses

CONFIRMED = {"response": {"version": "ran"}}
NEEDS_TEXT = {"input_contract": {"type": "object", "required": ["text"]}}
ROUTED = {"routing": ROUTING, "output_contract": CONTRACT}
EMPTY = [{"input": {"other": 1}, "expect": {"path": "fallback"}}]


@pytest.fixture
def endpoint(write, webhook):
    def suite(target, fixtures=None, **keys):
        http = {"url": webhook.url + "/{{ version }}", "read_only": True}
        return write({"http": http, "prompt": "v1", **target}, None, fixtures, **keys)

    return suite


def says(run, words):
    return any(words in note for note in run.notes)


def test_an_endpoint_that_ignores_the_version_cannot_clear_it(endpoint, webhook, cli):
    webhook.reply = {"ran": "v1"}
    fixtures = [{"input": "a", "expect": {"ran": {"pattern": "v"}}}]
    assert says(evaluate(endpoint({}, fixtures), "v9.9"), "unconfirmed")
    folder = endpoint(CONFIRMED, fixtures)
    record_baseline(folder)
    run = evaluate(folder)
    assert (run.verdict, says(run, "unconfirmed")) == ("CLEAR", False)

    printed = cli("run", folder, "--prompt", "v9.9")
    assert (printed.code, "ran is v1" in printed.text) == (3, True)
    assert cli("deploy", folder, "--prompt", "v9.9").code == 2
    assert cli("baseline", folder, "--prompt", "v9.9").code == 3


@pytest.mark.parametrize(
    ("asked", "reply", "verdict"),
    [
        ("2", {"ran": 2}, "CLEAR"),
        ("1.1", '{"ran": 1.10, "n": 1}', "INCOMPLETE"),
        ("v1", {"ran": "v1.0"}, "INCOMPLETE"),
        ("None", {"ran": None}, "INCOMPLETE"),
        ("v1", {}, "INCOMPLETE"),
    ],
)
def test_only_the_very_version_counts(endpoint, webhook, asked, reply, verdict):
    webhook.reply = reply | {"n": 1} if isinstance(reply, dict) else reply
    folder = endpoint(CONFIRMED, [{"input": "a", "expect": {"n": 1}}])
    assert evaluate(folder, asked).verdict == verdict


def test_one_stale_server_among_many_answers_gives_no_verdict(endpoint, webhook):
    webhook.reply = in_turn(*[{"ran": "v1", "n": 1}] * 29, {"ran": "v0", "n": 1})
    folder = endpoint(CONFIRMED, [{"input": "a", "expect": {"n": 1}}], gate={"draws": 30})
    assert evaluate(folder).verdict == "INCOMPLETE"


@pytest.mark.parametrize(
    "kind", [{"python": "app.py:f"}, {"chain": [{"name": "f", "python": "app.py:f"}]}]
)
def test_code_is_held_to_its_version_too(write, kind):
    files = {"app.py": "def f(input): return {'ran': 'v1', 'n': 1}"}
    folder = write(kind | CONFIRMED, files, [{"input": "a", "expect": {"n": 1}}])
    assert [evaluate(folder, version).verdict for version in ("v1", "v2")] == [
        "CLEAR",
        "INCOMPLETE",
    ]
    with pytest.raises(InputError, match="names no version"):
        evaluate(folder)


def test_an_input_that_breaks_its_contract_is_reported_as_unsent(endpoint, webhook):
    run = evaluate(endpoint({}, EMPTY, **NEEDS_TEXT, **ROUTED))
    assert (statuses(run), webhook.bodies) == ({"A": "PASS"}, [])
    assert says(run, "were not sent: A")


@pytest.mark.parametrize(("confidence", "verdict"), [(0, "CLEAR"), (0.9, "BLOCKED")])
def test_an_applications_own_branch_can_be_tested(endpoint, webhook, confidence, verdict):
    webhook.reply = say(confidence=confidence)
    run = evaluate(endpoint({"validates_input": True}, EMPTY, **NEEDS_TEXT, **ROUTED))
    assert (run.verdict, webhook.bodies, says(run, "not sent")) == (verdict, [{"other": 1}], False)


def test_a_block_outlasts_turning_that_off(endpoint, webhook, cli):
    keys = NEEDS_TEXT | ROUTED
    webhook.reply = say(confidence=0)
    record_baseline(folder := endpoint({"validates_input": True}, EMPTY, **keys))
    webhook.reply = say()
    assert evaluate(folder, "v2").verdict == "BLOCKED"
    record_baseline(endpoint({}, EMPTY, **keys))
    assert evaluate(folder, "v2").verdict == "CLEAR"
    printed = cli("deploy", folder, "--prompt", "v2")
    assert (printed.code != 0, "--override-by" in printed.text) == (True, True)
