"""Firsthand's SDK. What `__all__` names is public, and the modules that define it are not."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from firsthand.auditing.results import AuditResult, VerifyResult
    from firsthand.library import audit, verify
    from firsthand.origin.recorder import Lineage
    from firsthand.sdk.client import Client, connect
    from firsthand.sdk.run import AsyncRun, Run, open_async_run, open_run
    from firsthand.sdk.spool import SpoolFullError
    from firsthand.sdk.telemetry import span_processor
    from firsthand_proto.errors import FirsthandError, FormatError, RefusedError, UnreachableError
    from firsthand_proto.events import Event

__all__ = [
    "AsyncRun",
    "AuditResult",
    "Client",
    "Event",
    "FirsthandError",
    "FormatError",
    "Lineage",
    "RefusedError",
    "Run",
    "SpoolFullError",
    "UnreachableError",
    "VerifyResult",
    "audit",
    "connect",
    "open_async_run",
    "open_run",
    "span_processor",
    "verify",
]

# Loaded on first use: every command, and every adapter inside a harness, imports this package first.
_DEFINED_IN = {
    "firsthand.library": ("audit", "verify"),
    "firsthand.auditing.results": ("AuditResult", "VerifyResult"),
    "firsthand.origin.recorder": ("Lineage",),
    "firsthand.sdk.client": ("Client", "connect"),
    "firsthand.sdk.run": ("AsyncRun", "Run", "open_async_run", "open_run"),
    "firsthand.sdk.telemetry": ("span_processor",),
    "firsthand.sdk.spool": ("SpoolFullError",),
    "firsthand_proto.errors": ("FirsthandError", "FormatError", "RefusedError", "UnreachableError"),
    "firsthand_proto.events": ("Event",),
}

if not TYPE_CHECKING:  # or a type checker would accept any misspelled name

    def __getattr__(name: str) -> object:
        for module, names in _DEFINED_IN.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module 'firsthand' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
