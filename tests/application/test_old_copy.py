"""An older version runs in a copy of the project, and leaves today's files alone."""

import json
import sys

import pytest

import cleargate
from tests.application.test_old_code import Project, fixtures, said
from tests.workshop import write_yaml

HERE = "import pathlib, shutil, sqlite3\nHERE = pathlib.Path(__file__).resolve().parent\n"
BUILDS = {
    "a file in a folder": """
(HERE / "build").mkdir(exist_ok=True)
(HERE / "build/index").write_text((HERE / "word.txt").read_text())
def word(): return (HERE / "build/index").read_text()
""",
    "a folder made anew": """
shutil.rmtree(HERE / "build", ignore_errors=True)
(HERE / "build").mkdir()
shutil.copy(HERE / "word.txt", HERE / "build/index")
def word(): return (HERE / "build/index").read_text()
""",
    "a database": """
with sqlite3.connect(HERE / "index.db") as index:
    index.executescript("CREATE TABLE IF NOT EXISTS words (word); DELETE FROM words")
    index.execute("INSERT INTO words VALUES (?)", [(HERE / "word.txt").read_text()])
def word(): return sqlite3.connect(HERE / "index.db").execute("SELECT * FROM words").fetchone()[0]
""",
}
ANSWERS = "def answer(input): return 'yes' if word() == 'please' else 'no'"


@pytest.fixture
def project(tmp_path, model):
    project = Project(tmp_path / "project", model)
    project.write("src/shop/word.txt", "please")
    project.target(concurrency=1)
    return project


@pytest.mark.parametrize("build", BUILDS)
def test_old_code_rebuilds_only_its_own_index(project, build):
    project.write("src/shop/app.py", HERE + BUILDS[build] + ANSWERS)
    project.baselined().write("src/shop/word.txt", "now")
    assert project.run().cause == "CHANGE"
    assert sys.modules["shop.app"].word() == "now"


def test_old_code_may_not_write_to_todays_file_by_its_whole_path(project):
    word = project.folder / "src/shop/word.txt"
    rules = f"WORD = 'please'\nwith open('{word}', 'w') as file: file.write(WORD)"
    project.write("src/shop/rules.py", rules)
    project.baselined().break_it()
    word.write_text("typed today")
    run = project.run()
    assert (run.verdict, run.cause, word.read_text()) == ("BLOCKED", None, "typed today")


def test_old_code_finds_its_unchanged_data_inside_its_own_folder(project):
    word = "(HERE / 'word.txt').resolve()"
    rules = f"{HERE}WORD = {word}.read_text() if {word}.parent == HERE else 'outside'"
    project.write("src/shop/rules.py", rules)
    project.baselined().break_it()
    assert project.run().cause == "CHANGE"


def test_a_changed_file_that_only_a_server_reads_cannot_be_restored(project):
    project.write("server/prompt.txt", "kind")
    project.target(version_files=["../server"])
    project.baselined().write("server/prompt.txt", "rude")
    project.good = set()
    run = project.run()
    assert (run.cause, said(run, "something else than its code reads it")) == (None, True)


def test_a_package_that_an_editable_finder_leads_to_is_restored(project, tmp_path, monkeypatch):
    project.write("libs/polite/__init__.py", "WORD = 'please'")
    project.write("src/shop/rules.py", "from polite import WORD")
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/sitecustomize.py").write_text(f"""
import sys, importlib.machinery as machinery
class EditableFinder:
    def find_spec(name, path=None, target=None):
        return machinery.PathFinder.find_spec(name, ["{project.folder}/libs"])
sys.meta_path.append(EditableFinder)
""")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    project.target(interpreter=sys.executable)
    project.baselined().write("libs/polite/__init__.py", "WORD = 'now'")
    assert project.run().cause == "CHANGE"


def test_a_module_that_has_moved_is_not_taken_for_the_old_one(project, monkeypatch):
    project.write("libs/polite.py", "WORD = 'please'")
    project.write("src/shop/rules.py", "from polite import WORD")
    project.target(interpreter=sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "libs"))
    project.baselined()
    (project.folder / "libs").rename(project.folder / "packages")
    project.write("packages/polite.py", "WORD = 'now'")
    monkeypatch.setenv("PYTHONPATH", str(project.folder / "packages"))
    run = project.run()
    assert (run.verdict, run.cause, said(run, "one that has moved")) == ("BLOCKED", None, True)


def test_files_that_only_new_fixtures_read_join_the_baseline(project, cli):
    source = HERE + "def answer(input): return (HERE / f'{input}.txt').read_text()"
    project.write("src/shop/app.py", source)
    for id in "ABC":
        project.write(f"src/shop/{id}.txt", "yes")
    project.baselined().write("src/shop/app.py", source + "  # edited")
    write_yaml(project.suite / "fixtures.yaml", fixtures("ABC"))
    assert cli("baseline", project.suite, "--new").code == 0
    files = json.loads((project.suite / "baseline.json").read_text())["fingerprints"]["files"]
    assert "../src/shop/C.txt" in files
    assert cleargate.evaluate(project.suite).verdict == "CLEAR"
