"""The two ways into Slack, through its SDK."""

import logging
from collections.abc import Callable, Mapping
from time import sleep
from typing import Any, TypeVar
from urllib.error import URLError

from slack_sdk import WebClient, WebhookClient
from slack_sdk.errors import SlackApiError

from cleargate.redaction import redact
from cleargate.reports.slack import Block, File

T = TypeVar("T")

TRIES = 3
FIRST_WAIT = 0.5
LONGEST_WAIT = 10.0  # the SDK's own handler would sleep for as long as it is told to
TIMEOUT = 10

_TOKEN = "Check SLACK_BOT_TOKEN."
_WEBHOOK = "Check SLACK_WEBHOOK_URL."
_FIXES = {
    "invalid_auth": _TOKEN,
    "not_authed": _TOKEN,
    "token_revoked": _TOKEN,
    "token_expired": _TOKEN,
    "channel_not_found": "Check the channel, and invite the app to it.",
    "not_in_channel": "Invite the app to the channel.",
    "missing_scope": "Give the app the scopes chat:write and files:write.",
    "no_service": _WEBHOOK,
    "invalid_token": _WEBHOOK,
}
# The SDK logs the addresses that fail, and a webhook's address is its secret.
_SILENT = logging.Logger("cleargate.posts", logging.CRITICAL + 1)


class Undelivered(Exception):
    def __init__(self, cause: str, status: int = 0, headers: Mapping[str, Any] | None = None):
        words = " ".join(redact(cause).split())[:200].rstrip(".")
        printable = "".join(filter(str.isprintable, words))
        super().__init__(f"{printable}. {_FIXES.get(words, '')}".strip())
        self.refused = status not in (0, 429)
        """Slack answered, and might take a simpler message."""
        self.is_transient = status == 429 or status >= 500
        by_name = {name.lower(): str(value) for name, value in (headers or {}).items()}
        seconds = by_name.get("retry-after", "")
        self.wait = float(seconds) if seconds.isdecimal() else 0.0


class Webhook:
    def __init__(self, url: str) -> None:
        _check_address("SLACK_WEBHOOK_URL", url)
        self._client = WebhookClient(url, timeout=TIMEOUT, logger=_SILENT, retry_handlers=[])

    def send(self, text: str, blocks: list[Block] | None) -> None:
        def call() -> None:
            response = self._client.send_dict(_payload(text, blocks))
            status = response.status_code
            if status != 200:
                raise Undelivered(_cause(response.body, status), status, response.headers)

        _retried(call)


class Bot:
    """Posts with a bot token. Whatever follows the first message goes in its thread."""

    def __init__(self, token: str, channel: str, api_url: str | None) -> None:
        url = (api_url or WebClient.BASE_URL).rstrip("/") + "/"
        _check_address("SLACK_API_URL", url)
        if not (token.isascii() and token.isprintable()):
            raise Undelivered("SLACK_BOT_TOKEN holds a line break or a character outside ASCII")
        self._client = WebClient(token, url, timeout=TIMEOUT, logger=_SILENT, retry_handlers=[])
        self._channel = channel
        self._thread: str | None = None

    def send(self, text: str, blocks: list[Block] | None) -> None:
        response = _retried(
            lambda: self._client.chat_postMessage(
                channel=self._channel, thread_ts=self._thread, **_payload(text, blocks)
            )
        )
        # An upload needs the channel's id, where the setting may be its name.
        self._channel = response.get("channel", self._channel)
        self._thread = self._thread or response.get("ts")

    def upload(self, file: File) -> None:
        _retried(
            lambda: self._client.files_upload_v2(
                channel=self._channel, thread_ts=self._thread, filename=file.name, file=file.content
            )
        )


def _payload(text: str, blocks: list[Block] | None) -> dict[str, Any]:
    payload = {"text": text, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return payload | {"blocks": blocks} if blocks else payload


def _retried(call: Callable[[], T]) -> T:
    for attempt in range(TRIES - 1):
        try:
            return _once(call)
        except Undelivered as fault:
            if not fault.is_transient:
                raise
            sleep(min(max(fault.wait, FIRST_WAIT * 2**attempt), LONGEST_WAIT))
    return _once(call)


def _once(call: Callable[[], T]) -> T:
    try:
        return call()
    except Undelivered:
        raise
    except SlackApiError as error:
        response = error.response
        if isinstance(response, dict):  # what the SDK gives for a body that is not JSON
            status, headers, code = response["status"], response["headers"], ""
        else:
            status, headers, code = response.status_code, response.headers, response.get("error")
        raise Undelivered(_cause(code, status), status, headers) from None
    except Exception as error:  # the SDK lets through whatever urllib and its own parsing raise
        cause = error.reason if isinstance(error, URLError) else error
        raise Undelivered(f"the request failed ({cause})") from None


def _cause(code: object, status: int) -> str:
    """Returns Slack's error code, or else the status: a gateway's page is of no use in a line."""
    return code if isinstance(code, str) and code.isidentifier() else f"HTTP {status}"


def _check_address(name: str, url: str) -> None:
    plain = url.isascii() and url.isprintable() and " " not in url
    if not (plain and url.startswith(("https://", "http://"))):
        raise Undelivered(f"{name} is not an address that starts with https://")
