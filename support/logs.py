"""A log in memory, which a test can grow, fork and roll back."""

from firsthand_ledger.anchors.target import Log
from firsthand_proto import merkle, note
from firsthand_proto.keys import SigningKey

ORIGIN = "example.com/ledger"
LOG_KEY = SigningKey(bytes(range(32)))


class MemoryLog:
    def __init__(self, leaves=(), origin=ORIGIN, key=LOG_KEY):
        self.leaves, self.origin, self.key = list(leaves), origin, key

    @classmethod
    def of_size(cls, size, branch=b"", **options):
        return cls([b"%s%d" % (branch, number) for number in range(size)], **options)

    def _read(self, nodes):
        return merkle.MemoryTree(map(merkle.leaf_hash, self.leaves)).read(nodes)

    def signed(self):
        size = len(self.leaves)
        return note.sign_checkpoint(
            note.Checkpoint(self.origin, size, merkle.root_hash(size, self._read)), self.key
        )

    def consistency(self, old, new):
        return merkle.consistency_proof(old, new, self._read)

    def for_anchoring(self):
        def verify(signed):
            return note.verify_checkpoint(signed, self.origin, [self.key.public])

        return Log(self.origin, self.signed, verify, self.consistency)
