"""The versions that went to production."""

from datetime import datetime

from cleargate.model.identity import Identity
from cleargate.model.record import Record
from cleargate.store import Store

KIND = "deployments"


class Deployment(Record):
    version: str
    """For a target that names none, `unversioned-` and a hash of what answers."""
    prompt_sha256: str | None
    deployed_at: datetime
    run_id: str | None = None
    """The run that allowed it, or the BLOCKED one that was overridden."""
    fingerprints: Identity | None = None
    baseline_version: str | None = None
    """The version whose baseline was in force."""
    approved_by: tuple[str, ...] = ()
    override_authorized_by: str | None = None
    override_reason: str | None = None
    overridden_runs: tuple[str, ...] = ()


def deployments(store: Store) -> list[Deployment]:
    """Oldest first: the last one is live."""
    return store.all(KIND, Deployment)


def live(store: Store) -> Deployment | None:
    names = store.names(KIND)
    return store.get(KIND, names[-1], Deployment) if names else None
