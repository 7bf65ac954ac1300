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
from firsthand.sandbox import probe

TARGET = 1.10
INTERLEAVED = f"{SUITE}, interleaved"
_SUITE_PAIRS_A_ROUND = 4  # whole runs are noisy, and the suite's cost is small beside the noise


def meets_target(results):
    return all(results[name]["ratio"] <= TARGET for name in (SUITE, INTERLEAVED))


def _ratio(row):
    return "{:.2f}× ({:.2f} to {:.2f})".format(row["ratio"], *row["interval"])


def _print(results, starts):
    click.echo("Median ratios, with 95% intervals")
    for name, row in results.items():
        aside = (
            f"a second bare run {_ratio(row['control'])}"
            if "control" in row
            else f"its own CPU time {row['cpu_ratio']:.2f}×"
        )
        click.echo(f"{name:31} {row['bare_seconds']:5.2f} s bare, witnessed {_ratio(row)}, {aside}")
    for name, row in starts.items():
        click.echo(
            f"run -- true, {name:18} {row['seconds']:5.2f} s, {row['added_seconds']:.2f} s of it added"
        )


@click.command(help=__doc__)
@click.option("--rounds", default=6, type=click.IntRange(1), show_default=True)
@click.option("--json", "as_json", is_flag=True)
def main(rounds, as_json):
    probe().require()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"FIRSTHAND_HOME": f"{scratch}/home", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        os.environ.pop("FIRSTHAND_SERVER", None)
        workloads, workspaces = make_workloads(Path(scratch))
        results = {INTERLEAVED: interleaved(*workloads[SUITE], rounds)}
        for name, workload in workloads.items():
            results[name] = whole_runs(*workload, rounds * (_SUITE_PAIRS_A_ROUND if name == SUITE else 1))
        starts = {name: start_up(folder, rounds) for name, folder in workspaces.items()}
    if as_json:
        click.echo(json.dumps({"workloads": results, "start_up": starts}, indent=2))
    else:
        _print(results, starts)
    sys.exit(0 if meets_target(results) else 1)


if __name__ == "__main__":
    main()
