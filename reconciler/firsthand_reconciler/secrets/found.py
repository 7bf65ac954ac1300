"""Where in a text a secret stands."""

from collections.abc import Iterable
from typing import NamedTuple


class Found(NamedTuple):
    """A secret's place in a text, and words for it that do not give it away."""

    start: int
    end: int
    what: str


def merged(found: Iterable[Found]) -> list[Found]:
    """In order, with those that overlap joined."""
    joined: list[Found] = []
    for each in sorted(found, key=lambda each: (each.start, -each.end)):
        if joined and each.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, each.end))
        else:
            joined.append(each)
    return joined
