"""Holes that the gate once had, to show that the search can fail. Each is a list of patches."""

from contextlib import nullcontext

from cleargate.application.loaded_files import LoadedFiles
from cleargate.gate.datasets import DatasetScores, RowsTest
from cleargate.gate.grades import Marks
from cleargate.ledger import Ledger, writing
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity
from cleargate.release import advice, blocks, open_blocks, shipping, steps
from cleargate.runs import filling

_behaviour_changes = Identity.behaviour_changes
_append = writing.append
_recovered = blocks._Review._recovered


def _nothing(*_):
    return ()


def _spelling_counts(self, other):
    changes = _behaviour_changes(self, other)
    return changes if self.target == other.target else [*changes, "target"]


def _any_edit_lifts(version, identity, candidate):
    return not candidate.plan.current.changes(identity)


def _only_fixtures_recover(self, failure, fall):
    return fall.tries is not None and _recovered(self, failure, fall)


def _append_whatever_came(ledger, deployment, baseline):
    return _append(Ledger(ledger.store), deployment, baseline)


FAULTS = {
    "stale-clone": [(shipping, "_of_unseen_tests", _nothing)],
    "race": [(writing, "append", _append_whatever_came)],
    "late-baseline": [(steps, "while_live", lambda *_: nullcontext())],
    "bad-way-back": [(advice, "_passes", lambda *_, **__: True)],
    "unseen-files": [(LoadedFiles, "loaded", lambda self, code: ({}, {}))],
    "merged-entries": [(Baseline, "owns", lambda self, entry: True)],
    "own-baseline": [(blocks, "unshared_failures", _nothing)],
    "slash": [(Identity, "behaviour_changes", _spelling_counts)],
    "edits-lift-blocks": [(open_blocks, "_is_against", _any_edit_lifts)],
    "edited-check": [(filling, "lacking_cases", _nothing), (Marks, "uncompared", _nothing)],
    "added-rows": [
        (RowsTest, "lacking", _nothing),
        (RowsTest, "uncompared", _nothing),
        (DatasetScores, "uncompared", _nothing),
    ],
    "lasting-incident": [(blocks._Review, "_recovered", _only_fixtures_recover)],
}
