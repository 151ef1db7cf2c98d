"""Erases one text, such as a customer's name, from everything that the store holds of a suite."""

import gzip
import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cleargate.erasure.eraser import Eraser
from cleargate.errors import CleargateError, InputError, Refusal
from cleargate.files.columns import with_texts
from cleargate.files.text import read_text
from cleargate.ledger import Ledger, kinds
from cleargate.ledger.snapshot import INDEXES
from cleargate.model.release import Erasure, person, remark
from cleargate.model.value import value_class
from cleargate.runs.stored_draws import AS_JSON, ATTACHMENTS
from cleargate.store import Store
from cleargate.suite.load import Suite
from cleargate.suite.prompt_versions import KIND as PROMPTS

SHORTEST = 4
CACHES = ("cache", "briefs-1", "pytest")
"""Folders on this machine that are safe to delete."""
_NOT_RECORDS = (*CACHES, "journals", "prefect")
_SHA_256 = re.compile(r"[0-9a-f]{64}")
_LARGEST = 200_000_000  # bytes of a suite's file that is searched


@value_class
class Forgotten:
    erasure: Erasure
    still_in: list[Path]
    """The suite's own files that hold the text. They are the user's to edit."""
    prompts: list[str]
    """The versions of a `prompt_file` that held it. Only git can restore them now."""


def forget(suite: Suite, text: str, by: str, reason: str, *, dry_run: bool = False) -> Forgotten:
    """Erases the text from the store. Repeating it finishes an attempt that was cut short."""
    text = text.strip()
    if not by.strip() or not any(map(str.isalnum, reason)):
        fix = 'Add --by "Your Name" --reason "who asked, and when".'
        raise InputError("an erasure needs a name and a reason.", fix)
    if len(text) < SHORTEST:
        cause = f"--text has under {SHORTEST} characters, so it would erase parts of other words."
        raise InputError(cause, "Give a whole name, address or number.")
    by, store, eraser = person(by), suite.store, Eraser(text)
    _require_no_name(suite, eraser)
    changed = 0
    prompts = []
    for kind, file, erased in _changes(store, eraser):
        changed += 1
        if kind == PROMPTS:
            prompts.append(file.removesuffix(".json"))
        if dry_run:
            continue
        if erased is None:
            store.remove(kind, file)
        else:
            store.overwrite(kind, file, erased)
    why = eraser.from_text(remark(reason))
    now = datetime.now(UTC)
    erasure = Erasure(kind="forget", at=now, by=eraser.from_text(by), reason=why, files=changed)
    if not dry_run:
        _clear_this_machine(store, eraser)
        drop_indexes(store)
        store.put(kinds.ERASURES, store.next_id(kinds.ERASURES), erasure)
    return Forgotten(erasure, list(_suite_files_with(suite, eraser)), prompts)


def _require_no_name(suite: Suite, eraser: Eraser) -> None:
    """Refuses a text in a name by which records are matched, as erasing it could lose a block."""
    names = {suite.name, *suite.spec.checks}
    for run in Ledger(suite.store).runs:
        identity = run.fingerprints
        names |= {run.prompt_version or "", identity.model or "", *identity.checks}
        names |= {*identity.behaviour, *identity.files, *identity.check_files}
    with suppress(CleargateError):  # a broken fixture must not delay an erasure
        names |= {name for case in suite.fixtures for name in case.check_names}
        names |= {case.dataset_name or "" for case in suite.fixtures}
    for name in sorted(names):
        if eraser.finds(name):
            cause = f"that text is part of {name!r}, a name by which the records are matched."
            raise Refusal(cause, "Give a longer text.")


