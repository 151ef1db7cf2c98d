"""What Prefect's real server shows and does when nobody is watching. The tests play the worker."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from cleargate import record_baseline
from cleargate.credentials import Environment
from cleargate.monitor.drift.history import reported_weeks
from cleargate.runs.shards.mail import ShardJob
from cleargate.suite.load import load_suite
from tests.servers.prefect_api import ask, write
from tests.servers.slack import CHANNEL
from tests.workshop import fixture

pytestmark = [pytest.mark.prefect, pytest.mark.integration]

DRIFT = {"id": "id", "time": "at", "executions": "executions.csv"}


@pytest.fixture
def api(on_server, prefect_url):
    with httpx.Client(base_url=prefect_url, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def schedule(api):
    """Makes a run of a flow's deployment, which no worker serves. Gives its id."""
    made = {}

    def run(flow, parameters, due, tags=("cleargate", "suite:default")):
        if flow not in made:
            flow_id = write(api, "flows/", {"name": flow}).json()["id"]
            made[flow] = write(api, "deployments/", {"name": str(uuid4()), "flow_id": flow_id})
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": due.isoformat()}}
        body = {"parameters": parameters, "state": state, "tags": tags}
        address = f"deployments/{made[flow].json()['id']}/create_flow_run"
        return write(api, address, body).json()["id"]

    yield run
    for deployment in made.values():
        write(api, f"deployments/{deployment.json()['id']}", method="DELETE")


def move(api, flow_run, *states):
    for state in states:
        write(api, f"flow_runs/{flow_run}/set_state", {"state": {"type": state}, "force": True})


def work_on(flow, flow_run, url):
    from prefect.client.orchestration import get_client
    from prefect.flow_engine import run_flow
    from prefect.settings import PREFECT_API_URL, temporary_settings

    with temporary_settings({PREFECT_API_URL: url}), get_client(sync_client=True) as client:
        return run_flow(flow, client.read_flow_run(flow_run), return_type="state")


def test_every_parameter_has_a_description_in_the_run_form():
    from cleargate.flows.approval import approval
    from cleargate.flows.evaluate import evaluate
    from cleargate.flows.on_prompt_version import on_prompt_version
    from cleargate.flows.shard import shard
    from cleargate.flows.weekly_drift import weekly_drift

    for flow in (evaluate, on_prompt_version, weekly_drift, approval, shard):
        fields = flow.parameters.properties
        assert [name for name, field in fields.items() if not field.get("description")] == []


def test_runs_are_named_and_found_by_their_own_suite(shop, api, schedule, prefect_url):
    from cleargate.flows.evaluate import evaluate
    from cleargate.flows.on_prompt_version import on_prompt_version
    from cleargate.flows.shard import shard

    suite = str(shop([fixture("A")], name="labelled"))
    record_baseline(suite)
    flow_run = schedule("evaluate", {"suite": suite, "slack": False}, datetime.now(UTC))
    move(api, flow_run, "PENDING")
    work_on(evaluate, flow_run, prefect_url)
    on_prompt_version([suite], "labelled", "<a/b>", return_state=True)
    evaluate("labelled/missing.yaml", "v2", slack=False, return_state=True)
    shard(ShardJob(suite=("elsewhere", suite), mailbox="empty", shard="1"), return_state=True)

    of_suite = {"tags": {"all_": ["suite:labelled"]}}
    found = ask(prefect_url, "flow_runs", flow_runs=of_suite, sort="EXPECTED_START_TIME_ASC")
    assert [(flow_run["name"], flow_run["state_name"]) for flow_run in found] == [
        ("labelled v1 evaluation", "Clear"),
        ("labelled a b after deploy", "Incomplete"),
        ("labelled v2 evaluation", "Failed"),
        ("labelled v1 shard-1", "Failed"),
    ]
    assert sorted(found[0]["tags"]) == ["cleargate", "suite:labelled"]


