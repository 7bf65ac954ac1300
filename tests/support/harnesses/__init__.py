"""Real harnesses for the tests. From the tests folder: `python -m support.harnesses --help`."""

import json
import subprocess
import sys

from support.harnesses.install import is_installed
from support.harnesses.setups import SETUPS
from support.tools import PROJECT, loopback_only, missing


def run(setup, scenario, folder, *, options=(), variables=None):
    """Plays a scenario in a network that has only loopback, and returns what came of each of its runs.

    `folder` keeps the project, the harness's home and output, and each run's bundle, record and audit.
    """
    if not is_installed(harness := SETUPS[setup].harness):
        missing(f"{harness} (python -m support.harnesses install)")
    folder.mkdir(parents=True)
    order = json.dumps([setup, scenario, str(folder), list(map(str, options)), variables or {}])
    argv = loopback_only([sys.executable, "-m", "support.harnesses", "play", order])
    return json.loads(subprocess.check_output(argv, cwd=PROJECT / "tests"))
