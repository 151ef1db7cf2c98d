import pytest

from cleargate import CleargateError, evaluate, render_prompt
from tests.workshop import fixture


@pytest.fixture
def prompted(shop):
    def write(text, name="v3.md", input=None):
        suite = shop([fixture("A", input=input or {"text": "a"})], target={"prompt": "v3"})
        (suite / "prompts" / name).write_text(text)
        return suite

    return write


def test_input_reaches_the_model_byte_for_byte(prompted, model):
    text = 'see {# note, {{ 6*7 }} and {% x\r\n\t<b>&"é" ${HOME} \\n \U0001f600 '
    evaluate(prompted("[{{ text }}]", input={"text": text}))
    assert model.requests[0].text == f"[{text}]"


def test_production_renders_the_very_messages_that_the_gate_sends(prompted, model):
    messages = "- {role: system, content: Be brief.}\n- role: user\n  content: Say {{ text }}\n"
    suite = prompted(messages, "v3.yaml")
    evaluate(suite)
    assert render_prompt(suite, {"text": "a"}) == model.requests[0].body["messages"]
    assert model.requests[0].body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Say a"},
    ]


def test_an_inputs_own_key_wins_over_a_method_of_that_name(prompted):
    suite = prompted("{{ order.items }}")
    assert render_prompt(suite, {"order": {"items": 3}})[0]["content"] == "3"


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        ("a\n{{ text }", "v3.md", r"v3\.md:2: template error"),
        ("{{ missing }}", "v3.md", "fixture A: .* lacks: 'missing' is undefined"),
        ("{{ text.__class__.__mro__ }}", "v3.md", "unsafe"),
        ("{% include 'suite.yaml' %}", "v3.md", "no such file"),
        ("{% for n in range(99999) %}{{ text * 999 }}{% endfor %}", "v3.md", "over 10 MB"),
        (" \n", "v3.md", "the prompt is empty"),
        ("Just text.", "v3.yaml", "not a list of messages"),
        ("- {role: usr, content: a}", "v3.yaml", r"v3\.yaml:1: role must be"),
    ],
)
def test_a_prompt_that_cannot_be_rendered_stops_before_any_call(prompted, model, text, name, said):
    with pytest.raises(CleargateError, match=said):
        evaluate(prompted(text, name))
    assert model.requests == []


def test_two_files_cannot_share_a_version(prompted):
    prompted("a")
    with pytest.raises(CleargateError, match="has the same version"):
        evaluate(prompted("- {role: user, content: b}", "v3.yaml"))
