from contextlib import ExitStack
from threading import Thread

import httpx
import pytest

from cleargate.dashboard.app import address, listen, server
from cleargate.dashboard.guard import Guard
from cleargate.suite.load import load_suite
from tests.browser import chromium, watched_page
from tests.monitor.review.desk import Desk


@pytest.fixture(scope="package")
def browser():
    """One for all tests that need one. Its event loop would disturb other packages' tests."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


@pytest.fixture
def view():
    """Serves a suite's dashboard on loopback, and gives a client that acts as its own page."""
    with ExitStack() as stack:

        def serve(folder, guard=None):
            folders = folder if isinstance(folder, list) else [folder]
            listener = stack.enter_context(listen("127.0.0.1", 0))
            serving, url = (
                server(list(map(load_suite, folders)), guard or Guard()),
                address(listener),
            )
            thread = Thread(target=serving.run, args=[[listener]])
            thread.start()
            stack.callback(thread.join)
            stack.callback(setattr, serving, "should_exit", True)
            settings = {"timeout": 60, "trust_env": False, "verify": False}
            client = httpx.Client(base_url=url, headers={"Origin": url}, **settings)
            client.url = url
            return stack.enter_context(client)

        yield serve


@pytest.fixture
def desk(tmp_path, model, cli):
    return Desk(tmp_path / "shop", model.url, cli)


@pytest.fixture
def queued(desk):
    """A quiet week of 200 executions, all `slow`, has put 10 in the queue."""
    desk.production.rows.clear()
    desk.week({"slow": 200}, message="Call me at jo@example.org").drift("--no-replay")
    return desk
