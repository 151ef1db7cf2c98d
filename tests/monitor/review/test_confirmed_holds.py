"""Reviews that find the flagged answers wrong confirm an alarm. They do not end its hold."""

import pytest

from cleargate import record_baseline
from tests.monitor.review.desk import ME, SHIFTED


@pytest.fixture
def confirmed(desk):
    record_baseline(desk.folder)
    for version in ("v1", "v2"):
        desk.cli("release", desk.folder, "--prompt", version)
    desk.week(SHIFTED).drift("--no-replay")
    flagged = [entry.item.ref for entry in desk.entries() if entry.flagged]
    assert desk.review("disagree", *flagged, "--path", "slow", *ME).code == 0
    (desk.folder / "prompts/v3.md").write_text("v3 {{ text }}")
    return desk


@pytest.mark.parametrize(
    ("command", "ends"),
    [
        (("release", "--prompt", "v3"), True),
        (("rollback", *ME, "--reason", "it is wrong"), True),
        (("review release", *ME, "--reason", "it is over"), True),
        (("release", "--prompt", "v2"), False),
    ],
    ids=["a fix", "a rollback", "a person", "the same version"],
)
def test_it_stays_until(confirmed, command, ends):
    assert confirmed.status()[0].code == 1
    verb, *flags = command
    assert confirmed.cli(*verb.split(), confirmed.folder, *flags).code == 0
    assert confirmed.status()[0].code == (0 if ends else 1)
    assert ("hold ended" in confirmed.cli("history", confirmed.folder).out) == ends


def test_the_weekly_replay_sets_no_second_hold_for_what_the_daily_one_found(desk, model):
    record_baseline(desk.folder)
    model.reply = {"path": "slow", "confidence": 0.9}
    assert desk.cli("replay", desk.folder).code == 1
    assert desk.week().drift().code == 1
    assert len(desk.status()[1]["holds"]) == 1
