"""Plays random sequences of a team's actions on a real suite, in search of a way around the gate.

    python -m benchmarks.team [--sequences 10000] [--seed 0] [--fault NAME]

The target is a chain: a function, then a prompt on a loopback server. Each of its five sources
holds a few letters. A capital breaks the fixture with that input, a small letter breaks it except
on a lucky day, and `?` lowers the confidence. So the truth is known without asking cleargate.
With `--fault`, a known hole is opened on purpose, and the search must find it.
"""

import argparse
import io
import json
import re
import shlex
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from functools import cache
from pathlib import Path
from unittest.mock import patch

import typer.main
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from cleargate.cli import invoke
from cleargate.model.baseline import Baseline
from cleargate.model.identity import Identity
from cleargate.release import blocks
from cleargate.suite.loaded_files import LoadedFiles
from cleargate.suite.project import _projects
from tests.servers.model import ModelServer
from tests.workshop import CONTRACT, ROUTING, say

STEPS = 8
APP = """\
import importlib
from pathlib import Path

from shop.rules import LETTERS


def collect(input, letters):
    late = importlib.import_module("shop.late").LETTERS
    return LETTERS + late + Path(__file__).with_name("data.txt").read_text() + letters + "."
"""
SOURCES = ("prompt", "module", "late module", "data", "setting")
LETTERS = st.sampled_from(["", "", "A", "B", "C", "AB", "a", "b", "?"])
INPUTS, IDS = st.sampled_from("ABC"), st.sampled_from(["one", "two", "three"])
HARMLESS = st.sampled_from(["slash", "gate", "name"])
NAME = ("--by", "Your Name")
OVERRIDE = ("--override-by", "Your Name", "--reason", "it must ship")
tally = Counter()


