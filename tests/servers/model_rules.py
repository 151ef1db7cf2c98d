"""The requests that the providers refuse, by the request types of their SDKs."""

import re

PARAMETERS = {
    "openai": """model messages audio frequency_penalty function_call functions logit_bias logprobs
        max_completion_tokens max_tokens metadata modalities moderation n parallel_tool_calls
        prediction presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention
        reasoning_effort response_format safety_identifier seed service_tier stop store stream
        stream_options temperature tool_choice tools top_logprobs top_p user verbosity
        web_search_options""",
    "anthropic": """model messages max_tokens cache_control container diagnostics inference_geo
        metadata output_config service_tier speed stop_sequences stream system thinking tool_choice
        tools""",
}
OLDER_ANTHROPIC = " temperature top_k top_p"
ROLES = {
    "openai": ("system", "developer", "user", "assistant", "tool"),
    "anthropic": ("system", "user", "assistant"),
}


class Refused(ValueError):
    def __init__(self, param, message):
        super().__init__(f"{param}: {message}")
        self.param = param


def need(condition, param, message):
    if not condition:
        raise Refused(param, message)


def check(provider, headers, body):
    need(headers.get("content-type") == "application/json", "content-type", "must be JSON")
    need(isinstance(body, dict), "body", "must be an object")
    older = headers.get("anthropic-version") == "2023-06-01"
    known = (PARAMETERS[provider] + (OLDER_ANTHROPIC if older else "")).split()
    for name in body:
        need(name in known, name, "Unrecognized request argument supplied")
    need(isinstance(body.get("model"), str), "model", "is required")
    messages = body.get("messages")
    need(isinstance(messages, list) and messages, "messages", "needs at least one message")
    for message in messages:
        need(message.get("role") in ROLES[provider], "messages", "has an unknown role")
        filled = isinstance(message.get("content"), str | list) or message.get("tool_calls")
        need(filled, "messages", "content must be a string or a list")
    if provider == "openai":
        _openai(body)
    else:
        need("anthropic-version" in headers, "anthropic-version", "header is required")
        _anthropic(body)


def _openai(body):
    waiting = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            need(message.get("tool_call_id") in waiting, "messages", "answers no tool call")
            waiting.remove(message["tool_call_id"])
        else:
            need(not waiting, "messages", "a tool call has no result")
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    need(not waiting, "messages", "a tool call has no result")
    need(body.get("tools") != [], "tools", "must not be empty")
    for tool in body.get("tools", ()):
        need(tool.get("type") == "function", "tools", "type must be function")
        _name(tool.get("function", {}), "tools")
    if (wanted := body.get("response_format", {})).get("type") == "json_schema":
        _name(wanted.get("json_schema", {}), "response_format")
        if wanted["json_schema"].get("strict"):
            schema = wanted["json_schema"].get("schema", {})
            need(schema.get("type") == "object", "response_format", "the root must be an object")
            _closed(schema, "response_format", all_required=True)


def _anthropic(body):
    need(type(body.get("max_tokens")) is int, "max_tokens", "Field required")
    need(body["messages"][0]["role"] != "system", "messages", "system is a top-level parameter")
    waiting = set()
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        answered = {one["tool_use_id"] for one in blocks if one["type"] == "tool_result"}
        need(answered == waiting, "messages", "each tool_use needs its tool_result straight after")
        waiting = {one["id"] for one in blocks if one["type"] == "tool_use"}
    need(not waiting, "messages", "a tool_use has no tool_result")
    for tool in body.get("tools", ()):
        _name(tool, "tools")
        need(tool.get("input_schema", {}).get("type") == "object", "tools", "needs an input_schema")
    if wanted := body.get("output_config", {}).get("format"):
        need(wanted.get("type") == "json_schema", "output_config", "type must be json_schema")
        need(isinstance(wanted.get("schema"), dict), "output_config", "needs a schema")
        _closed(wanted["schema"], "output_config", all_required=False)


def _name(named, param):
    need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", named.get("name", "")), param, "has no valid name")


def _closed(schema, param, *, all_required):
    properties = schema.get("properties", {})
    if schema.get("type") == "object":
        closed = schema.get("additionalProperties") is False
        need(closed, param, "additionalProperties must be false")
        complete = set(schema.get("required", ())) == set(properties)
        need(complete or not all_required, param, "every property must be required")
    inner = [*properties.values(), *schema.get("$defs", {}).values(), *schema.get("anyOf", ())]
    for one in (*inner, schema.get("items")):
        if isinstance(one, dict):
            _closed(one, param, all_required=all_required)
