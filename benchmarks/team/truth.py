"""Runs commands, and keeps its own account of what they should have allowed."""

import io
import json
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import NamedTuple

from benchmarks.team.clones import Clones
from benchmarks.team.shop import Shop, Version
from cleargate.cli import invoke
from cleargate.model.release import Deployment

NAME = ("--by", "Your Name")
OVERRIDE = ("--override-by", "Your Name", "--reason", "it must ship")
tally: Counter[str] = Counter()


class Result(NamedTuple):
    code: int
    printed: str


class Deployed(NamedTuple):
    version: Version
    passable: set[str]
    """The inputs of the cases that it was released with."""


class Truth:
    def __init__(self, shop: Shop) -> None:
        self.shop = shop
        self.clones = Clones(shop)
        self.deployed: list[Deployed] = []
        self.way_back: list[Deployed] = []
        """What rollbacks would pass through, with the live version last."""
        self.ran: set[tuple] = set()
        self.seen: set[tuple[tuple[str, ...], str]] = set()
        """Each behaviour with an input on which it was blocked."""
        self.accepted: set[str] = set()
        self.last_incident: dict[tuple[str, ...], str] = {}
        """What the model was failing in each behaviour's latest run."""
        self.baseline_versions: dict[str, Version | None] = {}
        """By the id of the run that a baseline was drawn in."""
        self.log: list[str] = []
        self._last_to_deploy = self._last_to_release = self.clones.here
        self._broken: AssertionError | None = None

    @contextmanager
    def inside_a_command(self) -> Iterator[None]:
        """Keeps a broken rule until the command ends, as the command would report it as a fault."""
        try:
            yield
        except AssertionError as error:
            self._broken = error

    @property
    def live(self) -> Version | None:
        return self.deployed[-1].version if self.deployed else None

    @property
    def baseline_file(self):
        return self.shop.folder / "baseline.json"

    def lost(self) -> set[str]:
        """Returns the inputs that the live version always passes, and today's version does not.

        A case that was released with it counts even here, if this clone has never had it.
        """
        protected = self.shop.passable | (self.deployed[-1].passable - self.clones.here.had)
        return protected & set(self.shop.version.letters.upper()) - set(self.live.letters.upper())

    def _may_have_traded(self) -> bool:
        """Whether cases are judged together, and some that the live version fails can pass now."""
        can_pass = self.shop.passable - set(self.shop.version.letters)
        return self.shop.form.is_pooled and bool(can_pass & set(self.live.letters.upper()))

    def note_deployment(self, deployment: Deployment) -> None:
        """It is called for each one that is written, by whichever command."""
        deployed = (
            self._note_rollback(deployment)
            if deployment.rollback
            else self._note_deploy(deployment)
        )
        self.way_back = [past for past in self.way_back if past.version != deployed.version]
        self.way_back.append(deployed)
        self.deployed.append(deployed)
        self.seen, self.accepted = set(), set()
        self._last_to_deploy = self.clones.here
        if not deployment.rollback:
            self._last_to_release = self.clones.here

    def _note_rollback(self, deployment: Deployment) -> Deployed:
        tally["rollbacks"] += 1
        assert len(self.way_back) > 1, "a rollback went to what an earlier one had left"
        self.way_back.pop()
        earlier = self.way_back[-1]
        is_right = deployment.version == self.shop.name_of(earlier.version)
        assert is_right, "a rollback did not go back one deployment"
        return earlier

    def _note_deploy(self, deployment: Deployment) -> Deployed:
        tally["deploys"] += 1
        version = self.shop.version
        assert self.shop.state in self.ran, "it shipped, but was not run as it now is"
        if self.live and not (deployment.override_authorized_by or self._may_have_traded()):
            for input in self.lost() - self.accepted:
                always = input in version.letters
                assert not always, f"it shipped with no name, and fails {input}, which live passes"
                was_blocked = (version.behaviour, input) in self.seen
                assert not was_blocked, f"a lucky run erased {input}'s block"
        return Deployed(version, self.shop.passable)

    def command(self, verb: str, *flags: str) -> Result:
        """Runs it on the suite as it now is, and notes what it did."""
        shop, clone = self.shop, self.clones.here
        shop.save()
        tally["commands"] += 1
        clone.had |= shop.passable
        before = self._baseline_text()
        if verb == "run":
            flags = (*flags, "--json", str(shop.folder / "last.json"))
        elif verb == "release":
            self.ran.add(shop.state)
        stream = io.StringIO()
        with redirect_stdout(stream), redirect_stderr(stream):
            code = invoke([verb, str(shop.folder), *flags])
        printed = stream.getvalue()
        state = f"{shop.folder.name}, {shop.state}"
        self.log.append(f"$ {verb} {shlex.join(flags)}  # {state}: {code}\n{printed}")
        if self._broken:
            raise self._broken
        assert code != 3 or "Not compared" in printed, "a command gave no verdict"
        if verb == "run" and code != 2:
            self._note_run(flags)
        if (after := self._baseline_text()) != before:
            self._note_baseline(flags, before, after)
            is_stale = verb == "release" and shop.version != self.live
            assert not is_stale, "a release wrote the baseline of a version that is no longer live"
        if code == 0 and "--accept" in flags:
            self.accepted |= set(shop.version.letters.upper())
        ships = verb in ("deploy", "release") and code == 0
        if ships:
            assert shop.state in self.ran, "it shipped, but was not run as it now is"
        is_told_to_push = verb == "rollback" and "and push them" in printed
        has_live_baseline = (after != before or is_told_to_push) and clone.baselined == self.live
        if clone is self._last_to_deploy and (ships or has_live_baseline):
            self.clones.push(with_tests=clone is self._last_to_release)
        return Result(code, printed)

    def _baseline_text(self) -> str | None:
        return self.baseline_file.read_text() if self.baseline_file.exists() else None

    @property
    def last_run(self) -> dict:
        return json.loads((self.shop.folder / "last.json").read_text())

    def _note_run(self, flags: tuple[str, ...]) -> None:
        shop, run = self.shop, self.last_run
        if "--id" not in flags or len(shop.tests) == 1:
            self.ran.add(shop.state)
        behaviour = shop.version.behaviour
        self.last_incident[behaviour] = shop.incident
        if run["verdict"] != "BLOCKED":
            return
        self._check_way_back((run["next_step"] or {}).get("command", ""))
        if shop.incident:
            return
        if shop.form.is_pooled:
            failing = {input for input in shop.passable if shop.breaks(shop.version.letters, input)}
            # A block does not say which of several failing inputs it is for.
            if len(failing) == 1:
                self.seen.add((behaviour, failing.pop()))
        else:
            regressed = re.findall(r"(\w+) regressed", " ".join(run["reasons"]))
            self.seen |= {(behaviour, shop.cases[id].input) for id in regressed}

    def _check_way_back(self, command: str) -> None:
        """A rollback is advised only to a version that passes something that the live one fails."""
        shop = self.shop
        if not command.startswith("cleargate rollback"):
            return
        tally["rollbacks advised"] += 1
        failing = {input for input in shop.passable if shop.breaks(self.live.letters, input)}
        earlier = self.way_back[-2].version
        always_failing = set(earlier.letters + self._visible_incident(earlier))
        assert failing - always_failing, (
            "the advice is to go to a version that fails the same cases"
        )

    def _visible_incident(self, earlier: Version) -> str:
        """Returns the input that the model fails today, unless no run can have shown that.

        A live version that always fails the input answers the same with and without the incident.
        """
        incident = self.shop.incident
        is_masked = incident in self.live.letters
        was_met = self.last_incident.get(earlier.behaviour) == incident
        return "" if is_masked and not was_met else incident

    def _note_baseline(self, flags: tuple[str, ...], before: str | None, after: str) -> None:
        clone, written = self.clones.here, json.loads(after)
        if "--new" in flags and before:
            old = json.loads(before)["fixtures"]
            clone.added |= {id: line for id, line in written["fixtures"].items() if id not in old}
        else:
            clone.baselined = self.baseline_versions.setdefault(
                written["run_id"], self.shop.version
            )
        clone.history.append((after, clone.baselined))

    @property
    def is_sound(self) -> bool:
        """Whether it fails nothing that the live version passes, and neither depends on luck."""
        if self.live is None or self.lost():
            return False
        return not re.search("[a-c]", self.shop.version.letters + self.live.letters)

    def ship_by_advice(self) -> None:
        tally["sound versions"] += 1
        has_pulled = False
        for _ in range(10):
            code, printed = self.command("deploy")
            if code == 0:
                return
            if "git pull" in printed and not has_pulled:
                tally["pulls advised"] += 1
                self.clones.pull()
                has_pulled = True
                if not self.is_sound:
                    return
            else:
                self._follow(printed)
        raise AssertionError("a sound version could not ship")

    def _follow(self, advice: str) -> None:
        shop = self.shop
        commands = re.findall(r"cleargate (\w+) \S+(.*)", advice)
        assert commands, "a refusal gave no command that helps"
        verb, arguments = commands[0]
        if "--override-by" in arguments:
            self._override(advice)
            return
        flags = [flag for flag in ("--new", "--restore") if flag in arguments]
        candidate = shop.version
        if "that it shipped with" in advice or "what production runs" in advice:
            shop.check_out(self.live)
        elif "--new" in flags:
            shop.check_out(self.clones.here.baselined)
        code, printed = self.command(verb, *flags, *(NAME if verb == "approve" else ()))
        if code == 2 and "add --accept" in printed:
            code, _ = self.command(verb, *flags, "--accept", "as advised")
        assert code != 2, "an advised command failed"
        shop.check_out(candidate)
        if verb == "run" and code == 3:
            step = self.last_run["next_step"]
            self._follow(f"{step['text']} {step['command']}")

    def _override(self, refusal: str) -> None:
        """Only a failure that the version no longer has, or has no case for, needs a name."""
        found = re.search(r"BLOCKED by run (\S+):", refusal)
        assert found, "a sound version needs an override, and has no block"
        block_file = self.shop.folder / f".cleargate/shop/blocks/{found[1]}.json"
        assert block_file.exists(), "a sound version was refused, with no block and no command"
        block = json.loads(block_file.read_text())
        self.command("run")
        if self.shop.form.is_pooled:
            is_repeated = self.last_run["verdict"] == "BLOCKED"
        else:
            results = self.last_run["fixtures"]
            failing = {result["fingerprint"] for result in results if result["passes"] == 0}
            is_repeated = all(failure["fingerprint"] in failing for failure in block["failures"])
        assert not is_repeated, "a sound version is blocked for what the live version fails too"
        tally["overrides for a case that is gone, or an incident"] += 1
        if self.command("deploy", *OVERRIDE).code:
            self.command("approve", *NAME)
            self.command("deploy", *OVERRIDE)
