from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from cleargate.dashboard.guard import Guard
from cleargate.model.release import Deployment
from cleargate.release.approvals import approvals
from cleargate.runs.run import find_run
from cleargate.suite.load import load_suite
from tests.browser import HOSTILE, assert_inert
from tests.workshop import answering, fixture, say

pytestmark = pytest.mark.browser


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_the_queue_is_worked_with_single_keys_and_a_disagreement_promoted(page, view, queued):
    first, second, third, *_ = (one.item.id for one in queued.entries())
    page.goto(view(queued.folder).url + "/review")
    page.keyboard.press("a")  # with no name, this only leads to the field
    page.keyboard.type("Your Name\n")
    assert queued.reviews() == {}
    press(page, "a")
    press(page, "j")
    expect(page.locator(".execution h2")).to_have_text(third)
    page.keyboard.type("na 1 is no key here")
    page.keyboard.press("Escape")
    press(page, "1")
    press(page, "u")
    press(page, "3")
    assert queued.reviews() == {
        first: (True, "slow", "", "Your Name"),
        third: (False, "no", "a 1 is no key here", "Your Name"),
    }
    assert second in [one.item.id for one in queued.entries(waiting=True)]

    press(page, "p")
    expect(page.locator(".execution dd").first).to_have_text("Call me at masked@example.com")
    assert len(queued.suite.fixtures) == 2
    press(page, "w")
    expect(page.get_by_role("status")).to_contain_text("Added 1 fixture")
    added = queued.suite.fixtures[-1]
    assert (added.input, added.paths) == ({"text": "Call me at masked@example.com"}, ("no",))


def test_a_held_key_decides_once_and_an_unlisted_path_is_typed(page, view, queued):
    queued.configure(output_contract=None)
    page.goto(view(queued.folder).url + "/review?by=Your+Name")
    with page.expect_navigation():
        page.keyboard.down("a")
    page.keyboard.down("a")  # a second down without an up is a repeat
    page.keyboard.up("a")
    press(page, "j")
    page.keyboard.type("rby post\n")
    press(page, "d")
    assert sorted(one[:2] for one in queued.reviews().values()) == [
        (False, "by post"),
        (True, "slow"),
    ]


def test_a_confidence_shift_is_approved_behind_the_token(page, view, shop, model, cli):
    suite = shop([fixture("A"), fixture("B"), fixture("C")])
    model.reply = answering({"v2 A": say(confidence=0.7), "v2 B": say(confidence=0.75)})
    cli("baseline", suite)
    cli("run", suite, "--prompt", "v2")
    page.goto(view(suite, Guard(token="a-long-enough-token")).url + "/review/approvals")
    page.get_by_label("CLEARGATE_VIEW_TOKEN").fill("a-long-enough-token")
    press(page, "Enter")
    expect(page.locator(".choice")).to_contain_text(["0.90 → 0.70", "0.90 → 0.75"])
    page.get_by_label("Your name").fill("Your Name")
    page.get_by_role("checkbox").last.uncheck()
    press(page, "a")
    expect(page.locator(".choice b")).to_have_text(["B"])

    store = load_suite(suite).store
    [made] = approvals(store, find_run(store, "last"))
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
    for path in ("/", "/compare", "/drift", "/review", "/review/promote", "/flaky"):
        page.goto(client.url + path)
        assert_inert(page)
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.locator(".fixture[open] .id")).to_have_text([HOSTILE])
    assert_inert(page)
