"""Which commands a run finished on exactly a commit's files, and what that says about a reviewer's tests."""

import posixpath
import re
import signal
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import islice

from firsthand_proto.environment import Tree
from firsthand_proto.events import Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.reading import read_trace
from firsthand_reconciler.checks.environment.trace import ModelClock, Trace
from firsthand_reconciler.review.commands import Invocation, Invocations, wanted
from firsthand_reconciler.review.trees import Attempt, Committed, TreeHistory

# A command that was stopped from outside has neither passed nor failed.
_STOPPED = {-each for each in (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGPIPE, signal.SIGTERM)}
_INSTALLED = re.compile(r"/(site-packages|node_modules)/|/pyvenv\.cfg$")
_MOST_DIFFERENCES = 3


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    NOT_RUN = "not_run"


@dataclass(frozen=True)
class Ending:
    """How a command ended on the commit's files."""

    run: str
    exit_code: int  # minus a signal if it crashed
    time_us: int


@dataclass(frozen=True)
class Tested:
    """What is known of the reviewer's command."""

    command: str
    folder: str
    status: Status
    ending: Ending | None = None
    reason: str = ""  # why its last run, or that of one like it, does not count


def judge_tests(command: str, folder: str, endings: Callable[[Invocation], Iterable[Ending]]) -> Tested:
    """The last ending of each part decides. If the command never ran in `folder`, the top is tried."""
    for place in dict.fromkeys((folder, ".")):
        last = [max(endings(part), key=_time, default=None) for part in wanted(command, place)]
        known = [ending for ending in last if ending]
        if failures := [ending for ending in known if ending.exit_code]:
            return Tested(command, place, Status.FAILED, max(failures, key=_time))
        if len(known) == len(last):
            return Tested(command, place, Status.PASSED, max(known, key=_time))
    return Tested(command, folder, Status.NOT_RUN)


def tree_keys(tree: Tree | None) -> set[str]:
    """Git's ids by which to find a run: of the tree that it started on, and of each content that differed."""
    if tree is None:
        return set()
    sightings = (each for file in tree.files.values() if not file.own for each in file.sightings)
    return {tree.started_on, *(each.blob or each.sha256 or "" for each in sightings)} - {""}


def steady_trace(evidence: RunEvidence) -> Trace:
    """By the monotonic clock, as sightings are, also for a run that called no model."""
    return read_trace(evidence.events(Standing.ENVIRONMENT), Trace(model=ModelClock(is_steady=True)))


class RunOnCommit:
    """A verified run's programs, held against a commit's files."""

    def __init__(self, evidence: RunEvidence, committed: Committed) -> None:
        self.run = evidence.run
        self._trace = trace = steady_trace(evidence)
        self._programs: dict[Invocation, list[Program]] = defaultdict(list)  # the last to end first
        if trace.tree is None or trace.start.repository is None:
            return
        self._top = trace.start.repository.top
        self._committed = committed
        self._history = TreeHistory(trace, trace.tree, self._top, committed)
        self._invocations = Invocations(trace, self._top)
        of_program = {program: self._invocations.of(program) for program in trace.programs}
        for program in sorted(trace.programs, key=lambda program: -program.ended_us):
            for invocation in of_program[program]:
                if not any(invocation in of_program[above] for above in program.ancestors()):
                    self._programs[invocation].append(program)

    def commands(self) -> list[Invocation]:
        """All that it ran, those nearest the harness first."""
        return sorted(self._programs, key=lambda each: len(list(self._programs[each][0].ancestors())))

    def ending(self, invocation: Invocation) -> Ending | None:
        """Its last on the commit's files."""
        for attempt in self._attempts(invocation):
            if next(self._objections(attempt), None) is None:
                program = attempt.program
                return Ending(
                    self.run, program.status or 0, program.time_us + program.ended_us - program.at_us
                )
        return None

    def why_not(self, invocation: Invocation) -> str | None:
        """A sentence on why its last run does not count, if it ran at all."""
        for attempt in self._attempts(invocation):
            said = list(islice(self._objections(attempt), _MOST_DIFFERENCES + 1))
            clauses = [*said[:_MOST_DIFFERENCES], *("and there is more" for _ in said[_MOST_DIFFERENCES:])]
            return f"It last ran in run {self.run[:12]}, but {'; '.join(clauses)}." if said else None
        return None

    def nearest(self, invocation: Invocation) -> str | None:
        """A sentence that names the most similar command that the run has."""
        words = _bare(invocation.words)
        alike = [
            each for each in self._programs if words and each != invocation and words[0] in _bare(each.words)
        ]
        best = min(alike, key=lambda each: len({*words} ^ {*_bare(each.words)}), default=None)
        return f"Run {self.run[:12]} ran another command: {best}" if best else None

    def _attempts(self, invocation: Invocation) -> Iterator[Attempt]:
        programs = self._programs.get(invocation, [])
        own = {member for program in programs for member in program.family()}
        outputs = {path for program in programs for path in self._invocations.outputs(program)}
        return (Attempt(program, own, outputs) for program in programs)

    def _objections(self, attempt: Attempt) -> Iterator[str]:
        program = attempt.program
        if not self._trace.is_whole:
            yield "the witness missed a part of that run"
        elif program.status is None or program.status in _STOPPED:
            yield f"it {program.ending}"
        elif self._is_a_stand_in(program):
            yield f"its name led to {program.executable}, which is no installed program of that name"
        else:
            yield from self._history.differences(attempt)

    def _is_a_stand_in(self, program: Program) -> bool:
        """Whether a bare name led to a file that the run itself made up, or was given to another program."""
        name = program.argv[0] if program.argv else ""
        if "/" in name or posixpath.relpath(program.executable, self._top) in self._committed.files:
            return False
        if program.diverted and program.diverted[0] is program and "PATH" not in program.variables:
            return True
        makers = {
            effect.program
            for effect in self._trace.effects
            if effect.writes and effect.at_us < program.at_us
            if effect.path == program.executable or (effect.link and effect.path.endswith(f"/{name}"))
        }
        return bool(makers) and not makers <= self._installers()

    def _installers(self) -> set[Program]:
        return {effect.program for effect in self._trace.effects if _INSTALLED.search(effect.path)}


def _bare(words: Sequence[str]) -> list[str]:
    return [posixpath.basename(word) for word in words]


def _time(ending: Ending) -> int:
    return ending.time_us
