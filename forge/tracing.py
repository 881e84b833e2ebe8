"""Exports traces over OTLP, if OpenTelemetry's own variables name an endpoint."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from common import telemetry


@contextmanager
def exporting_traces() -> Iterator[None]:
    if not (os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        yield
        return
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider(resource=Resource.create({"service.name": os.environ.get("OTEL_SERVICE_NAME", "forge")}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    telemetry.tracers.append(provider.get_tracer("forge"))
    try:
        yield
    finally:
        telemetry.tracers.clear()
        provider.shutdown()
