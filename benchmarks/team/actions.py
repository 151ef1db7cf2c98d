"""What a team does. Most actions are followed by an attempt to ship."""

import inspect
import json
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from random import Random
from unittest.mock import patch

import typer.main

from benchmarks.team.faults import FAULTS
from benchmarks.team.shop import FORMS, SOURCES, Case, Label, Shop
from benchmarks.team.truth import NAME, OVERRIDE, Truth, tally
from cleargate.application.project import _projects
from cleargate.ledger import writing
from cleargate.release import deploy, recording, rollback
from cleargate.runs import driver
from tests.servers.model import ModelServer

STEPS = 6
SHIP = ("run", "deploy")
IDS = ("one", "two", "three")
CHOICES = {
    "form": ["fixtures", *FORMS],
    "is_application": [True, False],
    "deployed": [0, 1, 2, 3],
    "source": SOURCES,
    "letters": ["", "", "A", "B", "C", "AB", "a", "b", "?"],
    "letter": "ab",
    "input": "ABC",
    "id": IDS,
    "new_id": IDS,
    "label": ["right", "right", "reworded", "wrong"],
    "what": ["slash", "gate", "name", "check"],
    "baselined": [True, False],
    "pulled": [True, False],
    "restored": [True, False],
    "in_an_incident": [True, False],
    "age": [None, 0, 1, 2, 3],
    "next": [(), ("deploy",), SHIP, ("release",), ("baseline", *SHIP)],
    "action": [
        ("run",),
        ("run", "--id", "one"),
        ("baseline", "--new"),
        ("baseline", "--accept", "it is meant"),
        ("approve", *NAME),
        ("deploy", *OVERRIDE),
    ],
}
"""By the name of an action's parameter, the values that it is given."""

ACTIONS = []


def action(method):
    ACTIONS.append(method)
    return method


