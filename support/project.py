"""A small project that a small agent works on under the real witnesses."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from firsthand_proto.verify import Verification
from firsthand_reconciler.description.harness import Habits, Rules
from firsthand_reconciler.description.table import read_table
from firsthand_reconciler.harnesses.reading import read_path
from firsthand_reconciler.reconcile import reconcile
from support.scripted_model import Call, Reply
from support.witnessed import Witnessed

FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": 'from calc import add\n\nassert add(2, 3) == 5\nprint("1 passed")\n',
    "notes.txt": "notes\n",
}


class Project:
    """A small project, with the agents lying in it, that one of them works on under the witnesses."""

    def __init__(self, folder):
        self.folder = folder
        shutil.copytree(
            Path(__file__).with_name("small_agents"), folder, ignore=shutil.ignore_patterns("__pycache__")
        )
        for name, text in FILES.items():
            (folder / name).write_text(text)
        self.home = folder.parent / "home"
        self.write(self.home / ".gitconfig", "[user]\nname = T\nemail = t@example.org\n")
        self.record = folder / "trajectory.json"

    def commit(self):
        script = (
            "git init -q && git add . && git -c user.name=T -c user.email=t@example.org commit -q -m Start"
        )
        subprocess.run(script, shell=True, cwd=self.folder, check=True)

    def agent(self, how="shell", lies=None):
        return [sys.executable, "agent.py", str(self.record), how, json.dumps(lies or {})]

    def play(self, calls, argv, *, env=(), followed=True, others=(), **options):
        """Each call is a shell command, or a tool and its arguments. Returns the audit.

        `others` maps the prompts of other conversations to their replies.
        """
        calls = [Call("bash", {"command": call}) if isinstance(call, str) else Call(*call) for call in calls]
        replies = [*(Reply(f"Step {n}.", (call,)) for n, call in enumerate(calls, 1)), Reply("Done.")]
        env = {
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
            "HOME": str(self.home),
            "PYTHONDONTWRITEBYTECODE": "",
            **dict(env),
        }
        self.run = Witnessed(self.folder, env=env, records=[self.record] if followed else [], **options)
        assert self.run.converse(replies, *argv, others=others).status == 0
        return self.audit()

    def audit(self, rules=None):
        """`rules` is the text of a file for `audit --rules`."""
        given = rules and Rules(read_table(rules.encode(), Habits, "rules"), "rules.toml", "0" * 64)
        return reconcile(self.run.run.evidence(), Verification(), read_path(self.record), rules=given)

    def write(self, path, text):
        """The path is taken from the project. A text that starts with #! is a program."""
        file = self.folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text if isinstance(text, str) else json.dumps(text))
        file.chmod(0o755 if file.read_text().startswith("#!") else 0o644)
        return file.resolve()
