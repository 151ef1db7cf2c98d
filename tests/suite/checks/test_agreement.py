import json
import random
from pathlib import Path

import pytest

from cleargate.suite.checks.agreement import agreement
from tests.servers.model import Fault
from tests.workshop import fixture

# The judge passes what says "please": 20 and 15 agree, with 10 false passes and 5 false fails.
# Agreement is 0.7, chance is 0.5 × 0.6 + 0.5 × 0.4 = 0.5, so kappa is 0.2 / 0.5 = 0.4.
ROWS = ["please,pass"] * 20 + ["no,fail"] * 15 + ["please,fail"] * 10 + ["no,pass"] * 5
LABELS = "\n".join(["answer,label", *ROWS])


@pytest.fixture
def measure(shop, model, cli):
    model.reply = lambda request: {"pass": "please" in request.text, "reason": "Curt."}
    judge = {"judge": {"rubric": "Polite.", "model": "openai/j", "base_url": model.url}}

    def run(labels, *flags, names=("tone",)):
        Path("labels.csv").write_bytes(labels.encode() if isinstance(labels, str) else labels)
        suite = shop([fixture("A")], checks=dict.fromkeys(names, judge))
        return cli("judge", suite, "--labels", "labels.csv", *flags)

    return run


def test_agreement_and_kappa_are_scikit_learns():
    from sklearn.metrics import accuracy_score, cohen_kappa_score

    rng = random.Random(1)
    for _ in range(20):
        passing, copying = rng.random(), rng.random()
        labels = [True, False, *(rng.random() < passing for _ in range(rng.randrange(60)))]
        judged = [label if rng.random() < copying else rng.random() < 0.7 for label in labels]
        found = agreement(list(zip(labels, judged, strict=True)))
        assert found.share == pytest.approx(accuracy_score(labels, judged))
        assert found.kappa == pytest.approx(cohen_kappa_score(labels, judged))


def test_kappa_is_undefined_where_chance_always_agrees():
    assert (agreement([(True, True)]).kappa, agreement([]).share) == (None, None)


def test_a_worked_example(measure, model):
    printed = measure(LABELS, "--json", "out.json", "--min-kappa", 0.4)
    assert printed.code == 0
    assert "Agreement 70% over 50 answers (95% interval 56–81%); kappa 0.40." in printed.out
    found = json.loads(Path("out.json").read_text())["agreement"]
    assert (found["false_passes"], found["false_fails"]) == (10, 5)
    assert not any("label" in request.text for request in model.requests)
    assert measure(LABELS, "--min-kappa", 0.41).code == 1


def test_a_spreadsheets_export_reads_as_the_clean_file(measure, model):
    text = "Review\n\nID;Input;Answer;Label\n7;Hi;please;Yes\n\n8;Hi;no;FAIL\n9;Grüß;no;TRUE\n"
    printed = measure(text.encode("utf-16"))
    assert "67% over 3 answers" in printed.out
    assert {"input": "Grüß", "answer": "no"} in [
        json.loads(request.text) for request in model.requests
    ]


@pytest.mark.parametrize("fault", [{}, Fault(401)])
def test_unusable_replies_are_counted_apart_and_give_no_verdict(measure, model, fault):
    model.reply = lambda request: {"pass": True} if "please" in request.text else fault
    printed = measure("answer,label\nplease,pass\nno,fail\n")
    assert printed.code == 3
    assert "no usable reply for 1 answer" in printed.out


@pytest.mark.parametrize(
    ("labels", "names", "said"),
    [
        ("answer,verdict\na,pass\n", ["tone"], "labels.csv: there is no column label"),
        ("answer,label\na,pass\nb,maybe\n", ["tone"], "labels.csv:3: the label is 'maybe'"),
        ("answer,label\na,pass\n,fail\n", ["tone"], "labels.csv:3: the answer is blank"),
        ("answer,label\na,pass\n", ["tone"], "no answer is labelled fail"),
        (LABELS, [], "the suite has no judge"),
        (LABELS, ["tone", "wit"], "Pass --check with: tone, wit"),
    ],
    ids=range(6),
)
def test_bad_input_is_refused_before_any_call(measure, model, labels, names, said):
    printed = measure(labels, names=names)
    assert (printed.code, model.requests) == (2, [])
    assert said in printed.err
