"""Joins a ledger's log to the places where it is anchored."""

from contextlib import suppress
from dataclasses import dataclass

from firsthand.auditing.evidence.fetching import claims_of
from firsthand.auditing.evidence.trust import TrustStore
from firsthand.sdk.ledger import Ledger
from firsthand_ledger.anchors.memory import Memory
from firsthand_ledger.anchors.target import ConflictError, Log, Target, size_of
from firsthand_proto.errors import FirsthandError, RefusedError, UnreachableError
from firsthand_proto.leaves import read_leaf
from firsthand_proto.note import Checkpoint, NoteKey
from firsthand_proto.statements import KeyRole, Succession
from firsthand_proto.verify.identities import Identities


@dataclass(frozen=True)
class Outcome:
    target: str
    status: str  # anchored, conflict or failed
    size: int | None = None
    reason: str | None = None


class Publisher:
    def __init__(self, ledger: Ledger) -> None:
        self._client, self.origin = ledger.log, ledger.origin
        self.memory = Memory(ledger.home.root, self.origin)
        own_word = claims_of(ledger)
        self._keys = Identities(TrustStore().find(own_word, ledger.embedded) or own_word)
        self._next_leaf = 0

    def publish(self, targets: list[Target]) -> list[Outcome]:
        """Seals what is waiting, and offers the checkpoint to each target whatever became of the others."""
        self._client.seal()
        return [self._publish(target) for target in targets]

    def verifier_key(self) -> NoteKey:
        self._follow_key_rotations()
        return NoteKey(self.origin, self._keys.log_keys(0)[0])

    def _publish(self, target: Target) -> Outcome:
        log = Log(self.origin, self._latest, self._verify, self._client.consistency)
        try:
            size = size_of(self.memory.publish(target, log))
        except ConflictError as error:
            return Outcome(target.name, "conflict", reason=str(error))
        except FirsthandError as error:
            return Outcome(target.name, "failed", reason=str(error))
        with suppress(RefusedError, UnreachableError):  # Only a metric hangs on it, and only auditors may.
            self._client.note_anchor(target.name, size)
        return Outcome(target.name, "anchored", size)

    def _latest(self) -> bytes:
        checkpoint = self._client.checkpoint()
        if checkpoint is None:
            raise UnreachableError("the ledger has no checkpoint yet")
        self._follow_key_rotations()
        return checkpoint.note

    def _verify(self, note: bytes) -> Checkpoint:
        return self._keys.checkpoint(note, size_of(note))

    def _follow_key_rotations(self) -> None:
        for leaf in self._client.leaves(start=self._next_leaf, identities=True):
            entry, signed = read_leaf(leaf.data)
            if signed and isinstance(entry, Succession) and entry.role is KeyRole.LOG:
                self._keys.add(leaf.index, entry, signed)
            self._next_leaf = leaf.index + 1
