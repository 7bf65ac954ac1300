"""Runs a harness inside the sandbox and under the environment witness, and stands in for it meanwhile.

    firsthand ─► bwrap (a short /proc) ─► strace ─► bwrap (the sandbox) ─► starter ─► harness

Either wrapper may be absent. They are in a process group that no terminal signals, so a signal reaches
the harness once: from the terminal, or through this module and the starter.
"""

import asyncio
import contextlib
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from firsthand.run.sandbox.bridge import Bridge
from firsthand.run.sandbox.bubblewrap import Sandbox
from firsthand.run.sandbox.control import Control
from firsthand.run.sandbox.seccomp import terminal_filter
from firsthand.run.sandbox.support import program, working_tracer
from firsthand.run.sandbox.tap_filter import tap_filter
from firsthand.run.sandbox.terminal import Terminal, disposition
from firsthand.run.sandbox.tracer import Tracer, complaint
from firsthand.run.witness.environment import EnvironmentWitness
from firsthand.run.witness.output.witness import OutputWitness
from firsthand_proto.errors import FirsthandError

_STARTER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("starter.py")))
# A terminal sends these to a whole job; the others are meant for one process.
_FOR_THE_GROUP = (
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGHUP,
    signal.SIGWINCH,
    signal.SIGTSTP,
    signal.SIGCONT,
)
_FORWARDED = (*_FOR_THE_GROUP, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM)
_STARTER_NEEDS = ("LD_LIBRARY_PATH", "LANG", "LC_ALL", "LC_CTYPE")
_FIXED_ZONE = {"TZ": "UTC0"}  # or strace looks at /etc/localtime twice a line, while the harness waits
_WRAPPERS_END_SECONDS = 10


class _NotStartedError(FirsthandError):
    pass


async def supervise(
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path,
    sandbox: Sandbox | None = None,
    witness: EnvironmentWitness | None = None,
    bridge: Bridge | None = None,
    left: list[str] | None = None,
    outputs: OutputWitness | None = None,
) -> int:
    """Returns the harness's exit code, or minus the signal that killed it. Ends the witness's chain.

    The programs that outlived the harness are added to `left`. They go on only if there is no sandbox.
    """
    if sandbox and os.geteuid() == 0:  # root's tar would try to give files away, which it no longer may
        env = {"TAR_OPTIONS": "--no-same-owner", **env}
    job = _Job(
        list(argv), dict(env), cwd, sandbox, witness, bridge or Bridge(sandbox.ports if sandbox else {})
    )
    with job.signals_forwarded():
        try:
            if outputs:
                job.tap = outputs.start(tap_filter())
            if witness:
                await asyncio.to_thread(witness.start, _STARTER, sandbox.sockets if sandbox else None)
            return await job.run()
        finally:
            job.terminal.close()
            if outputs:
                await asyncio.to_thread(outputs.finish)
            if witness:
                with _trace_discarded_after(witness) if job.is_outlived else contextlib.nullcontext():
                    await asyncio.to_thread(witness.finish)
            if left is not None:
                left += job.left


