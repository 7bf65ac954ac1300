"""Lets it be known which runs this process has open, so that no auditor closes one as abandoned.

It tells the ledger every few seconds. It also lists them in a locked file, which speaks for it on this host
while it is suspended or cannot reach the ledger.
"""

import fcntl
import os
import secrets
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import grpc

from firsthand.home import Home
from firsthand.sdk.channel import Servers, bearer, is_passing
from firsthand.sdk.keyring import Identity
from firsthand_ledger.files import private_folder
from firsthand_proto.errors import FirsthandError
from firsthand_proto.v1.conventions import ATTEND_SECONDS
from firsthand_proto.v1.ledger_pb2 import AttendRunsRequest

_FOLDER = "open-runs"
_CALL_SECONDS = 10


class Attendance:
    """A run is attended from `add` until the ledger says that it is closed, or until `close`."""

    def __init__(self, servers: Servers, home: Home) -> None:
        self._servers = servers
        self._path = home.root / _FOLDER / f"{os.getpid()}.{secrets.token_hex(4)}"
        self._openers: dict[str, Identity] = {}
        self._file: BinaryIO | None = None
        self._call: Any = None
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._keep_telling, name="firsthand-attend", daemon=True)
        self._thread.start()

    def add(self, run: str, opener: Identity) -> None:
        """Starts to speak for a run."""
        with self._lock, suppress(OSError):  # a full disk must not stop the run
            self._openers[run] = opener
            if self._file is None:
                private_folder(self._path.parent)
                self._file = self._path.open("wb", buffering=0)
                fcntl.flock(self._file, fcntl.LOCK_EX)
            self._file.write(run.encode())

    def close(self) -> None:
        """Stops speaking for every run."""
        with self._lock:
            self._closed.set()
            if self._call:
                self._call.cancel()
        self._thread.join()
        if self._file:
            self._path.unlink(missing_ok=True)
            self._file.close()

    def _keep_telling(self) -> None:
        while not self._closed.wait(ATTEND_SECONDS):
            with self._lock:
                openers = dict(self._openers)
            for opener in {identity.path: identity for identity in openers.values()}.values():
                request = AttendRunsRequest(runs=[run for run in openers if openers[run].path == opener.path])
                with suppress(FirsthandError, OSError, grpc.FutureCancelledError):
                    self._forget(self._tell(request, opener))

    def _tell(self, request: AttendRunsRequest, opener: Identity) -> list[str]:
        """Returns the runs that are closed."""
        for server in self._servers.attempts(patience=0):
            with self._lock:
                if self._closed.is_set():
                    break
                metadata = bearer(opener.credential.token)
                self._call = server.calls["AttendRuns"].future(request, _CALL_SECONDS, metadata)
            error = self._call.exception()
            if error is None:
                return list(self._call.result().closed)
            if error.code() is grpc.StatusCode.UNAUTHENTICATED:
                opener.reload()
            if not is_passing(error):
                break
        return []

    def _forget(self, closed: list[str]) -> None:
        with self._lock:
            for run in closed:
                self._openers.pop(run, None)
            if closed and self._file:
                self._file.seek(0)
                self._file.write("".join(self._openers).encode())
                self._file.truncate()


def attending_process(home: Home, run: str) -> str | None:
    """The id of a live process on this host that has the run open. It clears away what dead ones left."""
    for path in (home.root / _FOLDER).glob("*"):
        with suppress(FileNotFoundError):
            if run.encode() in _runs_of_the_living(path):
                return path.stem
    return None


def _runs_of_the_living(path: Path) -> bytes:
    with path.open("rb") as file:
        runs = file.read()
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return runs
        if runs:  # an empty one may be about to be locked
            path.unlink()
        return b""
