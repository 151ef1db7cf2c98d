"""Turns disagreements into regression fixtures: first a preview, then the writing."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from cleargate.errors import CleargateError, InputError, place
from cleargate.files.document import Document
from cleargate.files.text import read_bytes, write_output
from cleargate.model.answer import Answer
from cleargate.model.fingerprint import fingerprint
from cleargate.model.record import new_id
from cleargate.monitor.review import appending, queue
from cleargate.monitor.review.decisions import ReviewDecision, decisions
from cleargate.monitor.review.drafting import CHECK, Draft, draft, fixture_id
from cleargate.monitor.review.listing import PROMOTIONS, Promoted, promoted
from cleargate.monitor.review.paths import Paths
from cleargate.store import Store
from cleargate.suite.checks.check import CheckContext
from cleargate.suite.checks.phrases import may_say
from cleargate.suite.fixture import Fixture
from cleargate.suite.fixture_builder import FixtureBuilder
from cleargate.suite.fixture_files import Found
from cleargate.suite.load import Suite, load_suite
from cleargate.targets.kinds import make_target


@dataclass(frozen=True)
class Promotion:
    drafts: tuple[Draft, ...]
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
    """The fixtures that the named executions, or all new disagreements, would become.

    It writes nothing. One whose fixture was taken out of the suite is promoted again only if it is
    named. `edits` has, by ref, texts that a person rewrote.
    """
    store, decided = suite.store, decisions(suite.store)
    have = {fixture.id: fixture for fixture in suite.fixtures}
    refs = list(dict.fromkeys(queue.find(store, names)))
    if not refs:
        done = promoted(store)
        refs = [ref for ref, one in decided.items() if not one.agree and ref not in done]
        # A review that was changed after its promotion needs saying.
        refs += [
            ref
            for ref in sorted(done & decided.keys())
            if (one := have.get(fixture_id(ref))) and _contradicts(decided[ref], one)
        ]
    items = queue.load(store, refs)
    inputs = {fingerprint(fixture.input): fixture for fixture in suite.fixtures} if refs else {}
    target = make_target(suite) if refs else None
    drafts, skipped, duplicates, paths = [], {}, [], Paths(suite)
    for ref in refs:
        decision = decided.get(ref)
        try:
            if decision and (twin := have.get(fixture_id(ref))):
                raise _already("it is already the fixture", twin, decision)
            if decision is None or decision.agree:
                raise InputError("no review disagrees with it.")
            made = draft(paths, items[ref], decision).edited((edits or {}).get(ref, {}))
            fixture = _built(suite, made)
            if twin := inputs.get(fingerprint(fixture.input)):
                if twin.id in have and not _contradicts(decision, twin):
                    duplicates.append(ref)
                raise _already("its input is that of the fixture", twin, decision)
            if target and not fixture.rejected:
                target.prepare(fixture)
        except InputError as error:
            skipped[ref] = f"{error.cause} {error.fix}".strip()
        else:
            inputs[fingerprint(fixture.input)] = fixture
            drafts.append(made)
    command = f"cleargate baseline {suite.argument} --new"
    return Promotion(
        tuple(drafts), skipped, *appending.destination(suite), command, tuple(duplicates)
    )


def promote(suite: Suite, promotion: Promotion) -> list[str]:
    """Write what was previewed, and give the new fixtures' ids. A failure changes no file."""
    store = suite.store
    store.local.mkdir(parents=True, exist_ok=True)
    with FileLock(store.local / "promote.lock"):
        suite = load_suite(suite.path)  # the files may have changed while the preview was read
        before = {fixture.id: fixture.fingerprint for fixture in suite.fixtures}
        drafts = [one for one in promotion.drafts if one.fixture["id"] not in before]
        if not drafts:
            return []
        added = {one.id: one.fingerprint for one in (_built(suite, each) for each in drafts)}
        edits = appending.edits(suite, [one.fixture for one in drafts])
        originals = {path: read_bytes(path) if path.exists() else None for path in edits}
        try:
            for path, content in edits.items():
                _write(path, content)
            _require_only_added(suite, before | added, drafts)
            store.put(PROMOTIONS, new_id(), Promoted(refs=tuple(one.ref for one in drafts)))
        except BaseException:
            for path, original in reversed(originals.items()):
                if original is None:
                    path.unlink(missing_ok=True)
                elif read_bytes(path) != original:
                    _write(path, original)
            raise
    with suppress(CleargateError):  # the fixtures are written, whatever is wrong with the others
        dismiss(store, preview(load_suite(suite.path)).duplicates)
    return list(added)


def dismiss(store: Store, refs: Sequence[str]) -> None:
    """Takes disagreements off the list of those to promote. Naming one still promotes it."""
    if new := tuple(sorted(set(refs) - promoted(store))):
        store.put(PROMOTIONS, new_id(), Promoted(refs=new))


def _built(suite: Suite, made: Draft) -> Fixture:
    """The fixture as the suite would load it."""
    contract, routing = suite.output_contract, suite.spec.routing
    builder = FixtureBuilder(suite.spec, suite.folder, suite.input_contract, contract, suite.today)
    [fixture] = builder.build([Found(made.fixture, Document(suite.path, None), ())])
    if fixture.rejected and routing and fixture.paths != (routing.fallback,):
        raise InputError(
            f"its input breaks input_contract ({fixture.rejected}), so no prompt could pass it.",
            "Check drift.inputs and the contract, or write this fixture yourself.",
        )
    if made.rules:
        _require_both_outcomes(made, fixture)
    return fixture


def _require_both_outcomes(made: Draft, fixture: Fixture) -> None:
    """A fixture for a bad answer must fail on that answer, and let some other one pass."""
    wanted, banned = made.rules["must say"], made.rules["must not say"]
    if wanted and banned and may_say(wanted, banned):
        raise InputError("what it must say holds what it must not say.", "Change one of them.")
    check = next(one for one in fixture.checks if one.name == CHECK)
    contexts = [CheckContext(fixture.input, text, Answer(text)) for text in made.bad_answers]
    if contexts and not any(check.test(one).passed is False for one in contexts):
        fix = "For must say, give words that it lacks. For must not say, copy words from it."
        raise InputError("the bad answer would pass it.", fix)


def _contradicts(decision: ReviewDecision, twin: Fixture) -> bool:
    if twin.paths:
        return decision.right_path not in twin.paths
    return decision.agree and twin.id == fixture_id(decision.ref)


def _already(what: str, twin: Fixture, decision: ReviewDecision) -> InputError:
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


def _require_only_added(suite: Suite, wanted: dict[str, str], drafts: Sequence[Draft]) -> None:
    try:
        found = {one.id: one.fingerprint for one in load_suite(suite.path).fixtures}
    except CleargateError:
        found = {}
    if found != wanted:
        path = place(appending.destination(suite)[0])
        raise InputError(
            f"nothing could be added to {path} as it is laid out, so it is as it was.",
            f"Put these in a new file, and add that to fixtures in {suite.path.name}:\n"
            + "".join(appending.as_yaml(one.fixture) for one in drafts),
        )
