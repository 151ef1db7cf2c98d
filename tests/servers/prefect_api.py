"""Writes to the real Prefect server that the tests start."""

import time


def write(api, address, body):
    """Tries again on 503, as Prefect's own client does: SQLite is locked while a flow reports."""
    for _ in range(30):
        response = api.post(address, json=body)
        if response.status_code != 503:
            break
        time.sleep(1)
    assert response.is_success, response.text
    return response
