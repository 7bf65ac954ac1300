"""Measures what tracing and the sandbox add to the time that a harness's work takes."""
