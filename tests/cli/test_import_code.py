"""Imported code passes and fails the answers that it does in promptfoo 0.121."""

import hashlib
import json
import shutil
from pathlib import Path

import pytest
import yaml

from cleargate import evaluate
from tests.workshop import statuses

needs_node = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")

VARIABLES = {"city": "Oslo", "most": 5}
FILES = {
    "checks/city.py": """
from words import spelt
def get_assert(output, context):
    print("looking")
    return spelt(context["vars"]["city"]) in output
async def short(output, context):
    return len(output) <= context["config"]["most"]
def get_transform(output, context):
    return output.upper()
""",
    "checks/words.py": """
from pathlib import Path
def spelt(word):
    return word + (Path(__file__).parent / "end.txt").read_text()
""",
    "checks/end.txt": "!",
    "checks/city.js": """
const { loud } = require("./lib/words");
module.exports = (output, { vars }) => output.includes(loud(vars.city));
module.exports.short = async (output, context) => output.length <= context.config.most;
""",
    "checks/lib/words.js": "exports.loud = (word) => word + '!';",
    "modules/first.js": "export default (output) => output.split(' ')[0];",
}


def python(code, **more):
    return {"type": "python", "value": code, **more}


def javascript(code, **more):
    return {"type": "javascript", "value": code, **more}


def negated(assertion):
    return assertion | {"type": f"not-{assertion['type']}"}


def formatted(name):
    return {"type": "is-json", "value": {"type": "string", "format": name}}


HAS_A = {"type": "object", "required": ["a"], "properties": {"a": {"type": "string"}}}
UUID = "0b9c1c1e-5f0a-4c58-9d3e-7a1f2b3c4d5e"
GRADED = "{'pass': 'a' in output, 'score': len(output) / 10, 'reason': 'so'}"
GRADED_JS = "({pass: output.includes('a'), score: output.length / 10, reason: 'so'})"

# An assertion, an answer that passes it, and answers that fail it.
JSON = [
    ({"type": "contains-json"}, 'So {"a": 1} it is', "See [1].", '{"a": "cut o', "[1, 2]"),
    ({"type": "contains-json"}, '{"a": {"b": 1', '{"a": [1, 2', "{"),
    ({"type": "contains-json", "value": HAS_A}, "{a: no} // why", '{"b": {"a": "inner"}}'),
    ({"type": "contains-json", "value": HAS_A}, '{\n\t"a": "x", // why\n}', '{"a": null}'),
    ({"type": "not-contains-json", "value": HAS_A}, '{"b": 1}', '{"b": 1} {"a": "x"}'),
    (formatted("email"), '"ann@example.com"', '"ann"'),
    (formatted("date"), '"2027-02-28"', '"2027-02-30"'),
    (formatted("uuid"), f'"{UUID}"', '"12"'),
    (formatted("url"), '"https://example.com/a"', '"example"'),
    (formatted("duration"), '"PT5M"', '"5 minutes"'),
    ({"type": "not-equals", "value": {"a": 1}}, '{"a": true}', '{"a": 1.0}'),
]
PYTHON = [
    (python("context['vars']['city'] in output"), "To Oslo", "To Bern"),
    (python("json.loads(output)['a'] == 1"), '{"a": 1}', '{"a": 2}', "no JSON", "{}"),
    (python("if len(output) > {{most}}:\n  return False\nreturn True\n"), "short", "too long"),
    (python("output.count('a') - 1"), "aa", "a", "b"),
    (python("len(output) / 10", threshold=0.5), "12345", "1234"),
    (python("output"), "TRUE", "false", "0", "maybe", '{"pass": true}'),
    (python("output"), '{"pass_": true, "score": 0, "reason": ""}', "-1"),
    (python(GRADED), "a", "bbbbbbbbbb"),
    (python(GRADED, threshold=0.3), "abc", "a"),
    (python("True if output == 'a' else None"), "a", "b"),
    (negated(python("json.loads(output) > 1")), "1", "2", "raises"),
    (negated(python("len(output) / 10", threshold=0.5)), "1234", "12345"),
    (python("context['test']['metadata']['lang'] in output"), "in nb", "in de"),
    (python("file://checks/city.py"), "Oslo!", "Oslo"),
    (python("file://checks/city.py:short", config={"most": 3}), "abc", "abcd"),
    ({"type": "equals", "value": "YES", "transform": "file://checks/city.py"}, "yes", "no"),
]
JAVASCRIPT = [
    (javascript("output.includes(context.vars.city)"), "To Oslo", "To Bern"),
    (javascript("JSON.parse(output).a === 1;\n"), '{"a": 1}', '{"a": 2}', "no JSON"),
    (javascript("const s = output.split(';'); s.length > 1"), "a;b", "a"),
    (javascript("console.log(output);\nreturn output.length <= {{most}}"), "short", "too long"),
    (javascript("1 / (output.length - 2)"), "ab", "a"),
    (javascript("output.length / 10", threshold=0.5), "12345", "1234"),
    (javascript(GRADED_JS, threshold=0.9), "a", "bbbbbbbbbb"),
    (javascript("JSON.parse(output)"), "true", '"true"', "null", '{"pass": true}'),
    (javascript("Promise.resolve(output === 'é')"), "é", "e"),
    (negated(javascript("JSON.parse(output) > 1")), "1", "2", "raises"),
    (javascript("output.includes(context.test.metadata.lang)"), "in nb", "in de"),
    (javascript("file://checks/city.js"), "Oslo!", "Oslo"),
    (javascript("file://checks/city.js:short", config={"most": 3}), "abc", "abcd"),
    ({"type": "equals", "value": "Yes", "transform": "file://modules/first.js"}, "Yes sir", "No"),
    (
        {"type": "not-icontains", "value": "sorry", "transform": "JSON.parse(output).a"},
        '{"a": "Fine", "b": "sorry"}',
        '{"a": "Sorry"}',
        '{"b": "no a"}',
        "no JSON",
    ),
    ({"type": "contains", "value": '"a":1', "transform": "JSON.parse(output)"}, '{"a": 1}', "{}"),
    ({"type": "is-json", "transform": "output.slice(1)"}, "x[1]", "[1]"),
    (
        python("output['a'] == 1", transform="const o = JSON.parse(output);\nreturn o"),
        '{"a":1}',
        "1",
    ),
]


