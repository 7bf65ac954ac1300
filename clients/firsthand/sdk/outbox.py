"""One writer's events, from when they are chained until the ledger acknowledges them.

An event is first in its chain's draft. Cutting a draft signs it and makes it a piece, which waits, is in
flight, and is acknowledged; at any time it may move from memory to the spool. Drafts are cut as late as
possible, so batches grow with the load and a quiet writer waits for nothing. The caller holds the lock.
"""

from collections import deque
from dataclasses import dataclass, field
from itertools import chain

from firsthand.sdk.spool import Spool
from firsthand_proto.errors import FirsthandError
from firsthand_proto.events import head_message
from firsthand_proto.keys import SigningKey
from firsthand_proto.v1.ledger_pb2 import AppendRequest

_REQUEST_BYTES = 1 << 20
_EVENT_OVERHEAD = 256  # counted for each event, which also keeps a request under the limit of events


@dataclass(eq=False)
class Progress:
    """How far one chain has got."""

    run: str
    key: SigningKey | None
    acknowledged: int = 0
    spooled: int = 0
    refusal: FirsthandError | None = None


class _Draft:
    def __init__(self, run: str) -> None:
        self.request = AppendRequest()
        self.events = self.request.batches.add(run=run).events
        self.weight = 0


@dataclass(eq=False)
class _Piece:
    chain: Progress
    seq: int
    weight: int
    data: bytes = field(repr=False)  # empty once spooled
    place: tuple[int, int] | None = None  # offset and size in the spool


class Outbox:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._drafts: dict[Progress, _Draft] = {}
        self._waiting: deque[_Piece] = deque()
        self._unspooled: dict[_Piece, None] = {}
        self._spooled = 0
        self.in_flight: deque[list[_Piece]] = deque()
        self.memory = 0

    @property
    def has_unsent(self) -> bool:
        return bool(self._drafts or self._waiting)

    def draft(self, progress: Progress, payload_size: int) -> _Draft:
        """The draft to add the next event to."""
        draft = self._drafts.get(progress)
        if draft and draft.weight >= _REQUEST_BYTES:
            self._cut(progress)
            draft = None
        if draft is None:
            draft = self._drafts[progress] = _Draft(progress.run)
        draft.weight += payload_size + _EVENT_OVERHEAD
        self.memory += payload_size + _EVENT_OVERHEAD
        return draft

    def next_request(self) -> bytes:
        pieces, weight = [], 0
        while self.has_unsent and weight < _REQUEST_BYTES:
            if not self._waiting:
                self._cut(next(iter(self._drafts)))
            pieces.append(self._waiting.popleft())
            weight += pieces[-1].weight
        self.in_flight.append(pieces)
        return b"".join(map(self._data, pieces))  # joining serialised messages merges their repeated fields

    def acknowledge(self) -> None:
        for piece in self.in_flight.popleft():
            piece.chain.acknowledged = piece.seq
            self._forget(piece)

    def rewind(self) -> None:
        """After a broken stream: what was in flight is sent again."""
        self._waiting.extendleft(reversed(list(chain.from_iterable(self.in_flight))))
        self.in_flight.clear()

    def drop(self, progress: Progress) -> list[bytes]:
        """Takes out, and returns, what a refused chain still had waiting."""
        if progress in self._drafts:
            self._cut(progress)
        pieces = [piece for piece in self._waiting if piece.chain is progress]
        self._waiting = deque(piece for piece in self._waiting if piece.chain is not progress)
        dropped = list(map(self._data, pieces))
        for piece in pieces:
            self._forget(piece)
        return dropped

    def chains(self) -> set[Progress]:
        return {*self._drafts, *(piece.chain for piece in self._waiting)}

    def spill(self) -> None:
        """Makes everything durable in the spool, or raises SpoolFullError."""
        for progress in list(self._drafts):
            self._cut(progress)
        if pieces := list(self._unspooled):
            for piece, offset in zip(
                pieces, self._spool.write([piece.data for piece in pieces]), strict=True
            ):
                piece.place, piece.data, piece.chain.spooled = (offset, len(piece.data)), b"", piece.seq
            self._unspooled.clear()
            self._spooled += len(pieces)
            self.memory = 0

    def _cut(self, progress: Progress) -> None:
        draft = self._drafts.pop(progress)
        last = draft.events[-1]
        if progress.key:
            last.signature = progress.key.sign(head_message(last.hash))
        piece = _Piece(progress, last.seq, draft.weight, draft.request.SerializeToString())
        self._waiting.append(piece)
        self._unspooled[piece] = None

    def _data(self, piece: _Piece) -> bytes:
        return self._spool.read(*piece.place) if piece.place else piece.data

    def _forget(self, piece: _Piece) -> None:
        if piece.place is None:
            del self._unspooled[piece]
            self.memory -= piece.weight
        else:
            self._spooled -= 1
            if not self._spooled:
                self._spool.clear()
