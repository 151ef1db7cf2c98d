"""The same call goes through a vendor's SDK and through cleargate, to one loopback server."""

import json
import subprocess
from pathlib import Path

import pytest

from cleargate import evaluate
from tests.servers import model_rules
from tests.servers.clouds import AWS_KEY, AWS_SECRET
from tests.workshop import write_yaml

pytestmark = pytest.mark.integration
SCRIPT = Path(__file__).with_name("applications") / "vendor_calls.py"


@pytest.fixture
def both(servers, tmp_path):
    def both(vendor, server, name, **message):
        command = [servers["APPLICATIONS_PYTHON"], SCRIPT, vendor, server.origin, name]
        subprocess.run(command, check=True)
        target = {"model": f"{vendor}/{name}", "base_url": server.origin, "prompt": "v1"}
        suite = {
            "name": "sdk",
            "target": target | {"params": {"max_tokens": 50}},
            "gate": {"draws": 1},
            "fixtures": [{"id": "A", "input": "Où ?", "checks": {"c": {"text": {"lacks": "x"}}}}],
        }
        write_yaml(tmp_path / "suite.yaml", suite)
        (tmp_path / "prompts").mkdir()
        messages = [{"role": "user", "content": "{{ input }}", **message}]
        write_yaml(tmp_path / "prompts/v1.yaml", {"messages": messages})
        assert evaluate(tmp_path).fixtures[0].passes == 1

    return both


@pytest.mark.parametrize(
    ("vendor", "message"), [("groq", {}), ("openrouter", {"cache_control": {"type": "ephemeral"}})]
)
def test_a_compatible_providers_request(both, model, monkeypatch, vendor, message):
    monkeypatch.setenv(f"{vendor.upper()}_API_KEY", "loopback-only")
    monkeypatch.setitem(model_rules.PARTS["openai"], "text", ("text", "cache_control"))
    model.reply = "ok"
    both(vendor, model, "maker/small", **message)
    theirs, ours = (
        (sent.path, sent.headers["authorization"], {"stream": False} | sent.body)
        for sent in model.requests
    )
    assert ours == theirs


def test_a_signed_request_to_bedrock(both, cloud, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", AWS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", AWS_SECRET)
    both(
        "bedrock", cloud, "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.claude-v1:0"
    )
    theirs, ours = ((sent.path, json.loads(sent.content)) for sent in cloud.arrived)
    assert ours == theirs
