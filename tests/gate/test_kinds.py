"""A new kind of test says only how it compares. The list of kinds gives it all the rest."""

from statistics import fmean

import pytest

from cleargate import evaluate, record_baseline
from cleargate.gate import kind, kinds
from cleargate.model.fall import Fall
from cleargate.model.subject import Subject
from tests.workshop import fixture, say


class MeanConfidence(kind.Test):
    has_best_level = False

    def falls(self, draws, alpha):
        if not self.gate.entries:
            return []
        before = fmean(entry.confidence for entry in self.gate.entries.values())
        now = fmean(draw.confidence for own in draws.candidate.values() for draw in own)
        if now > before - 0.04:
            return []
        subject = Subject("field", "confidence")
        return [Fall("doubt_grew", subject, "test", "Doubt grew.", before=before, now=now)]


@pytest.fixture
def suite(shop, monkeypatch, cli):
    monkeypatch.setattr(kinds, "KINDS", [*kinds.KINDS, MeanConfidence])
    folder = shop([fixture("A"), fixture("B")], gate=None)
    record_baseline(folder)
    assert cli("release", folder).code == 0
    return folder


@pytest.mark.parametrize(
    ("doubting", "cause", "code_after_recovery"),
    [(("v2",), "CHANGE", 2), (("v1", "v2"), "MODEL", 0)],
)
def test_it_gets_a_verdict_a_report_a_cause_and_a_block_that_ends_with_an_incident(
    suite, model, cli, doubting, cause, code_after_recovery
):
    model.reply = lambda request: say(confidence=0.84 if request.text.startswith(doubting) else 0.9)
    run = evaluate(suite, "v2")
    assert (run.verdict, run.reasons, run.cause) == ("BLOCKED", ("Doubt grew.",), cause)
    model.reply = say()
    assert evaluate(suite, "v2").verdict == "CLEAR"
    assert cli("deploy", suite, "--prompt", "v2").code == code_after_recovery
