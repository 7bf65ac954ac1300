"""The harness's parent: the first process in the sandbox, or a plain child without one.

It runs as a script under `python -I -S`, so it imports only the standard library. It exists because
bubblewrap and strace hide what a caller needs: they turn death by signal into an exit code, say nothing
of a stop, and strace waits for every background child. Its one argument is the descriptor of a socket
to the supervisor, on which both sides write JSON lines.
"""

import contextlib
import errno
import json
import os
import select
import signal
import socket
import sys
import time
from typing import Any, NoReturn

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
# A child that is only flushing its output gets a moment to end by itself.
_FAREWELL = ((0, 0.2), (signal.SIGTERM, 1.0), (signal.SIGKILL, 5.0))


class Control:
    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.socket.set_inheritable(False)
        self.buffer = b""

    def receive(self) -> dict[str, Any] | None:
        """The next message, or None once the supervisor is gone."""
        while b"\n" not in self.buffer:
            try:
                data = self.socket.recv(1 << 16)
            except ConnectionError:
                return None
            if not data:
                return None
            self.buffer += data
        line, _, self.buffer = self.buffer.partition(b"\n")
        message: dict[str, Any] = json.loads(line)
        return message

    def send(self, **message: object) -> None:
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def hand_out_listeners(self, port: int) -> None:
        """Listens on the sandbox's loopback. The supervisor, outside, accepts the connections."""
        for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
            try:
                listener = socket.create_server((host, port), family=family, backlog=1024)
            except OSError as error:
                if family == socket.AF_INET:
                    sys.exit(f"cannot listen on port {port} in the sandbox: {os.strerror(error.errno or 0)}")
                continue
            with listener:
                socket.send_fds(self.socket, [b"\n"], [listener.fileno()])


def prctl(option: int, value: int) -> None:
    with contextlib.suppress(ImportError):  # some builds of Python have no ctypes
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def become_harness(plan: dict[str, Any], go: int) -> NoReturn:
    os.read(go, 1)
    os.dup2(plan["stderr"], 2)
    os.close(plan["stderr"])
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_IGN if number in plan["ignored"] else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    argv, env = plan["argv"], plan["env"]
    try:
        try:
            os.execvpe(argv[0], argv, env)
        except OSError as error:
            if error.errno != errno.ENOEXEC:
                raise
            os.execve("/bin/sh", ["sh", "-c", 'exec "$@"', "sh", *argv], env)  # a script with no #! line
    except (OSError, ValueError) as error:
        missing = isinstance(error, FileNotFoundError)
        reason = "command not found" if missing else getattr(error, "strerror", error)
        os.write(2, f"firsthand: cannot run {argv[0]!r}: {reason}\n".encode(errors="replace"))
        os._exit(127 if missing else 126)


def start(plan: dict[str, Any]) -> int:
    go, ready = os.pipe()
    harness = os.fork()
    if harness == 0:
        become_harness(plan, go)
    os.close(plan["stderr"])
    # A group of its own, or the harness's `kill(0, …)` would reach the witnesses.
    os.setpgid(harness, harness)
    if plan["sandboxed"]:
        prctl(_PR_SET_DUMPABLE, 0)  # the harness can no longer read this process's memory or descriptors
    if plan["foreground"]:
        give_terminal(harness)
    os.write(ready, b"!")
    return harness


def give_terminal(harness: int) -> None:
    with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        os.tcsetpgrp(terminal.fileno(), harness)


def obey(order: dict[str, Any], harness: int) -> None:
    if order.get("foreground"):
        give_terminal(harness)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        (os.killpg if order["group"] else os.kill)(harness, order["signal"])


def watch(control: Control, harness: int) -> int:
    """Relays signals and stops until the harness ends, and returns its status."""
    woken, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    sources = [woken, control.socket.fileno()]
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG | os.WUNTRACED)
        if pid == harness and not os.WIFSTOPPED(status):
            return os.waitstatus_to_exitcode(status)
        if pid == harness:
            control.send(stopped=os.WSTOPSIG(status))
        if pid:
            continue
        if b"\n" not in control.buffer and woken in select.select(sources, [], [])[0]:
            os.read(woken, 4096)
        elif order := control.receive():
            obey(order, harness)
        else:  # the supervisor is gone, and nothing may go on unwitnessed
            obey({"signal": signal.SIGKILL, "group": True}, harness)
            sources = [woken]


def children() -> list[int]:
    found = []
    with contextlib.suppress(OSError):
        # Opened as a plain file would be: once the tracer is dead, the calls that it watched fail.
        proc = os.open("/proc", os.O_RDONLY)
        names = os.listdir(proc)
        os.close(proc)
        for pid in filter(str.isdigit, names):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(pid))
    return found


def end_what_is_left() -> None:
    """Ends the orphans, which all become children of this process. strace would wait for them."""
    for number, patience in _FAREWELL:
        deadline = time.monotonic() + patience
        told: set[int] = set()
        while time.monotonic() < deadline:
            try:
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            except ChildProcessError:
                return
            for pid in set(children() if number else ()) - told:
                told.add(pid)
                with contextlib.suppress(OSError):
                    os.kill(pid, number)
            time.sleep(0.02)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTTOU):
        signal.signal(number, signal.SIG_IGN)
    control = Control(int(sys.argv[1]))
    plan = control.receive()
    if plan is None:
        return
    for descriptor in plan["close"]:
        os.close(descriptor)
    for port in plan["ports"]:
        control.hand_out_listeners(port)
    if plan["witnessed"]:
        prctl(_PR_SET_CHILD_SUBREAPER, 1)
    harness = start(plan)
    control.send(started=True)
    control.send(ended=watch(control, harness))
    if plan["witnessed"]:
        end_what_is_left()


if __name__ == "__main__":
    main()
