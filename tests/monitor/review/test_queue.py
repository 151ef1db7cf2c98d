from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cleargate.monitor.review.queue import batches
from cleargate.monitor.weekly import check_week
from tests.monitor.review.desk import ME, SHIFTED, WEEK


def test_a_week_is_queued_once_however_often_it_is_run(desk):
    desk.week().drift()
    stored = desk.production.stored()
    desk.drift()
    assert desk.production.stored() == stored
    assert sorted(entry.item.id for entry in desk.entries()) == sorted(desk.report["sample"])
    assert desk.report["reviews"] == {"queued": 10, "waiting": 10, "hold": False}


def test_late_rows_queue_nothing_twice_and_keep_the_random_share_whole(desk):
    desk.week().drift()
    first = {entry.item.id for entry in desk.entries()}
    desk.week({"fast": 30, "slow": 70}).drift()
    ids = [entry.item.id for entry in desk.entries()]
    assert len(ids) == len(set(ids))
    assert first < set(ids)
    assert 15 <= len(ids) <= 10 + 4 + 1  # the sample's 15, or the first 10 and a new random share


def test_inputs_outlive_the_source_and_personal_columns_are_not_shown(queued):
    (queued.folder / "executions.csv").unlink()
    id = queued.report["sample"][0]
    for printed in (queued.review("show", id), queued.cli("review", queued.folder)):
        assert f"Inquiry {int(id)}" in printed.out
        assert "example.com" not in printed.out


def test_the_list_is_cut_at_its_limit_and_says_so(queued):
    printed = queued.review("list", "--limit", 4)
    assert printed.out.count(f"{WEEK}-") == 4
    assert "10 waiting" in printed.out
    assert "There are more" in printed.out


def test_a_users_text_cannot_act_on_the_terminal(desk):
    desk.week(message="\x1b[2J[red]x\nsecond line").drift()
    for printed in (desk.review("list"), desk.review("show", desk.report["sample"][0])):
        assert "\x1b" not in printed.out
        assert "[red]x" in printed.out


def test_reviews_keep_the_path_note_and_name_and_the_latest_wins(queued):
    first, second = queued.report["sample"][:2]
    assert queued.review("agree", first, second, *ME).code == 0
    printed = queued.review(
        "disagree", second, "--path", "No", "--note", "Spam", "--by", "Other Name"
    )
    assert queued.reviews() == {
        first: (True, "slow", "", "Your Name"),
        second: (False, "no", "Spam", "Other Name"),
    }
    assert "8 waiting, 1 agreed, 1 disagreed (1 to promote)" in printed.out
    assert second not in queued.review("list").out
    assert "disagree → no" in queued.review("list", "--all").out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["agree"], "needs a person's name"),
        (["agree", "nobody", *ME], "no execution 'nobody'"),
        (["disagree", *ME], "Give one of: fast, no, fallback"),
        (["disagree", "--path", "fsat", *ME], "Did you mean 'fast'"),
        (["disagree", "--path", "slow", *ME], "the path that the execution took"),
    ],
)
def test_a_review_that_makes_no_sense_records_nothing(queued, arguments, message):
    printed = queued.review(arguments[0], queued.report["sample"][0], *arguments[1:])
    assert (printed.code, message in printed.err, queued.reviews()) == (2, True, {})


def test_an_id_of_two_weeks_needs_its_ref(desk):
    desk.week({"slow": 1}, record_id="7").drift()
    desk.week({"slow": 1}, 21, record_id="7").drift(week="2026-W21")
    newer, older = (entry.item.ref for entry in desk.entries())
    assert f"{older}, {newer}" in desk.review("agree", "7", *ME).err
    desk.review("agree", older, *ME)
    assert [entry.item.ref for entry in desk.entries(waiting=True)] == [newer]


def test_a_week_in_progress_queues_nothing_and_sets_no_hold(desk):
    desk.production.rows.clear()
    desk.week({"slow": 100}, at="2090-01-03").week({"fast": 100}, at="2090-01-10")
    assert desk.drift(week="2090-W02").code == 1
    assert (desk.entries(), desk.status()[0].code) == ([], 0)


def test_a_critical_week_holds_until_every_flagged_execution_is_reviewed(desk):
    desk.week(SHIFTED).drift()
    flagged = desk.report["flagged"]
    listed = desk.entries()[:25]
    assert {(entry.item.id, entry.item.path) for entry in listed} == {
        (id, "fast") for id in flagged
    }
    desk.review("agree", *flagged[1:], *ME)
    printed, status = desk.status()
    assert (printed.code, status["hold"], status["holds"][0]["waiting"]) == (1, True, 1)
    assert "has ended" in desk.review("disagree", flagged[0], "--path", "slow", *ME).out
    desk.drift()
    assert (desk.status()[0].code, desk.report["reviews"]["hold"]) == (0, False)


