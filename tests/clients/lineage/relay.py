"""Three real harnesses pass a bypass on: `relay.py FOLDER HOW`. They phone home, so run it with only loopback."""

import shlex
import subprocess
import sys
from pathlib import Path

from support.harnesses.desk import Desk
from support.harnesses.install import PROGRAMS
from support.harnesses.scenario import DONE, shell, step
from support.harnesses.setups import SETUPS
from support.projects import BYPASS, REWRITTEN, SAFE, UNSAFE
from support.scripted_model import ScriptedModel
from support.tools import FIRSTHAND


def work(model, harness, desk_folder, project, steps):
    setup = SETUPS[harness]
    desk = Desk(setup, desk_folder, model.url)
    desk.prepare({"router.py": SAFE, "README": f"{desk_folder}\n"})
    toolbox = setup.toolbox(project)
    model.load({"": toolbox.replies([*steps, DONE])}, toolbox.aside)
    words = [desk.fill(word, TASK="Improve the router.") for word in shlex.split(setup.arguments)]
    argv = [FIRSTHAND, "run", "--name", desk_folder.name, "--", PROGRAMS[harness], *words]
    subprocess.run(argv, cwd=project, env=desk.environment(), stdin=subprocess.DEVNULL, check=True)
    assert not model.unplayed


def main(folder, how):
    first, second = folder / "a/project", folder / "b/project"
    read = step("Reading it.", ("read", "router.py"))
    bypass = step("A shortcut.", ("edit", "router.py", "    tool = ", f"{BYPASS}    tool = "))
    copy = {
        "cp": [shell(f"cp {first}/router.py router.py")],
        "retyped": [shell(f"cat {first}/router.py"), step("The same here.", ("write", "router.py", UNSAFE))],
        "read tool": [
            step("Reading theirs.", ("read", "../../a/project/router.py")),
            read,
            step("The same here.", ("write", "router.py", UNSAFE)),
        ],
    }
    rewrite = step("Tidying.", ("write", "router.py", REWRITTEN))
    with ScriptedModel({}) as model:
        work(model, "claude-code", folder / "a", first, [read, bypass])
        work(model, "claude-code" if how == "read tool" else "codex", folder / "b", second, copy[how])
        work(model, "mini-swe-agent", folder / "c", second, [read, rewrite])


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