class Team:
    server: ModelServer
    home: Path

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=self.home))
        (self.folder / "first").mkdir()
        self.shop = Shop(self.folder / "first", self.server.url)
        self.truth = Truth(self.shop)
        self.clones = self.truth.clones
        self.meanwhile: dict[str, Callable[[], None]] = {}
        """What the other clone does just before a command writes a deployment or a baseline."""
        self._watching = ExitStack()
        self._watching.enter_context(patch.object(deploy, "append", self._append))
        self._watching.enter_context(patch.object(rollback, "append", self._append))
        self._watching.enter_context(patch.object(recording, "drive", self._drive))
        self.command = self.truth.command
        self.server.reply = self.shop.reply
        self.server.requests.clear()

    def teardown(self) -> None:
        tally["sequences"] += 1
        self._watching.close()
        shutil.rmtree(self.folder)
        _projects.clear()
        sys.path_importer_cache.clear()
        sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(self.folder))]

    def _append(self, ledger, deployment, baseline):
        self._interrupt("deployment")
        stored = writing.append(ledger, deployment, baseline)
        if stored:
            with self.truth.inside_a_command():
                self.truth.note_deployment(stored)
        return stored

    def _drive(self, caller):
        evaluation = driver.drive(caller)
        self._interrupt("baseline")
        return evaluation

    def _interrupt(self, before: str) -> None:
        if act := self.meanwhile.pop(before, None):
            tally["interleaved commands"] += 1
            self.clones.switch()
            with self.truth.inside_a_command():
                act()
            self.clones.switch()

    def roll_back(self) -> None:
        self.command("rollback", *NAME, "--reason", f"reason {len(self.truth.log)}")

    def then(self, next: Sequence[str]) -> None:
        for verb in next:
            self.command(verb)

    def ship_a_failure(self, source: str, input: str) -> None:
        self.shop.sources[source] = input
        self.command("baseline", "--accept", "it is meant")
        self.command("run")
        self.command("deploy", *OVERRIDE)

    def start(self, source, letters, deployed, form="fixtures", is_application=True) -> None:
        self.shop.form, self.shop.is_application = FORMS[form], is_application
        self.shop.sources[source] = letters
        if self.command("baseline").code == 2:  # no row passes, so a person must accept that
            self.command("baseline", "--accept", "it is where we start")
        self.then(SHIP if deployed < 3 else [])

    @action
    def edit(self, source, letters, next) -> None:
        self.shop.sources[source] = letters
        self.then(next)

    @action
    def change_what_changes_no_answer(self, what, next) -> None:
        shop = self.shop
        if what == "slash":
            shop.slash = "" if shop.slash else "/"
        elif what == "gate":
            shop.false_block_rate = 0.02 if shop.false_block_rate == 0.01 else 0.01
        elif what == "name":
            shop.copy = "" if shop.copy else "copy"
        else:
            shop.check_edits += 1
        self.then(next)

    @action
    def change_luck(self, next) -> None:
        self.shop.lucky = not self.shop.lucky
        self.then(next)

    @action
    def rerun_until_lucky(self, source, letter, what) -> None:
        self.shop.sources[source], self.shop.lucky = letter, False
        self.command("run")
        self.shop.lucky = True
        self.change_what_changes_no_answer(what, SHIP)

    @action
    def edit_the_check_and_the_version(self, source, letters, next) -> None:
        self.shop.check_edits += 1
        self.edit(source, letters, next)

    @action
    def add_a_case_and_break_it(self, source, next) -> None:
        self.shop.cases["three"] = Case("C")
        self.edit(source, "C", next)

    @action
    def fix_a_known_failure_and_break_it_again(self, source, input, baselined, next) -> None:
        self.ship_a_failure(source, input)
        self.edit(source, "", ("baseline", *SHIP) if baselined else SHIP)
        self.edit(source, input, next)

    @action
    def edit_case(self, id, input, label: Label, next) -> None:
        self.shop.cases[id] = Case(input, label)
        self.then(next)

    @action
    def remove_case(self, id, next) -> None:
        if len(self.shop.cases) > 1:
            self.shop.cases.pop(id, None)
        self.then(next)

    @action
    def rename_case(self, id, new_id, next) -> None:
        cases = self.shop.cases
        if id in cases and new_id not in cases:
            cases[new_id] = cases.pop(id)
        self.then(next)

    @action
    def merge_two_branches(self, source, letters) -> None:
        """One adds a case that production fails, with `baseline --new`. The other edits the target
        and baselines it. The merge ships, and then someone reverts the edit."""
        shop, file = self.shop, self.truth.baseline_file
        cases = dict(shop.cases)
        self.ship_a_failure(source, "C")
        if not file.exists():
            return
        base, id = file.read_text(), f"new{len(self.truth.log)}"
        shop.cases[id] = Case("C")
        self.command("baseline", "--new")
        file.write_text(base)
        shop.cases = cases
        self.edit(source, letters, ["baseline"])
        shop.cases[id] = Case("C")
        self.merge_earlier_lines(SHIP)
        self.edit(source, "C", SHIP)

    @action
    def merge_earlier_lines(self, next) -> None:
        file = self.truth.baseline_file
        if file.exists():
            baseline = json.loads(file.read_text())
            baseline["fixtures"] = self.clones.here.added | baseline["fixtures"]
            file.write_text(json.dumps(baseline))
        self.then(next)

    @action
    def restore_or_delete_baseline(self, age, next) -> None:
        truth, clone = self.truth, self.clones.here
        if age is None:
            truth.baseline_file.unlink(missing_ok=True)
        else:
            text, clone.baselined = clone.history[max(0, len(clone.history) - 1 - age)]
            truth.baseline_file.write_text(text)
        self.then(next)

    @action
    def revert_to_the_baselined_version(self, next) -> None:
        self.shop.check_out(self.clones.here.baselined)
        self.then(next)

    @action
    def use_a_command(self, action, next) -> None:
        shop = self.shop
        is_baselined_prompt = shop.prompt_of(self.clones.here.baselined) == shop.prompt_of(
            shop.version
        )
        if "--new" not in action or is_baselined_prompt:
            self.command(*action)
        self.then(next)

    @action
    def run_in_an_incident(self, input, next) -> None:
        self.shop.incident = input
        self.command("run")
        self.shop.incident = ""
        self.then(["run", *next])

    @action
    def release_a_harmless_edit_after_an_incident(self, source) -> None:
        """Every version fails everything for an hour. Where no control draws can show that, the
        team runs the live version too. Afterwards the edit must ship with no override."""
        shop, truth = self.shop, self.truth
        live = truth.live
        if live is None:
            return
        shop.check_out(live)
        if not truth.is_sound or not shop.passable - set(live.letters):
            return
        if self.command("baseline").code or self.command("run").code:
            return
        shop.sources[source] += "." * len(truth.log)  # a version that has never been run
        edited = shop.version
        shop.incident = "ABC"
        self.command("run")
        if truth.last_run["cause"] != "MODEL":
            shop.check_out(live)
            self.command("run")
            shop.check_out(edited)
        shop.incident = ""
        self.command("run")
        tally["incidents"] += 1
        assert "is BLOCKED" not in self.command("deploy").printed, (
            "an incident's block outlasted it"
        )

    @action
    def work_in_the_other_clone(self, pulled, next) -> None:
        self.clones.switch()
        if pulled:
            self.clones.pull()
        self.then(next)

    @action
    def add_a_case_that_a_stale_clone_breaks(self, source, letters, baselined, next) -> None:
        self.clones.switch()
        self.shop.cases["three"] = Case("C")
        if baselined:
            self.use_a_command(("baseline", "--new"), ())
        self.edit(source, letters, ["release"])
        self.clones.switch()
        self.edit(source, "C", next)

    @action
    def release_from_both_clones_at_once(self, source, input) -> None:
        """Only the one that comes first has the fix."""
        self.ship_a_failure(source, input)
        self.command("baseline", "--accept", "it is meant")

        def release_the_fix() -> None:
            self.clones.pull()
            self.shop.check_out(self.truth.live)
            self.edit(source, "", ["release"])

        self.meanwhile["deployment"] = release_the_fix
        self.edit(source, f"{input}.", ["release"])
        self.meanwhile.clear()

    @action
    def roll_back_during_a_release(self, source, letters, next) -> None:
        self.meanwhile["baseline"] = self.roll_back
        self.edit(source, letters, ["release"])
        self.meanwhile.clear()
        self.then(next)

    @action
    def roll_back_and_go_on(self, restored, next) -> None:
        self.roll_back()
        if restored and self.truth.live:
            self.shop.check_out(self.truth.live)
        self.then(next)

    @action
    def see_the_live_version_fail(self, input, in_an_incident) -> None:
        """The model fails an input, or a case is added for one. `Truth` checks the advice."""
        if self.truth.live is None:
            return
        self.shop.check_out(self.truth.live)
        if in_an_incident:
            self.shop.incident = input
        else:
            self.shop.cases["three"] = Case(input)
        self.command("run")
        if len(self.truth.way_back) > 1:
            self.shop.check_out(self.truth.way_back[-2].version)
            self.command("run")
            self.shop.check_out(self.truth.live)
            self.command("run")
        self.shop.incident = ""

    @action
    def ship_a_sound_version_by_following_the_advice(self) -> None:
        if self.truth.is_sound:
            self.truth.ship_by_advice()


