"""After an edit of a check, is the baseline's version still as good as its baseline says?

Its stored answers would show what the edit changed. New answers cannot tell a stricter check from a
provider's bad hour, and a level that was taken in one would let any fall through.
"""

from collections.abc import Sequence

from cleargate.gate.best import lowered_levels
from cleargate.gate.draws import Draws
from cleargate.gate.entries import entry_of
from cleargate.gate.kind import Test
from cleargate.model.fall import Fall, Uncompared


class EditedChecks(Test):
    has_best_level = False

    def falls(self, draws: Draws, alpha: float) -> Sequence[Fall]:
        return ()

    def uncompared(self, draws: Draws, alpha: float) -> Sequence[Uncompared]:
        gate = self.gate
        drawn = draws.candidate if gate.is_baseline_version else draws.baseline
        today = {}
        for case in (case for case in gate.fixtures if case.id in gate.superseded):
            own = drawn.get(case.id, ())
            if own and not any(draw.error for draw in own):
                today[case.id] = entry_of(case, own)
        gaps = []
        for subject in lowered_levels(gate, gate.superseded, today) if today else ():
            if subject.noun == "fixture" and not gate.is_baseline_version:
                continue  # it has no count, so the candidate must pass it
            text = (
                f"the baseline's version does far worse on {subject} than it did. The edited check "
                "may be stricter, or the provider may be having trouble"
            )
            gaps.append(Uncompared("level_unconfirmed", subject, text, needs_reason=True))
        return gaps
