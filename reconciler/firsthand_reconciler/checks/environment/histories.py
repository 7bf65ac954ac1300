"""What happened to each file over the run, and which files the steps and hooks used."""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from operator import attrgetter

from firsthand_reconciler.checks.environment.case import Case
from firsthand_reconciler.checks.environment.claims import Claim
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.trace import Effect, Trace, folders_above

# While it sets up, bubblewrap sees the sandbox's files under this folder.
_NEW_ROOT = "/newroot"
_MOUNT_POINT = re.compile(rf"{_NEW_ROOT}/.*|/bindfile\w+")


class Use(Enum):
    """How a step or a hook used a file."""

    NAMED = auto()
    RUN = auto()


class Origin(Enum):
    """Of a file that is gone at the end of the run."""

    MADE = auto()
    EXISTED = auto()
    UNKNOWN = auto()


def is_mount_point(effect: Effect) -> bool:
    """Whether a sandbox inside the run was setting up its file system."""
    return effect.program.executable.endswith("/bwrap") and bool(_MOUNT_POINT.fullmatch(effect.path))


class Histories:
    """The effects on each path, in order."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.of: dict[str, list[Effect]] = defaultdict(list)
        for effect in trace.effects:
            for path in effect.paths:
                self.of[path].append(effect)
            if is_mount_point(effect):  # it may be a real file, which the harness removes afterwards
                real = effect.path.removeprefix(_NEW_ROOT)
                self.of[real].append(replace(effect, path=real))
        self.of = dict(self.of)

    def between(self, path: str, first_us: int, last_us: int) -> list[Effect]:
        """The effects on a path from one moment to another, both included."""
        effects, time = self.of.get(path, []), attrgetter("at_us")
        return effects[bisect_left(effects, first_us, key=time) : bisect_right(effects, last_us, key=time)]

    def is_gone(self, path: str) -> bool:
        """Whether the run removed it, or moved it or its folder, and did not make it again."""
        last = self.of[path][-1]
        if last.removes(path) or path in self._trace.vanished:
            return True
        above = (effect for folder in folders_above(path) for effect in self.of.get(folder, ())[-1:])
        return any(
            effect.source and effect.at_us > last.at_us and not _is_above(effect.path, path)
            for effect in above
        )

    def origin(self, path: str) -> Origin:
        """For a path that is gone."""
        first = self.of[path][0]
        if first.existed is not None and first.path == path:
            return Origin.EXISTED if first.existed else Origin.MADE
        if self._trace.is_inside(path) and path in self._were_there:
            return Origin.EXISTED
        was_written_first = first.writes and first.path == path
        if not was_written_first and path not in self._folders_written:
            return Origin.EXISTED
        return Origin.MADE if self._trace.is_inside(path) else Origin.UNKNOWN

    def was_put_back(self, effect: Effect, path: str) -> bool:
        """Whether a file in the workspace next came to rest as it had been at some earlier time of the run."""
        if not self._trace.is_inside(path) or effect.action == "chmod":
            return False
        change, versions = (
            self._trace.changes.get(path),
            [each.of for each in self._trace.versions.get(path, ())],
        )
        earlier = {each.sha256 for each in versions if each.until_us < effect.at_us}
        earlier |= {each.sha256 for each in self.of[path] if each.at_us < effect.at_us and each.sha256}
        earlier.add(change.of.before if change else None)  # None is its absence
        later = (each.sha256 for each in versions if each.until_us > effect.at_us and each.exists)
        return (effect.sha256 or next(later, change.of.after if change else None)) in earlier

    def was_only_opened(self, path: str) -> bool:
        """Whether it is provably as it was, although a program could have written it."""
        if not self._trace.is_inside(path):
            return path in self._trace.unchanged
        only_opens = all(effect.writes and not effect.source for effect in self.of[path])
        return (
            only_opens and self._trace.is_whole and path not in self._trace.changes and not self.is_gone(path)
        )

    @cached_property
    def _were_there(self) -> set[str]:
        """The files in the workspace that are known to have been there at the start, and their folders."""
        changes = self._trace.changes.items()
        old = [
            path for path, change in changes if change.of.before or change.of.permissions_before is not None
        ]
        return {each for path in (*old, *self._trace.tracked) for each in (path, *folders_above(path))}

    @cached_property
    def _folders_written(self) -> set[str]:
        return {
            folder for effect in self._trace.effects if effect.writes for folder in folders_above(effect.path)
        }


def _is_above(folder: str, path: str) -> bool:
    return folder in folders_above(path)


def uses_of(case: Case) -> dict[str, Use]:
    """The files that claimed commands and tool calls named, and those that they or the user's hooks ran."""
    trace = case.trace
    named = [trace.resolved(path) for step in case.steps for path in step.call.paths]
    named += [path for claim in case.claims for path in _named_in(claim, trace)]
    named += [trace.resolved(word, each.cwd) for each in case.claimed for word in _operands(each)]
    hooks = (member for hook in case.configured for member in hook.family())
    run = [path for program in (*case.claimed, *hooks) for path in _run_by(program, trace)]
    run += [path for claim in case.claims for path in _sourced_in(claim, trace)]
    return dict.fromkeys(named, Use.NAMED) | dict.fromkeys(run, Use.RUN)


def _operands(program: Program) -> Iterator[str]:
    for word in program.argv[1:] if program.inline_text is None else ():
        yield word.partition("=")[2] if word.startswith("-") else word


def _run_by(program: Program, trace: Trace) -> Iterator[str]:
    yield program.executable
    called_by_path = [word for word in program.argv[:1] if "/" in word]
    yield from (trace.resolved(file, program.cwd) for file in (*called_by_path, program.script_file) if file)


def _folder_of(claim: Claim) -> str | None:
    return claim.programs[0].cwd if claim.programs else None


def _named_in(claim: Claim, trace: Trace) -> Iterator[str]:
    for piece in claim.script.pieces:
        yield from (
            trace.resolved(word.text, _folder_of(claim))
            for word in (*piece.words[1:], *piece.reads, *piece.writes)
        )


def _sourced_in(claim: Claim, trace: Trace) -> Iterator[str]:
    for piece in claim.script.pieces:
        if piece.name in (".", "source"):
            yield from (trace.resolved(word.text, _folder_of(claim)) for word in piece.words[1:2])
