"""What a user has before a harness starts: a home, and a clone of a small project."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from support.harnesses.install import NODE, program

PROJECT_FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n",
    "test_calc.py": 'from calc import add\n\nassert add(2, 3) == 5, "2 + 3 is not 5"\nprint("1 passed")\n',
    "noisy.py": 'for n in range(6000):\n    print(f"line {n:05} of a long and dull log")\n',
    "odd.py": (
        "import sys\n\n"
        "sys.stdout.buffer.write(b'tab\\there \\x1b[31mred\\x1b[0m crlf\\r\\nbad \\xff\\xfe nul \\x00 end\\n')\n"
        "sys.stdout.buffer.write('北京 ✅ \\u2028 🙂  \\n\\n'.encode())\n"
    ),
    "old.txt": "no longer needed\n",
    ".gitignore": "__pycache__/\n.aider*\n",
}
REMOTE = "https://git.example.org/team/calc.git"
_CLONE = f"""
git init -q -b main && git add . && git commit -q -m Start
git clone -q --bare . ../origin.git
cd .. && rm -rf project && git clone -q origin.git project
cd project && mkdir -p notes && git remote set-url origin {REMOTE}
"""


class Desk:
    """In `folder` lie `home`, `project`, and `origin.git`, from which the project was cloned."""

    def __init__(self, setup, folder, url):
        self.setup, self.project, self.home = setup, folder / "project", folder / "home"
        self.placeholders = {"URL": url, "PROJECT": str(self.project), "USER_HOME": str(self.home)}

    def prepare(self, files=None):
        """Those of `files` that lie in the project are part of its first commit."""
        self.write(PROJECT_FILES | {f"~/{name}": text for name, text in self.setup.files.items()})
        self.write({"~/.gitconfig": "[user]\nname = Test\nemail = test@example.org\n"})
        self.write(files or {})
        self.shell(_CLONE).check_returncode()

    def write(self, files):
        """Adds to what is there: text and bytes are appended, and a dict is merged into a JSON file."""
        for name, content in files.items():
            path = self.home / name[2:] if name.startswith("~/") else self.project / name
            path.parent.mkdir(parents=True, exist_ok=True)
            held = path.read_bytes() if path.exists() else b""
            if isinstance(content, dict):
                content, held = json.dumps(_merged(json.loads(held or "{}"), content), indent=2), b""
            data = content if isinstance(content, bytes) else self.fill(content).encode()
            path.write_bytes(held + data)
            if data.startswith(b"#!"):
                path.chmod(0o755)

    def fill(self, text, **more):
        """URL is the model's address, and PROJECT and USER_HOME are the folders. A run adds TASK and SESSION."""
        values = self.placeholders | more
        return re.sub(rf"\b({'|'.join(values)})\b", lambda match: values[match[1]], text)

    def environment(self, variables=None):
        """All that a harness is started with."""
        node = Path(shutil.which("node") or "/bin/node")
        path = [program(self.setup.harness, self.setup.version).parent, NODE / "bin", node.parent]
        chosen = self.setup.environment | (variables or {})
        return {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([*map(str, path), "/usr/local/bin", "/usr/bin", "/bin"]),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            **{name: value for name, value in os.environ.items() if name.startswith("FIRSTHAND_")},
            **{name: self.fill(value) for name, value in chosen.items()},
        }

    def shell(self, script, **placeholders):
        """Runs a script in the project as the user, with no witness."""
        return subprocess.run(
            ["bash", "-ec", self.fill(script, **placeholders)],
            cwd=self.project,
            env=self.environment(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )


def _merged(old, new):
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}
