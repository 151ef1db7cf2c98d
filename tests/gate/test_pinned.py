"""The gate decides seeded runs as release 18de23e did, from as many tries."""

import json

import pytest

from tests.gate.worlds import PINNED, SEEDS, WORLDS, decided


@pytest.mark.parametrize("world", WORLDS)
def test_seeded_runs_keep_their_verdicts(world):
    pinned = json.loads(PINNED.read_text())
    expected = {seed: pinned[f"{world}, {seed}"] for seed in SEEDS}
    assert {verdict for verdict, *_ in expected.values()} == {"CLEAR", "BLOCKED"}
    assert {seed: decided(world, seed) for seed in SEEDS} == expected
