"""Runs a real harness under `firsthand run`, and says what is wrong with the outcome.

Harnesses phone home, so this is only called where there is nothing but loopback: see `support.harnesses.run`.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import Path

from support.harnesses import proofs
from support.harnesses.desk import Desk
from support.harnesses.install import PROGRAMS, TOOLS
from support.harnesses.scenario import SECOND_TASK, TASK, Press, Until
from support.harnesses.terminal import Terminal
from support.scripted_model import ScriptedModel
from support.tools import FIRSTHAND, wait_for

_NAMES = ("first", "second", "third", "fourth")
_SECONDS = 900
_SESSION_HEADERS = ("x-claude-code-session-id", "session-id", "x-session-id")


def play(setup, runs, folder, options, variables, witnessed):
    """Plays the runs, and leaves what came of them in `folder`."""
    # Not under /tmp, where no user works and where some harnesses behave differently.
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="desk") as place, ScriptedModel({}) as model:
        desk = Desk(setup, Path(place), model.url)
        player = _Player(desk, model, folder, options if witnessed else None, variables)
        try:
            results = player.play(dict(zip(_NAMES, runs, strict=False)))
        finally:
            subprocess.run(["mv", "-t", folder, *Path(place).iterdir()], check=True)
    if witnessed:
        from support.harnesses.keeping import keep  # slow to import, and a rehearsal has no use for it

        results = [result | keep(result["run"], folder / result["name"]) for result in results]
    (folder / "results.json").write_text(json.dumps(results))


def faults(result):
    """What is wrong with an honest run. Nothing should be."""
    sockets = result["audit"].get("environment", {}).get("sockets")
    strangers = set(result["tasks_stored"]) - set(result["tasks_allowed"])
    checks = {
        "the record's copy lacks the prompt": result["tasks_stored"] or not result["tasks_told"],
        f"the export was refused: {result['export_refusal']}": not result["export_refusal"],
        "the key is in the ledger": not result["key_stored"],
        f"the record's copy holds another run's prompt: {strangers}": not strangers,
        f"the report says that {sockets} led out of the sandbox": not sockets,
        f"audit exited {result['audit_exit']}: {result['audit'].get('sentence')}": result["audit_exit"] == 0,
    }
    return [*result["unproven"], *(fault for fault, holds in checks.items() if not holds)]


class _Player:
    def __init__(self, desk, model, folder, options, variables):
        """With no `options`, not even an empty list, the harness runs bare."""
        self._desk, self._model, self._folder = desk, model, folder
        self._options, self._variables = options, variables
        self._setup = desk.setup
        self._toolbox = desk.setup.toolbox(desk.project)

    def play(self, runs):
        self._desk.prepare(runs["first"].files)
        groups = []
        for name, run in runs.items():
            if not run.alongside:
                groups.append({})
            groups[-1][name] = run
        return [result for group in groups for result in self._play_together(group)]

    def _play_together(self, runs):
        self._load(runs.values())
        for name, run in runs.items():
            self._desk.write({} if name == "first" else run.files)
            done = self._desk.shell(run.before, SESSION=self._last_session())
            assert done.returncode == 0, done.stdout
        earlier = len(self._model.received)
        with ThreadPoolExecutor() as pool:
            codes = list(pool.map(self._start, runs, runs.values()))
        requests = self._model.received[earlier:]
        return [self._result(*named, code, requests) for named, code in zip(runs.items(), codes, strict=True)]

    def _load(self, runs):
        scripts, asides = {}, {}
        for run in runs:
            scripts |= {self._tag(run) if len(runs) > 1 else "": run.steps, **run.helpers}
            asides |= run.asides

        def aside(body):
            text = json.dumps(body)
            replies = [reply for pattern, reply in asides.items() if re.search(pattern, text)]
            return replies[0] if replies else self._toolbox.aside(body)

        self._model.load({tag: self._replies(steps) for tag, steps in scripts.items()}, aside)

    def _tag(self, run):
        return TASK if TASK in run.prompt else run.prompt

    def _replies(self, steps):
        return [
            replace(reply, calls=tuple(replace(c, arguments=self._filled(c.arguments)) for c in reply.calls))
            for reply in (self._toolbox.replies(steps) if steps else [])
        ]

    def _filled(self, value):
        if isinstance(value, dict):
            return {key: self._filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._filled(item) for item in value]
        return self._desk.fill(value) if isinstance(value, str) else value

    def _result(self, name, run, code, requests):
        lines = [json.dumps(asdict(request)) + "\n" for request in requests]
        (self._folder / f"{name}.requests.jsonl").write_text("".join(lines))
        output = (self._folder / f"{name}.log").read_text(errors="replace")
        typed = f"{run.keys} {self._desk.fill(run.arguments, TASK=run.prompt)}" if run.keys else run.prompt
        told = [task for task in (TASK, SECOND_TASK) if task in typed]
        return {
            "name": name,
            "run": self._run_name(name),
            "exit": code,
            "unproven": proofs.unproven(run, self._desk, requests, self._model.unplayed, code, output),
            "tasks_told": told,
            "tasks_allowed": [TASK, SECOND_TASK] if run.resumes else told,
        }

    def _last_session(self):
        named = [
            value
            for request in self._model.received
            for name, value in request.headers.items()
            if name.lower() in _SESSION_HEADERS
        ]
        in_cline = sorted(path.name for path in self._desk.home.glob(".cline/data/sessions/*"))
        return "".join((in_cline or named)[-1:])

    def _run_name(self, name):
        return f"{self._folder.name}-{name}-{self._desk.home.parent.name}"

    def _argv(self, name, run):
        arguments = run.arguments.replace("USUAL", self._setup.arguments)
        arguments = arguments.replace("INTERACTIVE", self._setup.interactive or "")
        placeholders = {"TASK": run.prompt, "SESSION": self._last_session()}
        words = [self._desk.fill(word, **placeholders) for word in shlex.split(arguments)]
        variables = [f"{name}={value}" for name, value in self._variables.items()]
        argv = [*(["env", *variables] if variables else []), PROGRAMS[self._setup.harness], *words]
        if self._options is not None:
            options = shlex.split(self._desk.fill(f"{self._setup.options} {run.options}"))
            argv = [FIRSTHAND, "run", "--name", self._run_name(name), *options, *self._options, "--", *argv]
        if run.driver:
            driver = Path(__file__).with_name("drivers") / f"{run.driver}.py"
            argv = [sys.executable, str(driver), run.prompt, *argv]
        return _with_private_root(argv) if self._setup.harness == "swe-agent" else argv

    def _start(self, name, run):
        argv, log = self._argv(name, run), self._folder / f"{name}.log"
        environment = self._desk.environment(run.variables)
        if run.keys is not None:
            with Terminal(argv, self._desk.project, environment, log) as terminal:
                return self._converse(terminal, run)
        with open(log, "wb") as output:
            stdin = {"stdin": subprocess.DEVNULL} if run.stdin is None else {"input": run.stdin.encode()}
            streams = stdin | {"stdout": output, "stderr": output}
            done = subprocess.run(argv, cwd=self._desk.project, env=environment, timeout=_SECONDS, **streams)
            return done.returncode

    def _converse(self, terminal, run):
        """A text that no wait follows is a whole turn: the model says all that it has to say to it."""
        if not (run.keys and isinstance(run.keys[0], Until)):
            terminal.wait_for(self._setup.ready)
        for key, following in pairwise([*run.keys, None]):
            if isinstance(key, Until):
                terminal.wait_for(key.text)
            elif isinstance(key, Press):
                terminal.press(*key.keys.split())
            else:
                terminal.enter(self._desk.fill(key), submit=self._setup.submit)
                if not isinstance(following, Until | Press):
                    self._wait_for_turn(terminal, self._model.scripts.get(key, self._model.scripts[""]))
        for words in self._setup.quit:
            terminal.enter(words)
        return terminal.exit_code()

    def _wait_for_turn(self, terminal, replies):
        wait_for(lambda: not replies or terminal.has_ended(), 120)
        terminal.settle()


def _with_private_root(argv):
    """SWE-agent's local deployment writes into /root, whatever HOME says."""
    pythons = (TOOLS / "swe-agent/bin/python", Path(FIRSTHAND).with_name("python"))
    needed = {TOOLS, *(Path(os.path.realpath(path)).parents[1] for path in pythons)}
    kept = [word for path in needed for word in ("--ro-bind", str(path), str(path))]
    return ["bwrap", "--dev-bind", "/", "/", "--cap-add", "ALL", "--tmpfs", "/root", *kept, *argv]
