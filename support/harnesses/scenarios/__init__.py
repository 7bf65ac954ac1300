"""Every scenario. A module in a harness's folder has `SCENARIOS`, which maps a setup to its scenarios by name."""

from functools import cache
from importlib import import_module
from pathlib import Path

from support.harnesses.scenarios import common
from support.harnesses.setups import SETUPS


@cache
def features(setup_name):
    """The scenarios that try one harness's own features."""
    found = {}
    for path in sorted(Path(__file__).parent.glob("*/[!_]*.py")):
        module = import_module(f"{__name__}.{path.parent.name}.{path.stem}")
        some = module.SCENARIOS.get(setup_name, {})
        assert not found.keys() & some.keys(), f"{path} uses a name again"
        found |= some
    return found


def scenarios(setup_name):
    """All that a setup can play, by name."""
    return common.scenarios(SETUPS[setup_name]) | features(setup_name)
