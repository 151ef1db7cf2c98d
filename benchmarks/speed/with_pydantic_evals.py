"""pydantic-evals at its fastest: no progress bar, no agent, no tracing and nothing stored.

It leaves the calling to its user. The last argument chooses the client: "httpx", one for each
worker as in the bare loop; "aiohttp", which is faster; or "pyqwest", which cleargate uses.
"""

import asyncio
import json
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

folder, url, at_once, client = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]), sys.argv[4]
cases = [json.loads(line) for line in (folder / "fixtures.jsonl").read_text().splitlines()]
prompt = (folder / "prompts" / "v1.md").read_text()


class Routed(BaseModel):
    path: str
    confidence: float = Field(ge=0, le=1)
    rationale: str


@dataclass
class RightPath(Evaluator):
    async def evaluate(self, ctx):
        return ctx.output.path == ctx.expected_output


@asynccontextmanager
async def over_httpx():
    import httpx

    context = httpx.create_ssl_context()
    idle = [httpx.AsyncClient(verify=context) for _ in range(min(at_once, len(cases)))]

    async def post(body):
        own = idle.pop()
        reply = await own.post(f"{url}/chat/completions", json=body, timeout=60)
        idle.append(own)
        return reply.json()

    yield post


@asynccontextmanager
async def over_aiohttp():
    import aiohttp

    async def post(body):
        async with session.post(f"{url}/chat/completions", json=body) as reply:
            return await reply.json()

    async with aiohttp.ClientSession() as session:
        yield post


@asynccontextmanager
async def over_pyqwest():
    import pyqwest

    async def post(body):
        reply = await session.post(f"{url}/chat/completions", content=body)
        return reply.json()

    async with pyqwest.HTTPTransport(pool_max_idle_per_host=at_once, enable_otel=False) as pool:
        session = pyqwest.Client(pool)
        yield post


CLIENTS = {"httpx": over_httpx, "aiohttp": over_aiohttp, "pyqwest": over_pyqwest}


async def main():
    async def route(input):
        content = prompt.replace("{{ text }}", input["text"])
        reply = await post({"model": "bench", "messages": [{"role": "user", "content": content}]})
        return Routed.model_validate_json(reply["choices"][0]["message"]["content"])

    rows = [
        Case(name=c["id"], inputs=c["input"], expected_output=c["expect"]["path"]) for c in cases
    ]
    dataset = Dataset(name="bench", cases=rows, evaluators=[RightPath()])
    async with CLIENTS[client]() as post:
        report = await dataset.evaluate(route, max_concurrency=at_once, progress=False)
    passed = report.averages().assertions
    print(passed)
    return passed != 1 or len(report.cases) != len(cases)


sys.exit(asyncio.run(main()))
