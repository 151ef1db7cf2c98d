"""Two clones of one repository, which share a store. The shop shows one of them at a time."""

import shutil
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.team.shop import Shop, Version

_TESTS = ("cases", "false_block_rate", "check_edits")
_TRACKED = ("sources", "copy", "slash", *_TESTS)


@dataclass
class Clone:
    folder: Path
    files: dict = field(default_factory=dict)
    """The shop's settings, while the other clone is shown."""
    baselined: Version | None = None
    history: list[tuple[str, Version | None]] = field(default_factory=list)
    """Each state of baseline.json, as git would keep it."""
    added: dict[str, dict] = field(default_factory=dict)
    """The lines that `baseline --new` added, which git merges cleanly."""
    had: set[str] = field(default_factory=set)
    """The inputs that its suite has ever had a case for."""


class Clones:
    def __init__(self, shop: Shop) -> None:
        self.shop = shop
        self.here = Clone(shop.folder)
        self.there: Clone | None = None
        self.pushed: tuple[dict, str | None, Version | None] | None = None
        """The tests, the baseline and its version, as of the last deployment."""

    def switch(self) -> None:
        """Shows the other clone. It is made the first time, from this one."""
        shop, here = self.shop, self.here
        shop.save()
        here.files = {name: deepcopy(getattr(shop, name)) for name in _TRACKED}
        if self.there is None:
            self.there = deepcopy(here)
            self.there.folder = folder = here.folder.with_name("second")
            (here.folder / ".cleargate").mkdir(exist_ok=True)
            shutil.copytree(here.folder, folder, ignore=shutil.ignore_patterns(".cleargate"))
            (folder / ".cleargate").symlink_to(here.folder / ".cleargate")
        self.here, self.there = self.there, here
        shop.folder = self.here.folder
        for name, value in self.here.files.items():
            setattr(shop, name, deepcopy(value))

    def push(self, *, with_tests: bool) -> None:
        """A clone that only rolled back pushes its baseline, and git keeps the other's tests."""
        file = self.shop.folder / "baseline.json"
        tests = {name: deepcopy(getattr(self.shop, name)) for name in _TESTS}
        if self.pushed and not with_tests:
            tests = self.pushed[0]
        self.pushed = tests, file.read_text() if file.exists() else None, self.here.baselined

    def pull(self) -> None:
        """Takes the tests, the baseline and the prompts. The version being edited here stays."""
        if self.there:
            prompts = self.there.folder / "prompts"
            shutil.copytree(prompts, self.shop.folder / "prompts", dirs_exist_ok=True)
        if self.pushed is None:
            return
        tests, baseline, version = self.pushed
        for name, value in tests.items():
            setattr(self.shop, name, deepcopy(value))
        self.here.had |= self.shop.passable
        if baseline:
            (self.shop.folder / "baseline.json").write_text(baseline)
            self.here.baselined = version
            self.here.history.append((baseline, version))
