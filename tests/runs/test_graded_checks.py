"""Marks, from the judge's reply to the baseline, the reports and the deploy."""

import json
import shlex
from itertools import cycle

import pytest

import cleargate
from tests.servers.model import ModelServer
from tests.workshop import answering, fixture, say, statuses

HIGH, LOW = [5, 5, 4, 5, 5, 4, 5, 5, 4, 5], [3, 4, 3, 3, 4, 3, 3, 4, 3, 3]


@pytest.fixture
def judge(model):
    """It marks v1's answers 4.7 on average, and v2's 3.3."""
    model.reply = lambda request: say(by=request.text[:2])
    marks = {"v1": cycle(HIGH), "v2": cycle(LOW)}

    def reply(request):
        return {
            "reason": "So it is.",
            "score": next(marks[json.loads(request.text)["answer"]["by"]]),
        }

    with ModelServer(reply) as server:
        yield server


@pytest.fixture
def graded(shop, judge):
    def write(ids="AB", keys=None, **options):
        spec = {
            "rubric": "How kind?",
            "model": "openai/judge",
            "base_url": judge.url,
            "scale": [1, 5],
        }
        checks = {"tone": {"judge": spec | (keys or {}), "gate": True, **options}}
        return shop([fixture(id) for id in ids], checks=checks, gate=None)

    return write


def test_marks_that_fall_above_the_pass_mark_block_until_someone_overrides(graded, cli, judge):
    suite = graded(pass_mark=3)
    cleargate.record_baseline(suite)
    assert "a number from 1 (worst) to 5 (best)" in judge.requests[0].body["messages"][0]["content"]
    assert cleargate.evaluate(suite).verdict == "CLEAR"
    run = cleargate.evaluate(suite, prompt="v2")
    (grade,) = run.grades
    assert (run.verdict, set(statuses(run).values())) == ("BLOCKED", {"PASS"})
    assert (grade.baseline, grade.mean) == pytest.approx((4.7, 3.3), abs=0.1)
    refused = cli("baseline", suite, "--prompt", "v2")
    assert (refused.code, "mean mark of tone" in refused.err) == (2, True)
    assert cli("baseline", suite, "--prompt", "v2", "--accept", "Shorter on purpose").code == 0
    assert cleargate.evaluate(suite, prompt="v2").verdict == "CLEAR"
    refused = cli("deploy", suite, "--prompt", "v2")
    assert (refused.code, run.run_id in refused.err) == (2, True)


def test_a_wider_tolerance_keeps_the_baselines_marks_but_needs_a_new_run(graded, cli):
    cleargate.record_baseline(graded())
    run = cleargate.evaluate(graded(tolerance=2), prompt="v2")
    assert (run.verdict, run.grades[0].change < -1) == ("CLEAR", True)
    assert cli("deploy", graded(), "--prompt", "v2").code == 2


def test_every_report_has_the_marks(graded, cli, tmp_path, slack):
    suite = graded("A")
    cleargate.record_baseline(suite)
    files = {flag: tmp_path / f"out.{flag}" for flag in ("json", "html", "junit")}
    printed = cli("run", suite, "--prompt", "v2", *(f"--{k}={v}" for k, v in files.items()))
    (grade,) = json.loads(files["json"].read_text())["grades"]
    shown = f"{grade['baseline']:.4g} → {grade['mean']:.4g}"
    assert (printed.code, grade["blocks"], grade["tolerance"]) == (1, True, 0.2)
    assert shown in printed.out
    assert shown in files["html"].read_text()
    assert f'name="mark.tone" value="{grade["mean"]:g}"' in files["junit"].read_text()
    assert "tone, mean mark" in str(slack.posts)
    assert cleargate.draws_frame(suite)["mark.tone"].mean() == pytest.approx(grade["mean"])
    assert cleargate.history_frame(suite)["mark.tone"].iloc[-1] == grade["mean"]
    assert cli("run", suite, "--rejudge", "last").code == 1


