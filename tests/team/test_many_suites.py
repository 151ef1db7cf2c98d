"""`run` and `status` on several suites."""

import json
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cleargate import record_baseline
from tests.workshop import answering, fixture, say, write_suite


@pytest.fixture
def suites(tmp_path, model):
    """`first` and `second`, each with one fixture of its own name, under `evals`."""
    for name, folder in (("first", "first"), ("second", "more/second")):
        record_baseline(
            write_suite(tmp_path / "evals" / folder, model.url, [fixture(name)], name=name)
        )
    return tmp_path / "evals"


def break_suite(suites):
    (suites / "first/suite.yaml").write_text("name: [")


@pytest.mark.parametrize(
    ("fails", "is_broken", "code"),
    [(False, False, 0), (True, False, 1), (False, True, 2), (True, True, 1)],
)
def test_a_folder_of_suites_gives_one_summary_and_the_worst_exit_code(
    suites, model, cli, fails, is_broken, code
):
    model.reply = answering({"second": say("slow" if fails else "fast")})
    if is_broken:
        break_suite(suites)
    files = (
        "--json",
        "all.json",
        "--junit",
        "all.xml",
        "--markdown",
        "all.md",
        "--html",
        "all.html",
    )
    printed = cli("run", suites, *files)
    clear = f"{2 - fails - is_broken} of 2 suites CLEAR"
    assert (printed.code, clear in printed.out, clear in Path("all.md").read_text()) == (
        code,
        True,
        True,
    )
    result = json.loads(Path("all.json").read_text())
    assert (result["exit_code"], len(result["suites"]), len(result["errors"])) == (
        code,
        2 - is_broken,
        is_broken,
    )
    junit = ElementTree.parse("all.xml").getroot()
    assert (len(junit), junit.get("failures"), junit.get("errors")) == (
        2,
        str(2 * fails),
        str(int(is_broken)),
    )
    assert 'href="all-1.html"' in Path("all.html").read_text()
    assert Path("all-1.html").exists()


def test_a_suite_that_is_named_twice_runs_once(suites, model, cli):
    model.requests.clear()
    assert cli("run", suites / "first", suites, suites / "first/suite.yaml").code == 0
    assert sorted(request.text for request in model.requests) == ["v1 first", "v1 second"]


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_a_version_without_its_flag_is_refused_before_any_call(suites, model, cli, flags):
    (suites / "first/prompts/v2.md").write_text("v2 {{ text }}")
    model.requests.clear()
    printed = cli("run", suites / "first", "v2", *flags)
    assert (printed.code, printed.out, model.requests) == (2, "", [])
    assert "--prompt v2" in printed.err


def test_a_suite_that_is_not_there_does_not_stop_the_others(suites, cli):
    printed = cli("run", "third", suites / "first")
    assert (printed.code, "1 of 2 suites CLEAR" in printed.out) == (2, True)


def test_status_has_a_row_for_each_and_is_not_good_news_if_one_cannot_be_read(suites, model, cli):
    for folder in ("first", "more/second"):
        cli("release", suites / folder)
    model.reply = answering({"second": say("slow")})
    cli("run", suites)
    printed = cli("status", suites, "--strict")
    assert (printed.code, cli("status", suites).code) == (1, 0)
    rows = [line.split() for line in printed.out.splitlines()[-2:]]
    assert rows == [
        ["first", "v1", "OK", "CLEAR"],
        ["second", "v1", "LIVE", "AND", "FAILING", "BLOCKED"],
    ]
    break_suite(suites)
    assert cli("status", suites, "--json", "status.json").code == 2
    assert json.loads(Path("status.json").read_text())["hold"]