class _Job:
    def __init__(
        self,
        argv: list[str],
        env: dict[str, str],
        cwd: Path,
        sandbox: Sandbox | None,
        witness: EnvironmentWitness | None,
        bridge: Bridge,
    ) -> None:
        self._argv, self._env, self._cwd = argv, env, cwd
        self._sandbox, self._witness, self._bridge = sandbox, witness, bridge
        self._ignored = [number for number in _FORWARDED if signal.getsignal(number) is signal.SIG_IGN]
        self._control: Control | None = None  # set while the harness runs
        self._early: list[int] = []
        self._stop_was_forwarded = self._is_stopped = False
        self.terminal = Terminal()
        self.left: list[str] = []
        self.tap: dict[str, Any] | None = None  # what the starter needs in order to install it

    @property
    def is_outlived(self) -> bool:
        return bool(self.left) and self._sandbox is None

    @contextlib.contextmanager
    def signals_forwarded(self) -> Iterator[None]:
        loop = asyncio.get_running_loop()
        earlier = {number: signal.getsignal(number) for number in _FORWARDED if number not in self._ignored}
        for number in earlier:
            loop.add_signal_handler(number, self._forward, number)
        try:
            yield
        finally:
            for number, handler in earlier.items():
                loop.remove_signal_handler(number)
                signal.signal(number, handler)

    async def run(self) -> int:
        for options in self._sandbox.attempts() if self._sandbox else [[]]:
            try:
                return await self._attempt(options)
            except _NotStartedError as error:
                failure = error
        raise failure

    async def _attempt(self, options: list[str]) -> int:
        with contextlib.closing(Control()) as control, tempfile.TemporaryFile() as complaints:
            with control.theirs:
                wrappers, plan = self._spawn(options, control.theirs.fileno(), complaints)
            ended = _end_of(wrappers)
            ended.add_done_callback(lambda _: control.hang_up())
            try:
                status = await self._converse(control, plan)
            finally:
                started, self._control = self._control is not None, None
                control.hang_up()
                await self._wind_up(wrappers, ended)
            complaints.seek(0)
            said = complaint(complaints.read(2000))
        if not started:
            raise _NotStartedError(
                f"The harness could not be started: {said or 'its wrappers ended at once'}. "
                "Run `firsthand doctor`, or try --no-sandbox or --no-trace."
            )
        if status is None:
            print("firsthand: the tracer or the sandbox died, so the harness was ended.", file=sys.stderr)
        return -signal.SIGKILL if status is None else status

    async def _wind_up(self, wrappers: subprocess.Popen[bytes], ended: asyncio.Future[None]) -> None:
        if self._witness and self.is_outlived:
            # strace stays for as long as they do: without it, the calls that it watches would fail.
            deadline = time.monotonic() + _WRAPPERS_END_SECONDS
            while not self._witness.saw_end and time.monotonic() < deadline:
                await asyncio.sleep(0.01)
        else:
            await asyncio.wait([ended], timeout=_WRAPPERS_END_SECONDS)
            wrappers.kill()
        await self._bridge.close()

    def _spawn(
        self, options: list[str], control: int, complaints: IO[bytes]
    ) -> tuple[subprocess.Popen[bytes], dict[str, Any]]:
        inherited = _inherited_descriptors()
        trace = [self._witness.descriptor] if self._witness else []
        with contextlib.ExitStack() as stack:
            command, passed = self._wrappers(options, stack)
            passed += [self.tap["socket"]] if self.tap else []
            wrappers = subprocess.Popen(
                [*command, *_STARTER, str(control)],
                cwd=self._cwd,
                env={name: os.environ[name] for name in _STARTER_NEEDS if name in os.environ} | _FIXED_ZONE,
                stderr=complaints,
                pass_fds=[control, *trace, *passed, *inherited],
                process_group=0,
            )
        return wrappers, {
            "argv": self._argv,
            "env": self._env,
            "close": trace,
            "tap": self.tap,
            "ignored": self._ignored,
            "foreground": self.terminal.lend(),
            "sandboxed": self._sandbox is not None,
            "witnessed": bool(self._sandbox or self._witness),
        }

    def _wrappers(self, options: list[str], stack: contextlib.ExitStack) -> tuple[list[str], list[int]]:
        command: list[str] = []
        passed = []
        if self._witness:
            tracer = working_tracer(sandboxed=self._sandbox is not None) or Tracer(program("strace"))
            command += tracer.command(f"/proc/self/fd/{self._witness.descriptor}")
        if self._sandbox:
            command += [program("bwrap"), *options]
            if rules := terminal_filter():
                passed.append(_holding(rules))
                stack.callback(os.close, passed[0])
                command += ["--seccomp", str(passed[0])]
            command.append("--")
        return command, passed

    async def _converse(self, control: Control, plan: dict[str, Any]) -> int | None:
        """Returns the status that the starter reports, or None if it goes without a word."""
        preparing = asyncio.create_task(self._prepare(control, plan))
        status = None
        async for message in control.messages():
            if "started" in message:
                self._started(control)
            elif "stopped" in message:
                await self._stopped(message["stopped"])
            elif "ended" in message:
                status = self._ended(message["ended"])
            else:
                self.left = message["left"]
                break
        control.hang_up()
        await preparing
        return status

    async def _prepare(self, control: Control, plan: dict[str, Any]) -> None:
        try:
            if self._sandbox:
                await self._bridge.open(control.make_socket)
            await control.send(plan)
        except ConnectionError:  # the wrappers have ended, and say why
            control.hang_up()
        except BaseException:
            control.hang_up()
            raise

    def _started(self, control: Control) -> None:
        self._control = control
        while self._early:
            self._forward(self._early.pop(0))

    def _forward(self, number: int) -> None:
        if self._control is None:
            self._early.append(number)
            return
        self._stop_was_forwarded |= number == signal.SIGTSTP
        self._is_stopped &= number != signal.SIGCONT
        foreground = number == signal.SIGCONT and self.terminal.lend()
        order = {"signal": number, "group": number in _FOR_THE_GROUP, "foreground": foreground}
        self._control.order(order)

    async def _stopped(self, number: int) -> None:
        """Stops too, so that the user's shell sees the job stop, and wakes the harness afterwards."""
        asked, self._stop_was_forwarded = self._stop_was_forwarded, False
        self._is_stopped = True
        needs_terminal = number in (signal.SIGTTIN, signal.SIGTTOU) and self.terminal.exists
        self.terminal.wanted |= needs_terminal
        if not (needs_terminal or asked or self.terminal.lent):
            return  # no user did this, and a harness alone must not be able to halt its witnesses
        self.terminal.take_back()
        if not (needs_terminal and self.terminal.is_ours):
            number = signal.SIGTSTP if number == signal.SIGSTOP else number
            with disposition(number, signal.SIG_DFL):
                os.kill(os.getpid() if asked else 0, number)
            await asyncio.sleep(0.05)  # for the SIGCONT that woke us to be forwarded
        if self._is_stopped:  # there was none: an orphaned job is never stopped
            self._forward(signal.SIGCONT)

    def _ended(self, status: int) -> int:
        interrupted = status == -signal.SIGINT and self.terminal.lent
        self.terminal.take_back()
        if interrupted:  # Ctrl-C reached only the harness, but a script that called us should stop too
            with disposition(signal.SIGINT, signal.SIG_IGN):
                os.kill(0, signal.SIGINT)
        return status


