"""Lets a person rewrite the text of new fixtures in their editor, before it is written."""

import os
import shlex
import subprocess
from dataclasses import replace
from pathlib import Path

import yaml

from cleargate.errors import InputError
from cleargate.files.text import read_text, write_output
from cleargate.monitor.review.appending import as_yaml
from cleargate.monitor.review.promotion import Promotion, preview
from cleargate.suite.load import Suite

_HEADING = "# Change any text, then save and close. Remove an entry to leave its fixture out.\n"
_KEPT = "Nothing was added to the suite. Your text is kept in that file, to copy from."


def edited_preview(suite: Suite, planned: Promotion) -> Promotion:
    """The promotion with the person's edits. If one cannot be used, none is."""
    suite.store.local.mkdir(parents=True, exist_ok=True)
    path = suite.store.local / f"promote-{os.getpid()}.yaml"
    entries = [as_yaml({one.ref: one.free_text}) for one in planned.drafts]
    write_output(path, "\n".join([_HEADING, *entries]).encode())
    _open_editor(path)
    edits = _read(path)
    if unknown := sorted(edits.keys() - {one.ref for one in planned.drafts}):
        raise InputError(f"{unknown[0]!r} is not among the new fixtures.", _KEPT, path)
    edited = (
        preview(suite, list(edits), edits) if edits else replace(planned, drafts=(), skipped={})
    )
    for ref, why in edited.skipped.items():
        raise InputError(f"{ref}: {why}", _KEPT, path)
    path.unlink()
    return replace(edited, skipped=planned.skipped)


def _open_editor(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    try:
        subprocess.run([*shlex.split(editor), str(path)], check=True)
    except (OSError, ValueError, subprocess.CalledProcessError):
        cause = f"the editor {editor!r} did not start, or failed, so nothing was written."
        raise InputError(cause, "Set EDITOR to an editor, such as nano.") from None


def _read(path: Path) -> dict[str, dict[str, str]]:
    try:
        entries = yaml.load(read_text(path), yaml.BaseLoader) or []  # every value stays text
        edits = {ref: dict(texts) for entry in entries for ref, texts in entry.items()}
        if all(isinstance(text, str) for texts in edits.values() for text in texts.values()):
            return edits
    except (yaml.YAMLError, AttributeError, TypeError, ValueError):
        pass
    raise InputError("this is no longer a YAML list of texts, as it was.", _KEPT, path)
