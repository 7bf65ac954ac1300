"""The embedded ledger: a private cluster, and a server that lives as long as the command that needs it.

The server is a child process. It notices when its parent dies, however that happens, and the last one
to leave stops PostgreSQL. This module is the parent's side, and imports nothing heavy.
"""

import json
import os
import secrets
import subprocess
import sys
import threading
from collections.abc import Sequence
from pathlib import Path

from firsthand_ledger.files import own_folder, private_folder, socket_folder
from firsthand_proto.errors import UnreachableError

_EXIT_SECONDS = 150


class EmbeddedServer:
    """It makes the ledger if there is none. Without `wait` it returns while the server is still starting."""

    _process: subprocess.Popen[bytes]
    _is_starting: bool

    def __init__(self, state: Path, authorities: Sequence[str] = (), *, wait: bool = True) -> None:
        self._state = private_folder(state)
        self._authorities = " ".join(authorities) or os.environ.get("FIRSTHAND_TSA", "")
        # Made now: a sandbox that starts before the server does can hide only a folder that exists.
        self._socket = own_folder(socket_folder(state)) / f"{secrets.token_hex(6)}.grpc"
        self._lock = threading.Lock()
        self._stopped = False
        self._problem: str | None = None
        self._log = self._state / "server.log"
        self._launch()
        if wait:
            try:
                self.wait()
            except BaseException:
                self.stop()
                raise

    @property
    def address(self) -> str:
        return f"unix:{self._socket}"

    def wait(self) -> None:
        """Returns once the server has started, or raises the reason why it did not."""
        with self._lock:
            self._hear()
            if self._problem:
                raise UnreachableError(f"the embedded ledger did not start: {self._problem}")

    def revive(self) -> None:
        """Starts the server again, at the same address, if something killed it."""
        with self._lock:
            self._hear()
            if not self._stopped and self._process.poll() is not None:
                self._process.communicate()
                self._launch()
        self.wait()

    def stop(self) -> None:
        """Returns once the server is gone, and PostgreSQL too unless another command needs it."""
        if not self._is_starting and not self._problem:
            self.revive()  # or nobody would be left to stop PostgreSQL
        with self._lock:
            if not self._stopped and self._process.returncode is None:
                # A forked child may hold the pipe open too, so closing it would not be noticed.
                self._process.communicate(b"\n", _EXIT_SECONDS)
            self._stopped, self._is_starting = True, False

    def _hear(self) -> None:
        if self._is_starting:
            assert self._process.stdout
            self._problem = json.loads(self._process.stdout.readline() or json.dumps(f"see {self._log}"))
            self._is_starting = False
            if self._problem:
                self._process.communicate()

    def _launch(self) -> None:
        self._is_starting = True
        with self._log.open("ab") as errors:
            self._process = subprocess.Popen(
                # -P and cwd: the working directory may be an agent's, and must not supply modules.
                [sys.executable, "-P", "-m", f"{__name__}.child", self._state, self._socket],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd="/",
                env={
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(_import_roots()),
                    "FIRSTHAND_TSA": self._authorities,
                },
                start_new_session=True,  # Ctrl-C is for the command, which still has a run to close
            )


def _import_roots() -> list[str]:
    """The parent's PYTHONPATH, made absolute, since the child starts elsewhere."""
    return [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
