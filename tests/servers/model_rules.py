"""The requests that the providers refuse, by the request types of their SDKs."""

import re

PARAMETERS = {
    "openai": """model messages audio frequency_penalty function_call functions logit_bias logprobs
        max_completion_tokens max_tokens metadata modalities moderation n parallel_tool_calls
        prediction presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention
        reasoning_effort response_format safety_identifier seed service_tier stop store stream
        stream_options temperature tool_choice tools top_logprobs top_p user verbosity
        web_search_options""",
    "responses": """model input access_programs background background_options context_management
        conversation image include instructions max_output_tokens max_tool_calls metadata moderation
        parallel_tool_calls previous_response_id prompt prompt_cache_key prompt_cache_options
        prompt_cache_retention reasoning safety_identifier service_tier storage_routing store stream
        stream_options temperature text tool_choice tools top_logprobs top_p truncation user""",
    "anthropic": """model messages max_tokens cache_control container diagnostics inference_geo
        metadata output_config service_tier speed stop_sequences stream system thinking tool_choice
        tools""",
}
OLDER_ANTHROPIC = " temperature top_k top_p"
ROLES = {
    "openai": ("system", "developer", "user", "assistant", "tool"),
    "responses": ("system", "developer", "user", "assistant"),
    "anthropic": ("system", "user", "assistant"),
}
# By API and type of content part: the keys that it needs, and the others that it may have.
PARTS = {
    "openai": {
        "text": ("text", "prompt_cache_breakpoint"),
        "image_url": ("image_url", "prompt_cache_breakpoint"),
        "file": ("file", "prompt_cache_breakpoint"),
    },
    "responses": {
        "input_text": ("text", "prompt_cache_breakpoint"),
        "input_image": ("image_url detail", "prompt_cache_breakpoint"),
        "input_file": ("filename file_data", "detail prompt_cache_breakpoint"),
        "output_text": ("text", "annotations"),
    },
    "anthropic": {
        "text": ("text", "cache_control citations"),
        "image": ("source", "cache_control"),
        "document": ("source", "cache_control title"),
        "thinking": ("thinking signature", ""),
        "tool_use": ("id name input", "cache_control"),
        "tool_result": ("tool_use_id", "content is_error cache_control"),
    },
}
ANTHROPIC_KEYWORDS = """type properties required additionalProperties items minItems enum const
    anyOf allOf $ref $defs definitions description title format default pattern"""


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
    key = "input" if provider == "responses" else "messages"
    need(isinstance(body.get(key), list) and body[key], key, "needs at least one message")
    for message in (entry for entry in body[key] if entry.get("type", "message") == "message"):
        need(message.get("role") in ROLES[provider], key, "has an unknown role")
        filled = isinstance(message.get("content"), str | list) or message.get("tool_calls")
        need(filled, key, "content must be a string or a list")
        _parts(provider, message.get("content"), key)
    if provider == "openai":
        _openai(body)
    elif provider == "responses":
        _responses(body)
    else:
        need("anthropic-version" in headers, "anthropic-version", "header is required")
        _anthropic(body)


def _parts(provider, content, param):
    for part in content if isinstance(content, list) else ():
        need(part.get("type") in PARTS[provider], param, f"has a part of type {part.get('type')}")
        needed, optional = (set(keys.split()) for keys in PARTS[provider][part["type"]])
        need(needed <= part.keys() <= {"type", *needed, *optional}, param, "has a malformed part")
        need(provider != "anthropic" or part.get("text") != "", param, "has an empty text block")
        _parts(provider, part.get("content"), param)


