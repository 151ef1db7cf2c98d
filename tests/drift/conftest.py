import pytest

from cleargate.credentials import NAMES
from tests.drift.production import Production


@pytest.fixture
def production(tmp_path, monkeypatch):
    for name in (*NAMES, "CLEARGATE_STORE", "HUBSPOT_BASE_URL", "PREFECT_API_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)
    return Production(tmp_path)
