"""Each answer of a run in progress, written as it arrives, so that none is paid for twice."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import TypeAdapter

from cleargate.errors import Refusal
from cleargate.files.text import write_whole
from cleargate.gate.draws import Key, Side
from cleargate.model.answer import Answer
from cleargate.model.identity import in_words
from cleargate.model.record import FORMAT, new_id, require_format, time_of
from cleargate.redaction import has_hidden_part, seal_json, unseal_json
from cleargate.store.blobs import unwritable

_PREFIXES: dict[Side, str] = {
    "control": "\x1fcontrol ",
    "baseline": "\x1fbaseline ",
    "candidate": "",
}
"""A line gives a draw's side by what stands before its fixture's id."""
_NAMES = f"{'[0-9]' * 8}T{'[0-9]' * 12}-*.jsonl"


@cache
def _line() -> TypeAdapter[tuple[str, int, Answer]]:
    return TypeAdapter(tuple[str, int, Answer])


class NotResumable(Refusal):
    """The only unfinished runs are of something else."""


class Journal:
    """A line of JSON that says what is being run, then a line for each answer, and one whenever
    the target's code has loaded more files.

    A lock that dies with the process keeps one run from resuming another that is still going.
    """

    def __init__(self, path: Path, lock: BaseFileLock) -> None:
        self.answers = dict(_answers(path))
        """What an earlier attempt left."""
        self.files = _files(path)
        """The hashes of the files that gave those answers."""
        self.used = bool(self.answers)
        self.outlasts_run = False
        """It is kept although its run finished, as that run is a part of something larger."""
        self.name = path.stem
        self._path = path
        self._lock = lock
        self._file = path.open("ab", buffering=0)

    @classmethod
    def start(cls, folder: Path, about: dict[str, Any]) -> "Journal":
        path = folder / f"{new_id()}.jsonl"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = _lock(path)
            lock.acquire()
            write_whole(path, seal_json(json.dumps({"format": FORMAT, "about": about})).encode())
            return cls(path, lock)
        except OSError as error:
            raise unwritable(folder, error) from None

    @classmethod
    def resume(
        cls, folder: Path, kind: str, changes: Callable[[dict[str, Any]], list[str]]
    ) -> "Journal | None":
        """Returns the newest unfinished run with no `changes`. Refuses if there are only others."""
        differences = []
        for path in sorted(folder.glob(_NAMES), reverse=True):
            lock = _lock(path)
            with suppress(Timeout, FileNotFoundError):
                lock.acquire(blocking=False)
                try:
                    earlier = _about(path)
                    if earlier.get("kind") == kind:
                        differences.append(changes(earlier | {"files": _files(path)}))
                        if not differences[-1]:
                            return cls(path, lock)
                except BaseException:
                    lock.release()
                    raise
                lock.release()
        if differences:
            raise NotResumable(
                f"the unfinished run cannot be resumed: {in_words(differences[0])} changed since.",
                "Undo the change and repeat that run's options, or start again without --resume.",
            )
        return None

    @property
    def started_at(self) -> datetime:
        """When the first attempt started."""
        return time_of(self.name)

    def add(self, key: Key, answer: Answer) -> None:
        self.used = True
        line = (_PREFIXES[key.side] + key.fixture, key.number, answer)
        self._append(seal_json(_line().dump_json(line, exclude_defaults=True).decode()))

    def add_files(self, files: dict[str, str]) -> None:
        self._append(json.dumps({"files": files}))

    def _append(self, line: str) -> None:
        # The line break comes first, so that a torn line can never swallow the next one.
        data = b"\n" + line.encode()
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise unwritable(self._path.parent, error) from None

    def close(self, *, finished: bool) -> None:
        """Closes the file, and removes it unless it has answers that a later attempt may want."""
        self._file.close()
        if self.used and (self.outlasts_run or not finished):
            self._lock.release()
        else:
            self.remove()

    def remove(self) -> None:
        self._path.unlink(missing_ok=True)
        self._lock.release()
        with suppress(OSError):
            Path(self._lock.lock_file).unlink()


def unfinished(folder: Path) -> Iterator[dict[str, Any]]:
    """Yields what each unfinished run is about, newest first."""
    for path in sorted(folder.glob(_NAMES), reverse=True):
        with suppress(FileNotFoundError):
            yield _about(path)


def _lock(path: Path) -> BaseFileLock:
    return FileLock(path.with_suffix(".lock"), thread_local=False)


def _about(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            head = json.loads(unseal_json(file.readline().decode()))
            require_format(head["format"], path)
            return dict(head["about"])
        except (ValueError, KeyError, TypeError):
            return {}


def _answers(path: Path) -> Iterator[tuple[Key, Answer]]:
    with path.open("rb") as file:
        file.readline()
        for line in file:
            with suppress(ValueError):  # torn by a kill or a full disk: it is asked again
                text = unseal_json(line.decode())
                name, number, answer = _line().validate_json(text)
                side = next(side for side, prefix in _PREFIXES.items() if name.startswith(prefix))
                if not has_hidden_part(text):
                    yield Key(name.removeprefix(_PREFIXES[side]), number, side), answer


def _files(path: Path) -> dict[str, str]:
    """Returns the hashes in the last line of files, as each such line has all of them so far."""
    files = _about(path).get("files", {})
    with path.open("rb") as file:
        for line in file:
            if line.startswith(b'{"files"'):
                with suppress(ValueError):
                    files = json.loads(line)["files"]
    return dict(files)
