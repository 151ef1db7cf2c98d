import subprocess

import pytest

from tests.workshop import ROOT

pytestmark = pytest.mark.integration


def test_the_workflows_pass_actionlint():
    workflows = sorted((ROOT / "deployments/github").glob("*.yml"))
    assert workflows
    done = subprocess.run(["actionlint", *workflows], capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")
