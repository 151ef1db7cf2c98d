import errno
import os

import pytest

from cleargate.credentials import Environment
from cleargate.errors import Outage
from cleargate.store import open_store
from cleargate.store.blobs import Folder
from tests.store.contract import HOSTILE, Contract, Note


class TestFolder(Contract):
    @pytest.fixture
    def blobs(self, tmp_path):
        return Folder(tmp_path / "store")


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


def test_no_suite_name_leaves_the_store(tmp_path):
    names = [name for name in HOSTILE if name]
    for name in names:
        store = open_store(tmp_path / "suite", name, Environment(tmp_path))
        store.put("notes", "a", Note())
        assert store.local.resolve().parent == tmp_path / "suite/.cleargate"
    assert len(files(tmp_path)) == len(files(tmp_path / "suite/.cleargate")) == len(names)


def test_a_full_disk_leaves_no_part_of_a_record(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    store = open_store(tmp_path, "shop", Environment(tmp_path))
    store.put("notes", "a", Note(text="kept"))
    with monkeypatch.context() as disk:
        disk.setattr(os, "fsync", full)
        with pytest.raises(Outage, match="cannot be written: No space left"):
            store.put("notes", "b", Note())
    assert files(tmp_path) == [".cleargate/shop/notes/a.json"]
    assert store.put("notes", "b", Note())


def test_a_store_that_cannot_be_read_is_not_an_empty_one(tmp_path):
    (tmp_path / ".cleargate").symlink_to(".cleargate")
    store = open_store(tmp_path, "shop", Environment(tmp_path))
    for read in (lambda: store.names("holds"), lambda: store.get("holds", "a", Note)):
        with pytest.raises(Outage, match="cannot be read"):
            read()
