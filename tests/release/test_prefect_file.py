import shutil

import pytest
import yaml

from tests.workshop import ROOT, fixture, write_suite

URL = "http://127.0.0.1:9/v1"
DRIFT = {"id": "id", "time": "at", "executions": "hubspot"}


def test_the_projects_own_file_is_what_init_writes(cli, tmp_path):
    (tmp_path / "fixtures/advisory").mkdir(parents=True)
    shutil.copy(ROOT / "fixtures/advisory/suite.yaml", tmp_path / "fixtures/advisory")
    assert cli("init", "--prefect", "fixtures/advisory").code == 0
    assert (tmp_path / "prefect.yaml").read_text() == (ROOT / "prefect.yaml").read_text()


def test_any_number_of_suites_have_three_deployments_and_a_schedule_each(cli, tmp_path):
    write_suite(tmp_path / "a", URL, [], name="plain")
    write_suite(tmp_path / "b", URL, [], name="Shop 1", drift=DRIFT | {"timezone": "Asia/Tokyo"})
    write_suite(tmp_path / "c", URL, [], name="shop-1", drift=DRIFT)
    printed = cli("init", "--prefect", "a", "--prefect", "b", "--prefect", "c")
    assert "There is no weekly check of plain" in printed.out
    _, triggered, weekly = yaml.safe_load((tmp_path / "prefect.yaml").read_text())["deployments"]
    assert triggered["parameters"] == {"suites": ["a/suite.yaml", "b/suite.yaml", "c/suite.yaml"]}
    assert [
        (schedule["parameters"]["suite"], schedule["timezone"]) for schedule in weekly["schedules"]
    ] == [
        ("b/suite.yaml", "Asia/Tokyo"),
        ("c/suite.yaml", "UTC"),
    ]
    assert len({schedule["slug"] for schedule in weekly["schedules"]}) == 2


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["--git", "git@example.com:a/b.git"], "the store would go with it"),
        (["--git", "https://me:token@example.com/b.git", "--store", "s"], "holds a secret"),
        (["inner", "--git", "git@example.com:a/b.git", "--store", "s"], "no checkout has it"),
        (["--prefect", "twin"], "is also named 'shop'"),
        (["--model", "openai/x"], "takes no model"),
    ],
)
def test_a_file_that_could_not_work_is_not_written(cli, tmp_path, arguments, why):
    for folder in ("shop", "twin"):
        write_suite(tmp_path / folder, URL, [fixture("A")])
    printed = cli("init", "--prefect", "shop", *arguments)
    assert (printed.code, why in printed.err) == (2, True)
    assert not list(tmp_path.rglob("prefect.yaml"))


def test_a_users_own_file_is_kept(cli, suite, tmp_path):
    (tmp_path / "prefect.yaml").write_text("mine")
    assert "exists already" in cli("init", "--prefect", suite).err
    assert (tmp_path / "prefect.yaml").read_text() == "mine"


def test_a_suite_with_a_shadow_section_gets_that_deployment(cli, tmp_path):
    write_suite(tmp_path / "a", URL, [], name="plain")
    write_suite(tmp_path / "b", URL, [], drift=DRIFT, shadow={"rows": 100})
    assert cli("init", "--prefect", "a", "--prefect", "b").code == 0
    *_, last = yaml.safe_load((tmp_path / "prefect.yaml").read_text())["deployments"]
    assert last["entrypoint"] == "cleargate.flows.shadow.shadow"
    assert last["parameters"] == {"suite": "b/suite.yaml"}
