"""What tracing and the sandbox cost a harness: `python -m benchmarks.isolation [--rounds N] [--json]`.

Each workload runs bare and under `firsthand run`, with the witness and the embedded ledger at work on the
same cores. Exits 1 if the pytest suite is slowed by more than a tenth.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.isolation.timing import interleaved, start_up, whole_runs
from benchmarks.isolation.workloads import SUITE, make_workloads
from firsthand.run.sandbox import probe

TARGET = 1.10
INTERLEAVED = f"{SUITE}, interleaved"
_SUITE_PAIRS_A_ROUND = 4  # whole runs are noisy, and the suite's cost is small beside the noise


def meets_target(results):
    return all(results[name]["ratio"] <= TARGET for name in (SUITE, INTERLEAVED))


def _ratio(row):
    return "{:.2f}× ({:.2f} to {:.2f})".format(row["ratio"], *row["interval"])


def _workload_line(name, row):
    aside = (
        f"a second bare run {_ratio(row['control'])}"
        if "control" in row
        else f"its own CPU time {row['cpu_ratio']:.2f}×"
    )
    spread = "pairs from {:.2f} to {:.2f}".format(*row["range"])
    return f"{name:31} {row['bare_seconds']:5.2f} s bare, witnessed {_ratio(row)}, {spread}, {aside}"


def _start_up_line(name, row):
    return f"run -- true, {name:18} {row['seconds']:5.2f} s, {row['added_seconds']:.2f} s of it added"


def _measure(workloads, rounds):
    yield INTERLEAVED, interleaved(*workloads[SUITE], rounds)
    for name, workload in workloads.items():
        yield name, whole_runs(*workload, rounds * (_SUITE_PAIRS_A_ROUND if name == SUITE else 1))


@click.command(help=__doc__)
@click.option("--rounds", default=6, type=click.IntRange(1), show_default=True)
@click.option("--json", "as_json", is_flag=True)
def main(rounds, as_json):
    probe().require()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"FIRSTHAND_HOME": f"{scratch}/home", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        os.environ.pop("FIRSTHAND_SERVER", None)
        workloads, workspaces = make_workloads(Path(scratch))
        # Each row is shown at once: many rounds take most of an hour, and may be interrupted.
        results, starts = {}, {}
        click.echo("Median ratios, with 95% intervals", err=as_json)
        for name, row in _measure(workloads, rounds):
            results[name] = row
            click.echo(_workload_line(name, row), err=as_json)
        for name, folder in workspaces.items():
            starts[name] = start_up(folder, rounds)
            click.echo(_start_up_line(name, starts[name]), err=as_json)
    if as_json:
        click.echo(json.dumps({"workloads": results, "start_up": starts}, indent=2))
    sys.exit(0 if meets_target(results) else 1)


if __name__ == "__main__":
    main()
