"""Recovers a baseline with no calls: from the store's copy, a git conflict, or stored answers."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from cleargate.errors import CleargateError, InputError, Refusal
from cleargate.files.git import CONFLICT, git
from cleargate.files.text import read_text
from cleargate.gate.draws import Draws, Key
from cleargate.gate.entries import entries_of
from cleargate.gate.result import Verdict
from cleargate.ledger import Ledger
from cleargate.ledger.kinds import RUNS
from cleargate.model.baseline import MOST_FOLLOWED, Acceptance, Baseline
from cleargate.model.release import Deployment, remark
from cleargate.release.actor import actor
from cleargate.runs.baseline_file import parse_baseline, readable_baseline, write_baseline
from cleargate.runs.checkout import unseen_entries
from cleargate.runs.driver import validate_contract
from cleargate.runs.identity import identify
from cleargate.runs.options import Options
from cleargate.runs.plan import build_prompts, load_fixtures
from cleargate.runs.run import Run
from cleargate.runs.stored_draws import has_draws, stored_answers
from cleargate.suite.load import Suite
from cleargate.targets.kinds import make_target

_HUNK = re.compile(
    r"^<{7}[^\n]*\n(.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\n(.*?)^>{7}[^\n]*\n?", re.MULTILINE | re.DOTALL
)
_LAST_COMMA = re.compile(r",(\n *[}\]])")


def restore_baseline(suite: Suite, accept: str | None) -> Baseline:
    """Writes the store's copy of the live version's baseline, and returns it.

    Tests that this checkout never had would then look as if someone had removed them on purpose.
    """
    baseline = Ledger(suite.store).live_baseline
    if baseline is None:
        fix = "Restore the file from git; or set CLEARGATE_STORE to the team's store."
        raise Refusal("the store has no baseline of a live version.", fix, str(suite.store.blobs))
    if unseen := unseen_entries(baseline, suite, _baselines_in_file(suite)):
        cause = f"the live version's baseline has what this checkout lacks: {unseen}."
        if accept is None:
            fix = 'Pull. If that was never pushed, and is lost, add --accept "the reason".'
            raise Refusal(cause, fix, suite.baseline_path)
        lost = (f"This is given up: {unseen}.",)
        acceptance = Acceptance(None, remark(accept), lost, datetime.now(UTC), by=actor(suite))
        baseline = baseline.model_copy(update={"accepted": (*baseline.accepted, acceptance)})
    write_baseline(suite, baseline)
    return baseline


def _baselines_in_file(suite: Suite) -> list[Baseline]:
    """Returns both sides of a conflict, or else the file's baseline if that can be read."""
    if sides := _sides(suite):
        return sides
    baseline = readable_baseline(suite)
    return [baseline] if baseline else []


def merge_baseline(suite: Suite) -> Baseline:
    """Resolves git's conflict in the file, and returns the result.

    One side is kept whole, as counts mean nothing beside another version's. The other side only
    adds the cases that it drew on the same version.
    """
    sides = _sides(suite)
    if not sides:
        raise InputError("there is no conflict to resolve.", "", suite.baseline_path)
    ledger = Ledger(suite.store)
    kept, other = sorted(sides, key=lambda side: _preference(side, suite, ledger), reverse=True)
    entries = dict(kept.fixtures)
    added_runs = kept.added_runs
    if _is_same_test(kept, other):
        for id, entry in other.fixtures.items():
            if id not in entries and other.owns(entry):
                entries[id] = entry
                if entry.drawn_on:
                    entries[id] = replace(entry, drawn_on=kept.stamp(entry))
        added_runs = tuple(sorted({*kept.added_runs, *other.added_runs}))
    # It has seen whatever either side had.
    follows = {*kept.follows, *other.follows, *other.drawn_in} - {kept.run_id, *added_runs}
    update = {
        "fixtures": entries,
        "added_runs": added_runs,
        "follows": tuple(sorted(follows))[-MOST_FOLLOWED:],
        "versions": other.versions | kept.versions,
    }
    merged = kept.model_copy(update=update)
    write_baseline(suite, merged)
    return merged


def _preference(side: Baseline, suite: Suite, ledger: Ledger) -> tuple[bool, bool, str]:
    """Returns a key by which the live version's side is best. Next is one that is not of the
    version in the working tree, so that this is compared with it. Then the newer one."""
    live = ledger.live
    is_live = bool(live and live.is_named(side.prompt_version, side.fingerprints))
    is_other = True
    with suppress(CleargateError):  # the suite's other files may be in conflict too
        current = identify(suite, make_target(suite).setup)
        is_other = bool(current.behaviour_changes(side.fingerprints, side.prompt_version))
    return is_live, is_other, side.run_id


