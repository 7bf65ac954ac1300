"""What the tap costs: `python -m benchmarks.isolation.tap [--rounds N]`.

A scripted model asks a small agent for each command, under the tracer and in the sandbox. Exits 1 if the tap
uses more than 3% of the pytest suite's CPU time, or if `cat` of 50 MB takes more than 2.5 times as long.
"""

import contextlib
import json
import os
import random
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import click

from benchmarks.isolation.timing import summary
from benchmarks.isolation.workloads import SUITE, make_suite
from firsthand.run.sandbox import probe
from support.printing import asking, outputs, own_taps
from support.witnessed import Witnessed

CPU_TARGET, CAT_TARGET = 0.03, 2.5
WAYS = ("pipe", "file")
_CATS_A_ROUND = 5
_AGENT = """import json, os, resource, sys, time
sys.path.append(sys.argv[1])
from shell_agent import WAYS, ask
took = []
for call in ask([{"role": "user", "content": "Go."}])["tool_calls"]:
    arguments = json.loads(call["function"]["arguments"])
    began = time.perf_counter()
    assert WAYS[arguments["way"]](arguments["command"], None)[0] == 0
    took.append(time.perf_counter() - began)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
json.dump({"seconds": took, "cpu": used.ru_utime + used.ru_stime}, open("../took.json", "w"))
"""


def run_commands(folder, calls, *, tap):
    """The seconds that each command took, and the CPU time of them all."""
    run = Witnessed(folder, mode="trace,sandbox,tap" if tap else "trace,sandbox")
    support = Path(__file__).parents[2] / "support"
    run.converse(asking(*calls, together=len(calls)), sys.executable, "-I", "-c", _AGENT, support)
    if run.status or len(outputs(run)) != (len(calls) if tap else 0):
        raise click.ClickException("A command failed, or was not tapped.")
    return json.loads((folder.parent / "took.json").read_text())


@contextlib.contextmanager
def cpu_of_the_tap():
    """The seconds used by the tap's process, start-up included, and by the thread that serves it."""
    used, over = {}, threading.Event()

    def sample():
        while not over.wait(0.02):
            threads = [each.ident for each in threading.enumerate() if each.name == "firsthand-output"]
            with contextlib.suppress(OSError):
                clocks = [*map(_process_clock, own_taps()), *map(time.pthread_getcpuclockid, threads)]
                used.update({clock: time.clock_gettime(clock) for clock in clocks})

    threading.Thread(target=sample, daemon=True).start()
    yield used
    over.set()


def _process_clock(pid):
    """As clock_getcpuclockid(3) gives it."""
    return ~pid << 3 | 2


def cpu_share(folder, command):
    with cpu_of_the_tap() as used:
        suite = run_commands(folder, [{"command": command, "way": "pipe"}], tap=True)["cpu"]
    return sum(used.values()), suite


def cat_ratios(folder, rounds):
    """By way. Which of a pair of runs goes first alternates."""
    (folder / "large").write_bytes(random.Random(0).randbytes(50_000_000))
    calls = [{"command": "cat large", "way": way} for way in WAYS] * _CATS_A_ROUND
    ratios = {way: [] for way in WAYS}
    for number in range(rounds):
        took = {tap: run_commands(folder, calls, tap=tap)["seconds"] for tap in (number % 2, 1 - number % 2)}
        for index, way in enumerate(WAYS):
            without, tapped = (statistics.median(took[tap][index :: len(WAYS)]) for tap in (0, 1))
            ratios[way].append(tapped / without)
    return {way: summary(each) for way, each in ratios.items()}


@click.command(help=__doc__)
@click.option("--rounds", default=5, type=click.IntRange(1), show_default=True)
def main(rounds):
    probe().require()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        tap, suite = cpu_share(*make_suite(Path(scratch)))
        click.echo(
            f"{SUITE}: the tap used {tap:.2f} s of CPU beside {suite:.1f} s, which is {tap / suite:.1%}"
        )
        (folder := Path(scratch, "cat")).mkdir()
        cats = cat_ratios(folder, rounds)
    for way, row in cats.items():
        click.echo(
            "cat of 50 MB to a {}: {:.2f}× ({:.2f} to {:.2f})".format(way, row["ratio"], *row["range"])
        )
    sys.exit(
        0 if tap / suite <= CPU_TARGET and all(row["ratio"] <= CAT_TARGET for row in cats.values()) else 1
    )


if __name__ == "__main__":
    main()
