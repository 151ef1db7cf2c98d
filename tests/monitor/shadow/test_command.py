import csv
import json
from pathlib import Path

import pytest
import yaml

from cleargate.monitor.review.listing import entries
from cleargate.suite.load import load_suite
from tests.monitor.review.desk import save
from tests.monitor.shadow.conftest import DRIFT
from tests.servers.model import Fault
from tests.servers.prefect_api import ask
from tests.workshop import say

ME = ("--by", "Kim")


def rerouting(new, row):
    return say("slow" if new and row % 4 == 0 else "fast", why=f"Ada Quill wrote in row {row}")


def test_a_harmless_edit_is_clear_and_ships_nothing(shadow, model, cli):
    printed = shadow.write()()
    assert (printed.code, len(model.requests)) == (0, 160)
    assert printed.out.startswith("Calls: 160,")
    assert [shadow.report[key] for key in ("verdict", "rows", "changed")] == ["CLEAR", 40, 0]
    assert cli("deploy", shadow.folder, "--prompt", "v2").code != 0
    assert list(shadow.folder.rglob("runs/*")) + list(shadow.folder.rglob("journals/*")) == []


def test_a_reroute_is_blocked_and_slack_learns_where_but_not_who(shadow, answers, slack):
    answers(rerouting)
    printed, report = shadow.write()(), shadow.report
    assert (printed.code, report["changed"], report["changed_rows"]) == (1, 0.25, 10)
    assert report["interval"] == pytest.approx([0.116, 0.402], abs=0.001)
    assert [(m["live"], m["candidate"], m["rows"]) for m in report["moves"]] == [
        ("fast", "slow", 10)
    ]
    assert {segment["value"]: segment["changed"] for segment in report["segments"]} == {
        "paid": 0.5,
        "free": 0,
    }
    posted = json.dumps(slack.posts, ensure_ascii=False)
    assert [
        words for words in ("Shadow BLOCKED", "fast → slow", "plan: paid") if words not in posted
    ] == []
    assert [private for private in ("Quill", "asks", "wrote in row") if private in posted] == []
    assert "Quill" not in printed.out + json.dumps(report)
    assert shadow("--allowance", "0.3").code == 0


def test_values_read_from_the_input_stay_out_of_slack(shadow, answers, slack):
    answers(lambda new, row: {"customer": "Bo Reed" if new else "Reed"})
    assert (
        shadow.write(routing=None, output_contract=None, drift=DRIFT | {"path": "path"})().code == 1
    )
    assert shadow.report["moves"][0]["candidate"] == "Bo Reed"
    assert "Reed" not in json.dumps(slack.posts)


def test_changed_rows_become_a_fixture_and_leave_accuracy_alone(shadow, answers, cli):
    answers(rerouting)
    folder = shadow.write().folder
    cli("drift", *shadow.source, "--no-replay", "--no-slack")
    cli("review", "accuracy", folder, "--json", "before.json")
    assert (shadow("--queue").code, shadow.report["queued"]) == (1, 10)
    assert (shadow("--queue").code, shadow.report["queued"]) == (1, 0)
    assert cli("review", "export", folder, "sheet.csv").code == 0
    with Path("sheet.csv").open(encoding="utf-8-sig") as sheet:
        [row] = [row for row in csv.DictReader(sheet) if row["id"] == "e4@v2"]
    assert (row["path"], row["live_path"]) == ("slow", "fast")
    assert (
        cli(
            "review", "import", folder, save([row | {"decision": "no", "right_path": "fast"}]), *ME
        ).code
        == 0
    )
    cli("drift", *shadow.source, "--no-replay", "--no-slack")
    cli("review", "accuracy", folder, "--json", "after.json")
    assert Path("after.json").read_text() == Path("before.json").read_text()

    assert cli("review", "promote", folder).code == 0
    made = yaml.safe_load((folder / "fixtures.yaml").read_text())[-1]
    assert (made["input"], made["expect"]) == ({"text": "[name] asks 4"}, {"path": "fast"})
    assert [cli("run", folder, "--prompt", version).code for version in ("v1", "v2")] == [0, 1]


