"""Turns disagreements into regression fixtures: a preview, a person's edits, then the writing."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import yaml
from filelock import FileLock

from cleargate.errors import CleargateError, InputError, place
from cleargate.files.document import Document
from cleargate.files.text import read_bytes, read_text, write_output
from cleargate.model.answer import Answer
from cleargate.model.fingerprint import fingerprint
from cleargate.model.record import new_id
from cleargate.model.value import value_class
from cleargate.monitor.review import appending, queue
from cleargate.monitor.review.decisions import ReviewDecision, decisions
from cleargate.monitor.review.drafting import CHECK, FixtureDraft, draft, fixture_id
from cleargate.monitor.review.listing import PROMOTIONS, Promoted, promoted
from cleargate.monitor.review.paths import Paths
from cleargate.store import Store
from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.phrases import may_say
from cleargate.suite.fixture import Fixture
from cleargate.suite.fixture_builder import FixtureBuilder
from cleargate.suite.fixture_files import RawFixture
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.kinds import make_target

_EDITOR_HEADING = (
    "# Change any text, then save and close. Remove an entry to leave its fixture out.\n"
)
_KEPT = "Nothing was added to the suite. Your text is kept in that file, to copy from."


@value_class
class Promotion:
    drafts: tuple[FixtureDraft, ...]
    skipped: dict[str, str]
    """Why a disagreement cannot become a fixture, by ref."""
    file: Path
    listed: bool
    """False if the file is new, and the suite file will be made to list it."""
    command: str
    """What to run afterwards."""
    duplicates: tuple[str, ...] = ()
    """Those of `skipped` that a fixture of the suite already tests."""


def preview(
    suite: Suite, names: Sequence[str] = (), edits: Mapping[str, Mapping[str, str]] | None = None
) -> Promotion:
    """Returns the fixtures that the named executions, or all new disagreements, would become.

    It writes nothing. One whose fixture was taken out of the suite is promoted again only if it is
    named. `edits` has, by ref, texts that a person rewrote.
    """
    store, decided, edits = suite.store, decisions(suite.store), edits or {}
    by_id = {fixture.id: fixture for fixture in suite.fixtures}
    refs = list(dict.fromkeys(queue.find(store, names)))
    if not refs:
        refs = _pending(store, decided, by_id)
    executions = queue.load(store, refs)
    by_input, target = {}, None
    if refs:
        by_input = {fingerprint(fixture.input): fixture for fixture in suite.fixtures}
        target = make_target(suite)
    drafts, skipped, duplicates, paths = [], {}, [], Paths(suite)
    for ref in refs:
        decision, twin = decided.get(ref), by_id.get(fixture_id(ref))
        try:
            if decision and twin:
                raise _twin_error("it is already the fixture", twin, decision)
            if decision is None or decision.agree:
                raise InputError("no review disagrees with it.")
            drafted = draft(paths, executions[ref], decision).edited(edits.get(ref, {}))
            fixture = _built(suite, drafted)
            if twin := by_input.get(fingerprint(fixture.input)):
                if twin.id in by_id and not _contradicts(decision, twin):
                    duplicates.append(ref)
                raise _twin_error("its input is that of the fixture", twin, decision)
            if target and not fixture.rejected:
                target.prepare(fixture)
        except InputError as error:
            skipped[ref] = f"{error.cause} {error.fix}".strip()
        else:
            by_input[fingerprint(fixture.input)] = fixture
            drafts.append(drafted)
    command = f"cleargate baseline {suite.argument} --new"
    file, listed = appending.destination(suite)
    return Promotion(tuple(drafts), skipped, file, listed, command, tuple(duplicates))


def _pending(
    store: Store, decided: Mapping[str, ReviewDecision], fixtures: Mapping[str, Fixture]
) -> list[str]:
    """Returns the refs of new disagreements, then of reviews that changed after their promotion."""
    done = promoted(store)
    refs = [ref for ref, decision in decided.items() if not decision.agree and ref not in done]
    # These cannot be promoted again, but the preview must say that their fixtures now disagree.
    for ref in sorted(done & decided.keys()):
        fixture = fixtures.get(fixture_id(ref))
        if fixture and _contradicts(decided[ref], fixture):
            refs.append(ref)
    return refs


def promote(suite: Suite, promotion: Promotion) -> list[str]:
    """Writes what was previewed, and returns the new fixtures' ids. A failure changes no file."""
    store = suite.store
    store.local.mkdir(parents=True, exist_ok=True)
    with FileLock(store.local / "promote.lock"):
        suite = load_suite(suite.path)  # the files may have changed while the preview was read
        before = {fixture.id: fixture.fingerprint for fixture in suite.fixtures}
        drafts = [drafted for drafted in promotion.drafts if drafted.fixture["id"] not in before]
        if not drafts:
            return []
        built = (_built(suite, drafted) for drafted in drafts)
        added = {fixture.id: fixture.fingerprint for fixture in built}
        edits = appending.edits(suite, [drafted.fixture for drafted in drafts])
        originals = {path: read_bytes(path) for path in edits if path.exists()}
        try:
            for path, content in edits.items():
                _write(path, content)
            _require_only_added(suite, before | added, drafts)
            refs = tuple(drafted.ref for drafted in drafts)
            store.put(PROMOTIONS, new_id(), Promoted(refs=refs))
        except BaseException:
            for path in reversed(edits):
                if path not in originals:
                    path.unlink(missing_ok=True)
                elif read_bytes(path) != originals[path]:
                    _write(path, originals[path])
            raise
    with suppress(CleargateError):  # the fixtures are written, whatever is wrong with the others
        dismiss(store, preview(load_suite(suite.path)).duplicates)
    return list(added)


