"""Tells the programs that run a project's tests. It words a report, and decides no verdict."""

import posixpath
import re

from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import names

_RUNNERS = names("pytest py.test tox nox jest vitest mocha rspec phpunit ctest bats prove")
_WITH_A_TARGET = names("go cargo npm pnpm yarn bun deno make just mvn gradle gradlew dotnet mix swift rake")
_TARGET = re.compile(r"(tests?|check|nextest)([:_-].*)?")
_MODULES = ("pytest", "unittest", "tox", "nox")
_SCRIPT = re.compile(r"(run[_-]?)?tests?([._-].*)?|.*[._-](tests?|spec)\.\w+")


def runs_tests(program: Program) -> bool:
    """By its name, its target, its module or the name of its script."""
    script = posixpath.basename(program.script_file or "")
    called = {program.name, script}
    if not called.isdisjoint(_RUNNERS):
        return True
    if not called.isdisjoint(_WITH_A_TARGET):
        return any(_TARGET.fullmatch(word) for word in program.argv[1:4])
    if program.is_interpreter and any(
        option == "-m" and module in _MODULES for option, module in program.options()
    ):
        return True
    return bool(_SCRIPT.fullmatch(script))
