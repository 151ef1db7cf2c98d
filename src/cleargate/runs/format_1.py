"""`Identity.target`: the one hash by which older records know a target's address, code and tools.

It must come out as it did when they were written, so nothing here may change.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from cleargate.application.code import code_file
from cleargate.application.hashes import file_hash
from cleargate.application.imports import reached_files
from cleargate.model.fingerprint import fingerprint
from cleargate.suite.contract import load_contract
from cleargate.suite.load import Suite
from cleargate.suite.target import McpSpec, StepSpec, is_tool_function
from cleargate.targets.http.address import MAY_BE_SECRET, Address
from cleargate.targets.protocol import TargetSetup
from cleargate.targets.sandbox import with_test_marker

_SECRET_NAME = re.compile(
    r"KEY(?!WORD)|TOKEN(?!IZ)|SECRET|PASSW|PASSPHRASE|WEBHOOK|AUTH(?!ORS?(_|$))|CREDENTIAL"
    r"|(^|_)(PASS|PAT)$",
    re.IGNORECASE,
)
_PASSWORD_IN_ADDRESS = re.compile(r"://[^/\s:@]*:([^/\s]+)@")


def target_hash(suite: Suite, setup: TargetSetup) -> str:
    spec = suite.spec.target
    # Keys that those records cannot have had. A target that uses one is another target.
    newer = [spec.api == "responses", spec.auth, *(server.instructions for server in spec.mcp)]
    if spec.http:
        newer += [spec.http.auth, spec.http.stream]
    newer += [spec.arguments, spec.user, spec.template != "jinja", spec.front_matter == "skip"]
    parts = [_parts(suite, setup), setup.scripted, *filter(None, newer)]
    text = json.dumps(parts, ensure_ascii=False)
    for secret in sorted(_spellings(_secrets(suite)), key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return fingerprint(json.loads(text))


def _secrets(suite: Suite) -> Iterator[str]:
    """Yields what those records left out of the hash. Today's redaction hides more than that."""
    spec = suite.spec.target
    for name, value in suite.variables.items():
        if _SECRET_NAME.search(name):
            yield value
        elif password := _PASSWORD_IN_ADDRESS.search(value):
            yield from (password[1], unquote(password[1]))
    servers = (spec.http, *spec.mcp)
    addresses = [(server.url, server.headers) for server in servers if server and server.url]
    for url, headers in [*addresses, (spec.base_url or "", spec.headers)]:
        parts = urlsplit(url)
        yield unquote(parts.password or parts.username or "")
        for name, value in Address(url, headers).settings:
            if MAY_BE_SECRET.search(name):
                yield from (value, value.rpartition(" ")[2])


def _spellings(secrets: Iterator[str]) -> Iterator[str]:
    for secret in secrets:
        for part in (secret, re.sub(r"^https?://[^/]+/?", "", secret)):
            if len(part) >= 8:
                yield from (part, json.dumps(part)[1:-1], quote(part, safe="", errors="replace"))


def _parts(suite: Suite, setup: TargetSetup) -> list[Any]:
    spec = suite.spec.target
    response = spec.response.model_dump(exclude={"version"})
    if spec.python:
        function = [spec.python, _code(spec.python, suite)]
        if spec.response.model_fields_set - {"version"}:
            return [*function, response]
        return function
    if spec.http:
        return [_address(spec.http.url, spec.http.headers), spec.http.body, response]
    parts: list[Any] = [spec.base_url, setup.schema]
    if spec.chain:
        parts += [spec.structured_output, response, [_step(step, suite) for step in spec.chain]]
    elif spec.tools or spec.mcp:
        functions = [[tool, is_tool_function(tool) and _code(tool, suite)] for tool in spec.tools]
        parts += [spec.max_steps, [functions, *(_server(server, suite) for server in spec.mcp)]]
    script = spec.script and _code(spec.script, suite)
    headers = spec.headers and _address("", spec.headers)
    return parts + [part for part in (script, headers) if part]


def _step(step: StepSpec, suite: Suite) -> list[Any]:
    schema = None
    if step.contract is not None:
        schema = load_contract(step.contract, suite.folder, suite.host).schema
    code = step.python and _code(step.python, suite)
    return [step.model_dump(include={"name", "python", "sources"}), schema, code]


def _server(spec: McpSpec, suite: Suite) -> list[Any]:
    place = (
        _address(spec.url, with_test_marker(spec.headers)) if spec.url else [spec.command, spec.env]
    )
    return [place, spec.tools, [_program(path, root) for path, root in spec.programs(suite.folder)]]


def _address(url: str, headers: dict[str, str]) -> str:
    address = Address(url, headers)
    public = [
        f"{name}={value}" for name, value in address.settings if not MAY_BE_SECRET.search(name)
    ]
    return "\n".join([address.url.partition("?")[0], *public])


def _code(reference: str, suite: Suite) -> str:
    path = code_file(reference, suite.folder)
    return _program(path, path.parent)


def _program(path: Path, root: Path) -> str:
    hashes = list(map(file_hash, reached_files(path, [root])))
    return hashes[0] if len(hashes) == 1 else fingerprint(hashes)
