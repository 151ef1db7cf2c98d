import subprocess
import sys

import pytest
from scipy.stats import beta

from cleargate.analysis.wobble_rates import clopper_pearson


@pytest.mark.parametrize("size", [0.05, 0.7, 1, 3.3, 20, 166.5, 1000])
def test_the_interval_is_scipys(size):
    for share in (0, 0.001, 0.02, 0.31, 0.5, 0.9, 0.999, 1):
        hits, misses = share * size, (1 - share) * size
        low = beta.ppf(0.025, hits, misses + 1) if hits else 0
        high = beta.ppf(0.975, hits + 1, misses) if misses else 1
        assert clopper_pearson(share, size) == pytest.approx((low, high), abs=1e-10)


def test_wobble_needs_no_scipy():
    code = "import sys; sys.modules['scipy'] = None; import cleargate.analysis.wobble_runs"
    subprocess.run([sys.executable, "-c", code], check=True)
