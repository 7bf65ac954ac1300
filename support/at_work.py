"""Runs a real harness behind a company's proxy, bare or under `firsthand run`, where there is only loopback."""

import json
import pickle
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field

from firsthand.auditing.evidence import load
from firsthand_proto.events import Standing
from firsthand_proto.payloads import read_bodies
from firsthand_reconciler.wire import service_calls
from support.company import Company
from support.harnesses.desk import Desk
from support.harnesses.install import is_installed, program
from support.logins import LOGINS
from support.tools import FIRSTHAND, PROJECT, loopback_only, missing

BARE = None
TASK = "Fix the failing test in test_calc.py"


@dataclass
class Day:
    """What came of one run."""

    exit: int
    output: str
    seen: list  # by the mocks of the hosts
    prompts: list  # the body of each model call
    files: list
    audit_exit: int | None = None
    audit: str = ""
    stored: bytes = b""
    services: list = field(default_factory=list)


def work(login, steps, folder, *ways):
    """Each way is BARE or the options of `firsthand run`. All start from the same files, in the same place."""
    if not is_installed(harness := LOGINS[login].setup.harness):
        missing(f"{harness} (python -m support.harnesses install)")
    argv = loopback_only([sys.executable, "-c", "from support.at_work import main; main()"])
    subprocess.run(argv, input=pickle.dumps((login, steps, folder, ways)), cwd=PROJECT, check=True)
    return pickle.loads((folder / "days").read_bytes())


def main():
    name, steps, folder, ways = pickle.load(sys.stdin.buffer)
    days = [_day(LOGINS[name], steps, folder, options) for options in ways]
    (folder / "days").write_bytes(pickle.dumps(days))


def _day(login, steps, folder, options):
    shutil.rmtree(folder / "desk", ignore_errors=True)
    desk = Desk(login.setup, folder / "desk", "")
    desk.prepare()
    toolbox, prompts = login.setup.toolbox(desk.project), []

    def aside(body):
        prompts.append(body)
        return toolbox.aside(body)

    words = [desk.fill(word, TASK=TASK) for word in shlex.split(login.setup.arguments)]
    wrapper = [] if options is BARE else [FIRSTHAND, "run", *options, "--"]
    with Company(folder, login.hosts, login.services, {"": toolbox.replies(steps)}, aside) as company:
        done = subprocess.run(
            [*wrapper, program(login.setup.harness).name, *words],
            cwd=desk.project,
            env=desk.environment() | company.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=280,
        )
    files = sorted(path.name for path in desk.project.iterdir())
    day = Day(done.returncode, done.stdout + done.stderr, company.seen, prompts, files)
    return day if options is BARE else _audited(day)


def _audited(day):
    audit = subprocess.run([FIRSTHAND, "audit", "last"], capture_output=True, text=True)
    day.audit_exit, day.audit = audit.returncode, audit.stdout + audit.stderr
    evidence = load("last").evidence
    for standing in Standing:
        day.stored += b"".join(event.payload for event in evidence.events(standing))
        for body in read_bodies(evidence.events(standing)):
            day.stored += json.dumps(body.header).encode() + body.data
    day.services = service_calls(evidence.events(Standing.MODEL))
    return day
