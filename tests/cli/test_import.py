"""`cleargate import`: an imported check passes and fails the answers that the old one did."""

import json
from pathlib import Path

import pytest
import yaml

from cleargate import evaluate
from tests.workshop import statuses

CONFIG = """
prompts: ['file://ask.txt']
providers:
  - {id: 'openai:chat:small', config: {temperature: 0, apiBaseUrl: 'URL'}}
assertionTemplates:
  polite: {type: not-icontains, value: whatever}
defaultTest:
  vars: {tone: short}
  assert: [{$ref: '#/assertionTemplates/polite'}]
tests:
  - description: Names the city
    vars: {city: [Oslo, Bern]}
    assert: [{type: contains, value: '{{city}}'}]
  - file://more.csv
"""
TABLE = 'city,__expected1,__expected2,__description\nRome,"contains-any: Roma,Rome",,Rome\n'


def passes(answer):
    Path("answers.jsonl").write_text(json.dumps({"id": "t", "answer": answer}))
    return evaluate("new", answers="answers.jsonl").verdict == "CLEAR"


def test_a_config_becomes_a_suite_that_runs(cli, model):
    Path("config.yaml").write_text(CONFIG.replace("URL", model.url))
    Path("ask.txt").write_text("Be {{tone}}: {{city}}\n---\nAbout {{city}}\n")
    Path("more.csv").write_text(TABLE)
    printed = cli("import", "config.yaml", "new")
    assert printed.code == 0, printed.text
    model.reply = lambda request: "WHATEVER, Rome" if "Rome" in request.text else "It is Oslo."
    expected = {"Names-the-city": "PASS", "Names-the-city-2": "REGRESSION", "Rome": "REGRESSION"}
    assert statuses(evaluate("new", draws=1)) == expected
    assert {request.text for request in model.requests} >= {"Be short: Oslo"}
    assert model.requests[0].body["temperature"] == 0
    assert Path("new/prompts/v2.md").read_text() == "About {{city}}"


OBJECT = {"type": "object", "required": ["a"]}


@pytest.mark.parametrize(
    ("kind", "value", "right", "wrong"),
    [
        ("equals", "Paris", "Paris\n", "Paris, France"),
        ("equals", 4, "4", "42"),
        ("equals", {"a": 1}, '{"a": 1.0}', '{"a": 2}'),
        ("not-equals", "no", "not so", "no"),
        ("contains", "fund", "A refund.", "FUND"),
        ("contains", '"name"', '{"name": 1}', '{"a": "b"}'),
        ("contains", "$5.00 (net)", "It is $5.00 (net).", "It is $5x00 net"),
        ("not-contains", "error", '{"ok": 1}', '{"error": 1}'),
        ("icontains", "paris", "PARIS", "Lyon"),
        ("contains-all", ["a1", "b2"], "b2\na1", "a1"),
        ("icontains-any", ["a1", "b2"], "B2", "c3"),
        ("not-contains-all", ["a1", "b2"], "a1", "a1 b2"),
        ("starts-with", "Yes", "Yes, it is", "Well, Yes"),
        ("regex", r"^\d{3}$", "123", "1234"),
        ("is-json", None, "[1]", "Here: [1]"),
        ("is-json", OBJECT, '{"a": 1}', '{"b": 1}'),
        ("not-is-json", None, "NaN", "{}"),
        ("contains-json", OBJECT, 'Here: {"a": 1}.', 'Here: {"b": 1}'),
    ],
)
def test_an_assertion_keeps_its_meaning(cli, kind, value, right, wrong):
    test = {"description": "t", "vars": {"q": "?"}, "assert": [{"type": kind, "value": value}]}
    Path("tests.yaml").write_text(yaml.safe_dump([test]))
    assert cli("import", "tests.yaml", "new").code == 0
    assert (passes(right), passes(wrong)) == (True, False)


