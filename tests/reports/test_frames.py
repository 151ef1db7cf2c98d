import re

import pandas as pd
import pytest

import cleargate
from cleargate import CleargateError, draws_frame, evaluate, history_frame, record_baseline
from tests.servers.model import Fault
from tests.workshop import ROOT, answering, fixture, say


def test_a_draw_is_a_row_and_an_error_is_neither_a_pass_nor_a_failure(shop, model):
    suite = shop([fixture("007", tags=["edge"]), fixture("B"), fixture("C")])
    model.reply = answering({"B": say("slow", 0.7), "C": Fault(400)})
    run = evaluate(suite, draws=2)

    frame = draws_frame(suite, run)

    assert frame["fixture"].tolist() == ["007", "007", "B", "B", "C", "C"]
    assert frame["passed"].tolist() == [True, True, False, False, pd.NA, pd.NA]
    assert frame["check.path"].equals(frame["passed"])
    assert frame["cost"].isna().all()
    first, missed = frame.iloc[0], frame.iloc[2]
    assert (first["input"], first["tags"], first["input_tokens"]) == ({"text": "007"}, ["edge"], 10)
    assert (missed["status"], missed["path"], missed["confidence"]) == ("REGRESSION", "slow", 0.7)
    assert "slow" in missed["reasons"]["path"]
    assert frame.equals(draws_frame(suite))
    assert frame.equals(draws_frame(suite, run.run_id))


def test_a_run_with_nothing_but_errors_is_a_frame_too(shop, model):
    suite, model.reply = shop([fixture("A")]), Fault(400)
    assert draws_frame(suite, evaluate(suite))["status"].tolist() == ["ERROR"]


def test_the_history_has_a_row_for_each_run_and_no_rate_for_one_with_errors(shop, model):
    suite = shop([fixture("A"), fixture("B")])
    empty = history_frame(suite)
    record_baseline(suite)
    for answer in (say("slow"), Fault(400)):
        model.reply = answering({"A": answer})
        evaluate(suite, "v2")

    frame = history_frame(suite)

    assert frame["kind"].tolist() == ["baseline", "run", "run"]
    assert frame["verdict"].tolist() == ["CLEAR", "BLOCKED", "INCOMPLETE"]
    for rate in ("pass_rate", "score.path"):
        assert frame[rate].fillna(-1).tolist() == [1, 0.5, -1]
    assert frame["started_at"].is_monotonic_increasing
    assert empty.empty
    assert empty.dtypes.equals(frame.dtypes.drop("score.path"))


def test_an_unknown_run_is_an_error_that_says_so(shop):
    with pytest.raises(CleargateError, match="no run 'last'"):
        draws_frame(shop([fixture("A")]))


def test_the_docs_cover_the_public_names_and_their_example_runs(tmp_path, monkeypatch, capsys):
    page = (ROOT / "docs/python.md").read_text()
    assert sorted(re.findall(r"^## (.+)", page, re.MULTILINE)) == sorted(cleargate.__all__)
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path))
    monkeypatch.chdir(ROOT)
    exec(re.search(r"```python\n(.+?)```", page, re.DOTALL)[1], {})
    assert "power-fail" in capsys.readouterr().out
