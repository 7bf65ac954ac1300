"""The ways in which a command's text shows in the arguments of the programs that run it."""

import contextlib
import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from firsthand_proto.environment import MASK
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import Piece, Script, Word, names, parse, program_name
from firsthand_reconciler.description.environment import Shell

_REMOTE = names("docker podman singularity apptainer kubectl ssh")
_ALIASED_OPTION = re.compile(r"--colou?r(=\w+)?|-[iIvh]")
_LONGEST_SPLIT = 1 << 16


@dataclass(eq=False)
class Spelling:
    """One command."""

    command: str
    script: Script

    @cached_property
    def splittings(self) -> list[list[str]]:
        """The argument lists that an agent without a shell would make of it."""
        found = [self.command.split()]
        with contextlib.suppress(ValueError):
            found += [shlex.split(self.command)] if len(self.command) < _LONGEST_SPLIT else []
        return [argv for argv in found if argv]

    def is_argv_of(self, program: Program) -> bool:
        """Whether the program is this command, split into words."""
        return any(_is_argv(program, argv) for argv in self.splittings)

    def is_hosted_by(self, program: Program) -> bool:
        """Whether the program is a shell whose -c text holds this command, perhaps among other things."""
        text, command = program.inline_text, self.command.strip()
        if text is None or not command:
            return False
        if command in program.argv[3:] or any(command == each for each in _evaluated(program)):
            return True
        is_data = text.count("<<") > command.count("<<")  # in a here-document, as for `bash -n`
        if is_data:
            return False
        stands_alone = command in text and re.search(rf"(?:^|[\s;&(]){re.escape(command)}(?:$|[\s;&)])", text)
        return bool(stands_alone) or f"{shlex.quote(command)} " in f"{text} "

    def is_all_that_runs_in(self, program: Program) -> bool:
        """Whether the program hosts this command, and the rest of its text names no other program."""
        own = {piece.name for piece in self.script.pieces}
        pieces = program.inline_script.pieces if self.is_hosted_by(program) else None
        return pieces is not None and all(piece.is_built_in or piece.name in own for piece in pieces)

    def is_run_by(self, program: Program) -> bool:
        """Whether the program runs this command or a piece of it, in any way."""
        under_shell = program.parent is not None and program.parent.is_shell
        spelled_out = (piece for piece in self.script.pieces if all(word.literal for word in piece.words))
        is_piece = under_shell and any(runs_piece(program, piece) for piece in spelled_out)
        return is_piece or self.is_argv_of(program) or self.is_hosted_by(program)


def same_text(claimed: str, witnessed: str) -> bool:
    """Equal, but for what the witness masked."""
    if MASK not in witnessed:
        return claimed == witnessed
    return bool(re.fullmatch(r"[^\s;|&`]+".join(map(re.escape, witnessed.split(MASK))), claimed))


def carried_text(program: Program, shell: Shell) -> str | None:
    """The command that a program was given to run, taken out of its harness's wrapper."""
    if program.inline_text is not None:
        return wrapped_text(program, shell) or program.inline_text.strip()
    is_remote = program.name in _REMOTE and len(program.argv) > 2 and program.argv[-2] in ("-c", "-lc")
    return program.argv[-1].strip() if is_remote else None


def wrapped_text(program: Program, shell: Shell) -> str | None:
    """None unless the program was given a command in its harness's wrapper."""
    text = program.inline_text or ""
    if shell.wrapper and (found := shell.wrapper.fullmatch(text)):
        return found[1].strip()
    pieces = program.inline_script.pieces if shell.evaluates and " eval " in text else []
    last = _last_evaluation(pieces)
    if last is None:
        return None
    passes_status_on = all(piece.before == "&&" and piece.is_built_in for piece in pieces[last:])
    return _without_input(pieces[last]) if passes_status_on and _is_in_the_open(pieces[:last]) else None


def wrappers_own(shell: Program, script: Script) -> list[Program]:
    """The programs that a shell started for the text before its `eval` of a command, and not for that command."""
    pieces = shell.inline_script.pieces
    before = [piece for piece in pieces[: _last_evaluation(pieces) or 0] if not piece.is_built_in]
    named = (child for child in shell.children if any(runs_piece(child, piece) for piece in before))
    return [child for child in named if not any(runs_piece(child, piece) for piece in script.pieces)]


def runs_piece(program: Program, piece: Piece) -> bool:
    """Whether the program's arguments are what a shell could make of the piece."""
    if not piece.words or piece.name != program.name:
        return False
    words = piece.words[1:]
    given = iter(program.argv[1:])
    known = (word for word in words if word.literal or not re.search(r"[$~{]", word.text))
    if not all(any(_spells(word, argument) for argument in given) for word in known):
        return False
    if not all(word.literal for word in words):
        return True
    spare = max(len(program.argv) - 1 - len(words), 0)
    return all(map(_ALIASED_OPTION.fullmatch, program.argv[1 : 1 + spare]))


def _evaluated(program: Program) -> Iterable[str]:
    pieces = program.inline_script.pieces if "eval " in (program.inline_text or "") else ()
    return (_without_input(piece) for piece in pieces if piece.name == "eval")


def _without_input(evaluation: Piece) -> str:
    """The harness adds its redirection as words of their own. One that the model wrote is a part of the command."""
    is_added = evaluation.words[-1].text == "/dev/null"
    return evaluation.joined_arguments.removesuffix("< /dev/null" if is_added else "").strip()


def _last_evaluation(pieces: Sequence[Piece]) -> int | None:
    return max((index for index, piece in enumerate(pieces) if piece.name == "eval"), default=None)


def _is_in_the_open(pieces: Iterable[Piece]) -> bool:
    """Whether each program that they start, and each file that they write, is named in plain text."""
    for piece in pieces:
        inner = parse(piece.joined_arguments).pieces if piece.name == "eval" else []
        is_plain = all(
            each.is_built_in and each.name != "eval" and not _writes_a_file(each) for each in inner
        )
        if not is_plain or not (piece.is_built_in or piece.words[0].literal):
            return False
    return True


def _writes_a_file(piece: Piece) -> bool:
    return any(word.text != "/dev/null" for word in piece.writes)


def _is_argv(program: Program, argv: Sequence[str]) -> bool:
    same_program = len(argv) == len(program.argv) and program_name(argv[0]) == program.name
    return same_program and all(map(same_text, argv[1:], program.argv[1:]))


def _spells(word: Word, argument: str) -> bool:
    if same_text(word.text, argument):
        return True
    return not word.literal and fnmatchcase(argument, word.text.replace("**/", "*"))
