"""A git repository of the test's own, in which a person works."""

import os
import subprocess
from pathlib import Path

PERSON = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_AUTHOR_NAME": "dev",
    "GIT_AUTHOR_EMAIL": "dev@example.org",
    "GIT_COMMITTER_NAME": "dev",
    "GIT_COMMITTER_EMAIL": "dev@example.org",
}


class Project:
    def __init__(self, top):
        self.top = Path(top)

    @classmethod
    def start(cls, top, files):
        """With one commit on main."""
        project = cls(top)
        project.top.mkdir(parents=True, exist_ok=True)
        project.write(files)
        project.shell("git init -q -b main && git add -A && git commit -qm start")
        return project

    def write(self, files):
        for name, text in files.items():
            (self.top / name).parent.mkdir(parents=True, exist_ok=True)
            (self.top / name).write_text(text)

    def shell(self, script):
        environ = {**os.environ, **PERSON}
        done = subprocess.run(
            ["sh", "-ec", script], cwd=self.top, env=environ, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()
