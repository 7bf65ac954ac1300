"""Firsthand's SDK. What `__all__` names is public; every module beneath is not.

with firsthand.open_run("nightly") as run:
    run.emit("note", {"tests": "started"})
"""

from firsthand.sdk.client import Client, connect
from firsthand.sdk.run import AsyncRun, Run, open_async_run, open_run
from firsthand.sdk.spool import SpoolFullError
from firsthand_proto.errors import FirsthandError, FormatError, RefusedError, UnreachableError
from firsthand_proto.events import Event

__all__ = [
    "AsyncRun",
    "Client",
    "Event",
    "FirsthandError",
    "FormatError",
    "RefusedError",
    "Run",
    "SpoolFullError",
    "UnreachableError",
    "connect",
    "open_async_run",
    "open_run",
]
