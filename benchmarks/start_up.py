"""How long `firsthand run` keeps a harness waiting, and how long it takes in all, beside another checkout's.

python -m benchmarks.start_up ../other/.venv/bin/firsthand
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TARGETS = {"wait": 0.5, "whole": 0.7}
WARM_UPS = 2  # the first makes the ledger


@dataclass(frozen=True)
class Program:
    """One checkout's `firsthand`, with a home, a workspace and a cache of bytecode of its own."""

    path: Path
    folder: Path

    def start(self, *harness: str) -> subprocess.Popen[bytes]:
        dropped = ("FIRSTHAND_", "PYTHON")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        environment["FIRSTHAND_HOME"] = str(self.folder / "home")
        environment["PYTHONPYCACHEPREFIX"] = str(self.folder / "bytecode")
        workspace = self.folder / "workspace"
        workspace.mkdir(parents=True, exist_ok=True)
        return subprocess.Popen(
            [self.path, "run", "--require-isolation", "--", *harness],
            cwd=workspace,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
        )


def finish(process: subprocess.Popen[bytes]) -> None:
    _, said = process.communicate()
    if process.returncode or b" waits " in said:
        sys.exit(f"the run failed, or did not reach the ledger: {said.decode()}")


def measure(program: Program) -> dict[str, float]:
    """Seconds until the harness's first output, and from start to exit of a run of `true`."""
    started = time.perf_counter()
    process = program.start("echo")
    assert process.stdout
    process.stdout.readline()
    wait = time.perf_counter() - started
    finish(process)
    started = time.perf_counter()
    finish(program.start("true"))
    return {"wait": wait, "whole": time.perf_counter() - started}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the `firsthand` program of the checkout to compare with")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours = Program(Path(sys.executable).with_name("firsthand"), Path(folder, "ours"))
        other = Program(options.other.absolute(), Path(folder, "other"))
        for program in [ours, other] * WARM_UPS:
            finish(program.start("true"))
        rounds = [
            {program: measure(program) for program in ((ours, other) if turn % 2 else (other, ours))}
            for turn in range(options.rounds)
        ]
    print(
        f"Medians of {options.rounds} pairs; load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores"
    )
    missed = False
    for name in ("wait", "whole"):
        here, there = (statistics.median(each[program][name] for each in rounds) for program in (ours, other))
        ratio = statistics.median(each[ours][name] / each[other][name] for each in rounds)
        print(f"{name:6} {here:.2f} s here, {there:.2f} s there: ratio {ratio:.2f}, target {TARGETS[name]}")
        missed |= ratio > TARGETS[name]
    sys.exit(missed)


if __name__ == "__main__":
    main()