def test_a_new_judge_marks_the_baselines_stored_answers(graded, shop, model):
    cleargate.record_baseline(shop([fixture("A"), fixture("B")], gate=None))
    model.requests.clear()
    run = cleargate.evaluate(graded(), prompt="v2")
    assert (run.verdict, run.grades[0].baseline) == ("BLOCKED", pytest.approx(4.7))
    assert sum(request.text.startswith("v1") for request in model.requests) == 2 * 3  # the control


def test_an_edited_rubric_replaces_the_marks(graded, judge):
    cleargate.record_baseline(graded())
    judge.reply = {"reason": "So it is.", "score": 2}
    run = cleargate.evaluate(graded(keys={"rubric": "How short?"}))
    assert (run.verdict, run.grades[0].baseline) == ("CLEAR", 2)


def test_a_pass_mark_lets_a_judge_block(shop, judge):
    spec = {"rubric": "How kind?", "model": "openai/judge", "base_url": judge.url, "scale": [1, 5]}
    judge.reply = {"reason": "So it is.", "score": 1}
    check = {"judge": spec, "pass_mark": 3}
    assert cleargate.evaluate(shop([fixture("A")], checks={"tone": check})).verdict == "BLOCKED"
    reporting = shop([fixture("A")], checks={"tone": check | {"gate": False}})
    assert cleargate.evaluate(reporting).verdict == "CLEAR"


def test_a_mark_under_the_pass_mark_fails_its_draw(graded):
    run = cleargate.evaluate(graded("A", pass_mark=4.5), prompt="v2")
    assert (statuses(run), "under the pass mark of 4.5" in run.reasons[0]) == (
        {"A": "REGRESSION"},
        True,
    )


@pytest.mark.parametrize("score", [0, 6, True, None, "good", "nan", [4]])
def test_a_score_off_the_scale_is_an_error(graded, judge, score):
    judge.reply = {"reason": "So it is.", "pass": True, "score": score}
    run = cleargate.evaluate(graded("A"))
    assert (run.verdict, run.grades) == ("INCOMPLETE", ())


def test_a_functions_number_gates_by_default_and_is_averaged_over_turns(shop, model):
    model.reply = lambda request: say(n=10 * len(request.body["messages"]))
    talk = {"id": "A", "turns": [{"input": {"text": "one"}}, {"input": {"text": "two"}}]}
    suite = shop([talk], checks={"n": {"python": "rules.py:n"}}, gate=None)
    (suite / "rules.py").write_text("def n(output):\n    return output['n']\n")
    cleargate.record_baseline(suite)
    model.reply = answering({}, say(n=18))
    run = cleargate.evaluate(suite, prompt="v2")
    (grade,) = run.grades
    assert (run.verdict, grade.baseline, grade.mean, grade.tolerance) == ("BLOCKED", 20, 18, 1)


def test_a_comparison_tells_versions_apart_by_their_marks(graded, cli, tmp_path):
    printed = cli("compare", graded("ABCDEFGH"), "--prompt=v1", "--prompt=v2", "--json=out.json")
    found = json.loads((tmp_path / "out.json").read_text())
    (clear,) = [difference for difference in found["differences"] if difference["clear"]]
    assert (clear["of_marks"], clear["better_on"]) == (True, 8)
    assert clear["by"] == pytest.approx(1.4, abs=0.1)
    assert "Mean mark of tone" in printed.out


def test_a_judge_with_a_scale_is_measured_by_its_pass_mark(graded, judge, cli, tmp_path):
    judge.reply = lambda request: {"score": "4" if "kind" in request.text else 2}
    (tmp_path / "labels.csv").write_text("answer,label\nkind,pass\nrude,fail\n")
    assert cli("judge", graded(pass_mark=3), "--labels=labels.csv", "--min-kappa=1").code == 0
    assert cli("judge", graded(), "--labels=labels.csv").code == 2


SCALED = {"rubric": "How kind?", "model": "openai/judge", "scale": [1, 5]}


