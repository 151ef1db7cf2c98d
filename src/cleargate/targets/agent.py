"""An agent: a prompt on a model, which calls tools until it answers."""

import asyncio
import re
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from cleargate.errors import InputError, short_list, suggest
from cleargate.model.answer import Answer
from cleargate.model.fingerprint import sha256
from cleargate.model.trace import ToolCall
from cleargate.suite.checks.tools import ANY_TOOL, ToolsCheck
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.targets.application_answer import with_trace
from cleargate.targets.conversation import failed, total
from cleargate.targets.http import NoAnswer
from cleargate.targets.models import server_of
from cleargate.targets.models.protocol import (
    Chat,
    Message,
    Tool,
    ToolRequest,
    ToolResult,
    opening_instructions,
)
from cleargate.targets.prompted import DrawContext, PromptedModel, Rendered
from cleargate.targets.tools import Toolbox, ToolOutput, refused
from cleargate.targets.tools.listed import FunctionTools, SchemaTools
from cleargate.targets.tools.mcp_server import McpServer

_LONGEST_NAME = 64


class Agent(PromptedModel):
    def __init__(self, suite: Suite) -> None:
        super().__init__(suite)
        self._spec = spec = suite.spec.target
        self._is_hosted = server_of(spec, suite.environment) is not None
        self._schemas = SchemaTools(suite)
        self._servers = [McpServer(suite, server) for server in spec.mcp]
        self._toolboxes: list[Toolbox] = [FunctionTools(suite), *self._servers]
        self._offered: list[Tool] = []
        self._own_names: dict[str, str] = {}
        """Each tool's own name, by the name under which the model knows it."""
        self._toolbox_of: dict[str, Toolbox] = {}
        self._forbidden: dict[str, Fixture] = {}
        """The first fixture that forbids each tool."""

    def prepare(self, fixture: Fixture) -> Rendered:
        for check in fixture.checks:
            if isinstance(check.test, ToolsCheck):
                for name in check.test.none_of or ():
                    self._forbidden.setdefault(name, fixture)
        return super().prepare(fixture)

    async def open(self, cache: Path | None) -> None:
        await super().open(cache)
        tools, self._toolbox_of = dict(self._schemas.tools), {}
        for toolbox in self._toolboxes:
            for tool in await toolbox.open():
                if tools.setdefault(tool.name, tool) is not tool:
                    key = "mcp" if self._servers else "tools"
                    with self._suite.at("target", key):
                        fix = "Rename one, or list under a server's tools the ones that you want."
                        raise InputError(f"two tools are named {tool.name}.", fix)
                self._toolbox_of[tool.name] = toolbox
        if self._is_hosted:
            self._own_names = _sendable_names(list(tools))
        else:
            self._own_names = {name: name for name in tools}
        self._offered = [replace(tools[own], name=sent) for sent, own in self._own_names.items()]
        self._require_forbidden_exist(list(tools))

    def _require_forbidden_exist(self, names: Sequence[str]) -> None:
        """Checks the names under `none_of`. A server's tools are known only once it is open."""
        for name, fixture in self._forbidden.items():
            if name != ANY_TOOL and name not in names:
                with fixture.blamed():
                    cause = f"none_of names {name!r}, which the agent lacks, so it checks nothing."
                    raise InputError(cause, f"Correct or remove it. {suggest(name, names)}")

    async def answer(self, request: Rendered, number: int) -> Answer:
        instructions = [server.instructions for server in self._servers if server.instructions]
        if instructions:
            messages = _with_system(request.messages, "\n\n".join(instructions))
            request = replace(request, messages=messages)
        async with self._suite.host.one_try():
            answer = await super().answer(request, number)
        warnings = [server.warning for server in self._servers if server.warning]
        return replace(answer, warnings=(*answer.warnings, *warnings))

    async def aclose(self) -> None:
        await asyncio.gather(super().aclose(), *(toolbox.aclose() for toolbox in self._toolboxes))

    async def _turn(self, messages: list[Message], draw: DrawContext) -> Answer:
        """Asks the model, and runs its tools, until it answers.

        The calls and results stay in `messages`, for the later turns.
        """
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
            requests = [self._under_own_name(request) for request in reply.requests]
            # No result can follow a call to a tool that is only a schema.
            calls_a_schema = any(request.name in self._schemas.tools for request in requests)
            is_last = calls_a_schema or not self._toolbox_of
            if steps == self._spec.max_steps and not is_last:
                flaw = f"the agent still called tools after {steps} steps (max_steps)"
                return replace(total(parts), flaw=flaw)
            text = reply.answer.text or ""
            if text.strip() and not is_last:
                parts.append(Answer(interim_texts=(text,)))
            results = []
            for request in requests:  # in order, since one may depend on another's write
                if is_last and request.name not in self._toolbox_of:
                    parts.append(self._record_without_running(request))
                else:
                    results.append(await self._run_tool(request, draw, parts))
                if failed(parts[-1]):
                    final_text = text if is_last else None
                    return replace(total(parts), text=final_text)
            if is_last:
                return replace(total(parts), text=text, ends_in_call=True)
            assert reply.message
            messages += [reply.message, *self._model.results(results)]

    def _under_own_name(self, request: ToolRequest) -> ToolRequest:
        return replace(request, name=self._own_names.get(request.name, request.name))

    def _record_without_running(self, request: ToolRequest) -> Answer:
        """Returns the record of the call. One that production could not make is a flaw."""
        if request.name in self._schemas.tools:
            flaw = self._schemas.breach(request)
        else:
            flaw = f"the model called {request.name}, which is none of its tools"
        call = ToolCall(request.name, request.arguments, failed=bool(flaw))
        return Answer(flaw=flaw, tool_calls=(call,))

    async def _run_tool(
        self, request: ToolRequest, draw: DrawContext, parts: list[Answer]
    ) -> ToolResult:
        """Runs the tool, and adds the record of the call to `parts`.

        A tool that cannot be reached is an error of the draw, and says nothing of the model.
        """
        timeout, started = draw.timeout or self._spec.timeout, time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                output = await self._call(request, draw.conversation)
        except (TimeoutError, NoAnswer) as fault:
            why = str(fault) or f"no result within {timeout:g} s"
            call = ToolCall(request.name, request.arguments, failed=True)
            parts.append(Answer(error=f"the tool {request.name}: {why}", tool_calls=(call,)))
            return ToolResult(request, why, failed=True)
        call = ToolCall(request.name, request.arguments, output.value, output.failed)
        timed = Answer(latency=time.perf_counter() - started)
        parts.append(with_trace(timed, output.calls, [call], output.strays))
        images = output.images if self._is_hosted else ()  # a local model reads only text
        return ToolResult(request, output.text, output.failed, images)

    async def _call(self, request: ToolRequest, conversation: str) -> ToolOutput:
        if request.name not in self._toolbox_of:
            offered = short_list(self._own_names, 50)
            return refused(f"There is no tool {request.name}. Use one of: {offered}.")
        if not isinstance(request.arguments, dict):
            return refused("Invalid arguments. They must be one JSON object.")
        toolbox = self._toolbox_of[request.name]
        return await toolbox.call(request.name, request.arguments, conversation)


def _sendable_names(names: Sequence[str]) -> dict[str, str]:
    """Returns each tool's own name, keyed by a name that providers accept.

    Unlike them, MCP allows dots and 128 characters.
    """
    own_names: dict[str, str] = {}
    for name in names:
        sent = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        is_taken = sent in own_names or (sent != name and sent in names)
        if is_taken or len(sent) > _LONGEST_NAME:
            sent = f"{sent[: _LONGEST_NAME - 9]}_{sha256(name)[:8]}"
        own_names[sent] = name
    return own_names


def _with_system(messages: Sequence[Message], text: str) -> list[Message]:
    """Returns the messages with one more from the system, after those that open the prompt."""
    opening = opening_instructions(messages)
    return [*opening, {"role": "system", "content": text}, *messages[len(opening) :]]
