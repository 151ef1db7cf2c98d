"""The size and speed of the HTML report and the dashboard, on a large suite with a long history.

python benchmarks/report_scale.py [--fixtures 10000] [--runs 300]
"""

import argparse
import json
import shutil
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

import httpx
from playwright.sync_api import sync_playwright

import cleargate
from cleargate.dashboard.app import address, listen, server
from cleargate.dashboard.guard import Guard
from cleargate.model.record import new_id
from cleargate.reports.html.site import report_html
from cleargate.reports.views.run import run_report
from cleargate.suite.load import Suite, load_suite

APP = """
def answer(input):
    wrong = {broken} and input["number"] % 50 == 0
    why = f"Order {{input['number']}} is late, and the customer asks for a refund or a new parcel."
    return {{"path": "slow" if wrong else "fast", "confidence": 0.9, "why": why}}
"""
SUITE = """
name: large
target: {python: "app.py:answer"}
routing: {path: path, confidence: confidence, threshold: 0.65, fallback: fallback}
fixtures: fixtures.json
gate: {draws: 3}
"""
TEXT = "My order has not arrived after three weeks, and the tracking page shows nothing. " * 3
# Reading the height makes the browser lay the rows out.
FILTER = """(words) => {
  const find = document.getElementById("find");
  find.value = words;
  find.dispatchEvent(new Event("input"));
  return document.body.offsetHeight;
}"""


def timed(
    label: str, work: Callable[[], Any], clock: Callable[[], float] = time.process_time
) -> Any:
    wall, cpu = time.perf_counter(), clock()
    result = work()
    print(f"{label}: {time.perf_counter() - wall:.2f} s, {clock() - cpu:.3f} s of CPU")
    return result


def write_suite(folder: Path, count: int) -> None:
    fixtures = [
        {"id": f"F{n}", "input": {"number": n, "text": TEXT}, "expect": {"path": "fast"}}
        | {"tags": [f"tag{n % 10}"], "rationale": "A late order needs a quick answer."}
        for n in range(count)
    ]
    (folder / "fixtures.json").write_text(json.dumps(fixtures))
    (folder / "suite.yaml").write_text(SUITE)


def in_browser(file: Path) -> None:
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        ).new_page()
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

        timed("open it", partial(page.goto, file.as_uri(), timeout=0), busy)
        for words in ("refund", "order 4321", "slow", ""):
            timed(f"filter by {words!r}", partial(page.evaluate, FILTER, words), busy)


def on_dashboard(suite: Suite, *paths: str) -> None:
    with listen("127.0.0.1", 0) as listener:
        serving, url = server([suite], Guard()), address(listener)
        thread = Thread(target=serving.run, args=[[listener]], daemon=True)
        thread.start()
        with httpx.Client(base_url=url, timeout=None, trust_env=False) as client:
            for path in paths:
                timed(f"  GET {path}", partial(client.get, path)).raise_for_status()
        serving.should_exit = True
        thread.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fixtures", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=300)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_suite(folder, given.fixtures)
        (folder / "app.py").write_text(APP.format(broken=False))
        cleargate.record_baseline(folder)
        (folder / "app.py").write_text(APP.format(broken=True))
        run, suite = cleargate.evaluate(folder), load_suite(folder)
        file = folder / "report.html"
        size = file.write_bytes(
            timed("write it", lambda: report_html(run_report(run, suite.store)))
        )
        print(f"{run.summary}: {size / 1e6:.1f} MB")
        in_browser(file)
        for id in (new_id() for _ in range(given.runs - 2)):
            suite.store.put("runs", id, run.model_copy(update={"run_id": id}))
        print("The dashboard's first start")
        on_dashboard(suite, "/")
        print("Its next")
        on_dashboard(suite, "/", "/", "/status", "/flaky", "/flaky", "/compare")


if __name__ == "__main__":
    main()
