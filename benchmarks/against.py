"""Whole-ledger `verify` and `bench ingest`, beside another checkout's. The two take turns.

python -m benchmarks.against ../other/.venv/bin/firsthand verify
python -m benchmarks.against ../other/.venv/bin/firsthand ingest
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

_FILL = """
import sys, firsthand
with firsthand.connect():
    for number in range(int(sys.argv[1])):
        with firsthand.Run(f"run-{number}") as run:
            for step in range(9):  # the tenth event is the chain's end
                run.emit("step", {"run": number, "step": step, "text": "x" * 200})
"""


@dataclass(frozen=True)
class Program:
    """One checkout's `firsthand`, with a home of its own."""

    path: Path
    home: Path

    def run(self, *arguments, program="firsthand"):
        dropped = ("FIRSTHAND_", "PYTHON")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(dropped)}
        environment["FIRSTHAND_HOME"] = str(self.home)
        argv = [self.path.with_name(program), *map(str, arguments)]
        return subprocess.run(argv, env=environment, cwd="/", stdout=subprocess.PIPE, check=True).stdout


def verify_seconds(program, runs):
    """The whole command, with the start of its embedded ledger."""
    started = time.perf_counter()
    result = json.loads(program.run("verify", "--json"))
    seconds = time.perf_counter() - started
    checked = (result["outcome"], result["counts"]["runs"], result["basis"]["events"])
    if checked != ("verified", runs, 10 * runs):
        sys.exit(f"{program.path} did not verify all of the ledger: {checked}")
    return seconds


def events_per_second(program):
    return json.loads(program.run("bench", "ingest", "--rounds", 3, "--json"))["events_per_second"]


def share_a_ledger(ours, other, runs):
    """The other checkout writes it, and ours gets a copy, which it migrates before it is timed."""
    if not other.home.exists():
        other.run("-c", _FILL, runs, program="python")
    shutil.copytree(other.home, ours.home)
    owners = ["chown", "-R", "--reference", other.home / "embedded/cluster", ours.home / "embedded/cluster"]
    subprocess.run(owners, check=True)
    ours.run("runs")


def compare(measure, ours, other, pairs):
    """Prints each pair as it comes, and returns the median of their ratios."""
    ratios = []
    for turn in range(pairs):
        figures = {program: measure(program) for program in ((ours, other) if turn % 2 else (other, ours))}
        ratios.append(figures[ours] / figures[other])
        print(f"{figures[ours]:10,.2f} here {figures[other]:10,.2f} there {ratios[-1]:6.2f}", flush=True)
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
    return statistics.median(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the `firsthand` program of the checkout to compare with")
    parser.add_argument("what", choices=("verify", "ingest"))
    parser.add_argument("--pairs", type=int, default=3)
    parser.add_argument("--runs", type=int, default=1000, help="in the ledger that is verified")
    parser.add_argument("--keep", type=Path, help="keep the other's ledger in this folder, and use it again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        ours = Program(Path(sys.executable).with_name("firsthand"), Path(folder, "ours"))
        other = Program(options.other.absolute(), Path(options.keep or folder, "other").absolute())
        if options.what == "ingest":
            ratio = compare(events_per_second, ours, other, options.pairs)
            print(f"Events a second: {ratio:.2f} times the other's; the target is at least 1.25")
            return ratio < 1.25
        share_a_ledger(ours, other, options.runs)
        ratio = compare(partial(verify_seconds, runs=options.runs), ours, other, options.pairs)
        print(f"Seconds to verify: {ratio:.2f} times the other's; the target is at most 0.25")
        return ratio > 0.25


if __name__ == "__main__":
    sys.exit(main())
