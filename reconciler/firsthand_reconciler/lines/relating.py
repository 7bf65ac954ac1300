"""Picks out the changes that may be of one file, under its own names or under others."""

from collections.abc import Callable, Sequence

from firsthand_reconciler.lines.changes import ABSENT, FileChange
from firsthand_reconciler.lines.fitting import Text
from firsthand_reconciler.lines.words import is_telling


def related(
    changes: Sequence[FileChange], is_named: Callable[[FileChange], bool], text: Text | None
) -> list[FileChange]:
    """In order of time. Whether another name really was this file's is decided later."""
    added = {f"+{line}" for line in text.lines if is_telling(line)} if text else set()
    paths = {change.path for change in changes if is_named(change)}
    for change in changes if text else ():
        has_its_content = text is not None and change.after in text.digests
        if change.path not in paths and (
            has_its_content or not added.isdisjoint((change.diff or "").splitlines())
        ):
            paths.add(change.path)
    in_order = sorted(changes, key=lambda change: (change.time_us, change.after != ABSENT))
    for change in reversed(in_order):
        if change.source and change.path in paths:
            paths.add(change.source)
    return [change for change in in_order if change.path in paths]
