import pytest

from support import harnesses
from support.tools import require


@pytest.fixture
def play(home, tmp_path):
    """Plays a scenario, traced and sandboxed unless `options` say otherwise."""
    for name in ("bwrap", "strace"):
        require(name)

    def play(setup, scenario, options=("--require-isolation",), **more):
        return harnesses.run(setup, scenario, tmp_path / "live", options=options, **more)

    return play
