import pytest

from tests.monitor.drift.production import Production


@pytest.fixture
def production(tmp_path):
    return Production(tmp_path)
