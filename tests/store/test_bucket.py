"""The bucket on a stand-in for S3. tests/integration has a real server."""

import os

import pytest

from cleargate.credentials import Environment
from cleargate.errors import InputError, Outage
from cleargate.store import bucket
from tests.servers.loopback import Raw, Reset, Torn
from tests.servers.s3 import KEY, SECRET, S3Server, error
from tests.servers.tls import self_signed
from tests.store.contract import Contract
from tests.workshop import fixture


@pytest.fixture(autouse=True)
def s3(monkeypatch, tmp_path):
    """The stand-in, with settings that lead to it and never to a developer's own account."""
    for name in list(os.environ):
        if name.startswith("AWS_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setattr(bucket, "sleep", lambda _: None)
    monkeypatch.setattr("botocore.retries.standard.ExponentialBackoff.delay_amount", lambda *_: 0)
    with S3Server() as server:
        settings = {
            "CLEARGATE_STORE": "s3://evals/team",
            "AWS_ENDPOINT_URL": server.origin,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": str(tmp_path / "aws-config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "aws-credentials"),
        }
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def connect(tmp_path):
    return lambda address="s3://evals/team": bucket.open_bucket(address, Environment(tmp_path))


@pytest.fixture
def blobs(connect):
    return connect()


class TestBucket(Contract):
    pass


def fail(s3, method, *responses, served=False):
    """Give these responses to the next requests for the key `a`, `served` first or not."""
    left = list(responses)

    def intercept(incoming, serve):
        if not left or (incoming.method, incoming.path) != (method, "/evals/team/a"):
            return serve()
        if served:
            serve()
        return left.pop(0)

    s3.intercept = intercept


def test_a_record_takes_one_request(s3, blobs):
    blobs.create("a", b"first")
    s3.requests.clear()
    assert blobs.create("b", b"second")
    assert [(request.method, request.path) for request in s3.requests] == [("PUT", "/evals/team/b")]


@pytest.mark.parametrize("reply", [Reset(), error(500, "InternalError")])
def test_a_write_whose_reply_was_lost_is_still_ours(s3, blobs, reply):
    fail(s3, "PUT", reply, served=True)
    assert blobs.create("a", b"mine")
    assert blobs.read("a") == b"mine"


def test_a_retry_does_not_take_the_same_bytes_of_another_writer_for_its_own(s3, blobs, connect):
    assert connect().create("a", b"same")
    fail(s3, "PUT", Reset(), served=True)
    assert not blobs.create("a", b"same")


@pytest.mark.parametrize(
    "reply", [error(409, "ConditionalRequestConflict"), error(412, "PreconditionFailed")]
)
def test_a_write_that_conflicts_and_finds_the_key_free_is_sent_again(s3, blobs, reply):
    fail(s3, "PUT", *[reply] * 4)
    assert blobs.create("a", b"mine")
    assert blobs.read("a") == b"mine"


def test_endless_conflicts_are_an_outage(s3, blobs):
    fail(s3, "PUT", *[error(409, "ConditionalRequestConflict")] * 100)
    with pytest.raises(Outage, match="other writers"):
        blobs.create("a", b"mine")


def test_a_server_that_ignores_the_condition_replaces_no_record(s3, blobs):
    s3.conditional, s3.objects["team/a"] = False, (b"theirs", {})
    for _ in range(2):
        with pytest.raises(InputError, match="ignores conditional writes"):
            blobs.create("a", b"mine")
    assert blobs.read("a") == b"theirs"


def test_a_download_that_breaks_off_is_tried_again_and_never_passes_for_absent(s3, blobs):
    blobs.create("a", b"whole")
    fail(s3, "GET", Torn(), Torn())
    assert blobs.read("a") == b"whole"
    fail(s3, "GET", Torn(), Torn(), Torn())
    with pytest.raises(Outage, match="cannot be read"):
        blobs.read("a")


def test_a_forbidden_object_is_absent_only_if_the_listing_lacks_it(s3, blobs):
    s3.missing = error(403, "AccessDenied")
    blobs.create("ab", b"another")
    assert blobs.read("a") is None
    blobs.create("a", b"hold")
    fail(s3, "GET", s3.missing)
    with pytest.raises(Outage, match="AccessDenied"):
        blobs.read("a")


