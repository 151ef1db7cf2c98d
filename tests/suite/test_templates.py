"""What a prompt sends, and what is said when that is not what its author meant."""

import pytest

from cleargate import CleargateError, evaluate, render_prompt
from tests.workshop import fixture

CHAT = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
ASK = {"role": "user", "content": "Why?"}


@pytest.fixture
def prompted(shop):
    def write(text, *inputs, name="v3.md", **target):
        inputs = inputs or ({"text": "a"}, {"text": "b"})
        fixtures = [fixture(f"F{n}", input=input) for n, input in enumerate(inputs)]
        suite = shop(fixtures, target={"prompt": "v3", **target})
        (suite / "prompts" / name).write_text(text)
        return suite

    return write


def content(suite, input):
    return render_prompt(suite, input)[-1]["content"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("Say {text}", "template: format"),
        ("Say ${text}", "template: dollar"),
        ("Say %(text)s", "write {{ text }}"),
        ("Say [[TEXT]]", "write {{ text }}"),
        ("Say {{ txet | default('') }}", "target.user"),
        ("Be brief.", "target.user"),
    ],
)
def test_one_request_for_every_fixture_is_refused(prompted, cli, model, text, advice):
    for selection in ([], ["--id", "F0"]):
        printed = cli("run", prompted(text), *selection)
        assert printed.code == 2
        assert "never sent: text" in printed.err
        assert advice in " ".join(printed.err.split())
    assert model.requests == []


def test_so_is_a_single_fixture_whose_place_is_not_filled(prompted, cli):
    assert cli("run", prompted("Say {text}", {"text": "a"})).code == 2


def test_so_is_an_endpoints_body(shop, cli, model):
    http = {"url": model.url, "body": {"message": "{text}"}, "read_only": True}
    target = {"http": http, "model": None, "base_url": None, "prompt": None}
    printed = cli("run", shop([fixture("A"), fixture("B")], target=target))
    assert (printed.code, "never sent: text" in printed.err) == (2, True)


def test_an_input_that_no_template_uses_is_named(prompted, cli):
    suite = prompted("{{ input.text }} for {plan}", {"text": "a", "plan": "b", "note": "c"})
    for command in ("validate", "run"):
        printed = cli(command, suite)
        said = " ".join(printed.text.split())
        assert printed.code == 0
        assert "never sent: plan, note. {plan} is sent as it is." in said


@pytest.mark.parametrize(
    "text",
    [
        "{{ order.items }}",
        "{{ order['values'] }}",
        "{{ 'x' ~ order.keys }}",
        "{% if order.items %}a{% endif %}",
        "{{ order.id.title }}",
        "{{ order.items | json }}",
        "{{ [order] | map(attribute='items') | join }}",
        "{{ range }}",
        "{{ order | map('upper') }}",
    ],
)
def test_a_method_or_a_function_is_never_sent_for_a_missing_key(prompted, text):
    with pytest.raises(CleargateError, match=r"lacks|join"):
        content(prompted(text), {"order": {"id": "a"}})


def test_a_method_can_still_be_called(prompted):
    text = "{% for k, v in order.items() %}{{ k.upper() }}={{ '{}'.format(v) }}{% endfor %}"
    assert (
        content(prompted(text + "{{ order.keys | default('!') }}"), {"order": {"a": 1}}) == "A=1!"
    )


@pytest.mark.parametrize(
    ("text", "value", "sent", "warned"),
    [
        ("{{ order }}", {"a": None}, "{'a': None}", "an object in order"),
        ("{{ order }}", None, "None", "a null in order"),
        ("{{ order.a }}", {"a": [True]}, "[True]", "a list"),
        ("{{ order }}", CHAT, str(CHAT), "- messages: order"),
        ("{{ order | tojson }}", "it's", '"it\\u0027s"', "use | json"),
        ("{{ order | json }}", {"é": "it's <b>"}, '{"é": "it\'s <b>"}', None),
        ("{{ order | tojson }}", {"b": 1, "a": 2}, '{"b": 1, "a": 2}', None),
        ("{{ order | string }}", [1], "[1]", None),
        ("---\nmodel: x\n---\n{{ order }}", 1, "---\nmodel: x\n---\n1", "front matter"),
        ("---\n{{ order }}\n---\n", 1, "---\n1\n---\n", None),
    ],
)
def test_what_is_sent_stays_and_a_doubt_is_said(prompted, model, text, value, sent, warned):
    run = evaluate(prompted(text, {"order": value}))
    assert model.requests[0].text == sent
    notes = [note for note in run.notes if "v3.md" in note]
    assert [warned in note for note in notes] == ([True] if warned else [])


