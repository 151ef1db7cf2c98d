"""A real package, built and installed, adds a provider and a kind of check."""

import importlib.metadata
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cleargate import evaluate, record_baseline
from cleargate.runs.options import Options
from cleargate.runs.plan import build_prompts, load_fixtures
from cleargate.suite.entry_points import find_plugin
from tests.workshop import fixture, say

pytestmark = pytest.mark.slow

ACME = {"model": "acme/small"}
SHORT = {"short": {"word_count": {"most": 6}}}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder in which each release is installed, by its package's name and version."""
    folders = {}
    for name, version in (("acme", "1.0"), ("acme", "1.1"), ("rival", "2.0")):
        source = shutil.copytree(
            Path(__file__).with_name("acme"), tmp_path_factory.mktemp(name) / name
        )
        (source / "acme.py").rename(source / f"{name}.py")
        project = source / "pyproject.toml"
        text = project.read_text().replace('"1.0"', f'"{version}"')
        project.write_text(text.replace('"acme"', f'"{name}"').replace('"acme:', f'"{name}:'))
        folder = folders[f"{name} {version}"] = source.with_name("site")
        install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", sys.executable]
        subprocess.run([*install, "--target", folder, source], check=True)
    return folders


@pytest.fixture
def install(installed, monkeypatch):
    """Makes these releases the only ones that are installed."""
    path = list(sys.path)

    def install(*releases):
        monkeypatch.setattr(sys, "path", [*(str(installed[name]) for name in releases), *path])
        sys.modules.pop("acme", None)
        find_plugin.cache_clear()

    install("acme 1.0")
    yield install
    install()


def plan_of(suite):
    return build_prompts(load_fixtures(suite, Options()))


def test_a_plugins_model_is_gated_by_a_plugins_check(install, shop, model, monkeypatch, cli):
    monkeypatch.setenv("ACME_API_KEY", "for-acme")
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    record_baseline(suite := shop([fixture("A")], target=ACME, checks=SHORT))
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert model.requests[0].body["user"] == "acme"
    assert model.requests[0].headers["authorization"] == "Bearer for-acme"
    model.reply = say(why="far too many words")
    printed = cli("run", suite, "--prompt", "v2")
    assert printed.code == 1
    assert "the answer has 9 words" in printed.out


def test_a_plugins_check_cannot_change_what_the_next_check_sees(install, shop, model):
    checks = {"brief": {"first_line": {"most": 20}}, "discreet": {"text": {"lacks": "password"}}}
    model.reply = say(why="Hello\nthe password is x")
    run = evaluate(shop([fixture("A")], checks=checks))
    passes = {name: check.now.passes for name, check in run.fixtures[0].checks.items()}
    assert (run.verdict, passes) == ("BLOCKED", {"path": 1, "brief": 1, "discreet": 0})


def test_a_providers_version_is_behaviour(install, shop, cli):
    record_baseline(suite := shop([fixture("A")], target=ACME))
    assert evaluate(suite, "v2").verdict == "CLEAR"
    before = plan_of(suite).current.identity
    install("acme 1.1")
    assert plan_of(suite).current.identity.changes(before) == ["plugin"]
    assert cli("deploy", suite, "--prompt", "v2").code == 2


def test_another_version_of_a_provider_does_not_use_the_cache(install, shop, model, cli):
    suite = shop([fixture("A")], target=ACME)
    calls = []
    for release in ("acme 1.0", "acme 1.0", "acme 1.1"):
        install(release)
        cli("run", suite, "--cache")
        calls.append(len(model.requests))
    assert calls == [1, 1, 2]


@pytest.mark.parametrize(
    "check", [SHORT["short"], {"judge": {"rubric": "Kind.", **ACME}}, {"similar": ACME}]
)
def test_a_plugins_version_is_part_of_the_check_that_uses_it(install, shop, check):
    checks = {"uses": check, "other": {"text": {"lacks": "x"}}}
    suite = shop([fixture("A", checks={"own": check}), fixture("B")], checks=checks)

    def fingerprints():
        plan = plan_of(suite)
        fixtures = {id: case.fingerprint for id, case in plan.fixtures.items()}
        return plan.current.identity.checks | fixtures | {"behaviour": plan.current.identity.key}

    before = fingerprints()
    install("acme 1.1")
    assert {name for name, now in fingerprints().items() if now != before[name]} == {"uses", "A"}


def test_the_replies_of_another_versions_judge_are_not_reused(install, shop):
    suite = shop([fixture("A")], checks={"kind": {"judge": {"rubric": "Kind.", **ACME}}})
    before = plan_of(suite).fixtures["A"].checks[-1].test.fingerprint
    install("acme 1.1")
    assert plan_of(suite).fixtures["A"].checks[-1].test.fingerprint != before


def test_a_plugins_settings_are_part_of_its_check(install, shop):
    loose, strict = (
        plan_of(shop([fixture("A")], checks={"short": {"word_count": {"most": most}}}))
        for most in (6, 5)
    )
    assert loose.current.identity.changes(strict.current.identity) == ["checks"]


def test_built_in_names_are_never_looked_up_or_replaced(install, shop, model, monkeypatch):
    monkeypatch.setattr(importlib.metadata, "entry_points", pytest.fail)
    record_baseline(shop([fixture("A")], checks={"clean": {"text": {"lacks": "x"}}}))
    assert "user" not in model.requests[0].body


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"target": {"model": "broken/m"}}, "No module named 'acme_missing'"),
        ({"target": {"model": "wrong/m"}}, "'wrong' of acme 1.0 is not a provider"),
        ({"target": {"model": "keyless/m"}}, "a key_name of its own"),
        ({"target": {"model": "absent/m"}}, "install its package"),
        ({"checks": {"c": {"judge": {"rubric": "r", "model": "broken/m"}}}}, "fails to import"),
        ({"checks": {"c": {"broken": {"most": 1}}}}, "No module named 'acme_missing'"),
        ({"checks": {"c": {"wrong": {"most": 1}}}}, "is not a kind of check"),
        ({"checks": {"c": {"word_count": {"most": "x"}}}}, "checks.c.word_count.most must"),
        ({"checks": {"c": {"word_count": {"mots": 1}}}}, "Did you mean 'most'?"),
        ({"checks": {"c": {"word_count": None}}}, "is blank"),
        ({"checks": {"c": {"txet": {"lacks": "x"}}}}, "unknown key 'txet'"),
    ],
)
def test_a_fault_is_explained_at_its_place(install, shop, cli, keys, said):
    printed = cli("validate", shop([fixture("A")], **keys))
    assert printed.code == 2
    assert "suite.yaml:" in printed.err
    assert said in " ".join(printed.err.split())


@pytest.mark.parametrize("keys", [{"target": ACME}, {"checks": SHORT}])
def test_two_plugins_with_one_name_are_both_named(install, shop, cli, keys):
    install("acme 1.0", "rival 2.0")
    printed = cli("validate", shop([fixture("A")], **keys))
    assert printed.code == 2
    assert "both acme 1.0 and rival 2.0" in " ".join(printed.err.split())
