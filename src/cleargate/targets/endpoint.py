"""An HTTP endpoint, such as an n8n webhook. It is always asked live."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from email.message import Message
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

from jinja2 import TemplateSyntaxError, UndefinedError, meta

from cleargate import limits
from cleargate.errors import InputError, Outage
from cleargate.model.answer import Answer
from cleargate.suite.attachments import Attachment, with_attachments_as
from cleargate.suite.fixture import Fixture
from cleargate.suite.load import Suite
from cleargate.suite.template import JINJA, names_in, no_json, syntax_advice, variables_of
from cleargate.targets import sandbox
from cleargate.targets.application_answer import priced, with_own_report, with_trace
from cleargate.targets.conversation import MEMORY, Turns, conversation_id, converse, memory_of
from cleargate.targets.http import Address, Client, NoAnswer, Response, clean
from cleargate.targets.http.address import load_auth
from cleargate.targets.http.response import excerpt
from cleargate.targets.protocol import TargetSetup
from cleargate.targets.stream import CutOff, join_stream
from cleargate.targets.version_files import version_text

if TYPE_CHECKING:
    from cleargate.targets.receiver import Receiver

_LONE_EXPRESSION = re.compile(r"\{\{((?:(?!\}\}).)*)\}\}", re.DOTALL)
_Fill = Callable[[Mapping[str, Any]], Any]


class RequestTemplate:
    """A JSON body whose strings are templates. One that is a lone expression keeps its type."""

    def __init__(self, written: Any) -> None:
        self.names: set[str] = set()
        """The variables that it reads."""
        self.inputs: set[str] = set()
        """The same, with `input.version` as `version`."""
        try:
            self._fill = self._compile(written)
        except TemplateSyntaxError as error:
            fix = syntax_advice(json.dumps(written, ensure_ascii=False))
            raise InputError(f"template error: {error.message}", fix) from None

    def render(self, variables: Mapping[str, Any], room: int = 0) -> Any:
        """Returns the filled body. It may pass the size limit by `room` bytes, for files."""
        try:
            text = json.dumps(self._fill(variables), default=no_json, allow_nan=False)
        except UndefinedError as error:
            fix = "Add it to the input, or give it a default: {{ name | default('') }}."
            cause = f"the request needs a value that is not there: {error.message}."
            raise InputError(cause, fix) from None
        except Exception as error:  # a template can raise whatever its expressions raise
            cause = f"the request cannot be filled: {error}."
            raise InputError(cause, "Fix the template or the input.") from None
        if len(text) > limits.PROMPT_BYTES + room:
            cause = f"the request is over {limits.PROMPT_BYTES // limits.MB} MB."
            raise InputError(cause, "Shorten the input.")
        return json.loads(text)

    def _compile(self, written: Any) -> _Fill:
        if isinstance(written, dict):
            fields = {key: self._compile(value) for key, value in written.items()}
            return lambda variables: {key: fill(variables) for key, fill in fields.items()}
        if isinstance(written, list):
            items = [self._compile(value) for value in written]
            return lambda variables: [fill(variables) for fill in items]
        if not isinstance(written, str):
            return lambda variables: written
        self.names |= meta.find_undeclared_variables(JINJA.parse(written))
        self.inputs |= names_in(written)
        if whole := _LONE_EXPRESSION.fullmatch(written):
            return JINJA.compile_expression(whole[1].strip("-"), undefined_to_none=False)
        return JINJA.from_string(written).render


_VERSION = re.compile(r"\{\{\s*version\s*\}\}")
_CREDENTIALS_FIX = "Check the credentials in target.http.headers, or in target.http.auth."
_GAPS_WARNING = (
    "Some spans had not come when the wait ended, so model calls and tool calls may be missing. "
    "Raise target.traces.wait."
)
_FIX_BY_FATAL_STATUS = {
    401: _CREDENTIALS_FIX,
    403: _CREDENTIALS_FIX,
    404: "Correct the address. In n8n, publish the workflow and use its /webhook/ address.",
    405: "Make the endpoint accept POST.",
}


class Endpoint:
    _receiver: "Receiver | None" = None

    def __init__(self, suite: Suite) -> None:
        self._spec = spec = suite.spec.target
        http = spec.http
        assert http
        with suite.at("target", "http", "body"):
            self._body = RequestTemplate(http.body)
        with suite.at("target", "http"):
            url_and_headers = [http.url, *http.headers.values()]
            in_body = "version" in self._body.names
            sends_version = in_body or any(map(_VERSION.search, url_and_headers))
            self._require_all_is_sent(url_and_headers, sends_version)
            version = spec.prompt or ""
            url = _with_version(http.url, quote(version, safe=""))
            headers = {name: _with_version(value, version) for name, value in http.headers.items()}
            defaults = {}
            # A kept connection may be closed just as it is used, and a write cannot be sent again.
            if not http.read_only:
                defaults["connection"] = "close"
            if http.stream:
                defaults["accept"] = "text/event-stream, application/json, */*"
            self._address = Address(url, sandbox.with_test_marker(defaults | headers))
        with suite.at("target", "http", "auth"):
            auth = load_auth(http.auth, suite.folder)
        self._stream = http.stream
        declare = "If a request changes nothing, set http.read_only: true."
        objection = sandbox.objection(suite, "http", url, headers, "the endpoint", declare)
        if objection and not http.read_only:
            raise objection
        self._client = Client(
            self._address,
            concurrency=spec.concurrency,
            requests_per_minute=spec.requests_per_minute,
            repeatable=http.read_only,
            auth=auth,
        )
        self.setup = TargetSetup(
            spec.prompt,
            version_text(suite),
            sends_version=sends_version,
            variables=frozenset(self._body.inputs),
        )

    def prepare(self, fixture: Fixture) -> Turns:
        if fixture.follow_ups and self._body.names.isdisjoint(MEMORY):
            cause = "it has turns, but the endpoint could not remember the earlier ones."
            fix = "Send {{ conversation }} or {{ history }} in target.http.body."
            raise InputError(cause, fix)
        inputs = fixture.inputs
        labelled = with_attachments_as(inputs, Attachment.label)
        shown = []
        for number in range(len(inputs)):
            try:
                body = self._fill(labelled, [Answer("<answer>")] * number, "<conversation>")
            except InputError:
                if number == 0 or "history" not in self._body.names:
                    raise
                body = "<made from the earlier answers>"
            shown.append(f"POST {self._address}\n{json.dumps(body, indent=2, ensure_ascii=False)}")
        return Turns(inputs, fixture.timeout or self._spec.timeout, clean("\n\n".join(shown)))

    async def open(self, cache: Path | None) -> None:
        self._client.open()
        if self._spec.traces:
            from cleargate.targets.receiver import open_receiver

            self._receiver = await open_receiver(self._spec.traces)

    async def answer(self, request: Turns, number: int) -> Answer:
        conversation = conversation_id()

        async def ask(earlier: Sequence[Answer]) -> Answer:
            try:
                inputs = with_attachments_as(request.inputs, Attachment.data_url)
                has_files = inputs is not request.inputs
                room = 2 * limits.ATTACHMENT_BYTES if has_files else 0
                body = json.dumps(self._fill(inputs, earlier, conversation, room)).encode()
            except InputError as error:
                return Answer(error=error.cause.removesuffix("."))
            return with_own_report(await self._ask(body, request.timeout), self._spec)

        return await converse(len(request.inputs), ask)

    async def aclose(self) -> None:
        receiver, self._receiver = self._receiver, None
        await self._client.aclose()
        if receiver:
            await receiver.aclose()

    async def _ask(self, body: bytes, timeout: float) -> Answer:
        """Returns the answer, with what its spans show if the suite receives them."""
        receiver, price = self._receiver, self._spec.price
        if receiver is None:
            return await self._post(body, timeout, {})
        with receiver.expecting() as expected:
            answer = await self._post(body, timeout, expected.headers)
            if answer.error:
                return answer
            trace, has_gaps = await receiver.trace(expected)
        calls = [priced(call, price) for call in trace.calls]
        strays = [priced(call, price) for call in receiver.take_strays()]
        shows_tools = bool(trace.tool_calls) or any(call.reply for call in calls)
        answer = with_trace(answer, calls, trace.tool_calls, strays)
        warnings = (_GAPS_WARNING,) if has_gaps else ()
        return replace(answer, tools_unseen=not shows_tools, warnings=warnings)

    async def _post(self, body: bytes, timeout: float, headers: Mapping[str, str]) -> Answer:
        try:
            (text, flaw), latency = await self._client.post(body, self._read, timeout, headers)
        except InputError as error:
            return Answer(error=error.cause.removesuffix("."))
        except NoAnswer as fault:
            return Answer(error=str(fault))
        return Answer(text, flaw, latency=latency, tools_unseen=True)

    def _fill(
        self, inputs: Sequence[Any], earlier: Sequence[Answer], conversation: str, room: int = 0
    ) -> Any:
        supplied = {"version": self._spec.prompt, "settings": self._spec.settings}
        memory = memory_of(inputs, earlier, conversation)
        return self._body.render(variables_of(inputs[len(earlier)]) | supplied | memory, room)

    def _read(self, response: Response) -> tuple[str | None, str | None]:
        """Returns the text and the flaw."""
        if response.is_success:
            return _text_and_flaw(response, self._stream)
        reason = f"HTTP {response.status}: {response.excerpt() or 'no body'}"
        if 300 <= response.status < 400:
            location = excerpt(
                response.headers.get("location", "another address").partition("?")[0]
            )
            cause = f"{self._address} redirects to {location}, and redirects are never followed."
            raise Outage(cause, "If that is the endpoint, put its address in target.http.url.")
        if fix := _FIX_BY_FATAL_STATUS.get(response.status):
            raise Outage(f"{self._address} answered {reason.removesuffix('.')}.", fix)
        raise response.retry(reason) or NoAnswer(reason)

    def _require_all_is_sent(self, url_and_headers: Sequence[str], sends_version: bool) -> None:
        """A run must not bear the name of a version or setting that the endpoint never heard of."""
        spec = self._spec
        if any("{{" in _VERSION.sub("", text) for text in url_and_headers):
            cause = "the url and the headers can hold only {{ version }}."
            raise InputError(cause, "Send the input in the body.")
        if sends_version and spec.prompt is None:
            cause = "the request carries the version, but none is named."
            raise InputError(cause, "Set target.prompt, or pass --prompt.")
        if spec.prompt and not (sends_version or spec.version_files or spec.prompt_file):
            cause = f"nothing ties the version {spec.prompt} to what the endpoint runs."
            fix = "Send {{ version }} in the request, list version_files, or name no version."
            raise InputError(cause, fix)
        if spec.settings and "settings" not in self._body.names:
            cause = "the target has settings, but the request does not carry them."
            raise InputError(cause, "Send {{ settings }} or {{ settings.name }} in the body.")


def _with_version(text: str, version: str) -> str:
    return _VERSION.sub(lambda _: version, text)


def _text_and_flaw(
    response: Response, stream: str | Literal[False] | None
) -> tuple[str | None, str | None]:
    if response.oversized:
        return None, f"the answer is over the limit of {limits.ANSWER_BYTES // limits.MB} MB"
    header = Message()
    header["content-type"] = excerpt(response.headers.get("content-type", ""))
    charset = header.get_content_charset("utf-8")
    try:
        text = clean(response.body.decode(charset).removeprefix("\ufeff"))
    except (LookupError, ValueError):
        return None, f"the response is not {charset} text"
    if text.strip() and stream is not False:
        try:
            text = join_stream(text, header.get_content_type(), stream)
        except CutOff as cut:
            return cut.text, cut.flaw
    if not text.strip():
        return text, f"the response is empty (HTTP {response.status})"
    return text, None