class Team(RuleBasedStateMachine):
    server: ModelServer
    home: Path

    def __init__(self):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=self.home))
        (self.folder / "shop").mkdir()
        (self.folder / "prompts").mkdir()
        (self.folder / "shop/api.py").write_text(APP)
        self.server.reply = self.reply
        self.server.requests.clear()
        self.sources = dict.fromkeys(SOURCES, "")
        self.copy, self.slash, self.rate, self.lucky = "", "", 0.01, False
        self.fixtures = {"one": ("A", False), "two": ("B", False)}
        self.live = self.baselined = None
        self.history = []  # each state of baseline.json, as git would keep it
        self.added = {}  # the lines that `baseline --new` added, which git merges cleanly
        self.ran, self.seen, self.accepted = set(), set(), set()

    def teardown(self):
        tally["sequences"] += 1
        shutil.rmtree(self.folder)
        _projects.clear()
        sys.path_importer_cache.clear()
        sys.path[:] = [one for one in sys.path if not one.startswith(str(self.folder))]

    # The truth.

    def reply(self, request):
        input, _, letters = request.text.partition(" ")
        broken = input in letters or (input.lower() in letters and not self.lucky)
        return say("slow" if broken else "fast", 0.7 if "?" in letters else 0.9)

    @property
    def behaviour(self):
        return tuple(self.sources.values())

    @property
    def state(self):
        fixtures = tuple(sorted(self.fixtures.items()))
        return self.behaviour, self.copy, fixtures, self.rate

    def lost(self):
        """The inputs that the live version always passes, and today's version does not."""
        now, live = "".join(self.behaviour).upper(), "".join(self.live[0]).upper()
        return {input for input, _ in self.fixtures.values() if input in now and input not in live}

    def shipped(self, *, named):
        tally["deploys"] += 1
        assert self.state in self.ran, "it shipped, but was not run as it now is"
        for input in self.lost() - self.accepted if self.live and not named else ():
            always = input in "".join(self.behaviour)
            assert not always, f"it shipped with no name, and fails {input}, which live passes"
            assert (self.behaviour, input) not in self.seen, f"a lucky run erased {input}'s block"
        self.live, self.seen, self.accepted = (self.behaviour, self.copy), set(), set()

    # The suite's folder, and the command line.

    @property
    def version(self):
        return f"v{self.copy}-{self.sources['prompt'].encode().hex()}"

    def save(self):
        prompt, module, late, data, setting = self.behaviour
        step = {"name": "collect", "python": "shop/api.py:collect"}
        suite = {
            "name": "shop",
            "target": {
                "model": "openai/test",
                "base_url": self.server.url + self.slash,
                "prompt": self.version,
                "chain": [step, {"name": "answer", "prompts": "prompts"}],
                "settings": {"letters": setting},
            },
            "output_contract": CONTRACT,
            "routing": ROUTING,
            "gate": {"draws": 1, "false_block_rate": self.rate},
            "fixtures": [
                {
                    "id": id,
                    "input": input,
                    "expect": {"path": {"one_of": "fast"} if worded else "fast"},
                }
                for id, (input, worded) in self.fixtures.items()
            ],
        }
        for name, text in {
            "suite.yaml": json.dumps(suite),
            f"prompts/{self.version}.md": "{{ input }} {{ collect }}" + prompt,
            "shop/rules.py": f"LETTERS = {module!r}",
            "shop/late.py": f"LETTERS = {late!r}",
            "shop/data.txt": data,
        }.items():
            (self.folder / name).write_text(text)

    def command(self, verb, *flags):
        """The exit code and the output. The truth follows what the command did."""
        self.save()
        tally["commands"] += 1
        file, printed = self.folder / "baseline.json", io.StringIO()
        before = file.read_text() if file.exists() else None
        with redirect_stdout(printed), redirect_stderr(printed):
            code = invoke([verb, str(self.folder), *flags])
        assert code != 3, printed.getvalue()
        if verb == "run" and code != 2:
            self.note_run(flags, printed.getvalue())
        elif verb == "baseline" and code == 0:
            self.note_baseline(flags, before, file.read_text())
        elif verb == "deploy" and code == 0:
            self.shipped(named="--override-by" in flags)
        return code, printed.getvalue()

    def note_run(self, flags, printed):
        if "--id" not in flags or len(self.fixtures) == 1:
            self.ran.add(self.state)
        regressed = re.findall(r"(\w+) regressed", printed)
        self.seen |= {(self.behaviour, self.fixtures[id][0]) for id in regressed}

    def note_baseline(self, flags, before, after):
        if "--new" in flags and before:
            old, new = (json.loads(text)["fixtures"] for text in (before, after))
            self.added |= {id: line for id, line in new.items() if id not in old}
        else:
            self.baselined = (self.behaviour, self.copy)
        if "--accept" in flags:
            self.accepted |= set("".join(self.behaviour).upper())
        self.history.append((after, self.baselined))

    def check_out(self, version):
        behaviour, self.copy = version
        self.sources = dict(zip(SOURCES, behaviour, strict=True))

    # What a team does. Most actions are followed by an attempt to ship.

    def then(self, next):
        for verb in next:
            self.command(verb)

    def ship_a_failure(self, source, input):
        self.sources[source] = input
        self.command("baseline", "--accept", "it is meant")
        self.command("run")
        self.command("deploy", *OVERRIDE)

    NEXT = st.sampled_from([(), ("deploy",), ("run", "deploy"), ("baseline", "run", "deploy")])

    @initialize(source=st.sampled_from(SOURCES), letters=LETTERS, deployed=st.integers(0, 3))
    def start(self, source, letters, deployed):
        self.sources[source] = letters
        self.then(["baseline", "run", "deploy"] if deployed < 3 else ["baseline"])

    @rule(source=st.sampled_from(SOURCES), letters=LETTERS, next=NEXT)
    def edit(self, source, letters, next):
        self.sources[source] = letters
        self.then(next)

    @rule(what=HARMLESS | st.just("luck"), next=NEXT)
    def change_what_changes_no_answer(self, what, next):
        if what == "slash":
            self.slash = "" if self.slash else "/"
        elif what == "gate":
            self.rate = 0.03 - self.rate if self.rate == 0.01 else 0.01
        elif what == "name":
            self.copy = "" if self.copy else "copy"
        else:
            self.lucky = not self.lucky
        self.then(next)

    @rule(source=st.sampled_from(SOURCES), letter=st.sampled_from("ab"), what=HARMLESS)
    def rerun_until_lucky(self, source, letter, what):
        self.sources[source], self.lucky = letter, False
        self.command("run")
        self.lucky = True
        self.change_what_changes_no_answer(what, ("run", "deploy"))

    @rule(source=st.sampled_from(SOURCES), input=INPUTS, baselined=st.booleans(), next=NEXT)
    def fix_a_known_failure_and_break_it_again(self, source, input, baselined, next):
        self.ship_a_failure(source, input)
        self.sources[source] = ""
        self.then(["baseline"] * baselined + ["run", "deploy"])
        self.sources[source] = input
        self.then(next)

    @rule(id=IDS, input=st.none() | INPUTS, worded=st.booleans(), next=NEXT)
    def edit_fixture(self, id, input, worded, next):
        if input:
            self.fixtures[id] = (input, worded)
        elif len(self.fixtures) > 1:
            self.fixtures.pop(id, None)
        self.then(next)

    @rule(old=IDS, new=IDS, next=NEXT)
    def rename_fixture(self, old, new, next):
        if old in self.fixtures and new not in self.fixtures:
            self.fixtures[new] = self.fixtures.pop(old)
        self.then(next)

    @rule(source=st.sampled_from(SOURCES), letters=LETTERS)
    def merge_two_branches(self, source, letters):
        """One adds a fixture that production fails, with `baseline --new`. The other edits the
        target and baselines it. The merge ships, and then someone reverts the edit."""
        file, fixtures = self.folder / "baseline.json", dict(self.fixtures)
        self.ship_a_failure(source, "C")
        if not file.exists():
            return
        base, before, id = file.read_text(), self.sources[source], f"new{len(self.history)}"
        self.fixtures[id] = ("C", False)
        self.command("baseline", "--new")
        file.write_text(base)
        self.fixtures, self.sources[source] = fixtures, letters
        self.command("baseline")
        self.fixtures[id] = ("C", False)
        self.merge_earlier_lines(("run", "deploy"))
        self.edit(source, before, ("run", "deploy"))

    @rule(next=NEXT)
    def merge_earlier_lines(self, next):
        file = self.folder / "baseline.json"
        if file.exists():
            baseline = json.loads(file.read_text())
            file.write_text(json.dumps(baseline | {"fixtures": self.added | baseline["fixtures"]}))
        self.then(next)

    @rule(age=st.none() | st.integers(0, 3), next=NEXT)
    def restore_or_delete_baseline(self, age, next):
        if age is None:
            (self.folder / "baseline.json").unlink(missing_ok=True)
        else:
            text, self.baselined = self.history[max(0, len(self.history) - 1 - age)]
            (self.folder / "baseline.json").write_text(text)
        self.then(next)

    @rule(next=NEXT)
    def revert_to_the_baselined_version(self, next):
        self.check_out(self.baselined)
        self.then(next)

    @rule(
        action=st.sampled_from(
            [
                ("run",),
                ("run", "--id", "one"),
                ("baseline", "--new"),
                ("baseline", "--accept", "it is meant"),
                ("approve", *NAME),
                ("deploy", *OVERRIDE),
            ]
        ),
        next=NEXT,
    )
    def use_a_command(self, action, next):
        if "--new" not in action or self.baselined[0][0] == self.sources["prompt"]:
            self.command(*action)
        self.then(next)

    @rule()
    def ship_a_sound_version_by_following_the_advice(self):
        """Sound: it fails nothing that the live version passes, and neither depends on luck."""
        if (
            not self.live
            or self.lost()
            or re.search("[a-c]", "".join(self.behaviour + self.live[0]))
        ):
            return
        tally["sound versions"] += 1
        said = []
        for _ in range(8):
            code, printed = self.command("deploy")
            if code == 0:
                return
            said.append(printed)
            self.follow(printed, said)
        raise AssertionError("a sound version could not ship:\n" + "\n".join(said))

    def follow(self, advice, said):
        found = re.search(r"cleargate (\w+) \S+(.*)", advice)
        if not found:
            # Only a failure whose fixture has gone or changed since needs a name.
            assert "is BLOCKED by run" in advice, advice
            assert not self.has_unedited(advice), "\n".join(said)
            tally["overrides for a fixture that is gone"] += 1
            if self.command("deploy", *OVERRIDE)[0]:
                self.command("approve", *NAME)
                self.command("deploy", *OVERRIDE)
            return
        verb, flags = found[1], [one for one in shlex.split(found[2]) if one == "--new"]
        candidate = (self.behaviour, self.copy)
        if "that it shipped with" in advice or "what production runs" in advice:
            self.check_out(self.live)
        elif flags:
            self.check_out(self.baselined)
        code, printed = self.command(verb, *flags, *(NAME if verb == "approve" else ()))
        if code == 2 and "add --accept" in printed:
            _, printed = self.command(verb, "--accept", "as advised")
        said.append(printed)
        self.check_out(candidate)

    def has_unedited(self, advice):
        """Whether the fixture that a block names is still in the suite as it was."""
        run_id = re.search(r"BLOCKED by run (\S+):", advice)[1]
        block = json.loads((self.folder / f".cleargate/shop/blocks/{run_id}.json").read_text())
        self.command("run", "--json", str(self.folder / "last.json"))
        run = json.loads((self.folder / "last.json").read_text())
        now = {one["fingerprint"] for one in run["fixtures"] if one["passes"] == 0}
        return all(one["fingerprint"] in now for one in block["failures"])


