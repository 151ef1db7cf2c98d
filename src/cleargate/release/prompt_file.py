"""Puts an older version's text back into a `prompt_file`."""

from contextlib import suppress
from pathlib import Path

from cleargate.errors import InputError
from cleargate.files.text import encoding_of, read_bytes, read_text, write_output
from cleargate.model.baseline import PromptText
from cleargate.model.fingerprint import sha256
from cleargate.model.release import Deployment
from cleargate.suite.load import Suite
from cleargate.suite.prompt_versions import KIND, earlier_text
from cleargate.targets.version_files import version_hashes


def restore_text(suite: Suite, earlier: Deployment) -> str | None:
    """Returns the version that the file held, if it held another. The store keeps that text."""
    path, version = suite.prompt_path, earlier.version
    assert path
    now = None
    with suppress(InputError):
        now = suite.text_in_prompt_file()
    if now and now.version == version:
        return None
    try:
        old = earlier_text(version, path, suite.baseline_path, suite.store)
    except InputError:
        commit = (
            f" (commit {earlier.commit[:12]})" if earlier.commit and earlier.was_committed else ""
        )
        cause = f"the store has lost the text of {version}, or part of it was erased."
        raise InputError(
            cause, f"Restore it from git{commit}. Then repeat this command.", path
        ) from None
    whole = "\n".join(filter(None, [old.whole, version_hashes(suite)]))
    if earlier.prompt_sha256 not in (None, sha256(whole)):
        cause = f"the version_files of {version} have changed since it was live."
        raise InputError(cause, "Restore them from git. Then repeat this command.", suite.path)
    # Only files that the prompt names today are written, whatever a stored record says.
    if old.name != path.name or not old.included.keys() <= (now.included.keys() if now else set()):
        cause = f"version {version} was in other files than today's text is."
        raise InputError(cause, "Restore it and those files from git.", path)
    if now is None and path.exists():  # a broken template may be someone's work in progress
        now = PromptText.of(path.name, read_text(path), {})
    if now:
        suite.store.put(KIND, now.version, now)
    _write(path, old.text)
    for name, text in old.included_texts.items():
        _write(path.parent / name, text)
    return now.version if now else None


def _write(path: Path, text: str) -> None:
    """With the line ends and the permissions that the file has."""
    path = path.resolve()
    if not path.exists():
        write_output(path, text)
        return
    data, mode = read_bytes(path), path.stat().st_mode
    encoding = encoding_of(data)
    text = text.replace("\n", "\r\n") if "\r\n" in data.decode(encoding, "replace") else text
    write_output(path, text.encode(encoding if encoding.startswith("utf") else "utf_8"))
    path.chmod(mode)
