"""The report file. It is tested here, where the one browser is."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import HOSTILE, assert_inert, chromium, watched_page
from tests.workshop import answering, fixture, say

pytestmark = pytest.mark.browser


@pytest.fixture
def report(shop, model, cli):
    """130 fixtures, of which F7 regressed. Every tenth is tagged, and F125 says "pelican"."""
    suite = shop([fixture(f"F{n}", tags=["tenth"] * (n % 10 == 0)) for n in range(130)])
    model.reply = answering({"v2 F7": say("slow"), "v2 F125": say(why="A Pelican")})
    assert cli("baseline", suite).code == 0
    assert cli("run", suite, "--prompt", "v2", "--html", "run.html").code == 1
    return Path("run.html").resolve().as_uri()


def test_fixtures_are_filtered_by_status_tag_and_text(page, report):
    page.goto(report)
    ids = page.locator("#rows .id")
    expect(page.locator("h1")).to_have_text("BLOCKED shop v2")
    expect(ids).to_have_count(20)
    page.get_by_role("button", name="Show more").click()
    expect(ids).to_have_count(120)
    page.get_by_role("button", name="Show more").click()
    expect(page.get_by_role("status")).to_have_text("Showing 130 of 130")
    page.get_by_role("button", name="REGRESSION 1").click()
    expect(ids).to_have_text(["F7"])
    page.get_by_label("Tag", exact=True).select_option(label="tenth")
    expect(page.get_by_role("status")).to_have_text("No case matches.")
    page.get_by_role("button", name="All 130").click()
    expect(ids).to_have_text([f"F{n}" for n in range(0, 130, 10)])

    page.reload()  # F125 is among the rows that are not laid out
    page.keyboard.type("/pelican")
    expect(ids).to_have_text(["F125"])


def test_a_failure_opens_by_keyboard_to_both_answers(page, browser, report):
    page.goto(report)
    first, second = (page.locator(".fixture").nth(n).locator(".draw pre") for n in (0, 1))
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(first.first).to_be_hidden()
    page.keyboard.press("Enter")
    expect(first.first).to_be_visible()
    expect(first).to_contain_text(['"fast"', '"slow"'])
    before, now = (first.nth(n).bounding_box() for n in (0, 1))
    assert (before["y"], before["x"] < now["x"]) == (now["y"], True)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(second.first).to_be_visible()

    with watched_page(browser, java_script_enabled=False) as preview:
        preview.goto(report)
        assert preview.locator(".fault").first.inner_text() == "path is slow, not fast"


def test_hostile_text_stays_text_on_a_phone(browser, shop, model, cli):
    hostile = fixture(
        HOSTILE, tags=[HOSTILE], rationale=HOSTILE, input={"text": "A", HOSTILE: "x" * 999}
    )
    suite = shop([hostile])
    (suite / "prompts" / "v2.md").write_text("v2 {{ text }}\n" + HOSTILE)
    assert cli("baseline", suite).code == 0
    model.reply = HOSTILE
    assert cli("run", suite, "--prompt", "v2", "--html", "run.html").code == 1
    phone = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark"}
    with watched_page(browser, **phone) as page:
        page.goto(Path("run.html").resolve().as_uri())
        assert_inert(page)
        expect(page.locator(".id")).to_have_text(HOSTILE)
        expect(page.locator(".draw pre").last).to_have_text(HOSTILE)
        expect(page.locator(".added code")).to_have_text(["v2 {{ text }}", HOSTILE])


def test_a_hostile_version_stays_text_in_a_drift_report(page, desk):
    desk.week(version=HOSTILE).drift("--no-replay", "--html", "drift.html")
    page.goto(Path("drift.html").resolve().as_uri())
    assert_inert(page)
    expect(page.locator("#by-week .legend li")).to_have_text(["fast", "slow"])


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_browser_is_a_skip_but_fails_ci(monkeypatch, tmp_path, ci, outcome):
    monkeypatch.setenv("CLEARGATE_CHROMIUM", str(tmp_path / "none"))
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome.Exception, match="no Chromium"), chromium():
        pass