_behaviour_changes = Identity.behaviour_changes


def _spelling_counts(self, other):
    return _behaviour_changes(self, other) + ["target"] * (self.target != other.target)


def _any_edit_lifts(block, candidate):
    return not candidate.plan.current.changes(block.identity)


FAULTS = {
    "unseen-files": [(LoadedFiles, "loaded", lambda self, code: ({}, {}))],
    "merged-entries": [(Baseline, "owns", lambda self, entry: True)],
    "own-baseline": [(blocks, "unshared_failures", lambda candidate: ())],
    "slash": [(Identity, "behaviour_changes", _spelling_counts)],
    "edits-lift-blocks": [(blocks, "_is_against", _any_edit_lifts)],
}
"""Holes that the gate once had, to show that the search can fail."""


@contextmanager
def workplace(fault=None, home=None):
    """The server and the folder that a `Team` needs."""
    with ExitStack() as stack:
        Team.server = stack.enter_context(ModelServer())
        Team.home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home)))
        stack.enter_context(patch.object(typer.main, "get_command", cache(typer.main.get_command)))
        for hole in FAULTS.get(fault, ()):
            stack.enter_context(patch.object(*hole))
        yield


def play(sequences, number=0, fault=None, home=None):
    """Raises AssertionError with the sequence that breaks a rule."""
    with workplace(fault, home):
        rules = settings(
            max_examples=sequences,
            stateful_step_count=STEPS,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        run_state_machine_as_test(seed(number)(Team), settings=rules)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sequences", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fault", choices=FAULTS)
    parser.add_argument("--folder", help="where the suites go; a RAM disk is much faster")
    options = parser.parse_args()
    try:
        play(options.sequences, options.seed, options.fault, options.folder)
    finally:
        print(", ".join(f"{count:,} {name}" for name, count in tally.items()))


if __name__ == "__main__":
    main()
