"""The programs that a run started, as a tree."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from firsthand_reconciler.checks.environment.shell import Script, names, parse, program_name
from firsthand_reconciler.happened import ending_of
from firsthand_reconciler.units import EventRef

FOREVER = 1 << 62

_SHELL = re.compile(r"(ba|da|z|k|a|mk)?sh")
_INTERPRETERS = names("python node bun deno perl ruby php")
_VALUE_OPTION = re.compile(r"--rcfile|--init-file|[-+][a-z]*[oO]")
_INLINE_OPTION = re.compile(r"-[a-zA-Z]*c[a-zA-Z]*")


@dataclass(eq=False)
class Program:
    """What a process ran between one exec and the next. Built up while the chain is read."""

    event: EventRef
    at_us: int  # by the clock that orders the run
    time_us: int  # by the wall clock
    parent: "Program | None"
    process: int
    argv: tuple[str, ...]
    executable: str
    cwd: str
    sha256: str | None = None
    interpreter: str = ""  # from a script's #! line
    variables: dict[str, str | None] = field(default_factory=dict)  # changed from its parent's, as digests
    diverted: "tuple[Program, str] | None" = None  # from where on its name led here, and where it led before
    pid: int = 0
    error: str | None = None  # why it could not be started
    status: int | None = None  # its process's exit code, or minus a signal
    ended_us: int = FOREVER
    called_model: bool = False
    wrote_record: bool = False
    children: list["Program"] = field(default_factory=list, repr=False)

    @cached_property
    def name(self) -> str:
        """As it was called."""
        return program_name(self.argv[0] if self.argv else self.executable)

    @cached_property
    def is_shell(self) -> bool:
        """Also true of a shell script."""
        runner = program_name(self.interpreter or self.executable)
        return bool(_SHELL.fullmatch(self.name if runner == "busybox" else runner))

    @property
    def is_interpreter(self) -> bool:
        """Whether its executable says nothing about what it does."""
        return self.is_shell or program_name(self.executable) in _INTERPRETERS

    @cached_property
    def _operand(self) -> tuple[bool, str | None]:
        """Whether it was given -c, and its first argument that is no option."""
        inline, words = False, iter(self.argv[1:])
        for word in words:
            if not word.startswith(("-", "+")) or (inline and re.search(r"\s", word)):
                return inline, word
            if _VALUE_OPTION.fullmatch(word):
                next(words, None)
            inline |= bool(_INLINE_OPTION.fullmatch(word))
        return inline, None

    @property
    def inline_text(self) -> str | None:
        """The text that a shell was given with -c."""
        is_inline, operand = self._operand if self.is_shell and not self.interpreter else (False, None)
        return operand if is_inline else None

    @cached_property
    def inline_script(self) -> Script:
        """That text, read."""
        return parse(self.inline_text) if self.inline_text else Script()

    @property
    def script_file(self) -> str | None:
        """The file whose code it runs, if it is a script."""
        if self.interpreter:
            return self.executable
        is_inline, operand = self._operand if self.is_interpreter else (False, None)
        return None if is_inline else operand

    @property
    def is_waiting_shell(self) -> bool:
        """Whether it is a shell that reads its commands from a pipe or a terminal."""
        return self.is_shell and self.inline_text is None and self.script_file is None

    @property
    def replaces_parent(self) -> bool:
        """Whether it took over its parent's process."""
        return self.parent is not None and self.parent.process == self.process

    @property
    def ending(self) -> str:
        """For a sentence."""
        return ending_of(self.status)

    def options(self) -> Iterator[tuple[str, str]]:
        """Each argument with the one that follows it, and the two halves of each `--name=value`."""
        words = (part for word in self.argv for part in (word.split("=", 1) if word[:2] == "--" else [word]))
        return pairwise(words)

    def ancestors(self) -> Iterator["Program"]:
        """The nearest first."""
        program = self.parent
        while program:
            yield program
            program = program.parent

    def family(self) -> Iterator["Program"]:
        """Itself and all that it started."""
        pending = [self]
        while pending:
            program = pending.pop()
            yield program
            pending += reversed(program.children)


def with_ancestors(programs: Iterable[Program]) -> set[Program]:
    """The programs, and all that led to them."""
    found: set[Program] = set()
    for program in programs:
        if program not in found:
            found |= {program, *program.ancestors()}
    return found
