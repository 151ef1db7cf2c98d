import re
import shlex
import subprocess
import sys

import pytest

from tests.test_docs import blocks
from tests.workshop import ROOT

pytestmark = pytest.mark.slow


def test_the_manuals_way_from_an_alarm_to_a_fix(cli, monkeypatch, tmp_path):
    """A nested log shows more refusals, a review confirms one, and shadow clears the fix."""
    (tmp_path / "fixtures").symlink_to(ROOT / "fixtures")
    said, flagged = [], []
    for line in blocks("docs/shadow.md", "sh")[-1].splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program == "export":
            monkeypatch.setenv(*arguments[0].split("="))
        elif program == "cleargate":
            said.append(
                cli(*(flagged[0] if argument == "ID" else argument for argument in arguments))
            )
            flagged += re.findall(r"(call-\d+) +flagged.*\n.*Family plan", said[-1].out)
        else:
            subprocess.run(line.replace("python", sys.executable), shell=True, check=True)

    assert [printed.code for printed in said] == [1, 0, 0, 0, 0], said[-1].text
    drift, *_, shadow = said
    assert drift.out.startswith("CRITICAL, likely cause PROMPT")
    assert "refused rose from" in drift.out
    assert '"not refused" rose from' in shadow.out
    promoted = [
        cli("run", "trial", "--tag", "regression", "--prompt", version) for version in ("v3", "v4")
    ]
    assert [printed.code for printed in promoted] == [1, 0]
    back = cli(
        "shadow",
        "trial",
        "--prompt",
        "v3",
        "--against",
        "v4",
        "--executions",
        "log.jsonl",
        "--rows",
        "40",
    )
    assert (back.code, "The candidate matched the check refused" in back.out) == (1, True)
