"""A small run spends most of its time on imports, so each new one has to be a decision."""

import subprocess
import sys
from importlib.util import find_spec

from tests.workshop import fixture

SLOW_LIBRARIES = {
    "aiohttp",
    "botocore",
    "google",
    "httpx",
    "numpy",
    "pandas",
    "prefect",
    "pyarrow",
    "python_calamine",
    "regex",
    "rich.console",
    "slack_sdk",
    "starlette",
}
OTHER_FEATURES = {
    "cleargate.analysis",
    "cleargate.application.workers",
    "cleargate.cli.review",
    "cleargate.dashboard",
    "cleargate.monitor",
    "cleargate.reports.html",
    "cleargate.reports.slack",
    "cleargate.starter",
    "cleargate.suite.checks.text",
    "cleargate.suite.dataset",
    "cleargate.targets.agent",
    "cleargate.targets.endpoint",
    "cleargate.targets.local",
}
MOST_OWN_MODULES = 190
LIST_MODULES = """
import atexit, sys
from cleargate.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""


def imported_by(*arguments):
    command = [sys.executable, "-c", LIST_MODULES, *arguments]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())


def test_a_small_run_imports_only_what_it_uses(shop, cli):
    suite = shop([fixture("A"), fixture("B")])
    assert cli("baseline", suite).code == 0
    modules = imported_by("run", suite)
    assert modules & SLOW_LIBRARIES == set()
    assert modules & OTHER_FEATURES == set()
    own = [name for name in modules if name.startswith("cleargate.")]
    assert "cleargate.gate.verdict" in own
    assert len(own) <= MOST_OWN_MODULES


def test_the_features_named_here_exist():
    for name in OTHER_FEATURES:
        assert find_spec(name)
