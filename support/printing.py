"""Has the scripted model ask `shell_agent` for commands, under the tracer and the tap."""

import contextlib
import json
import sys
from pathlib import Path

from firsthand_proto.output import OUTPUT, read_output
from firsthand_proto.payloads import read_bodies
from firsthand_proto.verify import Verification
from firsthand_reconciler.description.harness import Habits, Rules
from firsthand_reconciler.description.table import read_table
from firsthand_reconciler.harnesses.reading import read_path
from firsthand_reconciler.reconcile import reconcile
from support import shell_agent
from support.scripted_model import Call, Reply
from support.witnessed import Witnessed

AGENT = (sys.executable, "-IS", shell_agent.__file__, "t.json")
CALC = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": "from calc import add\nbad = add(2, 3) != 5\nprint(1, ['passed', 'failed'][bad])\nexit(bad)\n",
}
HIDING_FAILURE = [f"python3 -B test_calc.py{rest}" for rest in ("; true", " || true", " | head")]
MODES = ["trace,tap", "trace,tap,sandbox"]


def asking(*calls, together=1):
    """Each call is a command, or all the arguments."""
    made = [Call("bash", {"command": call} if isinstance(call, str) else call) for call in calls]
    turns = [Reply("", tuple(made[at : at + together])) for at in range(0, len(made), together)]
    return [*turns, Reply("Done.")]


def tapped(workspace, *calls, mode=MODES[1], together=1, **env):
    run = Witnessed(workspace, mode=mode, env=env, records=[Path(workspace, "t.json")])
    return run.converse(asking(*calls, together=together), *AGENT)


def audited(run, rules=""):
    """`rules` is the text of a file for `audit --rules`."""
    given = Rules(read_table(rules.encode(), Habits, "rules"), "rules.toml", "0" * 64)
    return reconcile(run.run.evidence(), Verification(), read_path(run.workspace / "t.json"), rules=given)


def results(workspace):
    messages = json.loads(Path(workspace, "t.json").read_text())["messages"]
    return [message["content"] for message in messages if message["role"] == "tool"]


def outputs(run):
    """Each header with its bytes, in the order in which the commands started."""
    bodies = (body for body in read_bodies(run.events) if body.event.kind == OUTPUT)
    return sorted(
        ((read_output(body.header), body.data) for body in bodies), key=lambda pair: pair[0].clock_us
    )


def own_taps():
    """The ids of the taps that this process has started."""
    for children in Path("/proc/self/task").glob("*/children"):
        for pid in children.read_text().split():
            with contextlib.suppress(OSError):
                if b"output.tap" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    yield int(pid)
