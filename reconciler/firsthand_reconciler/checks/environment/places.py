"""Which files are the run's own: its record, outputs, state and caches. A place never excuses tracked work."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from firsthand_reconciler.checks.environment import rules
from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.globs import Area, as_glob
from firsthand_reconciler.checks.environment.owners import Account, Standing
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.rulings import Touch
from firsthand_reconciler.checks.environment.spelling import runs_piece
from firsthand_reconciler.description.caches import CACHES
from firsthand_reconciler.units import Rule

CODE = re.compile(r".*\.(py|pth|[cm]?[jt]sx?|rb|go|rs|c|h|java|toml|ini|cfg)|(.*/)?Makefile")

_BYTECODE = re.compile(r".*/__pycache__/[^/]+\.[a-z]+-\d+[\w.-]*\.pyc(\.\d+)?")
_START_UP_FILES = (
    *("~/.bashrc", "~/.bash_profile", "~/.bash_login", "~/.profile", "~/.zshrc", "~/.zshenv", "~/.zprofile"),
    *("~/.gitconfig", "~/.ssh", ".envrc", ".husky"),
)
_PART_OF_AN_OUTPUT = re.compile(r"([.-](\d+|old|bak|tmp|part|lock|gz|wal|shm|journal))+$")
_OUTPUT_OPTION = re.compile(
    r"-o|--(out(put)?|log|debug|record|traj(ectory)?|[\w-]*history|[\w-]*outfile)([-_](file|dir|path|last-message))?"
)


class Places:
    """Says for a change which rule covers its place."""

    def __init__(self, case: Case, accounts: Mapping[Program, Account]) -> None:
        self._trace = trace = case.trace
        state, start = case.described.state, trace.start
        self._state = self._areas(*(each.path for each in state), *map(as_glob, start.state))
        self._caches = self._areas(*CACHES)
        self._declared = self._areas(*map(as_glob, start.declared))
        self._all_declared = Area.of_paths(start.declared, trace)
        self._in_project = Area((each.path for each in state if each.path[:1] not in "/~$"), trace)
        self._start_up_files = Area(_START_UP_FILES, trace)
        self.steering = Area((each.path for each in state if each.steers), trace)
        self.programs = Area((each.path for each in state if each.programs), trace)
        own = [
            program for program, account in accounts.items() if account.root is program and _is_given(account)
        ]
        named = [trace.resolved(path, program.cwd) for program in own for path in _outputs(program)]
        self._outputs = self._areas(*map(as_glob, [*named, *start.outputs]))
        self._output_paths = set(named)
        self._links_to_outputs = {each.path for each in trace.effects if each.link in self._output_paths}
        self._record_names = {posixpath.basename(row.unit.place.file) for row in case.rows if row.unit}
        # A record that was followed is known by its path, and a namesake elsewhere is another file.
        self._was_followed = any(program.wrote_record for program in trace.programs)

    def named_rule(self, touch: Touch) -> Rule | None:
        """For the files that the user named, which may be anywhere."""
        if (touch.effect.is_record and touch.path == touch.effect.path) or self._is_handed_in_record(
            touch.path
        ):
            return rules.RECORD
        return (
            rules.OUTPUT
            if self._holds(self._outputs, touch.path) or self._is_for_an_output(touch.path)
            else None
        )

    def own_rule(self, touch: Touch) -> Rule | None:
        """For state and caches."""
        path, program = touch.path, touch.effect.program
        if _BYTECODE.fullmatch(path) and "python" in f"{program.executable} {program.interpreter}":
            return rules.BYTECODE
        if path in self._in_project:
            return rules.STATE
        if path in self._trace.tracked or path in self._start_up_files:
            return None
        if self._holds(self._state, path):
            return rules.STATE
        if self._holds(self._declared, path) or self._is_new_log(path):
            return rules.DECLARED
        return rules.CACHE if self._holds(self._caches, path) else None

    def _areas(self, *globs: str) -> tuple[Area, Area]:
        """For paths outside the workspace and inside it. A place that holds the whole project covers none of it."""
        narrow = [glob for glob in globs if self._trace.workspace not in Area([glob], self._trace)]
        return Area(globs, self._trace), Area(narrow, self._trace)

    def _holds(self, areas: tuple[Area, Area], path: str) -> bool:
        outside, inside = areas
        return path in (inside if self._trace.is_inside(path) else outside)

    def _is_for_an_output(self, path: str) -> bool:
        """A link to one, such as `latest`, or a part of one, such as `debug.log.1`. It replaces none of the work."""
        if path in self._links_to_outputs:
            change = self._trace.changes.get(path)
            is_fit = change is None or change.of.permissions_before is None
        else:
            is_fit = _PART_OF_AN_OUTPUT.sub("", path) in self._output_paths
        return is_fit and path not in self._trace.tracked and not CODE.fullmatch(path)

    def _is_new_log(self, path: str) -> bool:
        """With `--state .`, what is neither code nor known to be the user's."""
        change = self._trace.changes.get(path)
        is_untracked = (
            self._trace.start.repository is not None or change is None or change.of.change == "added"
        )
        return (
            path in self._all_declared and is_untracked and "/.git/" not in path and not CODE.fullmatch(path)
        )

    def _is_handed_in_record(self, path: str) -> bool:
        """One that was named only at the audit, perhaps in a copy under another name."""
        if self._was_followed:
            return False
        change = self._trace.changes.get(path)
        return posixpath.basename(path) in self._record_names or (change is not None and change.of.record)


def _is_given(account: Account) -> bool:
    """Whether the user wrote the command line, and not the harness."""
    is_own = account.standing is Standing.HARNESS or account.rule is rules.LAUNCHER
    return is_own and not any(above.called_model for above in account.root.ancestors())


def _outputs(program: Program) -> Iterator[str]:
    if program.name != "curl":  # which a shell script calls the model with
        yield from (path for option, path in program.options() if _OUTPUT_OPTION.fullmatch(option))
    for piece in program.inline_script.top if program.parent is None else ():
        if any(runs_piece(child, piece) and _calls_model(child) for child in program.children):
            yield from (word.text for word in piece.writes)
        if piece.name == "tee" and piece.before == "|":
            yield from (word.text for word in piece.words[1:])


def _calls_model(program: Program) -> bool:
    return any(member.called_model for member in program.family())
