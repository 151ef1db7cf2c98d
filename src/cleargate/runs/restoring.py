"""Runs an older version's code, in a temporary copy of the project and in processes of its own.

In one process, two versions would share their libraries' settings. The copy has the files that the
old version read, and links to everything else.
"""

import asyncio
import os
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from shutil import copystat, rmtree
from typing import Any

from cleargate.application.code import code_files
from cleargate.application.hashes import (
    LARGE,
    MISSING,
    content_of,
    listing_hash,
    names_in,
    short_hash,
)
from cleargate.application.project import forget, project_of
from cleargate.application.variables import variable_in
from cleargate.application.worker import Start
from cleargate.application.workers import Workers
from cleargate.errors import CleargateError, Outage, Refusal, short_list
from cleargate.model.answer import Answer
from cleargate.model.identity import in_words
from cleargate.runs.copies import OldFiles, is_file
from cleargate.runs.identity import behaviour_of
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Restored, Suite, load_suite
from cleargate.targets.kinds import make_target
from cleargate.targets.protocol import Target, TargetSetup
from cleargate.targets.version_files import matching_files


def require_restorable(suite: Suite, old: OldFiles) -> None:
    """Raises Refusal if anything that the old version needs is known to be out of reach."""
    if names := list(filter(None, map(variable_in, old.changed))):
        cause = f"the variable {short_list(names)} has changed, and no variable's value is kept."
        raise Refusal(cause, "To have both values run, pass it in target.settings.")
    target = suite.spec.target
    for reference in filter(None, [target.script, target.auth]):
        files = map(suite.project.files.name_of, code_files(reference, suite.folder))
        if edited := [name for name in files if name in old.changed]:
            cause = f"{short_list(edited)} has changed, and {reference} runs only as it is today."
            raise Refusal(cause, "Keep it in a file of its own.")
    # Today's suite file may do as well as the old one. The identity will tell.
    needed = (name for name in old.changed if is_file(name) and name != suite.path.name)
    lost = [name for name in needed if old.hashes[name] != MISSING and old.content(name) is None]
    if lost:
        cause = f"neither the store nor git's history has {short_list(lost)} as it was."
        raise Refusal(cause, old.how_to_find())


class RestoredTarget:
    """An older version's target. It is copied and imported on first use: most runs never ask it."""

    def __init__(
        self,
        suite: Suite,
        old: OldFiles,
        as_it_was: Callable[[Suite], Suite],
        *,
        is_recorded: bool = True,
    ) -> None:
        """`as_it_was` gives a suite the old version's name, model and settings. A mixture of two
        versions was never recorded, so it has no identity to match."""
        self._is_recorded = is_recorded
        self._suite = suite
        self._old = old
        self._as_it_was = as_it_was
        self._events_checked = -1

    @property
    def setup(self) -> TargetSetup:
        return self._target.setup

    @property
    def suite(self) -> Suite:
        return self._copy

    def close(self) -> None:
        """Ends its processes. It needs no event loop."""
        if "_copy" in vars(self):
            self._copy.host.close()

    def prepare(self, fixture: Fixture) -> Any:
        return self._target.prepare(fixture)

    async def open(self, cache: Path | None) -> None:
        target = await asyncio.to_thread(lambda: self._target)
        await target.open(cache)

    async def answer(self, request: Any, number: int) -> Answer:
        answer = await self._target.answer(request, number)
        self._require_old_files_read()
        return answer

    async def aclose(self) -> None:
        if "_target" in vars(self):
            await self._target.aclose()

    @cached_property
    def _copy(self) -> Suite:
        """The old suite, in the copy."""
        suite = self._suite
        temporary = Path(tempfile.mkdtemp(prefix="cleargate-")).resolve()
        top = _top_folder(suite, self._old)
        copied_top = temporary / (top.name or "project")
        folder = copied_top / suite.folder.relative_to(top)
        weakref.finalize(self, _remove, temporary, folder)
        try:
            _copy_project(suite, self._old, top, copied_top)
        except OSError as error:
            cause = f"the old code cannot be copied to {temporary}: {error.strerror}."
            raise Outage(cause, "Free some space there.") from None
        copy = self._as_it_was(load_suite(folder / suite.path.name, **suite.changed))
        import_path = None if suite.interpreter else list(map(str, sys.path))
        start = Start(folder, import_path, (top, copied_top))
        host = Workers(project_of(folder), suite.interpreter or Path(sys.executable), start)
        restored = Restored(suite.folder, host)
        return replace(copy, environment=suite.environment, today=suite.today, restored=restored)

    @cached_property
    def _target(self) -> Target[Any]:
        """Raises Refusal unless what was put together is exactly what was recorded."""
        copy, then = self._copy, self._old.then
        try:
            self._restore_version_files()
            target = make_target(copy)
            now = behaviour_of(copy, target.setup, then) if self._is_recorded else then
            if changes := [*now.behaviour_changes(then), *now.location_changes(then)]:
                raise Refusal(f"{in_words(changes)} could not be restored.")
            self._require_old_files_read()
        except CleargateError as error:
            copy.host.close()
            where = error.where.replace(f"{copy.folder}/", "")
            cause = f"the old {where}: {error.cause}" if where else error.cause
            raise Refusal(cause, error.fix) from None
        return target

    def _restore_version_files(self) -> None:
        """Hides the version files that are newer than this version. Refuses a changed one that the
        code itself never read, as that may be a server's."""
        copy, old = self._copy, self._old
        if self._suite.path.name not in old.hashes:  # an older baseline does not list them
            return
        folders_read = {Path(name).parent for name in old.then.files}
        for pattern in copy.spec.target.version_files:
            for path in list(matching_files(copy.folder, pattern)):
                name = copy.host.project.files.name_of(path)
                is_newer = name not in old.hashes
                is_read = Path(name).parent in folders_read if is_newer else name in old.then.files
                if (is_newer or name in old.changed) and not is_read:
                    raise Refusal(f"{name} has changed, and something else than its code reads it.")
                if is_newer and path.is_symlink() and not _is_behind_link(path):
                    path.unlink()

    def files_read(self) -> dict[str, str]:
        """Returns the hashes of what its answers have loaded so far."""
        if "_copy" not in vars(self):
            return {}
        answers, _ = self._copy.host.project.files.loaded(())
        return answers

    def _require_old_files_read(self) -> None:
        """Raises Outage if the code reached today's files: by an absolute path, or after a move."""
        files = self._copy.host.project.files
        if files.events == self._events_checked:
            return
        if refused := files.seen.refused:
            raise Outage(f"the old code writes to {min(refused)}, by a path outside its copy.")
        today = {name: self._suite.folder / name for name in self._old.changed if is_file(name)}
        edited = {path.resolve(): name for name, path in today.items()}
        gone = {path.name for path in today.values() if not path.exists()}
        for path in list(files.paths):
            if name := edited.get(path.resolve()):
                raise Outage(f"the old code read today's {name}, by a path outside its copy.")
            name = files.name_of(path)
            if path.name in gone and name not in self._old.hashes and path.is_file():
                raise Outage(f"the old code read today's {name}, in place of one that has moved.")
        self._events_checked = files.events


