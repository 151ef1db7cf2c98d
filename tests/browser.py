"""Headless Chromium, and pages that fail their test on any outside request or script error."""

import os
import shutil
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

HOSTILE = '</template>"><img src=x onerror=ran=1><script>ran=1</script>'
_QUIET = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]


@contextmanager
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome", "chrome")
    wanted = os.environ.get("CLEARGATE_CHROMIUM")
    path = next(filter(None, map(shutil.which, [wanted] if wanted else names)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("no Chromium: put chromium on PATH, or its path in CLEARGATE_CHROMIUM")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_QUIET)


@contextmanager
def watched_page(browser, **settings):
    """A request that the policy blocks is an error on the console, so it counts too."""
    faults = []

    def requested(request):
        address = urlsplit(request.url)
        own = address.scheme == "file" or address.hostname == "127.0.0.1"
        if not (own and (request.is_navigation_request() or address.path.endswith("/ping"))):
            faults.append(request.url)

    def logged(message):
        is_expected = "status of 40" in message.text or message.location["url"].endswith("/ping")
        if message.type == "error" and not is_expected:
            faults.append(message.text)

    with browser.new_context(**settings) as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("request", requested)
        page.on("console", logged)
        page.on("pageerror", faults.append)
        yield page
    assert faults == []


def assert_inert(page):
    """The hostile text is there to read, did nothing, and does not widen the page."""
    assert HOSTILE in page.locator("main").text_content()
    found = page.evaluate(
        """[window.ran, document.images.length, document.scripts.length,
            document.documentElement.scrollWidth > innerWidth]"""
    )
    assert found == [None, 0, 1, False]
