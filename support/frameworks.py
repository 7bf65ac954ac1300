"""Runs agents of real frameworks under `firsthand run`, against a scripted model, where there is only loopback."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

from support.harnesses.install import installed_once
from support.scripted_model import Call, Reply, ScriptedModel
from support.tools import FIRSTHAND, PROJECT, loopback_only

EXAMPLES = PROJECT / "examples"
TASK = "Order A-17 came broken. Please refund it, and check B-2 too."
LOOK_UP = Reply(
    "Let me look at both.",
    (Call("look_up_order", {"order": "A-17"}), Call("look_up_order", {"order": "B-2"})),
)
HAND_OVER = Reply(calls=(Call("transfer_to_refunds", {}),))
REFUND = Reply(calls=(Call("refund", {"order": "A-17", "amount": 30}),))
DONE = Reply("I have refunded A-17. There is no order B-2.")


def frameworks():
    """The folder of programs of an environment that has what the Python examples need."""
    return installed_once("frameworks", EXAMPLES / "frameworks" / "requirements.txt") / "bin"


def node_modules():
    """What the Node example needs."""
    return installed_once("node-example", EXAMPLES / "node" / "package.json") / "node_modules"


def witnessed(argv, scripts, folder, **variables):
    """Runs a command in `folder`, into the ledger of FIRSTHAND_HOME. `scripts` are the model's."""
    (folder / "home").mkdir(exist_ok=True)
    environ = {
        "PATH": "/usr/bin:/bin",
        "HOME": str(folder / "home"),
        "LANG": "C.UTF-8",
        "OPENAI_API_KEY": "dummy",
        "PYTHONDONTWRITEBYTECODE": "1",
        **{name: value for name, value in os.environ.items() if name.startswith("FIRSTHAND_")},
        **variables,
    }
    inside = loopback_only([sys.executable, "-c", "from support.frameworks import main; main()"])
    order = pickle.dumps((list(map(str, argv)), scripts, folder, environ))
    done = subprocess.run(inside, input=order, cwd=PROJECT, capture_output=True)
    output = (done.stdout + done.stderr).decode()
    assert done.returncode == 0, output
    return output


def main():
    argv, scripts, folder, environ = pickle.load(sys.stdin.buffer)
    work = Path(folder, "work")
    work.mkdir(exist_ok=True)
    with ScriptedModel(scripts) as model:
        environ["OPENAI_BASE_URL"] = f"{model.url}/v1"
        done = subprocess.run([FIRSTHAND, "run", "--", *argv], cwd=work, env=environ, timeout=280)
    sys.exit(done.returncode or (f"{model.unplayed} replies were not asked for" if model.unplayed else 0))
