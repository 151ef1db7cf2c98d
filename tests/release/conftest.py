import pytest

from cleargate import record_baseline, release_version
from cleargate.ledger import Ledger
from cleargate.suite.load import load_suite
from tests.workshop import fixture


@pytest.fixture
def suite(shop):
    """Baselined on v1, with nothing deployed."""
    folder = shop([fixture("A", tags=["edge"]), fixture("B")])
    record_baseline(folder)
    return folder


@pytest.fixture
def live(suite, model):
    """The suite, with v1 released and no call counted yet."""
    release_version(suite, slack=False)
    model.requests.clear()
    return suite


@pytest.fixture
def shipped(tmp_path):
    return lambda: Ledger(load_suite(tmp_path / "shop").store).deployments


@pytest.fixture
def refused(cli, shipped, tmp_path):
    """Gives the message, once sure that the deploy was refused and left no record."""

    def attempt(*flags, prompt="v2"):
        before = shipped()
        printed = cli("deploy", tmp_path / "shop", *["--prompt", prompt] * bool(prompt), *flags)
        assert (printed.code, printed.out) == (2, ""), printed.text
        assert shipped() == before
        return printed.err

    return attempt
