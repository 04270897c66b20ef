"""Prints the one span of an OTLP export request, as OpenTelemetry's generated classes read it."""

import json
import sys
import time
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

[batch] = ExportTraceServiceRequest.FromString(Path(sys.argv[1]).read_bytes()).resource_spans
[span] = batch.scope_spans[0].spans
summary = {
    "service": next(it.value.string_value for it in batch.resource.attributes if it.key == "service.name"),
    "trace": span.trace_id.hex(),
    "parent": span.parent_span_id.hex(),
    "state": span.trace_state,
    "name": span.name,
    "kind": span.SpanKind.Name(span.kind),
    "is_recent": time.time_ns() - 3600 * 10**9 < span.start_time_unix_nano < span.end_time_unix_nano < time.time_ns(),
    "attributes": {it.key: getattr(it.value, it.value.WhichOneof("value")) for it in span.attributes},
}
print(json.dumps(summary))
