"""Chains one writer's events in one run."""

import asyncio
import os

from firsthand.sdk.link import MEMORY_BYTES, Link
from firsthand.sdk.outbox import Progress
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.events import END, SALT_BYTES, ChainHasher, check_kind, commit
from firsthand_proto.statements import Head
from firsthand_proto.text import now_us

_SALTS_AT_A_TIME = 256  # each call for randomness gives up the interpreter's lock
_REMEMBERED_KINDS = 1000


class ChainWriter:
    """Safe to share between threads. `append` returns at once, unless the ledger is too far behind."""

    def __init__(self, link: Link, run: str) -> None:
        credential = link.identity.credential
        self._link, self._name, self._standing = link, credential.name, credential.standing
        self._progress = Progress(run, credential.key)
        self._hasher = ChainHasher(run, credential.name)
        self._hash = bytes.fromhex(run)
        self._salts: list[bytes] = []
        self._checked_kinds: set[str] = set()
        self._process = os.getpid()
        self._finished = False
        self.seq = 0
        self.ended = False

    @property
    def would_block(self) -> bool:
        return self._link.outbox.memory >= MEMORY_BYTES

    def append(self, kind: str, payload: bytes) -> int:
        """Returns the event's sequence number. If it raises, the chain is as it was."""
        link = self._link
        if kind not in self._checked_kinds:
            self._check_kind(kind)
        if len(payload) > link.identity.max_event_bytes:
            raise FormatError(
                f"a payload of {len(payload)} bytes is past {self._name}'s limit of {link.identity.max_event_bytes}"
            )
        if os.getpid() != self._process:
            raise FirsthandError("a run cannot be written from a forked process; open another run there")
        with link.lock:
            if link.outbox.memory >= MEMORY_BYTES:
                link.make_room()
            if self._finished or self._progress.refusal:
                raise self._progress.refusal or FirsthandError("the run is closed, or this writer has ended")
            seq, time_us, prev, salt = self.seq + 1, now_us(), self._hash, self._salt()
            commitment = commit(salt, payload)
            digest = self._hasher.hash(prev, seq, time_us, commitment, kind)
            draft = link.outbox.draft(self._progress, len(payload))
            draft.events.add(
                seq=seq,
                kind=kind,
                payload=payload,
                time_us=time_us,
                salt=salt,
                prev=prev,
                commitment=commitment,
                hash=digest,
            )
            self.seq, self._hash = seq, digest
            if kind == END:
                self.ended = self._finished = True
            if link.has_room_in_flight:
                link.sendable.notify_all()
            return seq

    def flush(self) -> None:
        """Returns once every event so far is durable: in the ledger, or in the flushed spool."""
        self._link.make_durable(self._progress, self.seq)

    async def aflush(self) -> None:
        """`flush` for a writer that traffic is waiting on: it goes by the spool, and the ledger follows."""
        progress, seq = self._progress, self.seq
        self._link.write_ahead_if_quick()
        if progress.refusal or max(progress.acknowledged, progress.spooled) < seq:
            await asyncio.to_thread(self._link.write_ahead, progress, seq)

    def delivered(self, patience: float) -> bool:
        """Whether the ledger itself has every event so far. Waits while it is making progress."""
        progress, seq = self._progress, self.seq
        arrived = self._link.wait(
            lambda: progress.acknowledged >= seq or progress.refusal is not None,
            patience,
            through_outage=True,
        )
        if progress.refusal:
            raise progress.refusal
        return arrived

    def end(self, payload: bytes = b"{}") -> None:
        """Says that the writer missed nothing up to here and will add nothing."""
        with self._link.lock:
            if not self.ended:
                self.append(END, payload)

    def finish(self) -> Head:
        """Refuses further events, and returns the last head."""
        with self._link.lock:
            self._finished = True
            return Head(self._name, self.seq, self._hash)

    def _check_kind(self, kind: str) -> None:
        check_kind(kind)
        if not self._standing.allows(kind):
            raise FormatError(f"a writer of {self._standing} standing cannot write {kind} events")
        if len(self._checked_kinds) < _REMEMBERED_KINDS:
            self._checked_kinds.add(kind)

    def _salt(self) -> bytes:
        if not self._salts:
            block = os.urandom(SALT_BYTES * _SALTS_AT_A_TIME)
            self._salts = [block[start : start + SALT_BYTES] for start in range(0, len(block), SALT_BYTES)]
        return self._salts.pop()
