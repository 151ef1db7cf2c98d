import pytest

from tests.drift.production import Production


@pytest.fixture
def production(tmp_path):
    return Production(tmp_path)
