"""Signs requests with AWS's Signature Version 4, through botocore."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

import httpx
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import BotoCoreError, ClientError

from cleargate.application.code import describe
from cleargate.credentials import Environment, aws_region, aws_session
from cleargate.errors import InputError, Outage

_FAULTS = (BotoCoreError, ClientError, RuntimeError, ValueError, OSError)


class AwsSignature(httpx.Auth):
    def __init__(self, credentials: Any, service: str, region: str | None) -> None:
        self._credentials = credentials
        self._service = service
        self._region = region

    async def async_auth_flow(
        self, request: httpx.Request
    ) -> AsyncGenerator[httpx.Request, httpx.Response]:
        try:
            keys = await asyncio.to_thread(self._credentials.get_frozen_credentials)
        except _FAULTS as error:
            cause = f"the AWS credentials cannot be renewed: {describe(error)}"
            raise Outage(cause, "Log in again, then run again with --resume.") from None
        signed = AWSRequest(request.method, str(request.url), request.headers, request.content)
        SigV4Auth(keys, self._service, self._region).add_auth(signed)
        request.headers.update(dict(signed.headers))
        yield request


def aws_signature(service: str, environment: Environment) -> AwsSignature | None:
    """Returns None if botocore's chain of keys, profiles and roles finds no credentials."""
    region = aws_region(environment)
    try:
        session = aws_session(environment)
        session.set_config_variable("region", region)  # a role is assumed there
        credentials = session.get_credentials()
        if credentials is None:
            return None
        credentials.get_frozen_credentials()  # now, so that no answer's latency includes it
    except _FAULTS as error:
        cause = f"the AWS credentials cannot be loaded: {describe(error)}"
        raise InputError(cause, "Check AWS_PROFILE and the files in ~/.aws, or log in.") from None
    return AwsSignature(credentials, service, region)
