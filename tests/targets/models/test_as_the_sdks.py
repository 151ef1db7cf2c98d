"""The same call goes through the vendor's SDK and through cleargate, to one loopback server."""

import base64
import datetime
import json
from enum import Enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from cleargate.errors import Outage
from cleargate.model.parts import FilePart, ImagePart, TextPart
from cleargate.targets.models.protocol import Chat, Tool, ToolResult
from tests.servers.model import calls, in_turn

pytestmark = pytest.mark.slow

KEY = "loopback-only"
SYSTEM = {"role": "system", "content": "Be brief."}
USER = {"role": "user", "content": "Où est mon colis ?"}
APIS = {
    "chat": {"model": "openai/small"},
    "responses": {"model": "openai/small", "api": "responses"},
    "anthropic": {"model": "anthropic/small", "params": {"max_tokens": 50}},
}
each_api = pytest.mark.parametrize("api", APIS)


class Team(Enum):
    BILLING = "billing"
    OTHER = "other"


class Line(BaseModel):
    """One thing that was bought."""

    sku: Annotated[str, Field(pattern="^[A-Z]+$", max_length=8)]
    count: int = 1


class Ticket(BaseModel):
    team: Annotated[Team, Field(description="Who answers.")]
    confidence: Annotated[float, Field(ge=0, le=1, description="How sure.")]
    note: str | None = None
    due: datetime.date | None = None
    first: Annotated[Line, Field(description="The dearest.")] = Line(sku="A")
    lines: Annotated[list[Line], Field(min_length=2, default_factory=list)]


class Refund(BaseModel):
    kind: Literal["refund"]
    eur: float


class Reply(BaseModel):
    kind: Literal["reply"]


class Step(BaseModel):
    action: Annotated[Refund | Reply, Field(discriminator="kind")]
    then: list["Step"] = []


ANSWERS = {
    Ticket: {"team": "billing", "confidence": 0.9, "note": None},
    Step: {"action": {"kind": "reply"}},
}


@pytest.fixture
def sdk(server, monkeypatch):
    """The SDK's methods for an API. They validate the stand-in's responses strictly."""
    import anthropic
    import httpx2
    import openai

    for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
        monkeypatch.setenv(name, KEY)
    with httpx2.Client(trust_env=False) as http:
        same = {"api_key": KEY, "http_client": http, "max_retries": 0}
        same["_strict_response_validation"] = True
        gpt = openai.OpenAI(base_url=server.url, **same)
        claude = anthropic.Anthropic(base_url=server.origin, **same)
        yield {
            "chat": gpt.chat.completions,
            "responses": gpt.responses,
            "anthropic": claude.messages,
        }


def assert_same_requests(server):
    """The first half were the SDK's."""
    assert server.refused == []
    headers = ("authorization", "x-api-key", "anthropic-version", "content-type")
    seen = [
        (request.path, [*map(request.headers.get, headers)], request.body)
        for request in server.requests
    ]
    half = len(seen) // 2
    assert half
    assert seen[half:] == seen[:half]


@each_api
@pytest.mark.parametrize("contract", ANSWERS)
def test_structured_output(server, sdk, ask, api, contract):
    server.reply = ANSWERS[contract]
    given = {
        "chat": {"messages": [SYSTEM, USER], "response_format": contract},
        "responses": {"input": [SYSTEM, USER], "text_format": contract},
        "anthropic": {
            "system": "Be brief.",
            "messages": [USER],
            "max_tokens": 50,
            "output_format": contract,
        },
    }
    sdk[api].parse(model="small", **given[api])
    if server.requests[0].body.get("stream") is False:  # the default, spelt out
        del server.requests[0].body["stream"]
    answer = ask(Chat([SYSTEM, USER], contract.model_json_schema()), **APIS[api])
    assert json.loads(answer.text) == ANSWERS[contract]
    assert_same_requests(server)


