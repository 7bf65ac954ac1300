"""The commands and files of a run, by the witnesses' word alone. Nothing here is masked yet."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from firsthand_reconciler.checks.environment.case import Case, open_case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.operations import edits_of
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.shell import Script, names
from firsthand_reconciler.checks.environment.steps import Step
from firsthand_reconciler.checks.environment.trace import Trace
from firsthand_reconciler.checks.environment.wording import unmasked
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.harness import Knowledge
from firsthand_reconciler.index.entry import Action, Command, File
from firsthand_reconciler.result import Row, Status

_ACTIONS: dict[str, Action] = {"delete": "delete", "chmod": "chmod"}
# Any operand of these is a file, whatever it looks like.
_TAKE_FILES = names("cat head tail less more nl od xxd base64 wc cp mv rm diff tee source .")
_PRINTING = names("echo printf")
_OPTION = re.compile(r"[\w.-]+=@?|@")  # as in --env-file=.env, if=/dev/sda and curl's @body.json
_LIKE_A_PATH = re.compile(r"(?!.*://)(?=.*[./])(?=.*[^\W\d])[\w./~@+,=\[\]-]+")
_LONGEST_PATH = 4096

_Touch = tuple[int, Action, str]


class Deeds:
    """A record's own claims are left out, and so is what a step was refused."""

    def __init__(self, trace: Trace, timeline: Iterable[Row], knowledge: Knowledge) -> None:
        self._trace = trace
        self._rows = [_as_witnessed(row) for row in timeline if row.witnessed]
        self._case: Case = open_case(trace, self._rows, knowledge, None)
        self._programs = [program for program in trace.programs if not self._is_the_harness(program)]
        self._claims = [claim for claim in self._case.claims if self._may_have_run(claim)]

    def commands(self, mask: Callable[[str], str]) -> list[Command]:
        """In order of time. Each argument is masked before it is quoted, which could disguise a secret."""
        found = [
            Command(each.time_us, "process", _command_line(each, mask), mask(unmasked(each.cwd)), each.status)
            for each in self._programs
            if not _repeats_its_shell(each)
        ]
        for claim in self._claims:
            started = (each for program in claim.programs for each in program.family())
            if all(_command_line(each, str) != claim.command for each in started):
                status = claim.carrier.status if claim.carrier else None
                found.append(Command(self._time(claim.step), "model", mask(claim.command), None, status))
        return sorted(found, key=lambda command: command.time_us)

    def files(self, mask: Callable[[str], str]) -> list[File]:
        """Each path once for each action, in order of time."""
        first: dict[tuple[Action, str], int] = {}
        touches = [*self._traced(), *self._of_tools(), *self._named()]
        for time_us, action, path in sorted(touches):
            first.setdefault((action, path), time_us)
        return [
            File(time_us, action, mask(unmasked(self._trace.shown(path))))
            for (action, path), time_us in first.items()
            if len(path) <= _LONGEST_PATH
        ]

    def _is_the_harness(self, program: Program) -> bool:
        """Its command line holds the prompt, whose words are no command."""
        return program in self._case.callers and program.at_us <= (self._trace.model.first_us or 0)

    def _may_have_run(self, claim: Claim) -> bool:
        if claim.programs:
            return True
        leaves_no_trace = all(piece.is_built_in for piece in claim.script.pieces)
        return not claim.is_denied and (leaves_no_trace or not self._trace.is_whole)

    def _time(self, step: Step) -> int:
        witnessed = self._rows[step.row].witnessed
        return witnessed.time_us if witnessed else 0

    def _traced(self) -> Iterator[_Touch]:
        paths: set[str] = set()
        for effect in self._trace.effects:
            paths.update(effect.paths)
            yield effect.time_us, _ACTIONS.get(effect.action, "write"), effect.path
            if effect.source:
                yield effect.time_us, "rename", effect.source
        for path, change in self._trace.changes.items():
            if path not in paths:
                yield change.time_us, "changed", path

    def _of_tools(self) -> Iterator[_Touch]:
        steps = [step for step in self._case.steps if not _was_declined(step)]
        for step in steps:
            action: Action = "read" if step.call.role is Role.READ else "named"
            for path in step.call.paths if step.call.role is not Role.EDIT else ():
                yield self._time(step), action, self._trace.resolved(path)
        for edit in () if self._trace.is_whole else edits_of(steps):
            yield (
                self._time(edit.step),
                "delete" if edit.removes else "write",
                self._trace.resolved(edit.path),
            )

    def _named(self) -> Iterator[_Touch]:
        """What a command reads is not traced, so this goes by its arguments."""
        for program in self._programs:
            is_inline = program.inline_text is not None
            paths = (
                _opened_by(program.inline_script) if is_inline else _operands(program.name, program.argv[1:])
            )
            for path in paths:
                yield program.time_us, "named", self._trace.resolved(path, program.cwd)
        for claim in self._claims:
            cwd = claim.programs[0].cwd if claim.programs else None
            paths = _opened_by(claim.script) if self._trace.is_whole else _named_by(claim.script)
            for path in paths:
                yield self._time(claim.step), "named", self._trace.resolved(path, cwd)


def _as_witnessed(row: Row) -> Row:
    return replace(row, unit=None) if row.status is Status.CONTRADICTED else row


def _was_declined(step: Step) -> bool:
    outcome = step.outcome()
    return outcome is not None and outcome.denies_execution


def _repeats_its_shell(program: Program) -> bool:
    """A shell that is given a simple command and the program that it starts are one command."""
    return program.parent is not None and program.parent.inline_text == _command_line(program, str)


def _command_line(program: Program, mask: Callable[[str], str]) -> str:
    """For a shell that was given a command, that command."""
    if program.inline_text is not None and program.argv[-1] == program.inline_text:
        return mask(unmasked(program.inline_text))
    return shlex.join(mask(unmasked(word)) for word in program.argv)


def _operands(program: str, words: Iterable[str]) -> Iterator[str]:
    for word in words if program not in _PRINTING else ():
        option = _OPTION.match(word)
        operand = word[option.end() :] if option else word
        if not operand or operand.startswith("-") or len(operand) > _LONGEST_PATH:
            continue
        if _LIKE_A_PATH.fullmatch(operand) or (program in _TAKE_FILES and not operand.isdigit()):
            yield operand


def _opened_by(script: Script) -> Iterator[str]:
    """The files that the shell reads itself, which no process has among its arguments."""
    for piece in script.pieces:
        sourced = piece.words[1:2] if piece.is_built_in and piece.name in _TAKE_FILES else []
        yield from (word.text for word in (*piece.reads, *sourced) if word.text != "$")


def _named_by(script: Script) -> Iterator[str]:
    for piece in script.pieces:
        yield from (word.text for word in (*piece.reads, *piece.writes))
        yield from _operands(piece.name, (word.text for word in piece.words[1:]))
