"""Time and peak memory of `cleargate drift` on large files, beside a bare pass of pyarrow.

    python benchmarks/drift_scale.py [--rows 1000000 10000000] [--repeat 3] [--folder DIR]

Each figure is for a whole process with an empty store, review sample and JSON report included.
The executions span five weeks and have eight columns: id, time, version,
path, confidence, a segment, a message and an email address.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WEEK = "2026-W50"
WEEKS = 5

SUITE = """\
format: 1
name: scale
target: {model: openai/unused, prompts: prompts, prompt: v1}
routing: {path: advisory_path, confidence: confidence_score, threshold: 0.65, fallback: fallback}
fixtures: fixtures.yaml
drift:
  id: contact_id
  time: processed_at
  version: prompt_version
  segments: [engagement_type]
  inputs: {inquiry_text: message}
  personal: [email]
"""

# A child's peak memory starts from its parent's, so this process imports nothing heavy.
MAKE = f"""
import sys
from pathlib import Path
from cleargate.monitor.drift.synthetic import WeekPlan, generate, write
from cleargate.monitor.drift.settings import drift_settings
from cleargate.suite.load import load_suite
path = Path(sys.argv[1])
plans = [WeekPlan(int(sys.argv[2]) // {WEEKS})] * {WEEKS}
write(generate(drift_settings(load_suite(path.parent)), plans, "{WEEK}"), path)
"""

BARE = """
import sys, pyarrow.csv, pyarrow.parquet
path = sys.argv[1]
csv = path.endswith(".csv")
batches = pyarrow.csv.open_csv(path) if csv else pyarrow.parquet.ParquetFile(path).iter_batches()
for batch in batches:
    batch["advisory_path"].value_counts()
"""


def measure(command: list[str | Path]) -> tuple[float, float]:
    """Seconds and peak megabytes."""
    with tempfile.TemporaryDirectory() as store:
        environment = os.environ | {"CLEARGATE_STORE": store}
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"{command[0]} exited with {process.returncode}.")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def figures(command: list[str | Path], repeat: int) -> str:
    seconds, megabytes = zip(*(measure(command) for _ in range(repeat)), strict=True)
    return f"{statistics.median(seconds):.1f} s | {max(megabytes):.0f} MB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--formats", nargs="+", default=["parquet", "csv"])
    parser.add_argument("--repeat", type=int, default=3, help="the median time is shown")
    parser.add_argument("--folder", type=Path, help="keeps the files for another run")
    options = parser.parse_args()
    print("| Format | Rows | Size | cleargate drift | Peak | Bare pyarrow | Peak |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.folder or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "suite.yaml").write_text(SUITE)
        report = folder / "report.json"
        for suffix in options.formats:
            for rows in options.rows:
                path = folder / f"executions-{rows}.{suffix}"
                if not path.exists():
                    subprocess.run([sys.executable, "-c", MAKE, path, str(rows)], check=True)
                drift = [Path(sys.executable).with_name("cleargate"), "drift", folder]
                drift += ["--executions", path, "--week", WEEK, "--json", report, "--no-slack"]
                ours = figures(drift, options.repeat)
                result = json.loads(report.read_text())
                if result["rows"] != rows // WEEKS or len(result["sample"]) < result["rows"] / 20:
                    sys.exit(f"{path.name}: the report has the wrong rows or sample.")
                bare = figures([sys.executable, "-c", BARE, path], options.repeat)
                size = f"{path.stat().st_size / 1e6:,.0f} MB"
                print(f"| {suffix} | {rows:,} | {size} | {ours} | {bare} |", flush=True)


if __name__ == "__main__":
    main()
