"""`firsthand origin FILE`, after real harnesses have run with no instrumentation."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.harnesses.install import is_installed
from support.projects import Projects
from support.tools import PROJECT, loopback_only, missing

HARNESSES = ["mini-swe-agent", "codex", "claude-code"]


@pytest.mark.live
@pytest.mark.extended
@pytest.mark.timeout(900)
@pytest.mark.parametrize("how", ["cp", "retyped", "read tool"])
def test_claude_code_introduces_codex_copies_and_mini_swe_agent_rewrites(home, how):
    """Codex has no read tool, so there Claude Code does the copying too."""
    for harness in HARNESSES:
        assert is_installed(harness) or missing(harness)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        relay = [sys.executable, Path(__file__).with_name("relay.py"), folder, how]
        subprocess.run(loopback_only(relay), env=os.environ | {"PYTHONPATH": str(PROJECT)}, check=True)
        projects = Projects(Path(folder))
        listed = projects.firsthand("b/project", "runs", "--json").stdout.splitlines()
        ids = {run["name"]: run["run"] for run in map(json.loads, listed)}

        asked = projects.origin("b/project", "--json")
        answer = json.loads(asked.stdout)
        origin = answer["origin"]
        assert (asked.returncode, answer["status"]) == (0, "external")
        assert (origin["run"], origin["step"], origin["tool"]) == (ids["a"], 2, "Edit")
        assert [(hop["version"]["run"], hop["kind"], hop["source"]["run"]) for hop in answer["hops"]] == [
            (ids["c"], "revision", ids["b"]),
            (ids["b"], "copy", ids["a"]),
        ]

        projects.firsthand("b/project", "erase", origin["run"], "--reason", "asked").check_returncode()
        assert projects.told("b/project") == (["c", "b"], None)
