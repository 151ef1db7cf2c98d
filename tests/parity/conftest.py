import shutil

import pytest

from tests.parity.shop import CASES, KINDS, Shop, as_parameters, released
from tests.servers.model import ModelServer


@pytest.fixture(scope="module")
def model():
    """One server for all the tests, as its address is part of a released version's identity."""
    with ModelServer() as server:
        yield server


@pytest.fixture(scope="module")
def released_folders():
    """By the kind's name, a copy of a suite just after its first release."""
    return {}


@pytest.fixture(params=as_parameters(KINDS))
def unreleased(request, tmp_path, model, without_sockets, cli):
    """A suite whose v1 is right on every case. It has no baseline yet."""
    shop = Shop(tmp_path / "shop", request.param, model.url, cli)
    model.reply = shop.reply
    model.requests.clear()
    shop.write()
    shop.keep(CASES)
    shop.check()
    shop.version("v1")
    return shop


@pytest.fixture
def shop(unreleased, released_folders, tmp_path_factory):
    name = unreleased.kind.name
    if name in released_folders:
        shutil.copytree(released_folders[name], unreleased.folder, dirs_exist_ok=True)
    else:
        copy = tmp_path_factory.mktemp("released") / "shop"
        released_folders[name] = shutil.copytree(released(unreleased).folder, copy)
    return unreleased
