"""A run that could not be compared says so in every format, with the command that mends it."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cleargate import evaluate, record_baseline
from tests.workshop import write_yaml

APPLICATION = "def answer(input):\n    return {'length': %d}\n"
CHECK = "def long(output):\n    return output['length'] / 100\n"
NOT_COMPARED = "Not compared: "
COMMAND = "cleargate baseline shop --new"


@pytest.fixture
def suite(tmp_path):
    """The check and the code were both edited, and the store is empty, as in CI."""
    folder = tmp_path / "shop"
    folder.mkdir()
    spec = {
        "name": "shop",
        "target": {"python": "app.py:answer"},
        "checks": {"long": {"python": "rules.py:long"}},
    }
    write_yaml(folder / "suite.yaml", spec)
    write_yaml(folder / "fixtures.yaml", [{"id": "A", "input": {"text": "a"}}])
    (folder / "app.py").write_text(APPLICATION % 100)
    (folder / "rules.py").write_text(CHECK)
    record_baseline(folder)
    (folder / ".cleargate").rename(tmp_path / "another store")
    (folder / "app.py").write_text(APPLICATION % 1)
    (folder / "rules.py").write_text(CHECK + "# a comment\n")
    return folder


def test_every_format_has_no_verdict_the_reason_and_the_command(suite, cli, slack):
    files = [part for kind in ("json", "html", "junit", "markdown") for part in (f"--{kind}", kind)]
    printed = cli("run", "shop", *files)
    assert printed.code == 3
    for text in (printed.out, slack.text, Path("html").read_text(), Path("markdown").read_text()):
        assert [part for part in ("INCOMPLETE", NOT_COMPARED, COMMAND) if part not in text] == []
    stored = json.loads(Path("json").read_text())
    assert (stored["verdict"], len(stored["uncompared"])) == ("INCOMPLETE", 1)
    [verdict] = ElementTree.parse("junit").findall(".//testcase[error]")
    assert NOT_COMPARED in ElementTree.tostring(verdict, "unicode")


def test_following_the_advice_shows_the_fall(suite, cli):
    step = evaluate("shop").next_step
    assert (step.text.startswith("Undo the change to"), step.command) == (True, COMMAND)
    assert cli(*COMMAND.split()[1:]).code == 2
    (suite / "app.py").write_text(APPLICATION % 100)
    assert cli(*COMMAND.split()[1:]).code == 0
    (suite / "app.py").write_text(APPLICATION % 1)
    assert [(fall.before, fall.now) for fall in evaluate("shop").falls] == [(1, 0.01)]
