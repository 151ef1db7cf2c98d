"""How many alarms and holds 30 weeks of restless traffic raise, and whether a jump still shows.

    python benchmarks/drift_restless.py [--logs 100] [--seed 0]

Each made-up log is like a city's service requests. Its paths have seasons, wander from week to
week, and one of them slides. Holidays change the volume and the mix, and small segments have
bursts. Its weeks go one by one through the comparison and the holds that `cleargate drift` uses.
Exits 1 if a target is missed. In 90% of the restless logs, holds and new alarms must be within
their limits. For the very restless logs that share is a figure with no target. In both kinds, 95%
of the jumps must be CRITICAL.
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cleargate.ledger import Ledger
from cleargate.monitor.drift import weeks
from cleargate.monitor.drift.comparison import compare_weeks
from cleargate.monitor.drift.report import AlarmLevel, DriftReport
from cleargate.monitor.drift.settings import DriftSettings, drift_settings
from cleargate.monitor.drift.summary import Cell, WeekSummary
from cleargate.monitor.review import holds
from cleargate.suite.load import load_suite

WEEKS = [weeks.shift("2026-W01", number) for number in range(30)]
MOST_HOLDS, MOST_NEW_WEEKS = 3, 12
PATHS, CHANNELS, DISTRICTS = 8, 4, 8
SUITE = {
    "format": 1,
    "name": "city",
    "target": {"model": "openai/unused", "prompts": "prompts", "prompt": "v1"},
    "fixtures": "fixtures.yaml",
    "drift": {"id": "id", "time": "at", "path": "team", "segments": ["channel", "district"]},
}


@dataclass(frozen=True)
class Outcome:
    holds: int
    new_weeks: int
    jump_is_critical: bool
    jump_holds: bool


def make_log(random: np.random.Generator, restlessness: float) -> np.ndarray:
    """Counts by week, channel, district and path. Every effect is on the log of a path's odds."""
    time = np.arange(len(WEEKS))[:, None]
    shape = (len(WEEKS), CHANNELS, DISTRICTS, PATHS)
    base = np.log(np.sort(random.dirichlet(np.full(PATHS, 1.5)))[::-1])
    season = random.uniform(0, 0.5, PATHS) * np.sin(2 * np.pi * (time / 52 + random.random(PATHS)))
    slide = (np.arange(PATHS) == random.integers(3)) * random.choice([-1.3, 1.3]) * time / 29
    weekly = random.normal(0, restlessness, (len(WEEKS), PATHS))
    for week in range(1, len(WEEKS)):  # weather lasts
        weekly[week] += 0.4 * weekly[week - 1]
    volume = random.uniform(1500, 8000) * random.lognormal(0, 0.1, len(WEEKS))
    for holiday in random.choice(len(WEEKS), 3, replace=False):
        volume[holiday] *= random.uniform(0.45, 0.8)
        weekly[holiday] += random.normal(0, 0.3, PATHS)
    odds = np.broadcast_to((base + season + slide + weekly)[:, None, None], shape).copy()
    odds += random.normal(0, 0.8, (CHANNELS, 1, PATHS)) + random.normal(0, 0.3, (DISTRICTS, PATHS))
    odds += random.normal(0, restlessness, (len(WEEKS), CHANNELS, 1, PATHS))
    odds += random.normal(0, restlessness, (len(WEEKS), 1, DISTRICTS, PATHS))
    districts = np.sort(random.dirichlet(np.full(DISTRICTS, 2.0)))
    for _ in range(3):  # one of the small districts has a burst of one kind of request
        odds[random.integers(len(WEEKS)), :, random.integers(3), random.integers(PATHS)] += 3
    shares = np.exp(odds) / np.exp(odds).sum(axis=-1, keepdims=True)
    segments = np.outer([0.55, 0.3, 0.1, 0.05], districts)[..., None]
    return random.poisson(volume[:, None, None, None] * segments * shares)


def with_jump(log: np.ndarray, week: int, random: np.random.Generator) -> np.ndarray:
    """The week's counts, with one path 25 points above its share of the weeks before.

    Those are the last week or the last four, by the toss of a coin.
    """
    earlier = log[week - random.choice([1, 4]) : week]
    before = earlier.sum(axis=(0, 1, 2)) / earlier.sum()
    path = random.choice(np.flatnonzero(before < 0.7))
    share = log[week, ..., path].sum() / log[week].sum()
    moved = random.binomial(log[week], max(0, before[path] + 0.25 - share) / (1 - share))
    counts = log[week] - moved
    counts[..., path] += moved.sum(axis=-1)
    return counts


def summary(week: str, counts: np.ndarray) -> WeekSummary:
    cells = [
        Cell("", f"team_{path}", (f"channel_{channel}", f"district_{district}"), int(rows))
        for (channel, district, path), rows in np.ndenumerate(counts)
        if rows
    ]
    about = {"roles": ("path",), "segments": ("channel", "district"), "threshold": None}
    return WeekSummary(week=week, cells=cells, histogram=(), first=0, last=weeks.WEEK - 1, **about)


def check(
    settings: DriftSettings, known: dict[str, WeekSummary], week: str, earlier: DriftReport | None
) -> DriftReport:
    return compare_weeks(settings, week, known, earlier=earlier).following(earlier, "volume")


def trial(random: np.random.Generator, restlessness: float) -> Outcome:
    """One log, in which nobody accepts a shift. A copy of one of its weeks gets a jump."""
    log, jump_at = make_log(random, restlessness), random.integers(5, len(WEEKS))
    known = {week: summary(week, counts) for week, counts in zip(WEEKS, log, strict=True)}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "suite.yaml").write_text(json.dumps(SUITE))
        settings = drift_settings(load_suite(folder))
        store, report, new_weeks = settings.store, None, 0
        for number, week in enumerate(WEEKS):
            if number == jump_at:
                jumped = known | {week: summary(week, with_jump(log, number, random))}
                jump = check(settings, jumped, week, report)
                is_critical = any(alarm.level == AlarmLevel.CRITICAL for alarm in jump.new_alarms)
                jump_holds = bool(holds.alarms_without_hold(store, jump))
            report = check(settings, known, week, report)
            new_weeks += bool(report.new_alarms)
            if alarms := holds.alarms_without_hold(store, report):
                holds.place_hold(store, report, alarms, 1)
        return Outcome(len(Ledger(store).holds), new_weeks, is_critical, jump_holds)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--logs", type=int, default=100, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print("| Traffic | Holds: mean, most | Weeks with a new alarm: mean, most ", end="")
    print("| Logs within both limits | A jump is a new CRITICAL | It opens a hold |")
    print("|---|---:|---:|---:|---:|---:|")
    missed = False
    for name, restlessness, target in (("restless", 0.1, 0.9), ("very restless", 0.2, None)):
        random = np.random.default_rng([options.seed, round(restlessness * 100)])
        logs = [trial(random, restlessness) for _ in range(options.logs)]
        held, new = [log.holds for log in logs], [log.new_weeks for log in logs]
        within = np.mean(
            [log.holds <= MOST_HOLDS and log.new_weeks <= MOST_NEW_WEEKS for log in logs]
        )
        caught = np.mean([log.jump_is_critical for log in logs])
        holding = np.mean([log.jump_holds for log in logs])
        missed |= bool((target and within < target) or caught < 0.95)
        counts = f"{np.mean(held):.1f}, {max(held)} | {np.mean(new):.1f}, {max(new)}"
        share = f"{within:.0%} (target {target:.0%})" if target else f"{within:.0%} (no target)"
        print(f"| {name} | {counts} | {share} | {caught:.0%} | {holding:.0%} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
