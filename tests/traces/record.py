"""Makes `logs/` by running real instrumentation against the stand-in model, all on loopback.

    python -m tests.traces.record FOLDER

It installs the producers into FOLDER, and needs Node.js.
"""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

from cleargate.traces.otlp import attributes_in
from cleargate.traces.protobuf import export_from_protobuf
from tests.servers.loopback import LoopbackServer, Raw
from tests.servers.model import Fault, ModelServer, calls

HERE = Path(__file__).parent
OTEL = "openai httpx opentelemetry-sdk opentelemetry-exporter-otlp-proto-http"
ENVIRONMENTS = {
    "otel": f"{OTEL} opentelemetry-instrumentation-openai-v2==2.4b0 "
    "opentelemetry-util-genai==0.4b0 pydantic-ai-slim[openai]==2.85.0",
    "other": f"{OTEL} opentelemetry-instrumentation-openai==0.62.4 "
    "openinference-instrumentation-openai==0.1.81 langfuse==5.3.0",
    "lite": "litellm==1.115.1",
}
NODE = """ai@7.1.5 @ai-sdk/otel@1.0.185 @ai-sdk/openai@3.0.141 zod @opentelemetry/api
    @opentelemetry/sdk-trace-node @opentelemetry/exporter-trace-otlp-http"""
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
LATEST = {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}
PRODUCERS = {
    "official-no-content": ("otel", "openai_app.py official", {}),
    "official-events": ("otel", "openai_app.py official", {CAPTURE: "true"}),
    "official-with-parent": ("otel", "openai_app.py official with-parent", {CAPTURE: "true"}),
    "official-span-only": ("otel", "openai_app.py official", LATEST | {CAPTURE: "span_only"}),
    "official-event-only": ("otel", "openai_app.py official", LATEST | {CAPTURE: "event_only"}),
    "pydantic-ai": ("otel", "pydantic_app.py", {}),
    "openllmetry": ("other", "openai_app.py openllmetry", {}),
    "openinference": ("other", "openai_app.py openinference", {}),
    "langfuse-spans": ("other", "openai_app.py langfuse", {}),
    "langfuse-with-parent": ("other", "openai_app.py langfuse with-parent", {}),
    "litellm": ("lite", "litellm_app.py litellm.jsonl", {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}),
    "vercel": (None, "vercel_app.mjs", {}),
    "vercel-legacy": (None, "vercel_app.mjs legacy", {}),
}


class Collector(LoopbackServer):
    """Keeps each export as the line that the Collector's file exporter writes."""

    def __init__(self):
        super().__init__()
        self.exports = []

    def handle(self, incoming):
        data = incoming.content
        if incoming.headers.get("content-encoding") == "gzip":
            data = gzip.decompress(data)
        if "json" in incoming.headers.get("content-type", ""):
            self.exports.append(json.loads(data))
        elif incoming.method == "POST":
            self.exports.append(export_from_protobuf(data, of_logs="logs" in incoming.path))
        return Raw(b"", headers={"content-type": "application/x-protobuf"})


def help_desk(request):
    if "Fail" in request.text:
        return Fault(400, "The context is too long.")
    if "order" in request.text and request.messages[-1]["role"] != "tool":
        return calls(("look_up", {"order": 17}))
    text = "It is in Leeds." if "order" in request.text else "We open at nine."
    is_typed = "final_result" in json.dumps(request.body.get("tools"))
    return calls(("final_result", {"text": text})) if is_typed else text


def install(folder):
    shutil.copytree(HERE / "producers", folder, dirs_exist_ok=True)
    uv = Path(sys.executable).with_name("uv")
    for name, packages in ENVIRONMENTS.items():
        if not (folder / name).exists():
            subprocess.run([uv, "venv", "-q", folder / name], check=True)
            install = [uv, "pip", "install", "-q", "--python", folder / name, *packages.split()]
            subprocess.run(install, check=True)
    if not (folder / "node_modules").exists():
        subprocess.run(["npm", "install", "--ignore-scripts", "--prefix", folder, *NODE.split()])


def record(folder, environment, command, variables):
    with ModelServer(help_desk) as model, Collector() as collector:
        variables = variables | {
            "PATH": os.environ["PATH"],
            "DO_NOT_TRACK": "1",
            "OPENAI_BASE_URL": model.url,
            "OPENAI_API_KEY": "none",
            "OTEL_EXPORTER_OTLP_ENDPOINT": collector.origin,
            "OTEL_RESOURCE_ATTRIBUTES": "service.name=desk,service.version=v1",
            "LANGFUSE_BASE_URL": collector.origin,
            "LANGFUSE_PUBLIC_KEY": "none",
            "LANGFUSE_SECRET_KEY": "none",
        }
        program = folder / environment / "bin/python" if environment else "node"
        subprocess.run([program, *command.split()], cwd=folder, env=variables, check=True)
    if not collector.exports:
        written = folder / command.split()[-1]
        lines = written.read_text().splitlines()
        written.unlink()
        return list(map(json.loads, lines))
    return collector.exports


def as_langfuse_exports(exports):
    """Langfuse's server is not run. These are its SDK's spans under its export's field names."""
    for export in exports:
        for scope in (s for spans in export["resourceSpans"] for s in spans["scopeSpans"]):
            for span in scope["spans"]:
                attributes = attributes_in(span).items()
                own = {
                    key.removeprefix("langfuse.observation."): value for key, value in attributes
                }
                times = (int(span[f"{end}TimeUnixNano"]) / 1e9 for end in ("start", "end"))
                start, end = (datetime.fromtimestamp(time, UTC) for time in times)
                yield {
                    "id": span["spanId"],
                    "trace_id": span["traceId"],
                    "parent_observation_id": span.get("parentSpanId", ""),
                    "type": own["type"].upper(),
                    "name": span["name"],
                    "start_time": f"{start:%F %T.%f}",
                    "end_time": f"{end:%F %T.%f}",
                    "level": own.get("level", "DEFAULT"),
                    "status_message": own.get("status_message", ""),
                    "input": own.get("input", ""),
                    "output": own.get("output", ""),
                    "provided_model_name": own.get("model.name", ""),
                    "usage_details": json.loads(own.get("usage_details", "{}")),
                }


def save(name, records):
    """Without stack traces, which name this machine's folders."""
    text = "".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records)
    stack = r'("exception.stacktrace","value":\{"stringValue":|"traceback":)"(?:[^"\\]|\\.)*"'
    (HERE / "logs").mkdir(exist_ok=True)
    (HERE / f"logs/{name}.jsonl").write_text(re.sub(stack, r'\1""', text))


def main(folder):
    install(folder)
    for name, producer in PRODUCERS.items():
        records = record(folder, *producer)
        save(name, records)
        if name == "langfuse-with-parent":
            save("langfuse", as_langfuse_exports(records))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
