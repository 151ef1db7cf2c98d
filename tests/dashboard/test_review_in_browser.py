"""The review page under a reviewer's hands: nothing is decided unseen, lost or misplaced."""

import pytest
from playwright.sync_api import expect

from tests.browser import watched_page
from tests.monitor.review.desk import ME, SHIFTED

pytestmark = pytest.mark.browser
SAVE = "Control+Enter"


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def shown(page):
    return page.locator(".execution h2").inner_text()


def start(page, url, name="Your Name"):
    page.goto(url + "/review")
    page.get_by_label("Your name").fill(name)
    page.keyboard.press("Escape")
    return shown(page)


def test_typing_decides_nothing_and_the_note_is_saved_with_its_choice(page, view, queued):
    first = start(page, view(queued.folder).url)
    note = "a 3 was up, just ask\nwhy a pw"
    page.keyboard.type("1" + note + "\n")
    assert queued.reviews() == {}
    press(page, SAVE)
    assert queued.reviews() == {first: (False, "fast", note, "Your Name")}

    second = shown(page)
    page.keyboard.press(SAVE)  # with no choice
    page.get_by_role("group").get_by_text("no", exact=True).click()
    expect(page.get_by_label("Note")).to_be_focused()
    page.keyboard.type("a 1")
    press(page, SAVE)
    assert queued.reviews()[second] == (False, "no", "a 1", "Your Name")

    page.keyboard.press("Escape")
    press(page, "Alt+p")
    page.keyboard.type("w a\n")
    assert (len(queued.reviews()), len(queued.suite.fixtures)) == (2, 2)


@pytest.mark.parametrize(
    ("typed", "choice", "note"),
    [
        ("2just up, keep a pw", "agree", "just up, keep a pw"),  # 2 is the path that was taken
        ("13", "path:no", ""),
        ("1a", "agree", ""),
        ("1all wrong", "path:fast", "all wrong"),
        ("13 items", "path:fast", "3 items"),
        ("13wrong", "path:no", "wrong"),
        ("not sure", "", "not sure"),
        ("answer is wrong", "", "answer is wrong"),
        ("1|2nd time", "path:fast", "2nd time"),  # with a pause between
        ("a|30 days", "agree", "30 days"),
        ("a|looks fine", "agree", "looks fine"),
        ("a\n", "agree", ""),
    ],
)
def test_a_key_chooses_and_a_word_is_the_note(page, view, queued, typed, choice, note):
    first = start(page, view(queued.folder).url)
    for part in typed.split("|"):
        page.keyboard.type(part)
        page.wait_for_timeout(700 if "|" in typed or "\n" in typed else 0)
    page.reload()
    assert queued.reviews() == {}
    chosen = page.evaluate("document.querySelector('form.work').elements.choice.value")
    assert (shown(page), chosen, page.get_by_label("Note").input_value()) == (first, choice, note)


def test_back_and_reload_return_to_the_same_execution(page, view, queued):
    first = start(page, view(queued.folder).url)
    page.keyboard.type("1First thought")
    press(page, SAVE)
    second = shown(page)
    page.keyboard.type("Half a note")
    queued.review("agree", second, "--by", "Other Name")
    page.reload()
    assert (shown(page), page.get_by_label("Note").input_value()) == (second, "Half a note")

    page.go_back()
    expect(page.get_by_text("Saving corrects that review")).to_be_visible()
    assert shown(page) == first
    page.keyboard.press("3")
    page.wait_for_timeout(700)  # A key that others follow at once would start a word.
    page.keyboard.type(", corrected")
    press(page, SAVE)
    assert queued.reviews() == {
        first: (False, "no", "First thought, corrected", "Your Name"),
        second: (True, "slow", "", "Other Name"),
    }
    assert page.get_by_label("Note").input_value() == ""

    page.get_by_role("link", name="Decided").click()
    page.get_by_role("link", name=f"Change the review of {first}").click()
    page.get_by_text("Agree", exact=True).click()
    press(page, SAVE)
    assert queued.reviews()[first][:2] == (True, "slow")


