"""OpenTelemetry, in a file."""
