"""AWS's settings and credentials, for the store and for Bedrock."""

from typing import Any

from cleargate.credentials import Environment
from cleargate.errors import InputError


def aws_region(environment: Environment) -> str | None:
    return environment.get("AWS_REGION") or environment.get("AWS_DEFAULT_REGION")


def aws_session(environment: Environment) -> Any:
    """Returns a botocore session. Settings are passed to it, as it does not read `.env` files."""
    import botocore.session

    key, secret = environment.get("AWS_ACCESS_KEY_ID"), environment.get("AWS_SECRET_ACCESS_KEY")
    if bool(key) != bool(secret):
        cause = "only one of AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY is set."
        raise InputError(cause, "Set both; or neither, to use a profile or a role.")
    # botocore would take an empty variable for a value, and an empty bundle for "do not verify".
    # Each entry is: the name in AWS's config file, the variable, the default, a conversion.
    profile = environment.get("AWS_PROFILE") or environment.get("AWS_DEFAULT_PROFILE")
    settings = {
        "profile": (None, None, profile, None),
        "region": ("region", None, None, None),
        "ca_bundle": ("ca_bundle", None, None, None),
    }
    session = botocore.session.Session(session_vars=settings)
    if key:
        session.set_credentials(key, secret, environment.get("AWS_SESSION_TOKEN"))
    return session
