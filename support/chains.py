"""Signed runs built in memory, for tests that need events but no ledger."""

import os
import threading

from firsthand_proto.events import END, SALT_BYTES, ChainHasher, Event, Standing, commit, head_message
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.keys import SigningKey
from firsthand_proto.statements import Closing, Head, Manifest, Member, Signed
from firsthand_proto.text import now_us

_APPENDING = threading.Lock()  # the tracer and the tap write one chain from two threads


class MemoryChain:
    """Takes the place of the SDK's chain writer, and signs every event."""

    def __init__(self, run="00" * 32, writer="model", key=None, start=None):
        self.run, self.writer, self.key = run, writer, key
        self.events = []
        self.head = Head(writer, 0, start or bytes.fromhex(run))

    def append(self, kind, payload):
        with _APPENDING:
            return self._append(kind, payload)

    def _append(self, kind, payload):
        seq, prev, time_us, salt = self.head.seq + 1, self.head.hash, now_us(), os.urandom(SALT_BYTES)
        commitment = commit(salt, payload)
        digest = ChainHasher(self.run, self.writer).hash(prev, seq, time_us, commitment, kind)
        signature = self.key.sign(head_message(digest)) if self.key else b""
        fields = (seq, kind, time_us, prev, salt, payload, commitment, digest, signature, time_us)
        self.events.append(Event(self.run, self.writer, *fields))
        self.head = Head(self.writer, seq, digest)
        return seq

    @property
    def ended(self):
        return bool(self.events) and self.events[-1].kind == END

    def end(self, payload=b"{}"):
        if not self.ended:
            self.append(END, payload)

    def flush(self):
        """Memory is as durable as this chain gets."""

    async def aflush(self):
        self.flush()


class MemoryRun:
    """One writer for each standing, named after it. The first opens the run."""

    def __init__(self, standings=(Standing.MODEL, Standing.HARNESS), **facts):
        self.keys = {standing.value: SigningKey.generate() for standing in standings}
        members = tuple(Member(name, Standing(name), key.public) for name, key in self.keys.items())
        self.manifest = Manifest(
            "firsthand/test", os.urandom(16), now_us(), members[0].name, members, **facts
        )
        self.id = self.manifest.run
        self.chains = {name: MemoryChain(self.id, name, key) for name, key in self.keys.items()}

    def chain(self, standing):
        return self.chains[standing.value]

    def evidence(self, closed=True):
        opener, closing = self.keys[self.manifest.opener], None
        if closed:
            for chain in self.chains.values():
                chain.end()
            heads = tuple(chain.head for chain in self.chains.values())
            closing = Signed.by(opener, Closing(self.id, self.manifest.opener, now_us(), heads)).encode()
        chains = {name: list(chain.events) for name, chain in self.chains.items()}
        return RunEvidence(self.id, Signed.by(opener, self.manifest).encode(), closing, chains)
