"""The tools of a live MCP server, over stdio or Streamable HTTP."""

import asyncio
import base64
import json
import logging
import os
import sys
import tempfile
from contextlib import AsyncExitStack
from importlib.util import find_spec
from typing import IO, TYPE_CHECKING, Any, cast

from cleargate import limits
from cleargate.errors import InputError, MissingExtra, Outage, suggest
from cleargate.model.parts import IMAGE_TYPES, ImagePart
from cleargate.suite.checks.parse import as_value
from cleargate.suite.load import Suite
from cleargate.suite.target import McpSpec
from cleargate.targets import sandbox
from cleargate.targets.http import Address, NoAnswer, clean
from cleargate.targets.http.address import is_loopback
from cleargate.targets.http.response import excerpt
from cleargate.targets.models.protocol import Tool
from cleargate.targets.tools import ToolOutput, refused

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult

_DECLARE = "If it changes nothing, declare that with read_only: true or read_only_tools."
_INVALID_PARAMS = -32602
_LOG_TAIL_BYTES = 2000
START_SECONDS = 60.0
"""The least time that a server gets to start, however short the timeout of a call."""

# The SDK logs a traceback for each fault that it also raises, and Python would print it.
for _name in ("mcp", "client"):
    logging.getLogger(_name).addHandler(logging.NullHandler())


class McpServer:
    def __init__(self, suite: Suite, spec: McpSpec) -> None:
        if not find_spec("mcp"):
            raise MissingExtra("An MCP server", "mcp")
        self._suite, self._spec = suite, spec
        with suite.at("target", "mcp"):
            self._address = (
                Address(spec.url, sandbox.with_test_marker(spec.headers)) if spec.url else None
            )
        self._name = f"the MCP server at {sandbox.shown(spec.address)}"
        self._may_call_any_tool = spec.read_only or not self._objection("a tool")
        if not self._may_call_any_tool and not spec.read_only_tools:
            self._guard("each of the MCP server's tools")
        self._session: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self._instructions = ""

    @property
    def instructions(self) -> str:
        """What the server asks to have in the system message, if the suite passes that on."""
        return self._instructions if self._spec.instructions else ""

    @property
    def warning(self) -> str | None:
        if not self._instructions or self._spec.instructions is not None:
            return None
        return (
            f"The model did not get the instructions of {self._name}. Set instructions: true for "
            "that server if production passes them on, or false if it does not."
        )

    async def open(self) -> list[Tool]:
        self._closing = asyncio.Event()
        ready: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()
        self._session = asyncio.create_task(self._hold_connection(ready))
        timeout = max(START_SECONDS, self._suite.spec.target.timeout)
        try:
            await asyncio.wait([ready], timeout=timeout)
        finally:
            if not ready.done():  # also on Ctrl-C, or closing would wait for it to speak
                self._session.cancel()
        if not ready.done():
            cause = f"{self._name} did not list its tools within {timeout:g} s."
            raise Outage(cause, "Check that it speaks MCP, or raise target.timeout.")
        tools = ready.result()
        names = [tool.name for tool in tools]
        for name in (*self._spec.tools, *self._spec.read_only_tools):
            if name not in names:
                with self._suite.at("target", "mcp"):
                    raise InputError(f"{self._name} has no tool {name!r}.", suggest(name, names))
        return [tool for tool in tools if not self._spec.tools or tool.name in self._spec.tools]

    async def call(self, name: str, arguments: dict[str, Any], conversation: str) -> ToolOutput:
        from mcp import ConnectionClosedError, MCPError

        if not self._may_call_any_tool and name not in self._spec.read_only_tools:
            self._guard(f"the model asked for the tool {name}, which")
        meta: Any = {sandbox.MARKER_META: True, "cleargate/conversation": conversation}
        try:
            if self._client:
                return _output_of(await self._client.call_tool(name, arguments, meta=meta))
        except ConnectionClosedError:
            pass
        except MCPError as error:
            if error.code == _INVALID_PARAMS:
                return refused(clean(error.message))
            raise NoAnswer(excerpt(error.message)) from None
        except (RuntimeError, ValueError) as error:  # such as a result that breaks its own schema
            raise NoAnswer(excerpt(str(error))) from None
        cause = f"{self._name} closed the connection."
        raise Outage(cause, "Run again with --resume when it is back.")

    async def aclose(self) -> None:
        if session := self._session:
            self._closing.set()
            await asyncio.wait([session])

    def _objection(self, subject: str) -> Exception | None:
        spec = self._spec
        return sandbox.objection(self._suite, "mcp", spec.address, spec.headers, subject, _DECLARE)

    def _guard(self, subject: str) -> None:
        if objection := self._objection(subject):
            raise objection

    async def _hold_connection(self, ready: asyncio.Future[list[Tool]]) -> None:
        """The SDK's connection must be opened and closed by one task."""
        from mcp import Client

        with tempfile.TemporaryFile() as log:
            try:
                async with AsyncExitStack() as stack:
                    transport = await self._transport(stack, log)
                    self._client = await stack.enter_async_context(Client(transport, cache=None))
                    self._instructions = clean(self._client.instructions or "").strip()
                    ready.set_result(await _list_tools(self._client))
                    await self._closing.wait()
            except Exception as error:
                if not ready.done():
                    ready.set_exception(self._unreachable(error, log))
            finally:
                self._client = None

    async def _transport(self, stack: AsyncExitStack, log: IO[bytes]) -> Any:
        import httpx2
        from mcp import StdioServerParameters, stdio_client
        from mcp.client.streamable_http import streamable_http_client

        if address := self._address:
            names = {*sandbox.with_test_marker(self._spec.headers), "authorization"}
            client = httpx2.AsyncClient(
                headers={name: value for name, value in address.headers.items() if name in names},
                max_redirects=0,  # the SDK would follow one to another path of the same host
                timeout=None,
                trust_env=not is_loopback(address.url),
            )
            await stack.enter_async_context(client)
            return streamable_http_client(address.url, http_client=client)
        program, *words = self._spec.command
        if program == "python":
            program = sys.executable
        server = StdioServerParameters(
            command=program,
            args=words,
            env=self._spec.env | {sandbox.MARKER_VARIABLE: "1"},
            cwd=self._suite.folder,
        )
        return stdio_client(server, errlog=cast(Any, log))

    def _unreachable(self, error: BaseException, log: IO[bytes]) -> Outage:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = f"cannot use {self._name}: {excerpt(str(error) or type(error).__name__)}"
        size = log.seek(0, os.SEEK_END)
        log.seek(max(0, size - _LOG_TAIL_BYTES))
        if lines := log.read().decode(errors="replace").strip().splitlines():
            cause += f" (it last wrote: {excerpt(lines[-1])})"
        fix = "Start it, or correct the address." if self._address else "Try the command by hand."
        return Outage(f"{cause.removesuffix('.')}.", fix)


