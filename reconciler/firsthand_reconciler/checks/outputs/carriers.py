"""Says whether all that a program prints is one command's output. The witness and the check both go by this."""

import glob
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import Script
from firsthand_reconciler.checks.environment.spelling import Spelling, carried_text
from firsthand_reconciler.description.harness import Description
from firsthand_reconciler.units import EventRef

HOLE = "\0"  # in a command: a part that a script fills in

_SETTING_UP = re.compile(r"\s*(?:(?:cd|export|set|unset|umask|ulimit) [^;&|\n`(]*+(?:&&|;|\n)\s*)*+[({]?\s*")
_WINDING_UP = re.compile(r"[;\s]*[)}]?(?:\s*(?:2>&1|< ?/dev/null))*\s*")
_MOST_INTERPRETER_WORDS = 2


def only_sets_up(program: Program, command: str) -> bool:
    """Whether a shell was given the command with nothing around it that prints, or changes what is printed."""
    text, command = program.inline_text or "", command.strip()
    before, found, after = text.rpartition(command)
    return bool(found and _SETTING_UP.fullmatch(before) and _WINDING_UP.fullmatch(after))


class Starting:
    """A program that is starting, as /proc shows it."""

    def __init__(self, argv: Sequence[str], executable: str, described: Description) -> None:
        self._program = _program(argv, executable)
        self._text = carried_text(self._program, described.shell)
        self._is_own_agents = described.program is None

    def runs(self, command: str) -> bool:
        """A described harness always uses a shell, so a program that it starts directly is its own helper."""
        if HOLE in command:
            return fnmatchcase(self._text or "", glob.escape(command).replace(HOLE, "*"))
        if command == self._text:
            return True
        return self._is_own_agents and (only_sets_up(self._program, command) or self._is_split(command))

    def _is_split(self, command: str) -> bool:
        argv, spelling = self._program.argv, Spelling(command, Script())
        scripts = [argv[at:] for at, word in enumerate(argv[: _MOST_INTERPRETER_WORDS + 1]) if "/" in word]
        return any(spelling.is_argv_of(_program(words, "")) for words in (argv, *scripts))


def _program(argv: Sequence[str], executable: str) -> Program:
    return Program(EventRef("", 0), 0, 0, None, 0, tuple(argv), executable, "")
