"""Wraps functions of other libraries while users' code runs, and puts them back afterwards."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import update_wrapper
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Patch:
    module: str
    name: str
    """Of a function, or of a method after its class and a dot."""
    wrap: Callable[[Function], Function]


class Patches:
    """Uses may overlap. A module that is imported in the meantime is patched too."""

    def __init__(self, patches: Sequence[Patch]) -> None:
        self._patches = patches
        self._modules = {patch.module for patch in patches}
        self._undo: list[tuple[Any, str, Function, Function | None]] = []
        """Each wrapper's owner and name, the wrapper, and the function that it replaced."""
        self._users = 0
        self._lock = threading.RLock()

    @contextmanager
    def applied(self) -> Iterator[None]:
        with self._lock:
            self._users += 1
            if self._users == 1:
                sys.meta_path.insert(0, self)
                for name in self._modules & sys.modules.keys():
                    self.patch(name)
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore()

    def patch(self, module: str) -> None:
        with self._lock:
            for patch in self._patches:
                if self._users and patch.module == module:
                    self._apply(patch)

    def _apply(self, patch: Patch) -> None:
        module = sys.modules.get(patch.module)
        holder, _, name = patch.name.rpartition(".")
        owner = getattr(module, holder, None) if holder else module
        original = getattr(owner, name, None)
        if not isinstance(original, (FunctionType, BuiltinFunctionType)):  # absent, or a mock
            return
        wrapper = update_wrapper(patch.wrap(original), original)
        if not holder:
            wrapper.__module__ = patch.module  # pickle finds a function by its module and name
        self._undo.append((owner, name, wrapper, vars(owner).get(name)))
        setattr(owner, name, wrapper)

    def _restore(self) -> None:
        with suppress(ValueError):
            sys.meta_path.remove(self)
        while self._undo:
            owner, name, wrapper, original = self._undo.pop()
            if vars(owner).get(name) is not wrapper:  # users' code has wrapped it in turn
                continue
            if original is None:  # it was inherited
                delattr(owner, name)
            else:
                setattr(owner, name, original)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Python's import system calls this first."""
        if name not in self._modules:
            return None
        for finder in sys.meta_path:
            if finder is self or not hasattr(finder, "find_spec"):  # old ones have none
                continue
            if spec := finder.find_spec(name, path, target):
                spec.loader = _PatchingLoader(spec.loader, self)  # type: ignore[assignment]
                return spec
        return None


class _PatchingLoader:
    def __init__(self, loader: Any, patches: Patches) -> None:
        self._loader = loader
        self._patches = patches

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._patches.patch(module.__name__)
