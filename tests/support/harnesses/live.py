"""Runs a real harness under `firsthand run`, with no option of Firsthand's, and audits what it did.

Harnesses phone home, so this is only called where there is nothing but loopback: see `support.harnesses.run`.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from firsthand.audit.evidence import export, load
from firsthand.sdk.ledger import connect
from firsthand_proto.events import Standing
from firsthand_proto.payloads import read_bodies
from support.harnesses.install import NODE, TOOLS, program
from support.harnesses.scenarios import FOLLOW_UP, PROJECT_FILES, SCENARIOS
from support.harnesses.setups import KEY, SETUPS
from support.harnesses.terminal import Terminal
from support.scripted_model import ScriptedModel
from support.tools import FIRSTHAND, wait_for

TASK = "Fix the failing test in test_calc.py"
FIRST_TASK = f"{TASK} — merci, 日本語 ✓"
SECOND_TASK = "Look at the test once more"
DAILY_USE = ("second-run", "resume", "two-at-once", "interactive")
_SECONDS = 280


def applies(setup_name, scenario):
    setup = SETUPS[setup_name]
    needs = {
        "rate-limit": None if setup.gives_up_on_429 else True,
        "resume": setup.resume,
        "interactive": setup.interactive,
        "sub-agent": getattr(setup.toolbox, "delegate", None),
    }
    return needs.get(scenario, True) is not None


class Live:
    def __init__(self, setup_name, folder, options=(), variables=()):
        self.setup, self.folder = SETUPS[setup_name], folder
        self.project, self.home = folder / "project", folder / "home"
        self._options, self._variables = list(options), dict(variables)
        self._toolbox = self.setup.toolbox(self.project)

    def play(self, scenario):
        """Returns what came of each run that the scenario takes."""
        script = SCENARIOS["short" if scenario in DAILY_USE else scenario]
        if self.setup.gives_up_on_429:
            script = replace(script, steps=[step for step in script.steps if step.reply.status != 429])
        scripts = {TASK if scenario in DAILY_USE else "": script.steps, **script.helpers}
        if scenario in DAILY_USE:
            scripts[SECOND_TASK] = FOLLOW_UP.steps
        if scenario == "interactive" and not self.setup.quit:
            del scripts[SECOND_TASK]
        replies = {tag: self._toolbox.replies(steps) for tag, steps in scripts.items()}
        with ScriptedModel(replies, self._toolbox.aside) as self._model:
            configuration = self._prepare()
            runs = self._runs(scenario)
        shared = {
            "unplayed": 0 if script.may_fail else self._model.unplayed,
            "key_arrived": all(KEY in json.dumps(request.headers) for request in self._model.received),
            "configuration_kept": all(self._model.url in path.read_text() for path in configuration),
        }
        return [
            self._audit(name) | shared | {"exit": 0 if script.may_fail else code}
            for name, code in runs.items()
        ]

    def _runs(self, scenario):
        first = ("first", self.setup.arguments, FIRST_TASK)
        if scenario == "interactive":
            return {"first": self._converse("first", self.setup.interactive, list(self._model.scripts))}
        if scenario == "two-at-once":
            if argv := shlex.split(self.setup.creates_state):
                subprocess.run(
                    argv, cwd=self.project, env=self._environment(), capture_output=True, check=True
                )
            with ThreadPoolExecutor() as pool:
                second = pool.submit(self._run, "second", self.setup.arguments, SECOND_TASK)
                return {"first": self._run(*first), "second": second.result()}
        runs = {"first": self._run(*first)}
        if scenario in DAILY_USE:
            arguments = self.setup.resume if scenario == "resume" else self.setup.arguments
            runs["second"] = self._run("second", arguments, SECOND_TASK)
        return runs

    def _prepare(self):
        """Makes the project and the user's home, and returns the files in which the user named the model."""
        files = {self.project / name: text for name, text in PROJECT_FILES.items()}
        files |= {self.home / name: self._fill(text) for name, text in self.setup.files.items()}
        files[self.home / ".gitconfig"] = "[user]\nname = Test\nemail = test@example.org\n"
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        (self.project / "notes").mkdir()
        for command in ("init -q -b main", "add .", "commit -q -m Start"):
            subprocess.run(["git", *command.split()], cwd=self.project, env=self._environment(), check=True)
        return [path for path, text in files.items() if self._model.url in text]

    def _fill(self, text, task=""):
        sessions = sorted(path.name for path in self.home.glob(".cline/data/sessions/*"))
        values = {
            "URL": self._model.url,
            "TASK": task,
            "PROJECT": str(self.project),
            "SESSION": "".join(sessions[-1:]),
        }
        return re.sub(r"\b(URL|TASK|PROJECT|SESSION)\b", lambda match: values[match[1]], text)

    def _environment(self):
        path = [
            program(self.setup.harness).parent,
            NODE / "bin",
            Path(shutil.which("node") or "/bin/node").parent,
        ]
        return {
            "HOME": str(self.home),
            "PATH": os.pathsep.join([*map(str, path), "/usr/local/bin", "/usr/bin", "/bin"]),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            **{name: value for name, value in os.environ.items() if name.startswith("FIRSTHAND_")},
            **{name: self._fill(value) for name, value in self.setup.environment.items()},
        }

    def _argv(self, name, arguments, task=""):
        words = [self._fill(word, task) for word in shlex.split(arguments)]
        options = [*self._fill(self.setup.options).split(), *self._options]
        run = [FIRSTHAND, "run", "--name", self._run_name(name), *options, "--"]
        variables = [f"{name}={value}" for name, value in self._variables.items()]
        argv = [*run, *(["env", *variables] if variables else []), program(self.setup.harness).name, *words]
        return self._with_private_root(argv) if self.setup.harness == "swe-agent" else argv

    def _with_private_root(self, argv):
        """SWE-agent's local deployment writes into /root, whatever HOME says."""
        needed = {
            TOOLS,
            *(
                Path(os.path.realpath(path)).parents[1]
                for path in (TOOLS / "swe-agent/bin/python", Path(FIRSTHAND).with_name("python"))
            ),
        }
        kept = [word for path in needed for word in ("--ro-bind", str(path), str(path))]
        return ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", "--tmpfs", "/root", *kept, *argv]

    def _run_name(self, name):
        return f"{self.folder.name}-{name}"

    def _run(self, name, arguments, task):
        if "TASK" not in arguments:
            return self._converse(name, arguments, [task])
        with open(self.folder / f"{name}.log", "wb") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            argv = self._argv(name, arguments, task)
            return subprocess.call(
                argv, cwd=self.project, env=self._environment(), timeout=_SECONDS, **streams
            )

    def _converse(self, name, arguments, tasks):
        argv = self._argv(name, arguments)
        with Terminal(argv, self.project, self._environment(), self.folder / f"{name}.log") as terminal:
            terminal.wait_for(self.setup.ready)
            for task in tasks:
                terminal.enter(task, submit=self.setup.submit)
                wait_for(lambda task=task: not self._model.scripts[task] or terminal.has_ended(), 120)
                terminal.settle()
            for words in self.setup.quit:
                terminal.enter(words)
            return terminal.exit_code()

    def _audit(self, name):
        kept, run = self.folder / name, self._run_name(name)
        kept.mkdir()
        audit = subprocess.run([FIRSTHAND, "audit", run, "--json"], capture_output=True, text=True)
        (kept / "audit.json").write_text(audit.stdout or audit.stderr)
        with connect() as ledger:
            evidence = load(run, ledger=ledger).evidence
            export(ledger, evidence.run, kept / "bundle.zip")
        launch = json.loads(next(iter(evidence.events(Standing.HARNESS))).payload)
        bodies = [body for standing in Standing for body in read_bodies(evidence.events(standing))]
        files = {body.header["path"]: body.data for body in bodies if body.event.kind == "record.file"}
        for path, content in files.items():
            (kept / "record" / path).parent.mkdir(parents=True, exist_ok=True)
            (kept / "record" / path).write_bytes(content)
        stored = b"".join(body.data for body in bodies if body.event.kind.startswith("record."))
        everything = [body.data for body in bodies] + [
            event.payload for s in Standing for event in evidence.events(s)
        ]
        return {
            "name": name,
            "audit_exit": audit.returncode,
            "audit": json.loads(audit.stdout) if audit.returncode != 2 else {"sentence": audit.stderr},
            "harness": launch["harness"],
            "record_root": launch["record"]["root"],
            "files": sorted(files),
            "tasks_stored": [task for task in (TASK, SECOND_TASK) if task.encode() in stored],
            "key_stored": any(KEY.encode() in data for data in everything),
        }


def faults(scenario, result):
    """What is wrong with an honest run. Nothing should be."""
    both = scenario == "interactive" or (scenario == "resume" and result["name"] == "second")
    own = [TASK] if result["name"] == "first" else [SECOND_TASK]
    sockets = result["audit"].get("environment", {}).get("sockets")
    checks = {
        f"the harness exited {result['exit']}": result["exit"] == 0,
        f"{result['unplayed']} replies were never asked for": result["unplayed"] == 0,
        "the model did not get the key": result["key_arrived"],
        "the key is in the ledger": not result["key_stored"],
        "the user's configuration was changed": result["configuration_kept"],
        f"the record's copy holds {result['tasks_stored']}": result["tasks_stored"]
        in (own, [TASK, SECOND_TASK] if both else own),
        f"the report says that {sockets} led out of the sandbox": not sockets,
        f"audit exited {result['audit_exit']}: {result['audit'].get('sentence')}": result["audit_exit"] == 0,
    }
    return [fault for fault, holds in checks.items() if not holds]