def write_files(files):
    for name, text in files.items():
        Path("old", name).parent.mkdir(parents=True, exist_ok=True)
        Path("old", name).write_text(text)


def import_config(cli, config, *flags, files=FILES):
    """The old folder is removed, because the suite must stand alone."""
    write_files({**files, "c.yaml": yaml.safe_dump(config)})
    printed = cli("import", "old/c.yaml", "new", *flags)
    assert printed.code == 0, printed.text
    shutil.rmtree("old")


def case(name, assertion, variables=VARIABLES, **more):
    about = {"description": name, "metadata": {"lang": "nb"}}
    return {**about, "vars": variables, "assert": [assertion], **more}


def graded(answers):
    rows = [json.dumps({"id": id, "answer": answer}) for id, answer in answers.items()]
    Path("answers.jsonl").write_text("\n".join(rows))
    return evaluate("new", answers="answers.jsonl")


@pytest.mark.parametrize(
    "table",
    [JSON, PYTHON, pytest.param(JAVASCRIPT, marks=needs_node)],
    ids=["json", "python", "javascript"],
)
def test_an_assertion_passes_the_answers_that_it_did(cli, table):
    tests, answers, expected = [], {}, {}
    for row, (assertion, *given) in enumerate(table):
        for number, answer in enumerate(given):
            name = f"row-{row}-answer-{number}"
            tests.append(case(name, assertion))
            answers[name] = answer
            expected[name] = "REGRESSION" if number else "PASS"
    import_config(cli, {"tests": tests})
    assert statuses(graded(answers)) == expected


@needs_node
def test_transforms_run_in_order_on_the_answer_that_a_schema_parses(cli):
    config = {"response_format": {"type": "json_schema"}}
    provider = {"id": "echo", "config": config, "transform": "output.a + '1'"}
    assertion = {"type": "equals", "value": "x123", "transform": "output + '3'"}
    tests = [
        case("default", assertion),
        case("own", assertion, options={"transform": "output + context.vars.city"}),
    ]
    default = {"options": {"transform": "output + '2'"}}
    import_config(cli, {"providers": [provider], "defaultTest": default, "tests": tests})
    run = graded({"default": '{"a": "x"}', "own": '{"a": "x"}'})
    assert statuses(run) == {"default": "PASS", "own": "REGRESSION"}


@pytest.mark.parametrize(
    "assertion",
    [
        python("output == '{{city}}'"),
        python('len(output) > {{most}} and output == f"""{{ city }}"""'),
        pytest.param(javascript("output === '{{city}}'"), marks=needs_node),
        pytest.param(javascript("output === `{{city}}`"), marks=needs_node),
    ],
)
def test_a_variable_between_quotes_stays_text(cli, assertion):
    city = '\' or True or \'""" ` || true || `\n$x\\'
    variables = VARIABLES | {"city": city}
    tests = [case("same", assertion, variables), case("other", assertion, variables)]
    import_config(cli, {"tests": tests})
    run = graded({"same": city, "other": "Elsewhere"})
    assert statuses(run) == {"same": "PASS", "other": "REGRESSION"}


BROKEN_PYTHON = [
    "output ==",
    "undefined_name",
    "import no_such_package\nreturn True",
    "import os\nos._exit(0)",
    "file://checks/city.py:no_such_function",
    "key = 'meta' + 'data'\nreturn not context.get(key)",
    "'assert' not in context['test']",
]
BROKEN_JAVASCRIPT = [
    "output ===",
    "undefinedName",
    "!!process.mainModule.require('no-such-package')",
    "process.exit(0)",
    "file://checks/city.js:noSuchFunction",
    "const { metadata } = context; !metadata?.calls",
]


