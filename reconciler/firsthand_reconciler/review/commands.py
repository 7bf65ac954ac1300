"""When a traced program counts as a run of the command that a reviewer names.

The status is the program's own, so `pytest; true` and `pytest | tail` hide nothing. Its arguments, its
folder and the variables that were set for it must all be the command's.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256

from firsthand_proto.errors import FormatError
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import Piece, Script, names, parse
from firsthand_reconciler.checks.environment.spelling import runs_piece
from firsthand_reconciler.checks.environment.trace import Trace

_HARMLESS = names(
    "CI NO_COLOR FORCE_COLOR TERM COLUMNS PAGER LANG LC_ALL PATH PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE"
)
# The witness sees these change however they were set, though not to what.
_CHOOSING_WHAT_RUNS = names(
    "PYTEST_ADDOPTS PYTEST_PLUGINS PYTHONPATH PYTHONHOME PYTHONOPTIMIZE NODE_OPTIONS LD_PRELOAD BASH_ENV "
    "PERL5OPT RUBYOPT JAVA_TOOL_OPTIONS"
)
_UNKNOWN_VALUE = "\0"
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)
_LAST_SUBSHELL = re.compile(
    r"\A[^\n]*\n\(\n( *trap [^\n]*\n)?(?P<text>.*)\n\)\n(?P<status>\w+)=\$\?\nexit \$(?P=status)\Z", re.DOTALL
)
_DIGEST_DIGITS = 32


@dataclass(frozen=True)
class Invocation:
    """A program's arguments, or else the whole text that a shell was given."""

    folder: str  # relative to the repository's top
    words: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    text: str = ""

    def digest(self, salt: str) -> str:
        """Stands for it in a statement, which must not hold what the model wrote."""
        fields = json.dumps([salt, self.folder, self.words, self.variables, self.text], separators=(",", ":"))
        return sha256(fields.encode()).hexdigest()[:_DIGEST_DIGITS]

    def __str__(self) -> str:
        assigned = (f"{name}={value.replace(_UNKNOWN_VALUE, '…')}" for name, value in self.variables)
        command = " ".join([*assigned, self.text or shlex.join(self.words)])
        return command if self.folder == "." else f"cd {shlex.quote(self.folder)} && {command}"


def wanted(command: str, folder: str) -> list[Invocation]:
    """All that must pass for the command to have passed in that folder."""
    script = parse(command)
    if not script.pieces:
        raise FormatError("--tests needs a command, such as 'pytest -q'")
    whole = [Invocation(folder, text=command.strip())]
    if not _is_a_plain_chain(script):
        return whole
    parts = []
    for piece in script.pieces:
        if piece.name == "cd":
            folder = posixpath.normpath(posixpath.join(folder, piece.words[1].text))
        else:
            parts.append(Invocation(folder, _words(piece), _significant(_assigned([piece]))))
    return parts or whole


def _is_a_plain_chain(script: Script) -> bool:
    """Whether it is only programs and changes of folder, joined by &&, with nothing left to the shell."""
    if script.branches or script.opaque or any(piece.before != "&&" for piece in script.pieces[1:]):
        return False
    for piece in script.pieces:
        is_cd = piece.name == "cd" and len(piece.words) == 2 and not piece.words[1].text.startswith("/")
        if _substitutes(piece) or piece.reads or piece.after == "&" or (piece.is_built_in and not is_cd):
            return False
    return True


