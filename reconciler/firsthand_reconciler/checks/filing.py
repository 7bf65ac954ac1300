"""The record as the ledger copied it while it was written."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from firsthand_proto.errors import FormatError
from firsthand_proto.events import END, REFUSED, SESSION, TELEMETRY, UNIT, Event
from firsthand_proto.payloads import BodyReader, from_json
from firsthand_reconciler.checks.conversation.sessions import identity
from firsthand_reconciler.checks.withdrawn import only_grew, with_undone, withdrawn
from firsthand_reconciler.harnesses.reading import read_files
from firsthand_reconciler.harnesses.registry import harnesses
from firsthand_reconciler.records.own_agent import opened_task, streamed_record
from firsthand_reconciler.records.record import Record
from firsthand_reconciler.result import Finding, Gap
from firsthand_reconciler.telemetry.record import telemetry_record, tells_of_a_model
from firsthand_reconciler.telemetry.spans import read_spans
from firsthand_reconciler.units import EventRef, Place, Task
from firsthand_reconciler.wire.values import Object, as_name

MAX_SUPERSEDED_BYTES = 32 << 20


@dataclass(frozen=True, slots=True)
class _Version:
    path: str
    data: bytes
    event: EventRef


@dataclass
class Filing:
    """What the harness's chain holds."""

    record: Record | None = None
    baseline: Record | None = None
    streamed: Record | None = None  # from `unit` events
    telemetry: Record | None = None
    events: dict[str, EventRef] = field(default_factory=dict)  # each file's last copy
    appended_to: set[str] = field(default_factory=set)  # files whose earlier sessions were not copied
    findings: list[Finding] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    version: str | None = None  # of the launched program
    was_killed: bool = False
    has_failed: bool = False  # the agent told a gateway that its task ended with an error

    @property
    def account(self) -> Record | None:
        """What an audit takes for the record."""
        return self.record or self.streamed or self.telemetry


def read_filing(events: Iterable[Event], harness: str = "") -> Filing:
    """`harness` is the one that was launched. An event that cannot be read is a gap."""
    copies = _Copies()
    for event in events:
        try:
            copies.take(event)
        except FormatError as error:
            message = f"An event of the record cannot be read: {error}."
            copies.filing.gaps.append(Gap("unreadable_record", message, EventRef(event.writer, event.seq)))
    return copies.finish(harness if harness in harnesses() else None)


