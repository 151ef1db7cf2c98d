"""What all of cleargate's tasks share: their settings, and secrets from Prefect's blocks."""

import re
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar, cast

from prefect import task
from prefect.blocks.system import Secret
from prefect.cache_policies import NO_CACHE
from prefect.client.orchestration import get_client
from prefect.exceptions import ObjectNotFound
from prefect.runtime import flow_run
from prefect.settings import get_current_settings
from prefect.utilities import annotations

from cleargate import credentials

T = TypeVar("T")

# With persisted results Prefect runs identical calls once, which would collapse repeated draws.
step = task(cache_policy=NO_CACHE, persist_result=False)


on_temporary_server = ContextVar("on_temporary_server", default=False)


def flow_run_page() -> str | None:
    """Returns the address of the running flow's page. A temporary server has no pages."""
    if on_temporary_server.get():
        return None
    pages = get_current_settings().ui_url
    return pages and f"{pages}/runs/flow-run/{flow_run.id}"


def artifact_key(*parts: str) -> str:
    """Returns a key of only lower-case letters, digits and dashes, as Prefect demands."""
    return re.sub(r"[^a-z0-9]+", "-", "-".join(("cleargate", *parts)).lower())


def quote(argument: T) -> T:
    """Hands a large argument to a task without Prefect walking it in search of futures."""
    return cast(T, annotations.quote(argument))


def load_secret_blocks() -> None:
    """A Secret block named `openai-api-key` stands in for OPENAI_API_KEY, and so on."""
    with get_client(sync_client=True) as client:
        for name in credentials.NAMES:
            with suppress(ObjectNotFound):
                block = name.lower().replace("_", "-")
                secret = client.read_block_document_by_name(block, Secret.get_block_type_slug())
                credentials.provide(name, str(secret.data["value"]))


def quoting(task: Callable[..., T]) -> Callable[..., T]:
    """Returns the task, with each of its arguments quoted."""
    return lambda *arguments: task(*map(quote, arguments))
