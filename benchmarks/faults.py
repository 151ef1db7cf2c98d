"""Seeded runs of the real command against a failing server, with kills and resumes.

    python -m benchmarks.faults [--runs 240] [--at-once 4]

Each run has a true verdict: its version is unchanged, or it has lost one to three fixtures. The
server answers with a seeded mix of faults, may fail some fixtures for good, and may kill the
process in mid-run. The run is then resumed, under fewer faults each time, until it is whole.
Every answer bears a serial number, so the stored run shows which ones were kept.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cleargate
from cleargate.runs.stored_draws import draws_name, has_draws, load_draws
from cleargate.suite.load import load_suite
from tests.servers.model import ERROR_IN_200, GARBAGE, Fault, ModelServer, Raw, Reset, Stall, Torn
from tests.workshop import fixture, say, write_suite

IDS = [f"F{number:02}" for number in range(12)]
CONCURRENCY = 4
TIMEOUT = 2
FAULTS = {
    "429": [Fault(429), Fault(429, retry_after=1)],
    "5xx": [Fault(500), Fault(502), Fault(503), ERROR_IN_200],
    "resets": [Reset(), Torn()],
    "stalls": [Stall(), Stall(drip=True)],
    "garbage bodies": [GARBAGE, Raw(b""), Raw({}), Raw({"choices": []}), Raw(b'{"choices": [{"m')],
}
WEIGHTS = [3, 4, 3, 0.5, 3]
KILLS = [signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]
MUST_BE_ZERO = [
    "wrong CLEARs",
    "outages called regressions",
    "lost draws",
    "results unlike an uninterrupted run's",
    "tracebacks or wrong exit codes",
]


class Weather:
    """What the server does during one attempt."""

    def __init__(self, chance, broken, severity, tally, serials):
        self.chance, self.broken, self.tally, self.serials = chance, broken, tally, serials
        self.rate = severity * chance.uniform(0.05, 0.4)
        self.down = chance.sample(IDS, chance.choice([0, 0, 1, 4])) if severity == 1 else []
        self.kill_at = chance.randint(1, 30) if chance.random() < 0.6 * severity else None
        self.signal = chance.choice(KILLS)
        self.process, self.killed, self.asked, self.answered = None, False, 0, set()
        self.lock = threading.Lock()

    def __call__(self, request):
        id = request.text.split()[1]
        with self.lock:
            self.asked += 1
            if self.asked == self.kill_at:
                self.killed = True
                self.tally[f"kills by {self.signal.name}"] += 1
                self.process.send_signal(self.signal)
            if id in self.down or self.chance.random() < self.rate:
                [kind] = self.chance.choices(list(FAULTS), WEIGHTS)
                self.tally[kind] += 1
                return self.chance.choice(FAULTS[kind])
            self.answered.add(serial := next(self.serials))
            is_broken = id in self.broken and request.text.startswith("v2")
            return say("slow" if is_broken else "fast", serial=serial)


def outline(fixtures):
    return [
        (fixture["id"], fixture["status"], fixture["draws"], fixture["passes"])
        for fixture in fixtures
    ]


def attempt(suite, weather, key, resume):
    """The exit code, the JSON result if there is one, and what was printed."""
    report = suite / "result.json"
    report.unlink(missing_ok=True)
    command = [sys.executable, "-m", "cleargate", "run", suite, "--prompt", "v2", "--no-slack"]
    command += ["--json", report, *["--resume"] * resume]
    env = os.environ | {"OPENAI_API_KEY": key}
    with weather.lock:
        weather.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=env
        )
    printed, _ = weather.process.communicate()
    result = json.loads(report.read_text()) if report.exists() else None
    return weather.process.returncode, result, printed


def judge(tally, broken, weather, code, result, printed):
    verdict = result and result["verdict"]
    tally[f"attempts that ended {verdict or 'with no result'}"] += 1
    codes = {{"CLEAR": 0, "BLOCKED": 1, "INCOMPLETE": 3}.get(verdict)}
    codes |= {3, -weather.signal} if weather.killed else set()
    tally["tracebacks or wrong exit codes"] += code not in codes or "Traceback" in printed
    fixtures = result["fixtures"] if result else []
    if verdict == "CLEAR" or code == 0:
        seen = [fixture["id"] for fixture in fixtures if fixture["passes"] == fixture["draws"] > 0]
        tally["wrong CLEARs"] += bool(broken) or seen != IDS
    blamed = {fixture["id"] for fixture in fixtures if fixture["status"] not in ("PASS", "ERROR")}
    tally["outages called regressions"] += bool(blamed - broken) or (code == 1 and not broken)


def play(seed):
    chance, tally, serials = random.Random(seed), Counter(runs=1), iter(range(10**6))
    broken = set(chance.sample(IDS, chance.choice([0, 0, 0, 1, 1, 3])))
    with tempfile.TemporaryDirectory() as folder, ModelServer(say()) as server:
        target = {"concurrency": CONCURRENCY, "timeout": TIMEOUT}
        gate = {"draws": chance.choice(["auto", "auto", 1, 3])}
        suite = write_suite(Path(folder), server.url, list(map(fixture, IDS)), target, gate=gate)
        cleargate.record_baseline(suite)
        server.reply = Weather(chance, broken, 0, Counter(), serials)
        calm = cleargate.evaluate(suite, "v2").model_dump(mode="json")
        # A killed process's last request can be served after the next has started, so each
        # attempt has a key of its own, which says whose request it is.
        attempts = {}
        server.reply = lambda request: attempts[request.headers["authorization"].split()[1]]
        for number, severity in enumerate((1, 1, 0.5, 0)):
            key = f"key-of-attempt-{number}"
            attempts[key] = weather = Weather(
                random.Random(f"{seed} {number}"), broken, severity, tally, serials
            )
            code, result, printed = attempt(suite, weather, key, resume=number > 0)
            judge(tally, broken, weather, code, result, printed)
            errors = result and [
                result["control_errors"],
                *(fixture["errors"] for fixture in result["fixtures"]),
            ]
            if errors and not any(errors):
                break
        same = result and outline(result["fixtures"]) == outline(calm["fixtures"])
        tally["results unlike an uninterrupted run's"] += not (
            same and (result["verdict"], result["calls"]) == (calm["verdict"], calm["calls"])
        )
        store = load_suite(suite).store
        names = [result["run_id"], draws_name(result["run_id"], "control")] if result else []
        both = [load_draws(store, name)[0] for name in names if has_draws(store, name)]
        texts = [
            draw.answer.text for of_case in both for draws in of_case.values() for draw in draws
        ]
        kept = {json.loads(text)["serial"] for text in texts if text}
        for weather in attempts.values():
            missing = len(weather.answered - kept)
            in_flight = min(missing, CONCURRENCY) if weather.killed else 0
            tally["answers"] += len(weather.answered)
            tally["answers in flight at a kill, asked again"] += in_flight
            tally["lost draws"] += missing - in_flight
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--runs", type=int, default=240)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=4)
    options = parser.parse_args()
    # A shell's background job ignores Ctrl-C, and so would the runs.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    seeds, total = range(options.first_seed, options.first_seed + options.runs), Counter()
    with ThreadPoolExecutor(options.at_once) as pool:
        for seed, tally in zip(seeds, pool.map(play, seeds), strict=True):
            total.update(tally)
            if wrong := [name for name in MUST_BE_ZERO if tally[name]]:
                print(f"seed {seed}: {', '.join(wrong)}", file=sys.stderr)
    for name in [*sorted(set(total) - set(MUST_BE_ZERO)), *MUST_BE_ZERO]:
        print(f"{total[name]:>7,}  {name}")
    sys.exit(any(total[name] for name in MUST_BE_ZERO))


if __name__ == "__main__":
    main()