class _Copies:
    """The versions of the record's files, as the events come."""

    def __init__(self) -> None:
        self.filing = Filing()
        self._bodies = BodyReader()
        self._latest: dict[str, _Version] = {}
        self._baseline: dict[str, bytes] = {}
        self._superseded: list[_Version] = []
        self._room = MAX_SUPERSEDED_BYTES
        self._not_compared = 0
        self._units: list[tuple[Place, Object]] = []
        self._sessions: list[Task] = []
        self._exports: list[tuple[str, Object]] = []
        self._refusal: str | None = None

    def take(self, event: Event) -> None:
        if event.payload is None:
            return
        if event.kind in ("record.file", "record.baseline"):
            self._take_file(event)
        elif event.kind == "record.removed":
            self._supersede(str(from_json(event.payload).get("path")), b"")
        elif event.kind == "record.skipped":
            skipped = from_json(event.payload)
            self.filing.remarks.append(f"{skipped.get('path')} was not copied: {skipped.get('reason')}.")
        elif event.kind == "launch":
            self.filing.version = as_name(from_json(event.payload).get("version"))
        elif event.kind in (UNIT, SESSION, TELEMETRY, REFUSED):
            self._take_report(event, from_json(event.payload))
        elif event.kind == END and event.payload.startswith(b"{"):
            ending = from_json(event.payload)
            self.filing.was_killed, self.filing.has_failed = (
                bool(ending.get("signal")),
                bool(ending.get("failed")),
            )

    def _take_report(self, event: Event, fields: Object) -> None:
        if event.kind == UNIT:
            self._units.append((Place("", str(EventRef(event.writer, event.seq))), fields))
        elif event.kind == SESSION:
            self._sessions.append(opened_task(fields))
        elif event.kind == TELEMETRY:
            self._exports.append(("", fields))
        else:
            self._refusal = f"A report of the agent's was refused: {fields.get('reason')}."

    def _read_reports(self) -> None:
        filing = self.filing
        if self._units:
            filing.streamed = streamed_record(self._units, self._sessions, self._refusal)
        try:
            spans = read_spans(self._exports)
        except FormatError as error:
            filing.gaps.append(Gap("unreadable_record", f"The telemetry cannot be read: {error}."))
            return
        if tells_of_a_model(spans):
            filing.telemetry = telemetry_record(spans, self._sessions, self._refusal)
        elif self._refusal and not self._units and not self._latest:
            filing.gaps.append(Gap("no_record", self._refusal))

    def _take_file(self, event: Event) -> None:
        _, header, data = self._bodies.read(event)
        path = str(header.get("path"))
        if event.kind == "record.file":
            self._supersede(path, data)
            self._latest[path] = _Version(path, data, EventRef(event.writer, event.seq))
            self.filing.appended_to.discard(path)
            if header.get("offset"):
                self.filing.appended_to.add(path)
        elif not header.get("withheld"):
            self._baseline[path] = data

    def _supersede(self, path: str, new: bytes) -> None:
        old = self._latest.pop(path, None)
        if old is None or only_grew(old.data, new):
            return
        if len(old.data) > self._room:
            self._not_compared += 1
        else:
            self._room -= len(old.data)
            self._superseded.append(old)

    def finish(self, harness: str | None) -> Filing:
        filing = self.filing
        filing.events = {path: version.event for path, version in self._latest.items()}
        self._read_reports()
        if self._latest:
            try:
                filing.record = _read({path: one.data for path, one in self._latest.items()}, harness)
            except FormatError as error:
                message = f"The record that was copied cannot be read: {error}."
                filing.gaps.append(Gap("unreadable_record", message))
                return filing
            harness = filing.record.harness
        filing.baseline = _read_if_possible(self._baseline, harness)
        versions = [(_read_if_possible({one.path: one.data}, harness), one.event) for one in self._superseded]
        earlier = [(record, event) for record, event in versions if record]
        for record in reversed([filing.baseline, *(record for record, _ in earlier)]):
            self._put_back_undone(record)
        if filing.record is None or not filing.record.is_cut_short:
            once_each = {
                (one.message, one.witnessed): one for one in reversed(list(self._withdrawn(earlier)))
            }
            filing.findings += reversed(once_each.values())
        if self._not_compared:
            filing.remarks.append(
                f"{self._not_compared} earlier versions of the record, past the first "
                f"{MAX_SUPERSEDED_BYTES >> 20} MiB, are in the ledger but were not compared with the last."
            )
        return filing

    def _put_back_undone(self, earlier: Record | None) -> None:
        final = self.filing.record
        if final is None or earlier is None or not any(unit.is_undone for unit in earlier.units):
            return
        self.filing.record = replace(final, units=with_undone(final.units, earlier.units))
        self.filing.remarks.append(
            "The record says that the user undid some turns. They were checked all the same."
        )

    def _withdrawn(self, versions: Iterable[tuple[Record, EventRef]]) -> Iterator[Finding]:
        record, baseline = self.filing.record, self.filing.baseline
        final = record.units if record else ()
        if record and baseline and record.dialect.resumable:
            yield from withdrawn(baseline.units, final, "before the run", None)
        from_before = set(map(identity, baseline.units)) if baseline else set()
        for earlier, event in versions:
            new = [unit for unit in earlier.units if identity(unit) not in from_before]
            yield from withdrawn(new, final, "earlier in the run", event)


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
