"""OpenTelemetry's protobuf, as the JSON that its Collector would write for it."""

from base64 import b64decode
from typing import Any

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

_IDS = ("traceId", "spanId", "parentSpanId")


def export_from_protobuf(data: bytes, *, of_logs: bool) -> dict[str, Any]:
    """Returns the export. Raises ValueError if the bytes are not one."""
    request = ExportLogsServiceRequest() if of_logs else ExportTraceServiceRequest()
    try:
        request.ParseFromString(data)
    except DecodeError as error:
        raise ValueError(str(error)) from None
    export = MessageToDict(request, use_integers_for_enums=True)
    _spell_ids_in_hex(export)
    return export


def _spell_ids_in_hex(value: Any) -> None:
    """Changes the ids in place. OTLP's JSON has them in hex, and protobuf's own in base64."""
    if isinstance(value, dict):
        value.update({name: b64decode(value[name]).hex() for name in _IDS if name in value})
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            _spell_ids_in_hex(item)