def test_after_an_outage_each_week_is_checked_once_and_in_order(
    shop, api, schedule, slack, prefect_url
):
    from cleargate.flows.weekly_drift import weekly_drift

    suite = shop([fixture("A")], drift=DRIFT)
    mondays = [datetime(2026, 5, 4, 7, tzinfo=UTC) + timedelta(weeks=n) for n in range(5)]
    days = [mondays[-1].date() - timedelta(back) for back in range(1, 71)]
    rows = [f"{day}-{n},{day}T12:00:00Z,fast,0.9\n" for day in days for n in range(10)]
    (suite / "executions.csv").write_text("id,at,path,confidence\n" + "".join(rows))
    # The first two start together. The next two were never scheduled.
    given = {"suite": str(suite), "replay": False}
    first, second, last = (schedule("weekly_drift", given, mondays[n]) for n in (0, 1, 4))
    move(api, first, "PENDING")
    move(api, second, "PENDING")
    with ThreadPoolExecutor(1) as worker:
        waiting = worker.submit(work_on, weekly_drift, second, prefect_url)
        with pytest.raises(TimeoutError):
            waiting.result(2)
        work_on(weekly_drift, first, prefect_url)
    move(api, last, "PENDING")
    work_on(weekly_drift, last, prefect_url)

    weeks = [f"2026-W{number}" for number in range(18, 23)]
    assert sorted(reported_weeks(load_suite(suite).store)) == weeks
    assert [[week for week in weeks if week in post["text"]][-1] for post in slack.posts] == weeks
    assert api.get(f"flow_runs/{second}").json()["name"] == "shop 2026-W19 drift"


@pytest.fixture
def _no_alerts_left(api):
    yield
    for automation in api.post("automations/filter").json():
        if automation["name"].startswith("cleargate: "):
            write(api, f"automations/{automation['id']}", method="DELETE")


@pytest.mark.usefixtures("_no_alerts_left")
def test_a_run_that_could_not_start_is_posted_once_by_the_server(
    api, schedule, slack, cli, eventually, monkeypatch
):
    monkeypatch.delenv("SLACK_WEBHOOK_URL")
    assert "SLACK_WEBHOOK_URL" in cli("alerts").err
    for name, value in slack.bot_settings.items():
        monkeypatch.setenv(name, value)
    assert [cli("alerts").code, cli("alerts").code] == [0, 0]
    automations = api.post("automations/filter").json()
    assert sum(automation["name"].startswith("cleargate: ") for automation in automations) == 3
    assert slack.token not in str(automations)

    def crash_one():  # the server takes a moment to load new automations
        given = {"suite": "<!channel>", "version": f'"{uuid4()}'}
        move(api, schedule("on_prompt_version", given, datetime.now(UTC)), "PENDING", "CRASHED")
        return slack.posts

    post, *_ = eventually(crash_one)
    assert post["text"].startswith('NOT CHECKED: on_prompt_version &lt;!channel&gt; "')
    assert (post["channel"], slack.pings) == (CHANNEL, [])
    assert len({post["text"] for post in slack.posts}) == len(slack.posts)


@pytest.mark.usefixtures("_no_alerts_left")
def test_only_runs_that_are_left_waiting_or_go_silent_are_posted(
    shop, api, schedule, slack, eventually, prefect_url
):
    from cleargate.flows.alerts import install_alerts
    from cleargate.flows.evaluate import evaluate

    install_alerts(Environment(Path.cwd()), timedelta(seconds=15))

    def late(name, **keys):
        due = datetime.now(UTC) - timedelta(minutes=1)
        flow_run = schedule("on_prompt_version", {"suite": "shop", "version": name}, due, **keys)
        eventually(lambda: api.get(f"flow_runs/{flow_run}").json()["state_name"] == "Late")
        return flow_run

    late("not-ours", tags=[])
    move(api, late("finished"), "PENDING", "RUNNING", "COMPLETED")
    given = {"suite": str(shop([fixture("A")])), "slack": False}
    real = schedule("evaluate", given, datetime.now(UTC))
    move(api, real, "PENDING")
    assert work_on(evaluate, real, prefect_url).name == "Clear"
    move(api, late("told-by-its-hook"), "PENDING", "RUNNING", "CRASHED")
    move(api, late("silent"), "PENDING", "RUNNING")
    waiting = late("waiting")

    eventually(lambda: waiting in slack.text and "silent" in slack.text)
    silent, unmanned = sorted(post["text"] for post in slack.posts)
    assert silent.startswith("NOT CHECKED: on_prompt_version shop silent\nThis run has been silent")
    assert unmanned.startswith("NOT CHECKED: on_prompt_version shop waiting\nNo worker has taken")