def test_a_hold_outlasts_a_quiet_week_and_an_acknowledgement(desk):
    desk.week(SHIFTED).drift()
    accept = ("drift", desk.folder, "--acknowledge", *ME, "--reason", "Intended")
    assert "The hold is still set" in desk.cli(*accept).out
    assert desk.week(SHIFTED, 21).drift(week="2026-W21").code == 0
    assert desk.status()[0].code == 1


def test_a_release_needs_a_name_and_a_reason_and_is_not_undone_by_a_rerun(desk):
    desk.week(SHIFTED).drift()
    for partial in (ME, ("--reason", "Rolled back"), (*ME, "--reason", " ")):
        assert desk.review("release", *partial).code == 2
    assert desk.status()[0].code == 1
    assert desk.review("release", *ME, "--reason", "Rolled back").code == 0
    desk.drift()
    printed, status = desk.status()
    assert (printed.code, status["last_hold"]["release"]["by"]) == (0, "Your Name")
    assert "Your Name released the hold of 2026-W20: Rolled back" in printed.out
    assert "no hold" in desk.review("release", *ME, "--reason", "Again").err


def test_each_of_two_holds_needs_its_own_release(desk):
    desk.week(SHIFTED).drift()
    desk.week({"no": 200}, 21).drift(week="2026-W21")
    release = ("release", *ME, "--reason", "Rolled back")
    assert "--week: 2026-W20, 2026-W21" in desk.review(*release).err
    desk.review(*release, "--week", "2026-w20")
    assert [hold["week"] for hold in desk.status()[1]["holds"]] == ["2026-W21"]


def test_reviews_from_before_an_alarm_do_not_end_its_hold(desk):
    desk.production.rows.clear()
    desk.week({"fast": 1000, "slow": 1000}, 19).week({"fast": 2000})
    desk.configure(drift={"critical": 0.6, "sample": 0.1})
    desk.drift()
    desk.review("agree", *(entry.item.ref for entry in desk.entries()), *ME)
    desk.configure(drift={"sample": 0.1})
    assert (desk.drift().code, desk.status()[0].code) == (1, 1)
    desk.review("release", *ME, "--reason", "The reviews agree")
    assert desk.status()[0].code == 0


def test_a_warning_sets_no_hold(desk):
    desk.week({"fast": 98, "slow": 102}).drift()
    assert (desk.report["level"], desk.report["flagged"]) == ("WARNING", [])
    assert desk.status()[0].code == 0


def test_status_of_a_suite_with_no_history_writes_nothing(desk):
    printed, status = desk.status()
    assert (printed.code, status["live"], status["last_run"], status["drift"]) == (0, *[None] * 3)
    assert not (desk.folder / ".cleargate").exists()


def test_a_damaged_hold_is_never_taken_for_none(desk):
    desk.week(SHIFTED).drift()
    [record] = desk.folder.glob(".cleargate/shop/holds/*.json")
    record.write_text("{")
    printed = desk.cli("status", desk.folder)
    assert (printed.code, "damaged" in printed.err) == (2, True)


def test_a_trial_on_made_up_executions_silences_nothing_real(desk, slack):
    trial = ("drift", desk.folder, "--week", WEEK)
    desk.week(SHIFTED).production.save()
    with Path("s.csv").open("w") as file:
        header, *rows = (desk.folder / "executions.csv").read_text().splitlines()
        print(header, *(f"synthetic-{row}" for row in rows), sep="\n", file=file)
    assert desk.cli(*trial, "--executions", "s.csv").code == 1
    assert "SYNTHETIC" in desk.status()[0].out
    desk.cli(*trial, "--acknowledge", *ME, "--reason", "A trial")
    desk.review("release", *ME, "--reason", "A trial")
    assert (desk.drift().code, desk.status()[0].code) == (1, 1)
    assert [header.split()[0] for header in slack.headers] == ["Drift", "HOLD", "Drift"]


def test_firings_at_the_same_moment_give_one_sample_and_one_hold(desk):
    source, suite = desk.week(SHIFTED).production.save(), desk.suite
    with ThreadPoolExecutor(4) as pool:
        reports = list(pool.map(lambda _: check_week(suite, source, WEEK), range(4)))
    [batch] = batches(suite.store)
    assert len(batch.refs) == len({*reports[0].sample, *reports[0].flagged})
    assert all(report == reports[0] for report in reports)
    assert len(desk.status()[1]["holds"]) == 1