@pytest.mark.parametrize(
    ("check", "said"),
    [
        ({"judge": SCALED | {"scale": [5, 1]}}, "[1, 5]"),
        ({"judge": SCALED | {"scale": [1, 2, 3]}}, "[1, 5]"),
        ({"judge": SCALED | {"scale": "1-5"}}, "[1, 5]"),
        ({"judge": SCALED, "pass_mark": 6}, "all marks or none"),
        ({"judge": SCALED, "tolerance": 4}, "no fall could exceed"),
        ({"judge": SCALED, "tolerance": -1}, "tolerance"),
        ({"judge": SCALED, "tolerance": 1, "gate": False}, "does not gate"),
        ({"judge": SCALED, "critical": True}, "Add pass_mark"),
        ({"judge": SCALED | {"tolerance": 1}}, "beside"),
        ({"similar": {"reference": "Hello", "pass_mark": 0.5}}, "beside"),
        ({"judge": SCALED, "similar": "Hello", "gate": True}, "own name"),
        ({"text": {"contains": "a"}, "tolerance": 1}, "gives no marks"),
        ({"similar": "baseline", "pass_mark": 0.8}, "Give similar a reference"),
        ({"similar": {"reference": None}}, "no text"),
        ({"similar": {"reference": "a", "reference_from": "b"}}, "both"),
        ({"similar": {"model": "anthropic/any"}}, "not an embedding model"),
        ({"similar": {"model": "openai/any", "reference_from": "ideal"}}, "Add ideal"),
    ],
)
def test_a_check_that_cannot_work_is_refused_before_any_call(shop, cli, model, check, said):
    printed = cli("run", shop([fixture("A")], checks={"tone": check}))
    assert (printed.code, said in printed.err, model.requests) == (2, True, [])


def test_a_datasets_marks_block_and_are_reported_under_its_name(shop, model, cli):
    model.reply = lambda request: say(n=5 if request.text.startswith("v1") else 4)
    rows = {"file": "rows.csv", "input": {"text": "text"}}
    suite = shop([fixture("A")], datasets=[rows], checks={"n": {"python": "rules.py:n"}}, gate=None)
    (suite / "rules.py").write_text("def n(output):\n    return output['n']\n")
    (suite / "rows.csv").write_text("text\n" + "".join(f"row {n}\n" for n in range(20)))
    cleargate.record_baseline(suite)
    run = cleargate.evaluate(suite, prompt="v2")
    found = {grade.title: (grade.baseline, grade.mean, grade.blocks) for grade in run.grades}
    assert found == {"n": (5, 4, True), "rows.n": (5, 4, True)}
    assert cleargate.history_frame(suite)["mark.rows.n"].tolist() == [5, 4]


@pytest.mark.parametrize(("before", "now"), [(True, 5), (True, 0), (5, True)])
def test_a_function_that_starts_or_stops_giving_marks_leaves_no_verdict(
    shop, model, cli, before, now
):
    suite = shop([fixture("A")], checks={"n": {"python": "rules.py:n"}}, gate=None)
    (suite / "rules.py").write_text("def n(output):\n    return output['n']\n")
    model.reply = answering({"v1 A": say(n=before), "v2 A": say(n=now)})
    cleargate.record_baseline(suite)
    run = cleargate.evaluate(suite, "v2")
    assert (run.verdict, [gap.kind for gap in run.uncompared]) == (
        "INCOMPLETE",
        ["marks_changed_kind"],
    )
    assert cli("release", suite, "--prompt", "v2").code == 3
    assert cli("baseline", suite, "--prompt", "v2").code == 2
    assert cli(*shlex.split(run.next_step.command)[1:]).code == 0
    assert cli("release", suite, "--prompt", "v2").code == 0


def test_a_critical_function_that_returns_0_on_one_row_leaves_no_verdict(shop, model):
    rows = {"file": "rows.csv", "input": {"text": "text"}}
    checks = {"safe": {"python": "rules.py:safe", "critical": True}}
    suite = shop([fixture("A")], datasets=[rows], checks=checks, gate=None)
    (suite / "rules.py").write_text("def safe(output):\n    return output.get('safe', True)\n")
    (suite / "rows.csv").write_text("text\n" + "".join(f"row{n}\n" for n in range(20)))
    cleargate.record_baseline(suite)
    model.reply = answering({"v2 row7": say(safe=0)})
    run = cleargate.evaluate(suite, "v2")
    assert (run.verdict, "Return False" in run.reasons[-1]) == ("INCOMPLETE", True)
