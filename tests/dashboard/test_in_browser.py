from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from cleargate.dashboard.guard import Guard
from cleargate.ledger import Ledger
from cleargate.model.release import Deployment
from cleargate.runs.run import find_run
from cleargate.suite.load import load_suite
from tests.browser import HOSTILE, assert_inert
from tests.workshop import answering, fixture, say

pytestmark = pytest.mark.browser


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_a_confidence_shift_is_approved_behind_the_token(page, view, shop, model, cli):
    suite = shop([fixture("A"), fixture("B"), fixture("C")])
    model.reply = answering({"v2 A": say(confidence=0.7), "v2 B": say(confidence=0.75)})
    cli("baseline", suite)
    cli("run", suite, "--prompt", "v2")
    page.goto(view(suite, Guard(token="a-long-enough-token")).url + "/review/approvals")
    page.get_by_label("CLEARGATE_VIEW_TOKEN").fill("a-long-enough-token")
    press(page, "Enter")
    expect(page.locator(".choice")).to_contain_text(["0.90 → 0.70", "0.90 → 0.75"])
    page.get_by_role("checkbox").last.uncheck()
    page.get_by_label("Your name").fill("?")
    press(page, "Control+Enter")
    expect(page.get_by_role("alert")).to_contain_text("is no name")
    assert [box.is_checked() for box in page.get_by_role("checkbox").all()] == [True, False]
    page.get_by_label("Your name").fill("Your Name")
    press(page, "Control+Enter")
    expect(page.get_by_role("button", name="Approve")).to_be_disabled()
    expect(page.locator(".choice b")).to_have_text(["B"])

    store = load_suite(suite).store
    [made] = Ledger(store).approvals(find_run(store, "last").run_id)
    assert (made.fixtures, made.approved_by) == (("A",), "Your Name")


def test_hostile_text_stays_text_on_every_page(page, view, desk, model, cli):
    desk.configure([fixture("A"), fixture(HOSTILE, input={"text": "B"})])
    desk.week(version=HOSTILE, message=HOSTILE).drift("--no-replay")
    live = Deployment(version=HOSTILE, prompt_sha256=None, deployed_at=datetime.now(UTC))
    desk.suite.store.put("deployments", "only", live)
    cli("baseline", desk.folder)
    model.reply = answering({"B": say("slow", why=HOSTILE)})
    cli("run", desk.folder)
    client = view(desk.folder)
    form = {"ref": desk.entries()[0].item.ref, "right_path": "no", "by": "Me", "note": HOSTILE}
    assert client.post("/review", data=form).status_code == 303
    page.set_viewport_size({"width": 360, "height": 700})
    tabs = ("/review", "/review/decided", "/review/promote")
    model.reply = answering({"B": [say(), say("slow", why=HOSTILE)]})
    cli("run", desk.folder, "--draws", 4)
    for path in ("/", "/history", "/releases/1", "/compare", "/drift", *tabs, "/flaky"):
        page.goto(client.url + path)
        assert_inert(page)
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator(".fixture[open] .id")).to_have_text([HOSTILE])
    assert_inert(page)
