import pytest
import yaml
from jinja2 import Environment, nodes

import cleargate
from tests.workshop import ROOT, statuses

SUITE = ROOT / "fixtures" / "advisory"
PROMPTS = sorted(ROOT.glob("fixtures/*/prompts/*"))


@pytest.fixture(autouse=True)
def _own_store(monkeypatch, tmp_path):
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "store"))


@pytest.mark.parametrize("file", ["suite.yaml", "broad.yaml"])
def test_the_baseline_is_that_of_todays_suite(cli, file):
    printed = cli("validate", SUITE / file)
    assert (printed.code, printed.err) == (0, "")
    assert "baseline" not in printed.out


@pytest.mark.parametrize("path", PROMPTS, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_no_examples_template_decides_for_the_model(path):
    for message in yaml.safe_load(path.read_text()):
        tree = Environment().parse(message["content"])
        assert not list(tree.find_all((nodes.If, nodes.CondExpr, nodes.Compare, nodes.BinExpr)))
        assert not any(loop.else_ for loop in tree.find_all(nodes.For))
        assert {node.name for node in tree.find_all(nodes.Filter)} <= {"default"}


def test_no_example_in_a_prompt_is_a_fixture():
    prompts = "".join(path.read_text() for path in SUITE.glob("prompts/*"))
    fixtures = [
        fixture for f in SUITE.glob("*fixtures.yaml") for fixture in yaml.safe_load(f.read_text())
    ]
    texts = [fixture["input"].get("inquiry_text") for fixture in fixtures]
    assert len(texts) == 76
    assert [text for text in texts if f"Message: {text}\n" in prompts] == []


@pytest.mark.model
@pytest.mark.parametrize(
    ("version", "verdict", "expected"),
    [
        ("v1.1", "BLOCKED", {"F009": "REGRESSION"}),
        ("v1.2", "CLEAR", {"F002": "FIXED"}),
    ],
)
def test_the_wording_alone_breaks_or_fixes_a_fixture(version, verdict, expected):
    run = cleargate.evaluate(SUITE, prompt=version, ids=list(expected))
    assert (run.verdict, statuses(run)) == (verdict, expected)
