"""Whatever fell, a report shows the cases behind it, with their old and new answers."""

import re
import shutil
from pathlib import Path

import pytest

from cleargate import evaluate, record_baseline
from cleargate.reports.diff import changed_words, marked
from tests.reports.formats import text_of
from tests.workshop import answering, fixture, say, write_yaml

LONG = "Thank you for writing. " * 80
MARK = "def kind(output):\n    return 1 if 'No' in output else 5\n"
FILES = ("--html", "run.html", "--markdown", "run.md")


def reports(cli, suite, *flags):
    printed = cli("run", suite, *flags, *FILES)
    return printed, Path("run.html").read_text(), Path("run.md").read_text()


@pytest.fixture
def marked_rows(shop, model):
    """v2 is curt in 44 of 60 rows, at the end of a long answer."""
    suite = shop(
        [],
        routing=None,
        output_contract=None,
        gate=None,
        datasets=[{"file": "rows.csv", "input": {"text": "text"}}],
        checks={"kind": {"python": "rules.py:kind"}},
    )
    (suite / "fixtures.yaml").unlink()
    (suite / "rules.py").write_text(MARK)
    (suite / "rows.csv").write_text("text\n" + "".join(f"question {n} here\n" for n in range(60)))

    def reply(request):
        version, _, number, _ = request.text.split()
        return LONG + ("No refund." if version == "v2" and int(number) >= 16 else "Yes refund.")

    model.reply = reply
    record_baseline(suite)
    return suite


def test_fallen_marks_are_no_passes(marked_rows, cli, slack):
    printed, page, markdown = reports(cli, marked_rows, "--prompt", "v2")
    assert printed.code == 1
    for text in (printed.out, text_of(page), markdown, slack.text):
        assert [said for said in ("60 passed", "Passed", "100.0% → 100.0%") if said in text] == []
        assert "5 → 2.067" in text
    assert evaluate(marked_rows, "v2").summary == "16 passed, 44 marked lower of 60"
    assert "badge good" not in page
    assert page.count('<span class="badge bad">kind: mark 1</span>') == 44


def test_fallen_rows_come_first_by_their_input_with_both_answers_whole(marked_rows, cli):
    printed, page, markdown = reports(cli, marked_rows, "--prompt", "v2")
    names = re.findall(r'<b class="id">question (\d+) here', page)
    assert sorted(map(int, names[:44])) == list(range(16, 60))
    assert page.count(f"{LONG}<mark>Yes </mark>refund.") == 44
    assert page.count(f"{LONG}<mark>No </mark>refund.") == 44
    assert f"- {LONG}Yes refund.\n+ {LONG}No refund." in markdown
    assert "Yes → No" in markdown
    assert "- v1 {{ text }}\n+ v2 {{ text }}" in markdown
    assert len(markdown) < 60_000
    assert f"question {names[0]} here  MARKED_LOWER  mark 5 → 1" in printed.out
    assert not re.search(r"rows-[0-9a-f]{10}", printed.out + markdown)


def test_the_old_answer_is_found_after_baseline_new(shop, model, cli):
    suite = shop([fixture("A")])
    record_baseline(suite)
    write_yaml(suite / "fixtures.yaml", [fixture("A"), fixture("B")])
    model.reply = answering({"v1 B": say(why="added later"), "v2 B": say("slow")})
    record_baseline(suite, new=True)
    assert all("added later" in text for text in map(str, reports(cli, suite, "--prompt", "v2")))


def test_with_an_empty_store_the_control_gives_the_old_answer(shop, model, cli):
    suite = shop([fixture("A")], gate=None)
    record_baseline(suite)
    shutil.rmtree(suite / ".cleargate")
    model.reply = answering({"v1 A": say(why="as it was"), "v2 A": say("slow")})
    _, page, markdown = reports(cli, suite, "--prompt", "v2")
    assert "Baseline v1, asked again" in page
    assert "as it was" in markdown


def test_a_first_baseline_reads_as_a_recording(shop, cli):
    suite = shop([fixture("A", tags=["t"]), fixture("B", "slow", tags=["t"])], name="store")
    (suite / "prompts/v1.md").write_text("v1 {{ text }}")
    assert cli("baseline", suite, "--html", "baseline.html").code == 0
    page = text_of(Path("baseline.html").read_text())
    assert page.startswith("BASELINE store v1")
    assert not re.search("blocked|blocking|regress|Record one|not compared", page, re.I)


@pytest.mark.parametrize(("broken", "named"), [(5, 5), (12, 0)])
def test_the_command_to_try_again_names_all_broken_fixtures_or_none(shop, model, broken, named):
    suite = shop([fixture(f"F{number}") for number in range(broken)])
    record_baseline(suite)
    model.reply = say("slow")
    assert evaluate(suite, "v2").next_step.command.count("--id") == named


def test_a_quiet_run_says_nothing_of_slack_or_of_an_interval_of_one(shop, cli):
    suite = shop([fixture("A")])
    cli("baseline", suite)
    printed, page, markdown = reports(cli, suite)
    assert "Slack" not in printed.text
    assert not any("21–100%" in text for text in (printed.out, page, markdown))
    assert "Slack is not set up" in cli("validate", suite).out


def test_a_terminals_first_screen_has_the_verdict_the_cause_and_the_step(shop, model, cli):
    suite = shop([fixture(f"F{number}") for number in range(40)], gate=None)
    record_baseline(suite)
    model.reply = lambda request: say("slow" if request.text.startswith("v2") else "fast")
    screen = "\n".join(cli("run", "shop", "--prompt", "v2").out.splitlines()[:16])
    wanted = ("BLOCKED", "The change is the cause", "→ Fix the version", "F0  REGRESSION")
    assert [part for part in wanted if part not in screen] == []


@pytest.mark.parametrize(
    ("before", "now", "changes"),
    [
        ("a b c d e f", "a b X d e f", "c → X"),
        ('{"p": 0.9, "why": "it is late"}', '{"p": 0.75, "why": "it is late"}', "0.9 → 0.75"),
        ("one two three four", "one two three four five", "four → four five"),
        ("all of it", "something else", ""),
    ],
)
def test_marks_keep_both_texts_whole(before, now, changes):
    for finely in (True, False):
        sides = marked(before, now, finely=finely)
        assert ["".join(text for text, _ in pieces) for pieces in sides] == [before, now]
    assert changed_words(before, now) == changes


def test_answers_that_differ_only_in_a_secret_are_shown(shop, model, cli, monkeypatch):
    suite = shop([fixture("A")])
    model.reply = say(key="pat-not-for-reports")
    record_baseline(suite)
    monkeypatch.setenv("HUBSPOT_TOKEN", "pat-not-for-reports")
    write_yaml(suite / "fixtures.yaml", [fixture("A", "slow")])
    printed, page, markdown = reports(cli, suite, "--prompt", "v2")
    assert "[secret]" in markdown
    assert (printed.code != 3, "not-for-reports" in printed.out + page + markdown) == (True, False)


def test_a_report_that_cannot_be_written_does_not_keep_a_deploy_from_slack(shop, cli, slack):
    suite = shop([fixture("A")])
    record_baseline(suite)
    evaluate(suite)
    assert cli("deploy", suite, "--markdown", "out", "--html", "out/page.html").code == 2
    assert slack.headers == ["DEPLOYED: shop v1"]
