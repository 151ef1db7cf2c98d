"""What all of cleargate's tasks share."""

import re
from typing import TypeVar, cast

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

T = TypeVar("T")

# With persisted results Prefect runs identical calls once, which would collapse repeated draws.
step = task(cache_policy=NO_CACHE, persist_result=False)


def artifact_key(*parts: str) -> str:
    """Keys take only lower-case letters, digits and dashes."""
    return re.sub(r"[^a-z0-9]+", "-", "-".join(("cleargate", *parts)).lower())


def whole(argument: T) -> T:
    """Hand a large argument to a task without Prefect walking it in search of futures."""
    return cast(T, quote(argument))