def _is_same_test(kept: Baseline, other: Baseline) -> bool:
    first, second = kept.fingerprints, other.fingerprints
    judged_alike = (first.contracts, first.checks) == (second.contracts, second.checks)
    return judged_alike and not first.behaviour_changes(second)


def _sides(suite: Suite) -> list[Baseline]:
    """Returns both branches' baselines; none if the file has no conflict.

    During a merge git has each whole. Once the markers are committed, the lines that git merged
    cleanly are on both sides, and each entry's stamp tells whose it is.
    """
    path = suite.baseline_path
    text = read_text(path) if path.exists() else ""
    if not CONFLICT.search(text):
        return []
    sides = []
    for stage, group in (("2", r"\1"), ("3", r"\2")):
        whole = git(path.parent, "show", f":{stage}:./{path.name}")
        side = whole or _LAST_COMMA.sub(r"\1", _HUNK.sub(group, text))
        sides.append(parse_baseline(side, path))
    return sides


def rebuilt_baseline(
    suite: Suite, deployment: Deployment, replaced: Baseline | None
) -> Baseline | None:
    """Returns the deployment's baseline, made again from its stored answers under today's checks;
    or None if the store has none that fit.

    A rollback needs this where the store has no copy of the file, as for older deployments.
    """
    run = _source_run(suite, deployment)
    if run is None:
        return None
    suite = replace(suite, today=run.today or suite.today)
    plan = build_prompts(replace(load_fixtures(suite, Options(kind="baseline")), baseline=None))
    stored = stored_answers(suite.store, run.run_id, plan.fixtures)
    answers = {Key(id, number): answer for (id, number), answer in stored.items()}
    drawn = {
        id: draws
        for id, draws in validate_contract(plan, answers, Draws()).candidate.items()
        if not any(draw.error for draw in draws)
    }
    if not drawn:
        return None
    now = plan.current.identity
    identity = replace(
        run.fingerprints,
        contracts=now.contracts,
        checks=now.checks,
        fixtures=now.fixtures,
        gate=now.gate,
    )
    if not plan.current.behaviour_changes(run.fingerprints, run.prompt_version):
        identity = plan.current.beside(run.fingerprints)  # an older identity says less
    origin = replaced.origin if replaced else None
    baseline = Baseline(
        suite=suite.name,
        prompt_version=run.prompt_version,
        recorded_at=run.started_at.replace(microsecond=0),
        run_id=run.run_id,
        fingerprints=identity,
        answered_by=run.usage.answered_by,
        versions=replaced.versions if replaced else {},
        origin=origin or f"{suite.name}/{run.run_id}",
        behaviour=identity.key,
        prompt_text=suite.prompt_text,
        application=run.application,
        fixtures={},
    )
    # Only the draws that all of a kind got: the extra ones were asked for because of misses.
    least: dict[bool, int] = {}
    for id, draws in drawn.items():
        is_row = bool(plan.fixtures[id].dataset)
        least[is_row] = min(least.get(is_row, len(draws)), len(draws))
    cases = [plan.fixtures[id] for id in drawn]
    first = {case.id: drawn[case.id][: least[bool(case.dataset)]] for case in cases}
    for id, entry in entries_of(cases, first, plan.gate.watched).items():
        stamp = None if entry.flawless else baseline.stamp(entry)
        baseline.fixtures[id] = replace(entry, drawn_on=stamp)
    return baseline


def _source_run(suite: Suite, deployment: Deployment) -> Run | None:
    """Returns the run behind its last baseline that was in use, or else the one it shipped on.

    Not one that was overridden: its failures would become known ones, which nobody accepted.
    """
    run_ids = [deployment.run_id]
    for outline in Ledger(suite.store).runs:
        used = outline.baseline
        if used and deployment.is_named(used.prompt_version, used.fingerprints):
            run_ids.insert(0, used.run_id)
            break
    for run_id in run_ids:
        if not (run_id and has_draws(suite.store, run_id)):
            continue
        run = suite.store.get(RUNS, run_id, Run)
        if run and (run.kind == "baseline" or run.verdict is Verdict.CLEAR):
            return run
    return None