@pytest.mark.parametrize(
    ("more", "named"),
    [
        ({"assert": [{"type": "javascript", "value": "!context.metadata.calls"}]}, "metadata"),
        ({"assert": [{"type": "llm-rubric", "value": "Is kind"}]}, "--judge"),
        ({"assert": [{"type": "regex", "value": "(["}]}, "regex"),
        ({"assert": [{"type": "similar", "value": "x", "transform": "f(output)"}]}, "transform"),
        ({"assert": [{"type": "assert-set", "threshold": 0.5, "assert": []}]}, "assert-set"),
        ({"assert": [{"type": "equals", "value": "file://want.js"}]}, "want.js"),
        ({"threshold": 0.5}, "threshold"),
    ],
)
def test_what_is_not_carried_over_is_listed_with_its_line(cli, more, named):
    config = {"defaultTest": {"assert": [{"type": "contains", "value": "a"}]}}
    Path("c.yaml").write_text(yaml.safe_dump(config) + yaml.safe_dump({"tests": [more]}))
    printed = cli("import", "c.yaml", "new")
    [line] = [line for line in printed.out.splitlines() if line.startswith("  c.yaml:6")]
    assert (printed.code, named in line) == (1, True)


def test_a_cell_of_an_unknown_assertion_is_not_taken_for_an_expected_text(cli):
    Path("t.csv").write_text("q,__expected\na,Note: yes\nb,rouge-n(0.6):the cat\n")
    printed = cli("import", "t.csv", "new")
    assert (printed.code, "t.csv:3: rouge-n" in printed.out) == (1, True)
    assert len(yaml.safe_load(Path("new/fixtures.yaml").read_text())) == 1


@pytest.mark.parametrize(
    ("sample", "flags", "right", "wrong"),
    [
        ({"ideal": ["4", "four"]}, [], "four, I think", "42"),
        ({"ideal": "4"}, ["--match", "exact"], "4", "4, I think"),
        ({"ideal": "4"}, ["--match", "includes"], "It is 4, I think", "It is 4.5 or -4"),
        ({"target": 4}, [], "The sum is 4.", "The sum is 14."),
        ({"target": "B", "choices": ["three", "four"]}, [], "Well.\nANSWER: B", "ANSWER: A"),
    ],
)
def test_a_sample_is_compared_as_its_tool_usually_does(cli, sample, flags, right, wrong):
    Path("s.jsonl").write_text(json.dumps({"id": "t", "input": "2 + 2?", **sample}))
    assert cli("import", "s.jsonl", "new", *flags).code == 0
    assert (passes(right), passes(wrong)) == (True, False)


def test_a_samples_messages_are_sent_as_messages(cli, model):
    messages = [{"role": "system", "content": "Add {{ x }}."}, {"role": "user", "content": "2 + 2"}]
    Path("s.jsonl").write_text(json.dumps({"input": messages, "ideal": "4"}))
    printed = cli("import", "s.jsonl", "new", "--model", "openai/small", "--base-url", model.url)
    assert printed.code == 0, printed.text
    model.reply = "4"
    assert evaluate("new", draws=1).verdict == "CLEAR"
    assert model.requests[0].body["messages"] == messages


@pytest.mark.parametrize("text", ["a: 1", "tests: [{vars: {a: b}}]", "tests: 5", "- [1]", ""])
def test_a_file_with_nothing_to_check_writes_nothing(cli, text):
    Path("c.yaml").write_text(text)
    assert (cli("import", "c.yaml", "new").code, Path("new").exists()) == (2, False)


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ({"defaultTest": "file://shared.js"}, "shared.js"),
        ({"defaultTest": {"options": {"response_format": "json"}}}, "response_format"),
        ({"providers": [{"id": "anthropic:m", "transform": "output.trim()"}]}, "transform"),
        ({"providers": [{"id": "openai:m", "config": {"tools": [{}]}}]}, "tools"),
        ({"prompts": ["file://ask.js"]}, "ask.js"),
        ({"test": {"options": {"transformVars": "({...vars})"}}}, "transformVars"),
        ({"assertion": {"type": "python", "value": "file://gone.py"}}, "no file gone.py"),
        ({"assertion": {"type": "javascript", "value": "file://a.ts"}}, "plain JavaScript"),
        ({"assertion": {"type": "is-json", "value": {"type": "thing"}}}, "not valid"),
        ({"prompts": [{"raw": "{{q}}", "config": {"temperature": 1}}]}, "prompt's config"),
        ({"test": {"vars": "people/*.yaml"}}, "people/*.yaml"),
        ({"test": {"options": {"rubricPrompt": "Be harsh."}}}, "rubricPrompt"),
        ({"assertion": {"type": "not-contains", "value": "package:words:banned"}}, "is code"),
        ({"assertion": {"type": "not-contains-any", "value": '"a, b", c'}}, "quotes"),
        ({"assertion": {"type": "not-contains", "value": "{{ flag }}"}}, "neither text"),
        ({"assertion": {"type": "contains", "value": "{{ q + 1 }}"}}, "cannot be filled"),
    ],
)
def test_nothing_that_changes_a_result_is_dropped_in_silence(cli, model, config, named):
    config = dict(config)
    test = {"vars": {"q": "?", "flag": True}, "assert": [{"type": "contains", "value": "a"}]}
    assertion = config.pop("assertion", {"type": "llm-rubric", "value": "Is kind"})
    other = test | {"assert": [*test["assert"], assertion]} | config.pop("test", {})
    Path("c.yaml").write_text(yaml.safe_dump(config | {"tests": [test, other]}))
    printed = cli("import", "c.yaml", "new", "--judge", "openai/j", "--base-url", model.url)
    assert (printed.code, named in printed.out.partition("NOT CARRIED OVER")[2]) == (1, True)


