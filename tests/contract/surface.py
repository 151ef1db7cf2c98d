"""What users' programs can depend on, as lines of text.

After an addition: python -m tests.contract.surface > tests/contract/surface.txt
"""

import inspect
import json
from importlib import import_module
from itertools import islice

import cleargate
from cleargate import plugins
from cleargate.analysis.blame.find import Blame
from cleargate.dashboard import app
from cleargate.monitor.drift.report import DriftReport
from cleargate.monitor.history import History
from cleargate.monitor.status import SuiteStatus
from cleargate.starter.schemas import schemas
from tests.commands import commands, flags

FLOWS = ("evaluate", "on_prompt_version", "weekly_drift", "daily_replay")
ATTRIBUTES = {
    "OpenAI": ("base_url", "key_name"),
    "Anthropic": ("base_url", "key_name"),
    "Chat": ("messages", "schema"),
    "Completion": ("text", "flaw"),
    "CheckContext": ("input", "output", "answer"),
}
OVERRIDDEN = {
    "OpenAI": ("path", "headers", "body", "read"),
    "Anthropic": ("path", "headers", "body", "read"),
    "Rules": ("faults",),
}
RESULTS = {
    "run": cleargate.Run,
    "drift": DriftReport,
    "status": SuiteStatus,
    "history": History,
    "blame": Blame,
}


def parameters(prefix, function):
    for number, parameter in enumerate(inspect.signature(function).parameters.values()):
        place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"place {number}"
        default = (
            "required" if parameter.default is parameter.empty else f"default {parameter.default!r}"
        )
        yield f"{prefix} {parameter.name}: {place}, {default}"


def keys(prefix, schema, node=None, within=()):
    """Every dotted key that a JSON Schema has."""
    node = schema if node is None else node
    if not isinstance(node, dict):
        return
    if (reference := node.get("$ref")) and reference not in within:
        inner = schema["$defs"][reference.rpartition("/")[2]]
        yield from keys(prefix, schema, inner, (*within, reference))
    for name, inner in node.get("properties", {}).items():
        yield f"{prefix}.{name}"
        yield from keys(f"{prefix}.{name}", schema, inner, within)
    around = [node.get(key, False) for key in ("items", "additionalProperties", "then")]
    for inner in (*around, *node.get("anyOf", ())):
        yield from keys(prefix, schema, inner, within)


def for_plugins():
    for name in plugins.__all__:
        exported = getattr(plugins, name)
        yield f"plugins {name}"
        for attribute in ATTRIBUTES.get(name, ()):
            if hasattr(exported, attribute):
                yield f"plugins {name}.{attribute}"
        for method in OVERRIDDEN.get(name, ()):
            yield from parameters(f"plugins {name}.{method}", getattr(exported, method))
    yield from islice(parameters("plugins Fault", plugins.Fault), 3)


def surface():
    lines = set(for_plugins())
    for name in cleargate.__all__:
        lines.add(f"export {name}")
        if inspect.isfunction(function := getattr(cleargate, name)):
            lines.update(parameters(f"export {name}", function))
    for name, command in commands().items():
        taken = [param for param in command.params if param.param_type_name == "argument"]
        words = [*flags(command), *(f"argument {n}" for n in range(len(taken)))]
        lines.update(" ".join(f"cleargate {name} {word}".split()) for word in ["", *words])
    for name in FLOWS:
        flow = getattr(import_module(f"cleargate.flows.{name}"), name)
        lines.update(parameters(f"flow {flow.name}", flow.fn))
    for route in app.ROUTES:
        lines.update(f"route {method} {route.path}" for method in route.methods - {"HEAD"})
    for file, text in schemas().items():
        lines.update(keys(f"key {file.partition('.')[0]}", json.loads(text)))
    for name, model in RESULTS.items():
        lines.update(keys(f"json {name}", model.model_json_schema(mode="serialization")))
    return sorted(lines)


if __name__ == "__main__":
    print(*surface(), sep="\n")
