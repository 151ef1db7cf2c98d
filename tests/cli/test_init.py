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


def test_the_starter_leads_from_drift_to_a_new_fixture(cli, tmp_path):
    cli("init", "mine")
    suite = tmp_path / "mine" / "suite.yaml"
    assert "inputs:" in cli("drift", "mine").err
    head, section = suite.read_text().split("# drift:")
    suite.write_text(head + "drift:" + section.replace("\n# ", "\n"))
    (tmp_path / "export.csv").write_text(
        "Ticket ID;Created At;Prompt Version;Team;Confidence;Ticket Text;Email\n"
        "7;16.12.2025 09:30;v1;Sales;0,8;My voucher is gone;a@example.org\n"
    )
    assert cli("drift", "mine", "--executions", "export.csv", "--week", "2025-W51").code == 0
    assert cli("review", "disagree", "mine", "7", "--path", "billing", "--by", "Me").code == 0
    assert cli("baseline", "mine").code == 0
    assert "My voucher is gone" in cli("review", "promote", "mine").out
    assert "It keeps 4 other fixtures" in cli("baseline", "mine", "--new").out


def test_a_deploy_with_a_forgotten_prompt_flag_says_what_it_replaces(cli, model, tmp_path):
    cli("init", "mine", "--model", "openai/test", "--base-url", model.url)
    model.reply = {"team": "billing", "confidence": 0.9}
    (tmp_path / "mine" / "prompts" / "v2.md").write_text("Route this: {{ message }}")
    assert "restore" not in cli("deploy", "mine").err.lower()
    cli("baseline", "mine")
    cli("run", "mine")
    cli("run", "mine", "--prompt", "v2")
    assert "replace" not in cli("deploy", "mine", "--prompt", "v2").out
    assert "It would replace v2." in cli("deploy", "mine", "--dry-run").out
    assert "It replaces v2." in cli("deploy", "mine").out
