"""How the time of a command grows with the suite, and with the stored runs.

    python -m benchmarks.deploy_scale

In the first table, every fixture was blocked in a provider's incident and has passed since, so the
deploy has to end a block on each. Those times are of CPU, inside one process. The second table has
whole processes.
"""

import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import cleargate
from cleargate.cli import invoke
from tests.servers.model import ModelServer
from tests.workshop import fixture, say, write_suite


def seconds_of(*arguments: object) -> float:
    """Returns the least CPU time of three turns of a command that must succeed."""
    times = []
    for _ in range(3):
        began = time.process_time()
        with redirect_stdout(StringIO()):
            assert invoke(list(map(str, arguments))) == 0
        times.append(time.process_time() - began)
    return min(times)


def after_an_incident(folder: Path, model: ModelServer, size: int) -> float:
    fixtures = [fixture(f"F{number}") for number in range(size)]
    suite = write_suite(folder, model.url, fixtures, target={"concurrency": 16})
    model.reply = say()
    cleargate.record_baseline(suite)
    model.reply = say("slow")
    assert cleargate.evaluate(suite, "v2").verdict == "BLOCKED"
    assert cleargate.evaluate(suite, "v1").verdict == "BLOCKED"
    model.reply = say()
    assert cleargate.evaluate(suite, "v2").verdict == "CLEAR"
    return seconds_of("deploy", suite, "--prompt", "v2", "--dry-run")


def with_stored_runs(folder: Path, model: ModelServer, runs: int) -> dict[str, float]:
    """Returns each command's time. One run in ten is of a version that is BLOCKED."""
    suite = write_suite(folder, model.url, [fixture(f"F{number}") for number in range(10)])
    (suite / "prompts/v3.md").write_text("v3 {{ text }}")
    model.reply = lambda request: say("slow" if request.text.startswith("v3") else "fast")
    cleargate.record_baseline(suite)
    cleargate.release_version(suite, slack=False)
    for number in range(runs):
        cleargate.evaluate(suite, "v2" if number % 10 else "v3")
    commands = {
        "deploy": ("deploy", suite, "--prompt", "v2", "--dry-run"),
        "status": ("status", suite),
        "history": ("history", suite),
        "run": ("run", suite, "--prompt", "v2"),
    }
    return {name: process_seconds(*arguments) for name, arguments in commands.items()}


def process_seconds(*arguments: object) -> float:
    """Returns the least time of five turns of a command, as a process of its own."""
    times = []
    for _ in range(5):
        began = time.perf_counter()
        command = [sys.executable, "-m", "cleargate", *map(str, arguments)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - began)
    return min(times)


def main() -> None:
    print("| Fixtures | Time | Ratio |\n|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch, ModelServer() as model:
        first = None
        for size in (200, 2000):
            seconds = after_an_incident(Path(scratch) / str(size), model, size)
            first = first or seconds
            print(f"| {size:,} | {seconds:.2f} s | {seconds / first:.1f} |", flush=True)
        few, many = (
            with_stored_runs(Path(scratch) / f"{runs} runs", model, runs) for runs in (20, 2000)
        )
    print("\n| Command | 20 runs | 2,000 | Ratio |\n|---|---:|---:|---:|")
    for name, seconds in few.items():
        print(f"| {name} | {seconds:.2f} s | {many[name]:.2f} s | {many[name] / seconds:.2f} |")


if __name__ == "__main__":
    main()
