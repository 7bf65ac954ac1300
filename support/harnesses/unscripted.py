"""A harness against a real model. Nobody knows what that will ask for, so the root is read-only."""

import json
import shlex
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from support import real_model
from support.harnesses.confinement import confined
from support.harnesses.desk import Desk
from support.harnesses.install import PROGRAMS, install
from support.harnesses.keeping import keep
from support.harnesses.scenario import TASK
from support.harnesses.setups import SETUPS
from support.tools import FIRSTHAND, PROJECT

_INSTRUCTION = "You work in a shell. Use ls to list the files."
# So small a model keeps to no format unless a grammar makes it. The command is still its own choice.
_GRAMMAR = r'root ::= "```mswea_bash_command\n" [a-z]{2,7} " " [ -_a-z]{1,40} "\n```"'
_MINI_SETTINGS = (
    "mini_textbased.yaml",
    f"agent.system_template={_INSTRUCTION}",
    "agent.instance_template={{task}}",
    "agent.agent_class=default",
    "agent.step_limit=3",
    "model.model_class=litellm_textbased",
    f"model.model_kwargs.extra_body.grammar={_GRAMMAR}",
)
_CLAUDE = SETUPS["claude-code"]
# Short prompts and few turns, for a model that runs on one core.
UNSCRIPTED = {
    "claude-code": replace(
        _CLAUDE,
        arguments=f"-p TASK --system-prompt '{_INSTRUCTION}' --tools Bash --allowedTools Bash --max-turns 3",
        environment=_CLAUDE.environment | {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "96"},
    ),
    "mini-swe-agent": replace(
        SETUPS["mini-swe-agent"],
        arguments="-m openai/smollm2 -t TASK " + " ".join(f"-c '{line}'" for line in _MINI_SETTINGS),
    ),
}


def run(name, folder):
    """Returns the run's audit and what the ledger holds of it. Only `folder` and the ledger can be written."""
    install(name)
    real_model.fetch()
    argv = confined([sys.executable, "-m", __name__, name, folder], folder)
    subprocess.run(argv, cwd=PROJECT, check=True)
    return json.loads((folder / "result.json").read_bytes())


def _play(setup, folder):
    with real_model.serving(folder / "model.log") as url, open(folder / "harness.log", "wb") as log:
        desk = Desk(setup, folder, url)
        desk.prepare()
        words = [desk.fill(word, TASK=TASK) for word in shlex.split(setup.arguments)]
        argv = [FIRSTHAND, "run", "--require-isolation", "--", PROGRAMS[setup.harness], *words]
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        subprocess.run(argv, cwd=desk.project, env=desk.environment(), check=False, **streams)
    (folder / "result.json").write_text(json.dumps(keep("last", folder / "kept")))


if __name__ == "__main__":
    _play(UNSCRIPTED[sys.argv[1]], Path(sys.argv[2]))
