"""The dashboard has the releases, with scores, marks, cost and drift over them."""

import re

import pytest

from cleargate import evaluate, record_baseline, release_version, roll_back
from cleargate.dashboard.pages import Pages
from cleargate.dashboard.story import story_of
from cleargate.suite.load import load_suite
from tests.monitor.review.desk import SHIFTED, USUAL
from tests.reports.formats import text_of
from tests.workshop import answering, fixture, say, write_suite

RULES = "def long(output):\n    return output['confidence'] * 5\n"


@pytest.fixture
def suite(shop, model):
    """v1 and v2 were released, and v2 was rolled back. It has fixtures, rows and marks."""
    folder = shop(
        [fixture("A", checks={"long": {"python": "rules.py:long"}})],
        datasets=[{"file": "rows.csv", "input": {"text": "text"}, "expect": {"path": "path"}}],
        target={"price": {"input": 100, "output": 100}},
    )
    (folder / "rules.py").write_text(RULES)
    (folder / "rows.csv").write_text("text,path\na,fast\nb,fast\nc,fast\nd,slow\n")
    record_baseline(folder)
    release_version(folder, slack=False, by="Ada")
    release_version(folder, "v2", slack=False, by="Bo", reason="shorter answers")
    roll_back(folder, by="Cy", reason="refunds went wrong", slack=False)
    return folder


def test_the_timeline_has_who_why_and_the_figures(view, suite):
    client = view(suite)
    timeline = text_of(client.get("/").text).partition("Timeline")[2]
    parts = ["rollback 3 v1 Cy", "refunds went wrong", "release 2 v2 Bo", "long, mean mark: 4.5"]
    parts += ["rows.path: 75.0%", "Cost: $", "shorter answers", "release 1 v1 Ada"]
    assert re.search(".*".join(map(re.escape, parts)), timeline)
    assert text_of(client.get("/releases/2").text).startswith("DEPLOYED shop v2")
    assert text_of(client.get("/releases/3").text).startswith("ROLLED BACK shop to v1")
    assert {client.get(f"/releases/{number}").status_code for number in ("0", "4", "x")} == {404}


def test_every_figure_has_a_chart_with_the_releases_over_it(suite):
    pages = Pages(load_suite(suite))
    plots = {plot.title: plot for plot in story_of(pages, pages.briefs.read().briefs).plots}
    assert plots.keys() >= {"Passed", "long, mean mark", "rows.path", "Cost"}
    assert {mark.y for mark in plots["rows.path"].marks} == {0.75}
    titles = [rule.title for rule in sorted(plots["Cost"].rules, key=lambda rule: rule.x)]
    assert titles == ["v1", "v2", "↩ v1"]


def test_two_runs_side_by_side_have_dataset_scores_and_marks(view, suite):
    page = text_of(view(suite).get("/compare").text)
    assert "long, mean mark 4.5 4.5" in page
    assert "rows.path 75.0%" in page


def test_drift_is_in_the_story(view, desk):
    desk.week(USUAL).drift("--no-replay")
    desk.week(SHIFTED, 21).drift("--no-replay", week="2026-W21")
    pages = Pages(desk.suite)
    [plot] = story_of(pages, []).plots
    assert [mark.y for mark in plot.marks] == [0, 2]
    assert "drift 2026-W21 CRITICAL" in text_of(view(desk.folder).get("/").text)


def test_the_story_runs_across_suites(tmp_path, model, view):
    suites = [write_suite(tmp_path / name, model.url, [fixture("A")], name=name) for name in "ab"]
    for folder in suites:
        record_baseline(folder)
        release_version(folder, slack=False, by="Ada")
    client = view(suites)
    page = client.get("/").text
    assert re.findall(r"(\w) release 1 v1 Ada", text_of(page)) == ["b", "a"]
    links = set(re.findall(r'href="(/suites/[^"]+)"', page))
    assert {client.get(link).status_code for link in links} == {200}


def test_passed_is_what_the_terminal_says(view, shop, model, cli):
    folder = shop([fixture("A"), fixture("B")], gate={"draws": 4})
    record_baseline(folder)
    model.reply = answering({"B": [say(), say(), say(), say("no")]})
    assert "Passed: 1 of 2" in cli("run", folder).out
    assert "Passed: 1 of 2" in text_of(view(folder).get("/?kind=run").text)


def test_a_fixture_that_broke_for_good_is_not_flaky(view, shop, model):
    folder = shop([fixture("A")], gate={"draws": 3})
    for reply in (say(), say(), say("no"), say("no")):
        model.reply = reply
        evaluate(folder)
    assert text_of(view(folder).get("/flaky").text).startswith("NONE FLAKY")


def test_the_runs_of_a_wobble_or_a_comparison_open_as_that(view, shop, cli):
    folder = shop([fixture("A"), fixture("B", "slow")])
    cli("wobble", folder, "--draws", 3)
    cli("compare", folder, "--prompt", "v1", "--prompt", "v2")
    client, store = view(folder), load_suite(folder).store
    wobble, variant, _ = store.names("runs")
    assert text_of(client.get(f"/runs/{wobble}").text).startswith("STEADY")
    assert text_of(client.get(f"/runs/{variant}").text).startswith("NO CLEAR DIFFERENCE")
    assert "Showing 2 of 2" in text_of(client.get("/").text)

    cli("prune", folder, "--older-than", 0)
    assert store.names("results") == []
    page = text_of(client.get(f"/runs/{wobble}").text)
    assert (page.startswith("WOBBLE shop"), "BLOCKED" in page) == (True, False)
