"""`cleargate replay`: the check between two Mondays."""

import yaml

from tests.servers.loopback import Raw


def replay(office):
    return office.cli("replay", office.first).code


def test_it_posts_only_a_change_and_sets_one_hold_for_each_fall(office, slack):
    codes = [replay(office)]
    for _ in range(2):
        office.wrong.add("A")
        codes += [replay(office), replay(office)]
        assert office.cli("status", office.first).code == 1
        assert office.follow(slack.commands[-1]).code == 0
        codes.append(replay(office))
        assert office.cli("status", office.first).code == 0
        office.wrong.clear()
        codes += [replay(office), replay(office)]
    assert codes == [0, *[1, 1, 1, 0, 0] * 2]
    replays = [header for header in slack.headers if header.startswith("Replay")]
    assert replays == ["Replay CRITICAL: shop", "Replay OK again: shop"] * 2
    assert (len(office.ledger.holds), "rollback" in slack.text) == (2, False)


def test_a_post_that_failed_is_made_up_for(office, slack):
    office.wrong.add("A")
    slack.faults = [Raw("no_service", 404)] * 2
    assert [replay(office) for _ in range(3)] == [1, 1, 1]
    assert slack.headers == ["Replay CRITICAL: shop"]


def test_an_outage_is_no_fall(office, model, slack):
    model.reply = Raw("down", 500)
    assert (replay(office), replay(office), office.ledger.holds) == (3, 3, [])
    assert slack.headers == ["Replay NO_DATA: shop"]


def test_a_stale_worker_replays_what_is_live(office, model):
    office.release(office.first, "v2")
    model.requests.clear()
    assert office.cli("replay", office.second).code == 0
    assert {request.text.split()[0] for request in model.requests} == {"v2"}


def test_a_suite_that_asks_for_it_gets_a_scheduled_deployment(office):
    office.add(office.first, "replay: daily\n")
    assert office.cli("init", office.first, "--prefect", office.first).code == 0
    deployments = yaml.safe_load((office.first / "prefect.yaml").read_text())["deployments"]
    [daily] = [found for found in deployments if found["name"] == "daily_replay"]
    assert [schedule["cron"] for schedule in daily["schedules"]] == ["0 6 * * *"]
