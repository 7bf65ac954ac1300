"""A private copy of events, so that what is read later is what was verified."""

import pickle
import weakref
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile

from firsthand_proto.events import Event

_IN_MEMORY_BYTES = 32 << 20
_PAGE_BYTES = 1 << 20
_EVENT_OVERHEAD_BYTES = 256


class Keeper:
    """Holds events in memory and, past a bound, in a file that has no name."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115  (closed with its last reader)
        weakref.finalize(self, self._file.close)

    def keep(self, events: Iterable[Event]) -> Iterable[Event]:
        starts, page, size = [], [], 0
        for event in events:
            page.append(event)
            size += _EVENT_OVERHEAD_BYTES + len(event.payload or b"")
            if size >= _PAGE_BYTES:
                starts.append(self._write(page))
                page, size = [], 0
        return _Kept(self, [*starts, self._write(page)])

    def read(self, start: int) -> list[Event]:
        self._file.seek(start)
        page: list[Event] = pickle.load(self._file)
        return page

    def _write(self, page: list[Event]) -> int:
        start = self._file.seek(0, 2)
        pickle.dump(page, self._file)
        return start


class _Kept:
    def __init__(self, keeper: Keeper, starts: list[int]) -> None:
        self._keeper, self._starts = keeper, starts

    def __iter__(self) -> Iterator[Event]:
        for start in self._starts:
            yield from self._keeper.read(start)
