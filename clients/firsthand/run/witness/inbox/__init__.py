"""Where an agent reports its own steps: over HTTP or gRPC, as events or as OpenTelemetry."""
