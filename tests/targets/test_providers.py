"""What every provider gives a suite: its identity, its price, a starter, judges and embeddings."""

import pytest

from cleargate import evaluate, record_baseline
from cleargate.credentials import NAMES
from cleargate.runs.options import Options
from cleargate.runs.plan import build_prompts, load_fixtures
from cleargate.suite.model_spec import BUILT_IN_PROVIDERS, ModelSpec
from cleargate.targets.models import PROVIDERS, Hosted, price_of
from tests.servers.clouds import TOKEN
from tests.servers.embeddings import EmbeddingServer
from tests.workshop import ROOT, fixture, say

HOSTED = [name for name, provider in PROVIDERS.items() if isinstance(provider, Hosted)]
LIMIT = {"params": {"max_tokens": 50}}


def identity_of(folder):
    return build_prompts(load_fixtures(folder, Options())).current.identity


def test_no_built_in_provider_is_looked_for_among_plugins():
    assert set(BUILT_IN_PROVIDERS) == set(PROVIDERS)


@pytest.mark.parametrize("name", HOSTED)
def test_each_key_can_come_from_a_secret_block_or_from_github(name):
    key = PROVIDERS[name].dialect.key_name
    assert key in NAMES
    for workflow in ("smoke", "suite"):
        text = (ROOT / f"deployments/github/cleargate-{workflow}.yml").read_text()
        assert f"{key}: ${{{{ secrets.{key} }}}}" in text


@pytest.mark.parametrize("name", HOSTED)
def test_a_starter_is_valid_with_no_key_or_region(cli, name):
    assert cli("init", "new", "--model", f"{name}/any").code == 0
    assert cli("validate", "new").code == 0


@pytest.mark.parametrize(
    "model",
    [
        "gemini/gemini-2.5-flash",
        "groq/llama-3.3-70b-versatile",
        "openrouter/anthropic/claude-sonnet-4.5",
        "bedrock/eu.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "vertex/claude-sonnet-4-5@20250929",
    ],
)
def test_a_listed_model_has_a_price(model):
    price = price_of(ModelSpec(model=model))
    assert 0 < price.input < price.output


@pytest.mark.parametrize(
    ("name", "variable", "changes"),
    [
        ("bedrock/m", "AWS_REGION", ["location"]),
        ("vertex/m", "CLOUD_ML_REGION", ["location"]),
        ("vertex/m", "ANTHROPIC_VERTEX_PROJECT_ID", ["location"]),
        ("ollama/m", "OLLAMA_HOST", ["location"]),
        ("bedrock/m", "AWS_ACCESS_KEY_ID", []),
        ("groq/m", "GROQ_API_KEY", []),
    ],
)
def test_a_place_is_location_and_a_key_is_nothing(shop, monkeypatch, name, variable, changes):
    target = {"model": name, "base_url": None, "headers": {"x-gate": "${GROQ_API_KEY:-}."}}
    suite = shop([fixture("A")], target=target | LIMIT)
    monkeypatch.setenv(variable, "first-value")
    before = identity_of(suite)
    monkeypatch.setenv(variable, "second-value")
    assert identity_of(suite).changes(before) == changes


def test_a_newer_providers_key_stays_in_an_identity_that_always_held_it(shop, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "first-value")
    suite = shop([fixture("A")], target={"headers": {"x-gate": "${GROQ_API_KEY}"}})
    assert "headers.x-gate" in identity_of(suite).behaviour


def test_a_gate_with_a_judge_and_embeddings_on_three_providers(shop, cloud, model, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", TOKEN)
    monkeypatch.setenv("GEMINI_API_KEY", "for-gemini")
    cloud.reply, model.reply = say(), {"reason": "Fine.", "pass": True}
    with EmbeddingServer(key="for-gemini") as embeddings:
        checks = {
            "kind": {"judge": {"rubric": "Kind.", "model": "groq/j", "base_url": model.url}},
            "near": {
                "similar": {"reference": "fast", "model": "gemini/e", "base_url": embeddings.url}
            },
        }
        checks["kind"]["gate"] = True
        target = {"model": "bedrock/m", "base_url": cloud.origin, **LIMIT}
        record_baseline(suite := shop([fixture("A")], target=target, checks=checks))
        assert evaluate(suite, "v2").verdict == "CLEAR"
        assert embeddings.requests
        model.reply = {"reason": "Curt.", "pass": False}
        assert evaluate(suite, "v2").verdict == "BLOCKED"
