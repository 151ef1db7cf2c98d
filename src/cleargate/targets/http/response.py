"""What a server sent, made safe to keep, and the ways in which it can be no answer."""

import json
import math
import re
import time
import zlib
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import Any, NoReturn

from cleargate import limits
from cleargate.model.value import slotted_value_class
from cleargate.redaction import redact

_SURROGATE = re.compile("[\ud800-\udfff]")


class NoAnswer(Exception):
    """This call has failed, and other calls may still succeed."""


class Retry(Exception):
    """This try has failed, and the next may succeed."""

    def __init__(self, reason: str, *, throttled: bool = False, wait: float = 0) -> None:
        super().__init__(reason)
        self.throttled = throttled
        self.wait = wait


class NotConnected(Exception):
    """No connection was made, so nothing was sent."""

    def __init__(
        self,
        cause: str,
        fix: str = "Check the address and the network.",
        *,
        timed_out: bool = False,
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.fix = fix
        self.timed_out = timed_out

    @classmethod
    def after_timeout(cls) -> "NotConnected":
        return cls("the connection timed out", timed_out=True)


def broken(cause: str) -> Retry:
    """Returns the retry for a connection that failed after it was made."""
    return Retry(f"the connection broke: {excerpt(cause) or 'reset by the server'}")


@slotted_value_class
class Response:
    status: int
    headers: Mapping[str, str]
    """Names are in lower case."""
    body: bytes
    oversized: bool = False
    """The body passed `limits.ANSWER_BYTES`, and was dropped."""

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        """Returns the body's value; None if it is not JSON."""
        try:
            return parse(self.body.decode().removeprefix("\ufeff"))
        except ValueError:
            return None

    def excerpt(self) -> str:
        return excerpt(self.body.decode(errors="replace"))

    def retry(self, reason: str) -> Retry | None:
        """Returns the retry that the status and headers call for, if any."""
        advice = self.headers.get("x-should-retry")
        is_transient = self.status in (408, 409, 429) or self.status >= 500
        if advice == "true" or (is_transient and advice != "false"):
            return Retry(reason, throttled=self.status in (429, 529), wait=self.asked_wait())
        return None

    def asked_wait(self) -> float:
        for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
            try:
                seconds = float(self.headers.get(name, "")) * unit
            except ValueError:
                continue
            if math.isfinite(seconds):
                return max(seconds, 0)
        try:
            moment = parsedate_to_datetime(self.headers.get("retry-after", ""))
        except (ValueError, OverflowError):
            return 0
        return max(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time(), 0)


def decompressed(status: int, headers: dict[str, str], body: bytes) -> Response:
    """Returns the response with its body decompressed, or with none if that is over the limit."""
    # Some gateways compress though they were asked not to.
    compressed = headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    if compressed and len(body) <= limits.ANSWER_BYTES:
        try:
            body = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, limits.ANSWER_BYTES + 1)
        except zlib.error as error:
            raise broken(f"the body cannot be unpacked: {error}") from None
    if len(body) > limits.ANSWER_BYTES:
        return Response(status, headers, b"", oversized=True)
    return Response(status, headers, body)


def parse(text: str) -> Any:
    """Returns the value of JSON from outside, with every string cleaned. Raises ValueError."""
    try:
        value = _DECODER.decode(text)
    except RecursionError:
        raise ValueError("nested too deeply") from None
    # The walk is skipped where it could find nothing, which is nearly always.
    if text.count("{") + text.count("[") <= limits.NESTING and "\\u" not in text:
        return value
    return clean(value)


def clean(value: Any, depth: int = 0) -> Any:
    """Returns a JSON value without lone surrogates, which no file can hold."""
    if isinstance(value, str):
        return value if value.isascii() else _SURROGATE.sub("\ufffd", value)
    if depth > limits.NESTING:
        raise ValueError("nested too deeply")
    if isinstance(value, list):
        return [clean(item, depth + 1) for item in value]
    if isinstance(value, dict):
        return {clean(key): clean(item, depth + 1) for key, item in value.items()}
    return value


def excerpt(text: str, most: int = 300) -> str:
    """Returns one printable line. Secrets go first, so that the cut cannot leave half of one."""
    words = " ".join(redact(clean(text))[: most * 10].split())
    line = "".join(letter if letter.isprintable() else "\ufffd" for letter in words)
    return line if len(line) <= most else line[: most - 1] + "…"


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


_DECODER = json.JSONDecoder(parse_constant=_refuse)
