import codecs

import pytest

from cleargate import evaluate
from cleargate.errors import InputError
from cleargate.suite.load import load_suite
from tests.workshop import fixture

SUITE = """\
name: shop
target:
  model: openai/test
  base_url: {url}
  prompt: v1
output_contract:
  type: object
  required: [path]
  properties:
    path: {{enum: [fast, slow]}}
    confidence: {{type: number}}
routing:
  path: path
  confidence: confidence
  threshold: 0.65
  fallback: fallback
gate:
  draws: 1
"""


@pytest.fixture
def written(shop, model):
    """The suite above, with one piece of its text replaced."""

    def write(old="", new=""):
        path = shop([fixture("A")]) / "suite.yaml"
        text = SUITE.format(url=model.url)
        assert old in text
        path.write_text(text.replace(old, new, 1))
        return path

    return write


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("routing:", "routng:", 12, ["unknown key 'routng'", "Did you mean 'routing'?"]),
        ("  prompt: v1", "  promt: v1", 5, ["under target", "Did you mean 'prompt'"]),
        ("  prompt: v1", "  prompt: v3", 5, ["no prompt version 'v3'", "v1, v2"]),
        ("  prompt: v1", "  prompt: ../suite", 5, ["no prompt version '../suite'"]),
        ("  prompt: v1", "\tprompt: v1", 5, ["not valid YAML", "Indent with spaces"]),
        ("openai/test", "opnai/test", 3, ["opnai", "openai"]),
        ("threshold: 0.65", "threshold: 65", 15, ["routing.threshold must be less than"]),
        ("threshold: 0.65", "threshold:", 15, ["is blank", "Give it a value"]),
        ("threshold: 0.65", "threshold: true", 15, ["must be a number"]),
        ("  fallback: fallback\n", "", 12, ["routing.fallback is missing", "Add the key"]),
        ("confidence: confidence", "confidence: confidense", 14, ["Did you mean 'confidence'"]),
        ("draws: 1", "draws: 0", 18, ["must be auto, or a whole number from 1"]),
        ("draws: 1", "draws: 2.5", 18, ["must be auto, or a whole number from 1"]),
        ("draws: 1", "draws: 1\n  draws: 3", 19, ["'draws' is also on line 18"]),
        ("draws: 1", "scores: {pth: {floor: 1}}", 18, ["no check is named 'pth'", "'path'"]),
        ("draws: 1", "scores: {path: {}}", 18, ["has no rule", "Add allowance or floor"]),
        ("draws: 1", "required_tags: [hard]", 18, ["no fixture has the required tag hard"]),
        ("required:", "requird:", 6, ["'requird' is not a JSON Schema keyword", "'required'"]),
        ("type: object", "type: objekt", 6, ["the schema is not valid"]),
        ("type: object", "$ref: other.json", 6, ["every $ref inside the schema"]),
        ("base_url: http://", "base_url: ", 4, ["starts with http://"]),
        ("name: shop", "name: ${SHOP_NAME}", 1, ["SHOP_NAME is not set", ".env"]),
        ("name: shop", "name: !!python/name:os.getcwd", 1, ["is not supported"]),
        ("name: shop", "name: shop\nfixtures: []", 2, ["has no fixtures"]),
    ],
)
def test_a_slip_is_exit_2_with_its_line_and_fix_before_any_call(
    written, model, cli, old, new, line, said
):
    printed = cli("run", written(old, new))
    assert printed.code == 2
    assert printed.err.startswith(f"error: shop/suite.yaml:{line}: ")
    assert [words for words in said if words not in printed.err] == []
    assert len(printed.err.splitlines()) == 2
    assert model.requests == []


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
        lambda text: text.encode("cp1252"),
        lambda text: f"---\n{text}...\n".encode(),
    ],
)
def test_it_reads_the_same_however_it_was_saved(written, save):
    path = written("name: shop", "name: café")
    clean = load_suite(path).spec
    path.write_bytes(save(path.read_text()))
    assert load_suite(path).spec == clean
    assert clean.name == "café"


def test_an_unquoted_version_is_the_text_as_written(written, model):
    path = written("prompt: v1", "prompt: 1.10")
    for version in ("1.1", "1.10"):
        (path.parent / "prompts" / f"{version}.md").write_text(f"version {version}")
    assert evaluate(path).prompt_version == "1.10"
    assert model.requests[0].text == "version 1.10"
    with pytest.raises(InputError, match="Give it as text"):
        evaluate(path, prompt=1.10)


def test_variables_come_from_the_environment_with_defaults_and_types(written, monkeypatch):
    monkeypatch.setenv("HEAT", "0.7")
    params = "  params:\n    temperature: ${HEAT}\n    stop: ${STOP:-end} $${HEAT}\nout"
    target = load_suite(written("out", params)).spec.target
    assert target.params == {"temperature": 0.7, "stop": "end ${HEAT}"}


def test_a_newer_format_is_refused_by_name(written):
    with pytest.raises(InputError, match=r"format 2.*\nUpgrade cleargate"):
        load_suite(written("name: shop", "format: 2\nname: shop\nnovelty: 1"))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "not a suite file"),
        ("- a\n- b\n", "not a suite file"),
        ("name: " + "[" * 5000 + "]" * 5000, "nested more than 64 deep"),
        (
            "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(12)),
            "aliases expand to more than",
        ),
        ("name: &loop [*loop]", "names no anchor"),
        ("name: a\n---\nname: b\n", "a second document"),
        ("name: a\x00b" + " " * 100, "not valid YAML"),
    ],
    ids=["empty", "list", "deep", "aliases", "loop", "two", "binary"],
)
def test_what_is_no_suite_is_refused(tmp_path, cli, text, said):
    (tmp_path / "suite.yaml").write_text(text)
    printed = cli("validate", tmp_path)
    assert (printed.code, said in printed.err) == (2, True)


def test_a_file_past_the_limit_is_not_read(tmp_path, cli):
    with (tmp_path / "suite.yaml").open("wb") as file:
        file.truncate(201 * 1024 * 1024)
    assert "the limit is 200 MB" in cli("validate", tmp_path).err


def test_a_folder_of_suites_names_them(written, tmp_path, cli):
    written()
    assert "These folders in it do: shop." in cli("baseline", tmp_path).err
    assert "Did you mean 'shop'?" in cli("run", "shpo").err


def test_another_provider_never_gets_the_first_ones_address_or_headers(written):
    path = written("  prompt: v1", "  prompt: v1\n  headers: {api-key: for-the-first}")
    target = load_suite(path, model="anthropic/other").spec.target
    assert (target.base_url, target.headers) == (None, {})


def test_a_pydantic_model_is_a_strict_contract(shop, model):
    suite = shop([fixture("A")], output_contract="contract.py:Routed")
    (suite / "contract.py").write_text(
        "from pydantic import BaseModel\n"
        "class Routed(BaseModel):\n    path: str\n    confidence: float\n"
    )
    assert evaluate(suite).verdict == "CLEAR"
    model.reply = {"path": "fast", "confidence": "0.9"}
    assert evaluate(suite).fixtures[0].status == "CONTRACT_VIOLATION"


def test_a_bad_model_is_blamed_on_the_suite_file_only_if_it_stands_there(shop, cli):
    given = cli("run", shop([fixture("A")]), "--model", "gpt-x")
    assert given.err.startswith("error: the model 'gpt-x' needs a provider")
    written = cli("run", shop([fixture("A")], target={"model": "gpt-x"}))
    assert "suite.yaml:3: the model 'gpt-x' needs a provider" in written.err
