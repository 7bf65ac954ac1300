"""Runs a program in a sandbox, only to learn what it prints."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from firsthand.run.sandbox.bubblewrap import Sandbox
from firsthand.run.sandbox.support import program


def answer_of(
    argv: Sequence[str], sandbox: Sandbox, cwd: Path, environ: Mapping[str, str], seconds: float
) -> str | None:
    """None if it fails. Raises `subprocess.TimeoutExpired` if it takes longer."""
    for options in sandbox.attempts():
        try:
            done = subprocess.run(
                [program("bwrap"), *options, "--chdir", str(cwd), "--die-with-parent", "--", *argv],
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
