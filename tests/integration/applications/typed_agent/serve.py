"""That assistant as an endpoint, with OpenTelemetry's real SDK. It prints its port."""

import json
from http.server import BaseHTTPRequestHandler, HTTPServer

from app import agent, answer
from opentelemetry import propagate, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
agent.instrument = True


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        question = json.loads(self.rfile.read(int(self.headers["content-length"])))
        parent = propagate.extract(self.headers)
        with trace.get_tracer("shop").start_as_current_span("ask", parent, trace.SpanKind.SERVER):
            body = answer(question).model_dump_json().encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)


server = HTTPServer(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