async def _list_tools(client: "Client") -> list[Tool]:
    tools: list[Tool] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            tools.append(Tool(tool.name, tool.description or "", tool.input_schema))
        cursor = page.next_cursor
        if not cursor:
            return tools


def _output_of(result: "CallToolResult") -> ToolOutput:
    parts = filter(None, map(_block_text, result.content))
    images = tuple(
        ImagePart(block.mime_type, base64.b64decode(block.data))
        for block in result.content
        if block.type == "image" and block.mime_type in IMAGE_TYPES
    )
    data = clean(result.structured_content)
    text = clean("\n".join(parts))
    if not text and data is not None:
        text = json.dumps(data, ensure_ascii=False)
    if len(text) + sum(len(image.data) for image in images) > limits.ANSWER_BYTES:
        raise NoAnswer(f"its result is over {limits.ANSWER_BYTES // limits.MB} MB")
    if isinstance(data, dict) and list(data) == ["result"] and as_value(text) != data:
        data = as_value(data["result"])  # servers wrap a result that is no object
    value = as_value(text) if data is None else data
    return ToolOutput(text, value, result.is_error, images)


def _block_text(block: Any) -> str:
    """Returns what the model reads for one block. A block with no text is named in brackets."""
    if block.type == "resource_link":
        fields = {"uri", "name", "title", "description", "mime_type"}
        link = block.model_dump(mode="json", include=fields, by_alias=True, exclude_none=True)
        return json.dumps(link, ensure_ascii=False)
    inner = getattr(block, "resource", block)
    name = block.type
    if uri := getattr(inner, "uri", None):
        name = f"{name} {uri}"
    return str(getattr(inner, "text", f"[{name}]"))
