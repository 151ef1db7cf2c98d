"""A suite with a dataset, from its baseline to its deploy."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cleargate import draws_frame, evaluate, history_frame, labels_frame, record_baseline
from tests.servers.model import Fault
from tests.workshop import write_suite

pytestmark = pytest.mark.usefixtures("without_sockets")

ROWS = range(48)
HARD = range(42, 48)
"""The rows that v1 gets wrong: one of each label."""
FALL = range(12)
LABEL = range(0, 48, 6)


@dataclass
class Bank:
    folder: Path
    wrong: dict = field(default_factory=lambda: {"v1": set(HARD), "v2": set(HARD)})
    odd: dict = field(default_factory=dict)
    """Other answers of v2, by row."""
    more: dict = field(default_factory=dict)
    """Further fields of every answer, by version."""
    labels: int = 6

    def label(self, row):
        return f"c{row % self.labels}"

    def reply(self, request):
        version, row = request.text.split()[0], int(request.text.split()[-1])
        if version == "v2" and row in self.odd:
            return self.odd[row]
        intent = self.label(row + (row in self.wrong[version]))
        return {"intent": intent, **self.more.get(version, {})}

    def keep(self, rows):
        lines = "".join(f"row {row},{self.label(row)}\n" for row in rows)
        (self.folder / "test.csv").write_text("text,category\n" + lines)

    def run(self, lose=(), gain=(), **options):
        self.wrong["v2"] = {*HARD, *lose} - {*gain}
        return evaluate(self.folder, "v2", **options)


@pytest.fixture
def make(tmp_path, model):
    def make(baseline=True, fixtures=(), **keys):
        dataset = {"file": "test.csv", "input": {"text": "text"}, "expect": {"intent": "category"}}
        keys = {"output_contract": {"type": "object"}, "routing": None, "gate": None} | keys
        datasets = [dataset | {"label": "intent"}]
        bank = Bank(write_suite(tmp_path / "bank", model.url, fixtures, datasets=datasets, **keys))
        if not fixtures:
            (bank.folder / "fixtures.yaml").unlink()
        bank.keep(ROWS)
        model.reply = bank.reply
        if baseline:
            record_baseline(bank.folder)
        return bank

    return make


def kinds(run):
    return [reason.kind for reason in run.structured_reasons]


def test_gained_rows_count_as_passed(make, cli):
    bank = make()
    bank.wrong["v2"] = set()
    assert "Passed: 48 of 48" in cli("run", bank.folder, "--prompt", "v2").out


def test_new_rows_that_fail_are_not_shown_as_a_fall_of_the_score(make, cli):
    bank = make()
    assert "test.intent: 87.5% → 87.5%" in cli("run", bank.folder).out
    bank.keep(range(56))
    bank.wrong["v1"] |= set(range(48, 56))
    assert "test.intent: 75.0% ·" in cli("run", bank.folder).out


def test_a_label_that_is_lost_on_too_few_rows_to_block_is_named(make):
    bank = make(baseline=False)
    bank.keep(range(12))
    record_baseline(bank.folder)
    run = bank.run(lose=(0, 6))
    assert run.verdict == "CLEAR"
    assert any("no row of these labels is right any more: c0." in note for note in run.notes)
    assert not any("right any more" in note for note in bank.run(lose=(0, 1)).notes)


def test_rows_that_move_both_ways_are_listed_and_ship_with_no_approval(make, cli):
    bank = make()
    run = bank.run(lose=range(5), gain=range(42, 47))
    [dataset] = run.datasets
    assert (run.headline, len(dataset.lost), len(dataset.gained)) == ("CLEAR", 5, 5)
    assert (run.calls, dataset.scores[0].change) == (2 * 48, 0)
    assert cli("deploy", bank.folder, "--prompt", "v2").code == 0


def test_a_fall_blocks_at_four_tries_a_row_and_five_lost_rows_do_not(make):
    bank = make()
    assert bank.run(lose=range(5)).verdict == "CLEAR"
    run = bank.run(lose=FALL, gain=[47])
    [score] = run.datasets[0].scores
    assert (run.verdict, kinds(run), run.cause) == ("BLOCKED", ["dataset_fell"], "CHANGE")
    assert run.calls == 4 * 48 + 2 * 48  # and two control draws
    assert (score.baseline, score.value, score.change) == pytest.approx(
        (42 / 48, 31 / 48, -11 / 48)
    )
    assert not any(result.status.blocks for result in run.fixtures)


def test_a_collapsed_label_blocks_although_the_score_holds(make):
    run = make().run(lose=LABEL, gain=range(43, 48))
    assert kinds(run) == ["label_collapsed"]
    assert "label c0 " in run.reasons[0]
    [confusion] = run.datasets[0].classification.confusions
    assert (confusion.expected, confusion.answered, confusion.rows) == ("c0", "c1", 8)


def test_with_one_try_a_row_a_label_of_nine_rows_among_thirty_blocks(make):
    bank = make(baseline=False, gate={"draws": 1})
    bank.labels = 30
    bank.wrong["v1"] = set(range(1, 10))
    bank.keep(range(270))
    record_baseline(bank.folder)
    bank.wrong["v2"] = set(range(0, 270, 30))
    run = evaluate(bank.folder, "v2")
    assert [(fall.subject.label, fall.before, fall.now) for fall in run.falls] == [("c0", 1, 0)]


@pytest.mark.parametrize("draws", ["auto", 1])
def test_releases_that_each_lose_five_of_sixty_rows_stop_at_the_second(make, cli, draws):
    bank = make(baseline=False, gate={"draws": draws})
    bank.wrong = {"v1": set(), "v2": set(range(5)), "v3": set(range(10))}
    bank.keep(range(60))
    (bank.folder / "prompts/v3.md").write_text("v3 {{ text }}")
    record_baseline(bank.folder)
    codes = [cli("release", bank.folder, "--prompt", version).code for version in bank.wrong]
    assert codes == [0, 0, 1]
    [fall] = evaluate(bank.folder, "v3").falls
    assert (fall.from_best, fall.before, fall.now) == (True, 1, pytest.approx(50 / 60))


def test_rows_that_an_unchanged_version_lost_within_noise_get_no_cause(make):
    bank = make()
    bank.wrong["v1"] = set(range(6))
    run = evaluate(bank.folder)
    assert (run.headline, run.cause, len(run.datasets[0].lost)) == ("CLEAR", None, 6)
    assert {row.cause for row in run.fixtures} == {None}
    assert not any("cause" in note for note in run.notes)


def test_relabelled_rows_are_compared_on_the_old_answers_with_no_call_to_the_old_version(
    make, model
):
    bank = make()
    bank.wrong["v1"] = set(FALL)
    record_baseline(bank.folder, accept="the labels are in doubt")
    # The labels were wrong, and v1 was right. v2 still gives the old labels.
    lines = "".join(f"row {row},{bank.label(row + (row in FALL))}\n" for row in ROWS)
    (bank.folder / "test.csv").write_text("text,category\n" + lines)
    (bank.folder / "prompts/v1.md").unlink()
    model.requests.clear()
    run = bank.run(gain=HARD)
    assert [(fall.before, fall.now) for fall in run.falls] == [(1, 0.75)]
    assert {request.text.split()[0] for request in model.requests} == {"v2"}


def test_a_watched_field_is_tested_on_rows(make):
    bank = make(baseline=False, gate={"watch": [{"field": "length", "tolerance": 5}]})
    bank.more = {"v1": {"length": 100}, "v2": {"length": 103}}
    record_baseline(bank.folder)
    assert bank.run().verdict == "CLEAR"
    bank.more["v2"] = {"length": 40}
    run = bank.run()
    assert (kinds(run), run.cause) == (["field_shifted"], "CHANGE")


def test_a_fall_reaches_every_report(make, cli, slack):
    bank = make()
    bank.wrong["v2"] |= {*LABEL}
    files = [part for kind in ("json", "html", "junit", "markdown") for part in (f"--{kind}", kind)]
    printed = cli("run", bank.folder, "--prompt", "v2", *files)
    assert printed.code == 1
    texts = [printed.out, *(Path(kind).read_text() for kind in ("html", "junit", "markdown"))]
    for text in [*texts, slack.text]:
        # Recall is 7/8 but for c0; c1 is answered for 15 rows, and c0 for one.
        assert [part for part in ("87.5% → 72.9%", "0.875 → 0.685") if part not in text] == []
    assert all("-14.6 points" in text for text in texts)
    assert "row 36" in printed.out
    assert "row 36" not in slack.text
    assert len(json.loads(Path("json").read_text())["datasets"][0]["lost"]) == 7
    cases = ElementTree.parse("junit").findall(".//testcase[failure]")
    assert [case.get("name") for case in cases] == ["verdict", "test"]
    first = labels_frame(bank.folder).iloc[0]
    assert (first.label, first.recall, first.baseline_recall, first.collapsed) == (
        "c0",
        0,
        7 / 8,
        True,
    )
    draws = draws_frame(bank.folder)
    assert set(draws[draws.expected_label == "c0"].label) == {"c1"}
    assert list(history_frame(bank.folder)["score.test.intent"]) == pytest.approx(
        [42 / 48, 35 / 48]
    )


def test_with_no_baseline_nothing_is_compared_and_nothing_ships(make, cli):
    bank = make(baseline=False)
    run = bank.run(lose=FALL)
    assert run.headline == "CLEAR (rows not compared with a baseline)"
    assert (run.datasets[0].scores[0].value, bool(run.cannot_ship)) == (30 / 48, True)
    assert cli("deploy", bank.folder, "--prompt", "v2").code == 2


def test_a_floor_needs_no_baseline_and_an_allowance_replaces_the_test(make):
    bank = make(baseline=False, gate={"scores": {"intent": {"floor": 0.6, "allowance": 0.25}}})
    assert kinds(bank.run(lose=range(14))) == ["dataset_under_floor"]
    record_baseline(bank.folder)
    assert kinds(bank.run(lose=range(12))) == []
    assert kinds(bank.run(lose=range(13))) == ["dataset_fell"]


@pytest.mark.parametrize("selection", [{}, {"draws": 1}, {"tags": ["test"]}])
def test_no_change_to_the_rows_ends_a_block(make, cli, selection):
    bank = make(fixtures=[{"id": "A", "input": {"text": "20"}, "expect": {"intent": "c2"}}])
    assert bank.run(lose=FALL, **selection).verdict == "BLOCKED"
    bank.keep(range(12, 48))
    assert "dropped 12 rows" in cli("baseline", bank.folder, "--new").out
    assert bank.run(lose=FALL).headline == "CLEAR"
    refused = cli("deploy", bank.folder, "--prompt", "v2")
    assert (refused.code, "dataset test fell" in refused.err) == (2, True)


def test_rows_that_someone_picked_write_no_block(make, cli):
    bank = make()
    lost = bank.run(lose=range(6), gain=HARD).datasets[0].lost
    assert bank.run(lose=range(6), ids=lost).verdict == "BLOCKED"
    assert len(bank.run(tags=["c3"]).fixtures) == 8
    assert cli("deploy", bank.folder, "--prompt", "v2").code == 0


@pytest.mark.parametrize(
    ("rows", "gaps"),
    [
        (range(12, 48), ["rows_removed"]),
        (range(100, 148), ["rows_removed", "rows_uncompared"]),
        ([row for row in ROWS if row not in LABEL], ["rows_removed"]),
    ],
    ids=["removed", "resampled", "a label removed"],
)
def test_rows_that_left_before_any_run_cannot_hide_a_fall(make, cli, rows, gaps):
    bank = make()
    bank.keep(rows)
    (bank.folder / "prompts/v1.md").unlink()
    run = bank.run(lose=[row for row in ROWS if row not in rows] + list(range(100, 112)))
    assert [gap.kind for gap in run.dataset_gaps] == gaps
    assert cli("deploy", bank.folder, "--prompt", "v2").code == 2
    refused = cli("baseline", bank.folder, "--prompt", "v2")
    assert (refused.code, "--accept" in refused.err) == (2, True)


def test_a_dataset_that_left_the_suite_cannot_hide_a_fall(make):
    fixtures = [{"id": "A", "input": {"text": "20"}, "expect": {"intent": "c2"}}]
    bank = make(fixtures=fixtures)
    path = bank.folder / "suite.yaml"
    path.write_text(path.read_text().partition("datasets:")[0])
    assert [gap.kind for gap in bank.run().dataset_gaps] == ["rows_removed"]


def test_a_few_rows_may_come_and_go_and_new_draws_only_the_new_ones(make, model):
    bank = make()
    bank.keep(reversed(range(3, 53)))
    run = bank.run()
    assert (run.headline, run.cannot_ship, run.datasets[0].scores[0].compared) == ("CLEAR", (), 50)
    assert run.calls == 50 * 2 + 5 * 4
    asked = len(model.requests)
    assert len(record_baseline(bank.folder, new=True).fixtures) == 50
    assert len(model.requests) - asked == 5 * 4


def test_rows_that_came_and_went_are_counted_and_not_called_fixtures(make, cli):
    bank = make()
    bank.keep(range(3, 53))
    notes = bank.run().notes
    deployed = cli("deploy", bank.folder, "--prompt", "v2").out
    assert "Rows removed since the baseline: 3 of the dataset test." in deployed
    assert "Removed rows, still in the baseline: 3 of the dataset test." in notes
    assert "New rows, not in the baseline: 5 of the dataset test." in notes


def test_a_baseline_that_would_hide_a_fall_needs_accept(make, cli):
    bank = make()
    bank.wrong["v2"] |= {*FALL}
    assert cli("baseline", bank.folder, "--prompt", "v2").code == 2
    assert cli("baseline", bank.folder, "--prompt", "v2", "--accept", "cheaper").code == 0
    assert bank.run(lose=FALL).verdict == "CLEAR"
    assert cli("deploy", bank.folder, "--prompt", "v2").code == 0


def test_an_error_gives_no_verdict_unless_the_other_rows_block(make):
    bank = make()
    bank.odd = {30: Fault(400, "filtered")}
    run = bank.run()
    assert (run.verdict, run.datasets[0].verdict, run.datasets[0].errors) == (
        *["INCOMPLETE"] * 2,
        1,
    )
    assert bank.run(lose=FALL).verdict == "BLOCKED"


@pytest.mark.parametrize(
    ("answer", "keys", "blocks"),
    [
        ("no JSON", {}, ["contract_violation"]),
        ("no JSON", {"gate": {"contract_allowance": 0.05}}, []),
        (
            {"intent": "c0", "note": "refund"},
            {"checks": {"safe": {"text": {"lacks": "refund"}, "critical": True}}},
            ["critical_failure"],
        ),
    ],
)
def test_the_contract_and_critical_checks_hold_for_every_row(make, answer, keys, blocks):
    bank = make(**keys)
    bank.odd = {30: answer}
    run = bank.run()
    assert (kinds(run), run.datasets[0].verdict) == (blocks, "BLOCKED" if blocks else "CLEAR")


def test_marks_are_judged_over_the_rows_within_four_calls(make, tmp_path):
    (tmp_path / "bank").mkdir()
    (tmp_path / "bank/mark.py").write_text(
        "def mark(output):\n    return output.get('mark', 4.0)\n"
    )
    bank = make(checks={"style": {"python": "mark.py:mark", "tolerance": 0.1}})
    bank.odd = {row: {"intent": bank.label(row), "mark": 1.0 + 5 * (row % 2)} for row in range(2)}
    assert bank.run().verdict == "CLEAR"
    bank.odd = {row: {"intent": bank.label(row), "mark": 3.0} for row in range(30)}
    run = bank.run()
    assert (kinds(run), run.datasets[0].verdict) == (["grade_fell"], "BLOCKED")
    assert run.calls <= 4 * 48


def test_the_other_commands_take_a_dataset(make, cli):
    bank = make(drill={"breaks": {"worse": {"prompt": "v2"}}})
    bank.wrong["v2"] |= {*FALL}
    assert "48 rows in 6 labels" in cli("validate", bank.folder).out
    assert "at most 192" in cli("run", bank.folder, "--dry-run").out
    assert "CAUGHT" in cli("drill", bank.folder, "--listed").out
    compared = cli("compare", bank.folder, "--prompt", "v1", "--prompt", "v2", "--draws", "1")
    assert (compared.code, "differ on 12 of 48" in compared.out) == (0, True)
    assert cli("wobble", bank.folder, "--from", "last", "--tag", "c0").code == 0


@pytest.mark.parametrize(("baseline_fell_too", "code"), [(True, 0), (False, 2)])
def test_a_fall_with_no_control_draws_ends_if_the_baselines_version_fell_too(
    make, cli, baseline_fell_too, code
):
    bank = make()
    old_text = bank.folder / "prompts/v1.md"
    aside = old_text.rename(bank.folder / "aside")
    assert bank.run(lose=FALL).verdict == "BLOCKED"
    aside.rename(old_text)
    bank.wrong["v1"] = {*HARD, *FALL} if baseline_fell_too else set(HARD)
    evaluate(bank.folder, "v1")
    assert bank.run().verdict == "CLEAR"
    assert cli("deploy", bank.folder, "--prompt", "v2").code == code
