"""Has the scripted model ask `shell_agent` for commands, under the tracer and the tap."""

import json
import sys
from pathlib import Path

from firsthand_proto.output import OUTPUT, read_output
from firsthand_proto.payloads import read_bodies
from support import shell_agent
from support.scripted_model import Call, Reply
from support.witnessed import Witnessed

AGENT = (sys.executable, "-IS", shell_agent.__file__, "t.json")
MODES = ["trace,tap", "trace,tap,sandbox"]


def asking(*calls, together=1):
    """Each call is a command, or all the arguments."""
    made = [Call("bash", {"command": call} if isinstance(call, str) else call) for call in calls]
    turns = [Reply("", tuple(made[at : at + together])) for at in range(0, len(made), together)]
    return [*turns, Reply("Done.")]


def tapped(workspace, *calls, mode=MODES[1], together=1, **env):
    run = Witnessed(workspace, mode=mode, env=env, records=[Path(workspace, "t.json")])
    return run.converse(asking(*calls, together=together), *AGENT)


def results(workspace):
    messages = json.loads(Path(workspace, "t.json").read_text())["messages"]
    return [message["content"] for message in messages if message["role"] == "tool"]


def outputs(run):
    """Each header with its bytes, in the order in which the commands started."""
    bodies = (body for body in read_bodies(run.events) if body.event.kind == OUTPUT)
    return sorted(
        ((read_output(body.header), body.data) for body in bodies), key=lambda pair: pair[0].clock_us
    )