def dismiss(store: Store, refs: Sequence[str]) -> None:
    """Takes disagreements off the list of those to promote. Naming one still promotes it."""
    if new := tuple(sorted(set(refs) - promoted(store))):
        store.put(PROMOTIONS, new_id(), Promoted(refs=new))


def _built(suite: Suite, drafted: FixtureDraft) -> Fixture:
    """Returns the fixture as the suite would load it."""
    contract, routing = suite.output_contract, suite.spec.routing
    builder = FixtureBuilder(suite.spec, suite.folder, suite.input_contract, contract, suite.today)
    [fixture] = builder.build([RawFixture(drafted.fixture, Document(suite.path, None), ())])
    if fixture.rejected and routing and fixture.paths != (routing.fallback,):
        raise InputError(
            f"its input breaks input_contract ({fixture.rejected}), so no prompt could pass it.",
            "Check drift.inputs and the contract, or write this fixture yourself.",
        )
    if drafted.rules:
        _require_both_outcomes(drafted, fixture)
    return fixture


def _require_both_outcomes(drafted: FixtureDraft, fixture: Fixture) -> None:
    """Refuses a fixture that would pass its bad answer, or that no answer could pass."""
    wanted, banned = drafted.rules["must say"], drafted.rules["must not say"]
    if wanted and banned and may_say(wanted, banned):
        raise InputError("what it must say holds what it must not say.", "Change one of them.")
    check = next(check for check in fixture.checks if check.name == CHECK)
    contexts = [CheckContext(fixture.input, text, Answer(text)) for text in drafted.bad_answers]
    if contexts and not any(check.test(context).passed is False for context in contexts):
        fix = "For must say, give words that it lacks. For must not say, copy words from it."
        raise InputError("the bad answer would pass it.", fix)


def _contradicts(decision: ReviewDecision, twin: Fixture) -> bool:
    if twin.paths:
        return decision.right_path not in twin.paths
    return decision.agree and twin.id == fixture_id(decision.ref)


def _twin_error(what: str, twin: Fixture, decision: ReviewDecision) -> InputError:
    if not _contradicts(decision, twin):
        return InputError(f"{what} {twin.id}.")
    says = decision.right_path or "that the answer was good"
    cause = f"{what} {twin.id}, which expects {twin.expected}; the review says {says}."
    return InputError(cause, "Settle which is right, and edit the fixture or the review.")


def _write(path: Path, content: bytes) -> None:
    mode = path.stat().st_mode if path.exists() else None
    write_output(path, content)
    if mode is not None:
        path.chmod(mode)


def _require_only_added(
    suite: Suite, wanted: dict[str, str], drafts: Sequence[FixtureDraft]
) -> None:
    try:
        loaded = {fixture.id: fixture.fingerprint for fixture in load_suite(suite.path).fixtures}
    except CleargateError:
        loaded = {}
    if loaded != wanted:
        path = place(appending.destination(suite)[0])
        raise InputError(
            f"nothing could be added to {path} as it is laid out, so it is as it was.",
            f"Put these in a new file, and add that to fixtures in {suite.path.name}:\n"
            + "".join(appending.as_yaml(drafted.fixture) for drafted in drafts),
        )


def edited_preview(suite: Suite, planned: Promotion) -> Promotion:
    """Returns the promotion with the edits that a person makes in their editor.

    If one of them cannot be used, none is.
    """
    suite.store.local.mkdir(parents=True, exist_ok=True)
    path = suite.store.local / f"promote-{os.getpid()}.yaml"
    entries = [appending.as_yaml({drafted.ref: drafted.free_text}) for drafted in planned.drafts]
    write_output(path, "\n".join([_EDITOR_HEADING, *entries]).encode())
    _open_editor(path)
    edits = _read_edits(path)
    if unknown := sorted(edits.keys() - {drafted.ref for drafted in planned.drafts}):
        raise InputError(f"{unknown[0]!r} is not among the new fixtures.", _KEPT, path)
    edited = replace(planned, drafts=(), skipped={})
    if edits:
        edited = preview(suite, list(edits), edits)
    if edited.skipped:
        ref, why = next(iter(edited.skipped.items()))
        raise InputError(f"{ref}: {why}", _KEPT, path)
    path.unlink()
    return replace(edited, skipped=planned.skipped)


def _open_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        subprocess.run([*shlex.split(editor), str(path)], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError):
        cause = f"the editor {editor!r} did not start, or failed, so nothing was written."
        raise InputError(cause, "Set EDITOR to an editor, such as nano.") from None


def _read_edits(path: Path) -> dict[str, dict[str, str]]:
    try:
        entries = yaml.load(read_text(path), yaml.BaseLoader) or []  # every value stays text
        edits = {ref: dict(texts) for entry in entries for ref, texts in entry.items()}
        if all(isinstance(text, str) for texts in edits.values() for text in texts.values()):
            return edits
    except (yaml.YAMLError, AttributeError, TypeError, ValueError):
        pass
    raise InputError("this is no longer a YAML list of texts, as it was.", _KEPT, path)