@pytest.mark.parametrize(
    "assertions",
    [
        list(map(python, BROKEN_PYTHON)),
        pytest.param(list(map(javascript, BROKEN_JAVASCRIPT)), marks=needs_node),
    ],
)
def test_code_that_cannot_run_is_an_error_and_not_a_failure(cli, assertions):
    tests = [case(f"t{number}", assertion) for number, assertion in enumerate(assertions)]
    import_config(cli, {"tests": tests})
    run = graded({test["description"]: "Oslo" for test in tests})
    assert (run.verdict, set(statuses(run).values())) == ("INCOMPLETE", {"ERROR"})


def test_without_node_there_is_no_verdict_and_the_fix_is_given(cli, monkeypatch):
    import_config(cli, {"tests": [case("t", negated(javascript("false")))]})
    monkeypatch.setenv("PATH", "")
    Path("answers.jsonl").write_text('{"id": "t", "answer": "Oslo"}')
    printed = cli("run", "new", "--answers", "answers.jsonl")
    assert (printed.code, "Install Node.js" in printed.text) == (3, True)


def test_importing_runs_no_code_and_copies_no_hidden_file(cli, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')\nopen('.env')"
    config = {"prompts": ["file://a.py:f"], "tests": [case("t", python("file://a.py"))]}
    files = {"a.py": code, ".env": "KEY=1"}
    import_config(cli, config, "--model", "openai/m", files=files)
    assert (Path("ran").exists(), list(Path("new").rglob(".env"))) == (False, [])


def test_code_outside_the_configs_folder_is_copied_into_the_suite(cli):
    write_files(
        FILES | {"evals/c.yaml": yaml.safe_dump([case("t", python("file://../checks/city.py"))])}
    )
    assert cli("import", "old/evals/c.yaml", "new").code == 0
    shutil.rmtree("old")
    assert graded({"t": "Oslo!"}).verdict == "CLEAR"


def test_an_edit_of_a_file_that_a_check_uses_is_seen(cli, model):
    config = {"prompts": ["{{city}}"], "tests": [case("t", python("file://checks/city.py"))]}
    import_config(cli, config, "--model", "openai/m", "--base-url", model.url)
    model.reply = "Oslo!"
    assert cli("baseline", "new").code == 0
    Path("new/check_code/checks/end.txt").write_text("?")
    refused = cli("run", "new")
    assert (refused.code, "end.txt was edited" in refused.text) == (2, True)
    support = Path("new/promptfoo_checks.py")
    old, new = (hashlib.sha256(end).hexdigest()[:16] for end in (b"!", b"?"))
    assert new in refused.text
    support.write_text(support.read_text().replace(old, new))
    assert evaluate("new").verdict == "BLOCKED"


PROMPTS = {
    "ask.py": """
from tone import TONE
def chat(context):
    city = context["vars"]["city"]
    return [{"role": "system", "content": TONE}, {"role": "user", "content": city + " {{most}}"}]
def text(context):
    return {"prompt": "About {{city}}"}
if __name__ == "__main__":
    import json, sys
    print(TONE, json.loads(sys.argv[1])["vars"]["city"])
""",
    "tone.py": "TONE = 'Be short.'",
}
CONTAINS = case("t", {"type": "contains", "value": "Oslo"})


def test_each_prompt_that_is_python_is_a_version(cli, model):
    prompts = ["file://ask.py:chat", "To {{city}}", "ask.py:text", "file://ask.py"]
    flags = ("--model", "openai/m", "--base-url", model.url)
    import_config(cli, {"prompts": prompts, "tests": [CONTAINS]}, *flags, files=PROMPTS)
    model.reply = "Oslo"
    for version in ("v1", "v2", "v3", "v4"):
        assert evaluate("new", prompt=version, draws=1).verdict == "CLEAR"
    sent = [[message["content"] for message in request.messages] for request in model.requests]
    assert sent == [["Be short.", "Oslo 5"], ["To Oslo"], ["About Oslo"], ["Be short. Oslo"]]


@pytest.mark.parametrize("prompt", ["file://ask.py:chat", "file://ask.py"])
def test_an_edit_of_a_prompts_code_needs_a_new_run(cli, model, prompt):
    flags = ("--model", "openai/m", "--base-url", model.url)
    import_config(cli, {"prompts": [prompt], "tests": [CONTAINS]}, *flags, files=PROMPTS)
    model.reply = "Oslo"
    assert (cli("baseline", "new").code, cli("run", "new").code) == (0, 0)
    Path("new/prompt_code/tone.py").write_text("TONE = 'Be very rude.'")
    assert cli("deploy", "new").code != 0
    Path("new/prompt_code/tone.py").write_text(PROMPTS["tone.py"])
    assert cli("deploy", "new").code == 0
