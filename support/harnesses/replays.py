"""Scenarios made of the shell commands that a real model gave in published runs of mini-swe-agent."""

import inspect
import json
import re
import textwrap

from support.harnesses.scenario import DONE, Run, shell
from support.tools import CORPUS

_COMMAND = re.compile(r"```bash\n(.*?)\n```", re.DOTALL)
_SOURCE_FILE = re.compile(r"(?:^|\s)(?:/testbed/|\./)?((?:\w+/)+\w+\.py)\b")
# Those that end the session, need a network, or look beyond the project.
_LEFT_OUT = re.compile(
    r"COMPLETE_TASK_AND_SUBMIT|\b(?:pip3?|conda|apt|apt-get|npm) .*(?:install|update|download)|\b(?:curl|wget|sudo)\b"
    r"|git (?:clone|fetch|pull)|\b(?:pkill|killall)\b|\bfind /(?!testbed)|\b(?:socket|requests|urllib)\b"
)


def published(count):
    """The commands of each of `count` runs, spread evenly over the corpus."""
    paths = sorted(CORPUS.glob("public/records/mini-swe-agent/batch-*/*.traj.json"))
    return [_commands(path) for path in paths[:: len(paths) // count][:count]]


def replay(runs):
    """One session that gives these runs' commands. Each source file that they name holds some Python module."""
    commands = [command for run in runs for command in run]
    files = {
        name: inspect.getsource(textwrap) for command in commands for name in _SOURCE_FILE.findall(command)
    }
    steps = [shell(command.replace("/testbed", "PROJECT")) for command in commands]
    return Run([*steps, DONE], files=files)


def _commands(path):
    messages = json.loads(path.read_bytes())["messages"]
    blocks = [_COMMAND.findall(message["content"]) for message in messages if message["role"] == "assistant"]
    return [found[0] for found in blocks if len(found) == 1 and not _LEFT_OUT.search(found[0])]
