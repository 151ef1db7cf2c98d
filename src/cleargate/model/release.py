"""The records that say what may ship, and how people sign them: blocks, approvals, deployments."""

from datetime import datetime
from typing import Annotated, Literal

from cleargate.errors import InputError
from cleargate.model.fall import Reason
from cleargate.model.identity import Identity
from cleargate.model.record import IF_SET, Record
from cleargate.model.value import value_class

UNVERSIONED = "unversioned-"


@value_class
class Failure:
    reason: Reason
    text: str
    """The reason as the run's report gave it."""
    fingerprint: str | None = None
    """Of the fixture's content, if one fixture failed. Its id may change."""


class Block(Record):
    """Live answers established these failures of one behaviour, under whichever name it ships."""

    run_id: str
    kind: str
    """The command that drew the answers, as in `Run.kind`."""
    version: str | None
    seen_at: datetime
    identity: Identity
    failures: tuple[Failure, ...]
    was_live: bool = False
    """The behaviour was in production at the time."""


EndCause = Literal["known", "noise", "corrected", "removed", "accepted", "recovered"]


@value_class
class EndedBlock:
    """A block that later evidence ended, with no override."""

    run_id: str
    causes: tuple[EndCause, ...]


@value_class
class Rollback:
    by: str
    reason: str
    replaced: str
    """The version that was live until then."""


class Approval(Record):
    """A named person's consent to one run. Another run has other answers."""

    run_id: str
    fixtures: tuple[str, ...]
    """Those with a confidence shift or a suspected fall that it covers."""
    approved_by: str
    approved_at: datetime
    note: str = ""
    signs_off: Annotated[bool, IF_SET] = False
    """It covers the release as a whole."""


class Withdrawal(Record):
    """A person took an approval back. It is stored under the approval's name."""

    by: str
    reason: str
    at: datetime


class EventRecord(Record):
    """One stage of an event which says that a version is deployed."""

    stage: Literal["sent", "arrived", "ran"]
    version: str
    at: datetime
    deployment: int
    """The number, from 1, of the deployment that it belongs to or follows. Clocks may differ."""
    key: str = ""
    """The same for duplicates. Only the flow that receives it knows this."""
    run_id: str | None = None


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
    ended_blocks: tuple[EndedBlock, ...] = ()
    baseline_origin: str | None = None
    """The `origin` of the baseline that was in force."""

    rollback: Annotated[Rollback | None, IF_SET] = None
    """Set if this went back to an earlier deployment, whose run and behaviour it repeats."""
    follows: Annotated[str | None, IF_SET] = None
    """The name in the store of the deployment that was live when this one was decided."""
    by: Annotated[str | None, IF_SET] = None
    reason: Annotated[str | None, IF_SET] = None
    commit: Annotated[str | None, IF_SET] = None
    """What git had checked out."""
    was_committed: Annotated[bool, IF_SET] = False
    """That commit has the tests that it was released with."""
    checkout: Annotated[str | None, IF_SET] = None
    """A hash of the machine, the folder and the branch that it was made in."""
    needed_sign_off: Annotated[bool, IF_SET] = False
    """The suite asked for a second person's approval. Dropping that rule needs one too."""

    def has_behaviour_of(self, other: "Deployment") -> bool:
        if other.fingerprints is None:
            return self.version == other.version
        return self.is_of(other.version, other.fingerprints)

    def is_same_as(self, other: "Deployment") -> bool:
        """Whether both put the same behaviour into production, under the same name."""
        return self.version == other.version and self.has_behaviour_of(other)

    def is_named(self, version: str | None, identity: Identity) -> bool:
        """As `is_of`, and under this name: two versions behind one address may look the same."""
        return version in (None, self.version) and self.is_of(version, identity)

    def is_of(self, version: str | None, identity: Identity) -> bool:
        """Whether that is the behaviour which this deployment put into production."""
        if self.fingerprints is None:
            return version == self.version
        # Without named parts, an identity lacks the version that is sent to an endpoint.
        named_parts = identity.behaviour and self.fingerprints.behaviour
        if not named_parts and version not in (None, self.version):
            return False
        return not identity.behaviour_changes(self.fingerprints)


class Erasure(Record):
    """The record that something was taken out of the store. It does not say what."""

    kind: Literal["forget", "prune"]
    at: datetime
    by: str | None
    reason: str
    files: int
    """How many were rewritten or removed."""
    refs: tuple[str, ...] = ()
    """The executions in the review queue whose inputs and answers were dropped."""


_LONGEST_NAME = 100


def person(name: str) -> str:
    name = name.strip()
    if not any(map(str.isalnum, name)) or not name.isprintable() or len(name) > _LONGEST_NAME:
        fix = f"Give the name of the person who decides, in at most {_LONGEST_NAME} characters."
        raise InputError(f"{name[:40]!r} is no name.", fix)
    return name


def remark(written: str) -> str:
    """Returns the text without bytes that JSON cannot hold, as from a terminal not in UTF-8."""
    return "\n".join(written.strip().splitlines()).encode(errors="replace").decode()


def is_same_person(name: str, other: str) -> bool:
    """Whether two names differ only in letter case, spaces and punctuation."""

    def letters(text: str) -> str:
        return "".join(filter(str.isalnum, text.casefold()))

    return letters(name) == letters(other)
