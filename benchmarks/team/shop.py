"""The suite that a team works on, and the model behind it.

A version has five sources, and each holds a few letters. A capital breaks the cases with that
input, a small letter breaks them except on a lucky day, and `?` lowers the confidence. In an
application the sources are a prompt, two modules, a data file and a setting. Otherwise all five
are in the prompt.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from cleargate.model.fingerprint import fingerprint
from tests.servers.model import Request
from tests.workshop import CONTRACT, ROUTING, say

SOURCES = ("prompt", "module", "late module", "data", "setting")
GROUP = 8  # cases with one input, where cases are judged together: enough for a test by rows
APPLICATION = """\
import importlib
from pathlib import Path

from shop.rules import LETTERS


def collect(input, letters):
    late = importlib.import_module("shop.late").LETTERS
    return LETTERS + late + Path(__file__).with_name("data.txt").read_text() + letters + "."
"""
CHECK = """\
# edit {edits}
def good(output):
    return 1.0 if output["path"] == "fast" else 0.01
"""


class Form(NamedTuple):
    """How a suite gates its cases."""

    as_rows: bool = False
    marked_by: Literal["python", "judge"] | None = None
    has_allowance: bool = False

    @property
    def is_pooled(self) -> bool:
        """Its cases are judged together, so a gain on some can make up for a loss on others."""
        return self != Form()


FORMS = {
    "fixtures": Form(),
    "a dataset": Form(as_rows=True),
    "marks": Form(marked_by="python"),
    "marks on rows": Form(as_rows=True, marked_by="python"),
    "a judge on rows": Form(as_rows=True, marked_by="judge"),
    "an allowance on rows": Form(as_rows=True, has_allowance=True),
}

Label = Literal["right", "reworded", "wrong"]
"""What a case expects: what a sound version answers, the same in other words, or what none does."""


class Case(NamedTuple):
    input: str
    label: Label = "right"


class Version(NamedTuple):
    behaviour: tuple[str, ...]
    copy: str
    """Gives the same behaviour another name."""

    @property
    def letters(self) -> str:
        return "".join(self.behaviour)


@dataclass
class Shop:
    folder: Path
    url: str
    form: Form = field(default_factory=Form)
    is_application: bool = True
    sources: dict[str, str] = field(default_factory=lambda: dict.fromkeys(SOURCES, ""))
    cases: dict[str, Case] = field(default_factory=lambda: {"one": Case("A"), "two": Case("B")})
    copy: str = ""
    slash: str = ""
    false_block_rate: float = 0.01
    check_edits: int = 0
    lucky: bool = False
    incident: str = ""
    """The inputs that every version fails today."""

    def reply(self, request: Request) -> dict:
        if request.body["model"] == "judge":
            return {"reason": "It is as it is.", "score": 5 if "fast" in request.text else 1}
        text, _, letters = request.text.partition(" ")
        path = "slow" if self.breaks(letters, text[0]) else "fast"
        return say(path, 0.7 if "?" in letters else 0.9)

    def breaks(self, letters: str, input: str) -> bool:
        """Whether a version with these letters fails the input today."""
        return input in letters + self.incident or (input.lower() in letters and not self.lucky)

    @property
    def version(self) -> Version:
        return Version(tuple(self.sources.values()), self.copy)

    def check_out(self, version: Version) -> None:
        self.sources = dict(zip(SOURCES, version.behaviour, strict=True))
        self.copy = version.copy

    def prompt_of(self, version: Version) -> str:
        return version.behaviour[0] if self.is_application else "|".join(version.behaviour)

    def name_of(self, version: Version) -> str:
        return f"v{version.copy}-{fingerprint(self.prompt_of(version))}"

    @property
    def tests(self) -> dict[str, Case]:
        """The cases as the suite has them. A group is named by its input. Marks have no label."""
        if not self.form.is_pooled:
            return dict(self.cases)
        groups: dict[str, Case] = {}
        for input, label in self.cases.values():
            is_wrong = label == "wrong" and not self.form.marked_by
            groups.setdefault(input, Case(input, "wrong" if is_wrong else "right"))
        return groups

    @property
    def passable(self) -> set[str]:
        """The inputs of the cases that a sound version passes."""
        return {case.input for case in self.tests.values() if case.label != "wrong"}

    @property
    def state(self) -> tuple:
        """All that a run must have had, to allow a release of the suite as it now is."""
        edits = self.check_edits if self.form.marked_by else 0
        return self.version, tuple(sorted(self.tests.items())), self.false_block_rate, edits

    def save(self) -> None:
        _, module, late, data, setting = self.version.behaviour
        prompt = self.prompt_of(self.version)
        name = self.name_of(self.version)
        target = {"model": "openai/test", "base_url": self.url + self.slash, "prompt": name}
        files = {f"prompts/{name}.md": "{{ input }} " + prompt}
        if self.is_application:
            step = {"name": "collect", "python": "shop/api.py:collect"}
            target["chain"] = [step, {"name": "answer", "prompts": "prompts"}]
            target["settings"] = {"letters": setting}
            files = {
                f"prompts/{name}.md": "{{ input }} {{ collect }}" + prompt,
                "shop/api.py": APPLICATION,
                "shop/rules.py": f"LETTERS = {module!r}",
                "shop/late.py": f"LETTERS = {late!r}",
                "shop/data.txt": data,
            }
        suite = {"name": "shop", "target": target, "output_contract": CONTRACT}
        suite["gate"] = {"draws": 1, "false_block_rate": self.false_block_rate}
        self._add_cases(suite, files)
        self._add_checks(suite, files)
        files["suite.yaml"] = json.dumps(suite)
        for path, text in files.items():
            (self.folder / path).parent.mkdir(exist_ok=True)
            (self.folder / path).write_text(text)

    def _add_cases(self, suite: dict, files: dict[str, str]) -> None:
        expected = {"right": "fast", "reworded": {"one_of": "fast"}, "wrong": "no"}
        if not self.form.is_pooled:
            suite["routing"] = ROUTING
            suite["fixtures"] = [
                {"id": id, "input": input, "expect": {"path": expected[label]}}
                for id, (input, label) in self.tests.items()
            ]
            return
        members = {
            f"{input}{number}": expected[label]
            for input, label in self.tests.values()
            for number in range(GROUP)
        }
        if not self.form.as_rows:
            suite["fixtures"] = [{"id": text, "input": text} for text in members]
            return
        dataset = {"file": "rows.csv", "input": "text"}
        if not self.form.marked_by:
            dataset["expect"] = {"path": "path"}
        suite["datasets"] = [dataset]
        rows = (f"{text},{path}\n" for text, path in members.items())
        files["rows.csv"] = "text,path\n" + "".join(rows)

    def _add_checks(self, suite: dict, files: dict[str, str]) -> None:
        if self.form.marked_by == "python":
            suite["checks"] = {"good": {"python": "checks.py:good"}}
            files["checks.py"] = CHECK.format(edits=self.check_edits)
        elif self.form.marked_by == "judge":
            judge = {"model": "openai/judge", "base_url": self.url, "scale": [1, 5]}
            judge["rubric"] = f"It is quick. Wording {self.check_edits}."
            suite["checks"] = {"good": {"judge": judge, "tolerance": 0.2}}
        elif self.form.has_allowance:
            suite["gate"]["scores"] = {"path": {"allowance": 0.1}}