@each_api
def test_content_parts(server, sdk, ask, api):
    png, pdf = (base64.b64encode(data).decode() for data in (b"\x89PNG", b"%PDF"))
    image, file = f"data:image/png;base64,{png}", f"data:application/pdf;base64,{pdf}"
    cached = {"prompt_cache_breakpoint": {"mode": "explicit"}}
    theirs = {
        "chat": [
            {"type": "text", "text": "Read.", **cached},
            {"type": "image_url", "image_url": {"url": image}},
            {"type": "file", "file": {"filename": "a.pdf", "file_data": file}},
        ],
        "responses": [
            {"type": "input_text", "text": "Read.", **cached},
            {"type": "input_image", "image_url": image, "detail": "auto"},
            {"type": "input_file", "filename": "a.pdf", "file_data": file},
        ],
        "anthropic": [
            {"type": "text", "text": "Read.", "cache_control": {"type": "ephemeral"}},
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png}},
            {
                "type": "document",
                "source": {"type": "base64", "media_type": "application/pdf", "data": pdf},
            },
        ],
    }
    key = "input" if api == "responses" else "messages"
    given = {key: [{"role": "user", "content": theirs[api]}], **APIS[api].get("params", {})}
    sdk[api].create(model="small", **given)
    ours = [
        TextPart("Read.", {"type": "ephemeral"}),
        ImagePart("image/png", b"\x89PNG"),
        FilePart("application/pdf", b"%PDF", "a.pdf"),
    ]
    assert ask(Chat([{"role": "user", "content": ours}]), **APIS[api]).text == "ok"
    assert_same_requests(server)


SCHEMA = {"type": "object", "properties": {"id": {"type": "integer"}}}
NAMED = {"name": "track", "description": "Finds a parcel."}


def chat_loop(sdk):
    given = {"tools": [{"type": "function", "function": NAMED | {"parameters": SCHEMA}}]}
    said = sdk.create(model="small", messages=[USER], **given).choices[0].message
    result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "Lyon"}
    sdk.create(model="small", messages=[USER, said, result], **given)


def responses_loop(sdk):
    given = {"tools": [{"type": "function", **NAMED, "parameters": SCHEMA, "strict": False}]}
    said = sdk.create(model="small", input=[USER], **given).output
    result = {"type": "function_call_output", "call_id": said[-1].call_id, "output": "Lyon"}
    sdk.create(model="small", input=[USER, *said, result], **given)


def anthropic_loop(sdk):
    given = {"tools": [NAMED | {"input_schema": SCHEMA}], "max_tokens": 50}
    said = sdk.create(model="small", messages=[USER], **given).content
    result = {"type": "tool_result", "tool_use_id": said[0].id, "content": "Lyon"}
    later = [{"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
    sdk.create(model="small", messages=[USER, *later], **given)


@pytest.mark.parametrize(
    ("api", "loop"),
    [("chat", chat_loop), ("responses", responses_loop), ("anthropic", anthropic_loop)],
)
def test_a_tool_call_and_its_result(server, sdk, using, api, loop):
    async def ours(model):
        tools = [Tool(**NAMED, parameters=SCHEMA)]
        reply = await model.ask(Chat([USER], tools=tools), 0)
        results = model.results([ToolResult(reply.requests[0], "Lyon")])
        return await model.ask(Chat([USER, reply.message, *results], tools=tools), 0)

    server.start_over(in_turn(calls(("track", {"id": 7})), "In Lyon."))
    loop(sdk[api])
    server.start_over(in_turn(calls(("track", {"id": 7})), "In Lyon."))
    assert using(ours, **APIS[api]).answer.text == "In Lyon."
    assert_same_requests(server)


@each_api
def test_the_stand_in_refuses_a_contract_that_was_not_transformed(server, ask, api):
    schema = {"name": "a", "strict": True, "schema": Ticket.model_json_schema()}
    closed = schema["schema"] | {"additionalProperties": False, "$defs": {}}
    params = {
        "chat": {"response_format": {"type": "json_schema", "json_schema": schema}},
        "responses": {"text": {"format": {"type": "json_schema", **schema}}},
        "anthropic": {
            "max_tokens": 50,
            "output_config": {"format": {"type": "json_schema", "schema": closed}},
        },
    }
    with pytest.raises(Outage, match="refused the parameter"):
        ask(**APIS[api] | {"params": params[api]})
