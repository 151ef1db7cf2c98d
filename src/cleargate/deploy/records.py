"""The versions that went to production."""

from datetime import datetime

from cleargate.store import Record, Store

KIND = "deployments"


class Deployment(Record):
    version: str
    prompt_sha256: str | None
    deployed_at: datetime


def deployments(store: Store) -> list[Deployment]:
    """Oldest first: the last one is live."""
    return store.all(KIND, Deployment)
