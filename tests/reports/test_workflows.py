"""The workflows that users copy, with their shell steps run as GitHub runs them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.repository import commit, git
from tests.workshop import ROOT, fixture, say, write_suite

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["validate", "smoke", "suite"])
@pytest.mark.parametrize(
    ("files", "settings", "wanted"),
    [
        ({"pyproject.toml": "[tool.ruff]"}, {}, ["cleargate @ git+URL"]),
        ({"requirements.txt": ""}, {}, ["cleargate @ git+URL", "-r", "requirements.txt"]),
        (
            {"pyproject.toml": "[project]"},
            {"EXTRAS": "mcp,similar", "PROJECT_EXTRAS": "llm"},
            ["cleargate[mcp,similar] @ git+URL", "-e", ".[llm]"],
        ),
    ],
)
def test_a_workflow_installs_the_project_too(tmp_path, name, files, settings, wanted):
    workflow = yaml.safe_load((ROOT / f"deployments/github/cleargate-{name}.yml").read_text())
    install, run, *_ = [step for step in workflow["jobs"][name]["steps"] if "run" in step]
    for file, text in files.items():
        (tmp_path / file).write_text(text)
    script = 'pip() { printf "%s\\n" "$@"; }\n' + install["run"]
    environment = os.environ | workflow["env"] | settings | {"CLEARGATE_GIT": "URL"}

    done = subprocess.run(["bash", "-e", "-c", script], env=environment, capture_output=True)

    assert done.stdout.decode().splitlines() == ["install", *wanted]
    assert name == "validate" or run["env"]["CLEARGATE_STORE"] == "${{ vars.CLEARGATE_STORE }}"


@pytest.mark.parametrize(
    ("name", "code", "ran"), [("validate", 0, None), ("smoke", 0, ["A"]), ("suite", 1, ["A", "B"])]
)
def test_a_workflow_gives_its_verdict_and_leaves_the_baseline(
    cli, model, tmp_path, name, code, ran
):
    workflow = yaml.safe_load((ROOT / f"deployments/github/cleargate-{name}.yml").read_text())
    steps, folder = workflow["jobs"][name]["steps"], tmp_path / workflow["env"]["SUITE"]
    cli("baseline", write_suite(folder, model.url, [fixture("A", tags=["smoke"])]))
    write_suite(folder, model.url, [fixture("A", tags=["smoke"]), fixture("B", "slow")])
    baseline = (folder / "baseline.json").read_bytes()
    _install, script, *_ = [step["run"] for step in steps if "run" in step]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    environment = os.environ | workflow["env"] | {"PATH": path}
    done = subprocess.run(["bash", "-e", "-c", script], env=environment, capture_output=True)

    assert done.returncode == code, done.stderr
    assert workflow["permissions"]["contents"] == "read"
    assert (folder / "baseline.json").read_bytes() == baseline
    if ran:
        assert steps[-1]["if"] == "${{ !cancelled() }}"
        result = json.loads((tmp_path / steps[-1]["with"]["path"] / "run.json").read_text())
        assert [case["id"] for case in result["fixtures"]] == ran


def steps_of_the_suite_workflow():
    workflow = yaml.safe_load((ROOT / "deployments/github/cleargate-suite.yml").read_text())
    return workflow["jobs"]["suite"]["steps"]


def test_a_pull_request_is_judged_by_its_base_in_a_checkout_as_shallow_as_githubs(
    cli, model, tmp_path
):
    origin = tmp_path / "origin"
    suite = write_suite(origin / "evals", model.url, [fixture("A")])
    cli("baseline", suite)
    (origin / ".gitignore").write_text(".cleargate/")
    git(origin, "init", "-q", "-b", "main")
    commit(origin)
    git(origin, "switch", "-qc", "edit")
    model.reply = say("slow")
    (suite / "baseline.json").unlink()
    cli("baseline", suite)
    commit(origin)
    git(origin, "switch", "-q", "main")
    git(origin, "merge", "-q", "--no-ff", "-m", "The merge that GitHub makes", "edit")
    checkout, _, _, run, *_ = steps_of_the_suite_workflow()
    assert checkout["with"]["fetch-depth"] == 0
    git(tmp_path, "clone", "-q", origin.as_uri(), "ci")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    [base_ref] = re.findall(r"&& '([^']+)'", run["env"]["BASE_REF"])

    def exit_code(base_ref):
        environment = os.environ | {"PATH": path, "SUITE": "evals", "BASE_REF": base_ref}
        return subprocess.run(
            ["bash", "-e", "-c", run["run"]], env=environment, cwd="ci"
        ).returncode

    assert (exit_code(""), exit_code(base_ref)) == (0, 1)
