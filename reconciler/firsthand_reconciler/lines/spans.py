"""The contents that the witness saw each file of the workspace go through."""

from collections.abc import Iterator
from dataclasses import dataclass

from firsthand_reconciler.checks.environment.programs import FOREVER
from firsthand_reconciler.checks.environment.trace import Change, Trace, Version
from firsthand_reconciler.lines.changes import ABSENT
from firsthand_reconciler.units import EventRef


@dataclass(frozen=True)
class Span:
    """From one look at a file to the next that found other content. Times are those that order the run."""

    path: str
    event: EventRef
    since_us: int
    until_us: int
    before: str | None
    after: str | None
    diff: str | None
    foreign: bool | None


def spans_of(trace: Trace) -> dict[str, list[Span]]:
    """For each file that changed, the earliest first. git's own files and the record are left out."""
    spans = {}
    for path in dict.fromkeys([*trace.versions, *trace.changes]):
        change = trace.changes.get(path)
        is_left_out = ".git" in trace.shown(path).split("/") or (change and change.of.record)
        if not is_left_out and (found := list(_spans(path, trace.versions.get(path, []), change))):
            spans[path] = found
    return spans


def _spans(path: str, versions: list[Version], change: Change | None) -> Iterator[Span]:
    first = _digest_before(change) if change else None
    held, since_us = first, 0
    for version in versions:
        seen = version.of
        after = seen.sha256 if seen.exists else ABSENT
        if seen.since_us and (after != held or seen.diff):  # what the run began with holds since 0
            before = held if seen.before is None else seen.before
            yield Span(path, version.event, since_us, seen.until_us, before, after, seen.diff, seen.foreign)
        held, since_us = after, seen.until_us
    if change is None or change.of.change == "touched":
        return
    last = ABSENT if change.of.change == "deleted" else change.of.after
    if last != held:
        diff = change.of.diff if held == first else None
        yield Span(path, change.event, since_us, FOREVER, held, last, diff, change.of.foreign)


def _digest_before(change: Change) -> str | None:
    return ABSENT if change.of.change == "added" else change.of.before
