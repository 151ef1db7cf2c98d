"""The servers that scripts/integration started."""

import os
import secrets

import botocore.session
import pytest

pytest.register_assert_rewrite("tests.store.contract")


@pytest.fixture(scope="session")
def servers():
    if "INTEGRATION_S3_URL" not in os.environ:
        pytest.fail("These tests need servers: run scripts/integration.", pytrace=False)
    return {name.removeprefix("INTEGRATION_"): value for name, value in os.environ.items()}


@pytest.fixture(scope="session")
def s3_settings(servers):
    botocore.session.Session().create_client(
        "s3",
        aws_access_key_id=servers["S3_KEY"],
        aws_secret_access_key=servers["S3_SECRET"],
        region_name="us-east-1",
        endpoint_url=servers["S3_URL"],
    ).create_bucket(Bucket="evals")
    return {
        "AWS_ENDPOINT_URL": servers["S3_URL"],
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": servers["S3_KEY"],
        "AWS_SECRET_ACCESS_KEY": servers["S3_SECRET"],
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@pytest.fixture
def on_s3(s3_settings, monkeypatch):
    """This process and its children get an empty store in the bucket."""
    address = f"s3://evals/{secrets.token_hex(4)}"
    for name, value in (s3_settings | {"CLEARGATE_STORE": address}).items():
        monkeypatch.setenv(name, value)
    return address