def _changes(store: Store, eraser: Eraser) -> Iterator[tuple[str, str, bytes | None]]:
    """Yields each file that holds the text, with its new content, or None if it must go."""
    attachments: set[str] = set()
    for kind, file in store.every_file():
        if kind.split("/")[0] in (*_NOT_RECORDS, INDEXES, ATTACHMENTS):
            continue
        data = store.get_bytes(kind, file) or b""
        try:
            erased = _erased(file, data, eraser, attachments)
        except (ValueError, OSError, pa.ArrowException):  # it is damaged, and stays so
            text = data.decode(errors="replace")
            erased = eraser.from_text(text).encode() if eraser.finds(text) else None
        if erased is not None:
            yield kind, file, erased
    for file in store.files(ATTACHMENTS):
        data = store.get_bytes(ATTACHMENTS, file) or b""
        if file in attachments or eraser.finds(data.decode(errors="replace")):
            yield ATTACHMENTS, file, None


def _erased(file: str, data: bytes, eraser: Eraser, attachments: set[str]) -> bytes | None:
    """Returns the file's new content, or None if it does not hold the text.

    The hashes of the attachments of an input that does hold it are added to `attachments`.
    """
    if not file.endswith(".parquet"):
        text = data.decode()
        erased = eraser.from_json(text)
        return None if erased is text else erased.encode()

    def rewrite(column: str, cell: str) -> str:
        if column not in AS_JSON:
            return eraser.from_text(cell)
        erased = eraser.from_json(cell, numbers=column != "values")
        if column == "input" and erased is not cell:
            attachments.update(_SHA_256.findall(cell))
        return erased

    table = read_table(data)
    erased_table = with_texts(table, rewrite)
    return None if erased_table is table else table_bytes(erased_table)


def drop_indexes(store: Store) -> None:
    """Discards the indexes, which copy records and so could bring back what was taken out."""
    for name in store.names(INDEXES):
        store.discard(INDEXES, name)


def _clear_this_machine(store: Store, eraser: Eraser) -> None:
    for name in CACHES:
        shutil.rmtree(store.local / name, ignore_errors=True)
    for path in (*store.local.glob("journals/*.jsonl"), *store.local.glob("promote-*.yaml")):
        if eraser.finds(path.read_text(errors="replace")):
            path.unlink(missing_ok=True)


def _suite_files_with(suite: Suite, eraser: Eraser) -> Iterator[Path]:
    """Yields the files that hold the text, of those in the suite's folder or named by it."""
    spec = suite.spec
    named = [*spec.fixtures, *(dataset.file for dataset in spec.datasets), spec.baseline]
    named.append(spec.target.prompt_file)
    if spec.drift:
        named.append(spec.drift.executions)
    paths = {suite.folder / name for name in named if isinstance(name, str)}
    paths.update(_files_under(suite.folder, skipping=suite.store.local))
    for path in sorted({path.resolve() for path in paths if path.is_file()}):
        with suppress(CleargateError, OSError, EOFError, zipfile.BadZipFile, pa.ArrowException):
            if path.stat().st_size <= _LARGEST and any(map(eraser.finds, _texts_in(path))):
                yield path


def _files_under(folder: Path, skipping: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_file():
            yield path
        elif path.is_dir() and not (path.is_symlink() or path.name.startswith((".", "__"))):
            is_installed = path.name == "node_modules" or (path / "pyvenv.cfg").exists()
            if not is_installed and path.resolve() != skipping.resolve():
                yield from _files_under(path, skipping)


def _texts_in(path: Path) -> Iterator[str]:
    if path.suffix == ".parquet":
        yield from (str(column.to_pylist()) for column in read_table(path.read_bytes()).columns)
    elif path.suffix == ".gz":
        with gzip.open(path, "rt", errors="replace") as lines:
            yield from lines
    elif zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = (member for member in archive.infolist() if member.file_size <= _LARGEST)
            yield from (archive.read(member).decode(errors="replace") for member in members)
    else:
        yield read_text(path)


def read_table(data: bytes) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(data)).read()


def table_bytes(table: pa.Table) -> bytes:
    """Returns the table as a new Parquet file, so that its statistics hold no old value either."""
    file = io.BytesIO()
    pq.write_table(table, file, compression="zstd")
    return file.getvalue()
