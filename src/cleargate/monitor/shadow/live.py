"""Finds the version that production runs, and makes it ready to answer again."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from cleargate.errors import InputError, Refusal
from cleargate.ledger import Ledger
from cleargate.model.identity import Identity, in_words
from cleargate.release.production import production
from cleargate.runs.baseline_file import read_baseline
from cleargate.runs.identity import identify
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.kinds import make_target
from cleargate.targets.protocol import Target

Source = Literal["named", "event", "deployment", "baseline", "suite"]


@dataclass(frozen=True, repr=False)
class Live:
    suite: Suite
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
    source, version, then = _recorded(candidate, against)
    suite = _as_it_was(candidate, version, then)
    try:
        target = make_target(suite)
    except InputError as error:
        cause = f"the live version cannot be run: {error.cause}"
        raise InputError(cause, f"Restore it, or {_NAME_IT}", error.where) from None
    today, own = identify(suite, target.setup), make_target(candidate).setup
    if then and (changes := today.behaviour_changes(then)):
        raise Refusal(
            f"the live version cannot run again: {in_words(changes)} changed since its {source}.",
            "Keep it as it was, and give the edit a new version. Edited code can only be gated "
            f"by `cleargate run`. To use today's files for both, {_NAME_IT}",
        )
    differences = today.base.behaviour_changes(identify(candidate, own).base)
    # A function or an endpoint reads today's files, whichever version cleargate has in mind.
    is_told = candidate.spec.target.model or own.sends_version
    if not is_told and (own.text != target.setup.text or not differences):
        raise Refusal(
            "the target is not told which version to run, so it would be compared with itself.",
            "Choose the version by target.settings, or send {{ version }} to the endpoint.",
        )
    unsure = source == "suite" or (source == "baseline" and logged not in ("", version))
    if unsure and not differences:
        cause = "no version is deployed, so there is only the candidate to compare with."
        raise Refusal(cause, f"Name the candidate with --prompt, or {_NAME_IT}")
    moved = bool(then and today.base.location_changes(then))
    return Live(suite, target, today.base, source, not differences, moved)


_NAME_IT = "name the live version with --against VERSION."


def _recorded(candidate: Suite, against: str | None) -> tuple[Source, str | None, Identity | None]:
    if against:
        return "named", against, None
    now = production(Ledger(candidate.store))
    if now.announced:
        return "event", now.announced, None
    if last := now.deployment:
        version = None if last.version.startswith("unversioned-") else last.version
        return "deployment", version, last.fingerprints
    if baseline := read_baseline(candidate):
        return "baseline", baseline.prompt_version, baseline.fingerprints
    return "suite", None, None


def _as_it_was(candidate: Suite, version: str | None, then: Identity | None) -> Suite:
    """The suite with that version, and with the model, parameters and settings that it had."""
    # A server that is named beside another model is that model's.
    shared = ("concurrency", *([] if "model" in candidate.changed else ["base_url"]))
    changes = {key: candidate.changed.get(key) for key in shared}
    model = then.model if then and candidate.spec.target.model else None
    suite = load_suite(candidate.path, prompt=version, model=model, **changes)
    suite, target = replace(suite, today=candidate.today), suite.spec.target
    if then is None:
        return suite
    old: dict[str, dict[str, Any]] = {"params": {}, "settings": {}}
    for name, value in then.params.items():
        is_setting = target.python or target.http or name.startswith("settings.")
        group, name = (
            ("settings", name.removeprefix("settings.")) if is_setting else ("params", name)
        )
        # A record hides credentials, so those come from the suite as it is today.
        old[group][name] = getattr(target, group).get(name) if "[secret" in str(value) else value
    spec = suite.spec.model_copy(update={"target": target.model_copy(update=old)})
    return replace(suite, spec=spec)
