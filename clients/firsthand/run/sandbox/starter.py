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
import struct
import sys
import time
from typing import Any, NoReturn

_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36
_SET_MODE_FILTER = 1
_WITH_LISTENER = 8 | 32  # and only a fatal signal interrupts a call that the listener has received
_FLUSH_SECONDS = 0.3  # a child that is only flushing its output gets a moment to end by itself
_TERM_SECONDS, _KILL_SECONDS = 1.0, 5.0


class Control:
    def __init__(self, descriptor: int) -> None:
        self.socket = socket.socket(fileno=descriptor)
        self.socket.set_inheritable(False)
        self.buffer = b""
        self.is_gone = False
        # It comes this way so that the wrappers never hold it, since they can outlive the run.
        self.stderr = socket.recv_fds(self.socket, 1, 1)[1][0]

    def receive(self) -> dict[str, Any] | None:
        """The next message, or None once the supervisor is gone."""
        while b"\n" not in self.buffer:
            try:
                data = self.socket.recv(1 << 16)
            except ConnectionError:
                data = b""
            if not data:
                self.is_gone = True
                return None
            self.buffer += data
        line, _, self.buffer = self.buffer.partition(b"\n")
        message: dict[str, Any] = json.loads(line)
        return message

    def send(self, **message: object) -> None:
        with contextlib.suppress(ConnectionError):
            self.socket.sendall(json.dumps(message).encode() + b"\n")

    def hand_out_socket(self, family: int) -> None:
        """Makes a socket in the sandbox's network, for the supervisor to listen or connect with."""
        try:
            with socket.socket(family) as made:
                socket.send_fds(self.socket, [b'{"socket": 0}\n'], [made.fileno()])
        except OSError as error:
            self.send(socket=error.errno)

    def plan(self) -> dict[str, Any] | None:
        """The supervisor sends it once it listens on the sandbox's ports."""
        while (message := self.receive()) and "socket" in message:
            self.hand_out_socket(message["socket"])
        return message


def prctl(option: int, value: int) -> None:
    with contextlib.suppress(ImportError):  # some builds of Python have no ctypes
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


def install_tap(tap: dict[str, Any]) -> None:
    """Once the tap is ready, installs its filter and sends it the listener, or else the error."""
    import ctypes

    with socket.socket(fileno=tap["socket"]) as channel:
        if channel.recv(1) != b"!":
            return
        rules = bytes.fromhex(tap["rules"])
        instructions = ctypes.create_string_buffer(rules)
        program = struct.pack("HP", len(rules) // 8, ctypes.addressof(instructions))
        syscall = ctypes.CDLL(None, use_errno=True).syscall
        listener = syscall(tap["seccomp"], _SET_MODE_FILTER, _WITH_LISTENER, program)
        if listener < 0:
            channel.send(str(ctypes.get_errno()).encode())
        else:
            socket.send_fds(channel, [b"0"], [listener])
            os.close(listener)


def become_harness(plan: dict[str, Any], stderr: int, go: int) -> NoReturn:
    os.read(go, 1)
    if plan["tap"]:
        install_tap(plan["tap"])
    os.dup2(stderr, 2)
    os.close(stderr)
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


def start(plan: dict[str, Any], stderr: int) -> int:
    go, ready = os.pipe()
    harness = os.fork()
    if harness == 0:
        become_harness(plan, stderr, go)
    os.close(stderr)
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


def send_signal(pid: int, number: int, *, group: bool = False) -> None:
    """Once the tracer is dead, the calls that it watched fail. kill() is one of them."""
    try:
        (os.killpg if group else os.kill)(pid, number)
    except OSError as error:
        if error.errno != errno.ENOSYS:
            raise
        descriptor = os.pidfd_open(pid)
        signal.pidfd_send_signal(descriptor, number)
        os.close(descriptor)


def obey(order: dict[str, Any], control: Control, harness: int) -> None:
    if "socket" in order:
        control.hand_out_socket(order["socket"])
        return
    if order.get("foreground"):
        give_terminal(harness)
    with contextlib.suppress(ProcessLookupError, PermissionError):
        send_signal(harness, order["signal"], group=order["group"])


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
            obey(order, control, harness)
        else:  # the supervisor is gone, and nothing may go on unwitnessed
            obey({"signal": signal.SIGKILL, "group": True}, control, harness)
            sources = [woken]


def children() -> dict[int, str]:
    """Their ids and names. Every orphan becomes a child of this process."""
    found = {}
    with contextlib.suppress(OSError):
        # Opened as a plain file would be: once the tracer is dead, the calls that it watched fail.
        proc = os.open("/proc", os.O_RDONLY)
        names = os.listdir(proc)
        os.close(proc)
        for pid in filter(str.isdigit, names):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as stat:
                name, _, rest = stat.read().partition(b"(")[2].rpartition(b")")
                if int(rest.split()[1]) == os.getpid():
                    found[int(pid)] = name.decode(errors="replace")
    return found


def all_end_within(seconds: float, number: int | None = None) -> bool:
    """Waits for the orphans, having sent each the signal `number`."""
    deadline = time.monotonic() + seconds
    told: set[int] = set()
    while time.monotonic() < deadline:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return True
        for pid in set(children() if number else ()) - told:
            told.add(pid)
            with contextlib.suppress(OSError):
                send_signal(pid, number or 0)
        time.sleep(0.02)
    return False


def see_to_orphans(control: Control, *, sandboxed: bool) -> None:
    """Names what the harness left behind. It ends with the sandbox, or if the witnesses have failed."""
    left = {} if all_end_within(_FLUSH_SECONDS) else children()
    must_end = sandboxed or control.is_gone
    control.send(left=sorted(left.values()))
    if must_end and not all_end_within(_TERM_SECONDS, signal.SIGTERM):
        all_end_within(_KILL_SECONDS, signal.SIGKILL)


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTTOU):
        signal.signal(number, signal.SIG_IGN)
    control = Control(int(sys.argv[1]))
    plan = control.plan()
    if plan is None:
        return
    for descriptor in plan["close"]:
        os.close(descriptor)
    if plan["witnessed"]:
        prctl(_PR_SET_CHILD_SUBREAPER, 1)
    harness = start(plan, control.stderr)
    control.send(started=True)
    control.send(ended=watch(control, harness))
    see_to_orphans(control, sandboxed=plan["sandboxed"])


if __name__ == "__main__":
    main()
