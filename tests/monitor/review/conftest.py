import pytest

from tests.monitor.review.desk import Desk


@pytest.fixture
def desk(tmp_path, model, cli):
    return Desk(tmp_path / "shop", model.url, cli)


@pytest.fixture
def queued(desk):
    """A quiet week of 200 executions, all `slow`, has put 10 in the queue."""
    desk.production.rows.clear()
    desk.week({"slow": 200}).drift()
    return desk
