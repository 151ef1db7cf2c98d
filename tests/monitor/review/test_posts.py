"""What Slack is told about a week, and about the end of its hold."""

import shlex

from cleargate import record_baseline, release_version
from tests.monitor.review.desk import ME, SHIFTED, USUAL, save
from tests.servers.loopback import Raw
from tests.servers.slack import texts


def with_slack_settings(desk):
    with (desk.folder / "suite.yaml").open("a") as file:
        file.write("slack: {mention: here, dashboard: 'https://gate.test'}\n")
    return desk


def test_a_quiet_week_is_a_few_lines_with_no_step(desk, slack):
    assert with_slack_settings(desk).week(USUAL).drift().code == 0
    [post] = slack.posts
    header, _, found, figures, links = texts(post)[1:]
    assert (header.startswith("Drift OK: shop"), slack.pings) == (True, [])
    assert (found.splitlines()[0], figures) == (
        "Nothing moved in 200 executions.",
        "Executions: 200 · Awaiting review: 10",
    )
    assert "<https://gate.test/review|Review queue>" in links


def test_a_prompts_shift_offers_a_rollback_that_works_during_its_hold(desk, slack, cli):
    record_baseline(with_slack_settings(desk).folder)
    for version in ("v1", "v2"):
        release_version(desk.folder, version, slack=False)
    assert desk.week(SHIFTED, version="v2").drift("--no-replay").code == 1
    assert set(slack.pings) == {"<!here>"}
    [command] = [command for command in slack.commands if "rollback" in command]
    assert cli(*shlex.split(command)[1:]).code == 0
    assert "v1 is live, after a rollback from v2. It is on hold" in slack.posts[-1]["text"]
    assert desk.status()[0].code == 1
    for _ in range(2):
        desk.review("release", *ME, "--reason", "Rolled back")
    assert slack.headers[1:] == ["ROLLED BACK: shop to v1", "HOLD RELEASED: shop, 2026-W20"]


def test_a_released_hold_whose_post_failed_is_posted_by_a_repeat(desk, slack):
    desk.week(SHIFTED).drift("--no-replay", "--no-slack")
    slack.faults = [Raw("no_service", 404)] * 2
    codes = [desk.review("release", *ME, "--reason", "Fixed").code for _ in range(3)]
    assert (codes, slack.headers) == ([0, 0, 2], ["HOLD RELEASED: shop, 2026-W20"])


def test_the_last_review_ends_the_hold_and_that_is_posted_once(desk, slack):
    desk.week(SHIFTED).drift("--no-replay", "--no-slack")
    sheet = save([row | {"decision": "agree"} for row in desk.exported()])
    assert [desk.review("import", sheet, *ME).code for _ in range(2)] == [0, 0]
    assert slack.headers == ["HOLD ENDED: shop, 2026-W20"]


def test_status_says_when_the_last_checked_week_is_long_past(desk, cli):
    desk.week(USUAL).drift("--no-slack")
    printed = cli("status", desk.folder, "--strict")
    assert (printed.code, "is overdue" in printed.out) == (3, True)
