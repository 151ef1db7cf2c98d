import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import chisquare

from cleargate.files import text as text_files
from cleargate.monitor.drift import index
from cleargate.monitor.drift.sample import Sample
from cleargate.monitor.drift.values import keys_of
from cleargate.monitor.review import queue
from cleargate.monitor.weekly import check_week
from cleargate.suite.load import load_suite


@pytest.mark.parametrize(("rows", "size"), [(1, 1), (9, 1), (21, 2), (100, 5), (512, 26)])
def test_the_sample_is_a_twentieth_and_at_least_one(production, rows, size):
    sample = production.week(50, {"standard": rows}).check().sample
    assert len(sample) == len(set(sample)) == size


def test_the_suite_sets_the_share_and_a_cap(production):
    production.configure(sample=0.1)
    assert len(production.week(50, {"standard": 505}).check().sample) == 50
    production.configure(sample_cap=7)
    assert len(production.check().sample) == 7


def test_most_are_nearest_to_the_threshold_and_the_rest_are_random(production):
    production.week(50, {"standard": 900}, confidence="0.95")
    production.week(50, {"standard": 50}, confidence="0.1")
    production.week(50, {"standard": 50}, confidence="0.64").check()
    picks = list(production.sample)
    assert Counter((pick.why, pick.probability) for pick in picks) == {
        ("near_threshold", None): 35,
        ("random", 0.015): 15,
    }
    assert {pick.confidence for pick in picks if pick.why == "near_threshold"} == {0.64}


def test_each_pick_has_its_own_inputs_and_the_report_has_none(production):
    report = production.reference().week(50).check()
    rows = {row["record_id"]: row for row in production.rows}
    picks = list(Sample.load(production.watch.store, report))
    assert [pick.id for pick in picks] == list(report.sample)
    for pick in picks:
        row = rows[pick.id]
        assert (pick.inputs, pick.personal) == ({"text": row["message"]}, {"email": row["email"]})
        assert (pick.time.isoformat(), pick.path, pick.version) == (row["at"], row["path"], "1.10")
    assert "example.com" not in report.model_dump_json() + repr(picks)


def test_neither_the_order_of_rows_nor_the_size_of_batches_changes_anything(
    production, monkeypatch
):
    production.reference().week(50, {"fast_track": 600, "standard": 380})
    production.rows += [row | {"path": "other"} for row in production.rows[-40:]]
    first = production.check()
    picks = list(production.sample)
    random.Random(1).shuffle(production.rows)
    monkeypatch.setattr(text_files, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(index, "_HELD", 700)
    again = production.check()
    assert (first.duplicates, len(first.flagged)) == (40, 25)
    assert again.model_dump(exclude={"sampled"}) == first.model_dump(exclude={"sampled"})
    assert list(production.sample) == picks


def test_a_critical_alarm_flags_25_of_the_executions_behind_it(production):
    report = production.reference().week(50, {"fast_track": 300, "standard": 200}).check()
    flagged = [pick for pick in production.sample if pick.flagged]
    assert [pick.path for pick in flagged] == ["fast_track"] * 25
    assert sorted(pick.id for pick in flagged) == sorted(report.flagged)
    assert len(production.sample) == len({*report.sample, *report.flagged})


def test_a_warning_flags_nothing(production):
    assert (
        production.reference().week(50, {"fast_track": 225, "standard": 275}).check().flagged == ()
    )


@pytest.mark.parametrize("pattern", ["{}", "contact-2026-{:012}"])
def test_every_id_has_the_same_chance(pattern):
    ids = pa.array([pattern.format(number) for number in range(200)])
    drawn = [np.argsort(keys_of(ids, np.full(200, week)))[:10] for week in range(2000, 3000)]
    assert chisquare(np.bincount(np.concatenate(drawn), minlength=200)).pvalue > 0.001


def test_a_suite_with_no_path_queues_each_execution_with_its_logged_answer(tmp_path):
    drift = {"id": "id", "time": "at", "output": "reply", "inputs": {"text": "question"}}
    target = {"model": "openai/some-model", "prompts": "prompts", "prompt": "v1"}
    spec = {"format": 1, "name": "help", "target": target, "fixtures": "f.yaml", "drift": drift}
    (tmp_path / "suite.yaml").write_text(json.dumps(spec))
    rows = [f"{n},2026-05-12,Question {n},Answer {n}" for n in range(100)]
    (tmp_path / "log.csv").write_text("\n".join(["id,at,question,reply", *rows]))
    suite = load_suite(tmp_path)
    check_week(suite, tmp_path / "log.csv", "2026-W20", replay=False)
    items = queue.load(suite.store, queue.queued(suite.store)).values()
    assert len(items) == 5
    for item in items:
        assert (item.path, item.output) == ("", f"Answer {item.id}")
        assert item.inputs == {"text": f"Question {item.id}"}
