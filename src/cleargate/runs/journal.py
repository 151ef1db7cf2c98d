"""Each answer of a run in progress, written as it arrives, so that none is paid for twice."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from cleargate.errors import Refusal
from cleargate.files.text import write_whole
from cleargate.model.answer import Answer
from cleargate.model.record import FORMAT, new_id, require_format, time_of
from cleargate.store.blobs import unwritable

Key = tuple[str, int]
"""A fixture's id and a draw's number."""
_NAMES = f"{'[0-9]' * 8}T{'[0-9]' * 12}-*.jsonl"


@cache
def _line() -> TypeAdapter[tuple[str, int, Answer]]:
    return TypeAdapter(tuple[str, int, Answer])


class Journal:
    """A line of JSON that says what is being run, then a line for each answer.

    A lock that dies with the process keeps one run from resuming another that is still going.
    """

    def __init__(self, path: Path, lock: BaseFileLock, answers: dict[Key, Answer]) -> None:
        self.answers = answers
        """What an earlier attempt left."""
        self.used = bool(answers)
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
            write_whole(path, json.dumps({"format": FORMAT, "about": about}).encode())
            return cls(path, lock, {})
        except OSError as error:
            raise unwritable(folder, error) from None

    @classmethod
    def resume(cls, folder: Path, about: dict[str, Any]) -> "Journal | None":
        """The newest unfinished run of the same thing. Refuses if there are only others."""
        differences = []
        for path in sorted(folder.glob(_NAMES), reverse=True):
            lock = _lock(path)
            with suppress(Timeout, FileNotFoundError):
                lock.acquire(blocking=False)
                try:
                    earlier = _about(path)
                    if earlier == about:
                        return cls(path, lock, dict(_answers(path)))
                except BaseException:
                    lock.release()
                    raise
                lock.release()
                if earlier.get("kind") == about["kind"]:
                    differences.append([name for name in about if about[name] != earlier.get(name)])
        if differences:
            raise Refusal(
                f"the unfinished run cannot be resumed: its {' and '.join(differences[0])} "
                f"{'is' if len(differences[0]) == 1 else 'are'} not the same any more.",
                "Undo the change and repeat that run's options, or run afresh without --resume.",
            )
        return None

    @property
    def started_at(self) -> datetime:
        """Of the first attempt."""
        return time_of(self.name)

    def add(self, key: Key, answer: Answer) -> None:
        # The line break comes first, so that a torn line can never swallow the next one.
        data = b"\n" + _line().dump_json((*key, answer), exclude_defaults=True)
        self.used = True
        try:
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise unwritable(self._path.parent, error) from None

    def close(self, *, keep: bool) -> None:
        self._file.close()
        if not keep:
            self._path.unlink(missing_ok=True)
        self._lock.release()
        if not keep:
            with suppress(OSError):
                Path(self._lock.lock_file).unlink()


def unfinished(folder: Path) -> Iterator[dict[str, Any]]:
    """What each unfinished run is about, newest first."""
    for path in sorted(folder.glob(_NAMES), reverse=True):
        with suppress(FileNotFoundError):
            yield _about(path)


def _lock(path: Path) -> BaseFileLock:
    return FileLock(path.with_suffix(".lock"), thread_local=False)


def _about(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            head = json.loads(file.readline())
            require_format(head["format"], path)
            return dict(head["about"])
        except (ValueError, KeyError, TypeError):
            return {}


def _answers(path: Path) -> Iterator[tuple[Key, Answer]]:
    with path.open("rb") as file:
        file.readline()
        for line in file:
            with suppress(ValidationError):  # torn by a kill or a full disk: it is asked again
                fixture, number, answer = _line().validate_json(line)
                yield (fixture, number), answer
