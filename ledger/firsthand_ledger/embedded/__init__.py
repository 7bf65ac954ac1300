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

from firsthand_ledger.files import private_folder, socket_folder
from firsthand_proto.errors import UnreachableError
from firsthand_proto.text import split_addresses

_EXIT_SECONDS = 150


class EmbeddedServer:
    def __init__(self, state: Path, authorities: Sequence[str] = ()) -> None:
        self._state = private_folder(state)
        self._authorities = authorities or split_addresses(os.environ.get("FIRSTHAND_TSA", ""))
        self._socket = socket_folder(state) / f"{secrets.token_hex(6)}.grpc"
        self._lock = threading.Lock()
        self._stopped = False
        self._process = self._start()

    @property
    def address(self) -> str:
        return f"unix:{self._socket}"

    def revive(self) -> None:
        """Starts the server again, at the same address, if something killed it."""
        with self._lock:
            if not self._stopped and self._process.poll() is not None:
                self._process.communicate()
                self._process = self._start()

    def stop(self) -> None:
        self.revive()  # or nobody would be left to stop PostgreSQL
        with self._lock:
            if not self._stopped:
                self._stopped = True
                # A forked child may hold the pipe open too, so closing it would not be noticed.
                self._process.communicate(b"\n", _EXIT_SECONDS)

    def _start(self) -> subprocess.Popen[bytes]:
        log = self._state / "server.log"
        with log.open("ab") as errors:
            process = subprocess.Popen(
                # -P and cwd: the working directory may be an agent's, and must not supply modules.
                [sys.executable, "-P", "-m", f"{__name__}.child", self._state, self._socket],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                cwd="/",
                env={
                    **os.environ,
                    "PYTHONPATH": os.pathsep.join(_import_roots()),
                    "FIRSTHAND_TSA": " ".join(self._authorities),
                },
                start_new_session=True,  # Ctrl-C is for the command, which still has a run to close
            )
        assert process.stdout
        try:
            problem = json.loads(process.stdout.readline() or json.dumps(f"see {log}"))
        except BaseException:
            process.communicate(b"\n")
            raise
        if problem:
            process.communicate()
            raise UnreachableError(f"the embedded ledger did not start: {problem}")
        return process


def _import_roots() -> list[str]:
    """The parent's PYTHONPATH, made absolute, since the child starts elsewhere."""
    return [os.path.abspath(entry) for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]
