"""What watching adds to one of an application's calls to a model.

    python -m benchmarks.watching [--calls 300]

A function asks a local server through OpenAI's SDK, once for each try. It is called bare, and as
cleargate calls it: watched, with its trace read and priced. The ways take turns.
"""

import argparse
import asyncio
import runpy
import statistics
import sys
import tempfile
import time
from pathlib import Path

from cleargate.runs.options import Options
from cleargate.runs.plan import plan_run
from tests.servers.model import ModelServer
from tests.workshop import write_yaml

IN_A_TURN = 3
APP = """
from openai import OpenAI

client = OpenAI(base_url="{url}", api_key="none")
MESSAGES = [{{"role": "user", "content": "Be brief. " * {words}}}]

def whole(input):
    reply = client.chat.completions.create(model="gpt-4o", messages=MESSAGES)
    return reply.choices[0].message.content

def streamed(input):
    chunks = client.chat.completions.create(
        model="gpt-4o", messages=MESSAGES, stream=True, stream_options={{"include_usage": True}})
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)
"""


def bare_times(function, calls):
    times = []
    for _ in range(calls):
        started = time.perf_counter()
        function("Hi")
        times.append(time.perf_counter() - started)
    return times


def watched_times(plan, calls):
    async def ask():
        times = []
        for number in range(calls):
            started = time.perf_counter()
            answer = await plan.target.answer(plan.requests["A"], number)
            times.append(time.perf_counter() - started)
            assert answer.model_calls == 1, answer
            assert answer.cost, answer
        return times

    with plan.suite.project.running():
        return asyncio.run(ask())


def medians(folder, function, calls):
    """Returns milliseconds for a call: bare, in cleargate's process, and in a worker."""
    bare = runpy.run_path(str(folder / "app.py"))[function]
    plans = []
    for place in ({}, {"interpreter": sys.executable}):
        target = {"python": f"app.py:{function}", **place}
        fixtures = [{"id": "A", "input": "Hi", "expect": "any"}]
        write_yaml(folder / "suite.yaml", {"name": "a", "target": target, "fixtures": fixtures})
        plans.append(plan_run(folder, Options()))
    times = [[], [], []]
    for _ in range(calls // IN_A_TURN):
        times[0] += bare_times(bare, IN_A_TURN)
        times[1] += watched_times(plans[0], IN_A_TURN)
        times[2] += watched_times(plans[1], IN_A_TURN)
    return [1000 * statistics.median(of_way) for of_way in times]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=300)
    calls = parser.parse_args().calls
    print("| Call | Bare | Added in cleargate's process | Added in a worker |")
    kinds = [
        ("a prompt of 1 KB", "whole", 100),
        ("a prompt of 45 KB", "whole", 4500),
        ("streamed in 100 pieces", "streamed", 100),
    ]
    with ModelServer("word" * 100) as server:
        for name, function, words in kinds:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch)
                (folder / "app.py").write_text(APP.format(url=server.url, words=words))
                bare, *watched = medians(folder, function, calls)
            added = [f"{ms - bare:.1f} ms ({ms / bare:.2f}×)" for ms in watched]
            print(f"| {name} | {bare:.1f} ms | {' | '.join(added)} |", flush=True)


if __name__ == "__main__":
    main()
