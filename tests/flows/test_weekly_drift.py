import json
import pickle
import shutil
from pathlib import Path
from uuid import uuid4

import pytest

from cleargate import record_baseline
from tests.monitor.review.desk import SHIFTED, WEEK, Desk
from tests.servers.prefect_api import ask
from tests.workshop import answering, say

pytestmark = [pytest.mark.prefect, pytest.mark.integration]

STEPS = ["read_executions", "compare_weeks", "replay_baseline", "draw_sample", "queue_reviews"]


def test_the_flow_gives_the_direct_result_and_a_second_firing_adds_nothing(
    tmp_path, model, slack, cli, command, prefect_url, eventually
):
    desk = Desk(tmp_path / "shop", model.url, cli)
    desk.configure(name="Weekly Flow")
    record_baseline(desk.folder)
    model.reply = answering({"A": say("slow")})
    desk.week(SHIFTED, version="v2").week({"slow": 1}, at="someone@example.com").drift("--no-slack")
    direct, queue = desk.report, desk.entries()
    shutil.rmtree(desk.folder / ".cleargate")

    source = ("--executions", desk.production.save(), "--week", WEEK)
    printed = command(
        "drift", desk.folder, *source, "--json", "flow.json", PREFECT_API_URL=prefect_url
    )

    assert (printed.code, printed.err) == (1, "")
    assert json.loads(Path("flow.json").read_text()) == direct
    desk.drift()
    assert (desk.entries(), len(desk.status()[1]["holds"])) == (queue, 1)
    header = "Drift CRITICAL, likely cause MODEL: Weekly Flow, 2026-W20"
    assert [post["text"].splitlines()[0] for post in slack.posts] == [header]
    like = {"key": {"like_": "weekly-flow-drift"}}
    report, table = ask(prefect_url, "artifacts", artifacts=like, sort="KEY_ASC")
    assert report["data"].startswith(f"## ⛔ {header}")
    assert json.loads(table["data"])[0]["level"] == "CRITICAL"
    of_flow = {"id": {"any_": [report["flow_run_id"]]}}
    [flow_run] = ask(prefect_url, "flow_runs", flow_runs=of_flow)
    assert (flow_run["state_type"], flow_run["state_name"]) == ("COMPLETED", "Critical")
    kept = json.dumps([flow_run, report, table, ask(prefect_url, "logs")])
    assert [
        private for private in ("example.com", "Inquiry 2", slack.webhook_url) if private in kept
    ] == []

    def tasks():
        found = ask(prefect_url, "task_runs", flow_runs=of_flow, sort="EXPECTED_START_TIME_ASC")
        return [task_run["name"].rpartition("-")[0] for task_run in found]

    eventually(lambda: tasks() == [*STEPS, "store_report", "post_to_slack"])


def test_a_missing_column_inside_the_flow_is_exit_2_with_the_nearest_name(
    tmp_path, model, cli, command, prefect_url
):
    desk = Desk(tmp_path / "shop", model.url, cli)
    desk.configure(drift={"version": "versoin"})
    source = desk.production.save()
    printed = command("drift", desk.folder, "--executions", source, PREFECT_API_URL=prefect_url)
    assert (printed.code, "Did you mean 'version'" in printed.err) == (2, True)
    assert "Traceback" not in printed.text


def test_an_export_with_no_header_fails_aloud_and_quotes_no_cell(
    tmp_path, model, cli, slack, on_server, prefect_url, eventually
):
    from prefect.client.orchestration import get_client

    from cleargate.flows.weekly_drift import weekly_drift

    desk = Desk(tmp_path / "shop", model.url, cli)
    source = desk.production.save()
    source.write_text(source.read_text().partition("\n")[2])
    state = weekly_drift(str(desk.folder), str(source), return_state=True)
    with get_client(sync_client=True) as client:
        flow_run = client.read_flow_run(state.state_details.flow_run_id)
    # Only a deployment's run posts its failure: a person sees the command's.
    [hook] = weekly_drift.on_failure_hooks
    hook(weekly_drift, flow_run.model_copy(update={"deployment_id": uuid4()}), state)
    of_flow = {"id": {"any_": [str(flow_run.id)]}}
    logs = {"flow_run_id": of_flow["id"]}
    eventually(lambda: "cannot be read" in json.dumps(ask(prefect_url, "logs", logs=logs)))
    kept = [ask(prefect_url, "logs", logs=logs), ask(prefect_url, "task_runs", flow_runs=of_flow)]
    assert "example.com" not in json.dumps([state.message, kept])
    assert b"example.com" not in pickle.dumps(state.result(raise_on_failure=False))
    assert slack.text.startswith("FAILED: weekly_drift")
    assert ("executions.csv" in slack.text, "example.com" in slack.text) == (True, False)
