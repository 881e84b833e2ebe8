"""Tracks the current run and step for the log, and records spans when tracing is on.

A span carries names, ids and counts. It never carries a prompt, a reply or a tool's arguments.
"""

import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Attributes = Mapping[str, Any]

work: ContextVar[tuple[str | None, str | None]] = ContextVar("work", default=(None, None))
tracers: list[Any] = []  # one, or none: OpenTelemetry is not even imported unless it is wanted


@contextmanager
def working_on(run_id: str | None, step: str | None, name: str, attributes: Attributes) -> Iterator[None]:
    """A run's id is its trace's id, so the spans of every worker join up with nothing passed between them."""
    token = work.set((run_id, step))
    try:
        with span(name, {"forge.run_id": run_id or "", "forge.step": step or "", **attributes}, trace_of=run_id):
            yield
    finally:
        work.reset(token)


@contextmanager
def span(
    name: str, attributes: Attributes, *, client: bool = False, trace_of: str | None = None
) -> Iterator[Callable[[Attributes], None]]:
    """Yields a function that adds attributes to the span."""
    if not tracers:
        yield lambda more: None
        return
    from opentelemetry import trace

    parent = None
    if trace_of:
        number = uuid.UUID(trace_of).int
        root = trace.SpanContext(number, number >> 64, is_remote=True, trace_flags=trace.TraceFlags(1))
        parent = trace.set_span_in_context(trace.NonRecordingSpan(root))
    kind = trace.SpanKind.CLIENT if client else trace.SpanKind.INTERNAL
    with tracers[0].start_as_current_span(
        name, parent, kind, attributes, record_exception=False, set_status_on_exception=False
    ) as made:
        try:
            yield made.set_attributes
        except Exception as error:  # its message may quote a model or a repository
            made.set_attribute("error.type", type(error).__name__)
            made.set_status(trace.StatusCode.ERROR)
            raise
