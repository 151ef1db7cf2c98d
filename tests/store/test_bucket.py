"""The claims, on pyarrow's local filesystem, and bad settings. tests/integration has real S3."""

import os
import time

import pytest
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from cleargate.model.fingerprint import fingerprint
from cleargate.store import bucket
from tests.servers.loopback import LoopbackServer, Raw
from tests.workshop import fixture

SECRET = "a-secret-for-the-bucket"


@pytest.fixture
def claimed(tmp_path):
    """A bucket in which another writer has claimed the key `a`, and that claim."""
    claim = tmp_path / "bucket/.claims" / f"{fingerprint('a')}-other"
    claim.parent.mkdir(parents=True)
    claim.touch()
    return bucket.Bucket(SubTreeFileSystem(str(tmp_path), LocalFileSystem()), "bucket"), claim


def test_a_writer_waits_for_one_that_claimed_first(claimed, tmp_path, monkeypatch):
    blobs, claim = claimed
    monkeypatch.setattr(time, "sleep", lambda _: (tmp_path / "bucket/a").write_bytes(b"theirs"))
    assert not blobs.create("a", b"mine")
    assert blobs.read("a") == b"theirs"
    assert blobs.create("b", b"mine")
    assert list(claim.parent.iterdir()) == [claim]


def test_the_claim_of_a_dead_writer_expires(claimed):
    blobs, claim = claimed
    os.utime(claim, (0, time.time() - bucket.LEASE_SECONDS - 2))
    assert blobs.create("a", b"mine")


@pytest.fixture
def run_on(cli, shop, model, monkeypatch, closed_port):
    def run(**changes):
        settings = {
            "CLEARGATE_STORE": "s3://evals/team",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{closed_port}",
            "AWS_ENDPOINT_URL_S3": "",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": "a-key-for-the-bucket",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        for name, value in (settings | changes).items():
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
    ],
)
def test_a_bad_setting_is_named(run_on, name, value):
    printed = run_on(**{name: value})
    assert printed.code == 2
    assert name in printed.err


def test_a_server_that_is_down_is_no_verdict(run_on):
    printed = run_on()
    assert printed.code == 3
    assert "s3://evals/team: the store cannot be read" in printed.err


def test_a_secret_in_the_error_of_a_server_is_hidden(run_on):
    class Denying(LoopbackServer):
        def handle(self, incoming):
            said = f"<Error><Code>AccessDenied</Code><Message>Not {SECRET}</Message></Error>"
            return Raw() if incoming.method == "HEAD" else Raw(said, 403)

    with Denying() as server:
        printed = run_on(AWS_ENDPOINT_URL=server.origin)
    assert printed.code == 3
    assert "Not [secret]" in printed.err
    assert "Check AWS_ACCESS_KEY_ID" in printed.err
