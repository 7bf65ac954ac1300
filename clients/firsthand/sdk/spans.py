"""Gives each of a service's runs the OpenTelemetry spans that were started inside it.

An exporter has one endpoint for a whole process, and at a gateway each run has its own.
"""

import logging
import threading
from collections.abc import Callable, Sequence

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from firsthand.sdk.run import Run, current_run
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import SESSION_ATTRIBUTE

log = logging.getLogger("firsthand")

_MOST_WAITING = 64
_BATCH_BYTES = 8 << 20
_PARENT_IS_REMOTE = 0x300


class RunSpans(SpanProcessor):
    """A span is its parent's run's, unless it starts inside a `with` of its own."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._batches: dict[Run, _Batch] = {}
        self._open: dict[int, Run] = {}  # by the span's id

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        span_id = span.get_span_context().span_id
        with self._lock:
            run = current_run.get() or self._open.get(span.parent.span_id if span.parent else 0)
            if run is None or run._closed:
                return
            if run not in self._batches:
                self._batches[run] = _Batch(run._sink.export)
                run._before_closing.append(lambda: self._finish(run))
            self._batches[run].ids.add(span_id.to_bytes(8))
            self._open[span_id] = run
        if run._sink.session:
            span.set_attribute(SESSION_ATTRIBUTE, run._sink.session)

    def on_end(self, span: ReadableSpan) -> None:
        with self._lock:
            run = self._open.pop(span.context.span_id, None)
            batch = self._batches.get(run) if run else None
        if batch:
            batch.add(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        for batch in list(self._batches.values()):
            batch.send()
        return True

    def _finish(self, run: Run) -> None:
        with self._lock:
            batch = self._batches.pop(run)
        batch.send()


class _Batch:
    """One run's spans that have ended and are not sent yet."""

    def __init__(self, export: Callable[[bytes], None]) -> None:
        self.ids: set[bytes] = set()
        self._export = export
        self._waiting: list[ReadableSpan] = []
        self._lock = threading.Lock()

    def add(self, span: ReadableSpan) -> None:
        with self._lock:
            self._waiting.append(span)
        if len(self._waiting) >= _MOST_WAITING:
            self.send()

    def send(self) -> None:
        """Telemetry must not fail a task. The run itself notes that something was lost."""
        with self._lock:
            spans, self._waiting = self._waiting, []
            try:
                self._send(spans)
            except FirsthandError as error:
                log.warning("firsthand: %d spans were not sent, since %s", len(spans), error)

    def _send(self, spans: Sequence[ReadableSpan]) -> None:
        export = encode_spans(spans)
        if len(spans) > 1 and export.ByteSize() > _BATCH_BYTES:
            self._send(spans[: len(spans) // 2])
            self._send(spans[len(spans) // 2 :])
            return
        for scope in (scope for resource in export.resource_spans for scope in resource.scope_spans):
            for span in scope.spans:
                if span.parent_span_id not in self.ids:  # so an audit will not miss it
                    span.flags |= _PARENT_IS_REMOTE
        if spans:
            self._export(export.SerializeToString())
