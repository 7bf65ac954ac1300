"""Whether the repository held exactly a commit's files for as long as a program ran.

Invariants:
- A file counts as held only if the witness saw it unchanged from before the start until after the end.
- A file that the commit lacks must have been absent, unless it is the run's record or the program's output.
- What git ignores is not compared.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from firsthand_proto.environment import Sighting, Tree, TreeFile, listing_digest
from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.trace import Effect, Trace, folders_above


class Committed(Protocol):
    """A commit's files, by their paths from the repository's top."""

    @property
    def files(self) -> Mapping[str, tuple[str, str]]:
        """Git's mode and id for each."""

    def checked_out(self, path: str) -> Collection[str]:
        """The SHA-256 of each form that the file may have in a working folder."""

    def differing_from(self, tree: str) -> Collection[str]:
        """The paths that are otherwise in another tree; none if the repository lacks that tree."""


@dataclass(frozen=True)
class Attempt:
    """One run of a program."""

    program: Program
    own: Container[Program]  # it and its descendants, and those of other runs of the same command
    outputs: Container[str]  # the absolute paths that its output went to


@dataclass(frozen=True)
class _Traced:
    effects: Mapping[str, list[Effect]]  # by each absolute path that they touch
    folders: Container[str]  # those that have such a path in them


class TreeHistory:
    """One run's repository, held against one commit."""

    def __init__(self, trace: Trace, tree: Tree, top: str, committed: Committed) -> None:
        self._tree, self._committed = tree, committed
        by_path: dict[str, list[Effect]] = defaultdict(list)
        for effect in trace.effects:
            for path in effect.paths if effect.action != "chmod" else ():
                by_path[path].append(effect)
        folders = {folder for path in by_path for folder in folders_above(path)}
        self._paths = [
            _Path(path, posixpath.join(top, path), file, _Traced(by_path, folders), committed)
            for path, file in sorted(tree.files.items())
            if path in committed.files or not file.own
        ]
        rest = {path: file for path, file in committed.files.items() if path not in tree.files}
        self._has_the_rest = listing_digest(rest) == tree.rest

    def differences(self, attempt: Attempt) -> Iterator[str]:
        """Each is a clause such as "calc.py had other content". There are none if it ran on the commit."""
        if not self._has_the_rest:
            yield from self._of_the_rest()
        for path in self._paths:
            if path.agrees_from_us > attempt.program.at_us and (difference := path.difference(attempt)):
                yield f"{path.name} {difference}"

    def _of_the_rest(self) -> Iterator[str]:
        if not self._tree.rest:
            yield "the repository had too many files for the witness to read"
            return
        paths = sorted(set(self._committed.differing_from(self._tree.started_on)) - self._tree.files.keys())
        for path in paths:
            yield f"{path} was not as in the commit"
        if not paths:
            yield "files that the run did not change were not as in the commit"


