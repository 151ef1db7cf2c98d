"""Applications on the real SDKs, each in an environment of its own, and with no adapter."""

import json
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

import cleargate
from tests.servers.model import calls
from tests.workshop import write_yaml

pytestmark = pytest.mark.integration
APPLICATIONS = Path(__file__).with_name("applications")


def reply(request):
    """A model that does as it is told."""
    tools = [tool.get("function", tool)["name"] for tool in request.body.get("tools", ())]
    last = request.messages[-1]
    if not tools:
        return "No."
    if result := last.get("output") or (last.get("role") == "tool" and last["content"]):
        return calls(("final_result", {"text": result})) if "final_result" in tools else result
    tool = "find_order" if "Never refund" in json.dumps(request.body) else "refund"
    return calls((tool, {"number": re.search(r"\d+", request.text)[0]}))


@pytest.fixture
def python(servers, model, monkeypatch):
    model.reply = reply
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("ANONYMIZED_TELEMETRY", "false")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    return servers["APPLICATIONS_PYTHON"]


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(APPLICATIONS, tmp_path / "applications")


@pytest.mark.parametrize(
    ("name", "calls_a_try"), [("agents_sdk", 2), ("lang_chain", 4), ("typed_agent", 2)]
)
def test_an_application_is_gated_as_it_is(python, folder, model, cli, name, calls_a_try):
    suite = folder / name
    assert len((suite / "suite.yaml").read_text().splitlines()) <= 15
    printed = cli("baseline", suite)
    assert f"from 20 tries ({20 * calls_a_try} model calls)" in " ".join(printed.text.split())
    assert len(model.requests) == 20 * calls_a_try
    entries = json.loads((suite / "baseline.json").read_text())["fixtures"].values()
    assert [entry["passes"] for entry in entries] == [10, 10]

    code = suite / "app.py"
    code.write_text(code.read_text().replace("Never refund", "Be generous"))
    model.requests.clear()
    run = cleargate.evaluate(suite)
    assert (run.verdict, run.cause, model.refused) == ("BLOCKED", "CHANGE", [])
    assert (run.model_calls, run.usage.input_tokens) == (len(model.requests), 10 * run.model_calls)
    # The list price of gpt-4o-mini is $0.15 and $0.60 for a million tokens.
    assert run.usage.cost == pytest.approx(run.model_calls * (10 * 0.15 + 5 * 0.6) / 1e6)
    assert [file.name for file in run.baseline.edited_files] == ["app.py"]
    assert "openai" in run.application.libraries


def test_an_endpoint_shows_the_same_through_its_spans(python, folder, model, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{port}")
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "300")
    suite = folder / "typed_agent"
    spec = yaml.safe_load((suite / "suite.yaml").read_text())
    with subprocess.Popen([python, "serve.py"], cwd=suite, stdout=subprocess.PIPE) as server:
        try:
            url = f"http://127.0.0.1:{int(server.stdout.readline())}"
            spec["target"] = {"http": {"url": url, "read_only": True}, "traces": port}
            write_yaml(suite / "suite.yaml", spec | {"output_contract": {"type": "object"}})
            run = cleargate.evaluate(suite)
            assert (run.verdict, run.calls) == ("CLEAR", 6)
            assert (run.model_calls, len(model.requests)) == (12, 12)
            model.reply = lambda request: (
                reply(request) if len(request.messages) > 2 else calls(("refund", {"number": "1"}))
            )
            run = cleargate.evaluate(suite, draws=1)
            assert "none_of[0]" in str(run.fixtures[0].checks["looks-up"].broken_rules)
        finally:
            server.kill()


RETRIEVAL = """
import pathlib, sys
import chromadb

client = chromadb.PersistentClient(pathlib.Path(__file__).with_name("index"))
pages = client.get_or_create_collection("pages", embedding_function=None)

def answer(input):
    return pages.query(query_embeddings=[[1.0, 0.0]], n_results=1)["documents"][0][0]

if __name__ == "__main__":
    pages.upsert(ids=["a"], documents=[sys.argv[1]], embeddings=[[1.0, 0.0]])
"""


@pytest.mark.parametrize("listed", [{}, {"version_files": ["index"]}], ids=["", "listed"])
def test_a_chroma_index_changes_with_its_content_and_not_by_opening(python, tmp_path, cli, listed):
    (tmp_path / "app.py").write_text(RETRIEVAL)
    target = {"python": "app.py:answer", "interpreter": python, "concurrency": 1, **listed}
    fixtures = [{"id": "A", "input": "When?", "expect": "Tomorrow."}]
    write_yaml(tmp_path / "suite.yaml", {"name": "pages", "target": target, "fixtures": fixtures})
    subprocess.run([python, "app.py", "Tomorrow."], check=True)
    assert [cli(verb, tmp_path).code for verb in ("baseline", "run", "deploy")] == [0, 0, 0]
    subprocess.run([python, "app.py", "Never."], check=True)
    printed = cli("deploy", tmp_path)
    assert (printed.code != 0, "index" in printed.text) == (True, True)
