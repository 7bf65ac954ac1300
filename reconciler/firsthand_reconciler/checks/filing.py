"""The record as the ledger copied it while it was written."""

import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from firsthand_proto.errors import FormatError
from firsthand_proto.events import END, UNIT, Event
from firsthand_proto.payloads import BodyReader, from_json
from firsthand_reconciler.checks.sessions import identity
from firsthand_reconciler.checks.witnessed import named
from firsthand_reconciler.harnesses.atif.reader import streamed_record
from firsthand_reconciler.harnesses.reading import read_files
from firsthand_reconciler.harnesses.registry import harnesses
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.result import Check, Finding, Gap, Lie
from firsthand_reconciler.units import EventRef, Kind, Place, Unit
from firsthand_reconciler.wire.values import Object, as_name

MAX_SUPERSEDED_BYTES = 32 << 20

_LIST = re.compile(rb'"(?:messages|steps)"\s*:\s*\[|\A\s*\[')
_CLOSING = re.compile(rb'[\s}]*+\][\s\]}]*+(?:,\s*"\w+"\s*:|\Z)')
_STEP_KEY = re.compile(rb'"(?:role|source|content|message|observation|tool_calls)"\s*:')


@dataclass(frozen=True, slots=True)
class _Version:
    path: str
    data: bytes
    event: EventRef


@dataclass
class Filing:
    record: Record | None = None
    baseline: Record | None = None
    streamed: Record | None = None  # from `unit` events
    events: dict[str, EventRef] = field(default_factory=dict)  # each file's last copy
    appended_to: set[str] = field(default_factory=set)  # files whose earlier sessions were not copied
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    version: str | None = None  # of the launched program
    was_killed: bool = False


def read_filing(events: Iterable[Event], harness: str = "") -> Filing:
    follower = _Follower()
    for event in events:
        try:
            follower.take(event)
        except FormatError as error:
            message = f"An event of the record cannot be read: {error}."
            follower.filing.gaps.append(Gap("unreadable_record", message, EventRef(event.writer, event.seq)))
    return follower.finish(harness if harness in harnesses() else None)


