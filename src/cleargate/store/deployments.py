"""Reads what went to production, and the blocks, from the store."""

from cleargate.model.release import Deployment
from cleargate.store.records import Store

DEPLOYMENTS = "deployments"
BLOCKS = "blocks"


def deployments(store: Store) -> list[Deployment]:
    """Oldest first: the last one is live."""
    return store.all(DEPLOYMENTS, Deployment)


def live(store: Store) -> Deployment | None:
    names = store.names(DEPLOYMENTS)
    return store.get(DEPLOYMENTS, names[-1], Deployment) if names else None