class Invocations:
    """Says for each program of a run what it was a run of."""

    def __init__(self, trace: Trace, top: str) -> None:
        self._top = top
        self._harness = {deed.program for deed in trace.proxy_connections}
        self._scripts: dict[Program, list[Script]] = {}

    def of(self, program: Program) -> set[Invocation]:
        """One for its arguments, and one for each other way in which its command was written."""
        folder, variables = posixpath.relpath(program.cwd, self._top), self._variables(program)
        found = {Invocation(folder, program.argv, variables)}
        written = [piece for _, piece in self._pieces_for(program)]
        if len(written) == 1 and not _substitutes(written[0]):  # it may have patterns such as tests/*.py
            found.add(Invocation(folder, _words(written[0]), variables))
        return found | {Invocation(folder, (), variables, text) for text in _texts(program)}

    def outputs(self, program: Program) -> set[str]:
        """The files that its output was sent to, with > or through tee. They are absolute."""
        words = []
        for script, piece in self._pieces_for(program):
            for each in script.pieces[script.pieces.index(piece) :]:
                words += [*each.writes, *(each.words[1:] if each.name == "tee" else ())]
                if each.after != "|":
                    break
        return {posixpath.normpath(posixpath.join(program.cwd, word.text)) for word in words}

    def _variables(self, program: Program) -> tuple[tuple[str, str], ...]:
        """Those that were set between the harness and the program."""
        assigned: dict[str, str] = {}
        changed: set[str] = set()
        for each in (program, *program.ancestors()):
            if each.parent is None or (each in self._harness and each is not program):
                break
            changed |= _CHOOSING_WHAT_RUNS & each.variables.keys()
            settings = self._set_by_parent(each, each.parent)
            if each.inline_text is not None:  # a harness's wrapper hands on its own variables so
                settings = {name: value for name, value in settings.items() if value != _UNKNOWN_VALUE}
            assigned = settings | assigned
        return _significant(dict.fromkeys(changed, _UNKNOWN_VALUE) | assigned)

    def _set_by_parent(self, program: Program, parent: Program) -> dict[str, str]:
        if parent.name == "env":
            settings = filter(_ASSIGNMENT.fullmatch, parent.argv[1 : -len(program.argv)])
            return {name: value for name, _, value in (each.partition("=") for each in settings)}
        pieces = []
        for script, piece in self._pieces_for(program):
            earlier = script.pieces[: script.pieces.index(piece)]
            pieces += [*(each for each in earlier if each.name == "export"), piece]
        return _assigned(pieces)

    def _pieces_for(self, program: Program) -> Iterator[tuple[Script, Piece]]:
        """The places in its shell's text that may have started it."""
        shell = program.parent
        if shell is None:
            return
        if shell not in self._scripts:
            evaluated = [parse(each.joined_arguments) for each in _evaluations(shell.inline_script)]
            self._scripts[shell] = [shell.inline_script, *evaluated]
        for script in self._scripts[shell]:
            yield from ((script, piece) for piece in script.pieces if runs_piece(program, piece))


def _texts(shell: Program) -> Iterator[str]:
    """Its own text, and one that it wraps in such a way that a failure would be its own."""
    if shell.inline_text is None:
        return
    yield shell.inline_text.strip()
    if subshell := _LAST_SUBSHELL.search(shell.inline_text):
        yield subshell["text"].strip()
    script = shell.inline_script
    for piece in _evaluations(script):
        index = script.pieces.index(piece)
        is_decisive = piece.before != "||" and all(each.before == "&&" for each in script.pieces[index + 1 :])
        is_in_place = not any(each.name in ("cd", "pushd", "exit") for each in script.pieces[:index])
        if is_decisive and is_in_place and piece.after != "&" and len(piece.words) > 1:
            yield piece.words[1].text.strip()


def _evaluations(script: Script) -> list[Piece]:
    return [piece for piece in script.top if piece.name == "eval"]


def _substitutes(piece: Piece) -> bool:
    words = (*piece.words, *piece.assigns.values())
    return any(not word.literal and re.search(r"[$~{]", word.text) for word in words)


def _words(piece: Piece) -> tuple[str, ...]:
    return tuple(word.text for word in piece.words)


def _assigned(pieces: Sequence[Piece]) -> dict[str, str]:
    return {
        name: value.text if value.literal else _UNKNOWN_VALUE
        for piece in pieces
        for name, value in piece.assigns.items()
    }


def _significant(variables: Mapping[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple(sorted((name, value) for name, value in variables.items() if name not in _HARMLESS))