def test_a_limit_stops_it_and_resuming_pays_for_no_answer_twice(shadow, model):
    assert (shadow.write()("--dry-run").code, len(model.requests)) == (0, 0)
    assert (shadow("--max-calls", "130").code, len(model.requests)) == (3, 130)
    refused = shadow("--resume", "--rows", "30")
    assert (refused.code, "the sampled executions changed" in refused.err) == (2, True)
    assert (shadow("--resume").code, len(model.requests)) == (0, 160)


def test_a_limit_on_cost_counts_both_versions(shadow, model):
    shadow.write(target={"price": {"input": 1000, "output": 1000}, "concurrency": 1})()
    whole = sum(shadow.report[side]["usage"]["cost"] for side in ("live", "candidate"))
    model.requests.clear()
    assert shadow("--max-cost", whole / 2).code == 3
    assert 78 <= len(model.requests) <= 82


@pytest.mark.parametrize(
    ("fails", "code"),
    [
        (lambda new, row: row == 3, 0),
        (lambda new, row: new and row == 3, 3),
        (lambda new, row: not new and row % 2, 3),
    ],
    ids=["an input that neither takes", "the candidate on one row", "the live version on half"],
)
def test_missing_answers_give_no_verdict(shadow, fails, code):
    shadow.write(target={"model": "scripted/script.py:reply", "base_url": None})
    failing = [
        f"v{1 + new} Ada Quill asks {n}" for new in (0, 1) for n in range(40) if fails(new, n)
    ]
    (shadow.folder / "script.py").write_text(
        f"def reply(messages, tools):\n"
        f"    assert messages[-1]['content'] not in {failing}\n    return {say()}"
    )
    assert shadow().code == code


def test_a_retired_live_model_stops_the_run(shadow, model):
    model.reply = lambda request: Fault(401) if request.text.startswith("v1") else say()
    assert (shadow.write()().code, len(model.requests) < 40) == (3, True)


def test_the_deployed_model_and_parameters_are_the_live_version(shadow, model, cli):
    folder = shadow.write(rows=5, target={"params": {"temperature": 0.1}}).folder
    assert [cli(verb, folder).code for verb in ("baseline", "run", "deploy")] == [0, 0, 0]
    shadow.write(rows=5, target={"model": "openai/new", "params": {"top_p": 0.5}, "prompt": "v2"})
    model.requests.clear()
    assert (shadow(prompt=None).code, shadow.report["live_from"]) == (0, "deployment")
    sent = {
        (r.text[:2], r.body["model"], r.body.get("temperature"), r.body.get("top_p"))
        for r in model.requests
    }
    assert sent == {("v1", "test", 0.1, None), ("v2", "new", None, 0.5)}
    (folder / "prompts" / "v1.md").write_text("edited {{ text }}")
    assert "the version's text changed since" in shadow().err


def test_a_function_is_compared_by_its_settings_and_never_with_itself(shadow, cli):
    def write(path):
        target = {"model": None, "base_url": None, "prompt": None, "python": "app.py:route"}
        return shadow.write(target=target | {"settings": {"path": path}}).folder

    code = write("fast") / "app.py"
    code.write_text("def route(input, path): return {'path': path, 'confidence': 1}")
    assert cli("baseline", shadow.folder).code == 0
    assert "compared with itself" in shadow(prompt=None).err
    write("slow")
    assert (shadow(prompt=None).code, shadow.report["changed"]) == (1, 1)
    code.write_text("def route(input, path): return {'path': 'no', 'confidence': 1}")
    write("fast")
    assert (shadow(prompt=None).code, shadow.report["changed"]) == (1, 1)
    code.write_text("def route(input, path): return {'path': path, 'confidence': 1}  # a comment")
    assert (shadow(prompt=None).code, shadow.report["changed"]) == (0, 0)


def test_an_endpoint_that_may_write_is_not_called(shadow, model):
    http = {"url": f"{model.url}/{{{{ version }}}}"}
    printed = shadow.write(target={"model": None, "base_url": None, "http": http})()
    assert (printed.code, "not listed as staging" in printed.err, model.connections) == (2, True, 0)


