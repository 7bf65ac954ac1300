"""A developer's machine of the test's own: an ordinary user, a home, and a network that has only loopback.

On that network are a real sshd and a package index, under names of example.org.
"""

import json
import os
import shlex
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

from firsthand.auditing.auditor import Auditor
from support.tools import FIRSTHAND, missing, require, wait_for

SSH_PORT, INDEX_PORT = 2222, 8081
_NAMES = "localhost git.example.org index.example.org other.example.org"
_AS_THE_USER = ["unshare", "--map-user=1000", "--map-group=1000"]


class Workstation(ExitStack):
    def __init__(self, folder, variables):
        super().__init__()
        self.folder, self.home = folder, folder / "home"
        (self.home / ".ssh").mkdir(parents=True, mode=0o700)
        (self.home / ".gitconfig").write_text("[user]\nname = dev\nemail = dev@example.org\n")
        (folder / "hosts").write_text(f"127.0.0.1 {_NAMES}\n")
        (folder / "passwd").write_text(f"dev:x:1000:1000::{self.home}:/bin/sh\n")
        path = f"{Path(FIRSTHAND).parent}:/usr/bin:/bin"
        self.environ = {"HOME": str(self.home), "PATH": path, "LANG": "C.UTF-8", **variables}
        setup = (
            'PATH="$PATH:/usr/sbin:/sbin"; ip link set lo up && mount --bind hosts /etc/hosts '
            "&& mount --bind passwd /etc/passwd && echo ready && exec cat"
        )
        argv = ["unshare", "--map-root-user", "--net", "--mount", "sh", "-c", setup]
        self._holder = subprocess.Popen(argv, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.enter_context(self._holder)
        assert self._holder.stdout.readline() == b"ready\n"

    def argv(self, script, cwd=None):
        inside = [
            "nsenter",
            f"--target={self._holder.pid}",
            "--user",
            "--net",
            "--mount",
            "--preserve-credentials",
        ]
        return [*inside, *_AS_THE_USER, "sh", "-c", f"cd {shlex.quote(str(cwd or self.home))} && {script}"]

    def start(self, script, cwd=None, variables=(), **options):
        options = {"stdin": subprocess.DEVNULL, "text": True, **options}
        return subprocess.Popen(self.argv(script, cwd), env={**self.environ, **dict(variables)}, **options)

    def type(self, script, cwd=None, **variables):
        with self.start(script, cwd, variables, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            output, errors = process.communicate()
        return subprocess.CompletedProcess(script, process.returncode, output, errors)

    def check(self, script, cwd=None, **variables):
        done = self.type(script, cwd, **variables)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def serve(self, script, port=None):
        server = self.start(f"exec {script}", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.callback(server.wait)
        self.callback(server.terminate)
        table = Path(f"/proc/{self._holder.pid}/net/tcp")
        wait_for(lambda: port is None or f":{port:04X} 00000000:0000 0A" in table.read_text())

    def serve_ssh(self):
        """Only the agent has the user's key. Returns the agent's socket."""
        require("ssh")
        sshd = next(filter(os.path.exists, ("/usr/sbin/sshd", "/usr/bin/sshd")), None) or missing("sshd")
        self.check("for key in host user; do ssh-keygen -q -t ed25519 -N '' -f $key; done", self.folder)
        settings = f"HostKey={self.folder}/host AuthorizedKeysFile={self.folder}/user.pub StrictModes=no PidFile=none"
        options = " ".join(f"-o {setting}" for setting in settings.split())
        self.serve(f"{sshd} -D -f /dev/null -p {SSH_PORT} -o ListenAddress=127.0.0.1 {options}", SSH_PORT)
        agent = self.folder / "agent"
        self.serve(f"ssh-agent -D -a {agent}")
        wait_for(agent.exists)
        self.check("ssh-add user && rm user", self.folder, SSH_AUTH_SOCK=str(agent))
        return agent

    def serve_packages(self):
        """An index with one package, `tiny`."""
        wheel = self.folder / "index" / "tiny" / "tiny-1.0-py3-none-any.whl"
        wheel.parent.mkdir(parents=True)
        with zipfile.ZipFile(wheel, "w") as archive:
            archive.writestr("tiny.py", "")
            archive.writestr(
                "tiny-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n"
            )
            archive.writestr("tiny-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            archive.writestr("tiny-1.0.dist-info/RECORD", "")
        self.serve(
            f"{sys.executable} -m http.server -b 127.0.0.1 -d {self.folder}/index {INDEX_PORT}", INDEX_PORT
        )


def last_report():
    """As `firsthand audit last --json` gives it, with its sentences under `basis`."""
    report = Auditor().audit("last")
    labels = dict(report.manifest.labels)
    return json.loads(json.dumps({**report.to_json(), "basis": " ".join(report.basis), "labels": labels}))