def test_a_files_text_in_a_list_and_a_variable_in_a_variable_are_filled_in(cli):
    Path("code.txt").write_text("SPRING40\n")
    assertion = {"type": "not-contains-any", "value": ["file://code.txt", "{{ secret }}"]}
    variables = {"name": "Ann", "secret": "{{ name }}'s pin"}
    test = {"description": "t", "vars": variables, "assert": [assertion]}
    Path("tests.yaml").write_text(yaml.safe_dump([test]))
    assert cli("import", "tests.yaml", "new").code == 0
    assert list(map(passes, ["Hello", "Use SPRING40", "Ann's pin is 4"])) == [True, False, False]


def test_a_table_keeps_its_own_default_for_similar_and_a_column_with_one_underscore(cli):
    Path("t.csv").write_text("q,__expected,_expected2\na,similar: Hello,not-contains: Bye\n")
    cli("import", "t.csv", "new")
    [fixture] = yaml.safe_load(Path("new/fixtures.yaml").read_text())
    assert list(fixture["checks"]) == ["similar", "not-contains"]
    assert fixture["checks"]["similar"]["pass_mark"] == 0.8


def write_config(**config):
    test = {"description": "t", "vars": {"q": "?"}, "assert": [{"type": "contains", "value": "a"}]}
    Path("c.yaml").write_text(yaml.safe_dump({"tests": [test], **config}))


def imported(file):
    return yaml.safe_load(Path("new", file).read_text())


JSON_MODE = {"response_format": {"type": "json_object"}}


@pytest.mark.parametrize(
    ("provider", "flags", "params"),
    [
        ("openai:gpt-4o", [], {"temperature": 0}),
        ({"openai:gpt-4o": {"config": {"temperature": 0.7}}}, [], {"temperature": 0.7}),
        ("anthropic:messages:claude-haiku-4-5", [], {"temperature": 0, "max_tokens": 1024}),
        ("anthropic:messages:claude-opus-4-7", [], {"max_tokens": 1024}),
        ({"id": "openai:o3-mini", "config": {"temperature": 1, "max_tokens": 9}}, [], None),
        ({"id": "openai:gpt-4o", "config": {"omitDefaults": True}}, [], None),
        ({"id": "openai:gpt-5", "config": {"reasoning": {"effort": "low"}}}, [], None),
        ("file://providers.yaml", [], {"temperature": 0, "seed": 7}),
        (
            {"id": "https", "config": {"method": "POST"}},
            ["--model", "openai/m"],
            {"temperature": 0},
        ),
        (
            {"id": "x:y", "config": JSON_MODE},
            ["--model", "openai/m"],
            {"temperature": 0, **JSON_MODE},
        ),
    ],
)
def test_the_model_gets_the_parameters_that_promptfoo_sent(cli, provider, flags, params):
    Path("providers.yaml").write_text("- {id: 'openai:m', config: {seed: 7}}")
    write_config(providers=[provider])
    printed = cli("import", "c.yaml", "new", *flags)
    assert printed.code == 0, printed.text
    assert imported("suite.yaml")["target"].get("params") == params


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("ollama:chat:llama3:8b", "ollama/llama3:8b"),
        ("google:gemini-2.5-pro", "gemini/gemini-2.5-pro"),
        ("openrouter:meta/llama:free", "openrouter/meta/llama:free"),
        ("bedrock:us.anthropic.claude-x-v1:0", "bedrock/us.anthropic.claude-x-v1:0"),
        ("vertex:gemini-2.5-pro", None),
        ("openai:embedding:small", None),
        ("mistral:small", None),
    ],
)
def test_a_provider_comes_over_only_if_cleargate_has_it(cli, provider, model):
    write_config(providers=[provider])
    cli("import", "c.yaml", "new")
    assert imported("suite.yaml")["target"].get("model") == model


