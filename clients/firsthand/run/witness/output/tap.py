"""The tap's process. It sees each program of the run start and end, and taps those that run a model's command.

It stays for as long as any of the run's processes does, also after `firsthand run` has gone, because their
calls would fail without it. A failure with one command must cost no more than that command's evidence.
"""

import contextlib
import json
import os
import resource
import select
import socket
import threading
from typing import Any

from firsthand.run.witness.output import procfs
from firsthand.run.witness.output.command import Command
from firsthand.run.witness.output.jobs import Jobs
from firsthand.run.witness.output.listener import Call, Listener, listener_from

READY = b"!"
_ANSWER_SECONDS = 5.0


class _Witness:
    """The socket to `firsthand run`, which decides what is tapped and stores it."""

    def __init__(self, connection: socket.socket, model_has_replied: int, *, shells_only: bool) -> None:
        self.connection, self._model_has_replied, self._shells_only = (
            connection,
            model_has_replied,
            shells_only,
        )
        self._asking = threading.Lock()

    def may_want(self, pid: int) -> bool:
        """Spares most programs the question."""
        if not select.select([self._model_has_replied], [], [], 0)[0]:
            return False
        return not self._shells_only or procfs.executable(pid).endswith(("sh", "busybox"))

    def wants(self, pid: int) -> bool:
        with self._asking:
            self.tell({"starting": pid})
            while select.select([self.connection], [], [], _ANSWER_SECONDS)[0]:
                answer = json.loads(self.connection.recv(256) or b"null")
                if answer is None or answer["pid"] == pid:  # any other is late, for an earlier question
                    return bool(answer and answer["wanted"])
        return False

    def tell(self, message: dict[str, Any], *descriptors: int) -> None:
        with contextlib.suppress(OSError):
            socket.send_fds(self.connection, [json.dumps(message).encode()], descriptors)

    def report(self, header: dict[str, Any], body: bytes) -> None:
        with open(os.memfd_create("output"), "wb") as memory:
            memory.write(body)
            memory.flush()
            self.tell({"output": header}, memory.fileno())

    def wait_for_end(self, *others: socket.socket) -> bool:
        """False if one of the others has a message first."""
        poller = select.poll()
        poller.register(self.connection, select.POLLRDHUP)
        for other in others:
            poller.register(other, select.POLLIN)
        return all(descriptor == self.connection.fileno() for descriptor, _ in poller.poll())


class _Tap:
    def __init__(self, listener: Listener, witness: _Witness) -> None:
        self._listener, self._witness = listener, witness
        self._commands: set[Command] = set()
        self._jobs = Jobs(listener)

    def serve(self) -> None:
        """Nothing here may wait: a signal can interrupt a call that has not been received yet."""
        for call in self._listener.calls():
            is_taken = False
            with contextlib.suppress(Exception):
                is_taken = self._take_exit(call) if call.is_exit else self._take_start(call)
            if not is_taken:
                self._listener.release(call)

    def report_all(self) -> None:
        for command in self._commands.copy():
            with contextlib.suppress(OSError):
                command.report()

    def _living(self) -> list[Command]:
        return [command for command in self._commands.copy() if command.is_alive]

    def _take_exit(self, call: Call) -> bool:
        for command in self._living():
            if procfs.has_thread(command.pid, call.thread):
                command.hold(call)
                return True
        self._jobs.release(call)
        return True

    def _take_start(self, call: Call) -> bool:
        if not self._witness.may_want(call.thread) or not self._is_the_harnesss(call.thread):
            return False
        threading.Thread(target=self._consider, args=(call,), daemon=False).start()
        return True

    def _is_the_harnesss(self, pid: int) -> bool:
        """What a tapped command starts is a part of it, and an orphan's redirections are its own."""
        tapped = {command.pid for command in self._living()}
        for ancestor in () if pid in tapped else procfs.ancestors(pid):
            if ancestor in tapped or ancestor == self._listener.harness:
                return ancestor not in tapped
        return False

    def _consider(self, start: Call) -> None:
        try:
            if not self._witness.wants(start.thread):
                return
            command = Command(self._listener, start, self._witness.report)
            command.tap()
            for other in self._living():
                command.note_sharing(other)
            self._commands.add(command)
        finally:
            self._listener.release(start)
        try:
            command.follow()
        finally:
            self._commands.discard(command)


def main(to_starter: int, to_witness: int, model_has_replied: int, shells_only: int) -> None:
    """The first three are descriptors."""
    starter, connection = socket.socket(fileno=to_starter), socket.socket(fileno=to_witness)
    witness = _Witness(connection, model_has_replied, shells_only=bool(shells_only))
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    starter.send(READY)
    if witness.wait_for_end(starter):
        return
    try:
        listener = listener_from(starter)
    except OSError as error:
        witness.tell({"refused": error.errno})
        return
    tap = _Tap(listener, witness)
    threading.Thread(target=tap.serve, daemon=True).start()
    witness.wait_for_end()
    tap.report_all()
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_WR)
    listener.is_unused()
