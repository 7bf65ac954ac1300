"""Two ways to compare a workload's time with and without Firsthand. Both leave its start-up out."""

import contextlib
import random
import shutil
import statistics
import subprocess
import sys
import time

from support.tools import FIRSTHAND

WITNESSED = (FIRSTHAND, "run", "--require-isolation", "--")
_STOPWATCH = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1], shell=True, check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime)
"""
# A pytest plugin. It says on descriptor 4 that a module is done, and waits for its next turn on 3.
_TAKES_TURNS = """import os, pytest

@pytest.fixture(scope="module", autouse=True)
def turn():
    os.write(4, b"turn\\n")
    os.read(3, 1)
"""
# The last read keeps the closing of one run out of the turns of the others.
_IN_TURNS = """exec 3<&0 4>&1 </dev/null >/dev/null
echo turn >&4; read _ <&3
{command} -p turns || exit
echo done >&4; read _ <&3 || true
"""


def summary(ratios):
    """The median, with a 95% percentile bootstrap interval."""
    draws = random.Random(0)
    medians = sorted(statistics.median(draws.choices(ratios, k=len(ratios))) for _ in range(2000))
    return {
        "ratio": statistics.median(ratios),
        "interval": [medians[50], medians[-51]],
        "range": [min(ratios), max(ratios)],
    }


def whole_runs(folder, command, rounds):
    """One run after the other, each timed from inside. Who goes first alternates."""

    def timed(prefix):
        argv = [*prefix, sys.executable, "-c", _STOPWATCH, command]
        done = subprocess.run(argv, cwd=folder, check=True, capture_output=True)
        return tuple(map(float, done.stdout.split()))

    timed(())  # warms the caches
    pairs = []
    for number in range(rounds):
        took = {prefix: timed(prefix) for prefix in ((), WITNESSED)[:: -1 if number % 2 else 1]}
        pairs.append((took[()], took[WITNESSED]))
    return {
        "bare_seconds": statistics.median(bare[0] for bare, _ in pairs),
        **summary([under[0] / bare[0] for bare, under in pairs]),
        "cpu_ratio": statistics.median(under[1] / bare[1] for bare, under in pairs),
    }


def interleaved(folder, command, rounds):
    """Whole pytest runs that take turns, a test module at a time, so that all meet the same machine.

    A shared machine's speed changes from second to second by more than the cost that is looked for.
    A second bare run is the control: its ratio shows how far from 1 the method alone puts a result.
    """
    prefixes = {"bare": (), "control": (), "witnessed": WITNESSED}
    places = [folder.parent / f"copy-{number}" / folder.name for number in range(len(prefixes))]
    for place in places:
        shutil.copytree(folder, place)
        (place / "turns.py").write_text(_TAKES_TURNS)
        # Like every later run, the first then has its predecessor's temporary files to delete.
        subprocess.run(command, shell=True, cwd=place, check=True, stdout=subprocess.DEVNULL)
    script, order, took = _IN_TURNS.format(command=command), random.Random(0), []
    for _ in range(rounds):
        places.append(places.pop(0))  # files are made faster in some parts of a disk than in others
        runs = zip(prefixes.items(), places, strict=True)
        commands = {name: ([*prefix, "sh", "-c", script], place) for (name, prefix), place in runs}
        took.append(_take_turns(commands, order))
    return {
        "bare_seconds": statistics.median(times["bare"] for times in took),
        **summary([times["witnessed"] / times["bare"] for times in took]),
        "control": summary([times["control"] / times["bare"] for times in took]),
    }


def _take_turns(commands, order):
    """Each run's seconds, from the start of its command to the end, less its waits for a turn."""
    seconds = dict.fromkeys(commands, 0.0)
    with contextlib.ExitStack() as stack:
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        running = {
            name: stack.enter_context(subprocess.Popen(argv, cwd=place, bufsize=0, **pipes))
            for name, (argv, place) in commands.items()
        }
        for run in running.values():
            _next_word(run)
        while running:
            for name in order.sample(sorted(running), len(running)):
                began = time.perf_counter()
                running[name].stdin.write(b"\n")
                word = _next_word(running[name])
                seconds[name] += time.perf_counter() - began
                if word == b"done":
                    del running[name]
    return seconds


def _next_word(run):
    if word := run.stdout.readline().strip():
        return word
    raise RuntimeError(f"The workload failed with exit {run.wait()}: {run.stderr.read().decode()}")


def start_up(folder, rounds):
    """The seconds that witness and sandbox add to `firsthand run -- true`."""

    def seconds(*options):
        began = time.perf_counter()
        subprocess.run(
            [FIRSTHAND, "run", *options, "--", "true"], cwd=folder, check=True, capture_output=True
        )
        return time.perf_counter() - began

    pairs = [(seconds("--no-trace", "--no-sandbox"), seconds()) for _ in range(rounds)]
    return {
        "seconds": statistics.median(both for _, both in pairs),
        "added_seconds": statistics.median(both - neither for neither, both in pairs),
    }
