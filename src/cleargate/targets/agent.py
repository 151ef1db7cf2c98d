"""An agent: a prompt on a model, which calls tools until it answers."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from cleargate.errors import InputError, some, suggest
from cleargate.model.answer import Answer
from cleargate.model.fingerprint import sha256
from cleargate.model.trace import ToolCall
from cleargate.suite.checks.tools import ANY_TOOL, ToolsCheck
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.conversation import failed, total
from cleargate.targets.http import NoAnswer
from cleargate.targets.models import server_of
from cleargate.targets.models.protocol import Chat, Message, Tool, ToolRequest, ToolResult
from cleargate.targets.prompted import Asking, PromptedModel, Rendered
from cleargate.targets.tools.functions import Functions
from cleargate.targets.tools.mcp_server import McpServer
from cleargate.targets.tools.protocol import Returned, Toolbox, refused
from cleargate.targets.tools.schemas import Schemas
from cleargate.targets.traced import with_trace

_LONGEST_NAME = 64


class Agent(PromptedModel):
    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        self._spec = spec = suite.spec.target
        self._hosted = server_of(spec, suite.environment) is not None
        self._schemas = Schemas(suite)
        self._servers = [McpServer(suite, one) for one in spec.mcp]
        self._boxes: list[Toolbox] = [Functions(suite), *self._servers]
        self._offered: list[Tool] = []
        self._own_names: dict[str, str] = {}
        """Each tool's own name, by the name under which the model knows it."""
        self._box_of: dict[str, Toolbox] = {}
        self._forbidden: dict[str, Fixture] = {}

    def prepare(self, fixture: Fixture) -> Rendered:
        for check in fixture.checks:
            for name in check.test.none_of or () if isinstance(check.test, ToolsCheck) else ():
                self._forbidden.setdefault(name, fixture)
        return super().prepare(fixture)

    async def open(self, cache: Path | None) -> None:
        await super().open(cache)
        tools, self._box_of = dict(self._schemas.tools), {}
        for box in self._boxes:
            for tool in await box.open():
                if tools.setdefault(tool.name, tool) is not tool:
                    with self._suite.at("target", "mcp" if self._servers else "tools"):
                        fix = "Rename one, or list under a server's tools the ones that you want."
                        raise InputError(f"two tools are named {tool.name}.", fix)
                self._box_of[tool.name] = box
        self._own_names = _sendable(list(tools)) if self._hosted else {one: one for one in tools}
        self._offered = [replace(tools[own], name=sent) for sent, own in self._own_names.items()]
        self._require_forbidden_exist(list(tools))

    def _require_forbidden_exist(self, names: Sequence[str]) -> None:
        """Only now are a server's tools known."""
        for name, fixture in self._forbidden.items():
            if name != ANY_TOOL and name not in names:
                with fixture.blamed():
                    cause = f"none_of names {name!r}, which the agent lacks, so it checks nothing."
                    raise InputError(cause, f"Correct or remove it. {suggest(name, names)}")

    async def answer(self, request: Rendered, number: int) -> Answer:
        if instructions := "\n\n".join(filter(None, (one.instructions for one in self._servers))):
            request = replace(request, messages=_with_system(request.messages, instructions))
        async with self._suite.host.one_try():
            answer = await super().answer(request, number)
        warnings = filter(None, (one.warning for one in self._servers))
        return replace(answer, warnings=(*answer.warnings, *warnings))

    async def aclose(self) -> None:
        await asyncio.gather(super().aclose(), *(box.aclose() for box in self._boxes))

    async def _turn(self, messages: list[Message], draw: Asking) -> Answer:
        """The calls and results stay in `messages`, for the later turns."""
        assert self._model
        parts: list[Answer] = []
        steps = 0
        while True:
            chat = Chat(messages, self._schema, self._offered, draw.timeout)
            reply = await self._model.ask(chat, draw.number)
            parts.append(reply.answer)
            steps += 1
            if failed(reply.answer) or not reply.requests:
                return total(parts)
            requests = [
                replace(one, name=self._own_names.get(one.name, one.name)) for one in reply.requests
            ]
            last = not self._box_of or any(one.name in self._schemas.tools for one in requests)
            if steps == self._spec.max_steps and not last:
                flaw = f"the agent still called tools after {steps} steps (max_steps)"
                return replace(total(parts), flaw=flaw)
            text = reply.answer.text or ""
            if text.strip() and not last:
                parts.append(Answer(interim_texts=(text,)))
            results = []
            for request in requests:  # in order, since one may depend on another's write
                if last and request.name not in self._box_of:
                    parts.append(self._noted(request))
                else:
                    results.append(await self._use(request, draw, parts))
                if failed(parts[-1]):
                    return replace(total(parts), text=text if last else None)
            if last:
                return replace(total(parts), text=text, ends_in_call=True)
            assert reply.message
            messages += [reply.message, *self._model.results(results)]

    def _noted(self, request: ToolRequest) -> Answer:
        """The record of a call that is not run. One that production could not make is a flaw."""
        if request.name in self._schemas.tools:
            flaw = self._schemas.breach(request)
        else:
            flaw = f"the model called {request.name}, which is none of its tools"
        made = ToolCall(request.name, request.arguments, failed=bool(flaw))
        return Answer(flaw=flaw, tool_calls=(made,))

    async def _use(self, request: ToolRequest, draw: Asking, parts: list[Answer]) -> ToolResult:
        """Runs the tool, and adds the record of the call to `parts`.

        A tool that cannot be reached is an error of the draw, and says nothing of the model.
        """
        timeout, started = draw.timeout or self._spec.timeout, time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                returned = await self._call(request, draw.conversation)
        except (TimeoutError, NoAnswer) as fault:
            why = str(fault) or f"no result within {timeout:g} s"
            made = ToolCall(request.name, request.arguments, failed=True)
            parts.append(Answer(error=f"the tool {request.name}: {why}", tool_calls=(made,)))
            return ToolResult(request, why, failed=True)
        made = ToolCall(request.name, request.arguments, returned.value, returned.failed)
        used = Answer(latency=time.perf_counter() - started)
        parts.append(with_trace(used, returned.calls, [made], returned.strays))
        images = returned.images if self._hosted else ()  # a local model reads only text
        return ToolResult(request, returned.text, returned.failed, images)

    async def _call(self, request: ToolRequest, conversation: str) -> Returned:
        if request.name not in self._box_of:
            offered = some(self._own_names, 50)
            return refused(f"There is no tool {request.name}. Use one of: {offered}.")
        if not isinstance(request.arguments, dict):
            return refused("Invalid arguments. They must be one JSON object.")
        return await self._box_of[request.name].call(request.name, request.arguments, conversation)


def _sendable(names: Sequence[str]) -> dict[str, str]:
    """Each name, by one that providers take. Unlike them, MCP allows dots and 128 characters."""
    found: dict[str, str] = {}
    for name in names:
        sent = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        if len(sent) > _LONGEST_NAME or sent in found or (sent != name and sent in names):
            sent = f"{sent[: _LONGEST_NAME - 9]}_{sha256(name)[:8]}"
        found[sent] = name
    return found


def _with_system(messages: Sequence[Message], text: str) -> list[Message]:
    """The messages with one more from the system, after those that open the prompt."""
    opening = list(takewhile(lambda one: one["role"] in ("system", "developer"), messages))
    return [*opening, {"role": "system", "content": text}, *messages[len(opening) :]]
