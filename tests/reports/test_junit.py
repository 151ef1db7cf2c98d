from junitparser import JUnitXml

from tests.servers.model import Fault
from tests.workshop import answering, fixture, say


def read(path):
    """Each case's outcome, once the file's totals are seen to match the parser's own count."""
    [suite] = JUnitXml.fromfile(str(path))
    written = (suite.tests, suite.failures, suite.errors, suite.skipped)
    suite.update_statistics()
    assert written == (suite.tests, suite.failures, suite.errors, suite.skipped)
    return {case.name: type(case.result[0]).__name__ if case.result else "ok" for case in suite}


def test_each_status_has_its_outcome(cli, shop, model, tmp_path):
    names = ("passes", "regresses", "violates", "errs", "known", "fixed")
    special = [fixture("critical", critical=True), fixture("skipped", models=["openai/other"])]
    suite = shop([*map(fixture, names), *special])
    wrong = ("known", "v1 fixed", "v2 regresses", "v2 critical")
    answers = dict.fromkeys(wrong, say("slow")) | {"v2 violates": "prose", "v2 errs": Fault(500)}
    model.reply = answering(answers)
    assert cli("baseline", suite).code == 0

    assert cli("run", suite, "--prompt", "v2", "--junit", "out/j.xml").code == 1

    assert read(tmp_path / "out/j.xml") == {
        **dict.fromkeys(("verdict", "regresses", "violates", "critical"), "Failure"),
        **dict.fromkeys(("passes", "fixed"), "ok"),
        **dict.fromkeys(("known", "skipped"), "Skipped"),
        "errs": "Error",
    }


def test_clear_is_green(cli, shop, tmp_path):
    assert cli("run", shop([fixture("A")]), "--junit", "j.xml").code == 0
    assert read(tmp_path / "j.xml") == {"verdict": "ok", "A": "ok"}


def test_incomplete_is_an_error(cli, shop, tmp_path):
    suite = shop([fixture("A"), fixture("B")])
    assert cli("run", suite, "--max-calls", 1, "--junit", "j.xml").code == 3
    assert read(tmp_path / "j.xml") == {"verdict": "Error", "A": "ok", "B": "Error"}


def test_a_score_that_blocks_fails_though_no_fixture_does(cli, shop, model, tmp_path):
    gate = {"draws": 1, "scores": {"path": {"floor": 0.9}}}
    suite = shop([fixture("A"), fixture("B", "slow")], gate=gate)
    cli("baseline", suite)

    assert cli("run", suite, "--junit", "j.xml").code == 1

    assert read(tmp_path / "j.xml") == {"verdict": "Failure", "A": "ok", "B": "Skipped"}
    assert "under its floor of 0.9" in (tmp_path / "j.xml").read_text()


def test_any_text_makes_valid_xml(cli, shop, model, tmp_path):
    name = '"/><testcase name="x"/>&amp;'
    hostile = "]]></failure>\x00\x0b\x1b[31m\uffff é [[ATTACHMENT|notes.txt]]"
    suite = shop([fixture(name, "slow", rationale=hostile)])

    assert cli("run", suite, "--junit", "j.xml").code == 1

    assert read(tmp_path / "j.xml") == {"verdict": "Failure", name: "Failure"}
    [[_, case]] = JUnitXml.fromfile(str(tmp_path / "j.xml"))
    assert r"]]></failure>\x00\x0b\x1b[31m\uffff é [ [ATTACHMENT" in case.result[0].text


def test_a_file_that_cannot_be_written_is_refused_before_any_call(cli, shop, model, tmp_path):
    assert cli("run", shop([fixture("A")]), "--junit", tmp_path).code == 2
    assert not model.requests