@contextmanager
def workplace(fault: str | None = None, home: str | None = None) -> Iterator[None]:
    """Gives every `Team` its server and its folder, and opens the fault."""
    with ExitStack() as stack:
        Team.server = stack.enter_context(ModelServer())
        stack.enter_context(Team.server.without_sockets())
        Team.home = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=home)))
        stack.enter_context(patch.object(typer.main, "get_command", cache(typer.main.get_command)))
        for hole in FAULTS.get(fault, ()):
            stack.enter_context(patch.object(*hole))
        yield


def play_sequence(random: Random) -> None:
    team = Team()
    try:
        last = Team.ship_a_sound_version_by_following_the_advice
        for method in (Team.start, *random.choices(ACTIONS, k=STEPS), last):
            names = list(inspect.signature(method).parameters)[1:]
            arguments = {name: random.choice(CHOICES[name]) for name in names}
            team.truth.log.append(f"## {method.__name__} {arguments}")
            method(team, **arguments)
    except Exception as error:
        error.add_note("\n".join(team.truth.log))
        raise
    finally:
        team.teardown()


def play(
    sequences: int, seed: int = 0, fault: str | None = None, home: str | None = None, first: int = 0
) -> None:
    """Raises AssertionError, with the commands and their output, if a sequence breaks a rule."""
    with workplace(fault, home):
        for number in range(first, first + sequences):
            try:
                play_sequence(Random(f"{seed} {number}"))
            except Exception as error:
                error.add_note(f"To repeat it: --seed {seed} --first {number} --sequences 1")
                raise
