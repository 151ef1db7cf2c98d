"""Providers and kinds of check that other packages add. Finding one is slow, so ask only for a
name that is not built in."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cleargate.application.code import describe
from cleargate.errors import InputError
from cleargate.model.value import value_class

PROVIDER_GROUP = "cleargate.providers"
CHECK_GROUP = "cleargate.checks"


@value_class
class Plugin:
    name: str
    release: str
    """Its package and that package's version, such as `acme-models 1.2`."""
    value: Any
    """What the entry point names."""

    def unusable(self, why: str, fix: str) -> InputError:
        return InputError(f"the plugin {self.name!r} of {self.release} {why}.", fix)


@contextmanager
def as_invalid_value() -> Iterator[None]:
    """Inside a section's validator, gives a plugin's error the place in the user's file."""
    try:
        yield
    except InputError as error:
        raise ValueError(f"cannot be used: {error.cause.removesuffix('.')}\n{error.fix}") from None


@cache
def find_plugin(group: str, name: str) -> Plugin | None:
    """Returns the plugin, imported; None if no installed package has one of this name."""
    from importlib.metadata import entry_points

    entries = entry_points(group=group, name=name)
    by_release = {
        f"{entry.dist.name} {entry.dist.version}": entry for entry in entries if entry.dist
    }
    if not by_release:
        return None
    if len(by_release) > 1:
        cause = f"the plugin {name!r} is in both {' and '.join(sorted(by_release))}."
        raise InputError(cause, "Uninstall one of them.")
    [(release, entry)] = by_release.items()
    try:
        return Plugin(name, release, entry.load())
    except (Exception, SystemExit) as error:
        cause = f"the plugin {name!r} of {release} fails to import {entry.value}: {describe(error)}"
        raise InputError(cause, "Upgrade that package, or install what it imports.") from None
