"""One suite that can be written as fixtures or as a dataset, with passes or with marks.

Its cases are numbered. Each version is wrong on a set of them, and the model on another.
"""

import json
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import cleargate
from tests.workshop import write_yaml

CASES = range(24)
HALF = range(12)
ADDED = range(24, 42)


@dataclass(frozen=True)
class Kind:
    name: str
    as_rows: bool
    returns: str
    """What the check returns, given `right`."""
    gate: dict = field(default_factory=dict)


MARK = "1.0 if right else 0.01"
ALLOWANCE = {"scores": {"good": {"allowance": 0.2}}}
KINDS = [
    Kind("fixtures", False, "right"),
    Kind("dataset", True, "right"),
    Kind("marks", False, MARK),
    Kind("marks on rows", True, MARK),
    Kind("allowance", False, "right", ALLOWANCE),
    Kind("allowance on rows", True, "right", ALLOWANCE),
]


def as_parameters(kinds):
    """Each scenario is quick on its first kind, and slow on the others."""
    first, *others = kinds
    slow = [pytest.param(kind, id=kind.name, marks=pytest.mark.slow) for kind in others]
    return [pytest.param(first, id=first.name), *slow]


@dataclass
class Shop:
    folder: Path
    kind: Kind
    url: str
    cli: object
    wrong: dict = field(default_factory=dict)
    """By version, the cases that it gets wrong."""
    incident: range = range(0)
    """The cases that every version gets wrong today."""
    lucky: bool = False
    """Every version gets everything right today."""

    def reply(self, request):
        if request.body["model"] == "judge":
            is_a_right = json.loads(request.text)["A"] == {"word": "yes"}
            return {"reason": "It says yes.", "better": "A" if is_a_right else "B"}
        version, case = request.text.split()
        wrong = [*self.wrong[version], *self.incident]
        return {"word": "no" if int(case) in wrong and not self.lucky else "yes"}

    def write(self, **keys):
        spec = {
            "name": "shop",
            "target": {"model": "openai/test", "base_url": self.url, "prompt": "v1"},
            "checks": {"good": {"python": "rules.py:good"}},
            "gate": self.kind.gate,
            **keys,
        }
        if self.kind.name == "preference":
            judge = {"rubric": "Yes.", "model": "openai/judge", "base_url": self.url}
            spec["checks"] = {"good": {"judge": judge | {"against": "baseline"}, "gate": True}}
        if self.kind.as_rows:
            spec["datasets"] = [{"file": "rows.csv", "input": {"text": "text"}}]
        (self.folder / "prompts").mkdir(parents=True, exist_ok=True)
        write_yaml(self.folder / "suite.yaml", spec)

    def keep(self, cases):
        if self.kind.as_rows:
            (self.folder / "rows.csv").write_text("".join(f"{line}\n" for line in ("text", *cases)))
        else:
            fixtures = [{"id": f"F{case}", "input": {"text": str(case)}} for case in cases]
            write_yaml(self.folder / "fixtures.yaml", fixtures)

    def check(self, right='output["word"] == "yes"', comment=""):
        lines = [
            f"# {comment}",
            "from pathlib import Path",
            "def good(output):",
            f"    right = {right}",
            f"    return {self.kind.returns}",
        ]
        (self.folder / "rules.py").write_text("\n".join(lines))

    def version(self, name, wrong=()):
        self.wrong[name] = list(wrong)
        (self.folder / "prompts" / f"{name}.md").write_text(name + " {{ text }}")
        return name

    def run(self, version=None):
        return cleargate.evaluate(self.folder, version)

    def command(self, verb, version=None, *flags):
        return self.cli(verb, self.folder, *(["--prompt", version] if version else []), *flags)

    def ships(self, version):
        """Whether `release` gets through, with no override, approval or --accept."""
        return self.command("release", version).code == 0

    def follow(self, step):
        printed = self.cli(*shlex.split(step.command)[1:])
        assert printed.code == 0, printed.text

    def empty_store(self):
        """As in CI, which has only what git has."""
        shutil.rmtree(self.folder / ".cleargate")

    def lose_version(self, name):
        """Returns a function that brings its text back."""
        text = self.folder / "prompts" / f"{name}.md"
        aside = text.rename(self.folder / "aside")
        return lambda: aside.rename(text)

    @property
    def baseline(self):
        return json.loads((self.folder / "baseline.json").read_text())


def only(*names):
    """For a scenario that the other kinds cannot be in."""
    kinds = [kind for kind in KINDS if kind.name in names]
    return pytest.mark.parametrize("unreleased", as_parameters(kinds), indirect=True)


# A judge of old against new has no level, and no check that is graded again for free.
also_preference = pytest.mark.parametrize(
    "unreleased", as_parameters([*KINDS, Kind("preference", False, "")]), indirect=True
)


def released(shop, *flags):
    assert shop.command("baseline", None, *flags).code == 0
    assert shop.ships("v1")
    return shop
