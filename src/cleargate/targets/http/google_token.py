"""Gives requests a fresh token from Google's default credentials, through google-auth."""

import asyncio
import os
from collections.abc import AsyncGenerator
from typing import Any

import httpx

from cleargate.application.code import describe
from cleargate.credentials import Environment
from cleargate.errors import InputError, Outage

_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
_FILE = "GOOGLE_APPLICATION_CREDENTIALS"


class GoogleToken(httpx.Auth):
    def __init__(self, credentials: Any) -> None:
        self._credentials = credentials
        self._lock = asyncio.Lock()
        self._renew()  # now, so that no answer's latency includes it

    async def async_auth_flow(
        self, request: httpx.Request
    ) -> AsyncGenerator[httpx.Request, httpx.Response]:
        async with self._lock:
            if not self._credentials.valid:
                await asyncio.to_thread(self._renew)
        request.headers["authorization"] = f"Bearer {self._credentials.token}"
        yield request

    def _renew(self) -> None:
        from google.auth.exceptions import GoogleAuthError
        from google.auth.transport.requests import Request

        transport = Request()
        try:
            with transport.session:
                self._credentials.refresh(transport)
        except GoogleAuthError as error:
            fix = f"Check {_FILE}, or run `gcloud auth application-default login`."
            raise Outage(f"Google gave no access token: {describe(error)}", fix) from None


def google_token(environment: Environment) -> GoogleToken | None:
    """Returns None if google-auth is not installed, or finds no credentials."""
    try:
        from google.auth import default
        from google.auth.exceptions import GoogleAuthError
    except ImportError:
        return None
    file = environment.get(_FILE)
    if file and not os.environ.get(_FILE):
        raise InputError(f"{_FILE} is in .env, which google-auth does not read.", "Export it.")
    try:
        credentials, _ = default(scopes=[_SCOPE])
    except (GoogleAuthError, OSError) as error:
        if not file:
            return None
        cause = f"the file in {_FILE} cannot be used: {describe(error)}"
        raise InputError(cause, "Name a file of credentials that Google issued.") from None
    return GoogleToken(credentials)
