"""The baseline's version of an application, run again from the store or from git."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import cleargate
from cleargate.runs import restoring
from tests.repository import commit, git
from tests.servers.model import calls
from tests.workshop import write_yaml

APP = """\
import json
import os
import urllib.request
from pathlib import Path

from shop import rules

PROMPT = (Path(__file__).resolve().parent / "prompt.txt").read_text()


def answer(input, mark="!"):
    os.getenv("SHOP_TONE")
    text = f"{{PROMPT}} {{rules.WORD}}{{mark}} {{input}}"
    body = {{"model": "m", "messages": [{{"role": "user", "content": text}}]}}
    headers = {{"content-type": "application/json"}}
    request = urllib.request.Request("{url}/chat/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]
"""
GOOD = "Be kind. please!"


def fixtures(ids):
    return [{"id": id, "input": id, "expect": {"$": "yes"}} for id in ids]


class Project:
    """The model is right only on the first version's words, or on others that are named."""

    def __init__(self, folder, model):
        self.folder, self.suite, self.model = folder, folder / "evals", model
        self.good = {GOOD}
        model.reply = lambda request: "yes" if request.text[:-2] in self.good else "no"
        self.write("src/shop/__init__.py", "")
        self.write("src/shop/app.py", APP.format(url=model.url))
        self.write("src/shop/rules.py", "WORD = 'please'\n")
        self.write("src/shop/prompt.txt", "Be kind.")
        self.write(".gitignore", ".cleargate/\n")
        self.suite.mkdir()
        self.target()
        write_yaml(self.suite / "fixtures.yaml", fixtures("AB"))
        git(folder, "init", "-q", "-b", "main")

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def target(self, **keys):
        spec = {"name": "shop", "target": {"python": "shop.app:answer", **keys}}
        write_yaml(self.suite / "suite.yaml", spec)

    def break_it(self):
        self.write("src/shop/rules.py", "WORD = 'now'\n")

    def baselined(self):
        cleargate.record_baseline(self.suite)
        self.model.requests.clear()
        return self

    def run(self):
        return cleargate.evaluate(self.suite)

    def empty_store(self):
        shutil.rmtree(self.suite / ".cleargate")


@pytest.fixture
def project(tmp_path, model):
    return Project(tmp_path / "project", model)


def said(run, text):
    return any(text in note for note in run.notes)


def test_a_harmful_edit_is_the_cause_and_is_shown(project, cli, place):
    project.target(**place)
    project.baselined().break_it()
    printed = cli("run", project.suite, "--json", "run.json")
    assert (printed.code, json.loads(Path("run.json").read_text())["cause"]) == (1, "CHANGE")
    assert "- WORD = 'please'" in printed.out
    assert "+ WORD = 'now'" in printed.out


def test_a_dip_during_a_harmless_edit_is_the_models_and_ends(project, cli):
    project.baselined().write("src/shop/rules.py", "WORD = 'please'  # polite\n")
    project.good = set()
    assert project.run().cause == "MODEL"
    project.good = {GOOD}
    assert cli("release", project.suite).code == 0


def test_a_harmless_release_takes_few_tries_and_copies_nothing(project, cli, monkeypatch):
    project.baselined().write("src/shop/rules.py", "WORD = 'please'  # polite\n")
    monkeypatch.setattr(restoring, "_copy_project", None)
    assert cli("release", project.suite).code == 0
    assert len(project.model.requests) == 2 * 10


EDITS = {
    "a data file": lambda project: project.write("src/shop/prompt.txt", "Be rude."),
    "a setting": lambda project: project.target(settings={"mark": "?"}),
    "a removed module": lambda project: (
        (project.folder / "src/shop/rules.py").unlink(),
        project.write("src/shop/__init__.py", "class rules: WORD = 'now'"),
    ),
    "another function": lambda project: (
        project.write("src/shop/next.py", "def answer(input): return 'no'"),
        project.target(python="shop.next:answer"),
    ),
}


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("source", ["the store", "git"])
def test_any_edit_is_undone_for_the_control(project, edit, source):
    project.baselined()
    if source == "git":
        commit(project.folder)
        project.empty_store()
    EDITS[edit](project)
    if source == "git":
        commit(project.folder)
    assert project.run().cause == "CHANGE"
    assert GOOD in {request.text[:-2] for request in project.model.requests}


def test_a_prompt_file_needs_neither_store_nor_git(project):
    project.target(prompt_file="../src/shop/prompt.txt")
    project.baselined().empty_store()
    project.write("src/shop/prompt.txt", "Be rude.")
    assert project.run().cause == "CHANGE"


@pytest.mark.parametrize("target", [{}, {"version_files": ["../words"]}], ids=["", "listed"])
def test_a_file_that_was_added_to_a_listed_folder_is_left_out(project, target):
    project.write("words/a.txt", "please")
    listed = "sorted((pathlib.Path(__file__).parents[2] / 'words').iterdir())"
    project.write("src/shop/rules.py", f"import pathlib\nWORD = {listed}[-1].read_text()")
    project.target(**target)
    project.baselined().write("words/b.md", "now")
    assert project.run().cause == "CHANGE"


def test_a_shallow_clone_is_told_what_to_fetch(project, tmp_path):
    commit(project.baselined().folder)
    project.break_it()
    commit(project.folder)
    git(tmp_path, "clone", "-q", "--depth=1", project.folder.as_uri(), "clone")
    run = cleargate.evaluate(tmp_path / "clone" / "evals")
    assert (run.verdict, run.cause, said(run, "git fetch --unshallow")) == ("BLOCKED", None, True)
    git(tmp_path / "clone", "fetch", "-q", "--unshallow")
    assert cleargate.evaluate(tmp_path / "clone" / "evals").cause == "CHANGE"


def test_a_copy_that_is_not_the_old_file_is_never_run(project):
    project.baselined().break_it()
    for path in project.suite.glob(".cleargate/shop/copies/*"):
        path.write_text(path.read_text().replace("please", "now"))
    run = project.run()
    assert (run.verdict, run.cause, said(run, "rules.py as it was")) == ("BLOCKED", None, True)


def test_old_code_that_reaches_todays_file_names_no_cause(project):
    word = project.folder / "word.txt"
    project.write("word.txt", "please")
    project.write("src/shop/rules.py", f"import pathlib\nWORD = pathlib.Path('{word}').read_text()")
    project.baselined().write("word.txt", "now")
    run = project.run()
    assert (run.verdict, run.cause, said(run, "read today's ../word.txt")) == (
        "BLOCKED",
        None,
        True,
    )


def test_a_changed_variable_is_said_not_to_be_restored(project, monkeypatch):
    project.baselined()
    monkeypatch.setenv("SHOP_TONE", "cold")
    project.good = set()
    run = project.run()
    assert (run.cause, said(run, "the variable SHOP_TONE has changed")) == (None, True)


def test_what_the_candidate_sets_in_its_process_does_not_reach_the_old_code(project, monkeypatch):
    monkeypatch.setenv("LNAME", "please")
    monkeypatch.delenv("LOGNAME", raising=False)
    monkeypatch.delenv("USER", raising=False)
    rules = "import getpass, os\n{}\nWORD = getpass.getuser()"
    project.write("src/shop/rules.py", rules.format(""))
    project.baselined().write("src/shop/rules.py", rules.format("os.environ['LNAME'] = 'now'"))
    assert project.run().cause == "CHANGE"


def test_a_changed_library_is_named(project, tmp_path, monkeypatch):
    packages = tmp_path / "site-packages"

    def install(version):
        shutil.rmtree(packages, ignore_errors=True)
        record = packages / f"polite_words-{version}.dist-info"
        record.mkdir(parents=True)
        (record / "METADATA").write_text(f"Name: polite-words\nVersion: {version}")
        (record / "RECORD").write_text("polite.py,,")
        (packages / "polite.py").write_text(f"WORD = '{'please' if version == 1 else 'now'}'")

    monkeypatch.setenv("PYTHONPATH", str(packages))
    project.target(interpreter=sys.executable)
    project.write("src/shop/rules.py", "from polite import WORD")
    install(1)
    project.baselined()
    install(2)
    run = project.run()
    assert (run.verdict, said(run, "polite-words 1 → 2")) == ("BLOCKED", True)


@pytest.mark.parametrize("prompt_file", [{}, {"prompt_file": "../src/shop/prompt.txt"}], ids=len)
def test_new_fixtures_are_recorded_on_the_old_code(project, cli, prompt_file):
    project.target(**prompt_file)
    before = cleargate.record_baseline(project.suite)
    project.write("src/shop/prompt.txt", "Be rude.")
    write_yaml(project.suite / "fixtures.yaml", fixtures("ABC"))
    assert cli("baseline", project.suite, "--new").code == 0
    after = json.loads((project.suite / "baseline.json").read_text())
    assert after["fixtures"]["C"]["passes"] == 10
    assert after["fingerprints"]["files"] == before.fingerprints.files
    assert project.run().cause == "CHANGE"


def test_new_rows_are_held_to_the_old_code(project):
    spec = {"name": "shop", "target": {"python": "shop.app:answer"}}
    spec["datasets"] = [{"file": "rows.csv", "input": "text", "expect": {"$": "gold"}}]
    (project.suite / "fixtures.yaml").unlink()
    write_yaml(project.suite / "suite.yaml", spec)
    project.write("evals/rows.csv", "text,gold\nA,yes\n")
    project.baselined().break_it()
    project.write("evals/rows.csv", "text,gold\n" + "".join(f"{c},yes\n" for c in "ABCDEFGHIJKLMN"))
    run = project.run()
    assert (run.verdict, run.cause, run.uncompared) == ("BLOCKED", "CHANGE", ())


@pytest.mark.parametrize("kind", ["agent", "chain"])
def test_an_agents_tool_and_a_chains_step_are_restored(write, model, kind):
    def reply(request):
        if kind == "agent" and request.messages[-1]["role"] != "tool":
            return calls(("look_up", {"id": "1"}))
        return request.messages[-1]["content"]

    model.reply = reply
    steps = [{"name": "found", "python": "t.py:look_up"}, {"name": "b", "prompts": "prompts"}]
    target = {"model": "openai/m", "base_url": model.url, "prompt": "v1"}
    target |= {"tools": "t.py:look_up"} if kind == "agent" else {"chain": steps}
    files = {"t.py": "def look_up(id: str): return 'yes'"}
    files["prompts/v1.md"] = "{{ input }}" if kind == "agent" else "{{ found }}"
    suite = write(target, files, fixtures("A"), gate={})
    assert cleargate.record_baseline(suite).fixtures["A"].draws == 10
    (suite / "t.py").write_text("def look_up(id: str): return 'no'")
    assert cleargate.evaluate(suite).cause == "CHANGE"


def test_keys_and_ignored_data_stay_out_of_the_store_and_the_report(project, cli):
    key = "sk-" + "a1b2c3d4" * 4
    project.write(".gitignore", ".cleargate/\ncustomers.txt\nlocal.py\n")
    project.write("src/shop/local.py", "OWNER = 'A Private Person'")
    project.write("src/shop/customers.txt", "A Private Person")
    rules = (
        "import pathlib, shop.local\nKEY = '{}'\n"
        "pathlib.Path(__file__).with_name('customers.txt').read_text()"
    )
    project.write("src/shop/rules.py", rules.format(key) + "\nWORD = 'please'")
    project.baselined().write("src/shop/rules.py", rules.format(key) + "\nWORD = 'now'")
    printed = cli("run", project.suite)
    assert "The change is the cause" in printed.out
    stored = b"".join(path.read_bytes() for path in project.suite.rglob("*") if path.is_file())
    assert not any(text in printed.text + str(stored) for text in (key, "A Private Person"))


def test_prune_keeps_only_the_copies_that_can_be_needed(project, cli):
    project.baselined()
    for word in ("first", "second"):
        project.write("src/shop/rules.py", f"WORD = 'please'  # {word}\n")
        assert cli("baseline", project.suite).code == 0
    assert cli("prune", project.suite, "--older-than", 0).code == 0
    copies = "".join(path.read_text() for path in project.suite.glob(".cleargate/shop/copies/*"))
    assert ("# first" in copies, "# second" in copies) == (False, True)
