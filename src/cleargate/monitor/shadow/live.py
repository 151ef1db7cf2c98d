"""Finds the version that production runs, and makes it ready to answer again."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from cleargate.errors import InputError, Refusal
from cleargate.ledger import Ledger
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity
from cleargate.runs.baseline_file import read_baseline
from cleargate.runs.control import as_it_was, old_target
from cleargate.runs.copies import OldFiles
from cleargate.runs.identity import identify
from cleargate.runs.restoring import RestoredTarget
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.kinds import make_target
from cleargate.targets.protocol import Target

Source = Literal["named", "event", "deployment", "baseline", "suite"]
_KEEP_IT = "Keep it as it was, and give the edit a new version."
_NAME_IT = "name the live version with --against VERSION."


@dataclass(frozen=True, repr=False)
class Live:
    target: Target[Any]
    identity: Identity
    source: Source
    """How it is known to be the live version."""
    is_candidate: bool
    """The candidate behaves just as it does."""
    moved: bool
    """It ran at another address than today's."""


def find_live(candidate: Suite, against: str | None, logged: str) -> Live:
    """The version that is named; or else production's, the baseline's or the suite file's.

    `logged` is the version that most of the executions name, if any do.
    """
    source, version, then, baseline = _recorded(candidate, against)
    suite = _reloaded(candidate, version, then)
    own = make_target(candidate).setup
    current = identify(candidate, own)
    try:
        if then:
            old = OldFiles(candidate, current, then, baseline)
            target = old_target(suite, version, old, anywhere=True)
        else:
            target = make_target(suite)
        setup = target.setup
    except (InputError, Refusal) as error:
        cause = f"the live version cannot be run: {error.cause}"
        fix = f"{error.fix or _KEEP_IT} To use today's files for both, {_NAME_IT}"
        raise type(error)(cause, fix, error.where) from None
    if isinstance(target, RestoredTarget) and then:
        identity, differences = then, current.behaviour_changes(then)
    else:
        identity = identify(as_it_was(version, then, suite) if then else suite, setup).base
        differences = identity.behaviour_changes(current.base)
    # A function or an endpoint reads today's files, whichever version cleargate has in mind.
    is_told = candidate.spec.target.model or own.sends_version or identity is then
    if not is_told and (own.text != setup.text or not differences):
        raise Refusal(
            "the target is not told which version to run, so it would be compared with itself.",
            "Edit the code; choose the version by target.settings; or send {{ version }} to the "
            "endpoint.",
        )
    unsure = source == "suite" or (source == "baseline" and logged not in ("", version))
    if unsure and not differences:
        cause = "no version is deployed, so there is only the candidate to compare with."
        raise Refusal(cause, f"Name the candidate with --prompt, or {_NAME_IT}")
    moved = bool(then and identity.location_changes(then))
    return Live(target, identity, source, not differences, moved)


def _recorded(
    candidate: Suite, against: str | None
) -> tuple[Source, str | None, Identity | None, Baseline | None]:
    if against:
        return "named", against, None, None
    ledger = Ledger(candidate.store)
    if ledger.announced:
        return "event", ledger.announced, None, None
    if live := ledger.live:
        version = None if live.version.startswith("unversioned-") else live.version
        return "deployment", version, live.fingerprints, ledger.live_baseline
    if baseline := read_baseline(candidate):
        return "baseline", baseline.prompt_version, baseline.fingerprints, baseline
    return "suite", None, None, None


def _reloaded(candidate: Suite, version: str | None, then: Identity | None) -> Suite:
    """Returns the suite without the flags that name the candidate."""
    # A server that is named beside another model is that model's.
    shared = ("concurrency", *([] if "model" in candidate.changed else ["base_url"]))
    changes = {key: candidate.changed.get(key) for key in shared}
    model = then.model if then and candidate.spec.target.model else None
    suite = load_suite(candidate.path, prompt=version, model=model, **changes)
    return replace(suite, today=candidate.today)
