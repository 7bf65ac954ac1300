import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import click

from support import harnesses
from support.harnesses import install, live
from support.harnesses.scenarios import scenarios
from support.harnesses.setups import SETUPS

_INSTALLABLE = [*install.FROM_PYPI, *install.FROM_NPM]
_WORST_FIRST = (1, 2, 3, 0)
_jobs_option = click.option("--jobs", "-j", default=1, help="How many at once.")


@click.group(context_settings={"max_content_width": 100})
def main():
    """Real harnesses, run against a scripted model."""


@main.command("install")
@click.argument("names", nargs=-1, type=click.Choice(_INSTALLABLE))
def install_command(names):
    """Install these harnesses, or all that a registry has."""
    for name in names or _INSTALLABLE:
        install.install(name)
        click.echo(f"{name}: {install.program(name)}")


@main.command("list")
def list_command():
    """Name every scenario, as SETUP/SCENARIO."""
    for setup in SETUPS:
        for name in scenarios(setup):
            click.echo(f"{setup}/{name}")


@main.command("live")
@click.option(
    "--setup", "-s", "setups", multiple=True, type=click.Choice(list(SETUPS)), help="Default: all installed."
)
@click.option(
    "--scenario", "-c", "patterns", multiple=True, help="NAME or SETUP/NAME; may hold *. Default: all."
)
@click.option(
    "--keep",
    type=click.Path(path_type=Path, resolve_path=True),
    help="Keep each run's bundle and record here.",
)
@click.option("--rehearse", is_flag=True, help="Without Firsthand, to see that a new scenario works.")
@_jobs_option
@click.argument("options", nargs=-1)
def live_command(setups, patterns, keep, rehearse, jobs, options):
    """Run and audit honest harnesses. OPTIONS, after `--`, go to `firsthand run`."""
    setups = setups or [name for name, setup in SETUPS.items() if install.is_installed(setup.harness)]
    if absent := [name for name in setups if not install.is_installed(SETUPS[name].harness)]:
        raise click.ClickException(f"Not installed: {', '.join(absent)}. Run the `install` command first.")
    cases = [(setup, name) for setup in setups for name in scenarios(setup) if _chosen(setup, name, patterns)]
    if not cases:
        raise click.ClickException("No scenario matches. The `list` command names them.")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        if not rehearse:
            stack.enter_context(_one_ledger(scratch))
        attempt = partial(_try, parent=keep or scratch, options=options, witnessed=not rehearse)
        with ThreadPoolExecutor(jobs) as pool:
            _sum_up(list(pool.map(attempt, cases)))


@main.command("audit")
@click.argument("kept", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@_jobs_option
def audit_command(kept, jobs):
    """Audit again the runs that were kept in these folders."""
    folders = {bundle.parents[1] for folder in kept for bundle in folder.rglob("bundle.zip")}
    with ThreadPoolExecutor(jobs) as pool:
        _sum_up(list(pool.map(_audit_again, sorted(folders))))


@main.command(hidden=True)
def play():
    live.play(*pickle.load(sys.stdin.buffer))


def _chosen(setup, name, patterns):
    names = (name, f"{setup}/{name}")
    return not patterns or any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _one_ledger(scratch):
    from firsthand_ledger.embedded.cluster import EmbeddedCluster

    home = Path(os.environ.setdefault("FIRSTHAND_HOME", str(scratch / "firsthand")))
    home.mkdir(mode=0o700, exist_ok=True)
    return EmbeddedCluster(home / "embedded").held()


def _try(case, parent, options, witnessed):
    folder, began = parent / "-".join(case), time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)
    try:
        results = harnesses.run(*case, folder, options=options, witnessed=witnessed)
    except subprocess.CalledProcessError:
        results = [{"name": "all", "unproven": ["the scenario could not be played"]}]
    faults = [
        f"{result['name']}: {fault}"
        for result in results
        for fault in (live.faults(result) if "audit" in result else result["unproven"])
    ]
    click.echo(f"{'/'.join(case):48}{time.monotonic() - began:4.0f} s  {'; '.join(faults) or 'ok'}")
    if any(result["unproven"] for result in results):
        return "not played as meant"
    if not witnessed:
        return "played"
    outcome = _outcome(results)
    return "other faults" if faults and outcome == "exit 0" else outcome


def _audit_again(folder):
    from support.harnesses.keeping import audit

    results = [audit(bundle.parent) for bundle in sorted(folder.glob("*/bundle.zip"))]
    sentences = [result["audit"]["sentence"] for result in results if result["audit_exit"]]
    click.echo(f"{folder.name:48}{_outcome(results)}  {' '.join(sentences)}")
    return _outcome(results)


def _outcome(results):
    """A scenario counts as its worst run."""
    return f"exit {min((result['audit_exit'] for result in results), key=_WORST_FIRST.index)}"


def _sum_up(outcomes):
    counts = ", ".join(f"{outcome}: {count}" for outcome, count in sorted(Counter(outcomes).items()))
    click.echo(f"{len(outcomes)} scenarios; {counts}")
    sys.exit(0 if set(outcomes) <= {"exit 0", "played"} else 1)


main()
