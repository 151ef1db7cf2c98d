"""Files that a release wrote. They are never edited, and must open whole in every later one."""

import json
import pkgutil
import shutil
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import pytest

import cleargate
from cleargate.model.record import Record

SAMPLES = Path(__file__).with_name("format-1")
RECORDS = sorted(
    path
    for folder in SAMPLES.parent.glob("format-1*")
    for pattern in ("*baseline.json", "store/**/*.json")
    for path in folder.glob(pattern)
)


@pytest.fixture
def suite(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "desk")
    monkeypatch.setenv("CLEARGATE_STORE", str(tmp_path / "desk" / "store"))
    return tmp_path / "desk"


@pytest.fixture(scope="module")
def kinds():
    for package in ("release", "monitor", "runs", "store"):
        home = import_module(f"cleargate.{package}")
        for module in pkgutil.walk_packages(home.__path__, f"{home.__name__}."):
            import_module(module.name)
    return Record.__subclasses__()


def holds(now, then):
    if isinstance(then, dict):
        return isinstance(now, dict) and all(k in now and holds(now[k], then[k]) for k in then)
    if isinstance(then, list):
        return isinstance(now, list) and len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: str(path.relative_to(SAMPLES.parent)))
def test_each_record_opens_with_every_value(kinds, path):
    opened = []
    for kind in kinds:
        with suppress(cleargate.CleargateError):
            opened.append(kind.parse(path.read_bytes(), path).model_dump(mode="json"))
    assert any(holds(record, json.loads(path.read_text())) for record in opened)


def test_the_suite_is_still_what_its_baseline_and_its_deployment_describe(suite, cli):
    run = cleargate.evaluate(suite)
    assert {result.id: (result.status, str(result.baseline)) for result in run.fixtures} == {
        "refund": ("PASS", "20 of 20"),
        "either": ("PASS", "20 of 20"),
        "vague": ("KNOWN_FAILURE", "0 of 20"),
        "empty": ("PASS", "20 of 20"),
        **dict.fromkeys(run.changes.new, ("REGRESSION", "None")),
    }
    changed = run.fingerprints.changes(run.baseline.fingerprints)
    assert (changed, len(run.changes.new)) == (["fixtures"], 1)  # the one that a review added


def test_a_prompts_baseline_still_applies(suite, model, monkeypatch):
    monkeypatch.setenv("DESK_URL", model.url)
    model.reply = {"team": "sales", "confidence": 0.9}
    run = cleargate.evaluate(suite / "prompted.yaml")
    assert run.fingerprints.changes(run.baseline.fingerprints) == ["target"]  # the port
    assert run.reasons[0].startswith("A regressed: team is sales, not billing. The baseline passed")


def test_stored_runs_and_their_draws(suite):
    history = cleargate.history_frame(suite)
    assert list(history["kind"]) == ["baseline", "run", "run"]
    assert list(history["verdict"][1:]) == ["CLEAR", "INCOMPLETE"]
    draws = cleargate.draws_frame(suite, history["run_id"][1])
    assert draws.groupby("fixture")["passed"].sum().to_dict() == {
        "either": 3,
        "empty": 3,
        "refund": 3,
        "vague": 0,
    }
    assert json.loads(draws.query("fixture == 'refund'")["text"].iloc[0])["team"] == "billing"


def test_the_journal_is_resumed(suite):
    run = cleargate.evaluate(suite, resume=True)
    assert "Resumed with 5 answers from an unfinished run." in run.notes


def test_the_deployment_the_hold_and_the_reviews(suite, cli):
    printed = cli("status", suite)
    assert printed.code == 1
    assert "v1" in printed.out
    assert "2026-W50" in printed.out
    assert "1 agreed, 1 disagreed" in printed.out
    assert "Not a sale" in cli("review", "show", suite, "400").out


def test_weekly_summaries_serve_as_the_reference(suite, cli, tmp_path):
    rows = [f"{n},2026-12-15T10:00:00Z,v1,web,billing,0.9,Hi,a@example.com" for n in range(100)]
    header = "id,time,version,channel,team,confidence,message,email"
    (tmp_path / "new.csv").write_text("\n".join([header, *rows]))
    cli("drift", suite, "--executions", "new.csv", "--week", "2026-W51", "--json", "week.json")
    assert json.loads((tmp_path / "week.json").read_text())["reference_rows"] == 400
