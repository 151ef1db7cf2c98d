"""Runs that were stored before identities had named parts still allow and block what they did."""

import json
import shutil

from cleargate import evaluate, record_baseline
from tests.workshop import fixture, say


def as_released(suite):
    """Takes out of the store what the first release did not write."""
    shutil.rmtree(suite / ".cleargate/shop/blocks", ignore_errors=True)
    for file in (suite / ".cleargate/shop/runs").iterdir():
        run = json.loads(file.read_text())
        for name in ("behaviour", "location"):
            del run["fingerprints"][name]
        file.write_text(json.dumps(run))


def endpoint(url):
    body = {"model": "test", "messages": [{"role": "user", "content": "{{ version }} {{ text }}"}]}
    return {
        "model": None,
        "base_url": None,
        "http": {"url": url, "body": body, "read_only": True},
        "response": {"answer": "choices.0.message.content"},
    }


def test_the_block_of_one_version_of_an_endpoint_holds_no_other(shop, model, cli):
    record_baseline(suite := shop([fixture("A")], target=endpoint(f"{model.url}/chat/completions")))
    model.reply = say("slow")
    assert evaluate(suite, "v2").verdict == "BLOCKED"
    model.reply = say()
    assert [evaluate(suite, version).verdict for version in ("v2", "v3")] == ["CLEAR", "CLEAR"]
    as_released(suite)
    assert "is BLOCKED" in cli("deploy", suite, "--prompt", "v2").err
    assert cli("deploy", suite, "--prompt", "v3").code == 0


def test_hiding_more_secrets_changes_no_older_hash(shop, model, tmp_path):
    target = {"base_url": f"{model.url}?flow=${{FLOW}}"}
    (tmp_path / ".env").write_text("FLOW=a1b2c3d4e5f6a7b8c9d0")
    first = evaluate(shop([fixture("A")], target=target)).fingerprints.target
    (tmp_path / ".env").write_text("FLOW=0d9c8b7a6f5e4d3c2b1a")
    assert evaluate(shop([fixture("A")], target=target)).fingerprints.target != first
