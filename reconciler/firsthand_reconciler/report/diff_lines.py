"""Says of each line of a unified diff whether it was added or removed."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

Change = Literal["added", "removed", "same", "heading"]


class DiffLine(NamedTuple):
    change: Change
    text: str


_BY_SIGN: dict[str, Change] = {"+": "added", "-": "removed", "@": "heading"}


def diff_lines(diff: str | None) -> Iterator[DiffLine]:
    """Without the two lines that name the file. Nothing, if the text is no diff."""
    if not diff or not diff.startswith("--- "):
        return
    for line in diff.removesuffix("\n").split("\n")[2:]:
        yield DiffLine(_BY_SIGN.get(line[:1], "same"), line)