@pytest.mark.parametrize(
    ("target", "text", "sent"),
    [
        ({"template": "format"}, '{{"a": {n:.1f}}} {text!r} {o[k]}', "{\"a\": 2.0} '{n}' v"),
        ({"template": "replace"}, '{"a": {n}} {text} {other}', '{"a": 2} {n} {other}'),
        ({"template": "dollar"}, "$$5, $5 ${n}x $text", "$5, $5 2x {n}"),
        ({"front_matter": "skip"}, "---\nmodel: x\n---\n\n{{ n }}", "2"),
    ],
)
def test_a_prompt_is_filled_as_the_application_fills_it(prompted, target, text, sent):
    assert content(prompted(text, **target), {"text": "{n}", "n": 2, "o": {"k": "v"}}) == sent


def test_a_system_prompt_and_the_users_text(prompted):
    suite = prompted("Use {{ and {#.", template="none", user="Q: {{ text }}")
    assert render_prompt(suite, {"text": "a"}) == [
        {"role": "system", "content": "Use {{ and {#."},
        {"role": "user", "content": "Q: a"},
    ]


SLOT = "messages:\n- {role: system, content: S}\n- messages: chat\n- {role: user, content: Why?}"


@pytest.mark.parametrize(
    ("text", "keys", "input"),
    [
        ("S", {"user": "{{ input }}"}, [*CHAT, ASK]),
        ("S", {"user": "{{ chat }}"}, {"chat": [*CHAT, ASK]}),
        (SLOT, {"name": "v3.yaml"}, {"chat": CHAT}),
    ],
)
def test_messages_are_sent_as_messages(prompted, model, text, keys, input):
    run = evaluate(prompted(text, input, **keys))
    assert model.requests[0].messages == [{"role": "system", "content": "S"}, *CHAT, ASK]
    assert not [note for note in run.notes if "never sent" in note]


@pytest.mark.parametrize(
    ("text", "name", "fix"),
    [
        ("S", "v3.md", 'target.user: "{{ messages }}"'),
        ("- {role: user, content: S}", "v3.yaml", "- messages: messages"),
    ],
)
def test_a_prompt_sends_no_messages_unless_it_is_told_to(shop, cli, model, text, name, fix):
    asked = ({"role": "user", "content": letter} for letter in "AB")
    inputs = [{"customer": 1, "messages": [message]} for message in asked]
    suite = shop([fixture(id, input=input) for id, input in zip("AB", inputs, strict=True)])
    (suite / "prompts" / name).write_text(text)
    assert render_prompt(suite, inputs[0], prompt="v3") == [{"role": "user", "content": "S"}]
    printed = cli("run", suite, "--prompt", "v3")
    assert (printed.code, fix in printed.err, model.requests) == (2, True, [])


def test_an_included_file_is_sent_and_is_part_of_the_version(prompted, cli, model):
    suite = prompted("{% include 'parts/rules.md' %}!")
    (suite / "prompts/parts").mkdir()
    (suite / "prompts/parts/rules.md").write_text("Rule {{ text }}")
    assert cli("baseline", suite).code == 0
    assert {request.text for request in model.requests} == {"Rule a!", "Rule b!"}
    (suite / "prompts/parts/rules.md").write_text("Law {{ text }}")
    assert "differs from what was baselined" in cli("run", suite).err


@pytest.mark.parametrize(
    ("text", "target", "said"),
    [
        ("{{ $json.text }}", {}, r"n8n[\s\S]*Write {{ text }}"),
        ("={{ $('Form').item.json['email'] }}", {}, r"n8n[\s\S]*Write {{ email }}"),
        ("{{#if text}}a{{/if}}", {}, "Handlebars"),
        ('{{"a": 1}} {text}', {}, "template: format"),
        ('{"a": 1} {text}', {"template": "format"}, "template: replace"),
        ("{txet}", {"template": "format"}, "lacks: 'txet'"),
        ("{text.__class__}", {"template": "format"}, "unsafe"),
        ("{% include text %}", {}, "by a variable"),
        ("{% include '../.env' %}", {}, "may not include"),
        ("{% include 'v3.md' %}", {}, "cannot be rendered"),
    ],
)
def test_a_template_that_cannot_work_gets_the_right_advice(prompted, text, target, said):
    with pytest.raises(CleargateError, match=said):
        evaluate(prompted(text, **target))


def test_a_prompt_file_over_the_limit_is_refused_before_it_is_compiled(shop, cli):
    suite = shop([fixture("A")])
    (suite / "prompts" / "v1.md").write_text("{% broken " + "x" * 10 * 1024 * 1024)
    printed = cli("validate", suite)
    assert (printed.code, "v1.md: the prompt is over 10 MB." in printed.err) == (2, True)


def test_a_release_warns_once_of_an_input_that_is_never_sent(shop, cli):
    suite = shop([fixture("A", input={"text": "A", "unused": "x"})])
    cli("baseline", suite)
    printed = cli("release", suite, "--prompt", "v2")
    assert (printed.code, printed.err.count("never sent: unused")) == (0, 1)
