"""Decides whether what a file held at the opening belongs to this run.

It does only if the run continues it. Otherwise it is another run's, perhaps an erased one, and none of it is stored.
"""

from contextlib import suppress
from functools import cached_property

from firsthand.run.witness.follower.place import Earlier
from firsthand.run.witness.follower.traffic import Traffic
from firsthand_proto.errors import FormatError
from firsthand_reconciler.secrets.values import is_unguessable
from firsthand_reconciler.units import MODEL_KINDS, Kind, Unit


class Inheritance:
    """One file that was there at the opening."""

    def __init__(self, path: str, earlier: bytes, meaning: Earlier, traffic: Traffic) -> None:
        self.earlier = earlier
        self._path, self._meaning, self._traffic = path, meaning, traffic

    def is_continued(self, content: bytes, *, last: bool) -> bool:
        """Whether the run has shown by now that it goes on from the earlier content."""
        if self._meaning is not Earlier.UNKNOWN:
            return self._meaning is Earlier.RESUMED
        if not any(unit.kind in MODEL_KINDS for unit in self._before):
            return False
        if self._was_sent_again():
            return True  # so a record that has dropped or changed its past is found out
        if content.startswith(self.earlier) and (not last or self._units(content[len(self.earlier) :])):
            return False  # what was appended can be read by itself
        before, now = _said(self._before), _said(self._units(content))
        return len(now) > len(before) and now[: len(before)] == before

    def _was_sent_again(self) -> bool:
        """An earlier turn alone may be an example that every run starts with, unless the provider named its call."""
        prompts = [unit.text for unit in self._before if unit.kind is Kind.USER_TEXT]
        if prompts and self._traffic.resumes(prompts[-1]):
            return True
        calls = {unit.call_id for unit in self._before}
        return any(call in calls and is_unguessable(call) for call in self._traffic.inherited_calls())

    def own_part_from(self, content: bytes, *, last: bool) -> int:
        """Where this run's part of a file starts that it does not continue."""
        if not content.startswith(self.earlier):
            return 0
        if last and self._meaning is not Earlier.SHARED and self._was_written_again(content):
            return 0
        return len(self.earlier)

    def _was_written_again(self, content: bytes) -> bool:
        """A run that repeats an earlier one can write the very same bytes."""
        added = content[len(self.earlier) :]
        return self._traffic.opening_is_filed_in(content) and not self._traffic.opening_is_filed_in(added)

    @cached_property
    def _before(self) -> list[Unit]:
        return self._units(self.earlier)

    def _units(self, content: bytes) -> list[Unit]:
        from firsthand_reconciler.harnesses.reading import read_files  # slow to load, and seldom needed

        with suppress(FormatError):
            units = read_files({self._path: content}).units
            return [unit for unit in units if unit.kind not in (Kind.NOTE, Kind.SYSTEM_PROMPT)]
        return []


def _said(units: list[Unit]) -> list[tuple[Kind, str]]:
    return [(unit.kind, unit.text) for unit in units]
