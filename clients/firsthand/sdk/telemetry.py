"""The part of the SDK that needs OpenTelemetry, which the rest of it must load without."""

from typing import TYPE_CHECKING

from firsthand_proto.errors import FirsthandError

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import SpanProcessor


def span_processor() -> "SpanProcessor":
    """For OpenTelemetry's tracer provider: sends each span to the run inside whose `with` it was started."""
    try:
        from firsthand.sdk.spans import RunSpans
    except ImportError as error:
        raise FirsthandError(
            f"span_processor() needs `pip install firsthand[opentelemetry]`: {error}"
        ) from error
    return RunSpans()
