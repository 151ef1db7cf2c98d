"""An agent: a prompt on a model, which calls tools until it answers."""

import asyncio
import time
from dataclasses import replace
from pathlib import Path

from cleargate.errors import InputError, some, suggest
from cleargate.model.answer import Answer, ToolCall
from cleargate.suite.checks.tools import ANY_TOOL, ToolsCheck
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.conversation import failed, total
from cleargate.targets.http import NoAnswer
from cleargate.targets.models.protocol import Chat, Message, Tool, ToolRequest, ToolResult
from cleargate.targets.prompted import Asking, PromptedModel, Rendered
from cleargate.targets.tools.functions import Functions
from cleargate.targets.tools.mcp_server import McpServer
from cleargate.targets.tools.protocol import Returned, Toolbox, refused


class Agent(PromptedModel):
    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        self._spec = spec = suite.spec.target
        self._boxes: list[Toolbox] = [Functions(suite), *(McpServer(suite, s) for s in spec.mcp)]
        self._tools: list[Tool] = []
        self._box_of: dict[str, Toolbox] = {}
        self._forbidden: dict[str, Fixture] = {}

    def prepare(self, fixture: Fixture) -> Rendered:
        for check in fixture.checks:
            for name in check.test.none_of or () if isinstance(check.test, ToolsCheck) else ():
                self._forbidden.setdefault(name, fixture)
        return super().prepare(fixture)

    async def open(self, cache: Path | None) -> None:
        await super().open(cache)
        self._tools, self._box_of = [], {}
        for box in self._boxes:
            for tool in await box.open():
                if self._box_of.setdefault(tool.name, box) is not box:
                    with self._suite.at("target", "mcp"):
                        fix = "List the ones that you want from each server, under its tools."
                        raise InputError(f"two tools are named {tool.name}.", fix)
                self._tools.append(tool)
        self._require_forbidden_exist()

    def _require_forbidden_exist(self) -> None:
        """Only now are a server's tools known."""
        for name, fixture in self._forbidden.items():
            if name != ANY_TOOL and name not in self._box_of:
                with fixture.blamed():
                    cause = f"none_of names {name!r}, which the agent lacks, so it checks nothing."
                    raise InputError(cause, f"Correct or remove it. {suggest(name, self._box_of)}")

    async def aclose(self) -> None:
        await asyncio.gather(super().aclose(), *(box.aclose() for box in self._boxes))

    async def _turn(self, messages: list[Message], draw: Asking) -> Answer:
        """The calls and results stay in `messages`, for the later turns."""
        assert self._model
        parts: list[Answer] = []
        paid: list[Answer] = []
        while True:
            chat = Chat(messages, self._schema, self._tools, draw.timeout)
            reply = await self._model.ask(chat, draw.number)
            parts.append(reply.answer)
            paid.append(reply.answer)
            if failed(reply.answer) or not reply.requests:
                return total(parts, paid)
            if len(paid) == self._spec.max_steps:
                flaw = f"the agent still called tools after {len(paid)} steps (max_steps)"
                return replace(total(parts, paid), flaw=flaw)
            if (text := reply.answer.text) and text.strip():
                parts.append(Answer(interim_texts=(text,)))
            results = []
            for request in reply.requests:  # in order, since one may depend on another's write
                part, result = await self._use(request, draw)
                parts.append(part)
                if result is None:
                    return total(parts, paid)
                results.append(result)
            assert reply.message
            messages += [reply.message, *self._model.results(results)]

    async def _use(self, request: ToolRequest, draw: Asking) -> tuple[Answer, ToolResult | None]:
        """A tool that cannot be reached is an error of the draw, and says nothing of the model."""
        timeout, started = draw.timeout or self._spec.timeout, time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                returned = await self._call(request, draw.conversation)
        except (TimeoutError, NoAnswer) as fault:
            why = str(fault) or f"no result within {timeout:g} s"
            made = ToolCall(request.name, request.arguments, failed=True)
            return Answer(error=f"the tool {request.name}: {why}", tool_calls=(made,)), None
        made = ToolCall(request.name, request.arguments, returned.value, returned.failed)
        part = Answer(latency=time.perf_counter() - started, tool_calls=(made,))
        return part, ToolResult(request, returned.text, returned.failed)

    async def _call(self, request: ToolRequest, conversation: str) -> Returned:
        if request.name not in self._box_of:
            return refused(
                f"There is no tool {request.name}. Use one of: {some(self._box_of, 50)}."
            )
        if not isinstance(request.arguments, dict):
            return refused("Invalid arguments. They must be one JSON object.")
        return await self._box_of[request.name].call(request.name, request.arguments, conversation)
