"""Finding out, by trying, whether this machine can trace and sandbox a harness."""

import functools
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass

from firsthand.run.sandbox import apparmor
from firsthand.run.sandbox.bubblewrap import NAMESPACES
from firsthand.run.sandbox.tracer import Tracer, cheapest_first, complaint
from firsthand_proto.errors import FirsthandError

_OFF = "switched off"
_INSTALLERS = (
    ("apt-get", "sudo apt-get install"),
    ("dnf", "sudo dnf install"),
    ("pacman", "sudo pacman -S"),
    ("zypper", "sudo zypper install"),
    ("apk", "sudo apk add"),
)
_ADVICE = {
    "strace": "It must be version 5.15 or later, and allowed to use ptrace: in a container, "
    "add `--cap-add SYS_PTRACE`; otherwise see `sysctl kernel.yama.ptrace_scope`.",
    "bubblewrap": "It must be version 0.5 or later, and allowed to make namespaces: see `sysctl "
    "user.max_user_namespaces`. A container has to allow them too.",
}


@dataclass(frozen=True)
class Feature:
    package: str
    problem: str | None = None
    advice: str | None = None

    @property
    def works(self) -> bool:
        return self.problem is None

    @property
    def state(self) -> str:
        """What a run's manifest says of it."""
        if self.works:
            return self.package
        return "off" if self.problem == _OFF else f"unavailable: {self.problem}"


@dataclass(frozen=True)
class Support:
    trace: Feature
    sandbox: Feature

    def warnings(self) -> list[str]:
        losses = (
            (self.trace, "Commands and file changes are not witnessed"),
            (self.sandbox, "The harness is not sandboxed, so it could go around the witnesses"),
        )
        return [f"{loss}: {part.problem}. {part.advice}" for part, loss in losses if part.advice]

    def require(self) -> None:
        for name, part, flag in (("sandbox", self.sandbox, "sandbox"), ("witness", self.trace, "trace")):
            if part.problem == _OFF:
                raise FirsthandError(f"--require-isolation cannot be combined with --no-{flag}.")
            if not part.works:
                raise FirsthandError(
                    f"Isolation is required, but there is no {name}: {part.problem}. {part.advice}"
                )


def probe(*, trace: bool = True, sandbox: bool = True) -> Support:
    if trace and working_tracer(sandboxed=sandbox):
        return Support(Feature("strace"), Feature("bubblewrap", None if sandbox else _OFF))
    traced = Tracer(program("strace")).command(os.devnull)
    return Support(
        _feature("strace", "strace", traced) if trace else Feature("strace", _OFF),
        _feature("bubblewrap", "bwrap", _sandboxed()) if sandbox else Feature("bubblewrap", _OFF),
    )


def working_tracer(*, sandboxed: bool) -> Tracer | None:
    """The cheapest way to trace that works here."""
    strace, bwrap = shutil.which("strace"), shutil.which("bwrap") if sandboxed else None
    if sys.platform != "linux" or not strace or (sandboxed and not bwrap):
        return None
    return _first_that_works(strace, bwrap)


@functools.cache
def _first_that_works(strace: str, bwrap: str | None) -> Tracer | None:
    inner = _sandboxed() if bwrap else []
    ways = cheapest_first(strace, bwrap)
    return next((way for way in ways if not _failure([*way.command(os.devnull), *inner])), None)


def program(name: str) -> str:
    return shutil.which(name) or name


def install_advice(package: str) -> str:
    installer = next((command for name, command in _INSTALLERS if shutil.which(name)), None)
    return f"Install it with `{installer} {package}`." if installer else f"Install the package {package}."


def _sandboxed() -> list[str]:
    mounts = [
        "--bind",
        "/",
        "/",
        "--dev",
        "/dev",
        "--proc",
        "/proc",
        "--perms",
        "0700",
        "--tmpfs",
        "/dev/shm",
    ]
    return [program("bwrap"), *NAMESPACES, *mounts, "--"]


def _feature(package: str, name: str, wrapper: list[str]) -> Feature:
    if sys.platform != "linux":
        return Feature(package, f"{package} needs Linux", "Run the harness in a Linux virtual machine.")
    if not shutil.which(name):
        return Feature(package, f"{package} is not installed", install_advice(package))
    if failure := _failure(wrapper):
        problem = f"{package} does not work here ({failure})"
        if name == "bwrap" and apparmor.is_cause_of(failure):
            return Feature(package, problem, apparmor.advice(program(name)))
        return Feature(package, problem, _ADVICE[package])
    return Feature(package)


def _failure(wrapper: list[str]) -> str | None:
    try:
        done = subprocess.run(
            [*wrapper, "/bin/sh", "-c", "echo ran"], stdin=subprocess.DEVNULL, capture_output=True, timeout=20
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return type(error).__name__
    if done.returncode == 0 and done.stdout == b"ran\n":
        return None
    said = complaint(done.stderr).partition("\n")[0]
    return said[:200] or f"exit status {done.returncode}"