def test_the_second_of_two_reviewers_is_told_and_must_choose_to_replace(
    browser, page, view, queued
):
    url = view(queued.folder).url
    with watched_page(browser) as other:
        id = start(page, url, "Ann")
        assert start(other, url, "Bob") == id
        page.keyboard.type("aLooks right")
        press(page, SAVE)
        other.keyboard.type("3Spam")
        press(other, SAVE)
        expect(other.get_by_role("alert")).to_contain_text("Ann has reviewed this")
        expect(other.get_by_text("Looks right")).to_be_visible()
        other.keyboard.press(SAVE)
        assert queued.reviews() == {id: (True, "slow", "Looks right", "Ann")}
        other.get_by_label("Replace that review").check()
        press(other, SAVE)
    assert queued.reviews() == {id: (False, "no", "Spam", "Bob")}


def test_repeated_clicks_decide_once_and_nothing_moves_as_the_hold_ends(page, view, desk):
    desk.week(SHIFTED).drift("--no-replay")
    _, *rest = (entry.item.ref for entry in desk.entries() if entry.flagged)
    desk.review("agree", *rest, *ME)
    start(page, view(desk.folder).url)

    def places():
        return [button.bounding_box() for button in page.locator(".option, .primary").all()]

    before = places()
    agree, save = ((box["x"] + 60, box["y"] + 15) for box in (before[0], before[-1]))
    page.mouse.click(*agree, click_count=3)
    assert len(desk.reviews()) == len(rest)
    with page.expect_navigation():
        page.mouse.dblclick(*save)
    expect(page.get_by_text("has ended")).to_be_visible()
    assert places() == before
    page.mouse.click(*save)  # the second half of a slow double click
    page.reload()
    assert len(desk.suite.store.names("review-decisions")) == 2
    assert [review[0] for review in desk.reviews().values()] == [True] * (len(rest) + 1)


def test_a_typed_path_that_looks_like_a_slip_is_questioned(page, view, queued):
    queued.configure(output_contract=None)
    id = start(page, view(queued.folder).url)
    page.keyboard.type("rfsat\n")
    press(page, SAVE)
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'fast'?")
    page.reload()  # which sends nothing again
    page.get_by_label("The right path").fill("fasst")
    press(page, SAVE)
    assert queued.reviews() == {}
    page.get_by_label("is a new path").check()
    press(page, SAVE)
    assert queued.reviews() == {id: (False, "fasst", "", "Your Name")}


def test_bad_answers_are_marked_and_their_text_edited_before_it_is_written(page, view, desk):
    refusal = "I am sorry, but I cannot help with that."
    desk.in_free_text().week({refusal: 40}).drift("--no-replay")
    start(page, view(desk.folder).url)
    expect(page.locator(".answer")).to_contain_text(refusal)
    for _ in range(2):
        page.keyboard.type("dIt refused")
        page.get_by_label("must not say").fill("cannot help")
        press(page, SAVE)

    page.get_by_role("link", name="Make fixtures").click()
    page.get_by_role("checkbox").last.uncheck()
    page.get_by_label("text").first.fill("Where is\nmy order?")
    page.get_by_label("must not say").first.fill("words that it lacks")
    press(page, SAVE)
    expect(page.get_by_role("alert")).to_contain_text("the bad answer would pass")
    assert [box.is_checked() for box in page.get_by_role("checkbox").all()] == [True, False]
    page.get_by_label("must not say").first.fill("I cannot")
    press(page, SAVE)
    expect(page.get_by_role("status")).to_contain_text("Added 1 fixture")
    expect(page.get_by_role("button", name="Write")).to_be_disabled()
    assert [case.input for case in desk.suite.fixtures[1:]] == [{"text": "Where is\nmy order?"}]
    assert "lacks: I cannot\n" in (desk.folder / "fixtures.yaml").read_text()