def _end_of(process: subprocess.Popen[bytes]) -> asyncio.Future[None]:
    """In a thread that nobody waits for, since strace can outlive this process."""
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[None] = loop.create_future()

    def wait() -> None:
        process.wait()
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set_result, None)

    threading.Thread(target=wait, name="wrappers", daemon=True).start()
    return ended


@contextlib.contextmanager
def _trace_discarded_after(witness: EnvironmentWitness) -> Iterator[None]:
    """Keeps a reader on the trace once the witness has left it, or strace would die of that."""
    with open(f"/proc/self/fd/{witness.descriptor}", "rb", buffering=0) as trace:
        try:
            yield
        finally:
            quiet = subprocess.DEVNULL
            cat = shutil.which("cat", path=os.defpath) or "cat"
            subprocess.Popen([cat], stdin=trace, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True)


def _holding(data: bytes) -> int:
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    return reading


def _inherited_descriptors() -> list[int]:
    """Those past standard error that the user's shell opened, as for `<(…)` or `3>log`.

    Never a socket, which could be a way around the proxy or a library's connection to the ledger.
    """
    found = []
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            kind = stat.S_IFMT(os.fstat(descriptor).st_mode)
            if descriptor > 2 and os.get_inheritable(descriptor) and kind in (stat.S_IFIFO, stat.S_IFREG):
                found.append(descriptor)
    return found
