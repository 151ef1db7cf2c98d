"""Reads from and writes to the real Prefect server that the tests start."""

import time

import httpx


def ask(url, kind, **filters):
    return httpx.post(f"{url}/{kind}/filter", json=filters, trust_env=False).json()


def write(api, address, body=None, method="POST"):
    """Tries again on 503, as Prefect's own client does: SQLite is locked while a flow reports."""
    for _ in range(30):
        response = api.request(method, address, json=body)
        if response.status_code != 503:
            break
        time.sleep(1)
    assert response.is_success, response.text
    return response
