"""The difference between the baseline's version and the candidate, as parts that can be mixed."""

import json
import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from cleargate.analysis.blame.search import Mixture
from cleargate.analysis.blame.text_edit import TextEdit
from cleargate.application.hashes import MISSING, content_of, hash_of
from cleargate.errors import InputError, Refusal
from cleargate.files.document import parse_yaml
from cleargate.model.identity import Identity
from cleargate.model.value import value_class
from cleargate.redaction import hide_keys_in
from cleargate.runs.control import as_it_was
from cleargate.runs.copies import OldFiles, is_file
from cleargate.runs.plan import Plan
from cleargate.runs.restoring import RestoredTarget
from cleargate.suite.load import Suite
from cleargate.suite.prompt import Prompt
from cleargate.suite.target import TargetSpec
from cleargate.targets.kinds import make_target
from cleargate.targets.protocol import Target

_GROUPS = ("params", "settings")
_NOT_PARTS = (
    *("prompt", "prompts", "prompt_file", "version_files", "price", "interpreter"),
    *("concurrency", "timeout", "requests_per_minute", "parse", "extract", *_GROUPS),
)
"""The keys of a target that only name its texts, or change no answer."""
ABSENT: Any = object()


@value_class
class Part:
    file: Path
    line: int
    before: str
    after: str


@value_class
class Setting:
    at: tuple[str, ...]
    """Its keys under `target`."""
    before: Any
    is_flag: bool
    """The command line gave its new value."""


class FileEdit:
    """One file's parts. A file that came, went or is no text is a single part."""

    def __init__(self, path: Path, before: bytes | None, after: bytes | None, first: int) -> None:
        """`first` is the number that its first part has in the whole edit."""
        self.path = path
        self._before = before
        self._after = after
        old, new = _text_of(before), _text_of(after)
        self._text: TextEdit | None = None
        if old is not None and new is not None:
            self._text = TextEdit(path.name, old, new)
            self.parts = [
                Part(path, change.line, change.before, change.after)
                for change in self._text.changes
            ]
        else:
            self.parts = [Part(path, 1, _in_brief(before), _in_brief(after))]
        self.numbers = range(first, first + len(self.parts))

    def content(self, mixture: Mixture) -> bytes | None:
        """Returns the file as it is in that mixture, or None if the mixture lacks it."""
        kept = [place for place, number in enumerate(self.numbers) if number in mixture]
        if len(kept) == len(self.parts):
            return self._after
        if self._text and kept:
            return self._text.with_only(kept).encode()
        return self._before


def _text_of(content: bytes | None) -> str | None:
    """Returns None for a file that is missing, or is no UTF-8 text."""
    if content is None:
        return None
    text = content.decode(errors="replace")
    if "\0" in text or text.encode() != content:
        return None
    hide_keys_in(text)
    return text


def _in_brief(content: bytes | None) -> str:
    if content is None:
        return ""
    text = _text_of(content) or f"(a file of {len(content):,} bytes)"
    return text[:2000].strip()


