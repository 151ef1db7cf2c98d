"""Code that a suite names as `package.module:name`."""

import sys

import pytest

from cleargate import CleargateError, evaluate
from tests.workshop import write_yaml

FILES = {
    "__init__.py": "",
    "types.py": "from pydantic import BaseModel\nclass Said(BaseModel):\n    word: str",
    "rules.py": "WORD = 'yes'",
    "api/__init__.py": "",
    "api/main.py": """
from ..types import Said
def answer(input):
    from .. import rules
    return Said(word=rules.WORD)
def times(word: str, count: int):
    return Said(word=word * count)
def echo(said: Said):
    return Said(word=said.word)
""",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def write(home="repo/src", python="shopapp.api.main:answer", input="a", **target):
        for name, text in FILES.items():
            path = tmp_path / home / "shopapp" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        suite = tmp_path / "repo/tests/evals"
        suite.mkdir(parents=True, exist_ok=True)
        (tmp_path / "repo/pyproject.toml").touch()
        spec = {
            "name": "shop",
            "target": {"python": python, **target},
            "output_contract": "shopapp.types:Said",
            "gate": {"draws": 1},
            "fixtures": [{"id": "A", "input": input, "expect": {"word": "yes"}}],
        }
        write_yaml(suite / "suite.yaml", spec)
        return suite

    yield write
    for name in [module for module in sys.modules if module.startswith("shopapp")]:
        del sys.modules[name]


@pytest.mark.parametrize(
    ("home", "python"),
    [
        ("repo", "shopapp.api.main:answer"),
        ("repo/src", "shopapp.api.main:answer"),
        ("repo/src", "../../src/shopapp/api/main.py:answer"),
        ("editable/lib", "shopapp.api.main:answer"),
    ],
)
def test_an_edit_anywhere_in_the_package_is_seen(project, cli, tmp_path, home, python):
    suite = project(home, python)
    if home.startswith("editable"):
        sys.path.append(str(tmp_path / home))
    for command in ("baseline", "run"):
        printed = cli(command, suite)
        assert printed.code == 0, printed.text
    (tmp_path / home / "shopapp/rules.py").write_text("WORD = 'noo'")
    assert "rules.py changed since that run" in " ".join(cli("deploy", suite).err.split())
    assert evaluate(suite).verdict == "BLOCKED"


def test_the_projects_source_wins_over_an_installed_copy(project, tmp_path):
    project("site-packages")
    (tmp_path / "site-packages/shopapp/rules.py").write_text("WORD = 'old'")
    sys.path.insert(0, str(tmp_path / "site-packages"))
    __import__("shopapp.rules")
    assert evaluate(project()).verdict == "CLEAR"


@pytest.mark.parametrize(
    ("name", "arguments", "input"),
    [("times", "keywords", {"word": "yes", "count": "1"}), ("echo", "model", {"word": "yes"})],
)
def test_a_function_gets_the_arguments_that_it_declares(project, name, arguments, input):
    suite = project(python=f"shopapp.api.main:{name}", input=input, arguments=arguments)
    assert evaluate(suite).verdict == "CLEAR"


@pytest.mark.parametrize(
    ("name", "keys", "said"),
    [
        ("api.mian:answer", {}, "Did you mean 'main'"),
        ("api.main:anser", {}, "Did you mean 'answer'"),
        ("api.main:times", {}, "arguments: keywords"),
        ("api.main:times", {"arguments": "keywords", "input": {"word": "a"}}, "fixture A.*count"),
        ("api.main:times", {"arguments": "keywords", "input": {"count": "x"}}, "valid integer"),
        ("api.main:answer", {"arguments": "model"}, "no type to build"),
    ],
)
def test_code_that_cannot_be_called_is_refused(project, name, keys, said):
    with pytest.raises(CleargateError, match=said):
        evaluate(project(python=f"shopapp.{name}", **keys))
