"""The workflows that users copy, with their shell steps run as GitHub runs them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.workshop import ROOT, fixture, write_suite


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
    install, run = [step for step in workflow["jobs"][name]["steps"] if "run" in step]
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
    _install, script = [step["run"] for step in steps if "run" in step]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    environment = os.environ | workflow["env"] | {"PATH": path}
    done = subprocess.run(["bash", "-e", "-c", script], env=environment, capture_output=True)

    assert done.returncode == code, done.stderr
    assert workflow["permissions"] == {"contents": "read"}
    assert (folder / "baseline.json").read_bytes() == baseline
    if ran:
        assert steps[-1]["if"] == "${{ !cancelled() }}"
        result = json.loads((tmp_path / steps[-1]["with"]["path"] / "run.json").read_text())
        assert [one["id"] for one in result["fixtures"]] == ran
