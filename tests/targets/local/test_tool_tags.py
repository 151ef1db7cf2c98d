import json

import pytest

from cleargate.errors import InputError
from cleargate.targets.local.tool_tags import with_calls_read, with_tools_as_text

TOOLS = [{"type": "function", "function": {"name": "price", "parameters": {"type": "object"}}}]
CALL = '{"name": "price", "arguments": {"item": "tea"}}'


def read(text):
    return with_calls_read({"choices": [{"message": {"content": text}}]})["choices"][0]["message"]


@pytest.mark.parametrize(
    ("text", "said", "arguments"),
    [
        ("Ten euros.", "Ten euros.", []),
        (f"Wait. <tool_call>[{CALL}, {CALL}]</tool_call>", "Wait.", [{"item": "tea"}] * 2),
        (f"<tool_call>\n{CALL}", "", [{"item": "tea"}]),
        ('<tool_call>[{"name": "price", tea]</tool_call>', "", ['[{"name": "price", tea]']),
    ],
)
def test_calls_are_read_out_of_the_text(text, said, arguments):
    message = read(text)
    given = [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]]
    assert (message["content"], given) == (said, arguments)


def test_tools_calls_and_results_all_go_back_as_text():
    called = f"<tool_call>[{CALL}]</tool_call>"
    messages = [{"role": "system", "content": "Be brief."}, read(called)]
    messages.append({"role": "tool", "content": "10"})
    system, *rest = with_tools_as_text({"messages": messages, "tools": TOOLS})["messages"]
    assert system["content"].startswith("Be brief.")
    assert f"<tools>{json.dumps(TOOLS)}</tools>" in system["content"]
    assert [message["content"] for message in rest] == [
        called,
        "The function returned: 10\n\nNow answer my question in plain words.",
    ]


def test_a_choice_of_tool_that_could_not_be_kept_is_refused():
    with pytest.raises(InputError, match="tool_choice"):
        with_tools_as_text({"messages": [], "tools": TOOLS, "tool_choice": "required"})
