"""docs/application.md, with its own files and commands."""

import json
import re
import shlex
import subprocess

import pytest

from tests.test_docs import blocks

pytestmark = pytest.mark.slow

PAGE = "docs/application.md"


def follows_the_prompt(request):
    """A model that does what the prompt's rules say."""
    rules, _, ticket = request.text.lower().partition("subject:")
    for things, team in re.findall(r"(.*) go to (\w+)", rules):
        if any(word.removesuffix("s")[:5] in ticket for word in re.findall(r"\w{5,}", things)):
            return {"team": team}
    return {"team": "sales"}


@pytest.fixture
def application(tmp_path, model, monkeypatch):
    for block in blocks(PAGE, "python", "text", "csv", "yaml"):
        name, _, text = block.partition("\n")
        path = tmp_path / name.removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    model.reply = follows_the_prompt


def test_a_bad_edit_is_blocked_and_a_good_one_ships(application, cli, tmp_path):
    assert len((tmp_path / "evals/suite.yaml").read_text().splitlines()) <= 15
    said = []
    for line in "".join(blocks(PAGE, "sh")).splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program != "cleargate":
            subprocess.run([program, *arguments], check=True)
            continue
        printed = cli(*arguments)
        assert printed.code == int("# exits 1" in line), printed.text
        assert "not seen to read" not in printed.text
        said.append(printed.out.split()[0])
    assert said[2:] == ["BLOCKED", "RELEASED"]
    assert "refunds go to <mark>billing</mark>" in (tmp_path / "report.html").read_text()
    kept = json.loads((tmp_path / "evals/baseline.json").read_text())["prompt_text"]
    assert "Plans, demos and all else goes to sales." in kept["lines"]


def test_the_gate_fills_the_file_as_the_application_does(application, cli, model):
    sent = []
    for arguments in (["evals"], ["evals/direct.yaml", "--base-url", model.url]):
        model.requests.clear()
        assert cli("baseline", *arguments, "--draws", 1).code == 0
        sent.append({json.dumps(request.body["messages"]) for request in model.requests})
    assert len(sent[0]) == 12
    assert sent[0] == sent[1]