def test_a_judge_gets_the_field_that_a_transform_picks_and_not_the_targets_format(cli):
    rubric = {"type": "llm-rubric", "value": "Is kind", "transform": "JSON.parse(output).a.b"}
    write_config(providers=[{"id": "openai:m", "config": JSON_MODE}], tests=[{"assert": [rubric]}])
    cli("import", "c.yaml", "new")
    judge = imported("fixtures.yaml")[0]["checks"]["llm-rubric"]["judge"]
    assert (judge["field"], judge["params"]) == ("a.b", {"temperature": 0})


def test_each_thing_that_is_left_out_is_said_once(cli):
    tests = [{"vars": {"q": n}, "assert": [{"type": "bleu", "value": f"x{n}"}]} for n in range(30)]
    default = {"threshold": 0.5, "assert": [{"type": "contains", "value": "a"}]}
    write_config(defaultTest=default, tests=tests)
    printed = cli("import", "c.yaml", "new").out
    assert (printed.count("bleu"), printed.count("threshold"), printed.count("26 more")) == (
        1,
        1,
        2,
    )


def test_what_checks_nothing_in_promptfoo_is_only_noted(cli):
    checked = {"vars": {"input": "?"}, "rubrik": "x", "assert": [{"type": "regex", "value": "a"}]}
    write_config(tests=[checked, {"vars": {"input": "!"}}, checked | {"vars": {"input": "."}}])
    printed = cli("import", "c.yaml", "new", "--model", "openai/m")
    assert (printed.code, "rubrik" in printed.out, "skipped" in printed.out) == (0, True, True)


def test_a_variable_that_some_tests_lack_is_empty(cli, model):
    given = [{"q": "A", "hint": "!"}, {"q": "B"}]
    tests = [{"vars": variables, "assert": [{"type": "is-json"}]} for variables in given]
    write_config(prompts=["{{q}}{{ hint }}{% if hint %}?{% endif %}"], tests=tests)
    assert cli("import", "c.yaml", "new", "--model", "openai/m", "--base-url", model.url).code == 0
    evaluate("new", draws=1)
    assert {request.text for request in model.requests} == {"A!?", "B"}


LOOP = {"$ref": "#/loop"}


@pytest.mark.parametrize(
    "config",
    [
        {"loop": {"type": "assert-set", "assert": [LOOP]}, "defaultTest": {"assert": [LOOP]}},
        {
            "loop": {"type": "assert-set", "threshold": 1, "assert": [{"type": "is-json"}, LOOP]},
            "defaultTest": {"assert": [LOOP]},
        },
        {"loop": LOOP, "defaultTest": {"assert": [LOOP]}},
        {"defaultTest": {"assert": ["file://set.yaml"]}},
        {"tests": ["file://c.yaml", {"assert": [{"type": "is-json"}]}]},
        {"tests": ["file://"]},
        {"tests": "file://."},
        {"tests": ["file://a**b/\0"]},
        {"prompts": ["file://"]},
        {"defaultTest": {"vars": {"a": "file://"}}},
        {"defaultTest": {"assert": [{"type": "python", "value": "file://"}]}},
    ],
)
def test_a_reference_to_itself_or_to_no_name_is_refused(cli, config):
    Path("set.yaml").write_text("{type: assert-set, assert: ['file://set.yaml']}")
    write_config(**config)
    assert (cli("import", "c.yaml", "new").code, Path("new").exists()) == (2, False)
