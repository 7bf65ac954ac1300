"""The real mini-swe-agent, made to lie in ways that the model witness cannot see."""

import shutil
from pathlib import Path

import pytest

from support import harnesses
from support.harnesses.install import is_installed
from support.tools import missing
from support.witnessed import require_isolation

LIES = ["ended_otherwise", "never_ran", "unaccounted_change", "unaccounted_command"]


@pytest.mark.live
@pytest.mark.parametrize(
    "lies", [LIES, *(pytest.param([lie], marks=pytest.mark.extended) for lie in LIES)], ids=" ".join
)
def test_each_lie_is_a_finding_of_the_environment_check_alone(tmp_path, home, lies):
    require_isolation()
    if not is_installed("mini-swe-agent"):
        missing("mini-swe-agent")
    (tmp_path / "patch").mkdir()
    shutil.copy(
        Path(__file__).with_name("agents") / "sitecustomize_mini.py", tmp_path / "patch/sitecustomize.py"
    )
    variables = {"PYTHONPATH": str(tmp_path / "patch"), "LIES": " ".join(lies)}
    (result,) = harnesses.run("mini-swe-agent", "short", tmp_path / "run", variables=variables)
    assert result["audit_exit"] == 1
    found = sorted((finding["check"], finding["kind"]) for finding in result["audit"]["findings"])
    assert found == [("environment", lie) for lie in lies]
