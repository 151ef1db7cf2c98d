"""Makes a suite's files select a version: by `target.prompt`, or the text in `prompt_file`."""

import json
import re
from contextlib import suppress
from pathlib import Path

import yaml

from cleargate.errors import InputError, place
from cleargate.files.document import parse_yaml, plain
from cleargate.files.text import encoding_of, read_bytes, read_text, write_output
from cleargate.model.baseline import PromptText
from cleargate.model.fingerprint import sha256
from cleargate.model.release import Deployment
from cleargate.suite.load import Suite, load_suite
from cleargate.suite.prompt_versions import KIND, earlier_text
from cleargate.targets.version_files import version_hashes

_PLAIN = re.compile(r"[A-Za-z][\w.-]*")


def set_version(suite: Suite, version: str) -> bool:
    """Sets `target.prompt`, and returns whether the file now names this version.

    Every other character stays as it was. A variable or a YAML anchor is left alone.
    """
    if load_suite(suite.path).spec.target.prompt == version:
        return True
    if suite.prompt_path:
        return False
    data = read_bytes(suite.path)
    encoding = encoding_of(data)
    text = data.decode(encoding)
    try:
        edited = _with_version(text, version, is_json=suite.path.suffix.lower() == ".json")
        if edited is None:
            return False
        before = plain(parse_yaml(text, suite.path).value)
        after = plain(parse_yaml(edited, suite.path).value)
        content = edited.encode(encoding)
    except (yaml.YAMLError, InputError, UnicodeError):
        return False
    if after != before | {"target": before["target"] | {"prompt": version}}:
        return False
    mode = suite.path.stat().st_mode
    write_output(suite.path, content)
    suite.path.chmod(mode)
    return True


def set_by_hand(suite: Suite, version: str) -> str:
    if suite.prompt_path:
        return f"Put the text of {version} in {place(suite.prompt_path)}, and commit it."
    return f"Set target.prompt to {version} in {place(suite.path)}, and commit it."


def _with_version(text: str, version: str, is_json: bool) -> str | None:
    # This loader counts characters, where libyaml's may count bytes. It takes no tabs.
    root = yaml.compose(text.replace("\t", " "), Loader=yaml.SafeLoader)
    target = _value_of(root, "target")
    if not isinstance(target, yaml.MappingNode):
        return None
    old = _value_of(target, "prompt")
    if old is None:
        return _with_new_key(text, target, version, is_json)
    start, end = old.start_mark.index, old.end_mark.index
    if "${" in text[start:end]:
        return None
    quote = '"' if is_json else text[start : start + 1]
    new = _written(version, quote)
    if start == end:  # nothing follows the colon
        new = f" {new}"
    return text[:start] + new + text[end:]


def _with_new_key(text: str, target: yaml.MappingNode, version: str, is_json: bool) -> str:
    """Returns the text with `prompt` added as the target's first key."""
    first_key, _ = target.value[0]
    start: int = first_key.start_mark.index
    pair = f'"prompt": {json.dumps(version)}' if is_json else f"prompt: {_written(version)}"
    if target.flow_style:
        separator = ", "
    else:
        line_end = "\r\n" if "\r\n" in text else "\n"
        separator = line_end + " " * first_key.start_mark.column
    return text[:start] + pair + separator + text[start:]


def _value_of(mapping: yaml.Node | None, key: str) -> yaml.Node | None:
    pairs = mapping.value if mapping else ()
    return next((value for name, value in pairs if name.value == key), None)


def _written(version: str, quote: str = "") -> str:
    """Returns the version as YAML, in the old value's quotes. A name that YAML could take for a
    number gets quotes too."""
    if quote == "'":
        return "'" + version.replace("'", "''") + "'"
    if quote != '"' and _PLAIN.fullmatch(version) and yaml.safe_load(version) == version:
        return version
    return json.dumps(version, ensure_ascii=False)


def restore_text(suite: Suite, earlier: Deployment) -> str | None:
    """Puts an older version's text back into the `prompt_file`. Returns the version that the file
    held, if it held another. The store keeps that text."""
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
        cause = f"the store has lost the text of {version}, or part of it was erased."
        fix = f"Restore it from git{commit_hint(earlier)}. Then repeat this command."
        raise InputError(cause, fix, path) from None
    whole = "\n".join(part for part in (old.whole, version_hashes(suite)) if part)
    if earlier.prompt_sha256 not in (None, sha256(whole)):
        cause = f"the version_files of {version} have changed since it was live."
        raise InputError(cause, "Restore them from git. Then repeat this command.", suite.path)
    # Only files that the prompt names today are written, whatever a stored record says.
    included_today = now.included if now else {}
    if old.name != path.name or not old.included.keys() <= included_today.keys():
        cause = f"version {version} was in other files than today's text is."
        raise InputError(cause, "Restore it and those files from git.", path)
    if now is None and path.exists():  # a broken template may be someone's work in progress
        now = PromptText.of(path.name, read_text(path), {})
    if now:
        suite.store.put(KIND, now.version, now)
    _overwrite(path, old.text)
    for name, text in old.included_texts.items():
        _overwrite(path.parent / name, text)
    return now.version if now else None


def commit_hint(deployment: Deployment) -> str:
    """Returns words that name the commit with the deployment's files, if there is one."""
    if deployment.commit and deployment.was_committed:
        return f" (commit {deployment.commit[:12]})"
    return ""


def _overwrite(path: Path, text: str) -> None:
    """Writes the text with the line ends, encoding and permissions that the file has."""
    path = path.resolve()
    if not path.exists():
        write_output(path, text)
        return
    data, mode = read_bytes(path), path.stat().st_mode
    encoding = encoding_of(data)
    if "\r\n" in data.decode(encoding, "replace"):
        text = text.replace("\n", "\r\n")
    if not encoding.startswith("utf"):
        encoding = "utf_8"
    write_output(path, text.encode(encoding))
    path.chmod(mode)
