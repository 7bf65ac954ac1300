"""What tracing and the sandbox cost a harness: `python -m benchmarks.isolation [--rounds N] [--json]`.

Each workload runs bare and under `firsthand run`, in turns, and is timed from inside, so that Firsthand's
start-up is reported apart. The witness and the embedded ledger are at work on the same cores meanwhile.
"""

import json
import os
import shlex
import statistics
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import time
from pathlib import Path

import click

from firsthand.sandbox import probe
from support.tools import FIRSTHAND

TARGET = 1.10
_TEST_MODULE = """import difflib, json, random, re, sqlite3
import pytest

@pytest.mark.parametrize("seed", range(10))
def test_diff(seed):
    old = [str(n) for n in random.Random(seed).choices(range(200), k=1500)]
    assert difflib.SequenceMatcher(None, old, old[::-1][:700] + old[700:], autojunk=False).ratio() > 0.5

@pytest.mark.parametrize("seed", range(5))
def test_file(seed, tmp_path):
    rows = [{{"id": n, "name": f"row {{n}} of {module}"}} for n in range(1000 + seed)]
    (tmp_path / "rows.json").write_text(json.dumps(rows))
    assert len(re.findall("row", (tmp_path / "rows.json").read_text())) == len(rows)

def test_query():
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (n)")
    database.executemany("INSERT INTO t VALUES (?)", [(n,) for n in range(5000)])
    assert database.execute("SELECT count(*) FROM t").fetchone() == (5000,)
"""
_STOPWATCH = """import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1], shell=True, check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - began, used.ru_utime + used.ru_stime)
"""


def make_workloads(scratch):
    """Each workload's folder and command."""
    tests, files, large = (scratch / name for name in ("tests", "files", "large"))
    for folder in (tests, files, large):
        folder.mkdir()
    for module in range(60):
        (tests / f"test_{module}.py").write_text(_TEST_MODULE.format(module=module))
    library = Path(sysconfig.get_path("stdlib"))
    sources = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    with tarfile.open(scratch / "library.tar", "w") as archive:
        for path in sources:
            archive.add(path, path.relative_to(library))
    for folder in range(500):
        (large / str(folder)).mkdir()
        for name in range(100):
            (large / str(folder) / f"{name}.txt").write_text(f"{folder} {name}\n")
    pytest = f"{shlex.quote(sys.executable)} -m pytest -q --basetemp ../pytest-temp"
    workloads = {
        "pytest, 960 tests": (tests, pytest),
        "pytest, a single test": (tests, f"{pytest} test_0.py::test_query"),
        f"untar and delete {len(sources):,} files": (
            files,
            "mkdir x && tar -xf ../library.tar -C x && rm -r x",
        ),
        "start 500 processes": (files, "for n in $(seq 500); do /bin/true; done"),
    }
    return workloads, {"empty workspace": files, "50,000 files": large}


def timed(prefix, folder, command):
    argv = [*prefix, sys.executable, "-c", _STOPWATCH, command]
    return tuple(map(float, subprocess.run(argv, cwd=folder, check=True, capture_output=True).stdout.split()))


def compare(folder, command, rounds):
    witnessed = [FIRSTHAND, "run", "--require-isolation", "--"]
    timed([], folder, command)  # warms the caches
    pairs = [(timed([], folder, command), timed(witnessed, folder, command)) for _ in range(rounds)]
    ratios = sorted(under[0] / bare[0] for bare, under in pairs)
    return {
        "bare_seconds": statistics.median(bare[0] for bare, _ in pairs),
        "ratio": statistics.median(ratios),
        "range": [ratios[0], ratios[-1]],
        "cpu_ratio": statistics.median(under[1] / bare[1] for bare, under in pairs),
    }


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


@click.command(help=__doc__)
@click.option("--rounds", default=7, type=click.IntRange(1), show_default=True)
@click.option("--json", "as_json", is_flag=True)
def main(rounds, as_json):
    probe().require()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {"FIRSTHAND_HOME": f"{scratch}/home", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        os.environ.pop("FIRSTHAND_SERVER", None)
        workloads, workspaces = make_workloads(Path(scratch))
        results = {name: compare(*workload, rounds) for name, workload in workloads.items()}
        starts = {name: start_up(folder, rounds) for name, folder in workspaces.items()}
    if as_json:
        click.echo(json.dumps({"workloads": results, "start_up": starts}, indent=2))
    else:
        for name, row in results.items():
            spread = "{:.2f} to {:.2f}".format(*row["range"])
            click.echo(
                f"{name:30} {row['bare_seconds']:5.2f} s bare, {row['ratio']:.2f}× witnessed ({spread}), "
                f"{row['cpu_ratio']:.2f}× its own CPU time"
            )
        for name, row in starts.items():
            click.echo(
                f"run -- true, {name:17} {row['seconds']:5.2f} s, {row['added_seconds']:.2f} s of it added"
            )
    sys.exit(0 if next(iter(results.values()))["ratio"] <= TARGET else 1)


if __name__ == "__main__":
    main()