def _is_behind_link(path: Path) -> bool:
    """Whether the path leads out of the copy before its last part."""
    return path.parent.resolve() != Path(os.path.normpath(path.parent))


def _remove(temporary: Path, folder: Path) -> None:
    forget(folder)
    rmtree(temporary, ignore_errors=True)


def _paths(suite: Suite, old: OldFiles) -> dict[str, Path]:
    names = (name for name in old.hashes if variable_in(name) is None)
    return {name: Path(os.path.normpath(suite.folder / name)) for name in names}


def _top_folder(suite: Suite, old: OldFiles) -> Path:
    folders = (path.parent for path in _paths(suite, old).values())
    return Path(os.path.commonpath([suite.project.files.root, *folders]))


def _copy_project(suite: Suite, old: OldFiles, top: Path, copy: Path) -> None:
    paths = _paths(suite, old)
    contents = {}
    absent: set[Path] = set()
    unchanged: set[Path] = set()
    for name, path in paths.items():
        if not is_file(name):
            absent.update(_added_since(path, old.hashes[name], set(paths.values())))
        elif old.hashes[name] == MISSING:
            absent.add(path)
        elif name in old.changed and (content := old.content(name)) is not None:
            contents[path] = content
        elif _is_small_file(path) and short_hash(path) == old.hashes[name]:
            unchanged.add(path)  # code that resolved a link would find itself outside the copy
    contents.setdefault(suite.path, suite.path.read_bytes())
    inside = [*paths.values(), suite.path, Path.cwd() / "*"]
    folders = {folder for path in inside for folder in path.parents if folder.is_relative_to(top)}
    for folder in sorted(folders - absent):
        (copy / folder.relative_to(top)).mkdir(parents=True, exist_ok=True)
        if not folder.is_dir():
            continue
        for path in folder.iterdir():
            if path in folders or path in contents or path in absent:
                continue
            file = copy / path.relative_to(top)
            if path in unchanged:
                file.write_bytes(content_of(path))
                copystat(path, file)
            elif path.name != "__pycache__":
                file.symlink_to(path)
    for path, content in contents.items():
        file = copy / path.relative_to(top)
        file.write_bytes(content)
        if path.is_file():
            file.chmod(path.stat().st_mode)


def _is_small_file(path: Path) -> bool:
    """A database's latest rows may be in a log beside it, so it is copied when it is opened."""
    return path.is_file() and path.stat().st_size <= LARGE and not Path(f"{path}-wal").exists()


def _added_since(listing: Path, then: str, known: set[Path]) -> Iterator[Path]:
    """Yields what a listed folder may have gained: all of its kind that the code never read."""
    names = names_in(listing.parent)
    if listing_hash(names, listing.name) == then:
        return
    folders = {folder for path in known for folder in path.parents}
    for name in names:
        path = listing.parent / name
        if name.endswith(("/", listing.name[1:])) and path not in known and path not in folders:
            yield path
