import shlex
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from cleargate.ledger import Ledger
from cleargate.suite.load import load_suite
from tests.repository import git, push
from tests.workshop import fixture, say, write_suite, write_yaml

SIGNED = ("--by", "Ada", "--reason", "it misroutes")


@dataclass
class Office:
    """The clones `first` and `second` of a repository that is one suite, and a shared store."""

    first: Path
    second: Path
    cli: object
    wrong: set = field(default_factory=set)
    """What is answered wrongly: "v2 A" for one version, or "A" for all."""

    def reply(self, request):
        is_wrong = not self.wrong.isdisjoint({request.text, request.text.partition(" ")[2]})
        return say("slow" if is_wrong else "fast")

    def version(self, clone, name, wrong=""):
        (clone / "prompts" / f"{name}.md").write_text(name + " {{ text }}")
        self.wrong |= {f"{name} {id}" for id in wrong}
        return name

    def keep(self, clone, ids, **expected):
        write_yaml(clone / "fixtures.yaml", [fixture(id, expected.get(id, "fast")) for id in ids])

    def add(self, clone, text):
        with (clone / "suite.yaml").open("a") as file:
            file.write(text)

    def release(self, clone, version, *flags):
        return self.cli("release", clone, "--prompt", version, *flags)

    def follow(self, command):
        """Runs an advised command as a shell would."""
        return self.cli(*shlex.split(command.replace("$(whoami)", "Ada"))[1:])

    @property
    def ledger(self):
        return Ledger(load_suite(self.first).store)

    @property
    def shipped(self):
        return [deployment.version for deployment in self.ledger.deployments]


@pytest.fixture
def office(tmp_path, model, cli, monkeypatch):
    """v1 is live with the fixtures A and B, and both clones have its baseline."""
    office = Office(tmp_path / "first", tmp_path / "second", cli)
    model.reply = office.reply
    (tmp_path / "store").mkdir()
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "store"))
    write_suite(office.first, model.url, [fixture("A"), fixture("B")])
    (office.first / ".gitignore").write_text(".cleargate/\n")
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "origin.git")
    git(office.first, "init", "-q", "-b", "main")
    git(office.first, "config", "user.name", "Git User")
    git(office.first, "remote", "add", "origin", tmp_path / "origin.git")
    assert cli("baseline", office.first).code == 0
    assert cli("release", office.first, "--no-slack").code == 0
    push(office.first)
    git(tmp_path, "clone", "-q", "origin.git", "second")
    return office
