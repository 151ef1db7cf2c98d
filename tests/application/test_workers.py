"""`target.interpreter`: an application in processes of its own."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import cleargate
from cleargate.errors import InputError

pytestmark = pytest.mark.slow

OLDER = [
    *filter(None, [shutil.which("python3.9")]),
    *map(str, Path.home().glob(".pyenv/versions/3.9.*/bin/python")),
]


@pytest.fixture
def app(write, bare_python):
    def suite(source, fixtures=None, files=None, keys=None, **target):
        target = {"python": "app.py:answer", "interpreter": bare_python} | target
        return write(target, {"app.py": source, **(files or {})}, fixtures, **(keys or {}))

    return suite


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().rpartition(") ")[2][0] != "Z"


def test_it_runs_with_its_own_libraries_and_none_of_cleargates(app, draw, bare_python):
    packages = next(Path(bare_python).parents[1].glob("lib/*/site-packages"))
    (packages / "numpy.py").write_text("__version__ = '1.0'")
    source = """
        import importlib.util, numpy
        async def answer(input):
            print("not an answer")
            return [numpy.__version__, importlib.util.find_spec("pydantic")]
    """
    assert json.loads(draw(app(source)).text) == ["1.0", None]


@pytest.mark.skipif(not OLDER, reason="there is no Python 3.9")
def test_it_runs_on_python_3_9(app):
    source = """
        import dataclasses, os, pathlib, sys
        @dataclasses.dataclass
        class Ticket:
            text: str
        def answer(ticket: Ticket):
            os.getenv("SHOP_TONE")
            word = pathlib.Path(__file__).with_name("word.txt").read_text()
            return Ticket(f"{ticket.text} {word} {sys.version_info[1]}")
    """
    fixtures = [{"input": {"text": "hi"}, "expect": {"text": "hi there 9"}}]
    suite = app(source, fixtures, {"word.txt": "there"}, interpreter=OLDER[-1], arguments="model")
    run = cleargate.evaluate(suite)
    assert (run.verdict, run.application.libraries) == ("CLEAR", {"python": "3.9"})
    assert list(run.fingerprints.files) == ["${SHOP_TONE}", "app.py", "word.txt"]


def test_a_timeout_kills_the_call_and_what_it_started(app, tmp_path, eventually):
    source = f"""
        import os, pathlib, subprocess
        def answer(input):
            if input == "hang":
                child = subprocess.Popen(["sleep", "600"])
                pathlib.Path("{tmp_path}/pids").write_text(f"{{os.getpid()}} {{child.pid}}")
                while True:
                    pass
            return "ok"
    """
    fixtures = [{"id": "A", "input": "hang", "timeout": 1}, {"id": "B", "input": "go"}]
    run = cleargate.evaluate(app(source, fixtures, concurrency=1))
    assert [result.status for result in run.fixtures] == ["ERROR", "PASS"]
    assert "no answer within 1 s" in run.reasons[-1]
    eventually(lambda: not any(map(is_running, (tmp_path / "pids").read_text().split())), 10)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("os.kill(os.getpid(), 9)", "was ended by signal 9"),
        ("import ctypes; ctypes.string_at(0)", "was ended by signal 11"),
        ("os._exit(0)", "sys.exit(0)"),
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    ],
)
def test_a_crash_is_one_error(app, line, said):
    source = f"""
        import os
        def answer(input):
            if input == 3:
                {line}
            return "ok"
    """
    run = cleargate.evaluate(app(source, [{"id": f"F{n}", "input": n} for n in range(12)]))
    assert (run.verdict, run.counts) == ("INCOMPLETE", {"PASS": 11, "ERROR": 1})
    assert said in run.reasons[-1]


def test_a_conversation_stays_in_one_process(app):
    source = """
        import time
        turns = {}
        def answer(input, conversation):
            time.sleep(0.05)
            turns[conversation] = turns.get(conversation, 0) + 1
            return str(turns[conversation])
    """
    turns = [{"input": "go", "expect": {"$": str(n)}} for n in (1, 2, 3)]
    fixtures = [{"id": "A", "turns": turns, "expect": None}]
    assert cleargate.evaluate(app(source, fixtures), draws=16).fixtures[0].passes == 16


def test_an_application_that_only_one_process_can_hold_still_runs(app, tmp_path):
    source = f"""
        import fcntl, os, time
        lock = open("{tmp_path}/lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        def answer(input):
            time.sleep(0.05)
            return "ok"
    """
    assert cleargate.evaluate(app(source), draws=16).fixtures[0].passes == 16


def test_a_pydantic_contract_is_checked_where_it_can_be_imported(app):
    source = """
        import sys
        from pydantic import BaseModel, field_validator
        assert "pytest" not in sys.modules
        class Count(BaseModel):
            n: int
            @field_validator("n")
            def small(cls, n):
                assert n < 5, "too large"
                return n
        def answer(input):
            return {"n": input}
    """
    fixtures = [{"id": f"F{n}", "input": n, "expect": {"n": n}} for n in (1, 9)]
    keys = {"output_contract": "app.py:Count"}
    run = cleargate.evaluate(app(source, fixtures, keys=keys, interpreter=sys.executable))
    assert [result.status for result in run.fixtures] == ["PASS", "CONTRACT_VIOLATION"]


def test_a_package_that_only_its_own_python_has_is_found(app, bare_python):
    packages = next(Path(bare_python).parents[1].glob("lib/*/site-packages"))
    (packages / "installed_shop.py").write_text("def answer(input): return 'ok'")
    assert cleargate.evaluate(app("", python="installed_shop:answer")).verdict == "CLEAR"


def test_an_edit_of_a_file_that_it_reads_needs_a_new_run(app, cli):
    source = """
        import pathlib
        def answer(input):
            return pathlib.Path(__file__).with_name("word.txt").read_text()
    """
    suite = app(source, files={"word.txt": "one"})
    assert [cli(verb, suite).code for verb in ("baseline", "run")] == [0, 0]
    (suite / "word.txt").write_text("two")
    printed = cli("deploy", suite)
    assert (printed.code != 0, "word.txt" in printed.text) == (True, True)


@pytest.mark.parametrize(
    ("source", "target", "said"),
    [
        ("", {"interpreter": "nowhere/python"}, "there is no program at"),
        ("", {"interpreter": "/bin/false"}, "/bin/false ended with exit code 1"),
        ("import pydantic", {}, "No module named 'pydantic'"),
        ("import os; os.kill(os.getpid(), 9)", {}, "was ended by signal 9"),
        ("def answer(): pass", {}, "cannot be called"),
        ("", {"python": None, "model": "openai/m"}, "interpreter would do nothing"),
    ],
)
def test_a_mistake_is_found_before_any_call(app, source, target, said):
    with pytest.raises(InputError, match=said):
        cleargate.evaluate(app(source, **target))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_cleargate(app, tmp_path, eventually, ending):
    source = f"""
        import os, pathlib, time
        def answer(input):
            pathlib.Path("{tmp_path}", f"{{os.getpid()}}.pid").touch()
            time.sleep(600)
    """
    command = [sys.executable, "-m", "cleargate", "run", app(source)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as run:
        [file] = eventually(lambda: list(tmp_path.glob("*.pid")))
        os.kill(run.pid, ending)
    eventually(lambda: not is_running(file.stem), 20)


def test_what_an_idle_worker_started_does_not_outlive_cleargate(app, tmp_path, eventually):
    source = f"""
        import os, pathlib, subprocess, time
        child = subprocess.Popen(["sleep", "600"])
        def answer(input):
            pathlib.Path("{tmp_path}", f"{{child.pid}}.pid").touch()
            os.kill(os.getppid(), 9)
    """
    subprocess.run([sys.executable, "-m", "cleargate", "run", app(source)], check=False)
    [file] = tmp_path.glob("*.pid")
    eventually(lambda: not is_running(file.stem), 20)


def test_the_standard_librarys_values_need_no_pydantic(app, draw):
    source = """
        import datetime, enum
        Team = enum.Enum("Team", {"BILLING": "billing"})
        def answer(input): return [Team.BILLING, datetime.date(2026, 1, 2)]
    """
    assert json.loads(draw(app(source)).text) == ["billing", "2026-01-02"]


def test_an_attachment_in_the_history_is_a_path(app, draw):
    turns = [{"input": {"$file": "a.pdf"}}, {"input": "and?", "expect": {"$": "ok"}}]
    source = "def answer(input, history): return repr(history)"
    answer = draw(app(source, [{"turns": turns}], {"a.pdf": "%PDF-1.4 x"}))
    assert answer.error is None
    assert "Path" in answer.text
