"""The workflows' own code, under Node. The tests in tests/n8n start n8n itself."""

import json
import shutil
import subprocess
import sys
from uuid import UUID

import pytest

from cleargate.model.release import Deployment
from cleargate.release.event import event_of
from cleargate.suite.load import load_suite
from tests.workshop import ROOT

WORKFLOW = json.loads((ROOT / "deployments/n8n/load-prompt.json").read_text())
CODE = {node["name"]: node["parameters"].get("jsCode") for node in WORKFLOW["nodes"]}
HARNESS = """
const [code, answers] = JSON.parse(process.argv[1]);
const memory = {}, outputs = {}, item = (json) => ({ first: () => ({ json }) });
const run = (name, input) => (outputs[name] = new Function(
  '$', '$input', '$getWorkflowStaticData', code[name]
)((other) => item(outputs[other]), item(input), () => memory)[0].json);
console.log(JSON.stringify(answers.map((answer) => [
  run('Settings', {}),
  run('Build the event', { prompt: 'Route {{ text }}', prompt_sha256: 'abc' }),
  run('Return the prompt', answer),
])));
"""
needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node.js is not installed")


def under_node(version, answers):
    code = CODE | {"Settings": CODE["Settings"].replace("'v1.0'", version)}
    command = ["node", "-e", HARNESS, json.dumps([code, answers])]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_every_node_is_joined_to_the_rest():
    links = WORKFLOW["connections"]
    reached = {to["node"] for link in links.values() for output in link["main"] for to in output}
    assert set(CODE) - reached == {"Run by hand", "Called by a workflow"}
    assert set(CODE) - set(links) == {"Return the prompt"}


@needs_node
def test_it_builds_cleargates_event_and_repeats_it_until_it_is_delivered():
    answers = [{"error": {"message": "refused"}}, {"statusCode": 204}, {}]
    settings, built, results = zip(*json.loads(under_node("'1.10'", answers).stdout), strict=True)
    assert settings[0]["file"].endswith("/prompts/1.10.yaml")
    ours = event_of("advisory", Deployment(version="1.10", prompt_sha256="abc", deployed_at=0))
    event = built[0]["event"]
    assert event == ours | {"id": event["id"], "occurred": event["occurred"]}
    assert len({UUID(item["event"]["id"]) for item in built}) == 3
    assert [item["changed"] for item in built] == [True, True, False]
    assert [result.get("event_error") for result in results] == ["refused", None, None]
    assert {result["prompt"] for result in results} == {"Route {{ text }}"}


@needs_node
@pytest.mark.parametrize("version", ["1.10", "'../v1'", "'v*'"])
def test_a_version_that_is_no_plain_name_is_refused(version):
    assert "Error: The version must be quoted text" in under_node(version, [{}]).stderr


@needs_node
def test_the_advisory_workflow_is_built_from_todays_prompts():
    suite = ROOT / "fixtures/advisory"
    build = [sys.executable, ROOT / "deployments/n8n/advisory/build.py", suite]
    built = json.loads(subprocess.check_output([*build, "--model", "m", "--base-url", "http://a"]))
    [code] = (n["parameters"]["jsCode"] for n in built["nodes"] if n["name"] == "Build the request")
    harness = """
    const [code, asked] = JSON.parse(require('fs').readFileSync(0, 'utf8'));
    const build = (json) => new Function('$input', code)({ first: () => ({ json }) })[0].json;
    console.log(JSON.stringify(asked.map((one) => JSON.parse(build(one).request).messages)));
    """
    asked, expected = [], []
    for file in suite.glob("prompts/*"):
        loaded = load_suite(suite, prompt=file.stem)
        for fixture in (case for case in loaded.fixtures if not case.rejected):
            asked.append({"body": fixture.input, "query": {"version": file.stem}})
            expected.append(loaded.prompt().render(fixture.input))
    sent = subprocess.check_output(
        ["node", "-e", harness], input=json.dumps([code, asked]).encode()
    )
    assert expected
    assert json.loads(sent) == expected
