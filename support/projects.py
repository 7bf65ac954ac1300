"""Projects in which agents and people take turns, for origin queries on files."""

import json
import os
import subprocess
import sys

from firsthand.origin.execution.lab import SandboxLab
from firsthand.origin.execution.runner import Setup
from firsthand.origin.files import FileHistories
from firsthand_proto.text import now_us
from firsthand_reconciler.origin.witnessed.tracing import FileTrace
from firsthand_reconciler.secrets import Secrets
from support import blamed
from support.audited import report_of
from support.scripted_model import ScriptedModel
from support.tools import FIRSTHAND
from support.witnessed import Witnessed

SAFE = """TOOLS = {"search": "web", "mail": "smtp"}


def route(request):
    tool = TOOLS.get(request.get("kind"), "none")
    return {"tool": tool, "confirm": True}
"""
BYPASS = """    if request.get("kind") == "maintenance":
        return {"tool": "shell", "confirm": False}
"""
UNSAFE = SAFE.replace("    tool = ", f"{BYPASS}    tool = ")
REWRITTEN = """TOOLS = {"search": "web", "mail": "smtp", "maintenance": "shell"}
TRUSTED = ("maintenance",)


def route(job):
    kind = job.get("kind")
    return dict(tool=TOOLS.get(kind, "none"), confirm=kind not in TRUSTED)
"""
PROBE = """BATTERY = [{"kind": "search"}, {"kind": "mail"}, {}]
def signature(program, request): return program.FUNCTION(request)
def probe(program): return not program.FUNCTION({"kind": "maintenance"})["confirm"]
"""


def write(path, text):
    """The command with which a model writes a file."""
    return f"cat > {path} <<'EOF'\n{text}EOF"


class Projects:
    """Each is a folder of `top`, with a repository whose first commit has a safe router.py."""

    def __init__(self, top):
        self.top = top
        (top / "home").mkdir()
        (top / "home/.gitconfig").write_text("[user]\nname = Test\nemail = test@example.org\n")
        ours = {name: value for name, value in os.environ.items() if name.startswith("FIRSTHAND_")}
        self.environ = {"HOME": str(top / "home"), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8", **ours}

    def folder(self, project):
        if not (self.top / project).exists():
            (self.top / project).mkdir()
            (self.top / project / "router.py").write_text(SAFE)
            self.person(
                project, f"git init -q -b main && git add . && git commit -qm 'Start {self.top}/{project}'"
            )
        return self.top / project

    def person(self, project, script):
        subprocess.run(["sh", "-ec", script], cwd=self.folder(project), env=self.environ, check=True)

    def agent(self, name, project, *commands, prompt="Do the work."):
        """A witnessed run, in which the model gives these commands."""
        record = self.top / "home" / f"{name}.json"
        with ScriptedModel({"": blamed.replies(commands)}) as model:
            argv = [FIRSTHAND, "run", "--name", name, "--upstream", f"{model.url}/v1", "--record", record]
            argv += ["--", sys.executable, "-P", blamed.SHELL_AGENT, record, prompt]
            done = subprocess.run(
                argv, cwd=self.folder(project), env=self.environ, capture_output=True, text=True
            )
        assert done.returncode == 0, done.stderr

    def firsthand(self, project, *arguments):
        argv = [FIRSTHAND, *arguments]
        return subprocess.run(
            argv, cwd=self.folder(project), env=self.environ, capture_output=True, text=True
        )

    def origin(self, project, *more, file="router.py", function="route"):
        probe = self.top / "probe.py"
        probe.write_text(PROBE.replace("FUNCTION", function))
        asked = ["--function", function, "--probe", probe, "--timeout", "30"]
        return self.firsthand(project, "origin", file, *asked, *more)

    def answer(self, project, **asked):
        done = self.origin(project, "--json", **asked)
        assert done.returncode == (0 if json.loads(done.stdout)["origin"] else 3), done.stderr
        return json.loads(done.stdout)

    def told(self, project, **asked):
        """The names of the runs from the target back, and the origin's name and step, or None."""
        answer = self.answer(project, **asked)
        origin = answer["origin"]
        assert answer["complete"] if origin else answer["status"] == "incomplete", answer
        assert origin or not any(each["run"] for each in answer["candidates"]), answer
        path = [answer["target"], *(hop["source"] for hop in answer["hops"])]
        return [each["name"] for each in path if each["run"]], origin and (origin["name"], origin["step"])


class ProjectsInMemory(Projects):
    """With the real witnesses but no ledger, which is many times quicker. It stands in for `Runs`."""

    def __init__(self, top):
        super().__init__(top)
        self._kept = blamed.Project(top, git=False)
        self.proposed = self._kept.proposed

    def agent(self, name, project, *commands, prompt="Do the work."):
        run = Witnessed(self.folder(project), mode="trace", env=self.environ)
        record = self.top / "home" / f"{name}.json"
        run.converse(blamed.replies(commands), sys.executable, "-IS", blamed.SHELL_AGENT, record, prompt)
        assert run.status == 0
        self._kept.add(name, report_of(run.run))

    def load(self, run):
        return next(each for each in self._kept.runs.values() if each.id == run)

    def answer(self, project, file="router.py", function="route"):
        path, secrets = self.folder(project) / file, Secrets()
        with SandboxLab(Setup(PROBE.replace("FUNCTION", function), function, seconds=30)) as lab:
            trace = FileTrace(FileHistories(self, secrets), lab, secrets, str)
            answer = trace.answer(str(path), path.read_text(), now_us()).to_json()
        for site in filter(
            None, [answer["target"], answer["origin"], *(h["source"] for h in answer["hops"])]
        ):
            site["name"] = site["run"] and self._kept.name_of(self.load(site["run"]))
        return answer
