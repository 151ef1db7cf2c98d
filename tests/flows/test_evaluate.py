import json

import httpx
import pytest

from cleargate import evaluate, record_baseline
from tests.servers.prefect_api import ask, write
from tests.workshop import answering, fixture, say

pytestmark = pytest.mark.prefect

STEPS = ["load_fixtures", "build_prompt", "call_model", "validate_contract", "compare"]


def test_the_flow_gives_the_direct_result_with_a_task_for_each_step(
    shop, model, slack, command, prefect_url, tmp_path, eventually
):
    suite = shop([fixture("A"), fixture("B"), fixture("C")], gate=None, name="As A Flow")
    record_baseline(suite)
    answers = {"v2 A": say("slow"), "v2 B": [say("slow"), *[say()] * 40]}
    model.reply = answering(answers)
    direct = json.loads(evaluate(suite, "v2").model_dump_json())
    model.reply, before = answering(answers), len(model.requests)

    printed = command(
        "run", suite, "--prompt", "v2", "--json", "run.json", PREFECT_API_URL=prefect_url
    )

    assert (printed.code, printed.err) == (1, "")
    flowed = json.loads((tmp_path / "run.json").read_text())
    for varying in ("run_id", "started_at", "seconds", "usage"):
        del direct[varying], flowed[varying]
    assert flowed == direct
    assert len(model.requests) - before == flowed["calls"] == 8 + 8 + 3 + 3  # and control draws
    assert [post["text"].splitlines()[0] for post in slack.posts] == ["BLOCKED: As A Flow v2"]
    [report] = ask(prefect_url, "artifacts", artifacts={"key": {"like_": "as-a-flow-report"}})
    assert "A regressed" in report["data"]
    of_flow = {"id": {"any_": [report["flow_run_id"]]}}
    [flow_run] = ask(prefect_url, "flow_runs", flow_runs=of_flow)
    assert (flow_run["state_type"], flow_run["state_name"]) == ("COMPLETED", "Blocked")
    assert slack.webhook_url not in json.dumps([flow_run, report])

    def tasks():
        found = ask(prefect_url, "task_runs", flow_runs=of_flow, sort="EXPECTED_START_TIME_ASC")
        return [task_run["name"].rpartition("-")[0] for task_run in found]

    rounds = STEPS[2:] * 3  # to 5 tries, to 8, and for the control draws
    eventually(lambda: tasks() == [*STEPS, *rounds, "build_report", "post_to_slack"])


def test_a_refusal_inside_the_flow_is_exit_2_with_no_traceback(shop, command, prefect_url):
    suite = shop([{"id": "A", "input": {}, "expeced": {"path": "fast"}}])
    printed = command("run", suite, PREFECT_API_URL=prefect_url)
    assert printed.code == 2
    assert printed.text.splitlines() == [
        "error: shop/fixtures.yaml:3: fixture A: unknown key 'expeced'.",
        "Did you mean 'expect'?",
    ]


def test_the_flow_names_the_line_that_broke_a_case(shop, model, slack, command, prefect_url):
    suite = shop([fixture("A"), fixture("B")])
    (suite / "prompts/v1.md").write_text("Be kind.\nBe quick.\n{{ text }}")
    (suite / "prompts/v2.md").write_text("Be very kind.\nTake your time.\n{{ text }}")
    model.reply = lambda request: say("slow" if "Take your time.\nA" in request.text else "fast")
    record_baseline(suite)
    printed = command("run", suite, "--prompt", "v2", "--blame", PREFECT_API_URL=prefect_url)
    assert (printed.code, printed.err) == (1, "")
    for text in (printed.out, json.dumps(slack.posts[-1])):
        assert "prompts/v2.md:2 broke A" in text


def test_a_secret_block_supplies_the_key(shop, model, command, prefect_url):
    model.key = "sk-from-a-block"
    kind = httpx.get(f"{prefect_url}/block_types/slug/secret", trust_env=False).json()["id"]
    [schema] = ask(prefect_url, "block_schemas", block_schemas={"block_type_id": {"any_": [kind]}})
    block = {"name": "openai-api-key", "block_type_id": kind, "block_schema_id": schema["id"]}
    with httpx.Client(base_url=f"{prefect_url}/block_documents", trust_env=False) as blocks:
        made = write(blocks, "/", block | {"data": {"value": model.key}}).json()
        try:
            printed = command("run", shop([fixture("A")]), PREFECT_API_URL=prefect_url)
        finally:
            write(blocks, made["id"], method="DELETE")
    assert printed.code == 0, printed.text


def test_a_server_that_is_down_is_exit_3(shop, model, command, closed_port):
    url = f"http://127.0.0.1:{closed_port}/api"
    printed = command("run", shop([fixture("A")]), PREFECT_API_URL=url)
    assert printed.code == 3
    assert "cannot be reached" in printed.err
    assert "Traceback" not in printed.text
    assert model.requests == []
