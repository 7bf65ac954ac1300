"""The record's last version as plain files, for people. The chain stays the evidence."""

import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from firsthand_proto.bundle.members import RECORD, check_name
from firsthand_proto.envelope import Envelope
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event
from firsthand_proto.payloads import BODY_KINDS, from_json

_FILED = "record.file"
RECORD_CHANGES = frozenset({_FILED, "record.removed"})
_MAX_FILES = 10_000
_MAX_FILE_BYTES = 16 << 20
_MAX_TOTAL_BYTES = 64 << 20
_SMALL_BYTES = 4096


@dataclass(frozen=True)
class Filed:
    """The last version of one file, by its envelope."""

    seq: int
    digest: bytes
    stored: int  # the bytes that all its versions take in the chain


class RecordIndex:
    """Learns from one chain, as it passes, what each of the record's files last was."""

    def __init__(self) -> None:
        self.files: dict[str, Filed] = {}

    def watch(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if event.kind in RECORD_CHANGES and event.payload:
                with suppress(FormatError):
                    self._note(event.kind, event.seq, event.payload)
            yield event

    def _note(self, kind: str, seq: int, payload: bytes) -> None:
        envelope = Envelope.decode(payload) if kind == _FILED else None
        path = from_json(envelope.header if envelope else payload).get("path")
        if not isinstance(path, str):
            return
        earlier = self.files.pop(path, None)
        if envelope and len(self.files) < _MAX_FILES:
            self.files[path] = Filed(seq, envelope.digest, len(payload) + (earlier.stored if earlier else 0))


class RecordCopy:
    """Keeps one chain's envelopes in a scratch file, so that only one body is in memory at a time."""

    def __init__(self, scratch: BinaryIO) -> None:
        self._scratch = scratch
        self._index = RecordIndex()
        self._places: dict[int, tuple[int, int]] = {}

    @property
    def count(self) -> int:
        return len(self._index.files)

    def watch(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in self._index.watch(events):
            if event.kind in BODY_KINDS and event.payload and len(event.payload) <= _MAX_FILE_BYTES:
                self._places[event.seq] = self._scratch.tell(), self._scratch.write(event.payload)
            yield event

    def files(self) -> Iterator[tuple[str, bytes]]:
        """Leaves out a file that repeats itself so much that it would outgrow the chain's copy of it."""
        total = 0
        for path, filed in self._index.files.items():
            try:
                check_name(RECORD + path)
                body = self._unpack(filed.seq)
            except FormatError:
                continue
            fits = len(zlib.compress(body)) <= 2 * filed.stored + _SMALL_BYTES
            if fits and total + len(body) <= _MAX_TOTAL_BYTES:
                total += len(body)
                yield RECORD + path, body

    def _unpack(self, seq: int) -> bytes:
        line = [seq]
        while earlier := self._envelope(line[-1]).base:
            if earlier >= line[-1]:
                raise FormatError("an envelope's base comes after it")
            line.append(earlier)
        base = None
        for seq in reversed(line):
            base = self._envelope(seq).as_base(seq, base)
        return base.body if base else b""

    def _envelope(self, seq: int) -> Envelope:
        start, length = self._places.get(seq, (0, 0))
        self._scratch.seek(start)
        envelope = Envelope.decode(self._scratch.read(length))
        if envelope.length > _MAX_FILE_BYTES:
            raise FormatError("too large for a plain copy")
        return envelope
