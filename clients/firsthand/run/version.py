"""The version of the program that is launched. The record's word on that is hearsay."""

import os
import re
import shutil
import subprocess
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from firsthand.run.launch.plan import Plan
from firsthand.run.sandbox import Sandbox
from firsthand.run.sandbox.questions import answer_of, sandboxed
from firsthand.run.settings import read_json, text_at
from firsthand_proto.errors import FormatError
from firsthand_reconciler.description.launching import Program

_VERSION = re.compile(r"\d+\.\d+\.\d+(?:-(?:alpha|beta|rc|preview|nightly|dev)[\w.]*)?")
_SECONDS_TO_ANSWER = 5


def launched_version(plan: Plan, sandbox: Sandbox | None) -> str | None:
    """From the package that the program belongs to, else from the program itself. None if neither says."""
    described, start = plan.description.program, plan.command.start
    if described is None or start is None:
        return None
    # The harness's own word, and then the interpreter in front of it.
    for word in (plan.typed[start - 1], plan.typed[0]):
        path = plan.cwd / (shutil.which(word, path=plan.environ.get("PATH")) or word)
        version = _from_npm(path, described) or _from_python(path, described)
        if version:
            return version
    return _asked(plan, sandbox) if start == 1 else None


def _from_npm(path: Path, described: Program) -> str | None:
    for folder in Path(os.path.realpath(path)).parents:
        with suppress(FormatError):
            package = read_json(folder / "package.json")
            name = text_at(package, "name") or ""
            # A program built for one platform comes in a package such as NAME-linux-x64.
            if name.startswith(described.packages):
                return _first_version(text_at(package, "version") or "")
    return None


def _from_python(path: Path, described: Program) -> str | None:
    for script in (Path(os.path.realpath(path)), path):
        libraries = [str(folder) for folder in script.parent.parent.glob("lib/python*/site-packages")]
        for name in described.packages:
            for distribution in distributions(name=name, path=libraries):
                return distribution.version
    return None


def _asked(plan: Plan, sandbox: Sandbox | None) -> str | None:
    """The program is no more trusted now than in the run: it gets no key, no network and a home of its own."""
    home = plan.scratch / "version"
    home.mkdir()
    typed = plan.typed[0]
    argv = [str(plan.cwd / typed) if "/" in typed else typed, "--version"]
    read_only = ["--bind", str(home), str(home), "--remount-ro", "/"]
    attempts = sandboxed(argv, sandbox, home, *read_only) if sandbox else [argv]
    environ = {"HOME": str(home), "PATH": plan.environ.get("PATH", os.defpath)}
    with suppress(subprocess.TimeoutExpired):
        return _first_version(answer_of(attempts, environ, _SECONDS_TO_ANSWER, plan.cwd) or "")
    return None


def _first_version(text: str) -> str | None:
    found = _VERSION.search(text)
    return found[0] if found else None