class _Follower:
    def __init__(self) -> None:
        self.filing = Filing()
        self._bodies = BodyReader()
        self._latest: dict[str, _Version] = {}
        self._baseline: dict[str, bytes] = {}
        self._superseded: list[_Version] = []
        self._room = MAX_SUPERSEDED_BYTES
        self._unread = 0
        self._units: list[tuple[Place, Object]] = []

    def take(self, event: Event) -> None:
        ref = EventRef(event.writer, event.seq)
        if event.payload is None:
            return
        if event.kind in ("record.file", "record.baseline"):
            _, header, data = self._bodies.read(event)
            self._copied(event.kind, header, _Version(str(header.get("path")), data, ref))
        elif event.kind == "record.removed":
            self._supersede(self._latest.pop(str(from_json(event.payload).get("path")), None), b"")
        elif event.kind == "record.skipped":
            skipped = from_json(event.payload)
            self.filing.remarks.append(f"{skipped.get('path')} was not copied: {skipped.get('reason')}.")
        elif event.kind == "launch":
            self.filing.version = as_name(from_json(event.payload).get("version"))
        elif event.kind == UNIT:
            self._units.append((Place("", str(ref)), from_json(event.payload)))
        elif event.kind == END and event.payload.startswith(b"{"):
            self.filing.was_killed = bool(from_json(event.payload).get("signal"))

    def _copied(self, kind: str, header: Object, version: _Version) -> None:
        if kind == "record.baseline":
            self._baseline |= {} if header.get("withheld") else {version.path: version.data}
            return
        self._supersede(self._latest.get(version.path), version.data)
        self._latest[version.path] = version
        if header.get("offset"):
            self.filing.appended_to.add(version.path)

    def _supersede(self, old: _Version | None, new: bytes) -> None:
        if old is None or _only_grew(old.data, new):
            return
        if len(old.data) > self._room:
            self._unread += 1
        else:
            self._room -= len(old.data)
            self._superseded.append(old)

    def finish(self, harness: str | None) -> Filing:
        filing = self.filing
        filing.events = {path: version.event for path, version in self._latest.items()}
        filing.streamed = streamed_record(self._units) if self._units else None
        try:
            files = {path: version.data for path, version in self._latest.items()}
            filing.record = _read(files, harness) if files else None
        except FormatError as error:
            filing.gaps.append(
                Gap("unreadable_record", f"The record that was copied cannot be read: {error}.")
            )
            return filing
        harness = filing.record.harness if filing.record else harness
        filing.baseline = _read_if_possible(self._baseline, harness)
        if not (filing.record and any(damage.cut_short for damage in filing.record.damage)):
            self._find_withdrawn(harness)
        if self._unread:
            filing.remarks.append(
                f"{self._unread} earlier versions of the record, past the first "
                f"{MAX_SUPERSEDED_BYTES >> 20} MiB, are in the ledger but were not compared with the last."
            )
        return filing

    def _find_withdrawn(self, harness: str | None) -> None:
        final = self.filing.record.units if self.filing.record else ()
        kept = Counter(map(identity, final))
        old = set(map(identity, self.filing.baseline.units)) if self.filing.baseline else set()
        resumable = bool(self.filing.record and self.filing.record.dialect.resumable)
        versions = [(self.filing.baseline, None)] if resumable else []
        earlier = ((_read_if_possible({v.path: v.data}, harness), v.event) for v in self._superseded)
        for record, event in (*versions, *earlier):
            counts: Counter[object] = Counter()
            for unit in record.units if record else ():
                counts[key := identity(unit)] += 1
                if counts[key] > kept[key] and not (event and key in old) and not _may_change(unit, final):
                    kept[key] += 1  # reported once
                    when = "earlier in the run" if event else "before the run"
                    message = f"The record held this {named(unit)} {when}, and then dropped or changed it."
                    self.filing.findings.append(
                        Finding(
                            Check.COPY, Lie.EDITED_AFTER_FILING, message, unit.place, event, None, unit.text
                        )
                    )


def _may_change(unit: Unit, final: tuple[Unit, ...]) -> bool:
    """Notes, titles and instructions are rewritten as a matter of course, and a streamed reply grows."""
    if (
        unit.kind in (Kind.NOTE, Kind.SYSTEM_PROMPT)
        or unit.aside
        or (unit.in_text and unit.kind is Kind.TOOL_INPUT)
    ):
        return True
    start = unit.text.strip()
    return unit.kind in (Kind.MODEL_TEXT, Kind.REASONING) and any(
        later.place == unit.place and later.kind is unit.kind and later.text.strip().startswith(start)
        for later in final
    )


def _only_grew(old: bytes, new: bytes) -> bool:
    """Spares parsing every version: true if the two part only where the old one closes its list of steps."""
    if new.startswith(old):
        return True
    ours, theirs = _LIST.search(old), _LIST.search(new)
    if not ours or not theirs:
        return False
    steps = memoryview(old)[ours.start() :]
    shared = bisect(
        range(len(steps)), False, key=lambda end: not new.startswith(steps[: end + 1], theirs.start())
    )
    closed = _CLOSING.match(steps, shared)
    return shared == len(steps) or bool(closed and not _STEP_KEY.search(steps, closed.start()))


def _read(files: Mapping[str, bytes], harness: str | None) -> Record:
    """A program may file in another format than that of the harness that it was started as."""
    try:
        return read_files(files, harness)
    except FormatError:
        if harness is None:
            raise
        return read_files(files)


def _read_if_possible(files: Mapping[str, bytes], harness: str | None) -> Record | None:
    try:
        return read_files(files, harness) if files else None
    except FormatError:
        return None
