"""Claude on Bedrock and on Vertex."""

import json
import sys

import pytest
from pydantic import BaseModel

from cleargate.credentials import Environment
from cleargate.errors import InputError, Outage
from cleargate.suite.model_spec import ModelSpec
from cleargate.targets.models import open_model, server_of
from cleargate.targets.models.protocol import Chat
from tests.servers.clouds import AWS_KEY, AWS_SECRET, TOKEN
from tests.servers.model import Raw, in_turn

ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.anthropic.claude-v1:0"
MODELS = ["bedrock/eu.anthropic.claude-v1:0", f"bedrock/{ARN}", "vertex/claude@20250929"]
USER = {"role": "user", "content": "Où est mon colis ?"}


class Team(BaseModel):
    team: str


@pytest.fixture
def claude(cloud, ask):
    def claude(model, chat="hello", **settings):
        base_url = cloud.url if model.startswith("vertex") else cloud.origin
        return ask(
            chat, model=model, base_url=base_url, **{"params": {"max_tokens": 50}} | settings
        )

    return claude


@pytest.fixture
def tokens(cloud, monkeypatch):
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", TOKEN)
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", TOKEN)


def spec_of(model):
    return ModelSpec(model=model, params={"max_tokens": 50})


def sdk_for(model, **settings):
    import anthropic

    if model.startswith("vertex"):
        return anthropic.AnthropicVertex(access_token=TOKEN, **settings)
    return anthropic.AnthropicBedrock(**settings)


@pytest.mark.parametrize("model", MODELS)
def test_the_request_is_the_one_that_anthropics_sdk_sends(cloud, tokens, claude, transport, model):
    import httpx2
    from anthropic import transform_schema

    cloud.reply = {"team": "billing"}
    base_url = cloud.url if model.startswith("vertex") else cloud.origin
    with httpx2.Client(trust_env=False) as http:
        sdk_for(model, base_url=base_url, http_client=http).messages.create(
            model=model.partition("/")[2],
            system="Be brief.",
            messages=[USER],
            max_tokens=50,
            output_config={"format": {"type": "json_schema", "schema": transform_schema(Team)}},
        )
    chat = Chat([{"role": "system", "content": "Be brief."}, USER], Team.model_json_schema())
    assert json.loads(claude(model, chat).text) == {"team": "billing"}
    headers = ("authorization", "anthropic-version", "content-type")
    theirs, ours = (
        (sent.path, [*map(sent.headers.get, headers)], json.loads(sent.content))
        for sent in cloud.arrived
    )
    assert ours == theirs


@pytest.mark.parametrize(
    ("model", "region"),
    [("bedrock/m", "ap-south-1"), *(("vertex/m", name) for name in ("global", "eu", "us-east5"))],
)
def test_a_regions_server_is_the_sdks(tokens, monkeypatch, tmp_path, model, region):
    monkeypatch.setenv("AWS_REGION", region)
    monkeypatch.setenv("CLOUD_ML_REGION", region)
    url = server_of(spec_of(model), Environment(tmp_path)).full_url()
    with sdk_for(model) as sdk:
        assert url.startswith(str(sdk.base_url))


@pytest.mark.parametrize("model", MODELS[:2])
@pytest.mark.parametrize("place", [".env", "profile"])
def test_bedrocks_requests_are_signed(cloud, claude, tmp_path, model, place):
    keys = f"aws_access_key_id={AWS_KEY}\naws_secret_access_key={AWS_SECRET}\naws_session_token=s1"
    (tmp_path / "aws-credentials").write_text(f"[shop]\n{keys}" if place == "profile" else "")
    in_file = (
        f"AWS_ACCESS_KEY_ID={AWS_KEY}\nAWS_SECRET_ACCESS_KEY={AWS_SECRET}\nAWS_SESSION_TOKEN=s1"
    )
    (tmp_path / ".env").write_text("AWS_PROFILE=shop" if place == "profile" else in_file)
    cloud.reply = in_turn(Raw({"message": "Too many tokens, please wait."}, 429), "ok")
    assert claude(model, params={"max_tokens": 50, "stream": False}).text == "ok"
    assert [sent.headers["x-amz-security-token"] for sent in cloud.arrived] == ["s1", "s1"]


