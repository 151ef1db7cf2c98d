"""Commands read as many files with many stored runs as with a few."""

import shutil

import pytest

from cleargate import evaluate
from cleargate.ledger import snapshot
from cleargate.store.blobs import Folder


def add_copies(office, count):
    """Of a BLOCKED run of v3, with its block."""
    run = evaluate(office.first, office.version(office.first, "v3", "A"))
    home = office.ledger.store.local
    for kind in ("runs", "blocks"):
        text = (home / kind / f"{run.run_id}.json").read_text()
        for number in range(count):
            id = f"{run.run_id[:-4]}{number:04x}"
            (home / kind / f"{id}.json").write_text(text.replace(run.run_id, id))


@pytest.mark.parametrize(
    "command",
    [
        ("deploy", "--prompt", "v2", "--dry-run"),
        ("deploy", "--dry-run", "--prompt", "v4"),
        ("status",),
        ("history",),
        ("run",),
    ],
    ids=" ".join,
)
def test_more_runs_need_no_more_reads(office, monkeypatch, command):
    evaluate(office.first, "v2")
    office.version(office.first, "v4")
    reads, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, key: reads.append(key) or read(self, key))
    counts = []
    for count in (20, 200):
        add_copies(office, count)
        office.cli(command[0], office.first, *command[1:])  # which writes the index
        reads.clear()
        office.cli(command[0], office.first, *command[1:])
        counts.append(len(reads))
    assert counts[1] <= counts[0] < 20


@pytest.mark.parametrize("fate", ["damaged", "deleted", "kept"])
def test_the_index_is_only_a_cache(office, fate):
    add_copies(office, 20)
    office.wrong.clear()
    evaluate(office.first, "v3")
    folder = office.ledger.store.local / "indexes"
    [index] = folder.iterdir()
    if fate == "damaged":
        index.write_text("{")
    elif fate == "deleted":
        shutil.rmtree(folder)
    assert "is BLOCKED by run" in office.cli("deploy", office.first, "--prompt", "v3").err


def test_a_large_run_is_indexed_at_once_so_that_no_command_reads_it_whole(office, monkeypatch):
    monkeypatch.setattr(snapshot, "_MOST_CALLS", 1)
    run = evaluate(office.first, "v2")
    reads, read = [], Folder.read
    monkeypatch.setattr(Folder, "read", lambda self, key: reads.append(key) or read(self, key))
    assert run.run_id in snapshot.Ledger(office.ledger.store).outlines
    assert reads
    assert not [key for key in reads if run.run_id in key]
