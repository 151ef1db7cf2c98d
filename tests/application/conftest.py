import subprocess
import sys

import pytest

from tests.targets.conftest import draw, write

__all__ = ["draw", "write"]


@pytest.fixture(params=["in process", "in a worker"])
def place(request):
    """The keys of a target that say where its Python runs."""
    return {"interpreter": sys.executable} if request.param == "in a worker" else {}


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """A virtual environment in which nothing is installed."""
    folder = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    return str(folder / "bin" / "python")


@pytest.fixture(autouse=True)
def _own_search_path(monkeypatch):
    """These projects' packages must not be found by later tests."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