def test_claim_markers_and_folder_objects_in_an_older_bucket_are_no_records(s3, blobs):
    for key in (".claims/", ".claims/1f-2e", "shop/", "shop/runs/", "shop/runs/a%2Fb.json"):
        s3.objects[f"team/{key}"] = b"old", {}
    assert blobs.names("shop/runs") == ["a%2Fb.json"]
    assert not blobs.create("shop/runs/a%2Fb.json", b"new")
    assert blobs.read("shop/runs/a%2Fb.json") == b"old"


@pytest.mark.parametrize("call", [("read",), ("names",), ("remove",), ("create", b"")])
def test_a_misspelt_bucket_is_no_empty_store(s3, connect, call):
    with pytest.raises(InputError, match="there is no bucket 'evils'"):
        getattr(connect("s3://evils/team"), call[0])("a", *call[1:])
    assert [request.method for request in s3.requests] == ["GET"]


def test_a_web_server_that_answers_everything_is_no_empty_store(s3, blobs):
    s3.intercept = lambda *_: Raw("<html><body>Sign in</body></html>")
    with pytest.raises(Outage, match="AWS_ENDPOINT_URL"):
        blobs.names("shop/holds")


def test_a_profile_gives_the_keys(connect, monkeypatch, tmp_path):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    keys = f"[ci]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    (tmp_path / "aws-credentials").write_text(keys)
    (tmp_path / ".env").write_text("AWS_PROFILE=ci\n")
    assert connect().create("a", b"mine")


def test_variables_that_are_set_but_empty_count_as_unset(connect, monkeypatch):
    for name in ("PROFILE", "REGION", "DEFAULT_REGION", "CA_BUNDLE", "ENDPOINT_URL_S3"):
        monkeypatch.setenv(f"AWS_{name}", "")
    assert connect().create("a", b"mine")


def test_a_private_authority_is_trusted_only_through_its_bundle(connect, monkeypatch, tmp_path):
    with S3Server(tls=self_signed(tmp_path / "own.pem")) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.origin)
        monkeypatch.setenv("AWS_CA_BUNDLE", "")  # must not mean "do not verify"
        with pytest.raises(Outage, match="AWS_CA_BUNDLE"):
            connect().read("a")
        monkeypatch.delenv("AWS_CA_BUNDLE")
        (tmp_path / ".env").write_text(f"AWS_CA_BUNDLE={tmp_path / 'own.pem'}\n")
        assert connect().create("a", b"mine")


@pytest.fixture
def run_on(cli, shop, model, monkeypatch):
    def run(**changes):
        for name, value in changes.items():
            monkeypatch.setenv(name, value)
        printed = cli("run", shop([fixture("A")]))
        assert SECRET not in printed.text
        assert not model.requests
        return printed

    return run


@pytest.mark.parametrize(
    "address",
    ["gs://evals", "s3://", f"s3://key:{SECRET}@evals", "s3://evals/../x", "s3://evals?region=x"],
)
def test_a_bad_address_is_refused(run_on, address):
    printed = run_on(CLEARGATE_STORE=address)
    assert printed.code == 2
    assert "s3://BUCKET/PREFIX" in printed.err


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ENDPOINT_URL", "127.0.0.1:port"),
        ("AWS_ENDPOINT_URL", f"http://key:{SECRET}@127.0.0.1:port"),
        ("AWS_SECRET_ACCESS_KEY", ""),
        ("AWS_PROFILE", "misspelt"),
        ("AWS_REGION", "not a region"),
    ],
)
def test_a_bad_setting_is_named(run_on, name, value):
    printed = run_on(**{name: value})
    assert printed.code == 2
    assert name in printed.err


def test_a_server_that_is_down_is_no_verdict(run_on, closed_port):
    printed = run_on(AWS_ENDPOINT_URL=f"http://127.0.0.1:{closed_port}")
    assert printed.code == 3
    assert "s3://evals/team: the store cannot be read" in printed.err


def test_a_secret_in_the_error_of_a_server_is_hidden(run_on, s3):
    s3.intercept = lambda *_: error(403, "AccessDenied", f"Not {SECRET}")
    printed = run_on()
    assert printed.code == 3
    assert "Not [secret]" in printed.err
    assert "Check AWS_ACCESS_KEY_ID" in printed.err
