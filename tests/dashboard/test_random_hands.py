"""Random words and keys on the pages that decide. The store must hold what a model of them says.

The model knows only what a person sees: the choice, the ticks and the texts on the screen. Typing
must not move off that screen or save. Back, a reload and a failed save must leave it as it was.
"""

from random import Random

import pytest

from cleargate import evaluate, record_baseline
from cleargate.ledger import Ledger
from cleargate.suite.load import load_suite
from tests.workshop import fixture, say

pytestmark = pytest.mark.browser

WORDS = [
    "a",
    "ask",
    "an",
    "up",
    "just",
    "keep",
    "no",
    "pay",
    "quit",
    "refund",
    "due",
    "1",
    "2",
    "3",
    "4",
    "12",
    "jk",
    "uu",
    "p?",
    "é",
]
KEYS = ("Enter", "Escape", "Escape", "Escape", "Backspace", "ArrowDown", "End")
SCREEN = """() => {
  const form = document.querySelector("form.work");
  const fields = [...form.querySelectorAll("input:not([type=hidden]), textarea")];
  const shown = (field) => (/checkbox|radio/.test(field.type) ? field.checked : field.value);
  return {
    subject: form.querySelector("h2")?.textContent ?? "",
    choice: form.elements.choice?.value ?? "",
    note: form.elements.note?.value ?? "",
    ticked: [...form.querySelectorAll(".tick:checked")].map((tick) => tick.value),
    fields: fields.map(shown),
  };
}"""


class Hands:
    def __init__(self, page, seed):
        self.page, self.random = page, Random(seed)

    @property
    def screen(self):
        return self.page.evaluate(SCREEN)

    def type_anything(self):
        before, address = self.screen, self.page.url
        self.page.evaluate("window.stayed = true")
        for _ in range(self.random.randint(1, 4)):
            if self.random.random() < 0.3:
                self.page.keyboard.press(self.random.choice(KEYS))
            else:
                self.page.keyboard.type(
                    " ".join(self.random.choices(WORDS, k=self.random.randint(1, 3)))
                )
        assert (self.page.url, self.page.evaluate("window.stayed")) == (address, True)
        assert self.screen["subject"] == before["subject"]

    def click_any(self, selector):
        self.random.choice(self.page.locator(selector).all()).click()

    def reload(self):
        self.page.reload()

    def leave_and_go_back(self):
        self.page.get_by_role("link", name="Holds").click()
        self.page.go_back()

    def save_while_the_server_is_down(self):
        self.page.route("**/*", lambda route: route.abort())
        with self.page.expect_event("requestfailed"):
            self.page.locator(".primary").click()
        self.page.locator("#unreachable").wait_for()
        self.page.unroute("**/*")

    def be_interrupted(self, *, can_save):
        ways = [self.reload, self.leave_and_go_back]
        ways += [self.save_while_the_server_is_down] if can_save else []
        before = self.screen
        self.random.choice(ways)()
        assert self.screen == before

    def save(self):
        with self.page.expect_navigation():
            self.page.locator(".primary").click()


def begin(page, url, seed):
    page.goto(url)
    if page.get_by_label("Your name").count():
        page.get_by_label("Your name").fill("Ada")
        page.keyboard.press("Escape")
    return Hands(page, seed)


@pytest.mark.parametrize("seed", [0, 1])
def test_reviews_are_what_was_on_the_screen_at_each_save(page, view, queued, seed):
    hands, expected = begin(page, view(queued.folder).url + "/review", seed), {}
    while len(expected) < 4:
        roll, screen = hands.random.random(), hands.screen
        if roll < 0.45:
            hands.type_anything()
        elif roll < 0.55:
            hands.click_any(".option:has(:enabled)")
        elif roll < 0.75:
            hands.be_interrupted(can_save=bool(screen["choice"]))
        elif roll < 0.82:
            with page.expect_navigation():
                hands.click_any("main a[aria-keyshortcuts]:not([href*=promote])")
        elif screen["choice"]:
            hands.save()
            right = screen["choice"].partition(":")[2]
            expected[screen["subject"]] = (
                not right,
                right or "slow",
                screen["note"].strip(),
                "Ada",
            )
        assert queued.reviews() == expected


def test_approvals_are_the_ticks_that_were_on_the_screen(page, view, shop, model):
    folder = shop([fixture(id) for id in "ABCDEFGHIJKL"])
    record_baseline(folder)
    model.reply = say(confidence=0.7)
    run, store = evaluate(folder, "v2"), load_suite(folder).store
    hands, expected = begin(page, view(folder).url + "/review/approvals", 0), []
    for tick in page.locator(".tick").all()[2:]:
        tick.uncheck()
    while len(expected) < 2:
        roll, screen = hands.random.random(), hands.screen
        if roll < 0.3:
            hands.type_anything()
        elif roll < 0.55:
            hands.click_any(".tick")
        elif roll < 0.85:
            hands.be_interrupted(can_save=bool(screen["ticked"]))
        elif 0 < len(screen["ticked"]) <= 3:
            hands.save()
            expected.append((tuple(screen["ticked"]), screen["note"].strip()))
            assert hands.screen["ticked"] == []
            page.go_back()
            assert hands.screen["ticked"] == []
        assert [
            (given.fixtures, given.note) for given in Ledger(store).approvals(run.run_id)
        ] == expected


def test_fixtures_are_the_drafts_that_were_ticked_as_they_were_edited(page, view, desk):
    desk.production.rows.clear()
    desk.week({"slow": 200}).drift("--no-replay")
    desk.review(
        "disagree", *(entry.item.ref for entry in desk.entries()[:6]), "--path", "no", "--by", "Ada"
    )
    hands, expected = begin(page, view(desk.folder).url + "/review/promote", 0), set()
    for tick in page.locator(".tick").all()[1:]:
        tick.uncheck()
    while len(expected) < 2:
        roll, screen = hands.random.random(), hands.screen
        if roll < 0.2:
            page.keyboard.press("Escape")
            hands.type_anything()
        elif roll < 0.4:
            hands.random.choice(page.get_by_label("text").all()).fill(
                f"Edit {hands.random.getrandbits(20):x}x"
            )
        elif roll < 0.6:
            hands.click_any(".tick")
        elif roll < 0.88:
            hands.be_interrupted(can_save=bool(screen["ticked"]))
        elif 0 < len(screen["ticked"]) <= 2:
            texts = {
                state: [
                    field.input_value()
                    for field in page.locator(f".draft:has(.tick{state})")
                    .get_by_label("text")
                    .all()
                ]
                for state in (":checked", ":not(:checked)")
            }
            hands.save()
            expected |= set(texts[":checked"])
            assert [field.input_value() for field in page.get_by_label("text").all()] == texts[
                ":not(:checked)"
            ]
            assert hands.screen["ticked"] == []
        assert {case.input["text"] for case in desk.suite.fixtures[2:]} == expected
