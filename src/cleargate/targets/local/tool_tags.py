"""Tools for a model whose chat template has none: they go in the text, between tags.

These are the tags that SmolLM2 and the Hermes models were trained on.
"""

import json
import re
from typing import Any

from cleargate.errors import InputError

_OFFER = """\
You can call functions. These are the ones that you have:
<tools>{tools}</tools>

To call one or more of them, reply with a JSON list in exactly this form, and nothing else:
<tool_call>[{{"name": "function_name", "arguments": {{"argument_name": "value"}}}}]</tool_call>
When you have their results, or need no function, answer the user in plain words."""
# Without the request for an answer, SmolLM2 repeats the result and says nothing else.
_RESULT = "The function returned: {}\n\nNow answer my question in plain words."
_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|$)", re.DOTALL)


def with_tools_as_text(request: dict[str, Any]) -> dict[str, Any]:
    """Returns the Chat Completions request with its tools, calls and results in the messages."""
    for key in ("response_format", "tool_choice"):
        if request.get(key, "auto") != "auto":
            cause = f"this local model's chat template has no tools, so {key} cannot go with them."
            fix = "Remove structured_output and tool_choice, or name a model that has tools."
            raise InputError(cause, fix)
    messages = [_as_text(message) for message in request["messages"]]
    offer = _OFFER.format(tools=json.dumps(request["tools"], ensure_ascii=False))
    if messages[0]["role"] in ("system", "developer") and isinstance(messages[0]["content"], str):
        offer = f"{messages.pop(0)['content']}\n\n{offer}"
    rest = {key: value for key, value in request.items() if key not in ("tools", "tool_choice")}
    return rest | {"messages": [{"role": "system", "content": offer}, *messages]}


def with_calls_read(response: dict[str, Any]) -> dict[str, Any]:
    """Returns the response with the calls in its text turned into `tool_calls`."""
    if "error" in response:
        return response
    choice = response["choices"][0]
    text = choice["message"].get("content") or ""
    functions = [function for written in _CALL.findall(text) for function in _read_calls(written)]
    calls = [
        {"id": f"call_{number}", "type": "function", "function": function}
        for number, function in enumerate(functions)
    ]
    message = {"role": "assistant", "content": _CALL.sub("", text).strip(), "tool_calls": calls}
    return response | {"choices": [choice | {"message": message}]}


def _read_calls(written: str) -> list[dict[str, str]]:
    """A call that cannot be read is still a call, so the model is told, and it shows as failed."""
    try:
        value = json.loads(written)
        calls = value if isinstance(value, list) else [value]
        return [
            {"name": str(call["name"]), "arguments": json.dumps(call.get("arguments", {}))}
            for call in calls
        ]
    except (ValueError, TypeError, KeyError, RecursionError):
        match = re.search(r'"name":\s*"([^"]+)"', written)
        name = match[1] if match else "unreadable"
        return [{"name": name, "arguments": json.dumps(written)}]


def _as_text(message: dict[str, Any]) -> dict[str, Any]:
    if message["role"] == "tool":
        return {"role": "user", "content": _RESULT.format(message["content"])}
    if not message.get("tool_calls"):
        return message
    functions = [call["function"] for call in message["tool_calls"]]
    calls = [
        {"name": function["name"], "arguments": json.loads(function["arguments"])}
        for function in functions
    ]
    tags = f"<tool_call>{json.dumps(calls, ensure_ascii=False)}</tool_call>"
    return {"role": "assistant", "content": (message.get("content") or "") + tags}
