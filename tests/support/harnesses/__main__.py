import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from support import harnesses
from support.harnesses import install, live
from support.harnesses.scenarios import SCENARIOS
from support.harnesses.setups import SETUPS

_INSTALLABLE = [*install.FROM_PYPI, *install.FROM_NPM]
_SCENARIOS = [*SCENARIOS, *live.DAILY_USE]


@click.group()
def main():
    """Real harnesses, run against a scripted model."""


@main.command("install")
@click.argument("names", nargs=-1, type=click.Choice(_INSTALLABLE))
def install_command(names):
    """Install these harnesses, or all that a registry has."""
    for name in names or _INSTALLABLE:
        install.install(name)
        click.echo(f"{name}: {install.program(name)}")


@main.command("live", context_settings={"max_content_width": 100})
@click.option(
    "--setup", "-s", "setups", multiple=True, type=click.Choice(list(SETUPS)), help="Default: all installed."
)
@click.option(
    "--scenario", "-c", "scenarios", multiple=True, type=click.Choice(_SCENARIOS), help="Default: all."
)
@click.option(
    "--keep",
    type=click.Path(path_type=Path, resolve_path=True),
    help="Keep each run's bundle and record here.",
)
@click.argument("options", nargs=-1)
def live_command(setups, scenarios, keep, options):
    """Run and audit honest harnesses. OPTIONS, after `--`, go to `firsthand run`."""
    setups = setups or [name for name, setup in SETUPS.items() if install.is_installed(setup.harness)]
    if absent := [name for name in setups if not install.is_installed(SETUPS[name].harness)]:
        raise click.ClickException(f"Not installed: {', '.join(absent)}. Run the `install` command first.")
    cases = [
        (setup, name) for setup in setups for name in scenarios or _SCENARIOS if live.applies(setup, name)
    ]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ.setdefault("FIRSTHAND_HOME", str((keep or Path(scratch)) / "firsthand"))
        passed = [_try(*case, keep or Path(scratch), options) for case in cases]
    click.echo(f"{sum(passed)} of {len(passed)} passed")
    sys.exit(0 if all(passed) else 1)


def _try(setup, scenario, parent, options):
    folder, began = parent / f"{setup}-{scenario}", time.monotonic()
    shutil.rmtree(folder, ignore_errors=True)
    try:
        results = harnesses.run(setup, scenario, folder, options=options)
        faults = [
            f"{result['name']}: {fault}" for result in results for fault in live.faults(scenario, result)
        ]
    except subprocess.CalledProcessError:
        faults = ["the scenario could not be played"]
    click.echo(f"{setup:26}{scenario:14}{time.monotonic() - began:4.0f} s  {'; '.join(faults) or 'ok'}")
    return not faults


@main.command(hidden=True)
@click.argument("order")
def play(order):
    setup, scenario, folder, options, variables = json.loads(order)
    click.echo(json.dumps(live.Live(setup, Path(folder), options, variables).play(scenario)))


main()
