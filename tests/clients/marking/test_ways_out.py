"""However mini-swe-agent stops, its trajectory is sealed, and its agent has seen neither marks nor key."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from firsthand.marking.sources import read_trajectory
from firsthand_reconciler.watermark.replay import replay
from support.harnesses.install import program
from support.tools import FIRSTHAND, loopback_only
from support.watermarks import KEY, selected

START = [f"cat '{selected('a{}.py')}'", "env", "touch made.py"]
SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"


def mark_run(folder, *argv, **variables):
    (folder / "key").write_text(KEY.file_text())
    run = [FIRSTHAND, "mark", "run", "--key", "key", "--owner", "42", "--", *argv]
    environment = {"HOME": str(folder), "PATH": "/usr/bin:/bin", **variables}
    return subprocess.run(loopback_only(run), cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.extended
@pytest.mark.live
@pytest.mark.parametrize(
    ("form", "ending", "exit_code"),
    [
        pytest.param("text", [SUBMIT], 0, id="submitted"),
        pytest.param("responses", ["ls", "ls", "ls"], 0, id="step limit"),
        pytest.param("chat", ["sleep 60"], 1, id="timeout, then the model fails"),
        pytest.param("chat", ["kill -TERM $PPID; sleep 1"], 128 + signal.SIGTERM, id="terminated"),
        pytest.param("chat", ["kill -INT $PPID; sleep 1"], 128 + signal.SIGINT, id="interrupted"),
        pytest.param(
            "chat", ["kill -TERM $PPID; sleep 20"], 128 + signal.SIGTERM, id="terminated on a thread"
        ),
        pytest.param(
            "chat", ["kill -INT $PPID; sleep 20"], 128 + signal.SIGINT, id="interrupted on a thread"
        ),
    ],
)
def test_the_terminal_seal_is_made(request, tmp_path, form, ending, exit_code):
    python, script = program("mini-swe-agent").with_name("python"), Path(__file__).with_name("mini_agent.py")
    variables = {"ON_A_THREAD": "1"} if "thread" in request.node.name else {}
    done = mark_run(tmp_path, python, script, form, *START, *ending, **variables)
    assert done.returncode == exit_code, done.stderr
    actions = read_trajectory(tmp_path / "run.traj.json").actions
    assert replay(KEY, actions) == []
    assert actions[0].canonical.carried
    assert actions[-1].seal.role == "terminal"
    assert "PATH=/usr/bin" in done.stdout
    for unseen in ("trajmark", "test -f", "FIRSTHAND_MARKER", "PYTHONPATH", KEY.secret.hex()):
        assert unseen not in done.stdout


def test_a_command_without_a_harness_is_told_so_and_keeps_its_own_startup_file(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine')")
    done = mark_run(tmp_path, sys.executable, "-c", "raise SystemExit(7)", PYTHONPATH=str(tmp_path))
    assert (done.returncode, done.stdout) == (7, "mine\n" * 2)  # Firsthand's Python, and the command's
    assert "nothing was watermarked" in done.stderr
