import pytest

from benchmarks.faults import MUST_BE_ZERO, play

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", [0, 1])
def test_a_slice_of_the_fault_benchmark_shows_its_zeros(seed):
    tally = play(seed)
    assert tally["answers"] > 0
    assert {name: tally[name] for name in MUST_BE_ZERO} == dict.fromkeys(MUST_BE_ZERO, 0)
