"""`cleargate rollback`: back to what was live, with no calls."""

import json
import shutil

import pytest

from cleargate import evaluate, record_baseline, release_version, roll_back
from cleargate.suite.load import load_suite
from tests.servers.loopback import LoopbackServer, Raw
from tests.workshop import answering, fixture, say, write_yaml

SIGNED = ("--by", "Ada", "--reason", "it misroutes")
CODE = {"python": "app.py:answer", "model": None, "base_url": None}
APP = "def answer(input):\n    return {'path': 'fast', 'confidence': 0.9}\n"


@pytest.fixture
def second(live, model):
    """v1 was live, and v2 is."""
    release_version(live, "v2", slack=False)
    model.requests.clear()
    return live


def files(suite):
    return [(suite / name).read_bytes() for name in ("baseline.json", "suite.yaml")]


def test_it_brings_back_the_files_with_no_call_and_one_post(live, cli, model, slack, shipped):
    before = files(live)
    release_version(live, "v2", slack=False)
    model.reply, paid = Raw("down", 500), len(model.requests)
    for word in ("ROLLED BACK", "ALREADY LIVE"):
        printed = cli("rollback", live, *SIGNED)
        assert (printed.code, printed.out.splitlines()[0]) == (0, f"{word}  shop v1")
    assert (files(live), len(model.requests)) == (before, paid)
    assert [deployment.version for deployment in shipped()] == ["v1", "v2", "v1"]
    assert slack.headers == ["ROLLED BACK: shop to v1"]
    assert "Ada rolled back v2: it misroutes" in cli("status", live).out
    model.reply = say()
    run = evaluate(live)
    assert (run.headline, run.prompt_version, run.cannot_ship) == ("CLEAR", "v1", ())


def test_each_new_rollback_goes_further_back_and_never_forward(second, cli):
    (second / "prompts/v3.md").write_text("v3 {{ text }}")
    release_version(second, "v3")
    went = [roll_back(second, by="Ada", reason=why).deployment.version for why in ("one", "two")]
    assert went == ["v2", "v1"]
    assert "no earlier version" in cli("rollback", second, *SIGNED).err
    assert (
        roll_back(second, "v3", by="Ada", reason="it was the provider").deployment.version == "v3"
    )


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (("--prompt", "v3", *SIGNED), "v3 was never live"),
        (SIGNED, "the text of v1 has changed"),
        (("--by", "Ada"), "needs a name and a reason"),
    ],
)
def test_a_refusal_changes_nothing(second, cli, shipped, flags, said):
    for version in ("v1", "v3"):
        (second / f"prompts/{version}.md").write_text("edited {{ text }}")
    before = files(second), shipped()
    printed = cli("rollback", second, *flags)
    assert (printed.code, said in printed.err) == (2, True)
    assert (files(second), shipped()) == before


def test_the_failed_version_stays_blocked(second, cli, model, refused):
    model.reply = answering({"v2 B": say("slow")})
    evaluate(second)
    assert cli("rollback", second, *SIGNED).code == 0
    assert "BLOCKED" in refused()
    assert cli("release", second, "--prompt", "v2").code == 1
    assert "v2 has failed" in cli("rollback", second, "--prompt", "v2", *SIGNED).out
    assert cli("status", second).code == 0


def test_broken_fixtures_and_a_damaged_baseline_do_not_stop_it(second, cli):
    (second / "fixtures.yaml").write_text("- {")
    (second / "baseline.json").write_text("<<<<<<< HEAD")
    assert cli("rollback", second, *SIGNED).code == 0
    assert json.loads(files(second)[0])["prompt_version"] == "v1"


def test_with_no_copy_in_the_store_the_baseline_is_made_from_the_stored_answers(shop, cli, model):
    suite = shop([fixture("A"), fixture("B")], gate={})
    model.reply = answering({"v1 B": say("slow")})
    first = record_baseline(suite)
    release_version(suite)
    release_version(suite, "v2")
    shutil.rmtree(load_suite(suite).store.local / "baselines")
    paid = len(model.requests)
    assert (cli("rollback", suite, *SIGNED).code, len(model.requests)) == (0, paid)
    assert first.parse(files(suite)[0], "baseline.json").fixtures == first.fixtures
    assert [result.status for result in evaluate(suite).fixtures] == ["PASS", "KNOWN_FAILURE"]