def test_a_wrong_signature_stops_the_run(cloud, claude, tmp_path):
    keys = f"aws_access_key_id={AWS_KEY}\naws_secret_access_key=wrong"
    (tmp_path / "aws-credentials").write_text(f"[default]\n{keys}")
    with pytest.raises(Outage, match="refused the key") as raised:
        claude("bedrock/m")
    assert "profile or role" in raised.value.fix


def test_a_session_token_that_bedrock_repeats_is_hidden(cloud, claude, tmp_path):
    keys = f"aws_access_key_id={AWS_KEY}\naws_secret_access_key={AWS_SECRET}"
    (tmp_path / "aws-credentials").write_text(f"[default]\n{keys}\naws_session_token={TOKEN}")
    cloud.reply = Raw({"message": f"x-amz-security-token:{TOKEN}"}, 403)
    with pytest.raises(Outage, match=r"token:\[secret\]"):
        claude("bedrock/m")


def test_an_unknown_profile_is_named(claude, monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    with pytest.raises(InputError, match="nobody"):
        claude("bedrock/m")


@pytest.mark.parametrize(
    ("model", "fix"), [("bedrock/m", "profile"), ("vertex/m", "'vertex' extra")]
)
def test_without_credentials_both_ways_to_give_them_are_named(
    cloud, monkeypatch, tmp_path, model, fix
):
    monkeypatch.setitem(sys.modules, "google.auth", None)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not for a cloud")
    with pytest.raises(InputError, match=rf"_TOKEN\w* is not set(.|\n)*{fix}"):
        open_model(spec_of(model), Environment(tmp_path), tmp_path, concurrency=1)


@pytest.mark.parametrize("value", ["", "example.com/", "US East"])
@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("bedrock/m", "AWS_REGION"),
        ("vertex/m", "CLOUD_ML_REGION"),
        ("vertex/m", "ANTHROPIC_VERTEX_PROJECT_ID"),
    ],
)
def test_a_missing_or_malformed_place_is_named(tokens, claude, monkeypatch, model, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InputError, match=f"^{variable} is not"):
        claude(model)


@pytest.mark.parametrize(
    ("model", "version"), [("bedrock/m", "bedrock-2023-05-31"), ("vertex/m", "vertex-2023-10-16")]
)
def test_the_older_version_is_a_parameter_and_no_header(tokens, claude, model, version):
    params = {"max_tokens": 50, "temperature": 0}
    assert claude(model, params=params | {"anthropic_version": version}).text == "ok"
    with pytest.raises(InputError, match=r"params\.anthropic_version"):
        claude(model, params=params, headers={"Anthropic-Version": version})


def test_a_guardrails_message_is_no_answer_of_the_model(cloud, tokens, claude):
    content = [{"type": "text", "text": "Sorry, the model cannot answer this question."}]
    cloud.reply = Raw({"content": content, "amazon-bedrock-guardrailAction": "INTERVENED"})
    assert "content filter" in claude("bedrock/m").flaw


def test_the_cache_tells_models_apart_though_the_body_names_none(cloud, tokens, claude, tmp_path):
    models = ("bedrock/a", "bedrock/b", "bedrock/a")
    answers = [claude(model, cache=tmp_path / "cache") for model in models]
    assert [answer.cached for answer in answers] == [False, False, True]


@pytest.fixture
def service_account(cloud, monkeypatch, tmp_path):
    pytest.importorskip("google.auth")
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "shop-1",
        "client_email": "gate@shop-1.invalid",
        "private_key": key.decode(),
        "token_uri": f"{cloud.origin}/token",
    }
    (file := tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file))
    return file


@pytest.mark.parametrize(("lifetime", "used"), [(3600, "0000"), (1, "1234")])
def test_googles_token_is_renewed_only_as_it_expires(
    cloud, service_account, offline, ask_many, lifetime, used
):
    cloud.lifetime = lifetime
    ask_many(4, concurrency=1, model="vertex/m", base_url=cloud.url, params={"max_tokens": 50})
    sent = [request.headers["authorization"] for request in cloud.requests]
    assert sent == [f"Bearer issued-token-{number}" for number in used]


def test_credentials_that_google_cannot_use_are_explained(cloud, service_account, offline, claude):
    cloud.lifetime = None
    with pytest.raises(Outage, match="invalid_grant"):
        claude("vertex/m")
    service_account.write_text("{")
    with pytest.raises(InputError, match="the file in GOOGLE_APPLICATION_CREDENTIALS"):
        claude("vertex/m")
