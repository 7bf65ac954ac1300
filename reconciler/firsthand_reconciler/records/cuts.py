"""Compares two cuts of one long output."""

import re
from dataclasses import dataclass

from firsthand_reconciler.records import rules
from firsthand_reconciler.units import Copy, Place


@dataclass(frozen=True, slots=True)
class Cut:
    """What is kept of a text: all of it, or its two ends."""

    head: str
    tail: str
    is_whole: bool = False

    @classmethod
    def at(cls, marker: re.Pattern[str], text: str) -> "Cut":
        pieces = marker.split(text)
        return cls(pieces[0], pieces[-1], len(pieces) == 1)

    @classmethod
    def whole(cls, text: str) -> "Cut":
        return cls(text, text, True)

    def holds(self, other: "Cut") -> bool:
        """Whether all that `other` keeps is here too."""
        if other.is_whole:
            return self.is_whole and self.head == other.head
        fits = not self.is_whole or len(self.head) >= len(other.head) + len(other.tail)
        return fits and self.head.startswith(other.head) and self.tail.endswith(other.tail)

    def agrees(self, other: "Cut") -> bool:
        if self.is_whole or other.is_whole:
            return self.holds(other) or other.holds(self)
        heads = self.head.startswith(other.head) or other.head.startswith(self.head)
        return heads and (self.tail.endswith(other.tail) or other.tail.endswith(self.tail))


def cut_copy(place: Place, text: str, copy: Cut, first: Cut) -> Copy:
    """A second copy of an output. Whatever it holds beyond the first was never sent."""
    return Copy(place, text, copy.agrees(first), None if first.holds(copy) else rules.UNCUT_COPY)