class Edit:
    """All the parts of an edit, by number. Raises Refusal if the old version cannot be run."""

    def __init__(self, plan: Plan, identity: Identity) -> None:
        """`identity` is that of the candidate's run, with the files that its answers loaded."""
        if not (plan.control and plan.baseline and plan.old_files):
            raise plan.no_control or Refusal("it is the same as the candidate.")
        self._plan, self._suite, self._identity = plan, plan.suite, identity
        self._old = plan.old_files
        self.parts: list[Part] = []
        self._files: dict[Path, FileEdit] = {}
        self._settings: dict[int, Setting] = {}
        self._prompts: list[tuple[Prompt, Prompt]] = []
        self._kept_modules: dict[str, bytes | None] = {}
        old_target = plan.control.target
        self.needs_copy = isinstance(old_target, RestoredTarget)
        if isinstance(old_target, RestoredTarget):
            old_suite = old_target.suite
        else:
            version = plan.baseline.prompt_version
            old_suite = as_it_was(version, self._old.then, self._suite)
        self._old_spec = old_suite.spec.target
        if prompts := plan.target.setup.prompts:
            self._add_prompts(old_target.setup.prompts, prompts, old_suite.folder)
        if self.needs_copy:
            self._add_files()
        self._add_settings()

    @property
    def whole(self) -> Mixture:
        """The mixture that has every part, which is the candidate."""
        return frozenset(range(len(self.parts)))

    def _add_file(self, path: Path, before: bytes | None, after: bytes | None) -> None:
        path = _normal(path)
        if path not in self._files and before != after:
            self._files[path] = FileEdit(path, before, after, len(self.parts))
            self.parts += self._files[path].parts

    def _add_prompts(
        self, olds: tuple[Prompt, ...], news: tuple[Prompt, ...], old_home: Path
    ) -> None:
        by_folder = {os.path.relpath(old.path.parent, old_home): old for old in olds}
        for new in news:
            folder = os.path.relpath(new.path.parent, self._suite.folder)
            old = olds[0] if len(olds) == len(news) == 1 else by_folder.get(folder)
            if old is None:
                continue
            if old.is_list != new.is_list:
                raise Refusal(f"{old.path.name} and {new.path.name} are of different forms.")
            self._prompts.append((old, new))
            self._add_file(new.path, old.text.encode(), new.text.encode())
            for name in sorted(old.included.keys() & new.included.keys()):
                texts = (prompt.included[name].encode() for prompt in (old, new))
                self._add_file(new.path.parent / name, *texts)

    def _add_files(self) -> None:
        """A module that came or went stays, so the parts are the lines that use it."""
        old, folder = self._old, self._suite.folder
        changed_folders = {Path(name).parent for name in old.changed if not is_file(name)}
        added = [name for name in self._identity.files if name not in old.hashes]
        names = [*old.changed, *(name for name in added if Path(name).parent in changed_folders)]
        for name in filter(is_file, names):
            path = folder / name
            before = old.content(name) if name in old.hashes else None
            after = content_of(path) if path.is_file() else None
            if path.suffix == ".py" and None in (before, after):
                self._kept_modules[name] = before if after is None else after
            elif name != self._suite.path.name:
                self._add_file(path, before, after)

    def _add_settings(self) -> None:
        old, new = self._old_spec, self._suite.spec.target
        keys = [key for key in TargetSpec.model_fields if key not in _NOT_PARTS]
        values: dict[tuple[str, ...], tuple[Any, Any]]
        values = {(key,): (getattr(old, key), getattr(new, key)) for key in keys}
        for group in _GROUPS:
            before, now = getattr(old, group), getattr(new, group)
            for name in {**before, **now}:
                values[group, name] = (before.get(name, ABSENT), now.get(name, ABSENT))
        for at, (before, now) in values.items():
            if before != now:
                self._add_setting(at, before, now)

    def _add_setting(self, at: tuple[str, ...], before: Any, now: Any) -> None:
        is_flag = at[0] in self._suite.changed
        self._settings[len(self.parts)] = Setting(at, before, is_flag)
        if is_flag:
            file, line = Path(f"--{at[0]}"), 0
        else:
            file, line = self._suite.path, self._suite.document.line(("target", *at)) or 1
        key = at[-1]
        self.parts.append(Part(file, line, _setting_line(key, before), _setting_line(key, now)))

    def undone_settings(self, mixture: Mixture) -> list[Setting]:
        return [setting for number, setting in self._settings.items() if number not in mixture]

    def contents(self, mixture: Mixture) -> dict[Path, bytes | None]:
        """Returns the files in which the mixture differs from the candidate."""
        files = (file for file in self._files.values() if not mixture.issuperset(file.numbers))
        return {file.path: file.content(mixture) for file in files}

    def is_well_formed(self, mixture: Mixture) -> bool:
        """Whether its templates, code and data can be parsed. It runs nothing."""
        try:
            for prompt in self._mixed_prompts(mixture):
                prompt.items  # noqa: B018
            for path, content in self.contents(mixture).items():
                _parse(path, content)
        except (InputError, SyntaxError, ValueError):
            return False
        return True

    def _mixed_prompts(self, mixture: Mixture) -> Iterator[Prompt]:
        texts = {
            path: (text or b"").decode(errors="replace")
            for path, text in self.contents(mixture).items()
        }
        for old, new in self._prompts:
            included = {
                name: texts.get(_normal(new.path.parent / name), text)
                for name, text in {**old.included, **new.included}.items()
            }
            yield replace(new, text=texts.get(_normal(new.path), new.text), included=included)

    def target(self, mixture: Mixture) -> Target[Any]:
        """Returns the mixture, ready to be opened. It may raise any CleargateError."""
        with_settings = partial(self._with_settings, mixture)
        if not self.needs_copy:
            edits = {prompt.path: prompt for prompt in self._mixed_prompts(mixture)}
            return make_target(replace(with_settings(self._suite), edits=edits))
        name_of = self._suite.project.files.name_of
        contents = {name_of(path): content for path, content in self.contents(mixture).items()}
        files = _MixedFiles(self._plan, self._identity, self._kept_modules | contents)
        return RestoredTarget(self._suite, files, with_settings, is_recorded=False)

    def _with_settings(self, mixture: Mixture, suite: Suite) -> Suite:
        target = suite.spec.target
        update: dict[str, Any] = {group: dict(getattr(target, group)) for group in _GROUPS}
        for setting in self.undone_settings(mixture):
            put_back(setting, update)
        if "model" in update:
            update["price"] = self._old_spec.price
        spec = suite.spec.model_copy(update={"target": target.model_copy(update=update)})
        return replace(suite, spec=spec)


def put_back(setting: Setting, target: dict[str, Any]) -> None:
    """Gives a target's keys that setting's old value."""
    *groups, key = setting.at
    holder = target.setdefault(groups[0], {}) if groups else target
    if setting.before is ABSENT:
        holder.pop(key, None)
    else:
        holder[key] = setting.before


class _MixedFiles(OldFiles):
    """Today's project, in which some files have other contents."""

    def __init__(self, plan: Plan, today: Identity, contents: dict[str, bytes | None]) -> None:
        super().__init__(plan.suite, plan.current, today, None)
        assert plan.old_files
        names = {*plan.old_files.hashes, *today.files}
        self.hashes = {name: plan.current.project.files.hash_now(name) for name in names}
        for name, content in contents.items():
            self.hashes[name] = MISSING if content is None else hash_of(content)
        self._contents |= contents


def _parse(path: Path, content: bytes | None) -> None:
    """Raises if the file is code or data that is not well formed."""
    if content is None:
        return
    if path.suffix == ".py":
        with warnings.catch_warnings(action="ignore"):
            compile(content, path.name, "exec", dont_inherit=True)
    elif path.suffix == ".json":
        json.loads(content)
    elif path.suffix in (".yaml", ".yml"):
        parse_yaml(content.decode(), path)


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def _setting_line(key: str, value: Any) -> str:
    if value is ABSENT:
        return ""
    text = value if isinstance(value, str) else to_json(value, exclude_none=True).decode()
    return f"{key}: {text}"
