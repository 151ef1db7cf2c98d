from tests.monitor.review.desk import ME, SHIFTED, save
from tests.workshop import say


def test_drift_leads_to_a_review_and_a_fixture_that_blocks_the_bad_version(desk, model, slack):
    """v2 fast-tracks refunds, which no fixture covers."""
    model.reply = lambda request: say("slow" if request.text.startswith("v1 Refund") else "fast")
    shop, cli = desk.folder, desk.cli
    assert cli("baseline", shop).code == 0
    assert cli("run", shop, "--prompt", "v2", "--no-slack").code == 0
    assert cli("deploy", shop, "--prompt", "v2").code == 0

    desk.week(SHIFTED, version="v2")
    for row in desk.production.rows[200:]:
        row["message"] = f"Refund order {row['record_id']}, says {row['email']}"
    assert desk.drift().code == 1
    assert slack.headers[-1].startswith("Drift CRITICAL, likely cause PROMPT")
    assert ("Refund" in slack.text, "example.com" in slack.text) == (False, False)
    assert desk.status()[0].code == 1

    rows = [row for row in desk.exported() if row["why"] == "flagged"]
    for number, row in enumerate(rows):
        row |= {"decision": "agree"} if number > 1 else {"decision": "no", "right_path": "slow"}
    assert desk.review("import", save(rows), *ME).code == 0
    assert desk.status()[0].code == 0

    command = desk.review("promote").out.partition(": cleargate ")[2].splitlines()[0]
    assert "person" not in (shop / "fixtures.yaml").read_text()
    assert cli(*command.split()).code == 0

    assert cli("run", shop, "--no-slack").code == 0
    printed = cli("run", shop, "--prompt", "v2", "--no-slack")
    assert (printed.code, f"R-{rows[0]['ref']} regressed" in printed.out) == (1, True)
    assert cli("deploy", shop, "--prompt", "v2").code != 0
    printed, status = desk.status()
    assert (status["live"]["version"], status["last_run"]["verdict"]) == ("v2", "BLOCKED")
    assert "Last run: BLOCKED · for v2" in printed.out
