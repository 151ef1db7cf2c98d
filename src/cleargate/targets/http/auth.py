"""A suite's own `httpx.Auth`, which signs requests or gives them a token that it keeps fresh."""

from pathlib import Path
from typing import TYPE_CHECKING

from cleargate.application.code import describe, load_code
from cleargate.errors import InputError

if TYPE_CHECKING:
    import httpx


def load_auth(reference: str | None, folder: Path) -> "httpx.Auth | None":
    """`reference` names one, or a class or function that makes one with no arguments."""
    if reference is None:
        return None
    import httpx

    auth = load_code(reference, folder)
    if callable(auth) and not isinstance(auth, httpx.Auth):
        try:
            auth = auth()
        except (Exception, SystemExit) as error:
            fix = "Name an httpx.Auth, or a class or function that makes one with no arguments."
            raise InputError(f"{reference} raised {describe(error)}", fix) from None
    kind = type(auth)
    if not isinstance(auth, httpx.Auth):
        cause = (
            f"{reference} gives a {kind.__module__}.{kind.__name__}, which is not an httpx.Auth."
        )
        raise InputError(cause, "Subclass httpx.Auth.")
    if (kind.auth_flow, kind.async_auth_flow) == (httpx.Auth.auth_flow, httpx.Auth.async_auth_flow):
        cause = f"{reference} would add nothing to a request, as requests are asynchronous."
        raise InputError(cause, "Give it an auth_flow or an async_auth_flow method.")
    return auth
