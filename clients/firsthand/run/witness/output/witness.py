"""Starts the tap, tells it which programs run the model's commands, and stores what they printed."""

import contextlib
import errno
import json
import os
import socket
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from firsthand.run.witness.output import procfs
from firsthand.run.witness.output.asked import AskedCommands
from firsthand.run.witness.output.listener import listener_from
from firsthand_proto import output as events
from firsthand_proto.errors import FirsthandError
from firsthand_proto.payloads import Appender, BodyWriter, to_json
from firsthand_reconciler.description.harness import Description

_PACKAGES = str(Path(__file__).parents[4])
_BOOT = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from firsthand.run.witness.output.tap import main; main(*map(int, sys.argv[2:]))"
)
_LAST_REPORTS_SECONDS = 30
_SWITCHED_OFF = "the run was started with --no-tap"
_UNSUPPORTED = "witnessing outputs needs libseccomp and a 64-bit x86, ARM or RISC-V processor"
_REFUSALS = {
    errno.EBUSY: "another program already listens to this run's system calls",
    errno.EINVAL: "witnessing outputs needs Linux 5.19 or later",
}


class OutputWitness:
    """`firsthand.run.sandbox.supervise` starts and finishes it."""

    def __init__(
        self, chain: Appender, bodies: BodyWriter, described: Description, *, is_off: bool = False
    ) -> None:
        """`bodies` writes to `chain`, which is the environment's."""
        self._chain, self._bodies, self._described = chain, bodies, described
        self._asked = AskedCommands(described)
        self._model_has_replied = os.eventfd(0)
        weakref.finalize(self, os.close, self._model_has_replied)  # the proxy may outlast `finish`
        self._connection, self._taps_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._from_starter, self._starters_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._from_starter.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        self._is_finishing = False
        self._stored = threading.Event()
        self._serving: threading.Thread | None = None
        self._problem = _SWITCHED_OFF if is_off else None

    def hear(self, reply: object, path: str, headers: Mapping[str, str], piece: bytes) -> None:
        """Called by the proxy with each piece of a reply, before the harness gets it."""
        if self._problem is None:
            self._asked.hear(reply, path, headers, piece)
            os.eventfd_write(self._model_has_replied, 1)

    def start(self, tap_filter: dict[str, Any] | None) -> dict[str, Any] | None:
        """Returns what the starter needs, if there is a tap. It gets ready while the tracer and the sandbox do."""
        with self._taps_end:
            if tap_filter is None:
                self._problem = self._problem or _UNSUPPORTED
            if tap_filter is None or self._problem:
                return None
            self._serving = threading.Thread(
                target=self._serve, args=(self._spawn(),), name="firsthand-output", daemon=True
            )
        self._serving.start()
        return tap_filter | {"socket": self._starters_end.fileno()}

    def finish(self) -> None:
        """Stores what commands that are still running have printed. Call it before the chain is ended."""
        self._is_finishing = True
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        if self._serving and not self._stored.wait(_LAST_REPORTS_SECONDS):
            self._problem = "the tap did not hand over the last outputs"
        if self._problem:
            with contextlib.suppress(FirsthandError):
                self._chain.append(events.UNTAPPED, to_json({"v": events.FORMAT, "reason": self._problem}))
        for end in (self._connection, self._from_starter, self._starters_end):
            end.close()

    def _spawn(self) -> subprocess.Popen[bytes]:
        passed = (self._from_starter.fileno(), self._taps_end.fileno(), self._model_has_replied)
        shells_only = int(self._described.program is not None)
        return subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _BOOT, _PACKAGES, *map(str, (*passed, shells_only))],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
            pass_fds=passed,
            start_new_session=True,
        )

    def _serve(self, tap: subprocess.Popen[bytes]) -> None:
        with contextlib.suppress(OSError):
            while (received := socket.recv_fds(self._connection, 1 << 16, 1))[0]:
                self._attend(json.loads(received[0]), received[1])
        has_died = not self._is_finishing and self._problem is None
        if has_died:
            self._problem = "the tap ended before the run did"
        self._stored.set()
        if has_died:
            self._stand_in()
        tap.wait()

    def _attend(self, message: dict[str, Any], descriptors: list[int]) -> None:
        if "starting" in message:
            answer = {"pid": message["starting"], "wanted": self._is_wanted(message["starting"])}
            with contextlib.suppress(OSError):
                self._connection.send(to_json(answer))
        elif "refused" in message:
            self._problem = _REFUSALS.get(message["refused"], "the kernel refused the tap's filter")
        for descriptor in descriptors:
            with open(descriptor, "rb") as body, contextlib.suppress(FirsthandError):
                body.seek(0)
                self._bodies.append(events.OUTPUT, {"v": events.FORMAT, **message["output"]}, body.read())

    def _is_wanted(self, pid: int) -> bool:
        try:
            return self._asked.take(procfs.arguments(pid), procfs.executable(pid))
        except Exception:  # the program is waiting for an answer, whatever was wrong with a reply
            return False

    def _stand_in(self) -> None:
        """Keeps the starter from installing the filter, or else lets every call go on."""
        with contextlib.suppress(OSError):
            self._from_starter.send(b"-")
            listener = listener_from(self._from_starter)
            for call in listener.calls():
                listener.release(call)
