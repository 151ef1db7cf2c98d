"""Sets `target.prompt` in a suite file, and leaves every other character as it was."""

import json
import re

import yaml

from cleargate.errors import InputError, place
from cleargate.files.document import parse_yaml, plain
from cleargate.files.text import encoding_of, read_bytes, write_output
from cleargate.suite.load import Suite, load_suite

_PLAIN = re.compile(r"[A-Za-z][\w.-]*")


def set_version(suite: Suite, version: str) -> bool:
    """Whether the file now names this version. A variable or a YAML anchor is left alone."""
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
        before, after = (plain(parse_yaml(one, suite.path).value) for one in (text, edited))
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
    if (old := _value_of(target, "prompt")) is None:
        first = target.value[0][0].start_mark
        line_break = ("\r\n" if "\r\n" in text else "\n") + " " * first.column
        entry = f'"prompt": {json.dumps(version)}' if is_json else f"prompt: {_written(version)}"
        entry += ", " if target.flow_style else line_break
        return text[: first.index] + entry + text[first.index :]
    start, end = old.start_mark.index, old.end_mark.index
    if "${" in text[start:end]:
        return None
    new = _written(version, '"' if is_json else text[start : start + 1])
    return text[:start] + " " * (start == end) + new + text[end:]


def _value_of(mapping: yaml.Node | None, key: str) -> yaml.Node | None:
    pairs = mapping.value if mapping else ()
    return next((value for name, value in pairs if name.value == key), None)


def _written(version: str, quote: str = "") -> str:
    """In the old value's quotes. A name that YAML could take for a number gets quotes too."""
    if quote == "'":
        return "'" + version.replace("'", "''") + "'"
    if quote != '"' and _PLAIN.fullmatch(version) and yaml.safe_load(version) == version:
        return version
    return json.dumps(version, ensure_ascii=False)
