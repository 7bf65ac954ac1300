"""Real harnesses for the tests. From the tests folder: `python -m support.harnesses --help`."""

import json
import pickle
import subprocess
import sys

from support.harnesses.confinement import confined
from support.harnesses.install import is_installed
from support.harnesses.scenarios import scenarios
from support.harnesses.setups import SETUPS
from support.tools import PROJECT, loopback_only, missing


def run(setup, scenario, folder, *, options=(), variables=None, witnessed=True, read_only=False):
    """Plays a scenario in a network that has only loopback, and returns what came of each of its runs.

    `setup` and `scenario` are values or names. `folder` keeps the project, the harness's home and output,
    and each run's requests, bundle, record and audit. A run that is not `witnessed` only tries the scenario.
    `read_only` protects the rest of the machine from its commands.
    """
    scenario = scenarios(setup)[scenario] if isinstance(scenario, str) else scenario
    setup = SETUPS[setup] if isinstance(setup, str) else setup
    if not is_installed(setup.harness, setup.version):
        missing(f"{setup.harness} (python -m support.harnesses install)")
    folder.mkdir(parents=True)
    runs = scenario if isinstance(scenario, list) else [scenario]
    order = pickle.dumps((setup, runs, folder, list(map(str, options)), variables or {}, witnessed))
    play = [sys.executable, "-m", "support.harnesses", "play"]
    argv = confined(play, folder) if read_only else loopback_only(play)
    subprocess.run(argv, input=order, cwd=PROJECT, check=True)
    return json.loads((folder / "results.json").read_bytes())
