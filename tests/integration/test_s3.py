import json
import shutil

import pytest

import cleargate
from cleargate import draws_frame
from cleargate.credentials import Environment
from cleargate.store.bucket import open_bucket
from cleargate.suite.load import load_suite
from tests.store.contract import Contract
from tests.team import races
from tests.workshop import fixture, say

pytestmark = pytest.mark.integration


class TestBucket(Contract):
    @pytest.fixture
    def blobs(self, on_s3, tmp_path):
        return open_bucket(on_s3, Environment(tmp_path))


def test_a_run_is_kept_in_the_bucket_and_judged_again_from_it(on_s3, cli, shop, model):
    suite = shop([fixture("A"), fixture("B", "slow")])
    assert cli("run", suite).code == 1
    assert cli("run", suite, "--rejudge", "last").code == 1
    assert len(model.requests) == 2
    assert cleargate.draws_frame(suite)["passed"].tolist() == [True, False]
    assert not [path for path in (suite / ".cleargate").rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("name", "value", "code", "said"),
    [
        ("AWS_SECRET_ACCESS_KEY", "not-the-right-secret", 3, "Check AWS_ACCESS_KEY_ID"),
        ("CLEARGATE_STORE", "s3://misspelt/team", 2, "there is no bucket 'misspelt'"),
    ],
)
def test_a_wrong_setting_stops_a_run_before_any_call(
    on_s3, cli, shop, model, monkeypatch, name, value, code, said
):
    monkeypatch.setenv(name, value)
    printed = cli("run", shop([fixture("A")]))
    assert printed.code == code
    assert said in printed.err
    assert not model.requests


@pytest.fixture
def released(on_s3, cli, shop):
    suite = shop([fixture("A"), fixture("B")])
    assert [cli(verb, suite).code for verb in ("baseline", "release")] == [0, 0]
    return suite


def test_only_one_of_many_writers_follows_each_deployment(on_s3, shop):
    races.only_one_of_many_writers_follows_each_deployment(load_suite(shop([fixture("A")])).store)


def test_of_two_releases_at_once_one_is_refused(released, model, command):
    second = shutil.copytree(released, released.with_name("second"))
    races.of_two_releases_at_once_one_is_refused(released, second, model, command)


def test_a_rollback_stops_a_release_that_is_recording_its_baseline(released, model, cli, command):
    races.a_rollback_stops_a_release_that_is_recording_its_baseline(released, model, cli, command)


def test_forget_and_prune_reach_the_bucket(released, model, cli):
    model.reply = say(note="for Ada Quill")
    for _ in range(2):
        cli("run", released)
    assert (
        cli("forget", released, "--text", "ada quill", "--by", "Bo", "--reason", "asked").code == 0
    )
    assert {json.loads(text)["note"] for text in draws_frame(released).text} == {"for [erased]"}
    assert "inputs of 1 run " in cli("prune", released, "--older-than", "0").out
    assert cli("release", released, "--prompt", "v2").code == 0
