"""Runs a program, in a sandbox if there is one, only to learn what it prints."""

import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from firsthand.run.sandbox.bubblewrap import Sandbox
from firsthand.run.sandbox.support import program


def sandboxed(argv: Sequence[str], sandbox: Sandbox, cwd: Path, *more_options: str) -> Iterator[list[str]]:
    """The command for each attempt to start it there."""
    for options in sandbox.attempts():
        yield [
            program("bwrap"),
            *options,
            *more_options,
            "--chdir",
            str(cwd),
            "--die-with-parent",
            "--",
            *argv,
        ]


def answer_of(
    attempts: Iterable[Sequence[str]], environ: Mapping[str, str], seconds: float, cwd: Path | None = None
) -> str | None:
    """None if it fails. Raises `subprocess.TimeoutExpired` if it takes longer."""
    for argv in attempts:
        try:
            done = subprocess.run(
                argv,
                cwd=cwd,
                env=environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                start_new_session=True,
                timeout=seconds,
            )
        except OSError:
            return None
        if done.returncode == 0:
            return done.stdout.decode(errors="replace")
        if not any(line.startswith(b"bwrap: ") for line in done.stderr.splitlines()):
            break
    return None
