import pytest

from cleargate.targets.models.openai import strict_schema
from tests.servers.model import Say
from tests.workshop import fixture, say

MODEL = """
from pydantic import BaseModel, Field

class Route(BaseModel):
    path: str
    confidence: float = Field(le=1)
    note: str | None = None
    tries: int = 1
"""
APIS = [{}, {"api": "responses"}, {"model": "anthropic/m", "params": {"max_tokens": 50}}]
STRICT = {"structured_output": True}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("answer", "code"), [(say(note=None), 0), (say(tries=None), 1), (say(confidence=1.5), 1)]
)
def test_a_plain_model_is_taken_and_holds_whole(shop, model, cli, api, answer, code):
    model.reply = answer
    suite = shop([fixture("A")], target=api | STRICT, output_contract="route.py:Route")
    (suite / "route.py").write_text(MODEL)
    assert (cli("run", suite).code, model.refused) == (code, [])


def test_a_contract_that_is_strict_already_goes_as_written(shop, model, cli):
    contract = {
        "title": "Route",
        "type": "object",
        "additionalProperties": False,
        "required": ["path", "confidence"],
        "properties": {"confidence": {"type": "number"}, "path": {"type": "string"}},
    }
    cli("run", shop([fixture("A")], target=STRICT, output_contract=contract))
    sent = model.requests[0].body["response_format"]["json_schema"]
    assert sent == {"name": "answer", "strict": True, "schema": contract}


def test_an_object_is_not_closed_against_the_fields_that_it_requires():
    contract = {"type": "object", "required": ["topic"]}
    assert strict_schema(contract) == contract


def test_a_described_reference_to_itself_is_written_out_once():
    child = {"$ref": "#/$defs/Node", "description": "Under it."}
    node = {"type": "object", "properties": {"child": child}}
    sent = strict_schema({"$defs": {"Node": node}, **node})
    assert sent["properties"]["child"]["properties"] == {"child": {"$ref": "#/$defs/Node"}}


def test_a_field_that_anthropic_cannot_take_is_named_before_any_call(shop, model, cli):
    contract = {"type": "object", "properties": {"path": {}, "confidence": {"type": "number"}}}
    printed = cli("run", shop([fixture("A")], target=APIS[2] | STRICT, output_contract=contract))
    assert (printed.code, model.requests, model.refused) == (2, [], [])
    assert "needs a type for path" in printed.err


@pytest.mark.parametrize(
    ("text", "tokens", "warned"),
    [
        ("The parcel is late. " * 5700, 2050, True),
        ("荷物が届きません。" * 5000, 2050, True),
        ("The parcel is late. " * 400, 2050, False),
        ("-" * 100_000, 2050, False),
    ],
    ids=["English", "Japanese", "whole", "one long line"],
)
def test_a_prompt_that_the_server_cut_gets_a_note(shop, model, cli, text, tokens, warned):
    model.reply = Say(say(), input_tokens=tokens)
    printed = cli("run", shop([fixture("A") | {"input": {"text": text}}]))
    assert (printed.code, "cut the prompt" in " ".join(printed.out.split())) == (0, warned)


def test_a_message_of_a_prompt_can_end_the_cached_part(write, model, draw, cli):
    prompt = """
        - {role: system, content: "Rules.", cache_control: {type: ephemeral, ttl: 1h}}
        - {role: user, content: "{{ input }}"}
    """
    suite = write(APIS[2] | {"base_url": model.url, "prompt": "v1"}, {"prompts/v1.yaml": prompt})
    draw(suite)
    [request] = model.requests
    cached = {"type": "ephemeral", "ttl": "1h"}
    assert request.body["system"] == [{"type": "text", "text": "Rules.", "cache_control": cached}]
    assert request.messages == [{"role": "user", "content": "hello"}]
    assert "[system]\nRules." in cli("validate", suite, "--show", "A").out
