"""The store in an S3-compatible bucket, through pyarrow's filesystems."""

import random
import re
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pyarrow.fs import FileSelector, FileType

from cleargate.credentials import Environment
from cleargate.errors import InputError, Outage
from cleargate.model.fingerprint import fingerprint
from cleargate.redaction import redact

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

LEASE_SECONDS = 60
"""An older claim is taken to be that of a writer that died."""

_ADDRESS = re.compile(r"s3://([\w.-]{3,255}(?:/(?!\.\.?(?:/|$))[^/?#@\\\x00-\x1f]+)*)/?", re.ASCII)
_DENIED = re.compile(r"ACCESS_DENIED|ACCESS_KEY|SIGNATURE|TOKEN|HTTP status 40[13]")


class Bucket:
    """pyarrow cannot send a conditional write, so the writers of one key take turns.

    Each puts a claim, and then lists the claims. As S3 lists whatever has been put, at least one
    of any two sees the other, and steps back. An object itself appears whole or not at all.
    """

    def __init__(self, files: "FileSystem", root: str) -> None:
        self._files = files
        self._root = root
        self._found = False

    def create(self, key: str, data: bytes) -> bool:
        path, pause = f"{self._root}/{key}", 0.05
        deadline = time.monotonic() + 2 * LEASE_SECONDS
        with self._reaching("written"):
            while time.monotonic() < deadline:
                with self._claim(key) as alone:
                    if self._files.get_file_info(path).is_file:
                        return False
                    if alone:
                        self._write(path, data)
                        return True
                time.sleep(random.uniform(0, pause := min(2 * pause, 3)))
        cause = f"the store cannot be written: other writers keep claiming {key}."
        raise Outage(cause, "Try again.", str(self))

    def read(self, key: str) -> bytes | None:
        with (
            self._reaching("read"),
            suppress(FileNotFoundError),
            self._files.open_input_file(f"{self._root}/{key}") as file,
        ):
            return bytes(file.read())
        return None

    def names(self, folder: str) -> list[str]:
        with self._reaching("read"):
            return sorted(name for name in self._list(folder) if not name.startswith("."))

    def remove(self, key: str) -> None:
        with self._reaching("written"), suppress(FileNotFoundError):
            self._files.delete_file(f"{self._root}/{key}")

    def __str__(self) -> str:
        return f"s3://{self._root}"

    def _list(self, folder: str) -> dict[str, Any]:
        selector = FileSelector(f"{self._root}/{folder}", allow_not_found=True)
        return {one.base_name: one for one in self._files.get_file_info(selector) if one.is_file}

    def _write(self, path: str, data: bytes) -> None:
        with self._files.open_output_stream(path, compression=None) as stream:
            stream.write(data)

    @contextmanager
    def _claim(self, key: str) -> Iterator[bool]:
        """Gives whether nobody else is writing this key."""
        subject = fingerprint(key)
        name = f"{subject}-{secrets.token_hex(8)}"
        path = f"{self._root}/.claims/{name}"
        self._write(path, b"claim")
        try:
            claims = self._list(".claims")
            mine = claims.pop(name, None)
            # Both times are the server's, so the clocks of the writers do not matter.
            yield mine is not None and all(
                mine.mtime_ns - other.mtime_ns > LEASE_SECONDS * 1e9
                for other in claims.values()
                if other.base_name.startswith(subject)
            )
        finally:
            with suppress(OSError):  # it expires
                self._files.delete_file(path)

    @contextmanager
    def _reaching(self, done: str) -> Iterator[None]:
        try:
            self._require_bucket()
            yield
        except OSError as error:
            fix = "Check the server, AWS_ENDPOINT_URL and AWS_REGION."
            if _DENIED.search(str(error)):
                fix = (
                    "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. They must allow listing, "
                    "reading, writing and deleting there."
                )
            said = " ".join(redact(str(error)).split()).removesuffix(".")
            raise Outage(f"the store cannot be {done}: {said}.", fix, str(self)) from None

    def _require_bucket(self) -> None:
        """A misspelt bucket must not pass for an empty store, which has no holds."""
        name = self._root.partition("/")[0]
        if not self._found and self._files.get_file_info(name).type == FileType.NotFound:
            fix = "Create it, or correct CLEARGATE_STORE."
            raise InputError(f"there is no bucket {name!r}.", fix, str(self))
        self._found = True


def open_bucket(address: str, environment: Environment) -> Bucket:
    """Asks nothing of the server yet. Without keys, AWS's own profiles and roles apply."""
    from pyarrow.fs import AwsStandardS3RetryStrategy, S3FileSystem

    if not (match := _ADDRESS.fullmatch(address)):
        raise InputError(  # the address is not quoted, as it may hold a key
            "CLEARGATE_STORE is neither a folder nor s3://BUCKET/PREFIX.",
            "Give keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and a server other than "
            "Amazon's in AWS_ENDPOINT_URL.",
        )
    key, secret = environment.get("AWS_ACCESS_KEY_ID"), environment.get("AWS_SECRET_ACCESS_KEY")
    if bool(key) != bool(secret):
        cause = "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set."
        raise InputError(cause, "Set both; or neither, to use a profile or a role.")
    server = _server(environment)
    region = environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")
    files = S3FileSystem(
        access_key=key,
        secret_key=secret,
        session_token=environment.get("AWS_SESSION_TOKEN") if key else None,
        region=region or ("us-east-1" if server else None),
        connect_timeout=3,
        request_timeout=4,
        retry_strategy=AwsStandardS3RetryStrategy(max_attempts=3),
        allow_delayed_open=True,  # a small object takes one request, not three
        **server,
    )
    return Bucket(files, match[1])


def _server(environment: Environment) -> dict[str, str]:
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"):
        if url := environment.get(name):
            with suppress(ValueError):
                parts = urlsplit(url)
                plain = parts.hostname and parts.port != 0 and "@" not in url and not parts.query
                if plain and parts.scheme in ("http", "https"):
                    place = parts.netloc + parts.path.rstrip("/")
                    return {"scheme": parts.scheme, "endpoint_override": place}
            raise InputError(f"{name} is no server's address.", "Write https://HOST:PORT.")
    return {}
