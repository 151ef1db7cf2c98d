"""Whole-process times of `cleargate run`, beside a bare loop and two peers, on one server.

    python -m benchmarks.speed [peers] [inspect] [dataset] [flow] [scale] [help] [--repeat 5]

cleargate runs as users run it: against a baseline, with the contract, journal, store and report on.
The peers are installed in environments of their own, under .venv-peers/ or $CLEARGATE_PEERS.
Contestants take turns, and the median is shown. A run counts only if it passes and the server saw
each case once.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent
CLEARGATE = Path(sys.executable).with_name("cleargate")
PEERS = {
    "pydantic-evals": [
        "pydantic-evals==2.82.0",
        "httpx==0.29.0",
        "aiohttp==3.14.5",
        "pyqwest==0.16.0",
    ],
    "inspect": ["inspect-ai==0.3.298", "openai==3.76.1"],
}
WORK = [(10, 8, 0.0), (5000, 64, 0.0), (2000, 64, 0.2)]  # cases, at once, seconds each
QUIET = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_UI_ENABLED": "0",
}
SUITE = """\
name: bench
target: {{model: openai/bench, base_url: "{url}", prompt: v1, concurrency: {at_once}}}
output_contract:
  type: object
  required: [path, confidence, rationale]
  properties:
    path: {{enum: [fast, slow]}}
    confidence: {{type: number, minimum: 0, maximum: 1}}
    rationale: {{type: string}}
routing: {{path: path, confidence: confidence, threshold: 0.65, fallback: fallback}}
fixtures: fixtures.jsonl
gate: {{draws: 1}}
"""
DATASET = "datasets: [{file: rows.jsonl, input: {text: input.text}, expect: {path: expect.path}}]"
PREFECT = """
import sys
from cleargate.flows.server import prefect_server
with prefect_server({}) as url:
    print(url, flush=True)
    sys.stdin.read()
"""


@contextmanager
def serving(*arguments, **environment):
    """A child that prints its address, and ends when its input does."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, env=os.environ | QUIET | environment, **pipes) as child:
        yield child.stdout.readline().strip()


@contextmanager
def bench(cases, at_once, latency, as_dataset=False):
    """A baselined suite's folder, and its server's address."""
    with tempfile.TemporaryDirectory() as scratch, serving(HERE / "server.py", latency) as port:
        folder, url = Path(scratch), f"http://127.0.0.1:{port}/v1"
        (folder / "prompts").mkdir()
        (folder / "prompts" / "v1.md").write_text("Route this inquiry. Answer in JSON.\n{{ text }}")
        suite = SUITE.format(url=url, at_once=at_once)
        if as_dataset:
            suite = suite.replace("fixtures: fixtures.jsonl", DATASET)
        (folder / "suite.yaml").write_text(suite)
        with (folder / ("rows.jsonl" if as_dataset else "fixtures.jsonl")).open("w") as file:
            for number in range(cases):
                input = {"text": f"Inquiry {number}: we would like advice on a merger next spring."}
                row = {"id": f"F{number}", "input": input, "expect": {"path": "fast"}}
                print(json.dumps(row), file=file)
        measure([CLEARGATE, "baseline", folder], url, cases)
        yield folder, url


def measure(command, url=None, cases=0):
    """Seconds and peak megabytes. A child starts from its parent's peak, so keep this small."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT", "SLACK"))}
    began = time.perf_counter()
    child = subprocess.Popen(map(str, command), stdout=subprocess.DEVNULL, env=environment | QUIET)
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - began
    child.returncode = os.waitstatus_to_exitcode(status)
    asked = json.load(urllib.request.urlopen(url.replace("v1", "count"))) if url else 0
    if child.returncode or asked != cases:
        sys.exit(f"{command} exited with {child.returncode}, after {asked} of {cases} requests.")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def race(commands, repeat, url=None, cases=0):
    """By name, the median seconds and the highest peak. A minute's run is not repeated."""
    laps = {name: [] for name in commands}
    for _ in range(repeat):
        for name, command in commands.items():
            if sum(seconds for seconds, _ in laps[name]) < 60:
                laps[name].append(measure(command, url, cases))
    return {
        name: (statistics.median(lap[0] for lap in each), max(lap[1] for lap in each))
        for name, each in laps.items()
    }


