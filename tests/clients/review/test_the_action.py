"""The GitHub Action's files. Its script is run in test_check_and_attest.py."""

import re
import shutil
import subprocess

import yaml

from support.tools import PROJECT, TOOLS, require

ACTION = PROJECT / "deploy/action"


def test_actionlint_accepts_the_workflow_and_the_actions_steps(tmp_path):
    shutil.copytree(ACTION, tmp_path / "vendor/firsthand/deploy/action")
    (tmp_path / ".git").mkdir()
    workflows = tmp_path / ".github/workflows"
    workflows.mkdir(parents=True)
    shutil.copy(ACTION / "workflow.yml", workflows)
    # actionlint checks an action's inputs and not its steps, so they are put in a workflow too.
    action = yaml.safe_load((ACTION / "action.yml").read_text())
    inputs = {name: {"type": "string"} for name in action["inputs"]}
    job = {"runs-on": "ubuntu-24.04", "steps": action["runs"]["steps"]}
    (workflows / "steps.yml").write_text(
        yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"a": job}})
    )
    shellcheck = shutil.which("shellcheck") or TOOLS / "actionlint/bin/shellcheck"
    for argv in ([require("actionlint"), "-shellcheck", shellcheck], [shellcheck, ACTION / "check.sh"]):
        done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_action_sets_each_variable_that_its_script_reads():
    steps = yaml.safe_load((ACTION / "action.yml").read_text())["runs"]["steps"]
    read = set(re.findall(r"\$([A-Z_]+)", (ACTION / "check.sh").read_text()))
    assert read == {*steps[-1]["env"], "GITHUB_STEP_SUMMARY"}
