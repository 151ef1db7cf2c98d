"""The files of an older version, found by their hashes in the store or in git's history."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from cleargate import limits
from cleargate.application.hashes import LARGE, MISSING, content_of, hash_of
from cleargate.application.variables import variable_in
from cleargate.files.git import earlier_contents, git, ignored_files
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity
from cleargate.model.record import Record
from cleargate.redaction import hide_keys_in
from cleargate.runs.identity import CurrentIdentity
from cleargate.suite.load import Suite

KIND = "copies"
_MOST_BYTES = 50 * limits.MB  # that one run adds to the store


class Copy(Record):
    """A file's text, under its hash."""

    text: str


def is_file(name: str) -> bool:
    """Whether an entry of an identity's files is one, and not a variable or a folder's listing."""
    return variable_in(name) is None and not Path(name).name.startswith("*")


def shareable_texts(suite: Suite, contents: Mapping[str, bytes]) -> dict[str, str]:
    """Returns the files that may go into the store or a report. Those that git ignores may hold
    keys or customers' data."""
    texts = {}
    declared = (suite.project.files.name_of(suite.folder / name) for name in suite.spec.secrets)
    ignored = {*ignored_files(suite.folder, list(contents)), *declared}
    for name, content in contents.items():
        is_private = name in ignored or b"PRIVATE KEY" in content
        text = content.decode(errors="replace")
        if not is_private and "\0" not in text and text.encode() == content:
            hide_keys_in(text)
            texts[name] = text
    return texts


def keep_copies(suite: Suite, hashes: Mapping[str, str]) -> None:
    """Stores the files that still have these hashes. Code goes first, if there is too much."""
    stored = set(suite.store.names(KIND))
    contents, room = {}, _MOST_BYTES
    for name in sorted(hashes, key=lambda name: not name.endswith(".py")):
        path = suite.folder / name
        if hashes[name] in stored or not (is_file(name) and path.is_file()):
            continue
        if path.stat().st_size <= min(room, LARGE):
            content = content_of(path)
            if hash_of(content) == hashes[name]:
                contents[name] = content
                room -= len(content)
    for name, text in shareable_texts(suite, contents).items():
        suite.store.put(KIND, hashes[name], Copy(text=text))


class OldFiles:
    """What has changed in the project since a version was recorded, and how it was before."""

    def __init__(
        self, suite: Suite, current: CurrentIdentity, then: Identity, baseline: Baseline | None
    ) -> None:
        """`baseline` is that version's, if it has one. It knows more of the files."""
        self.then = then
        self._suite = suite
        self._current = current
        self._prompt = baseline.prompt_text if baseline else None
        self.hashes = dict(then.files)
        if baseline and baseline.application:
            self.hashes = baseline.application.other_files | then.files
        self._contents: dict[str, bytes | None] = {}

    @cached_property
    def changed(self) -> list[str]:
        """The files, listings and variables that differ today."""
        hash_now = self._current.project.files.hash_now
        ignored = self._current.ignored - {self._suite.path.name}
        return [
            name
            for name, then in sorted(self.hashes.items())
            if name not in ignored and hash_now(name) != then
        ]

    def content(self, name: str) -> bytes | None:
        """Returns the file as it was; None if it is nowhere to be found, or was not there."""
        wanted = self.hashes[name]
        if wanted == MISSING:
            return None
        if name not in self._contents:
            copies = self._possible_copies(name)
            self._contents[name] = next((copy for copy in copies if hash_of(copy) == wanted), None)
        return self._contents[name]

    def _possible_copies(self, name: str) -> Iterator[bytes]:
        if self._prompt:
            yield self._prompt.text.encode()
        if copy := self._suite.store.get(KIND, self.hashes[name], Copy):
            yield copy.text.encode()
        yield from earlier_contents(self._suite.folder, name)

    def how_to_find(self) -> str:
        """Returns what to do about a file that is nowhere to be found."""
        if git(self._suite.folder, "rev-parse", "--is-shallow-repository") == "true":
            return (
                "This clone is shallow. Fetch its history with `git fetch --unshallow`; "
                "in GitHub Actions, give the checkout `fetch-depth: 0`."
            )
        return "Commit the code together with its baseline, or share the store."
