"""OpenTelemetry's spans and events as a record: from OTLP, to model calls, to units."""
