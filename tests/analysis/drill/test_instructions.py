from pathlib import Path

import pytest

from cleargate.analysis.drill.instructions import instructions_of
from cleargate.suite.prompt import Prompt
from tests.workshop import ROOT


def found(text, name="v1.md"):
    return instructions_of(Prompt("v1", Path(name), text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Be brief. Use 0.5 at most, e.g. Once.\n{{ x }}",
            ["Be brief.", "Use 0.5 at most, e.g. Once."],
        ),
        ("# Grader\nRules:\n- no jokes\n2. Cite it.\nText: {{ x }}", ["no jokes", "Cite it."]),
        (
            "Never promise\na refund. Be kind\nSign off\n",
            ["Never promise a refund.", "Be kind", "Sign off"],
        ),
        (
            "Reply in {{ x | default('A. B') }}.\nSort this message: {{ x }}",
            ["Reply in {{ x | default('A. B') }}."],
        ),
        ("{% if x %}Be formal.{% else %}no score{% endif %}{# Not this. #}", ["Be formal."]),
        (
            '<rules>\nUse this form.\n```\n{"a": 1}\n```\n</rules>',
            ["Use this form.", '``` {"a": 1} ```'],
        ),
        ("请简短回答。不要开玩笑。\n{{ x }}", ["请简短回答。", "不要开玩笑。"]),
        ("Only this.", []),
    ],
)
def test_instructions_are_sentences_and_items_but_not_the_input(text, expected):
    instructions = found(text)
    assert [instruction.text for instruction in instructions] == expected
    for instruction in instructions:
        Prompt("v1", Path("v1.md"), instruction.without).render({"x": "X"})


def test_nothing_else_is_touched():
    instructions = found("Be brief. Be kind.\n\n- Cite it.\n{{ x }}\n")
    assert [(instruction.where, instruction.without) for instruction in instructions] == [
        ("v1.md:1", "Be kind.\n\n- Cite it.\n{{ x }}\n"),
        ("v1.md:1", "Be brief.\n\n- Cite it.\n{{ x }}\n"),
        ("v1.md:3", "Be brief. Be kind.\n\n{{ x }}\n"),
    ]


def test_examples_stay_and_an_emptied_message_goes():
    text = (
        "- {role: system, content: Be brief.}\n- {role: user, content: Is it so?}\n"
        "- {role: assistant, content: 1.10}\n- {role: user, content: '{{ x }}'}\n"
    )
    (only,) = found(text, "v1.yaml")
    messages = Prompt("v1", Path("v1.yaml"), only.without).render({"x": "é"})
    assert [message["content"] for message in messages] == ["Is it so?", "1.10", "é"]


def test_the_advisory_prompt_loses_one_sentence_at_a_time():
    path = ROOT / "fixtures/advisory/prompts/v1.1.yaml"
    prompt, input = Prompt("v1.1", path, path.read_text()), {"inquiry_text": "Hello"}
    system, *rest = prompt.render(input)
    instructions = instructions_of(prompt)
    assert (
        " ".join(instruction.text for instruction in instructions).split()
        == system["content"].split()
    )
    for instruction in instructions:
        edited, *others = prompt.edited(instruction.without).render(input)
        assert edited["content"].split() == system["content"].replace(instruction.text, "").split()
        assert others == rest