def python_of(peer):
    home = Path(os.environ.get("CLEARGATE_PEERS", HERE.parents[1] / ".venv-peers")) / peer
    uv = Path(sys.executable).with_name("uv")
    subprocess.run([uv, "venv", "-q", "--allow-existing", "-p", sys.executable, home], check=True)
    install = [uv, "pip", "install", "-q", "--compile-bytecode", "-p", home, *PEERS[peer]]
    subprocess.run(install, check=True)
    return home / "bin" / "python"


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def peers(repeat):
    evals = python_of("pydantic-evals")
    for number, (cases, at_once, latency) in enumerate(WORK):
        with bench(cases, at_once, latency) as (folder, url):
            given = [folder, url, at_once]
            commands = {
                "cleargate": [CLEARGATE, "run", folder],
                "bare httpx loop": [sys.executable, HERE / "with_httpx.py", *given],
            }
            for client in ("httpx", "aiohttp", "pyqwest"):
                command = [evals, HERE / "with_pydantic_evals.py", *given, client]
                commands[f"pydantic-evals, {client}"] = command
            turns = 5 * repeat if cases <= 10 else repeat  # a short run's time varies the most
            times = [seconds for seconds, _ in race(commands, turns, url, cases).values()]
        if not number:
            row("Work", *commands)
        work = f"{cases:,} cases, {at_once} at once, {latency * 1000:.0f} ms each"
        row(work, f"{times[0]:.2f} s", *(f"{t:.2f} s ({t / times[0]:.2f}×)" for t in times[1:]))


def inspect(repeat):
    """Inspect has a part of its own, because it takes minutes."""
    python = python_of("inspect")
    row("Cases", "cleargate", "Inspect")
    for cases, at_once, latency in WORK:
        with bench(cases, at_once, latency) as (folder, url):
            commands = {
                "cleargate": [CLEARGATE, "run", folder],
                "Inspect": [python, HERE / "with_inspect.py", folder, url, at_once],
            }
            times = [seconds for seconds, _ in race(commands, repeat, url, cases).values()]
        row(f"{cases:,}", *(f"{seconds:.2f} s" for seconds in times))


def dataset(repeat):
    """One try of each of 10,000 rows, with and without the HTML report."""
    with bench(10_000, 64, 0, as_dataset=True) as (folder, url):
        run = [CLEARGATE, "run", folder]
        commands = {"run": run, "run --html": [*run, "--html", folder / "report.html"]}
        for name, (seconds, peak) in race(commands, repeat, url, 10_000).items():
            row(name, f"{seconds:.1f} s", f"{peak:.0f} MB")


def flow(repeat):
    row("Cases", "Directly", "As a flow", "More")
    with tempfile.TemporaryDirectory() as home, serving("-c", PREFECT, PREFECT_HOME=home) as api:
        for cases in (10, 5000, 50_000):
            with bench(cases, 64, 0) as (folder, url):
                run = [CLEARGATE, "run", folder]
                on_server = ["env", f"PREFECT_API_URL={api}", f"PREFECT_HOME={home}", *run]
                [(direct, _), (as_flow, _)] = race(
                    {1: run, 2: on_server}, repeat, url, cases
                ).values()
            row(f"{cases:,}", f"{direct:.1f} s", f"{as_flow:.1f} s", f"{as_flow - direct:.1f} s")


def scale(repeat):
    row("Fixtures", "Time", "Ratio", "Peak memory")
    first = None
    for cases in (5000, 50_000):
        with bench(cases, 64, 0) as (folder, url):
            [(seconds, peak)] = race({1: [CLEARGATE, "run", folder]}, repeat, url, cases).values()
        first = first or seconds
        row(f"{cases:,}", f"{seconds:.1f} s", f"{seconds / first:.1f}", f"{peak:.0f} MB")


def help(repeat):
    commands = {
        "cleargate --help": [CLEARGATE, "--help"],
        "python -c ''": [sys.executable, "-c", ""],
    }
    for name, (seconds, _) in race(commands, repeat).items():
        row(name, f"{seconds:.2f} s")


def main():
    parts = {part.__name__: part for part in (peers, inspect, dataset, flow, scale, help)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="|".join(parts))
    parser.add_argument("--repeat", type=int, default=5)
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"there is no part named {unknown.pop()}")
    # An installed package has its bytecode; a checkout may have none.
    source = HERE.parents[1] / "src" / "cleargate"
    folders = [source, source / "flows", source / "tasks"]
    subprocess.run([sys.executable, "-m", "compileall", "-q", *folders], check=True)
    for name in options.parts or parts:
        parts[name](options.repeat)
        print()


main()