class _Path:
    """What was seen at one path, and what programs did to it or to a folder above it."""

    def __init__(self, name: str, whole: str, file: TreeFile, traced: _Traced, committed: Committed) -> None:
        self.name, self._whole, self._file, self._committed = name, whole, file, committed
        self._wanted = committed.files.get(name)
        self._was_a_folder = whole in traced.folders
        deeds = (
            (effect, effect.removes(place))
            for place in (whole, *folders_above(whole))
            for effect in traced.effects.get(place, ())
            if place == whole or effect.link or effect.action in ("rename", "delete")
        )
        self._deeds = sorted(deeds, key=lambda deed: deed[0].at_us)
        self._ends_well = bool(file.sightings) and self._agrees(file.sightings[-1])
        times = [*(each.seen_us for each in file.sightings), *(effect.at_us for effect, _ in self._deeds)]
        self.agrees_from_us = max(times) if self._ends_well else float("inf")

    def difference(self, attempt: Attempt) -> str | None:
        """None if the path was as the commit has it."""
        if posixpath.basename(self.name) == ".gitignore" and self._wanted and not self._ends_well:
            return "was not as in the commit"  # and it decided which other files were compared
        if self._wanted is None:
            return None if self._was_absent(attempt) else "was there, and is not in the commit"
        start_us, end_us = attempt.program.at_us, attempt.program.ended_us
        if held := self._held(start_us, end_us):
            return None if self._agrees(held) else _described(held)
        if self._was_only_made_again(attempt):
            return None
        if any(start_us < effect.at_us <= end_us for effect, _ in self._deeds):
            return "changed while it ran"
        return "was changed after it started"

    def _agrees(self, sighting: Sighting) -> bool:
        if self._wanted is None or sighting.mode is None:
            return self._wanted is None and sighting.mode is None
        mode, blob = self._wanted
        if sighting.mode != mode:
            return False
        return sighting.blob == blob or sighting.sha256 in self._committed.checked_out(self.name)

    def _held(self, start_us: int, end_us: int) -> Sighting | None:
        for sighting in self._file.sightings:
            if self._since_us(sighting) <= start_us and end_us <= sighting.until_us:
                was_moved = self._is_removed_at(start_us) or any(
                    removes and start_us < effect.at_us <= end_us for effect, removes in self._deeds
                )
                return None if was_moved and sighting.mode else sighting
        return None

    def _since_us(self, sighting: Sighting) -> int:
        """A file's own time is coarse, and does not show that its folder was moved."""
        return max(
            [sighting.since_us, *(each.at_us for each, _ in self._deeds if each.at_us < sighting.seen_us)]
        )

    def _last_deed(self, at_us: int) -> tuple[Effect, bool] | None:
        return next((deed for deed in reversed(self._deeds) if deed[0].at_us <= at_us), None)

    def _is_removed_at(self, at_us: int) -> bool:
        last = self._last_deed(at_us)
        if last is None or not last[1]:
            return False
        return not any(last[0].at_us < each.since_us <= at_us for each in self._present())

    def _present(self) -> Sequence[Sighting]:
        return [each for each in self._file.sightings if each.mode]

    def _was_absent(self, attempt: Attempt) -> bool:
        """But for what the command itself made."""
        start_us, end_us = attempt.program.at_us, attempt.program.ended_us
        during = [effect for effect, _ in self._deeds if start_us < effect.at_us <= end_us]
        if not all(self._is_by(attempt, effect) for effect in during):
            return False
        last = self._last_deed(start_us)
        if last and not last[1] and self._is_by(attempt, last[0]):
            return True
        held = self._held(start_us, start_us if during else end_us)
        if held:
            return held.mode is None
        if last:
            return last[1] and self._stayed_absent(attempt, last[0].at_us)
        first = self._file.sightings[0] if self._file.sightings else None
        return (
            first is not None and first.mode is None and not first.seen_us and self._stayed_absent(attempt, 0)
        )

    def _stayed_absent(self, attempt: Attempt, since_us: int) -> bool:
        """Whether nothing was there from then until a traced program made it, if one did."""
        following = next((deed for deed in self._deeds if deed[0].at_us > since_us), None)
        if following and following[1] and self._was_there_for(following[0], attempt):
            return False
        until_us = following[0].at_us if following and not following[1] else float("inf")
        return not any(since_us < each.seen_us < until_us for each in self._present())

    def _was_there_for(self, removal: Effect, attempt: Attempt) -> bool:
        """Making a folder or a pipe is not traced, so the command may have made what it removes."""
        return self._whole in removal.paths and not self._was_a_folder and removal.program not in attempt.own

    def _is_by(self, attempt: Attempt, effect: Effect) -> bool:
        return effect.program in attempt.own or self._whole in attempt.outputs

    def _was_only_made_again(self, attempt: Attempt) -> bool:
        """Whether the command alone wrote it, as a generator does, and it held the commit's content all along."""
        start_us = attempt.program.at_us
        later = [effect for effect, _ in self._deeds if effect.at_us > start_us]
        if not later or not all(effect.program in attempt.own for effect in later):
            return False
        if self._file.own:
            return self._ends_well
        before = [each for each in self._file.sightings if each.seen_us <= start_us][-1:]
        last = self._last_deed(start_us)
        if not before or (last and last[0].at_us > before[0].seen_us):
            return False
        return all(self._agrees(each) for each in self._file.sightings if each.seen_us >= before[0].seen_us)


def _described(sighting: Sighting) -> str:
    return "was missing" if sighting.mode is None else "was not as in the commit"
