"""What a drift report says of holds, earlier alarms, acknowledgements, free text and ids."""

from pathlib import Path

from tests.monitor.review.desk import ME, SHIFTED, USUAL
from tests.reports.formats import text_of


def check(desk, number):
    """Returns what the terminal and the page say."""
    printed = desk.drift("--no-replay", "--html", "drift.html", week=f"2026-W{number}")
    return printed.out, text_of(Path("drift.html").read_text())


def test_only_the_week_that_set_a_hold_says_so(desk):
    desk.week(SHIFTED).week(USUAL, 21)
    assert all("This week set a hold." in text for text in check(desk, 20))
    for text in check(desk, 21):
        assert ("set a hold" in text, "The hold of 2026-W20 still stands." in text) == (False, True)


def test_an_ongoing_week_has_its_cause_and_explains_both_earlier_values(desk):
    check(desk.week(SHIFTED), 20)
    for text in check(desk.week(SHIFTED, 21), 21):
        wanted = (
            "Likely cause",
            "2026-W19 to 2026-W20",
            "It was 30.0% before the alarm of 2026-W20.",
        )
        assert [part for part in wanted if part not in text] == []


def test_an_acknowledgement_is_shown(desk, view, cli):
    check(desk.week(SHIFTED), 20)
    assert cli("drift", desk.folder, "--acknowledge", *ME, "--reason", "a new policy").code == 0
    page = text_of(view(desk.folder).get("/drift").text)
    assert "Your Name acknowledged this week as the new normal: a new policy" in page
    assert "--acknowledge" not in page
    assert "acknowledged by Your Name" in desk.status()[0].out


def test_free_text_has_a_history(desk):
    desk.in_free_text(checks={"polite": {"text": {"lacks": "Go away"}}})
    desk.week({"Hello": 90, "Go away": 10}, 19).week({"Hello": 50, "Go away": 50})
    _, page = check(desk, 20)
    assert "2026-W20 100 50.0%" in page
    assert "2026-W19 100 10.0%" in page


def test_personal_ids_are_in_no_report_list_or_sheet(desk, view):
    desk.configure(drift={"personal": ["email", "record_id"]})
    texts = list(check(desk.week(SHIFTED), 20))
    client, entry = view(desk.folder), desk.entries()[0]
    texts += [
        desk.review("list").out,
        desk.review("show", entry.item.ref).out,
        str(desk.exported()),
    ]
    texts.append(text_of(client.get("/review").text))
    desk.review("agree", entry.item.ref, *ME)
    texts += [text_of(client.get(path).text) for path in ("/drift", "/review/decided")]
    ids = [*desk.report["flagged"], entry.item.id]
    assert [id for id in ids if any(id in text for text in texts)] == []