@pytest.mark.parametrize(
    ("keys", "flags", "said"),
    [
        ({}, ("--rows", "0"), "rows is 0"),
        ({}, ("--allowance", "5"), "allowance is 5"),
        ({}, ("--week", "2026-W21"), "no executions in 2026-W21"),
        ({}, ("--against", "v0"), "the live version cannot be run"),
        ({}, ("--prompt", "v1"), "only the candidate to compare with"),
        ({"drift": DRIFT | {"inputs": {}}}, (), "drift.inputs is not set"),
        ({"drift": DRIFT | {"inputs": {"txt": "plan"}}}, (), "40 of 40 sampled executions cannot"),
        ({"shadow": {"unwanted": "rude"}}, (), "no check with tags is named 'rude'"),
    ],
)
def test_bad_input_is_refused_before_any_call(shadow, model, keys, flags, said):
    printed = shadow.write(**keys)(*flags)
    assert (printed.code, said in printed.err, model.requests) == (2, True, [])


@pytest.mark.prefect
def test_the_flow_gives_the_direct_result_and_keeps_nothing_personal(
    shadow, answers, command, prefect_url
):
    answers(rerouting)
    shadow.write(name="Shadow Flow")()
    given = (*shadow.source, "--prompt", "v2", "--json", "flow.json")
    printed = command("shadow", *given, PREFECT_API_URL=prefect_url)

    assert (printed.code, printed.err) == (1, "")
    times = dict.fromkeys(("live", "candidate", "result_id"))
    assert json.loads(Path("flow.json").read_text()) | times == shadow.report | times
    [page] = ask(prefect_url, "artifacts", artifacts={"key": {"like_": "shadow-flow-shadow"}})
    [flow_run] = ask(prefect_url, "flow_runs", flow_runs={"id": {"any_": [page["flow_run_id"]]}})
    assert (flow_run["state_type"], flow_run["state_name"]) == ("COMPLETED", "Blocked")
    assert "Quill" not in json.dumps([flow_run, page, ask(prefect_url, "logs")])


def test_a_prompt_file_is_compared_with_the_text_that_was_baselined(shadow, answers, cli):
    answers(rerouting)
    file = shadow.write(target={"prompt": None, "prompt_file": "prompt.md"}).folder / "prompt.md"
    file.write_text("v1 {{ text }}")
    assert cli("baseline", shadow.folder).code == 0
    file.write_text("v2 {{ text }}")
    assert (shadow(prompt=None).code, shadow.report["changed"]) == (1, 0.25)


def test_an_endpoint_is_sent_each_version(shadow, model):
    model.reply = lambda request: "slow" if request.text.startswith("v2") else "fast"
    body = {"model": "test", "messages": [{"role": "user", "content": "{{ version }} {{ text }}"}]}
    target = {
        "model": None,
        "base_url": None,
        "http": {"url": f"{model.url}/chat/completions", "body": body, "read_only": True},
        "response": {"answer": "choices.0.message.content"},
    }
    shadow.write(target=target, routing=None, output_contract=None, drift=DRIFT | {"path": "path"})
    assert (shadow().code, shadow.report["changed"]) == (1, 1)


def test_the_queue_has_the_whole_old_answer_and_a_broken_contract_by_name(shadow, answers, cli):
    answers(lambda new, row: "not JSON" if new and row == 4 else say(why="x" * 900 + "the end"))
    assert shadow.write()("--queue").code == 1
    shown = cli("review", "show", shadow.folder, "e4@v2").out
    assert ("x" * 900 + "the end" in shown, "Broke the contract: " in shown) == (True, True)
    assert "the end" in shadow.report["examples"][0]["live"]


def test_an_edit_of_the_candidate_replaces_its_answers_that_wait(shadow, answers, cli):
    def waiting():
        return {
            entry.item.id: entry.item.path for entry in entries(load_suite(shadow.folder).store)
        }

    answers(lambda new, row: say("slow" if new and row < 4 else "fast"))
    shadow.write()("--queue")
    assert cli("review", "agree", shadow.folder, "e0@v2", *ME).code == 0
    (shadow.folder / "prompts/v2.md").write_text("v2 edited {{ text }}")
    answers(lambda new, row: say("no" if new and row < 2 else "fast"))
    for queued in (2, 0):
        shadow("--queue")
        assert (shadow.report["queued"], waiting()) == (queued, {"e0@v2-2": "no", "e1@v2-2": "no"})
    assert "1 agreed" in cli("review", shadow.folder).out
