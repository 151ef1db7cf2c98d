"""A run vouches for every file of the project that the target loaded, and for no other."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from textwrap import dedent

import pytest

from cleargate import evaluate, record_baseline
from tests.workshop import write_yaml

pytestmark = pytest.mark.slow

HERE = "import json, pathlib\nHERE = pathlib.Path(__file__).parent\n"


@pytest.fixture
def project(tmp_path):
    """A repository whose suite is `gate/`, with a function that must answer "billing"."""

    def write(files, function="../shop/api.py:answer", target=None, **keys):
        (tmp_path / ".git").mkdir(exist_ok=True)
        for name, text in (files | {"gate/.keep": ""}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(dedent(text))
        spec = {
            "name": "shop",
            "target": {"python": function, **(target or {})},
            "gate": {"draws": 1},
            "fixtures": [{"id": "A", "input": "hello", "expect": "billing"}],
        }
        write_yaml(tmp_path / "gate/suite.yaml", spec | keys)
        return tmp_path / "gate"

    return write


def answering(expression, before=""):
    return f"{HERE}{before}\ndef answer(input):\n    return {expression}\n"


READ = "(HERE / 'team.txt').read_text()"
WAYS = {
    "an import from the root": (
        answering(
            "TEAM", "import sys; sys.path.append(str(HERE.parent))\nfrom shop.rules import TEAM"
        ),
        "shop/rules.py",
    ),
    "an import by name": (answering("__import__('ru' + 'les').TEAM"), "shop/rules.py"),
    "a file read on import": (answering("TEAM", f"TEAM = {READ}"), "shop/team.txt"),
    "a file read in a call": (answering(READ), "shop/team.txt"),
    "a file read once": (
        answering("team()", f"import functools\nteam = functools.cache(lambda: {READ})"),
        "shop/team.txt",
    ),
    "a file read in a pool": (
        answering(
            "pool.submit((HERE / 'team.txt').read_text).result()",
            "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor()",
        ),
        "shop/team.txt",
    ),
    "a file in another folder": (
        answering("pathlib.Path('data/team.txt').read_text()", "import pathlib"),
        "data/team.txt",
    ),
    "a file opened for update": (
        answering("team", "with open(HERE / 'team.txt', 'r+') as file: team = file.read()"),
        "shop/team.txt",
    ),
    "a template": (
        answering(
            "jinja2.Environment(loader=jinja2.FileSystemLoader(HERE)).get_template('team.txt').render()",
            "import jinja2",
        ),
        "shop/team.txt",
    ),
    "a script in another process": (
        answering(
            "subprocess.check_output([sys.executable, '-S', HERE / 'say.py'], text=True)",
            "import subprocess, sys",
        ),
        "shop/rules.py",
    ),
}
FILES = {
    "shop/rules.py": "TEAM = 'billing'",
    "shop/team.txt": "billing",
    "data/team.txt": "billing",
    "shop/say.py": "import rules; print(rules.TEAM, end='')",
}


@pytest.mark.parametrize(("code", "file"), WAYS.values(), ids=WAYS)
def test_an_edit_after_the_run_is_refused_by_name_and_then_blocked(
    project, cli, tmp_path, code, file
):
    suite = project(FILES | {"shop/api.py": code})
    record_baseline(suite)
    assert evaluate(suite).verdict == "CLEAR"
    (tmp_path / "shop/unused.py").write_text("TEAM = 'sales'")
    assert cli("deploy", suite, "--dry-run").code == 0
    path = tmp_path / file
    stamp = path.stat().st_mtime_ns
    path.write_text(path.read_text().replace("billing", "support"))
    os.utime(path, ns=(stamp, stamp))  # the same size and time, which Python's bytecode trusts
    printed = cli("deploy", suite)
    assert (printed.code, f"../{file} changed since that run" in printed.err) == (2, True)
    if "subprocess" not in code:
        assert evaluate(suite).verdict == "BLOCKED"


@pytest.mark.parametrize(
    "expression",
    [
        "max(sorted(HERE.glob('*.txt'))).read_text()",
        "next(filter(None, map(attempt, ['zz.txt', 'team.txt'])))",
        "'sales' if (HERE / 'zz.txt').exists() else 'billing'",
        "'sales' if __import__('os').path.isfile(HERE / 'zz.txt') else 'billing'",
    ],
    ids=["a folder that is listed", "a file that was tried", "exists", "isfile"],
)
def test_a_file_that_appears_is_a_change(project, cli, tmp_path, expression):
    attempt = (
        "def attempt(name):\n    try: return (HERE / name).read_text()\n    except OSError: pass"
    )
    suite = project(FILES | {"shop/api.py": answering(expression, attempt)})
    record_baseline(suite)
    evaluate(suite)
    (tmp_path / "shop/report.html").write_text("")
    assert cli("deploy", suite, "--dry-run").code == 0
    (tmp_path / "shop/zz.txt").write_text("sales")
    assert ".txt changed since that run" in cli("deploy", suite).err


def test_a_link_counts_by_what_it_leads_to(project, cli, tmp_path):
    suite = project({"shop/api.py": answering(READ), "a.txt": "billing", "b.txt": "sales"})
    (link := tmp_path / "shop/team.txt").symlink_to("../a.txt")
    record_baseline(suite)
    evaluate(suite)
    link.unlink()
    link.symlink_to("../b.txt")
    assert "team.txt changed" in cli("deploy", suite).err


@pytest.mark.parametrize("folder", ["(HERE / 'now')", "(HERE / 'now').resolve()"])
def test_a_link_to_a_folder_counts_by_where_it_leads(project, cli, tmp_path, folder):
    code = answering(f"({folder} / 'team.txt').read_text()")
    suite = project({"shop/api.py": code, "a/team.txt": "billing", "b/team.txt": "sales"})
    (link := tmp_path / "shop/now").symlink_to("../a")
    record_baseline(suite)
    evaluate(suite)
    link.unlink()
    link.symlink_to("../b")
    assert "../shop/now" in cli("deploy", suite).err


def test_data_beside_a_suite_that_is_in_no_repository_counts(project, cli, tmp_path):
    code = answering("(HERE.parent / 'data/team.txt').read_text()")
    suite = project({"gate/api.py": code, "data/team.txt": "billing"}, "api.py:answer")
    (tmp_path / ".git").rmdir()
    record_baseline(suite)
    evaluate(suite)
    (tmp_path / "data/team.txt").write_text("sales")
    assert "../data/team.txt changed" in cli("deploy", suite).err


def test_a_copy_of_the_code_in_another_folder_has_that_folders_data(project, cli):
    teams = {"one": "billing", "two": "sales", "three": "billing"}
    files = {f"{name}/team.txt": team for name, team in teams.items()}
    suite = project(files | {f"{n}/api.py": answering(READ) for n in teams}, "../one/api.py:answer")
    record_baseline(suite)
    evaluate(suite)
    project({}, "../two/api.py:answer")
    assert "team.txt changed since that run" in cli("deploy", suite).err
    assert evaluate(suite).verdict == "BLOCKED"
    project({}, "../three/api.py:answer")
    evaluate(suite)
    assert cli("deploy", suite).code == 0


def test_a_database_counts_unless_the_code_writes_to_it(project, cli, tmp_path):
    def execute(name, statement):
        with closing(sqlite3.connect(tmp_path / name, isolation_level=None)) as database:
            database.execute(statement)

    code = """\
        import sqlite3
        from contextlib import closing
        def answer(input):
            with closing(sqlite3.connect("log.db", isolation_level=None)) as log:
                log.execute("insert into calls values (1)")
            with closing(sqlite3.connect("teams.db")) as teams:
                return teams.execute("select name from teams").fetchone()[0]
        """
    suite = project({"shop/api.py": code})
    execute("log.db", "create table calls (n)")
    execute("teams.db", "create table teams as select 'billing' as name")
    record_baseline(suite)
    evaluate(suite)
    execute("log.db", "delete from calls")
    assert cli("deploy", suite, "--dry-run").code == 0
    execute("teams.db", "update teams set name = 'sales'")
    assert "teams.db changed" in cli("deploy", suite).err


def test_a_result_that_a_command_left_for_a_moment_is_no_part_of_it(project, cli):
    code = """\
        import os, subprocess
        def answer(input):
            subprocess.run("sleep 0.05; printf billing > out.txt", shell=True)
            with open("out.txt") as file:
                os.remove("out.txt")
                return file.read()
        """
    record_baseline(suite := project({"shop/api.py": code}))
    evaluate(suite)
    assert cli("deploy", suite).code == 0


def test_logs_keys_and_declared_files_are_no_part_of_it(project, cli, tmp_path):
    code = """\
        from pathlib import Path
        def answer(input):
            calls = Path("calls.txt")
            calls.write_text(calls.read_text() + "x")
            Path(".env").read_text(), Path("key.json").read_text()
            return "billing"
        """
    files = {"shop/api.py": code, "calls.txt": "", ".env": "A=1", "key.json": "1"}
    suite = project(files, secrets=["../key.json"])
    record_baseline(suite)
    evaluate(suite)
    for name in ("calls.txt", ".env", "key.json"):
        (tmp_path / name).write_text("A=2")
    assert cli("deploy", suite).code == 0


def test_what_a_validator_or_a_check_loads_needs_a_new_run(project, cli, tmp_path):
    files = {
        "shop/api.py": "def answer(input): return {'team': 'billing'}",
        "gate/teams.txt": "billing",
        "gate/words.txt": "billing",
        "gate/check.py": HERE
        + "def known(out): return out['team'] in (HERE / 'words.txt').read_text()",
        "gate/shape.py": HERE
        + dedent(
            """\
            import pydantic
            class Out(pydantic.BaseModel):
                team: str
                @pydantic.field_validator("team")
                def known(cls, team):
                    assert team in (HERE / "teams.txt").read_text()
            """
        ),
    }
    fixtures = [{"id": "A", "input": "x", "checks": {"known": {"python": "check.py:known"}}}]
    suite = project(files, output_contract="shape.py:Out", fixtures=fixtures)
    record_baseline(suite)
    identity = evaluate(suite).fingerprints
    assert ("teams.txt" in identity.files, "words.txt" in identity.check_files) == (True, True)
    for name in ("teams.txt", "words.txt"):
        (suite / name).write_text("billing sales")
        assert name in cli("deploy", suite).err


def test_a_module_that_the_program_imported_earlier_is_loaded_afresh(
    project, tmp_path, monkeypatch
):
    suite = project({"shop/api.py": answering("own_rules.TEAM", "import own_rules")})
    (tmp_path / "shop/own_rules.py").write_text("TEAM = 'billing'")
    monkeypatch.syspath_prepend(tmp_path / "shop")
    __import__("own_rules")
    (tmp_path / "shop/own_rules.py").write_text("TEAM = 'support'")
    assert evaluate(suite).verdict == "BLOCKED"


def test_a_run_is_not_resumed_after_a_file_that_it_read_has_changed(project, command, tmp_path):
    fixtures = [{"id": id, "input": id, "expect": "billing"} for id in "AB"]
    suite = project(FILES | {"shop/api.py": answering(READ)}, fixtures=fixtures)
    assert command("run", suite, "--max-calls", 1).code == 3
    (tmp_path / "shop/team.txt").write_text("support")
    printed = command("run", suite, "--resume")
    assert (printed.code, "team.txt changed since" in printed.err) == (2, True)


def test_renaming_the_file_of_the_code_lifts_no_block(project, cli, tmp_path, monkeypatch):
    suite = project({"shop/api.py": answering("'billing'")})
    record_baseline(suite)
    project({"shop/api.py": answering("dict(os.environ).get('TEAM', 'sales')", "import os")})
    assert evaluate(suite).verdict == "BLOCKED"
    monkeypatch.setenv("TEAM", "billing")
    (tmp_path / "shop/api.py").rename(tmp_path / "shop/main.py")
    project({}, "../shop/main.py:answer", {"version_files": "../shop/main.py"})
    assert evaluate(suite).verdict == "CLEAR"
    assert "is BLOCKED" in cli("deploy", suite).err


HANGS = {
    "a pool": "from concurrent.futures import ThreadPoolExecutor as P\n"
    "def answer(input): return P().submit(time.sleep, 999).result()",
    "to_thread": "async def answer(input): await asyncio.to_thread(time.sleep, 999)",
    "a thread": "def answer(input):\n"
    "    threading.Thread(target=time.sleep, args=[999], daemon=False).start()",
}


@pytest.mark.parametrize("code", HANGS.values(), ids=HANGS)
def test_the_command_ends_with_its_verdict_whatever_still_runs(project, code):
    suite = project(
        {"shop/api.py": f"import asyncio, threading, time\n{code}"}, target={"timeout": 0.2}
    )
    done = subprocess.run(
        [sys.executable, "-m", "cleargate", "run", suite], capture_output=True, timeout=90
    )
    assert (done.returncode, done.stdout.split()[0]) in [(3, b"INCOMPLETE"), (1, b"BLOCKED")]


def test_an_async_function_that_blocks_the_loop_stops_the_run(project, command):
    code = "import time\nasync def answer(input): time.sleep(999)"
    printed = command("run", project({"shop/api.py": code}, target={"timeout": 0.1}))
    assert (printed.code, "without awaiting" in printed.err) == (3, True)


def test_a_module_level_client_or_semaphore_serves_every_run(project, model):
    code = f"""\
        import asyncio, httpx
        CLIENT, TURN = httpx.AsyncClient(), asyncio.Semaphore(1)
        async def answer(input):
            async with TURN:
                await CLIENT.post("{model.url}/chat/completions", json={{}})
            return "billing"
        """
    suite = project({"shop/api.py": code}, gate={"draws": 3})
    assert [evaluate(suite).verdict for _ in range(2)] == ["CLEAR", "CLEAR"]


@pytest.mark.parametrize("place", ["call", "import", "check"])
def test_code_that_ends_the_process_gives_no_clear(project, command, place):
    code = f"""\
        import os
        def leave(where):
            return where != "{place}" or os._exit(0)
        leave("import")
        def answer(input): return leave("call") and "billing"
        def check(output): return leave("check")
        """
    suite = project({"shop/api.py": code}, checks={"own": {"python": "../shop/api.py:check"}})
    assert command("run", suite).code == (2 if place == "import" else 3)


def test_code_that_moves_the_output_or_the_folder_loses_no_report(project, command, tmp_path):
    code = """\
        import contextlib, io, os
        os.chdir(os.path.dirname(__file__))
        def answer(input):
            contextlib.redirect_stdout(io.StringIO()).__enter__()
            team = open("team.txt").read()
            os.chdir("/")
            return team
        """
    project(FILES | {"shop/api.py": code})
    printed = command("run", "gate", "--json", "run.json", "--html", "run.html")
    assert (printed.code, printed.out.split()[0]) == (0, "CLEAR")
    assert {"run.json", "run.html"} <= {path.name for path in tmp_path.iterdir()}


OUTPUT = {
    "closed": ("", "sys.stdout.close()"),
    "sent elsewhere": ("", "os.dup2(os.open(os.devnull, os.O_WRONLY), 1)"),
    "wrapped": ("sys.stdout = io.TextIOWrapper(sys.stdout.buffer, 'utf-8')", "print(end='')"),
}


@pytest.mark.parametrize(("on_import", "in_call"), OUTPUT.values(), ids=OUTPUT)
def test_the_report_outlasts_what_code_does_to_stdout(project, command, on_import, in_call):
    code = answering(f"[{in_call}] and 'billing'", f"import io, os, sys\n{on_import}")
    printed = command("run", project({"shop/api.py": code}))
    assert (printed.code, printed.out.split()[0]) == (0, "CLEAR")


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    "ending", ["raise KeyboardInterrupt", "raise BaseException", "os.execv('no-such-file', ['x'])"]
)
def test_any_other_ending_of_a_function_is_an_error_of_its_draw(project, kind, ending):
    run = evaluate(project({"shop/api.py": f"import os\n{kind} answer(input): {ending}"}))
    assert (run.verdict, "FileNotFoundError" in run.reasons[-1]) == ("INCOMPLETE", False)


def test_an_earlier_suites_package_does_not_hide_a_folder_of_the_same_name(tmp_path):
    def write(name, files):
        folder = tmp_path / name
        (folder / "teams").mkdir(parents=True)
        for file in files:
            (folder / "teams" / file).write_text(f"TEAM = {name!r}")
        (folder / "api.py").write_text(answering("__import__('teams.own').own.TEAM"))
        fixtures = [{"id": "who", "input": "who", "expect": name}]
        spec = {"name": name, "target": {"python": "api.py:answer"}, "fixtures": fixtures}
        write_yaml(folder / "suite.yaml", spec | {"gate": {"draws": 1}})
        return folder

    assert evaluate(write("billing", ["__init__.py", "own.py"])).verdict == "CLEAR"
    assert evaluate(write("sales", ["own.py"])).verdict == "CLEAR"


def test_two_suites_in_one_process_each_import_their_own_module_late(tmp_path):
    late_import = answering("__import__('late_' + input).TEAM")

    def write(name, inputs):
        folder = tmp_path / name
        folder.mkdir(exist_ok=True)
        (folder / "api.py").write_text(late_import)
        for input in ("first", "second"):
            (folder / f"late_{input}.py").write_text(f"TEAM = {name!r}")
        fixtures = [{"id": input, "input": input, "expect": name} for input in inputs]
        spec = {"name": name, "target": {"python": "api.py:answer"}, "fixtures": fixtures}
        write_yaml(folder / "suite.yaml", spec | {"gate": {"draws": 1}})
        return folder

    assert evaluate(write("billing", ["first"])).verdict == "CLEAR"
    assert evaluate(write("sales", ["first"])).verdict == "CLEAR"
    assert evaluate(write("billing", ["first", "second"])).verdict == "CLEAR"