def test_a_setting_that_changed_with_the_version_is_named(live, cli, slack):
    path = live / "suite.yaml"
    path.write_text(path.read_text().replace("openai/test", "openai/newer"))
    release_version(live, "v2")
    assert "since it was live: the model was openai/test." in cli("rollback", live, *SIGNED).out
    assert "since it was live: the model was openai/test." in slack.text


@pytest.mark.parametrize("name", ["v2", None])
def test_code_must_be_restored_first(shop, cli, shipped, name):
    suite = shop([fixture("A")], target=CODE | {"prompt": name and "v1"})
    (suite / "app.py").write_text(APP)
    record_baseline(suite)
    release_version(suite)
    before = files(suite)
    (suite / "app.py").write_text(APP.replace("0.9", "0.91"))
    release_version(suite, name)
    printed = cli("rollback", suite, *SIGNED)
    assert (printed.code, "app.py changed since it was live" in printed.err) == (2, True)
    (suite / "app.py").write_text(APP)
    assert (cli("rollback", suite, *SIGNED).code, files(suite)) == (0, before)
    assert shipped()[-1].version == shipped()[0].version
    assert evaluate(suite).headline == "CLEAR"


def test_an_endpoint_gets_back_the_baseline_of_that_name(shop, cli):
    class Endpoint(LoopbackServer):
        def handle(self, incoming):
            return Raw(say())

    with Endpoint() as endpoint:
        target = {
            "http": {
                "url": endpoint.origin,
                "read_only": True,
                "body": {"version": "{{ version }}"},
            },
            "model": None,
            "base_url": None,
        }
        suite = shop([fixture("A")], target=target)
        record_baseline(suite)
        release_version(suite)
        before = files(suite)
        release_version(suite, "v2")
    assert files(suite) != before
    assert (cli("rollback", suite, *SIGNED).code, files(suite)) == (0, before)


def test_it_never_turns_an_overridden_failure_into_a_known_one(live, cli, model):
    (live / "prompts/v3.md").write_text("v3 {{ text }}")
    model.reply = answering({"v2 B": say("slow"), "v3 B": say("slow")})
    cli("release", live, "--prompt", "v2", "--override-by", "Bo", "--reason", "law")
    before = files(live)[0]
    printed = cli("rollback", live, "--prompt", "v2", *SIGNED)
    assert (printed.code, files(live)[0]) == (0, before)
    assert "Bo overrode that: law" in printed.out
    assert cli("release", live, "--prompt", "v3").code == 2


def test_a_version_that_a_rollback_passed_over_is_not_the_one_before(second, cli):
    (second / "prompts/v3.md").write_text("v3 {{ text }}")
    release_version(second, "v3")
    roll_back(second, "v1", by="Bo", reason="both are bad")
    assert "no earlier version" in cli("rollback", second, *SIGNED).err
    release_version(second, "v3")
    assert roll_back(second, by="Bo", reason="again").deployment.version == "v1"


def test_a_fixture_that_came_with_the_newer_version_has_a_way_out(live, cli, model, slack):
    model.reply = answering({"v1 C": say("slow")})
    write_yaml(live / "fixtures.yaml", [fixture(id) for id in "ABC"])
    release_version(live, "v2", slack=False)
    cli("rollback", live, *SIGNED)
    assert "Its baseline lacks C," in slack.text
    assert cli("run", live).code == 1
    assert cli(*slack.commands[-1].split()[1:]).code == 0
    assert (cli("run", live).code, cli("status", live, "--strict").code) == (0, 0)


def test_going_back_to_a_version_with_no_name_says_to_remove_the_name(cli):
    for command in ("init", "baseline", "release"):
        assert cli(command, "mine").code == 0
    assert cli("release", "mine", "--prompt", "v1").code == 0
    printed = cli("rollback", "mine", "--by", "Ada", "--reason", "too slow")
    assert (printed.code, "Remove target.prompt from mine/suite.yaml" in printed.out) == (0, True)
