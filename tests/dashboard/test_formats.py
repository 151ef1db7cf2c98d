"""Every result has the same verdict, figures and next step in every format."""

import html
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from cleargate.cli.outputs import Outputs
from tests.monitor.review.desk import SHIFTED, WEEK, Desk
from tests.reports.formats import in_every_format, text_of, text_of_markdown, text_of_post
from tests.workshop import fixture, say

LOG = f"--executions shop/executions.csv --week {WEEK}"


class Result(NamedTuple):
    command: str
    verdict: str
    figure: str | None = None
    step: str | None = None
    """Some words of its last step."""
    place: str | None = None
    """Its path in the dashboard, or the kind under which that lists it."""


RESULTS = {
    "run": Result("run --prompt v2", "BLOCKED", "Passed: 1 of 2", "--id B", "/runs/last"),
    "baseline": Result("baseline", "BASELINE", None, "commit it", "baseline"),
    "release": Result("release --prompt v3", "RELEASED", "Passed: 2 of 2", "rollback"),
    "stopped release": Result("release --prompt v2", "NOT RELEASED", "Passed: 1 of 2", "--id B"),
    "history": Result("history", "LIVE", "path: 100.0% → 100.0%", None, "/history"),
    "drift": Result(
        f"drift {LOG} --no-replay", "CRITICAL", "fast: 30.0% → 70.0%", "review", "/drift"
    ),
    "replay": Result("replay", "OK"),
    "shadow": Result(
        f"shadow --prompt v2 {LOG} --rows 20", "BLOCKED", "Changed: 100.0%", "Fix", "shadow"
    ),
    "compare": Result(
        "compare --prompt v1 --prompt v2", "NO CLEAR DIFFERENCE", "v2: 50%", None, "compare"
    ),
    "wobble": Result("wobble --draws 4", "STEADY", "Flip: 0 of 2", None, "wobble"),
    "drill": Result("drill --prompt v3", "PASSED", "Unguarded: 1", None, "drill"),
    "judge": Result(
        "judge --labels labels.csv --min-kappa 0.5", "FAILED", "Agreement: 50%", "rubric", "judge"
    ),
    "status": Result("status", "OVERDUE", "Live: v1", "cleargate drift", "/"),
}
POSTED = ("run", "drift", "shadow")


@pytest.fixture
def desk(tmp_path, model, cli):
    """v1 is live. v2 breaks B and reroutes the log's inputs, and v3 is harmless."""

    def reply(request):
        if request.body["model"] == "judge":
            return {"reason": "It is.", "pass": True}
        return say("slow" if request.text in ("v2 B", "v2 Hello") else "fast")

    model.reply = reply
    desk = Desk(tmp_path / "shop", model.url, cli)
    judge = {"rubric": "Is it kind?", "model": "openai/judge", "base_url": model.url}
    desk.configure([fixture("A", checks={"tone": {"judge": judge, "gate": False}}), fixture("B")])
    desk.drift("--no-replay", "--no-slack", week="2026-W19")
    desk.week(SHIFTED, message="Hello").production.save()
    (desk.folder / "prompts/v3.md").write_text("v3 {{ text }}\nBe kind to every customer.")
    Path("labels.csv").write_text("answer,label\nThanks,pass\nGo away,fail\n")
    assert cli("baseline", "shop").code == cli("release", "shop", "--no-slack").code == 0
    return desk


@pytest.fixture
def shown(monkeypatch):
    """The reports that commands have made."""
    reports, show = [], Outputs.show
    monkeypatch.setattr(
        Outputs, "show", lambda *given, **more: (reports.append(given[1]), show(*given, **more))
    )
    return reports


def lacking(text, report, *, steps=True):
    """Returns what the text lacks of the report. A page puts no colon after a figure's label."""
    wanted = [report.headline, report.subject]
    wanted += [f"{figure.label} {figure.text}" for figure in report.figures]
    wanted += [str(step) for step in report.steps if steps]
    return [part for part in wanted if part.replace(":", "") not in text.replace(":", "")]


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_says_the_same_in_every_format(name, desk, cli, slack, shown, view):
    line, verdict, figure, step, place = RESULTS[name]
    command, *flags = line.split()
    printed = cli(command, "shop", *flags, "--html", "page.html", "--markdown", "page.md")
    report = shown[-1]
    assert report.verdict == verdict, printed.text
    assert figure is None or figure in map(str, report.figures)
    assert step is None or step in str(report.steps[-1])

    texts = in_every_format(report)
    texts["printed"] = " ".join(printed.out.split())
    texts["--html"] = text_of(Path("page.html").read_text())
    texts["--markdown"] = text_of_markdown(Path("page.md").read_text())
    if name in POSTED:
        texts["posted"] = text_of_post(slack.posts[-1])
    assert {
        form: lacking(text, report) for form, text in texts.items() if lacking(text, report)
    } == {}

    if place:
        client = view(desk.folder)
        if not place.startswith("/"):
            listed = client.get("/", params={"kind": place}).text.partition('id="results"')[2]
            place = html.unescape(re.search(r'<td><a href="([^"]+)"', listed)[1])
        page = text_of(client.get(place).text)
        if name == "history":  # its subject is the moment at which it was asked
            page += report.subject
        assert lacking(page, report, steps=name != "baseline") == []
