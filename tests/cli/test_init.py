import json

import jsonschema_rs
import pytest
import yaml

from tests.workshop import ROOT


def test_the_starter_passes_with_no_key_and_blocks_a_break(cli, tmp_path):
    assert cli("init", "my suite").code == 0
    assert cli("run", "my suite").out.startswith("CLEAR  my-suite")
    assert cli("baseline", "my suite").code == 0
    (tmp_path / "my suite" / "app.py").write_text("def answer(input):\n    return {}\n")
    assert cli("run", "my suite").code == 1


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_with_a_model_it_gates_a_prompt(cli, model, provider):
    assert cli("init", "mine", "--model", f"{provider}/test", "--base-url", model.url).code == 0
    model.reply = "prose"
    assert cli("run", "mine").code == 1
    assert model.requests[0].provider == provider
    assert model.refused == []


def test_it_overwrites_nothing(cli, tmp_path):
    (tmp_path / "fixtures.yaml").write_text("mine")
    printed = cli("init")
    assert (printed.code, "already has fixtures.yaml" in printed.err) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["fixtures.yaml"]


def test_the_editors_schemas_accept_every_example_and_refuse_a_slip(cli, tmp_path):
    cli("init")
    for name in ("suite", "fixtures"):
        schema = json.loads((tmp_path / f"{name}.schema.json").read_text())
        validator = jsonschema_rs.validator_for(schema)
        for path in (tmp_path / f"{name}.yaml", *ROOT.glob(f"fixtures/*/{name}.yaml")):
            value = yaml.load(path.read_text(), _Loader)
            value = value["fixtures"] if name == "fixtures" and isinstance(value, dict) else value
            assert [error.message for error in validator.iter_errors(value)] == [], path
        assert not validator.is_valid({"nmae": "x"} if name == "suite" else [{"expeced": 1}])


class _Loader(yaml.CSafeLoader):
    """Editors read a date as text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.construct_scalar)


def test_the_schema_describes_own_and_inherited_keys(cli, tmp_path):
    cli("init")
    keys = json.loads((tmp_path / "suite.schema.json").read_text())["$defs"]["TargetSpec"]
    assert keys["properties"]["timeout"]["description"] == "Seconds for a whole call."
    assert "--prompt" in keys["properties"]["prompt"]["description"]