def _openai(body):
    waiting = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            need(message.get("tool_call_id") in waiting, "messages", "answers no tool call")
            waiting.remove(message["tool_call_id"])
            parts = message["content"] if isinstance(message["content"], list) else ()
            need(
                all(part["type"] == "text" for part in parts), "messages", "a tool gives only text"
            )
        else:
            need(not waiting, "messages", "a tool call has no result")
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
    need(not waiting, "messages", "a tool call has no result")
    need(body.get("tools") != [], "tools", "must not be empty")
    for tool in body.get("tools", ()):
        need(tool.get("type") == "function", "tools", "type must be function")
        _named_schema(tool.get("function", {}), "parameters", "tools")
    if (wanted := body.get("response_format", {})).get("type") == "json_schema":
        _named_schema(wanted.get("json_schema", {}), "schema", "response_format")


def _responses(body):
    items = body["input"]
    made = [item["call_id"] for item in items if item.get("type") == "function_call"]
    outputs = [item for item in items if item.get("type") == "function_call_output"]
    need(made == [output["call_id"] for output in outputs], "input", "each call needs one output")
    for output in outputs:
        _parts("responses", output["output"], "input")
    ids = [item["id"] for item in items if "id" in item]
    for id in ids:
        need(f"rs_{id.split('_')[1]}" in ids, "input", f"{id} came without its reasoning item")
    for tool in (tool for tool in body.get("tools", ()) if tool.get("type") == "function"):
        _named_schema(tool, "parameters", "tools")
    if (wanted := body.get("text", {}).get("format", {})).get("type") == "json_schema":
        _named_schema(wanted, "schema", "text.format")


def _named_schema(named, key, param):
    _name(named, param)
    if named.get("strict"):
        need(named.get(key, {}).get("type") == "object", param, "the root must be an object")
        for schema in _within(named[key]):
            _closed(schema, param)
            complete = set(schema.get("required", ())) == set(schema.get("properties", ()))
            need(complete, param, "every property must be required")
            need("$ref" not in schema or len(schema) == 1, param, "$ref cannot have keywords")
            need(not {"oneOf", "allOf"} & schema.keys(), param, "oneOf and allOf are not permitted")


def _anthropic(body):
    need(type(body.get("max_tokens")) is int, "max_tokens", "Field required")
    need(body["messages"][0]["role"] != "system", "messages", "system is a top-level parameter")
    _parts("anthropic", body.get("system"), "system")
    last = body["messages"][-1]
    if last["role"] == "assistant" and isinstance(last["content"], str):
        why = "final assistant content cannot end with trailing whitespace"
        need(last["content"] == last["content"].rstrip(), "messages", why)
    waiting = set()
    for message in body["messages"]:
        blocks = message["content"] if isinstance(message["content"], list) else []
        answered = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
        need(answered == waiting, "messages", "each tool_use needs its tool_result straight after")
        waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
    need(not waiting, "messages", "a tool_use has no tool_result")
    for tool in body.get("tools", ()):
        _name(tool, "tools")
        need(tool.get("input_schema", {}).get("type") == "object", "tools", "needs an input_schema")
    if wanted := body.get("output_config", {}).get("format"):
        need(wanted.get("type") == "json_schema", "output_config", "type must be json_schema")
        need(isinstance(wanted.get("schema"), dict), "output_config", "needs a schema")
        for schema in _within(wanted["schema"]):
            _closed(schema, "output_config")
            for key in schema:
                need(key in ANTHROPIC_KEYWORDS.split(), "output_config", f"{key} is not supported")
            need(schema.get("minItems", 0) <= 1, "output_config", "minItems must be 0 or 1")


def _name(named, param):
    need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", named.get("name", "")), param, "has no valid name")


def _closed(schema, param):
    if "object" in schema.get("type", ()):
        closed = schema.get("additionalProperties") is False
        need(closed, param, "additionalProperties must be false")


def _within(schema):
    """The schema, and every schema inside it."""
    if isinstance(schema, dict):
        yield schema
        named = [inner for key in ("properties", "$defs") for inner in schema.get(key, {}).values()]
        for inner in (*named, *schema.get("anyOf", ()), schema.get("items")):
            yield from _within(inner)
