import logging

import pytest


@pytest.fixture
def on_server(prefect_url):
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_URL, temporary_settings

    handlers = logging.root.handlers[:]
    with temporary_settings({PREFECT_API_URL: prefect_url}):
        yield
        APILogWorker.drain_all()
        EventsWorker.drain_all()
    logging.root.handlers[:] = handlers
