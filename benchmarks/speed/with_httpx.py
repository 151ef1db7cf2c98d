"""The bare loop: a client for each worker, one comparison, and nothing stored."""

import asyncio
import json
import sys
from pathlib import Path

import httpx

folder, url, at_once = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])
cases = [json.loads(line) for line in (folder / "fixtures.jsonl").read_text().splitlines()]
prompt = (folder / "prompts" / "v1.md").read_text()


async def work(queue, context):
    passed = 0
    async with httpx.AsyncClient(verify=context, timeout=60) as client:
        for case in queue:
            content = prompt.replace("{{ text }}", case["input"]["text"])
            body = {"model": "bench", "messages": [{"role": "user", "content": content}]}
            reply = (await client.post(f"{url}/chat/completions", json=body)).json()
            answer = json.loads(reply["choices"][0]["message"]["content"])
            passed += answer["path"] == case["expect"]["path"]
    return passed


async def main():
    queue, context = iter(cases), httpx.create_ssl_context()
    return await asyncio.gather(*(work(queue, context) for _ in range(min(at_once, len(cases)))))


sys.exit(sum(asyncio.run(main())) != len(cases))
