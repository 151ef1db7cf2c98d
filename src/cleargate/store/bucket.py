"""The store in an S3-compatible bucket, through botocore."""

import base64
import hashlib
import random
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import sleep
from typing import Any
from urllib.parse import urlsplit

from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, SSLError
from botocore.loaders import create_loader

from cleargate.credentials import Environment, aws_region, aws_session
from cleargate.errors import InputError, Outage
from cleargate.redaction import redact

TRIES = 3
CONFLICT_TRIES = 8
PROBE_KEY = ".write-once"
"""An empty object, which is written again to see that the server refuses to replace it."""

_ADDRESS = re.compile(r"s3://([\w.-]{3,255}(?:/(?!\.\.?(?:/|$))[^/?#@\\\x00-\x1f]+)*)/?", re.ASCII)
_BAD_KEYS = ("ExpiredToken", "InvalidToken")  # sent with a 400
_LOADER = create_loader()  # shared, so that S3's API description is parsed once in a process


class Bucket:
    """`Blobs` under one prefix of a bucket. Conditional writes let each key be written once."""

    def __init__(self, s3: Any, root: str) -> None:
        """`s3` is a botocore client, and `root` is `BUCKET` or `BUCKET/PREFIX`."""
        self._s3 = s3
        self._root = root
        self._bucket, _, self._prefix = f"{root}/".partition("/")
        self._exists = False
        self._writes_once = False

    def create(self, key: str, data: bytes) -> bool:
        with self._requesting("written"):
            self._require_conditional_writes()
            return self._put_new(self._prefix + key, data)

    def read(self, key: str) -> bytes | None:
        with self._requesting("read"):
            # botocore retries a request, but not a download that breaks off.
            for tries_left in reversed(range(TRIES)):
                response = self._get(self._prefix + key)
                if response is None:
                    break
                try:
                    return bytes(response["Body"].read())
                except BotoCoreError:
                    if not tries_left:
                        raise
        return None

    def names(self, folder: str) -> list[str]:
        prefix = f"{self._prefix}{folder}/"
        with self._requesting("read"):
            names = [key.removeprefix(prefix) for key in self._list(prefix, Delimiter="/")]
        # An empty name is the object that some tools write to stand for the folder itself.
        return sorted(name for name in names if name and not name.startswith("."))

    def remove(self, key: str) -> None:
        with self._requesting("written"):
            try:
                self._s3.delete_object(Bucket=self._bucket, Key=self._prefix + key)
            except ClientError as error:
                if _code(error) != "NoSuchKey":
                    raise

    def replace(self, key: str, data: bytes) -> None:
        with self._requesting("written"):
            self._s3.put_object(
                Bucket=self._bucket, Key=self._prefix + key, Body=data, ContentMD5=_md5(data)
            )

    def keys(self, folder: str) -> list[str]:
        with self._requesting("read"):
            keys = self._list(f"{self._prefix}{folder}/")
        return sorted(key.removeprefix(self._prefix) for key in keys if not key.endswith("/"))

    def __str__(self) -> str:
        return f"s3://{self._root}"

    def _put_new(self, key: str, data: bytes) -> bool:
        """Returns whether this call wrote the object, and not another writer."""
        # If the reply to a write is lost, its retry finds the key taken. The id tells by whom:
        # the content cannot, as two writers may send the same bytes.
        write_id = secrets.token_hex(16)
        digest = _md5(data)
        for attempt in range(CONFLICT_TRIES):
            try:
                self._s3.put_object(
                    Bucket=self._bucket,
                    Key=key,
                    Body=data,
                    ContentMD5=digest,
                    IfNoneMatch="*",
                    Metadata={"write-id": write_id},
                )
                return True
            except ClientError as error:
                code = _code(error)
                if code not in ("PreconditionFailed", "ConditionalRequestConflict"):
                    raise
                existing = self._get(key) if code == "PreconditionFailed" else None
                if existing:
                    existing["Body"].close()
                    metadata = {name.lower(): value for name, value in existing["Metadata"].items()}
                    return bool(metadata.get("write-id") == write_id)
            # Another write or a delete of this key was under way, and nobody has won yet.
            sleep(random.uniform(0, 0.05 * 2**attempt))
        cause = f"the store cannot be written: other writers keep changing {key}."
        raise Outage(cause, "Try again.", str(self))

    def _get(self, key: str) -> Any:
        """Returns botocore's response with its body unread, or None if there is no object."""
        try:
            return self._s3.get_object(Bucket=self._bucket, Key=key)
        except ClientError as error:
            if _code(error) == "NoSuchKey":
                return None
            # To keys that may not list the whole bucket, S3 can call a missing object forbidden.
            if _code(error) == "AccessDenied" and key not in self._list(key, Delimiter="/"):
                return None
            raise

    def _list(self, prefix: str, **options: str) -> list[str]:
        """Returns the keys that start with the prefix. With a `Delimiter`, only those that have
        none after the prefix."""
        paginator = self._s3.get_paginator("list_objects_v2")
        pages = paginator.paginate(Bucket=self._bucket, Prefix=prefix, **options)
        return [blob["Key"] for page in pages for blob in page.get("Contents", ())]

    def _require_bucket(self) -> None:
        """Raises if there is no such bucket, which some servers would create at the first write."""
        if not self._exists:
            # Unlike HeadBucket, this is allowed by a policy that covers only the prefix.
            listing = self._s3.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=1)
            if "IsTruncated" not in listing:  # botocore reads any XML page as an empty listing
                cause = "the server's answer is not a listing of S3."
                raise Outage(cause, "Check AWS_ENDPOINT_URL.", str(self))
            self._exists = True

    def _require_conditional_writes(self) -> None:
        """Raises if the server ignores `If-None-Match`, as it would silently replace records."""
        probe = self._prefix + PROBE_KEY
        if self._writes_once:
            return
        if self._put_new(probe, b"") and self._put_new(probe, b""):  # the second must be refused
            raise InputError(
                "the server ignores conditional writes (If-None-Match), so records could be lost.",
                "Upgrade the server, or set CLEARGATE_STORE to a shared folder.",
                str(self),
            )
        self._writes_once = True

    @contextmanager
    def _requesting(self, verb: str) -> Iterator[None]:
        """Turns botocore's errors into ours. A failing store must not pass for an empty one."""
        try:
            self._require_bucket()
            yield
        except (BotoCoreError, ClientError) as error:
            if _code(error) == "NoSuchBucket":
                fix = "Create it, or correct CLEARGATE_STORE."
                raise InputError(f"there is no bucket {self._bucket!r}.", fix, str(self)) from None
            cause = f"the store cannot be {verb}: {_one_line(error)}."
            raise Outage(cause, _fix(error), str(self)) from None


