"""Reviews of answers that take no path, and the fixtures that they become."""

import json
import sys
from pathlib import Path

import pytest

from cleargate.model.answer import Answer
from cleargate.suite.grading import Grader
from tests.monitor.review.desk import ME, save

REFUSAL = "I am sorry, but I cannot help with that."
GOOD = "No. Your refund takes 5 days."


def logged(desk, answer, **keys):
    desk.in_free_text(**keys).week({answer: 1}, email="jo@example.org").drift("--no-replay")
    return desk.entries()[0].item.ref


def passes(desk, answer):
    return Grader().judge(desk.suite.fixtures[-1], 0, Answer(answer)).passed


@pytest.mark.parametrize(
    "bad",
    [
        REFUSAL,
        "No.",
        f"Dear jo@example.org,\n\n{REFUSAL}",
        json.dumps({"reply": REFUSAL, "sure": 1}),
        "It goes on and on. " * 100,
    ],
    ids=["plain", "short", "personal", "json", "long"],
)
def test_a_promoted_fixture_fails_on_the_bad_answer_and_passes_another(desk, bad):
    assert desk.review("disagree", logged(desk, bad), "--note", "Unhelpful", *ME).code == 0
    assert "only catches the same bad answer" in desk.review("promote").out
    assert (passes(desk, bad), passes(desk, GOOD)) == (False, True)
    assert "jo@" not in (desk.folder / "fixtures.yaml").read_text()


def test_the_reviewers_words_catch_other_bad_answers_too(desk):
    ref = logged(desk, REFUSAL)
    assert f"answer: {REFUSAL}" in desk.review("show", ref).out
    assert REFUSAL in desk.review("list").out
    desk.review("disagree", ref, "--must-say", "refund", "--must-not-say", "cannot help", *ME)
    desk.review("promote")
    answers = (REFUSAL, "We cannot help with a refund.", "Hello!", GOOD)
    assert [passes(desk, answer) for answer in answers] == [False, False, False, True]
    desk.review("agree", ref, *ME)
    assert "the review says that the answer was good" in desk.review("promote").out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--must-say", "sorry"), "the bad answer would pass"),
        (("--must-not-say", "refund"), "the bad answer would pass"),
        (("--must-say", "we can help", "--must-not-say", "help"), "no answer can say"),
        (("--path", "fast"), "take no path"),
    ],
)
def test_a_review_that_no_fixture_could_follow_is_refused(desk, flags, cause):
    printed = desk.review("disagree", logged(desk, REFUSAL), *flags, *ME)
    assert (printed.code, cause in printed.err, desk.reviews()) == (2, True, {})


def test_a_suite_of_plain_inputs_gets_a_plain_input(desk):
    plain = {"id": "A", "input": "A", "checks": {"says": {"text": {"lacks": "x-1"}}}}
    ref = logged(desk, REFUSAL, fixtures=[plain])
    (desk.folder / "prompts" / "v1.md").write_text("Answer the question.")
    desk.review("disagree", ref, *ME)
    assert desk.review("promote").code == 0
    assert desk.suite.fixtures[-1].input == desk.entries()[0].item.inputs["text"]


def test_a_sheet_takes_good_and_bad_and_accuracy_counts_them(desk):
    desk.in_free_text().week({REFUSAL: 100, GOOD: 100}).drift("--no-replay")
    rows = desk.exported()
    assert list(rows[0])[-6:] == ["answer", "decision", "note", "by", "must_say", "must_not_say"]
    for row in rows:
        bad = row["answer"] == REFUSAL
        row |= {"decision": "Bad" if bad else "good", "must_not_say": "sorry" * bad}
    assert desk.review("import", save(rows), *ME).code == 0
    good = {entry.item.output: entry.decision.agree for entry in desk.entries()}
    assert good == {REFUSAL: False, GOOD: True}
    desk.exported("--all", name="again.csv")
    assert "Recorded 0 reviews" in desk.review("import", "again.csv").out

    assert "gave a good answer in" in desk.review("accuracy", "--json", "a.json").out
    random = [entry.item.output == GOOD for entry in desk.entries() if entry.item.why == "random"]
    found = json.loads(Path("a.json").read_text())["overall"]
    assert found["value"] == pytest.approx(sum(random) / len(random))


@pytest.mark.parametrize(
    ("old", "new", "code", "written"),
    [
        ("Inquiry", "Question", 0, 1),
        (REFUSAL, "other words", 2, 0),
        ("text:", "[", 2, 0),
        ("- ", "#", 2, 0),
    ],
)
def test_the_text_can_be_edited_before_it_is_written(desk, monkeypatch, old, new, code, written):
    desk.review("disagree", logged(desk, REFUSAL), *ME)
    Path("editor.py").write_text(
        "import pathlib, sys; file = pathlib.Path(sys.argv[1])\n"
        f"file.write_text(file.read_text().replace({old!r}, {new!r}))"
    )
    monkeypatch.setenv("VISUAL", f"{sys.executable} editor.py")
    assert desk.review("promote", "--edit").code == code
    assert [case.input["text"][:8] for case in desk.suite.fixtures[1:]] == ["Question"] * written
