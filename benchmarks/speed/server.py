"""A Chat Completions server that costs almost nothing, so that the clients are what is measured.

Prints its port. `GET /count` gives the number of completions since the last time it was asked.
"""

import asyncio
import json
import re
import sys

ANSWER = {"path": "fast", "confidence": 0.9, "rationale": "A clear request from a known firm."}
MESSAGE = {"role": "assistant", "content": json.dumps(ANSWER)}
COMPLETION = {
    "id": "chatcmpl-1",
    "object": "chat.completion",
    "created": 1,
    "model": "bench",
    "choices": [{"index": 0, "message": MESSAGE, "finish_reason": "stop"}],
    "usage": {"prompt_tokens": 40, "completion_tokens": 20, "total_tokens": 60},
}
LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def response(value):
    body = json.dumps(value).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n"
    return head % len(body) + body


class Connection(asyncio.Protocol):
    latency = float(sys.argv[1])
    reply = response(COMPLETION)
    count = 0

    def connection_made(self, transport):
        self.transport, self.buffer = transport, b""

    def data_received(self, data):
        self.buffer += data
        head, ended, body = self.buffer.partition(b"\r\n\r\n")
        length = LENGTH.search(head)
        if not ended or (length and len(body) < int(length[1])):
            return
        self.buffer = b""
        if head.startswith(b"GET /count"):
            self.transport.write(response(Connection.count))
            Connection.count = 0
            return
        Connection.count += 1
        if self.latency:
            asyncio.get_running_loop().call_later(self.latency, self.transport.write, self.reply)
        else:
            self.transport.write(self.reply)


async def main():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Connection, "127.0.0.1", 0, backlog=1024)
    print(server.sockets[0].getsockname()[1], flush=True)
    await loop.run_in_executor(None, sys.stdin.read)  # ends with the benchmark


asyncio.run(main())
