"""`forget` and `prune`, on a store that has a little of everything."""

import json
from pathlib import Path

import pyarrow.parquet
import pytest

from cleargate import evaluate, record_baseline
from cleargate.runs.run import find_run
from tests.monitor.review.desk import ME, SHIFTED
from tests.workshop import answering, fixture, say

NAME = "Zoë O'Quill"
REASON = ("--reason", f"{NAME} asked")


def files_with(folder, text):
    found = []
    for path in (path for path in folder.rglob("*") if path.is_file()):
        if path.suffix == ".parquet":
            content = str(pyarrow.parquet.read_table(path).to_pylist())
        else:
            content = path.read_text(errors="replace")
        if text.lower() in content.lower():
            found.append(path.parent.name)
    return sorted(set(found))


@pytest.fixture
def busy(desk, model):
    """v1 and v2 were released, v3 is BLOCKED, and a week of production is on hold."""
    asks = {"id": "C", "input": {"text": f"I am {NAME}"}, "expect": {"path": "fast"}}
    desk.configure([fixture("A"), asks])
    model.reply = say(rationale=f"for {NAME.upper()}")
    record_baseline(desk.folder)
    for version in ("v1", "v2"):
        desk.cli("release", desk.folder, "--prompt", version, "--reason", f"{NAME} complained")
    (desk.folder / "prompts/v3.md").write_text("v3 {{ text }}")
    model.reply = say("slow", rationale=NAME)
    evaluate(desk.folder, "v3", cache=True)
    evaluate(desk.folder, "v3")
    model.reply = say()
    desk.week(SHIFTED, message=f"From {NAME}").drift("--no-replay")
    agreed, disagreed, *_ = (entry.item.ref for entry in desk.entries())
    desk.review("agree", agreed, *ME, "--note", f"{NAME} is right")
    desk.review("disagree", disagreed, "--path", "slow", *ME)
    return desk


def assert_everything_works(desk):
    cli, folder = desk.cli, desk.folder
    assert evaluate(folder, "v3").verdict == "CLEAR"
    assert "is BLOCKED by run" in cli("deploy", folder, "--prompt", "v3").err
    assert desk.status()[0].code == 1
    ref = desk.entries(waiting=True)[0].item.ref
    reviews = [
        ("list",),
        ("show", ref),
        ("agree", ref, *ME),
        ("accuracy",),
        ("promote",),
        ("export", "a.csv"),
    ]
    assert [desk.review(*review).code for review in reviews] == [0] * len(reviews)
    assert cli("baseline", folder, "--new").code == 0
    assert cli("rollback", folder, *ME, "--reason", "it is slow").code == 0
    assert cli("baseline", folder, "--new").code == 0
    assert cli("release", folder, "--prompt", "v2").code == 0
    assert cli("history", folder, "--json", "history.json").code == 0


@pytest.mark.parametrize("text", [NAME, "o'quill"])
def test_forget_leaves_the_text_nowhere_and_names_the_suites_files(busy, text):
    store = busy.folder / ".cleargate"
    assert len(files_with(store, "Quill")) >= 7
    printed = busy.cli("forget", busy.folder, "--text", text, *ME, *REASON)
    assert (printed.code, files_with(store, "Quill")) == (0, [])
    assert ("fixtures.yaml" in printed.out, "suite.yaml" in printed.out) == (True, False)
    assert_everything_works(busy)
    events = json.loads(Path("history.json").read_text())["events"]
    [erasure] = [event for event in events if event["kind"] == "forget"]
    assert (erasure["by"], "Quill" in str(events)) == ("Your Name", False)


@pytest.mark.parametrize(
    "text", ["regression", "BLOCKED", "2026", "reason", "fixture", "flagged", "test"]
)
def test_forgetting_a_word_that_the_records_use_breaks_nothing(busy, text):
    code = busy.cli("forget", busy.folder, "--text", text, *ME, "--reason", "asked").code
    assert code == (2 if text == "test" else 0)
    assert_everything_works(busy)


def test_a_dry_run_and_a_refusal_change_nothing(busy):
    store = busy.folder / ".cleargate"
    before = {path: path.read_bytes() for path in store.rglob("*") if path.is_file()}
    commands = [
        ("forget", "--text", NAME, *ME, *REASON, "--dry-run"),
        ("prune", "--older-than", "0", "--dry-run"),
        ("forget", "--text", "Zoë", *ME, *REASON),
        ("forget", "--text", NAME),
        ("prune", "--older-than", "-1"),
    ]
    assert [busy.cli(verb, busy.folder, *flags).code for verb, *flags in commands] == [
        0,
        0,
        2,
        2,
        2,
    ]
    assert {path: path.read_bytes() for path in store.rglob("*") if path.is_file()} == before


def test_prune_keeps_decisions_counts_and_what_is_in_use(busy, model):
    model.reply = answering({"A": [say("no", rationale="an old answer"), say(), say()]})
    old = evaluate(busy.folder, draws=3, ids=["A"])
    assert "path is no" in old.fixtures[0].reasons[0]
    model.reply = say()
    store = busy.folder / ".cleargate"
    accuracy = busy.review("accuracy").out
    assert busy.cli("prune", busy.folder, "--older-than", "1000").code == 0
    assert files_with(store, "an old answer") == ["draws"]
    assert busy.cli("prune", busy.folder, "--older-than", "0").code == 0
    assert (files_with(store, "an old answer"), busy.review("accuracy").out) == ([], accuracy)
    [kept] = find_run(busy.suite.store, old.run_id).fixtures
    assert (kept.passes, kept.draws, "path is no" in kept.reasons[0]) == (2, 3, False)
    assert all(entry.flagged and entry.item.inputs for entry in busy.entries(waiting=True))
    assert "drift-samples" not in files_with(store, "Quill")
    assert_everything_works(busy)
    assert "prune" in {
        event["kind"] for event in json.loads(Path("history.json").read_text())["events"]
    }


def test_a_key_in_a_logged_answer_is_stored_and_exported_as_a_secret(desk, monkeypatch):
    key = "sk-0123456789abcdefghij"
    monkeypatch.setenv("SHOP_API_KEY", key)
    desk.week(message=f"it said {key}").drift("--no-replay")
    assert files_with(desk.folder / ".cleargate", key) == []
    assert {row["input.text"] for row in desk.exported()} == {"it said [secret]"}


@pytest.mark.parametrize("number", ["447700900123", "4111117700900123", "x 7700900123"])
def test_a_number_is_erased_although_it_is_as_long_as_a_hash(desk, number):
    desk.week(message=number).drift("--no-replay")
    desk.cli("forget", desk.folder, "--text", "7700900123", *ME, "--reason", "asked")
    assert files_with(desk.folder / ".cleargate", "7700900123") == []
