"""The ways to start strace."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from firsthand.run.sandbox.trace_filter import trace_filter
from firsthand.run.witness.environment.strace import strace_command

_ATTACHER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("attacher.py")))
# To translate a process id strace searches all of /proc, at every fork. This gives it a short /proc.
_NAMESPACE = ("--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "--die-with-parent", "--")
_ATTACHING_REMARK = "--seccomp-bpf is not enabled for processes attached with -p"


@dataclass(frozen=True)
class Tracer:
    """All ways record the same. They differ in what they cost and in what they need of a machine."""

    strace: str
    bwrap: str | None = None  # gives strace a process namespace
    rules: bytes | None = None  # a seccomp filter to use in place of strace's

    def command(self, output: str) -> list[str]:
        """The arguments up to the traced program's own."""
        return [
            *((self.bwrap, *_NAMESPACE) if self.bwrap else ()),
            *((*_ATTACHER, self.rules.hex()) if self.rules else ()),
            *strace_command(self.strace, output),
        ]


def cheapest_first(strace: str, bwrap: str | None) -> Iterator[Tracer]:
    for namespace in dict.fromkeys((bwrap, None)):
        for rules in dict.fromkeys((trace_filter(), None)):
            yield Tracer(strace, namespace, rules)


def complaint(stderr: bytes) -> str:
    """What the wrappers said, less a remark that strace makes whenever it attaches."""
    lines = stderr.decode(errors="replace").splitlines()
    return "\n".join(line for line in lines if _ATTACHING_REMARK not in line).strip()
