"""Tells from a program's name which harness it is."""

import re
from collections.abc import Iterable, Sequence

from firsthand_reconciler.harnesses.registry import harnesses

_INTERPRETER = re.compile(r"(^|/)(node|bun|deno|python[\d.]*)$")  # a shell script only leads to a harness


def harness_named(spellings: Iterable[str]) -> str | None:
    """The harness that the first fitting command, path, module or package stands for."""
    for spelling in spellings:
        for name, harness in harnesses().items():
            program = harness.outline.program
            if program and re.search(rf"(^|/)({program.names.pattern})$", spelling):
                return name
    return None


def harness_running(argv: Sequence[str], executable: str) -> str | None:
    """The harness that a process is, by its name, its program's file or its interpreter's script."""
    spellings = [executable, *argv[:1]]
    if argv and _INTERPRETER.search(argv[0]):
        spellings += [word for word in argv[1:] if not word.startswith("-")][:1]
    # A title, such as `npm view claude`, is one argument that holds a whole command line.
    return harness_named(each for each in spellings if each.startswith("/") or " " not in each)
