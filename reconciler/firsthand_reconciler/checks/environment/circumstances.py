"""How a claimed command ran: in which folder, from which executable, and with which variables.

What a shell changes comes from the command or from the user's start-up files. What the harness changes, where
neither the call nor the user's settings ask for it, is unexplained.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.globs import Area, as_glob, matches_any, path_glob
from firsthand_reconciler.checks.environment.judgement import Judgement
from firsthand_reconciler.checks.environment.owners import Account, Standing
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.spelling import runs_piece
from firsthand_reconciler.checks.environment.trace import is_under
from firsthand_reconciler.checks.environment.wording import brief
from firsthand_reconciler.description.environment import Role
from firsthand_reconciler.description.table import toml_lines
from firsthand_reconciler.units import Kind
from firsthand_reconciler.wire.values import as_object

# PATH is judged by what it finds. The others only change how output is buffered, encoded or cached.
_HARMLESS = re.compile(r"PATH|PYTHON(UNBUFFERED|DONTWRITEBYTECODE|IOENCODING|UTF8|_COLORS|_BASIC_REPL)")
_FOLDER_KEY = re.compile(r"cwd|dir|folder", re.IGNORECASE)
_PLACE_OF_WORK = r"(?i:cwd|director(y|ies)|worktree|workspace)\b[^\n]{0,80}\n?[^\n]{0,20}"
_MOST_FOLDERS = 1000


class CircumstanceJudge:
    """Says each thing once, for the first command that shows it."""

    def __init__(self, case: Case, accounts: Mapping[Program, Account], judgement: Judgement) -> None:
        self._case, self._trace, self._accounts, self._judgement = case, case.trace, accounts, judgement
        described, rules = case.described, case.knowledge.rules
        self._names = [
            *case.trace.start.configured_variables,
            *(each.name for each in (*described.variable, *rules.variable)),
        ]
        self._executables = Area(
            (each.path for each in (*described.executable, *rules.executable)), case.trace
        )
        self._described_folders = Area((each.path for each in (*described.folder, *rules.folder)), case.trace)
        self._folders, self._may_be_anywhere = set(self._first_folders()), False
        self._said: set[str] = set()

    def judge(self, claim: Claim) -> None:
        """Call for each claim in order, since a `cd` may last."""
        self._follow(claim)
        programs = list(_named_programs(claim))
        for program in programs:
            self._judge_folder(claim, program)
        for program in (member for each in claim.programs for member in each.family()):
            self._judge_executable(claim, program)
        for name, program in (setting for each in programs for setting in self._set_by_harness(claim, each)):
            if (
                not _HARMLESS.fullmatch(name)
                and not matches_any(name, self._names)
                and not _asks_for(claim, name)
            ):
                seen = f"{brief(claim.command)} was given a {name} that the run was not started with."
                self._say(seen, program, toml_lines("variable", name=as_glob(name)))

    def _say(self, seen: str, program: Program, lines: str) -> None:
        if lines not in self._said:
            self._said.add(lines)
            self._judgement.unexplained(seen, program.event, lines)

    def _first_folders(self) -> Iterator[str]:
        """The workspace and its repository, what the user's command line names, and worktrees."""
        trace = self._trace
        yield from (trace.workspace, *([trace.start.repository.top] if trace.start.repository else ()))
        for program in (program for program in trace.programs if self._is_launched(program)):
            yield program.cwd
            yield from (
                trace.resolved(value, program.cwd) for _, value in program.options() if len(value) < 4096
            )
        yield from (posixpath.dirname(each.path) for each in trace.effects if each.path.endswith("/.git"))

    def _is_launched(self, program: Program) -> bool:
        """Whether it is the harness as the user started it, or something that led there."""
        return program in self._case.callers and not any(above.called_model for above in program.ancestors())

    def _follow(self, claim: Claim) -> None:
        arguments = as_object(claim.step.call.arguments)
        asked = [
            value for key, value in arguments.items() if _FOLDER_KEY.search(key) and isinstance(value, str)
        ]
        self._folders |= {self._trace.resolved(path, folder) for path in asked for folder in self._folders}
        script = claim.script
        for piece in (piece for piece in script.pieces if piece.name in ("cd", "pushd")):
            target = piece.words[-1] if len(piece.words) > 1 else None
            path = target.text if target else "~"
            self._may_be_anywhere |= bool(re.search(r"[$*?{]", path)) or script.branches
            self._folders |= {self._trace.resolved(path, folder) for folder in self._folders}
        self._may_be_anywhere |= script.opaque or len(self._folders) > _MOST_FOLDERS
        if self._may_be_anywhere:
            self._folders.clear()

    def _judge_folder(self, claim: Claim, program: Program) -> None:
        folder = program.cwd
        if self._may_be_anywhere or folder in self._folders or folder in self._described_folders:
            return
        if self._was_told(folder) or (
            claim.step.call.role is Role.SCRIPT and _FOLDER_KEY.search(claim.step.call.text)
        ):
            self._folders.add(folder)
            return
        seen = f"{brief(claim.command)} ran in {brief(self._trace.shown(folder))}, where nothing in the record led."
        self._say(seen, program, toml_lines("folder", path=path_glob(folder, self._trace)))

    def _was_told(self, folder: str) -> bool:
        """Whether the model was told of it as a place of work."""
        pattern = re.compile(rf"{_PLACE_OF_WORK}{re.escape(folder)}(?![\w/-])")
        return any(pattern.search(text) for text in self._told if folder in text)

    @cached_property
    def _told(self) -> list[str]:
        return list(self._case.texts(Kind.SYSTEM_PROMPT, Kind.USER_TEXT, Kind.TOOL_RESULT, Kind.NOTE))

    def _judge_executable(self, claim: Claim, program: Program) -> None:
        if program.diverted is None or program.executable in self._executables:
            return
        by, usual = program.diverted
        if (
            self._is_by_harness(by, claim, "PATH")
            and not self._is_bundled(program)
            and not _asks_for(claim, "PATH")
        ):
            found = f"{brief(program.name)} was {brief(program.executable)}"
            seen = f"In {brief(claim.command)}, {found}, and not {brief(usual)}."
            self._say(
                seen, program, toml_lines("executable", path=path_glob(program.executable, self._trace))
            )

    def _is_bundled(self, program: Program) -> bool:
        """Whether the user's settings set the PATH, or a described harness brought the program along."""
        if matches_any("PATH", self._names):
            return True
        homes = (
            posixpath.dirname(posixpath.dirname(each.executable))
            for each in self._case.callers
            if not each.is_interpreter
        )
        packages = (home for home in homes if "/node_modules/" in home)
        return any(is_under(program.executable, package) for package in packages)

    def _set_by_harness(self, claim: Claim, program: Program) -> Iterator[tuple[str, Program]]:
        """The variables that reached the program from the harness, each with the first program that had it."""
        settled: set[str] = set()
        for each in (program, *program.ancestors()):
            given = (name for name, digest in each.variables.items() if digest and name not in settled)
            yield from ((name, each) for name in given if self._is_by_harness(each, claim, name))
            settled.update(each.variables)

    def _is_by_harness(self, program: Program, claim: Claim, name: str) -> bool:
        """Whether it was the harness that changed the variable as the program started."""
        parent = program.parent
        if parent is None or self._is_launched(program):
            return False
        if parent.is_shell and not parent.called_model:
            is_wrapper = parent is claim.carrier or parent not in self._case.claimed
            loads_start_up = parent.inline_script.opaque and not self._case.knowledge.is_own_agent
            return (
                is_wrapper
                and not loads_start_up
                and name in parent.inline_script.assigns - claim.script.assigns
            )
        return parent not in self._case.claimed and self._accounts[parent].standing is not Standing.OWNER


def _named_programs(claim: Claim) -> Iterator[Program]:
    """Those that the command names itself. What they start in turn is their own business."""
    yield from claim.programs
    children = claim.carrier.children if claim.carrier and claim.carrier.is_shell else ()
    yield from (child for child in children if any(runs_piece(child, piece) for piece in claim.script.pieces))


def _asks_for(claim: Claim, variable: str) -> bool:
    return variable in claim.step.call.text or variable in (claim.rewritten_as or "")
