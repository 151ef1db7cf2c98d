"""What an event's payload selects. It is matched against known names, and never opens a path."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from cleargate.credentials import Environment
from cleargate.errors import CleargateError, InputError, suggest
from cleargate.files.text import read_bytes, read_text
from cleargate.ledger import Ledger
from cleargate.ledger.writing import times_back
from cleargate.model.fingerprint import fingerprint, sha256
from cleargate.model.identity import in_words
from cleargate.model.release import UNVERSIONED
from cleargate.release.candidate import Candidate
from cleargate.runs.options import Options
from cleargate.runs.plan import plan_run
from cleargate.store import Store
from cleargate.suite.load import Suite, load_suite

_SHOWN = 100


@dataclass(frozen=True)
class Arrival:
    suite: Suite
    """The one that it names, or else the deployment's first."""
    key: str
    """The same for duplicates."""
    version: str | None = None
    """What it calls live, if it names a known suite and gives text."""
    candidate: Candidate | None = None
    fault: tuple[str, ...] = ()
    """If there is no candidate: a headline, then why nothing is evaluated."""

    @property
    def store(self) -> Store:
        return self.suite.store

    @property
    def environment(self) -> Environment:
        return self.suite.environment


def resolve(suites: Sequence[str], name: object, version: object, digest: object) -> Arrival:
    """`suites` are the deployment's own paths; the rest is the payload, of any type."""
    known, broken = _load(suites)
    suite = known.get(name) if isinstance(name, str) else None
    home = suite or next(iter(known.values()))
    named = version[:_SHOWN] if suite and version and isinstance(version, str) else None
    # A version that comes back after another is news, however soon.
    returns = times_back(Ledger(home.store), named) if named else None

    def faulty(header: str, *lead: str) -> Arrival:
        return Arrival(home, fingerprint([header, lead, returns]), named, fault=(header, *lead))

    if suite is None:
        unread = [f"A suite cannot be read: {error}" for error in broken]
        cause = f"An event named the suite {_shown(name)}, which this deployment does not know."
        return faulty("unknown suite", cause, suggest(str(name)[:_SHOWN], known), *unread)
    if not isinstance(version, str) or not version:
        cause = f"An event gave the version {_shown(version)}."
        fix = 'Send it as text, such as "1.10": as a number, that would be 1.1.'
        return faulty(f"unknown version of {suite.name}", cause, fix)
    try:
        candidate = _candidate(suite, version)
    except CleargateError as error:
        cause = f"An event named the version {_shown(version)}, which cannot be run."
        fix = "If it is new, push it to where the worker reads, and send the event again."
        return faulty(f"{suite.name} {version[:_SHOWN]}", cause, str(error), fix)
    if digest not in (None, "") and str(digest).strip().lower() not in _hashes(candidate):
        here = candidate.plan.current.base.prompt
        return faulty(
            candidate.subject,
            "The prompt's hash differs from the file's: production is not running the text that "
            "would be tested.",
            f"The event's prompt_sha256: {_shown(digest)}",
            f"The file's: {here}" if here else "This target has no text: set version_files.",
            "Deploy the file as it is, or commit production's text under a new version name.",
        )
    if changes := _unrestored(candidate):
        cause = f"The rollback is not in the worker's files: they differ in {in_words(changes)}."
        fix = "Restore that, push it, and repeat the rollback to send the event again."
        return faulty(candidate.subject, cause, fix)
    key = fingerprint([version, _contents(candidate), returns])
    return Arrival(suite, key, named, candidate)


def _load(paths: Sequence[str]) -> tuple[dict[str, Suite], list[CleargateError]]:
    """One broken suite must not silence the others."""
    known: dict[str, Suite] = {}
    broken = []
    for path in paths:
        try:
            suite = load_suite(path)
        except CleargateError as error:
            broken.append(error)
            continue
        if known.setdefault(suite.name, suite).path != suite.path:
            cause = f"two of the deployment's suites are named {suite.name!r}."
            raise InputError(cause, "Rename one of them.", suite.path)
    if not known:
        raise broken[0] if broken else InputError("the deployment lists no suites.", "List one.")
    return known, broken


def _candidate(suite: Suite, version: str) -> Candidate:
    unnamed = version.startswith(UNVERSIONED) and suite.spec.target.prompt is None
    candidate = Candidate(
        plan_run(suite.path, Options(prompt=None if unnamed else version, as_deployed=True))
    )
    if candidate.plan.target.setup.prompts:
        return candidate
    # Code has no file for each version: any name would load, and run whatever is here now.
    names = {candidate.version if unnamed else suite.spec.target.prompt} | {
        deployment.version
        for deployment in candidate.ledger.deployments
        if deployment.fingerprints
        and not candidate.plan.current.behaviour_changes(deployment.fingerprints)
    }
    if version not in names:
        known = [name for name in names if name]
        raise InputError("the worker's code is not that version.", suggest(version, known))
    return candidate


def _unrestored(candidate: Candidate) -> list[str]:
    """Returns what the files still have of the deployment that a rollback to this version left."""
    live = candidate.plan.live
    if not (live and live.rollback and live.fingerprints and live.version == candidate.version):
        return []
    return candidate.plan.current.behaviour_changes(live.fingerprints)


def _contents(candidate: Candidate) -> list[object]:
    """What tells a duplicate event from one about other files."""
    now = candidate.plan.current.base
    return [now.key, now.location, now.contracts, now.checks, now.fixtures, now.gate]


def _hashes(candidate: Candidate) -> set[str]:
    """The text's, and the file's as it is on this disk or on one with Windows line ends."""
    identity = candidate.plan.target.setup
    if (text := identity.text) is None:
        return set()
    found = {sha256(text), sha256(text.replace("\n", "\r\n"))}
    suite = candidate.suite
    if suite.prompt_path and suite.prompt_text and suite.prompt_text.whole == text:
        with suppress(InputError):  # the file may hold a later version by now
            if read_text(suite.prompt_path) == text:
                found.add(hashlib.sha256(read_bytes(suite.prompt_path)).hexdigest())
    elif len(identity.prompts) == 1 and identity.prompts[0].text == text:
        found.add(hashlib.sha256(read_bytes(identity.prompts[0].path)).hexdigest())
    elif not identity.prompts and text.count("\n") == 1:  # one version file: its own hash
        found.add(text.split()[0])
    return found


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)[:_SHOWN]