def open_bucket(address: str, environment: Environment) -> Bucket:
    """Returns the store at `s3://BUCKET/PREFIX`. Without keys, AWS's profiles and roles apply."""
    match = _ADDRESS.fullmatch(address)
    if not match:
        raise InputError(  # the address is not quoted, as it may hold a key
            "CLEARGATE_STORE is neither a folder nor s3://BUCKET/PREFIX.",
            "Give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server other than "
            "Amazon's in AWS_ENDPOINT_URL.",
        )
    try:
        return Bucket(_client(environment), match[1])
    except (BotoCoreError, ValueError) as error:
        fix = "Check AWS_PROFILE, AWS_REGION and the files in ~/.aws."
        raise InputError(f"the AWS settings cannot be used: {_one_line(error)}.", fix) from None


def _client(environment: Environment) -> Any:
    session = aws_session(environment)
    session.register_component("data_loader", _LOADER)
    endpoint = _endpoint(environment)
    config = Config(
        signature_version=None if session.get_credentials() else UNSIGNED,
        connect_timeout=3,
        read_timeout=4,
        retries={"mode": "standard", "total_max_attempts": TRIES},
        # Many servers other than Amazon's refuse the checksums that botocore adds by default.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    return session.create_client(
        "s3",
        region_name=aws_region(environment),
        endpoint_url=endpoint,
        verify=environment.get("AWS_CA_BUNDLE"),
        config=config,
    )


def _endpoint(environment: Environment) -> str | None:
    """Returns the address of a server other than Amazon's, if one is set."""
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"):
        if url := environment.get(name):
            with suppress(ValueError):
                parts = urlsplit(url)
                plain = parts.hostname and parts.port != 0 and "@" not in url and not parts.query
                if plain and parts.scheme in ("http", "https"):
                    return url.rstrip("/")
            raise InputError(f"{name} is not a server's address.", "Write https://HOST:PORT.")
    return None


def _code(error: Exception) -> str:
    """Returns S3's name for an error, such as `NoSuchKey`; empty if the server sent none."""
    if not isinstance(error, ClientError):
        return ""
    code: str = error.response.get("Error", {}).get("Code", "")
    return code


def _fix(error: Exception) -> str:
    if isinstance(error, SSLError):
        return "For a private authority, set AWS_CA_BUNDLE to its certificate."
    if isinstance(error, ClientError):
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        if status in (401, 403) or _code(error) in _BAD_KEYS:
            return (
                "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. They must allow listing, "
                "reading, writing and deleting there."
            )
        if status == 501:
            return "The server must support conditional writes (If-None-Match). Upgrade it."
    return "Check the server, AWS_ENDPOINT_URL and AWS_REGION."


def _one_line(error: Exception) -> str:
    return " ".join(redact(str(error)).split()).removesuffix(".")


def _md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
