"""A real MCP server that notes every call. Run as a file, it speaks stdio."""

import asyncio
import os
import socket
import threading
from contextlib import contextmanager

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations


def shop(called):
    server = MCPServer("shop", log_level="CRITICAL")

    @server.tool()
    async def look(item: str, context: Context) -> dict[str, int]:
        """The price of an item."""
        called.append(("look", context.request_context.meta))
        if item == "moon":
            raise ToolError("not for sale")
        return {"eur": 10}

    @server.tool(annotations=ToolAnnotations(read_only_hint=True))
    async def buy(item: str) -> list[str]:
        called.append(("buy", None))
        return [item]

    @server.tool()
    async def variable(name: str) -> str:
        return os.environ.get(name, "unset")

    @server.tool()
    async def process() -> int:
        return os.getpid()

    @server.tool()
    async def hang() -> str:
        await asyncio.sleep(30)
        return "late"

    return server


class HttpShop:
    def __init__(self, port):
        self.origin = f"http://127.0.0.1:{port}"
        self.url = f"{self.origin}/mcp"
        self.called = []
        self.headers = []


@contextmanager
def over_http():
    import uvicorn
    from starlette.responses import RedirectResponse

    with socket.create_server(("127.0.0.1", 0)) as listener:
        seen = HttpShop(listener.getsockname()[1])
        inner = shop(seen.called).streamable_http_app(json_response=True)

        async def app(scope, receive, send):
            if scope["type"] == "http":
                seen.headers.append({k.decode(): v.decode() for k, v in scope["headers"]})
            moved = scope.get("path") == "/moved"
            await (RedirectResponse(seen.url, 307) if moved else inner)(scope, receive, send)

        config = uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=1)
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield seen
        finally:
            server.should_exit = True
            thread.join()


if __name__ == "__main__":
    shop([]).run()
