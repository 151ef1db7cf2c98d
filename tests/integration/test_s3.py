import pytest

import cleargate
from cleargate.credentials import Environment
from cleargate.store.bucket import open_bucket
from tests.store.contract import Contract
from tests.workshop import fixture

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
